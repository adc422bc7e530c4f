/* Products, as their plans lay them out. */
#include "engine/lower/cost.h"
#include "engine/lower/lowering.h"
#include "engine/lower/product_plan.h"
#include "sim/kernels/traps.h"

typedef struct product {
    ipu_product_problem problem;
    const ipu_product_plan *plan;
    int rank, group_rank, first_filtered, columns; /* axes of the result */
    int64_t before[IPU_MAX_RANK];
    int64_t skip[IPU_MAX_RANK]; /* a one-tap stride, which a slice of the input takes care of */
    bool is_padded;
    ipu_dtype dtype;         /* of the result */
    int order[IPU_MAX_RANK]; /* of the result and the left operand: rows, groups, then the last axis */
} product;

/* The vertices of one slice. Axis 0 counts the parts of the depth; the result's axes follow. */
typedef struct grid {
    ipu_layout layout;
    int64_t starts[IPU_MAX_RANK];
} grid;

static void read_filter(ipu_lowering *l, const ipu_node *node, product *p) {
    ipu_filter filter;
    ipu_lowering_keep(l, ipu_node_filter(node, &filter));
    p->first_filtered = p->columns - filter.rank;
    for (int f = 0; f < filter.rank; f++) {
        int a = p->first_filtered + f;
        ipu_split_axis *axis = &p->problem.axes[a];
        bool is_padded = filter.before[f] || filter.after[f];
        p->is_padded |= is_padded;
        p->before[a] = filter.before[f];
        axis->taps = filter.taps[f];
        axis->dilation = axis->taps > 1 ? filter.dilations[f] : 1;
        *(axis->taps == 1 && !is_padded ? &p->skip[a] : &axis->stride) = filter.strides[f];
    }
}

static bool plan(ipu_lowering *l, const ipu_node *node, product *p) {
    const ipu_type *type = &node->out[0]->type;
    bool has_half_partials = ipu_dtype_is_float8(node->in[0]->type.dtype) ||
                             ipu_node_int(node, "half_partials", l->options->half_partials);
    *p = (product){.dtype = type->dtype,
                   .rank = type->rank,
                   .group_rank = (int)ipu_node_int(node, "group_rank", 0),
                   .columns = type->rank - 1};
    p->problem = (ipu_product_problem){.group_rank = p->group_rank,
                                       .rank = p->rank,
                                       .depth = node->in[0]->type.dims[p->columns],
                                       .dtype = node->in[0]->type.dtype,
                                       .partials = has_half_partials ? type->dtype : IPU_FLOAT32,
                                       .right_is_free_to_place = ipu_value_is_free_to_place(l, node->in[1]),
                                       .limit_bytes = ipu_temporary_limit_bytes(l, node)};
    for (int a = 0; a < p->rank; a++) {
        p->problem.axes[a] = ipu_plain_axis(type->dims[a], 1);
        p->order[a] = a < p->columns ? (a + p->group_rank) % p->columns : a;
    }
    read_filter(l, node, p);
    p->plan = ipu_map_get(&l->plans[l->on_io_tiles], &p->problem, sizeof p->problem);
    if (!p->plan) {
        ipu_product_plan *made = IPU_NEW(&l->scratch, ipu_product_plan, 1);
        if (made && ipu_map_put(&l->scratch, &l->plans[l->on_io_tiles], &p->problem, sizeof p->problem, made))
            ipu_lowering_keep(l, ipu_plan_product(l->target, &p->problem, made));
        p->plan = made;
    }
    return p->plan && !ipu_lowering_failed(l);
}

