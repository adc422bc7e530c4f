#include "sim/kernels/simd/vector.h"

extern const ipu_elementwise_loops VERSIONED(ipu_elementwise);
extern const ipu_convert_loops VERSIONED(ipu_convert);
extern const ipu_number_loops VERSIONED(ipu_number);
extern const ipu_fold_loops VERSIONED(ipu_fold);
extern const ipu_window_loops VERSIONED(ipu_window);
extern const ipu_linear_loops VERSIONED(ipu_linear);

const ipu_loops VERSIONED(ipu_loops) = {
    .elementwise = &VERSIONED(ipu_elementwise),
    .convert = &VERSIONED(ipu_convert),
    .number = &VERSIONED(ipu_number),
    .fold = &VERSIONED(ipu_fold),
    .window = &VERSIONED(ipu_window),
    .linear = &VERSIONED(ipu_linear),
};
