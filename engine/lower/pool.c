#include "engine/lower/cost.h"
#include "engine/lower/lowering.h"
#include "engine/lower/split.h"

#include <math.h>

static bool choose_blocks(ipu_lowering *l, const ipu_type *type, ipu_split_axis *axes, int innermost,
                          int64_t *out_blocks) {
    enum {
        VECTOR_GRAIN = 16,
        MAX_SHARE_OF_TILE = 8
    };
    int64_t parts = ipu_min64(l->target->tiles, ipu_ceil_div(ipu_type_elems(type), VECTOR_GRAIN));
    int64_t limit_elems = l->target->tile_bytes / MAX_SHARE_OF_TILE / (int64_t)ipu_dtype_bytes(type->dtype);
    ipu_arena arena = {0};
    /* Whole vectors along the innermost axis, unless the windows are then too large for a tile. */
    const int64_t grain = axes[innermost].grain;
    axes[innermost].grain = ipu_round_up(VECTOR_GRAIN, grain);
    ipu_splits splits = ipu_find_splits(&arena, type->rank, axes, parts);
    if (splits.count && splits.items[splits.count - 1].span_elems > limit_elems) {
        axes[innermost].grain = grain;
        splits = ipu_find_splits(&arena, type->rank, axes, l->target->tiles);
    }
    for (int a = 0; splits.count && a < type->rank; a++)
        out_blocks[a] = splits.items[splits.count - 1].blocks[a];
    ipu_arena_release(&arena);
    if (!splits.count)
        ipu_lowering_keep(l, ipu_no_memory());
    return splits.count > 0;
}

/* The vendor's vertices want each operand padded and in groups of channels, which is a step of its own. */
static int64_t regrouping_cycles(const ipu_lowering *l, const ipu_input *input) {
    int64_t bytes = (int64_t)ipu_dtype_bytes(input->tensor.dtype);
    for (int a = 0; a < input->window.rank; a++)
        bytes = ipu_count_product(bytes, input->window.axes[a].length);
    return ipu_rearrange_cycles(l->target, ipu_min64(bytes, IPU_MAX_ELEMS));
}

void ipu_lower_pool(ipu_lowering *l, const ipu_node *node) {
    const ipu_type *type = &node->out[0]->type;
    ipu_pool_spec spec = {.rank = type->rank,
                          .reduction = (ipu_reduction)ipu_node_int(node, "reduction", 0),
                          .scale = ipu_node_real(node, "scale", 1),
                          .dtype = type->dtype};
    ipu_input input = {ipu_tensor_of(l, node->in[0], l->ipu),
                       {.rank = type->rank, .fill = ipu_reduction_identity(spec.reduction, type->dtype)}};
    ipu_filter filter;
    ipu_lowering_keep(l, ipu_node_filter(node, &filter));
    if (ipu_lowering_failed(l))
        return;
    ipu_split_axis axes[IPU_MAX_RANK];
    int64_t before[IPU_MAX_RANK] = {0};
    double taps = 1;
    for (int a = 0, f = filter.rank - type->rank; a < type->rank; a++, f++) {
        axes[a] = ipu_plain_axis(type->dims[a], 1);
        if (f < 0)
            continue;
        axes[a] = (ipu_split_axis){type->dims[a], 1, filter.taps[f], filter.strides[f], filter.dilations[f]};
        before[a] = filter.before[f];
        input.window.fills_gaps |= filter.before[f] || filter.after[f];
        taps *= (double)filter.taps[f];
    }
    int order[IPU_MAX_AXES];
    int64_t blocks[IPU_MAX_RANK];
    ipu_layout_order(&input.tensor.layout, order);
    if (!choose_blocks(l, type, axes, order[type->rank - 1], blocks))
        return;
    ipu_layout layout = ipu_layout_blocked(type->rank, type->dims, blocks, order);
    for (int position = 0; position < type->rank; position++) {
        int a = order[position];
        spec.axes[position] = ipu_sweep_of(&axes[a], blocks[a], layout.axes[a].slot_stride);
        input.window.axes[a] = ipu_window_axis_of(&spec.axes[position], -before[a]);
    }
    ipu_window_pack(&input.window, type->rank, order);
    ipu_kernel kernel = {0};
    ipu_lowering_keep(l, ipu_pool_prepare(&l->program->arena, &spec, &kernel));
    int64_t cycles = ipu_pool_cycles(l->target, type->dtype, ipu_layout_slot_elems(&layout), taps) +
                     regrouping_cycles(l, &input);
    ipu_bind(l, node->out[0], ipu_add_compute(l, &kernel, cycles, 1, &input, type->dtype, &layout));
}

