/* Reading a value while its module is still being built. */
#include "engine/alias/alias.h"
#include "engine/passes/compile.h"
#include "engine/passes/passes.h"

#include <ipusim/model.h>
#include <string.h>

static ipu_status *copy_out(ipu_module *module, ipu_value *value, void *out_data, size_t size_bytes) {
    IPU_TRY(ipu_evaluate(module, 1, &value));
    if (value->contents->data)
        memcpy(out_data, value->contents->data, size_bytes);
    for (int64_t i = 0; value->contents->is_splat && i < ipu_type_elems(&value->type); i++)
        ipu_element_store(value->type.dtype, out_data, i, value->contents->splat);
    return NULL;
}

ipu_status *ipu_value_evaluate(const ipu_value *value, void *out_data, size_t size_bytes,
                               bool *out_is_known) {
    *out_is_known = false;
    if (!value || !value->graph->module->is_editable)
        return ipu_error(IPU_INVALID, "only a value of an editable module can be evaluated");
    if (!out_data || (int64_t)size_bytes != ipu_type_bytes(&value->type))
        return ipu_error(IPU_INVALID, "%s is %s, which is not %zu bytes", ipu_value_label(value).chars,
                         ipu_type_label(&value->type).chars, size_bytes);
    if (value->graph->index != 0)
        return NULL;
    ipu_module *pure;
    ipu_value *last;
    IPU_TRY(ipu_module_resolve_watching(value->graph->module, value, &pure, &last));
    ipu_status *status = last->is_static ? copy_out(pure, last, out_data, size_bytes) : NULL;
    *out_is_known = last->is_static && !status;
    ipu_module_destroy(pure);
    return status;
}
