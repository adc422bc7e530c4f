/* Products, as their plans lay them out. */
#include "engine/lower/cost.h"
#include "engine/lower/lowering.h"
#include "engine/lower/product_plan.h"
#include "sim/kernels/traps.h"

#include <math.h>

typedef struct product {
    ipu_product_problem problem;
    const ipu_product_plan *plan;
    int rank, group_rank, first_filtered, columns; /* axes of the result */
    int64_t before[IPU_MAX_RANK];
    int64_t skip[IPU_MAX_RANK]; /* a step that stride and dilation share, which a slice of the input takes */
    bool is_padded;
    ipu_dtype dtype;         /* of the result */
    int order[IPU_MAX_RANK]; /* of the result and the left operand: rows, groups, then the last axis */
} product;

/* The vertices of one slice. Axis 0 counts the parts of the sums; the result's axes follow. */
typedef struct grid {
    ipu_layout layout;
    int64_t starts[IPU_MAX_RANK];
    ipu_cut taps[IPU_MAX_RANK], depth; /* into which axis 0 divides */
    bool pads_taps;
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
        axis->stride = axis->extent > 1 ? filter.strides[f] : 1;
        if (!is_padded && (axis->taps == 1 || axis->extent == 1)) {
            p->skip[a] = axis->stride * axis->dilation;
            axis->stride = axis->dilation = 1;
        }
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
    for (int a = 0; a < p->rank; a++)
        dims[0] *= ipu_ceil_div(p->problem.axes[a].taps, plan->tap_blocks[a]);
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
    g.depth = (ipu_cut){p->problem.depth, plan->depth_block, slots.axes[0].slot_stride};
    const ipu_cut *inner = &g.depth;
    for (int a = p->rank - 1; a >= 0; inner = &g.taps[a--]) {
        g.taps[a] = (ipu_cut){p->problem.axes[a].taps, plan->tap_blocks[a],
                              inner->slot_stride * ipu_ceil_div(inner->extent, inner->block)};
        g.pads_taps |= g.taps[a].extent % g.taps[a].block != 0;
    }
    return g;
}

static ipu_sweep sweep_of(const product *p, const grid *g, int a) {
    const ipu_axis *axis = &g->layout.axes[a + 1];
    ipu_sweep sweep = ipu_sweep_of(&p->problem.axes[a], axis->block, axis->slot_stride);
    sweep.cut.extent = axis->extent;
    sweep.taps = g->taps[a].block;
    return sweep;
}

static ipu_window_axis blocks_of(const ipu_cut *cut) {
    return ipu_window_axis_of(&(ipu_sweep){*cut, 1, 1, 1}, 0);
}

static ipu_window_axis along(const product *p, const grid *g, int a) {
    ipu_sweep sweep = sweep_of(p, g, a);
    return ipu_window_axis_of(&sweep, g->starts[a] * sweep.stride - p->before[a]);
}

static ipu_window left_window(const product *p, const grid *g) {
    ipu_window window = {.fills_gaps = p->is_padded || g->pads_taps};
    for (int a = 0; a < p->columns; a++) {
        ipu_window_axis *axis = &window.axes[window.rank++];
        ipu_window_axis taps = blocks_of(&g->taps[a]);
        *axis = along(p, g, a);
        if (taps.parts > 1) {
            axis->parts = taps.parts;
            axis->pitch = taps.pitch * p->problem.axes[a].dilation;
            axis->slot_stride = taps.slot_stride;
        }
    }
    window.axes[window.rank++] = blocks_of(&g->depth);
    ipu_window_pack(&window, window.rank, p->order);
    window.axes[window.rank++] = along(p, g, p->columns);
    return window;
}

static ipu_window right_window(const product *p, const grid *g) {
    ipu_window window = {.fills_gaps = g->pads_taps};
    for (int a = 0; a < p->group_rank; a++)
        window.axes[window.rank++] = along(p, g, a);
    for (int a = p->first_filtered; a < p->columns; a++)
        window.axes[window.rank++] = blocks_of(&g->taps[a]);
    window.axes[window.rank++] = blocks_of(&g->depth);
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

/* The matrix unit wants the depth of both operands innermost, where our kernel wants the right one's columns.
 * What was laid out for this product would suit the unit, but a result would have to be transposed. */
static int64_t right_transposed_bytes(const ipu_lowering *l, const product *p, const ipu_input *right) {
    const ipu_tensor *tensor = &right->tensor;
    const ipu_axis *columns = &tensor->layout.axes[tensor->layout.rank - 1];
    if (!tensor->buffer || tensor->buffer->always_live || p->problem.right_is_free_to_place ||
        columns->block == 1 || columns->elem_stride != 1)
        return 0;
    ipu_type type = {.dtype = tensor->dtype, .rank = tensor->layout.rank};
    ipu_layout_dims(&tensor->layout, type.dims);
    ipu_layout own = ipu_window_source_layout(l, &right->window, &type, NULL);
    return ipu_layout_equal(&tensor->layout, &own) ? 0 : tensor->buffer->slot_bytes;
}

static ipu_tensor add_slice(ipu_lowering *l, const product *p, const ipu_tensor *operands, int64_t start) {
    grid g = grid_of(p, start);
    ipu_dtype dtype = p->dtype, partials = (ipu_dtype)p->problem.partials;
    ipu_matrix_unit unit = ipu_matrix_unit_of(l->target, operands[0].dtype, partials);
    bool is_partial = g.layout.axes[0].extent > 1;
    bool rounds_as_it_goes = partials == IPU_FLOAT16 && !l->options->ipu_model_arithmetic;
    ipu_product_spec spec = {.depth = g.depth,
                             .columns = sweep_of(p, &g, p->columns).cut,
                             .input_dtype = operands[0].dtype,
                             .right_float8_dtype = operands[1].dtype,
                             .output_dtype = is_partial ? partials : dtype,
                             .half_partial_depth =
                                 rounds_as_it_goes ? ipu_partial_depth(l->target, operands[0].dtype) : 0,
                             .overflows_to_nan = l->options->nan_on_overflow || l->options->check_numerics};
    ipu_product_block block = {.groups = 1,
                               .rows = 1,
                               .taps = 1,
                               .depth = spec.depth.block,
                               .columns = spec.columns.block,
                               .left_elems = spec.depth.block,
                               .left_sharers = ipu_axis_parts(&g.layout.axes[p->rank]),
                               .is_partial = is_partial};
    for (int a = 0; a < p->columns; a++) {
        ipu_sweep sweep = sweep_of(p, &g, a);
        *(a < p->group_rank ? &block.groups : &block.rows) *= sweep.cut.block;
        block.taps *= sweep.taps;
        if (a >= p->group_rank)
            block.left_elems =
                (int64_t)fmin((double)block.left_elems * (double)ipu_sweep_span(&sweep), 0x1p50);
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
    ipu_product_cost cost = ipu_product_cost_of(l->target, &unit, &block);
    if (start == 0)
        cost.cycles += ipu_rearrange_cycles(l->target, right_transposed_bytes(l, p, &inputs[1]));
    ipu_tensor result =
        ipu_add_compute(l, &kernel, cost.cycles, (size_t)input_count, inputs, spec.output_dtype, &g.layout);
    ipu_add_scratch(l, &result, cost.scratch_bytes);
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
            operands[0].layout = ipu_layout_slice(&operands[0].layout, a, 0,
                                                  type->dims[a] * p.problem.axes[a].taps, p.skip[a]);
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
