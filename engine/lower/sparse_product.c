/* Each tile takes some whole rows of the dense operand, and some whole columns of the sparse one. */
#include "engine/lower/cost.h"
#include "engine/lower/lowering.h"

static ipu_sparse_spec plan(const ipu_lowering *l, const ipu_node *node) {
    const ipu_type *type = &node->out[0]->type;
    const int64_t elem_bytes = (int64_t)ipu_dtype_bytes(type->dtype), tiles = l->target->tiles;
    ipu_sparse_spec s = {.depth = node->in[0]->type.dims[1],
                         .width = node->in[1]->type.dims[1],
                         .dtype = type->dtype,
                         .overflows_to_nan = l->options->nan_on_overflow};
    ipu_sparse_spec best = s;
    int64_t fewest_cycles = INT64_MAX;
    for (int64_t row_parts = 1; row_parts <= ipu_min64(tiles, type->dims[0]); row_parts++) {
        s.rows = ipu_ceil_div(type->dims[0], row_parts);
        s.columns = ipu_ceil_div(type->dims[1], tiles / row_parts);
        int64_t received_bytes =
            s.rows * s.depth * elem_bytes + s.columns * s.width * (elem_bytes + (int64_t)sizeof(int32_t));
        int64_t cycles = ipu_receive_cycles_guess(l->target, received_bytes) +
                         ipu_sparse_cycles(l->target, s.dtype, s.rows, s.columns * s.width);
        if (cycles < fewest_cycles) {
            fewest_cycles = cycles;
            best = s;
        }
    }
    return best;
}

/* The block along `axis` of the result, with all of the operand's second axis. */
static ipu_input input_of(ipu_lowering *l, const ipu_value *value, const ipu_layout *result, int axis) {
    ipu_window all = ipu_window_of(result);
    ipu_input input = {ipu_tensor_of(l, value, l->ipu), {.rank = 3}};
    input.window.axes[0] = all.axes[axis];
    input.window.axes[1] = (ipu_window_axis){.parts = 1, .length = value->type.dims[1]};
    input.window.axes[2] = all.axes[1 - axis];
    ipu_window_pack(&input.window, 2, NULL);
    return input;
}

void ipu_lower_sparse_product(ipu_lowering *l, const ipu_node *node) {
    ipu_sparse_spec spec = plan(l, node);
    ipu_layout layout =
        ipu_layout_blocked(2, node->out[0]->type.dims, (const int64_t[]){spec.rows, spec.columns}, NULL);
    ipu_input inputs[3];
    for (int i = 0; i < 3; i++)
        inputs[i] = input_of(l, node->in[i], &layout, i > 0);
    ipu_kernel kernel = {0};
    ipu_lowering_keep(l, ipu_sparse_prepare(&l->program->arena, &spec, &kernel));
    int64_t cycles = ipu_sparse_cycles(l->target, spec.dtype, spec.rows, spec.columns * spec.width);
    ipu_bind(l, node->out[0], ipu_add_compute(l, &kernel, cycles, 3, inputs, spec.dtype, &layout));
}
