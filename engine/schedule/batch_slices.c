/* Batch serialisation: each op that keeps its samples apart runs once for each slice of the batch. */
#include "base/arithmetic.h"
#include "engine/ops/composites.h"
#include "engine/schedule/cuts.h"
#include "engine/schedule/scheduler.h"

#include <inttypes.h>

enum {
    MAX_SLICED_NODES = 1 << 22
};

/* Of a value of the graph as it was. Once it has been made, its whole or its parts exist. */
typedef struct value_state {
    ipu_value *whole, **parts;
    ipu_axis_cut cut;
    bool has_batch;       /* the cut is along the batch, so its readers are sliced too */
    ipu_axis_cut implied; /* by a reader */
    bool is_held;         /* the scheduler wants the whole */
    bool awaits_gradient; /* so every reader must go through the whole */
} value_state;

typedef struct slicer {
    ipu_scheduler *s;
    int64_t slices;
    value_state *states; /* by id */
    ipu_axis_cut *cuts;  /* of the operands of the node in hand */
} slicer;

static void find_held(const slicer *z) {
    const ipu_scheduler *s = z->s;
    if (s->loss)
        z->states[s->loss->id].is_held = true;
    for (size_t i = 0; i < s->weights.count; i++)
        if (s->weights.items[i].assigned)
            z->states[s->weights.items[i].assigned->id].is_held = true;
    for (size_t i = 0; i < s->schedule->anchors.count; i++) {
        const ipu_anchor *anchor = s->schedule->anchors.items[i];
        if (anchor->value) {
            z->states[anchor->value->id].is_held = true;
            z->states[anchor->value->id].awaits_gradient |= anchor->awaits_gradient;
        }
    }
}

/* An op that knows its batch axis tells the inputs that it comes from. */
static void trace_implied_axes(const slicer *z) {
    for (size_t n = z->s->g->nodes.count; n-- > 0;) {
        const ipu_node *node = z->s->g->nodes.items[n];
        int axis = ipu_implied_batch_axis(node);
        ipu_axis_cut cut = node->output_count ? z->states[node->out[0]->id].implied : (ipu_axis_cut){0};
        if (axis >= 0)
            cut = (ipu_axis_cut){axis, 1, z->slices};
        if (!cut.parts || !ipu_spread_cut(node, axis >= 0 ? 0 : node->input_count, cut, z->cuts))
            continue;
        for (size_t i = 0; i < node->input_count; i++)
            if (z->cuts[i].parts)
                z->states[node->in[i]->id].implied = z->cuts[i];
    }
}

/* -1 if none is stated. */
static int64_t stated_axis(const slicer *z, const ipu_node *source) {
    const ipu_hints *hints = source->site.origin ? source->site.origin->hints : NULL;
    if (hints && hints->batch_axis_plus_one > 0)
        return hints->batch_axis_plus_one - 1;
    const char *name = source->op == &ipu_op_host_load ? source->payload.stream->name : NULL;
    return name ? ipu_setting_int(z->s->schedule, name, "batch-axis", -1) : -1;
}

/* The first input that has a batch gives its size. Another of a different size, such as a mask, is cut only
 * where an op needs it to be. */
static ipu_status *find_batch(const slicer *z, const ipu_node *source, int64_t *batch_size) {
    const ipu_value *x = source->out[0];
    value_state *state = &z->states[x->id];
    int64_t axis = stated_axis(z, source);
    bool is_known = axis >= 0 || state->implied.parts;
    if (x->type.rank == 0 || ipu_type_elems(&x->type) == 0 || (axis < 0 && source->op != &ipu_op_host_load))
        return NULL;
    if (axis >= x->type.rank)
        return ipu_error(IPU_INVALID, "the batch axis of %s is %" PRId64 ", but it is %s",
                         ipu_value_label(x).chars, axis, ipu_type_label(&x->type).chars);
    ipu_axis_cut cut =
        axis < 0 && is_known ? state->implied : (ipu_axis_cut){(int)ipu_max64(axis, 0), 1, z->slices};
    int64_t extent = x->type.dims[cut.axis] / cut.outer;
    if (extent == 1 || (!is_known && *batch_size && extent != *batch_size))
        return NULL;
    if (extent % z->slices != 0)
        return ipu_error(IPU_INVALID,
                         "Batch size %" PRId64 " is not divisible by the batch serialisation factor %" PRId64
                         ": it is axis %d of %s",
                         extent, z->slices, cut.axis, ipu_value_label(x).chars);
    *batch_size = *batch_size ? *batch_size : extent;
    state->cut = cut;
    state->has_batch = true;
    return NULL;
}

