/* Gathers: each tile answers for its own rows, and the answers merge. */
#include "engine/lower/lookup_plan.h"

static ipu_tensor add_slice(ipu_lowering *l, const ipu_lookup *plan, const ipu_tensor *table,
                            const ipu_tensor *indices) {
    ipu_lookup_spec spec = ipu_lookup_spec_of(plan);
    ipu_kernel kernel = {0};
    ipu_lowering_keep(l, ipu_gather_prepare(&l->program->arena, &spec, &kernel));
    const ipu_input inputs[] = {{*table, ipu_lookup_table_window(plan)},
                                {*indices, ipu_lookup_index_window(plan)}};
    /* All answers but one are zero, so adding them as integers keeps that one's bits. */
    static const ipu_dtype bits[] = {[1] = IPU_UINT8, [2] = IPU_UINT16, [4] = IPU_UINT32};
    ipu_layout grid = ipu_lookup_grid(plan);
    ipu_tensor result = ipu_add_compute(l, &kernel, ipu_lookup_cycles(l->target, &spec), 2, inputs,
                                        bits[ipu_dtype_bytes(table->dtype)], &grid);
    if (grid.axes[0].extent > 1)
        result = ipu_combine_partials(l, &result, 1U, IPU_REDUCE_SUM, 1, result.dtype);
    return (ipu_tensor){result.buffer, table->dtype, ipu_layout_without_first_axis(&result.layout)};
}

static ipu_tensor add_serial_slices(ipu_lowering *l, const ipu_lookup *plan, const ipu_tensor *table,
                                    const ipu_tensor *indices) {
    const ipu_type *type = &plan->node->out[0]->type;
    int axis = plan->axis + plan->sliced_axis - plan->batch_rank;
    int order[IPU_MAX_AXES];
    ipu_layout grid = ipu_lookup_grid(plan);
    ipu_layout answers = ipu_layout_without_first_axis(&grid);
    ipu_layout_order(&answers, order);
    ipu_tensor result = ipu_tensor_for_slices(l, type, axis, order);
    int64_t extent = plan->indices.dims[plan->sliced_axis];
    for (int64_t done = 0; done < type->dims[axis] && !ipu_lowering_failed(l); done += extent) {
        /* The last slice overlaps the one before, so that one plan serves them all. */
        int64_t start = ipu_min64(done, type->dims[axis] - extent);
        ipu_tensor slice = *indices;
        slice.layout = ipu_layout_slice(&indices->layout, plan->sliced_axis, start, extent, 1);
        ipu_move move = {add_slice(l, plan, table, &slice), result};
        move.dest.layout = ipu_layout_slice(&result.layout, axis, start, extent, 1);
        ipu_add_moves(l, 1, &move);
    }
    return result;
}

void ipu_lower_gather(ipu_lowering *l, const ipu_node *node) {
    ipu_tensor table = ipu_tensor_of(l, node->in[0], l->ipu);
    ipu_tensor indices = ipu_tensor_of(l, node->in[1], l->ipu);
    ipu_lookup plan;
    if (!table.buffer || !indices.buffer || !ipu_plan_lookup(l, node, &table.layout, &plan))
        return;
    bool is_whole = ipu_type_equal(&plan.indices, &node->in[1]->type);
    ipu_bind(l, node->out[0], (is_whole ? add_slice : add_serial_slices)(l, &plan, &table, &indices));
}
