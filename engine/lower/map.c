/* Elementwise expressions, and reductions of them. */
#include "engine/lower/cost.h"
#include "engine/lower/lowering.h"
#include "sim/kernels/traps.h"

/* A step over `grid`, with everything in the tensor's own axis order. */
typedef struct map_step {
    ipu_layout grid;
    int order[IPU_MAX_AXES];
    ipu_expression expression;
    size_t input_count;
    ipu_tensor inputs[IPU_MAX_EXPRESSION_INPUTS]; /* of the grid's shape */
    unsigned reduced_axes;
    ipu_reduction reduction;
    double scale;
    ipu_dtype dtype;
    ipu_narrowing narrowing;
} map_step;

static unsigned in_local_order(const map_step *step, unsigned axes) {
    unsigned mask = 0;
    for (int position = 0; position < step->grid.rank; position++)
        mask |= (axes >> step->order[position] & 1U) << position;
    return mask;
}

/* A broadcast axis is received once, and the vertex repeats it. Returns those axes. */
static unsigned describe_input(const map_step *step, const ipu_tensor *tensor, ipu_input *input) {
    *input = (ipu_input){*tensor, ipu_window_of(&step->grid)};
    unsigned broadcast = 0;
    for (int a = 0; a < step->grid.rank; a++) {
        ipu_axis *axis = &input->tensor.layout.axes[a];
        if (axis->step != 0)
            continue;
        broadcast |= 1U << a;
        axis->extent = axis->step = input->window.axes[a].length = 1;
        input->window.axes[a].pitch = 0;
    }
    ipu_window_pack(&input->window, step->grid.rank, step->order);
    return broadcast;
}

/* Each block of a reduced axis leaves one index. */
static ipu_layout result_layout(const map_step *step) {
    ipu_layout layout = step->grid;
    int64_t elems = 1;
    for (int position = layout.rank - 1; position >= 0; position--) {
        ipu_axis *axis = &layout.axes[step->order[position]];
        if (step->reduced_axes >> step->order[position] & 1U) {
            axis->extent = ipu_axis_parts(axis);
            axis->block = 1;
        }
        axis->elem_stride = elems;
        elems *= axis->block;
    }
    return layout;
}

/* Such an input stays in a register. */
static bool is_one_value(const ipu_tensor *input) {
    for (int a = 0; a < input->layout.rank; a++)
        if (input->layout.axes[a].step != 0 && input->layout.axes[a].extent > 1)
            return false;
    return ipu_layout_elems(&input->layout) > 1;
}

static int64_t cycles_of(const ipu_lowering *l, const map_step *step) {
    ipu_dtype widest = step->input_count && step->reduced_axes ? step->inputs[0].dtype : step->dtype;
    int64_t stored_bytes = step->reduced_axes ? 0 : (int64_t)ipu_dtype_bytes(step->dtype);
    int64_t loaded_bytes = 0;
    for (size_t i = 0; i < step->input_count; i++) {
        ipu_dtype dtype = step->inputs[i].dtype;
        if (is_one_value(&step->inputs[i]))
            continue;
        loaded_bytes += (int64_t)ipu_dtype_bytes(dtype);
        if (ipu_dtype_bytes(dtype) > ipu_dtype_bytes(widest))
            widest = dtype;
    }
    ipu_map_block block = {.elems = ipu_layout_slot_elems(&step->grid),
                           .moved_bytes = ipu_max64(loaded_bytes, stored_bytes),
                           .widest = widest,
                           .reduces = step->reduced_axes != 0};
    for (int position = 0; position < step->grid.rank; position++)
        if (step->grid.axes[step->order[position]].block > 1)
            block.reduces_neighbours = step->reduced_axes >> step->order[position] & 1U;
    return ipu_map_cycles(l->target, &step->expression, &block);
}

static ipu_tensor add_map_step(ipu_lowering *l, const map_step *step) {
    ipu_arena *arena = &l->program->arena;
    const ipu_expression *expression = &step->expression;
    ipu_map_spec spec = {.rank = step->grid.rank,
                         .expression = {expression->term_count,
                                        ipu_arena_copy(arena, expression->terms,
                                                       (size_t)expression->term_count, sizeof(ipu_term))},
                         .input_count = (int)step->input_count,
                         .reduced_axes = in_local_order(step, step->reduced_axes),
                         .reduction = step->reduction,
                         .scale = step->scale,
                         .output_dtype = step->dtype,
                         .narrowing = step->narrowing};
    for (int position = 0; position < spec.rank; position++) {
        const ipu_axis *axis = &step->grid.axes[step->order[position]];
        spec.cuts[position] = (ipu_cut){axis->extent, axis->block, axis->slot_stride};
        spec.position_strides[position] = 1;
        for (int a = step->order[position] + 1; a < spec.rank; a++)
            spec.position_strides[position] *= step->grid.axes[a].extent;
    }
    ipu_input inputs[IPU_MAX_EXPRESSION_INPUTS];
    for (size_t i = 0; i < step->input_count; i++)
        spec.broadcast_axes[i] = in_local_order(step, describe_input(step, &step->inputs[i], &inputs[i]));
    ipu_kernel kernel = {0};
    if (!ipu_lowering_failed(l))
        ipu_lowering_keep(l, ipu_map_prepare(arena, &spec, &kernel));
    if (l->options->float_exceptions && !ipu_lowering_failed(l))
        ipu_lowering_keep(l, ipu_trap_map(arena, &spec, &kernel));
    ipu_layout layout = result_layout(step);
    return ipu_add_compute(l, &kernel, cycles_of(l, step), step->input_count, inputs, step->dtype, &layout);
}

