/* Matmul serialisation: a product, and those of its gradient, in slices of the axis that its hints name. */
#include "base/arithmetic.h"
#include "engine/ops/primitives.h"
#include "engine/schedule/cuts.h"
#include "engine/schedule/scheduler.h"

#include <inttypes.h>

enum {
    MAX_FACTOR = 1 << 16
};

/* An axis of the forward product, by the hint's number less one. */
static const struct serial_axis {
    const char *description, *mode;
    /* Where it is in y = a b, in da = dy b', and in db = a' dy. */
    struct place {
        size_t input;
        int from_end;
    } places[3];
} serial_axes[] = {
    {"input channels dim", "input_channels", {{0, 2}, {0, 2}, {0, 1}}},
    {"reducing dimension", "reducing_dim", {{0, 1}, {1, 1}, {0, 2}}},
    {"output channels dim", "output_channels", {{1, 1}, {0, 1}, {1, 1}}},
};

static struct place place_in(const ipu_node *product, const struct serial_axis *axis) {
    if (!product->site.is_backward)
        return axis->places[0];
    return axis->places[ipu_viewed_value(product->in[0])->producer->site.is_backward ? 1 : 2];
}

static ipu_status *find_cuts(const ipu_node *product, const ipu_hints *hints, ipu_axis_cut *out_cuts) {
    const struct serial_axis *axis = &serial_axes[hints->serial_axis - 1];
    struct place place = place_in(product, axis);
    const ipu_type *type = &product->in[place.input]->type;
    ipu_axis_cut cut = {type->rank - place.from_end, 1, hints->serial_factor};
    int64_t extent = cut.axis < 0 || (type->rank == 1 && place.input == 1) ? 1 : type->dims[cut.axis];
    ipu_label op = ipu_origin_label(product->site.origin);
    if (cut.parts < 1 || cut.parts > MAX_FACTOR)
        return ipu_error(IPU_INVALID,
                         "Invalid serialisation factor %" PRId64 ". It must be from 1 to %d, in %s",
                         cut.parts, MAX_FACTOR, op.chars);
    if (extent % cut.parts != 0)
        return ipu_error(IPU_INVALID,
                         "Invalid serialisation factor %" PRId64 " for %s %" PRId64
                         ". %s dim should be a multiple of the serialisation factor in %s",
                         cut.parts, axis->description, extent, axis->mode, op.chars);
    if (cut.parts > 1)
        ipu_spread_cut(product, place.input, cut, out_cuts);
    return NULL;
}

static ipu_value *in_slices(const ipu_node *product, const ipu_hints *hints, const ipu_axis_cut *cuts) {
    ipu_graph *g = product->graph;
    ipu_axis_cut result_cut = cuts[product->input_count];
    ipu_dtype dtype = product->out[0]->type.dtype;
    ipu_dtype sum_dtype = hints->serial_keeps_precision && dtype == IPU_FLOAT16 ? IPU_FLOAT32 : dtype;
    ipu_value **parts = IPU_NEW(&g->module->arena, ipu_value *, hints->serial_factor);
    ipu_value *sum = NULL;
    for (int64_t index = 0; parts && index < hints->serial_factor; index++) {
        ipu_value *inputs[3];
        for (size_t i = 0; i < product->input_count; i++)
            inputs[i] = ipu_take_part(g, product->in[i], cuts[i], index);
        parts[index] = ipu_node_result(ipu_emit_part(product, cuts, inputs, hints->serial_factor, index));
        if (!result_cut.parts)
            sum = ipu_add_part(g, sum, parts[index], sum_dtype);
    }
    return result_cut.parts ? ipu_join_parts(g, parts, result_cut) : ipu_cast(g, sum, dtype);
}

static bool serialise(ipu_node *node, void *context) {
    ipu_module *module = context;
    const ipu_hints *hints = node->site.origin ? node->site.origin->hints : NULL;
    if (node->op != &ipu_op_matmul || !hints || !hints->serial_axis)
        return false;
    ipu_axis_cut cuts[4] = {0};
    ipu_status *status = find_cuts(node, hints, cuts);
    if (status) {
        module->site.origin = NULL; /* programs match the start of the message */
        ipu_module_fail(module, status);
    }
    return (cuts[0].parts || cuts[1].parts) && ipu_replace(node->out[0], in_slices(node, hints, cuts));
}

void ipu_serialise_matmuls(ipu_scheduler *s) {
    ipu_status_free(ipu_rewrite_graph(s->g, serialise, s->module));
}
