#include "sim/kernels/gemm.h"

#include <pthread.h>
#include <stdlib.h>

#if defined(HAVE_LIBXSMM)
#include <immintrin.h>
#include <libxsmm.h>

/* LIBXSMM sets OMP_PROC_BIND, which would pin the threads of PyTorch and of child processes. */
static void start_library(void) {
    const char *binding = getenv("OMP_PROC_BIND");
    bool was_set = binding && *binding;
    libxsmm_init();
    if (!was_set)
        unsetenv("OMP_PROC_BIND");
}

/* LIBXSMM is column-major, so it sees the transposed product. */
static ipu_gemm_function *generate(const ipu_gemm *gemm) {
    /* Its own locks are invisible to ThreadSanitizer. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const float alpha = 1, beta = gemm->accumulates ? 1 : 0;
    const int flags = LIBXSMM_GEMM_FLAG_NONE, prefetch = LIBXSMM_GEMM_PREFETCH_NONE;
    pthread_mutex_lock(&lock);
    ipu_gemm_function *function =
        libxsmm_smmdispatch(gemm->columns, gemm->rows, gemm->depth, &gemm->right_stride, &gemm->left_stride,
                            &gemm->out_stride, &alpha, &beta, &flags, &prefetch);
    pthread_mutex_unlock(&lock);
    return function;
}

/* Generated code omits this, and until it is done all SSE code on the thread runs several times slower. */
__attribute__((target("avx"))) static void clear_upper_halves(void) {
    _mm256_zeroupper();
}

/* False where no code can be generated: on a processor without AVX, or if memory may not be executable. */
static bool multiply(const ipu_gemm *gemm, ipu_gemm_code *code, const float *left, const float *right,
                     float *out) {
    ipu_gemm_function *function = atomic_load_explicit(&code->function, memory_order_acquire);
    if (!function && !code->is_unavailable) {
        function = __builtin_cpu_supports("avx") ? generate(gemm) : NULL;
        if (function)
            code->function = function;
        else
            code->is_unavailable = true;
    }
    if (!function)
        return false;
    function(right, left, out);
    clear_upper_halves();
    return true;
}

#else
#ifdef HAVE_ACCELERATE
#include <Accelerate/Accelerate.h>
#else
#include <cblas.h>
#endif

/* The worker pool already fills the cores, and OpenBLAS's threads hang a process that forks. */
static void start_library(void) {
#ifdef HAVE_OPENBLAS
    openblas_set_num_threads(1);
#endif
}

static bool multiply(const ipu_gemm *gemm, ipu_gemm_code *code, const float *left, const float *right,
                     float *out) {
    (void)code;
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, gemm->rows, gemm->columns, gemm->depth, 1, left,
                gemm->left_stride, right, gemm->right_stride, gemm->accumulates ? 1 : 0, out,
                gemm->out_stride);
    return true;
}
#endif

void ipu_gemm_start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
}

void ipu_gemm_run(const ipu_linear_loops *loops, const ipu_gemm *gemm, ipu_gemm_code *code, const float *left,
                  const float *right, float *out) {
    if (gemm->columns == 1 && gemm->right_stride == 1)
        loops->one_column(gemm, left, right, out);
    else if (gemm->rows == 1 || !multiply(gemm, code, left, right, out))
        loops->row_by_row(gemm, left, right, out);
}
