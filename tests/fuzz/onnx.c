/* Imports an ONNX model, in each of the ways that front ends do. */
#include "engine/onnx/convert.h"
#include "tests/fuzz/onnx_models.h"

static void check_import(ipu_status *status, ipu_module *const *module) {
    if (succeeds(status))
        succeeds(ipu_module_verify(*module));
    ipu_module_destroy(*module);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    ipu_onnx *model = open_model(data, size_bytes);
    if (!model)
        return 0;
    ipu_module *module = NULL;
    ipu_onnx_draft *draft = NULL;
    size_t way = size_bytes % 6; /* so that most of the time goes to the plain import */
    if (way <= IPU_ONNX_INFERENCE)
        check_import(ipu_onnx_import_forward(model, (ipu_onnx_purpose)way, &module), &module);
    else if (way > 2)
        check_import(ipu_onnx_import(model, &module), &module);
    else if (succeeds(ipu_onnx_draft_create(NULL, &draft)))
        succeeds(ipu_onnx_draft_add(draft, data, size_bytes));
    ipu_onnx_draft_destroy(draft);
    ipu_onnx_destroy(model);
    return 0;
}