static ipu_status *find_batches(const slicer *z) {
    int64_t batch_size = 0;
    for (size_t n = 0; n < z->s->g->nodes.count; n++) {
        const ipu_node *node = z->s->g->nodes.items[n];
        if (node->op == &ipu_op_host_load || node->op == &ipu_op_zeros)
            IPU_TRY(find_batch(z, node, &batch_size));
    }
    if (!batch_size)
        return ipu_error(IPU_INVALID,
                         "the batch cannot be serialised in %" PRId64
                         " slices, since no input has more than one sample",
                         z->slices);
    if (z->s->g->nodes.count > (size_t)(MAX_SLICED_NODES / z->slices))
        return ipu_error(IPU_UNSUPPORTED, "%" PRId64 " slices of the batch make too long a program",
                         z->slices);
    return NULL;
}

/* Slice 0 is the whole batch. */
static void work_beside(const slicer *z, const ipu_node *node, int ipu, int64_t slice) {
    ipu_site *site = &z->s->module->site;
    *site = node->site;
    site->ipu = ipu == IPU_UNPLACED ? site->ipu : ipu;
    site->slice = (int)slice;
}

static ipu_value *whole_of(const slicer *z, const ipu_node *reader, const ipu_value *x) {
    value_state *state = &z->states[x->id];
    if (!state->whole && !ipu_scheduler_failed(z->s)) {
        work_beside(z, reader, x->ipu, 0);
        state->whole = ipu_join_parts(z->s->g, state->parts, state->cut);
        if (state->whole)
            state->whole->name = x->name;
    }
    return state->whole;
}

static bool is_cut_as(const value_state *state, ipu_axis_cut cut) {
    return state->cut.parts && state->cut.axis == cut.axis && state->cut.outer == cut.outer;
}

static ipu_value *part_of(const slicer *z, const ipu_node *reader, size_t input, int64_t index) {
    const ipu_value *x = reader->in[input];
    value_state *state = &z->states[x->id];
    ipu_axis_cut cut = z->cuts[input];
    if (!cut.parts)
        return whole_of(z, reader, x);
    if (!state->cut.parts)
        state->cut = cut;
    if (!state->parts)
        state->parts = IPU_NEW(&z->s->scratch, ipu_value *, z->slices);
    bool is_shared = state->parts && is_cut_as(state, cut);
    if (is_shared && state->parts[index])
        return state->parts[index];
    ipu_value *whole = whole_of(z, reader, x);
    work_beside(z, reader, x->is_static ? IPU_UNPLACED : x->ipu, index + 1);
    ipu_value *part = ipu_take_part(z->s->g, whole, cut, index);
    if (is_shared)
        state->parts[index] = part;
    return part;
}

/* The shares are combined outside the slices, so each slice's backward pass can start without the others. */
static ipu_value *sum_of_parts(const slicer *z, const ipu_node *node, ipu_value *const *parts) {
    ipu_value *labels = ipu_counts_labels(node) ? whole_of(z, node, node->in[1]) : NULL;
    ipu_dtype dtype = node->out[0]->type.dtype;
    ipu_value *sum = NULL;
    work_beside(z, node, IPU_UNPLACED, 0);
    for (int64_t i = z->slices; i-- > 0;)
        sum = ipu_add_part(z->s->g, sum, parts[i], ipu_dtype_is_float(dtype) ? IPU_FLOAT32 : dtype);
    return ipu_finish_sum(node, sum, z->slices, labels);
}

static void finish_result(const slicer *z, const ipu_node *node, size_t output) {
    ipu_value *y = node->out[output];
    value_state *state = &z->states[y->id];
    state->cut = z->cuts[node->input_count + output];
    state->has_batch = state->cut.parts > 0;
    if (!state->has_batch)
        state->whole = sum_of_parts(z, node, state->parts);
    if (state->is_held)
        ipu_replace(y, whole_of(z, node, y));
    if (state->awaits_gradient || !state->has_batch)
        state->parts = NULL;
}