static grid grid_of(const product *p, int64_t slice_start) {
    const ipu_product_plan *plan = p->plan;
    grid g = {0};
    int64_t dims[IPU_MAX_AXES] = {ipu_ceil_div(p->problem.depth, plan->depth_block)};
    int64_t blocks[IPU_MAX_AXES] = {1};
    int order[IPU_MAX_AXES] = {0};
    int rows_last[IPU_MAX_AXES] = {0};
    int row_rank = p->columns - p->group_rank;
    for (int a = 0; a < p->rank; a++) {
        dims[a + 1] = p->problem.axes[a].extent;
        blocks[a + 1] = plan->blocks[a];
        order[a + 1] = p->order[a] + 1;
        rows_last[a + 1] = p->order[(a + row_rank) % p->rank] + 1;
    }
    g.starts[plan->sliced_axis] = slice_start;
    dims[plan->sliced_axis + 1] = ipu_min64(plan->slice_extent, dims[plan->sliced_axis + 1] - slice_start);
    g.layout = ipu_layout_blocked(p->rank + 1, dims, blocks, order);
    ipu_layout slots =
        ipu_layout_blocked(p->rank + 1, dims, blocks, plan->rows_vary_fastest ? rows_last : order);
    for (int a = 0; a <= p->rank; a++)
        g.layout.axes[a].slot_stride = slots.axes[a].slot_stride;
    return g;
}

static ipu_sweep sweep_of(const product *p, const grid *g, int a) {
    const ipu_axis *axis = &g->layout.axes[a + 1];
    ipu_sweep sweep = ipu_sweep_of(&p->problem.axes[a], axis->block, axis->slot_stride);
    sweep.cut.extent = axis->extent;
    return sweep;
}

static ipu_window_axis along(const product *p, const grid *g, int a) {
    ipu_sweep sweep = sweep_of(p, g, a);
    return ipu_window_axis_of(&sweep, g->starts[a] * sweep.stride - p->before[a]);
}

static ipu_sweep depth_of(const product *p, const grid *g) {
    return (ipu_sweep){{p->problem.depth, p->plan->depth_block, g->layout.axes[0].slot_stride}, 1, 1, 1};
}

static ipu_window left_window(const product *p, const grid *g) {
    ipu_window window = {.fills_gaps = p->is_padded};
    ipu_sweep depth = depth_of(p, g);
    for (int a = 0; a < p->columns; a++)
        window.axes[window.rank++] = along(p, g, a);
    window.axes[window.rank++] = ipu_window_axis_of(&depth, 0);
    ipu_window_pack(&window, window.rank, p->order);
    window.axes[window.rank++] = along(p, g, p->columns);
    return window;
}

static ipu_window right_window(const product *p, const grid *g) {
    ipu_window window = {0};
    ipu_sweep depth = depth_of(p, g);
    for (int a = 0; a < p->group_rank; a++)
        window.axes[window.rank++] = along(p, g, a);
    for (int a = p->first_filtered; a < p->columns; a++)
        window.axes[window.rank++] = (ipu_window_axis){.parts = 1, .length = p->problem.axes[a].taps};
    window.axes[window.rank++] = ipu_window_axis_of(&depth, 0);
    window.axes[window.rank++] = along(p, g, p->columns);
    ipu_window_pack(&window, window.rank, NULL);
    for (int a = p->group_rank; a < p->columns; a++)
        window.axes[window.rank++] = along(p, g, a);
    return window;
}

static ipu_window to_every_vertex(const grid *g) {
    ipu_window window = {.rank = 1};
    window.axes[0] = (ipu_window_axis){.parts = ipu_layout_slots(&g->layout), .length = 1, .slot_stride = 1};
    return window;
}

bool ipu_product_prefers(ipu_lowering *l, const ipu_node *node, size_t input, ipu_layout *out_layout) {
    product p;
    if (!plan(l, node, &p))
        return false;
    grid g = grid_of(&p, 0);
    ipu_window window = input == 0 ? left_window(&p, &g) : right_window(&p, &g);
    *out_layout = ipu_window_source_layout(l, &window, &node->in[input]->type, input == 0 ? p.order : NULL);
    return true;
}

