/* One float32 matrix product on the calling thread, by whichever library the build found. */
#ifndef IPU_SIM_KERNELS_GEMM_H
#define IPU_SIM_KERNELS_GEMM_H

#include "sim/kernels/loops.h"

#include <stdatomic.h>

typedef void ipu_gemm_function(const float *right, const float *left, float *out, ...);

/* Machine code for one ipu_gemm, generated when it first runs. Start from zero; threads may share it. */
typedef struct ipu_gemm_code {
    ipu_gemm_function *_Atomic function;
    atomic_bool is_unavailable;
} ipu_gemm_code;

/* Comes before any run, and not on a worker: the first call may edit the environment. */
void ipu_gemm_start(void);

/* At most IPU_MAX_ROW_WIDTH columns. */
void ipu_gemm_run(const ipu_linear_loops *loops, const ipu_gemm *gemm, ipu_gemm_code *code, const float *left,
                  const float *right, float *out);

#endif
