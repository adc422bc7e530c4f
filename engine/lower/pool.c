#include "engine/lower/cost.h"
#include "engine/lower/lowering.h"
#include "engine/lower/split.h"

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
    axes[innermost].grain = VECTOR_GRAIN;
    ipu_splits splits = ipu_find_splits(&arena, type->rank, axes, parts);
    if (splits.count && splits.items[splits.count - 1].span_elems > limit_elems) {
        axes[innermost].grain = 1;
        splits = ipu_find_splits(&arena, type->rank, axes, l->target->tiles);
    }
    for (int a = 0; splits.count && a < type->rank; a++)
        out_blocks[a] = splits.items[splits.count - 1].blocks[a];
    ipu_arena_release(&arena);
    if (!splits.count)
        ipu_lowering_keep(l, ipu_no_memory());
    return splits.count > 0;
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
    int64_t cycles = ipu_pool_cycles(l->target, type->dtype, ipu_layout_slot_elems(&layout), taps);
    ipu_bind(l, node->out[0], ipu_add_compute(l, &kernel, cycles, 1, &input, type->dtype, &layout));
}