ipu_tensor ipu_combine_partials(ipu_lowering *l, const ipu_tensor *partials, unsigned axes,
                                ipu_reduction reduction, double scale, ipu_dtype dtype) {
    if (!partials->buffer)
        return *partials;
    const ipu_layout *layout = &partials->layout;
    const ipu_term term = {.opcode = IPU_INPUT, .dtype = partials->dtype};
    map_step step = {.expression = {1, &term},
                     .input_count = 1,
                     .inputs = {*partials},
                     .reduced_axes = axes,
                     .reduction = reduction,
                     .scale = scale,
                     .dtype = dtype,
                     .narrowing = ipu_narrowing_of(l, NULL)};
    int old_order[IPU_MAX_AXES];
    int64_t dims[IPU_MAX_AXES];
    int64_t blocks[IPU_MAX_AXES];
    ipu_layout_order(layout, old_order);
    int placed = 0;
    int64_t parts = 1;
    for (int a = 0; a < layout->rank; a++) {
        bool is_reduced = axes >> a & 1U;
        dims[a] = is_reduced ? 1 : layout->axes[a].extent;
        blocks[a] = layout->axes[a].block;
        parts *= is_reduced ? layout->axes[a].extent : 1;
        if (is_reduced)
            step.order[placed++] = a;
    }
    for (int position = 0; position < layout->rank; position++)
        if (!(axes >> old_order[position] & 1U))
            step.order[placed++] = old_order[position];
    /* The tiles that hold the parts of one block share out the work of combining it. */
    ipu_layout result =
        ipu_layout_share(layout->rank, dims, blocks, step.order, l->target->tiles,
                         ipu_combined_grain_bytes(parts) / (int64_t)ipu_dtype_bytes(partials->dtype));
    ipu_layout_dims(layout, dims);
    for (int a = 0; a < layout->rank; a++)
        blocks[a] = axes >> a & 1U ? dims[a] : result.axes[a].block;
    step.grid = ipu_layout_blocked(layout->rank, dims, blocks, step.order);
    return add_map_step(l, &step);
}

/* Works where a whole input already lies, unless that leaves a few tiles with far more than their share. */
static ipu_layout choose_grid(const ipu_lowering *l, const ipu_node *node, const map_step *step) {
    enum {
        TOLERATED_SHARES = 8
    };
    const ipu_type *domain = &node->payload.type;
    const ipu_tensor *best = NULL;
    int best_merit = 0;
    for (size_t i = 0; i < step->input_count; i++) {
        const ipu_tensor *input = &step->inputs[i];
        if (ipu_type_elems(&node->in[i]->type) != ipu_type_elems(domain))
            continue;
        int merit = 1 + 2 * !input->layout.is_view + !node->in[i]->is_static;
        if (merit > best_merit) {
            best = input;
            best_merit = merit;
        }
    }
    int order[IPU_MAX_AXES];
    if (best)
        ipu_layout_order(&best->layout, order);
    ipu_layout even = ipu_even_layout(l, domain->dtype, domain->rank, domain->dims, best ? order : NULL);
    bool stays = best && !best->layout.is_view &&
                 ipu_layout_slot_elems(&best->layout) <= TOLERATED_SHARES * ipu_layout_slot_elems(&even);
    return stays ? best->layout : even;
}

void ipu_lower_map(ipu_lowering *l, const ipu_node *node) {
    const ipu_type *domain = &node->payload.type;
    map_step step = {.expression = node->payload.expression,
                     .input_count = node->input_count,
                     .reduction = (ipu_reduction)ipu_node_int(node, "reduction", 0),
                     .scale = ipu_node_real(node, "scale", 1),
                     .dtype = domain->dtype,
                     .narrowing = ipu_narrowing_of(l, node->op == &ipu_op_map ? node : NULL)};
    if (node->op == &ipu_op_reduce)
        ipu_lowering_keep(l, ipu_node_axes(node, domain->rank, &step.reduced_axes));
    for (size_t i = 0; i < node->input_count; i++) {
        ipu_tensor *input = &step.inputs[i];
        *input = ipu_tensor_of(l, node->in[i], l->ipu);
        if (!input->buffer)
            return;
        input->layout = ipu_layout_broadcast(&input->layout, domain->rank, domain->dims);
    }
    l->destination = ipu_destination_of(l, node->out[0]);
    step.grid = l->destination ? l->destination->layout : choose_grid(l, node, &step);
    if (!l->destination && node->op == &ipu_op_map)
        l->destination = ipu_spare_tensor_for(l, node->out[0], &step.grid);
    ipu_layout_order(&step.grid, step.order);
    bool is_partial = false;
    for (int a = 0; a < domain->rank; a++)
        is_partial |= (step.reduced_axes >> a & 1U) && ipu_axis_parts(&step.grid.axes[a]) > 1;
    double scale = step.scale;
    if (is_partial) {
        step.scale = 1;
        step.dtype = ipu_dtype_is_float(step.dtype) ? IPU_FLOAT32 : step.dtype;
    }
    ipu_tensor result = add_map_step(l, &step);
    if (is_partial)
        result = ipu_combine_partials(l, &result, step.reduced_axes, step.reduction, scale, domain->dtype);
    ipu_bind(l, node->out[0], result);
}