/* Blocks start at multiples of the stride, so the windows that touch each lie alike around it. Returns the
 * first of those windows for the first block, which may be negative. */
static int64_t frame_block(int64_t block, int64_t before, ipu_sweep *windows, ipu_box_axis *out_box) {
    const int64_t stride = windows->stride, reach = (windows->taps - 1) * windows->dilation;
    int64_t first = before > reach ? ipu_ceil_div(before - reach, stride) : -((reach - before) / stride);
    int64_t count = ipu_max64((block - 1 + before) / stride - first + 1, 1);
    windows->cut = (ipu_cut){count, count, 1};
    int64_t start = first * stride - before, lead = ipu_max64(-start, 0);
    *out_box = (ipu_box_axis){.length = lead + ipu_max64(start + ipu_sweep_span(windows), block),
                              .block = block,
                              .block_start = lead,
                              .window_start = lead + start};
    return first;
}

void ipu_lower_unpool(ipu_lowering *l, const ipu_node *node) {
    const ipu_type *type = &node->out[0]->type;
    const bool is_max = node->input_count > 1;
    ipu_unpool_spec spec = {.pool = {.rank = type->rank,
                                     .reduction = is_max ? IPU_REDUCE_MAX : IPU_REDUCE_SUM,
                                     .scale = ipu_node_real(node, "scale", 1),
                                     .dtype = type->dtype}};
    ipu_input inputs[] = {
        {ipu_tensor_of(l, node->in[0], l->ipu), {.rank = type->rank}},
        {ipu_tensor_of(l, node->in[is_max], l->ipu), {.rank = type->rank, .fill = -INFINITY}}};
    ipu_filter filter;
    ipu_lowering_keep(l, ipu_node_filter(node, &filter));
    if (ipu_lowering_failed(l))
        return;
    const int first_filtered = type->rank - filter.rank;
    ipu_split_axis axes[IPU_MAX_RANK];
    for (int a = 0, f = -first_filtered; a < type->rank; a++, f++) {
        axes[a] = ipu_plain_axis(type->dims[a], f < 0 ? 1 : filter.strides[f]);
        axes[a].taps = f < 0 ? 1 : 2 * ipu_filter_span(&filter, f) - 1;
    }
    int order[IPU_MAX_AXES];
    int64_t blocks[IPU_MAX_RANK];
    ipu_layout_order(&inputs[1].tensor.layout, order);
    if (!choose_blocks(l, type, axes, order[type->rank - 1], blocks))
        return;
    ipu_layout layout = ipu_layout_blocked(type->rank, type->dims, blocks, order);
    int64_t windows = 1, taps = 1;
    for (int position = 0; position < type->rank; position++) {
        int a = order[position], f = a - first_filtered;
        ipu_sweep *sweep = &spec.pool.axes[position];
        ipu_box_axis *box = &spec.box[position];
        *sweep = f < 0 ? (ipu_sweep){.taps = 1, .stride = 1, .dilation = 1}
                       : (ipu_sweep){.taps = filter.taps[f],
                                     .stride = filter.strides[f],
                                     .dilation = filter.dilations[f]};
        int64_t first = frame_block(blocks[a], f < 0 ? 0 : filter.before[f], sweep, box);
        int64_t parts = ipu_axis_parts(&layout.axes[a]), slot_stride = layout.axes[a].slot_stride;
        inputs[0].window.axes[a] = (ipu_window_axis){
            parts, ipu_ceil_div(blocks[a], sweep->stride), first, sweep->cut.block, slot_stride, 0};
        inputs[1].window.axes[a] =
            (ipu_window_axis){parts, blocks[a], -box->block_start, box->length, slot_stride, 0};
        windows *= sweep->cut.block;
        taps *= sweep->taps;
    }
    int64_t cycles = ipu_unpool_cycles(l->target, type->dtype, windows, taps, is_max);
    for (size_t i = 0; i < node->input_count; i++) {
        cycles += regrouping_cycles(l, &inputs[i]);
        inputs[i].window.fills_gaps = true;
        ipu_window_pack(&inputs[i].window, type->rank, order);
    }
    ipu_kernel kernel = {0};
    ipu_lowering_keep(l, ipu_unpool_prepare(&l->program->arena, &spec, &kernel));
    ipu_bind(l, node->out[0],
             ipu_add_compute(l, &kernel, cycles, node->input_count, inputs, type->dtype, &layout));
}
