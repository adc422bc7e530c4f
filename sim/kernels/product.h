/* What the two product kernels share. */
#ifndef IPU_SIM_KERNELS_PRODUCT_H
#define IPU_SIM_KERNELS_PRODUCT_H

#include "sim/kernels/kernels.h"

typedef struct ipu_product_counts {
    int64_t rows, groups, taps; /* in a full block, over all their axes */
} ipu_product_counts;

/* Whether each group is one channel under a small window, so that the groups fill the vector lanes. */
bool ipu_product_is_depthwise(const ipu_product_spec *spec, const ipu_product_counts *counts);
ipu_status *ipu_depthwise_prepare(ipu_arena *arena, const ipu_product_spec *spec,
                                  const ipu_product_counts *counts, ipu_kernel *out_kernel);

#endif
