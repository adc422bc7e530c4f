/* What a front end asks of one op's schedule. */
#include "engine/ir/edit.h"

#include <string.h>

/* The nodes of a user's op share an origin, so this one gets a copy. NULL after a failure. */
static ipu_hints *own_hints(const ipu_value *value) {
    if (!value || !ipu_graph_begin_edit(value->graph, "a hint"))
        return NULL;
    ipu_module *module = value->graph->module;
    if (!value->producer || !value->producer->site.origin)
        return ipu_module_fail(
            module, ipu_error(IPU_INVALID, "%s is not an op's result", ipu_value_label(value).chars));
    ipu_origin *origin = ipu_arena_copy(&module->arena, value->producer->site.origin, 1, sizeof *origin);
    ipu_hints *hints = IPU_NEW(&module->arena, ipu_hints, 1);
    if (!origin || !hints)
        return NULL;
    if (origin->hints)
        *hints = *origin->hints;
    origin->hints = hints;
    value->producer->site.origin = origin;
    return hints;
}

void ipu_value_mark_checkpoint(ipu_value *value) {
    ipu_hints *hints = own_hints(value);
    if (hints)
        hints->recomputation = IPU_HINT_CHECKPOINT;
}

void ipu_value_serialize(ipu_value *product, ipu_serial_axis axis, int64_t factor, bool keeps_precision) {
    ipu_hints *hints = own_hints(product);
    if (!hints)
        return;
    if (strcmp(product->producer->op->name, "matmul") != 0 || axis < IPU_SERIAL_ROWS ||
        axis > IPU_SERIAL_COLUMNS || factor < 1) {
        ipu_module_fail(
            product->graph->module,
            ipu_error(IPU_INVALID,
                      "serialising needs a matmul, one of its three axes, and a factor of at least 1"));
        return;
    }
    hints->serial_axis = axis;
    hints->serial_factor = factor;
    hints->serial_keeps_precision = keeps_precision;
}
