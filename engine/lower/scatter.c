/* Scatters: the table stays where it is, and each tile applies the updates that fall in its own rows. */
#include "engine/lower/lookup_plan.h"

/* An update goes to every tile that holds its columns. */
static ipu_window update_window(const ipu_lookup *plan) {
    ipu_layout grid = ipu_lookup_grid(plan);
    ipu_layout updates = ipu_layout_without_first_axis(&grid);
    ipu_window window = ipu_window_of(&updates);
    window.axes[window.rank++] = ipu_window_of(&grid).axes[0];
    return window;
}

static void add_slice(ipu_lowering *l, ipu_lookup plan, const ipu_tensor *table, int64_t start,
                      int64_t count) {
    const ipu_node *node = plan.node;
    plan.indices.dims[plan.batch_rank] = plan.lookup_blocks[0] = count;
    ipu_input inputs[] = {{ipu_tensor_of(l, node->in[2], l->ipu), update_window(&plan)},
                          {ipu_tensor_of(l, node->in[1], l->ipu), ipu_lookup_index_window(&plan)}};
    if (ipu_lowering_failed(l))
        return;
    inputs[0].tensor.layout = ipu_layout_slice(&inputs[0].tensor.layout, plan.axis, start, count, 1);
    inputs[1].tensor.layout = ipu_layout_slice(&inputs[1].tensor.layout, plan.batch_rank, start, count, 1);
    ipu_lookup_spec spec = ipu_lookup_spec_of(&plan);
    spec.half_overflows_to_nan = l->options->nan_on_overflow;
    ipu_scatter_mode mode = (ipu_scatter_mode)ipu_node_int(node, "mode", IPU_SCATTER_REPLACE);
    ipu_kernel kernel = {0};
    ipu_lowering_keep(l, ipu_scatter_prepare(&l->program->arena, &spec, mode, &kernel));
    ipu_add_update(l, &kernel, ipu_lookup_cycles(l->target, &spec), IPU_COUNT(inputs), inputs, table);
}

static int64_t lookups_in_a_slice(const ipu_lowering *l, const ipu_lookup *plan) {
    ipu_lookup_spec spec = ipu_lookup_spec_of(plan);
    int64_t row_bytes = ipu_strides_elems(&spec.columns) * (int64_t)ipu_dtype_bytes(spec.dtype);
    int64_t lookup_bytes = ipu_strides_elems(&spec.batches) * (row_bytes + 4);
    int64_t slices =
        ipu_ceil_div(spec.lookups, ipu_max64(ipu_temporary_limit_bytes(l, plan->node) / lookup_bytes, 1));
    return ipu_ceil_div(spec.lookups, ipu_min64(slices, IPU_MAX_LOOKUP_SLICES));
}

void ipu_lower_scatter(ipu_lowering *l, const ipu_node *node) {
    ipu_tensor table = ipu_tensor_of(l, node->in[0], l->ipu);
    if (table.buffer && (table.layout.is_view || node->in[0]->is_static)) { /* as when constants are folded */
        ipu_layout layout;
        if (!ipu_lookup_prefers(l, node, &layout))
            return;
        table = ipu_rearranged(l, &table, &layout);
    }
    if (!table.buffer)
        return;
    ipu_lookup plan = ipu_lookup_in_place(node, &table.layout);
    int64_t lookups = plan.lookup_blocks[0];
    int64_t slice = lookups_in_a_slice(l, &plan);
    for (int64_t start = 0; start < lookups && !ipu_lowering_failed(l); start += slice)
        add_slice(l, plan, &table, start, ipu_min64(slice, lookups - start));
    ipu_bind(l, node->out[0], table);
}