static ipu_tensor add_slice(ipu_lowering *l, const product *p, const ipu_tensor *operands, int64_t start) {
    grid g = grid_of(p, start);
    ipu_dtype dtype = p->dtype, partials = (ipu_dtype)p->problem.partials;
    ipu_matrix_unit unit = ipu_matrix_unit_of(l->target, operands[0].dtype, partials);
    bool is_partial = g.layout.axes[0].extent > 1;
    bool rounds_as_it_goes = partials == IPU_FLOAT16 && !l->options->ipu_model_arithmetic;
    ipu_product_spec spec = {.depth = depth_of(p, &g).cut,
                             .columns = sweep_of(p, &g, p->columns).cut,
                             .input_dtype = operands[0].dtype,
                             .right_float8_dtype = operands[1].dtype,
                             .output_dtype = is_partial ? partials : dtype,
                             .half_partial_depth =
                                 rounds_as_it_goes ? ipu_partial_depth(l->target, operands[0].dtype) : 0,
                             .overflows_to_nan = l->options->nan_on_overflow};
    ipu_product_block block = {1, 1, 1, spec.depth.block, spec.columns.block};
    for (int a = 0; a < p->columns; a++) {
        ipu_sweep sweep = sweep_of(p, &g, a);
        *(a < p->group_rank ? &block.groups : &block.rows) *= sweep.cut.block;
        block.taps *= sweep.taps;
        if (a < p->group_rank)
            spec.groups[spec.group_rank++] = sweep.cut;
        else
            spec.rows[spec.row_rank++] = sweep;
    }
    ipu_kernel kernel = {0};
    ipu_lowering_keep(l, ipu_product_prepare(&l->program->arena, &spec, &kernel));
    int input_count = ipu_dtype_is_float8(spec.input_dtype) ? 3 : 2;
    if (l->options->float_exceptions && !ipu_lowering_failed(l))
        ipu_lowering_keep(
            l, ipu_trap_product(&l->program->arena, &g.layout, spec.output_dtype, input_count, &kernel));
    const ipu_input inputs[] = {{operands[0], left_window(p, &g)},
                                {operands[1], right_window(p, &g)},
                                {operands[2], to_every_vertex(&g)}};
    ipu_tensor result = ipu_add_compute(l, &kernel, ipu_product_cycles(l->target, &unit, &block),
                                        (size_t)input_count, inputs, spec.output_dtype, &g.layout);
    if (is_partial)
        result = ipu_combine_partials(l, &result, 1U, IPU_REDUCE_SUM, 1, dtype);
    result.layout = ipu_layout_without_first_axis(&result.layout);
    return result;
}

void ipu_lower_product(ipu_lowering *l, const ipu_node *node) {
    product p;
    ipu_tensor operands[3] = {0}; /* the last is the factor of float8 */
    for (size_t i = 0; i < node->input_count; i++)
        operands[i] = ipu_tensor_of(l, node->in[i], l->ipu);
    if (!plan(l, node, &p))
        return;
    const ipu_type *type = &node->out[0]->type;
    for (int a = p.first_filtered; a < p.columns; a++)
        if (p.skip[a] > 1)
            operands[0].layout = ipu_layout_slice(&operands[0].layout, a, 0, type->dims[a], p.skip[a]);
    int axis = p.plan->sliced_axis;
    if (p.plan->slice_extent == type->dims[axis]) {
        ipu_bind(l, node->out[0], add_slice(l, &p, operands, 0));
        return;
    }
    ipu_tensor result = ipu_tensor_for_slices(l, type, axis, p.order);
    for (int64_t start = 0; start < type->dims[axis] && !ipu_lowering_failed(l);
         start += p.plan->slice_extent) {
        ipu_move move = {add_slice(l, &p, operands, start), result};
        move.dest.layout =
            ipu_layout_slice(&result.layout, axis, start, move.source.layout.axes[axis].extent, 1);
        ipu_add_moves(l, 1, &move);
    }
    ipu_bind(l, node->out[0], result);
}