static void slice_node(const slicer *z, const ipu_node *node) {
    ipu_value **inputs = IPU_NEW(&z->s->scratch, ipu_value *, node->input_count);
    for (size_t i = 0; i < node->output_count; i++)
        z->states[node->out[i]->id].parts = IPU_NEW(&z->s->scratch, ipu_value *, z->slices);
    for (int64_t index = 0; index < z->slices && !ipu_scheduler_failed(z->s); index++) {
        for (size_t i = 0; i < node->input_count; i++)
            inputs[i] = part_of(z, node, i, index);
        work_beside(z, node, IPU_UNPLACED, index + 1);
        const ipu_node *part = ipu_emit_part(node, z->cuts, inputs, z->slices, index);
        for (size_t i = 0; part && i < node->output_count; i++) {
            part->out[i]->name = node->out[i]->name;
            z->states[node->out[i]->id].parts[index] = part->out[i];
        }
    }
    for (size_t i = 0; i < node->output_count && !ipu_scheduler_failed(z->s); i++)
        finish_result(z, node, i);
}

static bool choose_cuts(const slicer *z, const ipu_node *node) {
    if (node->op == &ipu_op_copy && ipu_setting_int(z->s->schedule, NULL, "batch-whole-copies", 0))
        return false;
    size_t count = node->op == &ipu_op_zeros ? 1 : node->input_count;
    for (size_t i = 0; i < count; i++) {
        const value_state *state = &z->states[(node->input_count ? node->in[i] : node->out[0])->id];
        if (state->has_batch && ipu_spread_cut(node, i, state->cut, z->cuts))
            return true;
    }
    return false;
}

/* Readers of what mixes the batch are sliced again, if it has the shape of an input that was. */
static void keep_whole(const slicer *z, ipu_node *node) {
    for (size_t o = 0; o < node->output_count; o++) {
        value_state *result = &z->states[node->out[o]->id];
        result->whole = node->out[o];
        for (size_t i = 0; i < node->input_count && !result->has_batch; i++) {
            const value_state *input = &z->states[node->in[i]->id];
            if (input->has_batch && ipu_type_equal(&node->in[i]->type, &node->out[o]->type)) {
                result->has_batch = true;
                result->cut = input->cut;
            }
        }
    }
    for (size_t i = 0; i < node->input_count; i++)
        node->in[i] = whole_of(z, node, node->in[i]);
    if (!ipu_scheduler_failed(z->s))
        ipu_node_append(node);
}

/* The chain rule adds a weight's gradients from the last node to the first, and the last slice runs first. So
 * until then the slices are listed from the lowest up. */
static void list_slices_upwards(const slicer *z) {
    for (int pass = 0; pass < 2; pass++) {
        for (size_t n = 0; n < z->s->g->nodes.count; n++) {
            ipu_site *site = &z->s->g->nodes.items[n]->site;
            site->slice = site->slice ? (int)z->slices + 1 - site->slice : 0;
        }
        if (pass == 0)
            ipu_order_nodes(z->s);
    }
}

void ipu_slice_batch(ipu_scheduler *s) {
    slicer z = {.s = s, .slices = ipu_setting_int(s->schedule, NULL, "batch-slices", 1)};
    if (z.slices < 2)
        return;
    size_t count = s->g->nodes.count;
    ipu_node **nodes = ipu_arena_copy(&s->scratch, s->g->nodes.items, count, sizeof(ipu_node *));
    int64_t operands = 0;
    for (size_t n = 0; nodes && n < count; n++)
        operands = ipu_max64(operands, (int64_t)(nodes[n]->input_count + nodes[n]->output_count));
    z.states = IPU_NEW(&s->scratch, value_state, s->module->value_count);
    z.cuts = IPU_NEW(&s->scratch, ipu_axis_cut, operands);
    if (ipu_scheduler_failed(s) || !nodes)
        return;
    find_held(&z);
    trace_implied_axes(&z);
    ipu_status *status = find_batches(&z);
    if (status)
        ipu_module_fail(s->module, status);
    s->g->nodes.count = 0;
    for (size_t n = 0; n < count && !ipu_scheduler_failed(s); n++) {
        if (choose_cuts(&z, nodes[n]))
            slice_node(&z, nodes[n]);
        else
            keep_whole(&z, nodes[n]);
    }
    if (!ipu_scheduler_failed(s))
        list_slices_upwards(&z);
}
