/* Floating-point exceptions. These wrap a prepared kernel in one that fails where its results show that
 * hardware would have trapped. docs/numbers.md has the rules. */
#ifndef IPU_SIM_KERNELS_TRAPS_H
#define IPU_SIM_KERNELS_TRAPS_H

#include "sim/kernels/kernels.h"

/* `kernel` was prepared from `spec`, whose terms live in `arena`. */
ipu_status *ipu_trap_map(ipu_arena *arena, const ipu_map_spec *spec, ipu_kernel *kernel);
/* The kernel's output follows `input_count` inputs, and has `layout`. */
ipu_status *ipu_trap_product(ipu_arena *arena, const ipu_layout *layout, ipu_dtype dtype, int input_count,
                             ipu_kernel *kernel);

#endif
