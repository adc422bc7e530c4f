/* What the targets that read ONNX share. */
#ifndef IPU_TESTS_FUZZ_ONNX_MODELS_H
#define IPU_TESTS_FUZZ_ONNX_MODELS_H

#include "base/arena.h"
#include "tests/fuzz/fuzz.h"

#include <ipusim/onnx.h>

/* NULL if it is refused. Inputs with symbolic extents take the first rank that they accept. */
static inline ipu_onnx *open_model(const uint8_t *data, size_t size_bytes) {
    static const int64_t dims[] = {2, 2, 2, 2};
    ipu_onnx *model;
    if (!succeeds(ipu_onnx_parse(data, size_bytes, ".", &model)))
        return NULL;
    for (size_t i = 0; i < ipu_onnx_input_count(model); i++)
        for (int rank = 1; rank <= (int)IPU_COUNT(dims) && ipu_onnx_input_needs_shape(model, i); rank++)
            succeeds(ipu_onnx_set_shape(model, ipu_onnx_input_name(model, i), rank, dims));
    return model;
}

#endif
