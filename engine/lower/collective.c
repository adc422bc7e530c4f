/* Collectives. Every replica has the same layouts, so a tile trades with its twins and with no other. */
#include "engine/lower/lowering.h"
#include "engine/ops/collectives.h"

#include <string.h>

/* A piece for each member in every slot, along a new first axis. */
static ipu_layout stacked(const ipu_layout *piece, int members) {
    ipu_layout layout = {.rank = piece->rank + 1};
    layout.axes[0] = (ipu_axis){.extent = members,
                                .step = 1,
                                .block = members,
                                .slot_stride = ipu_layout_slots(piece),
                                .elem_stride = ipu_layout_slot_elems(piece)};
    memcpy(layout.axes + 1, piece->axes, (size_t)piece->rank * sizeof *piece->axes);
    return layout;
}

/* An even layout in the order of `like`, for slots that will hold `pieces` such pieces. */
static ipu_layout even_piece(const ipu_lowering *l, const ipu_layout *like, ipu_dtype dtype, int pieces) {
    int64_t dims[IPU_MAX_AXES];
    int order[IPU_MAX_AXES];
    ipu_layout_dims(like, dims);
    ipu_layout_order(like, order);
    return ipu_layout_spread(like->rank, dims, NULL, order, l->target->tiles,
                             ipu_ceil_div(ipu_grain_elems(l, dtype), pieces));
}

static ipu_layout choose_piece(const ipu_lowering *l, const ipu_collective *c, const ipu_layout *source) {
    enum {
        TOLERATED_SHARES = 2
    };
    if (c->kind == IPU_REDUCE_SCATTER || c->kind == IPU_ALL_TO_ALL) {
        ipu_layout row = ipu_layout_slice(source, 0, 0, 1, 1);
        row = ipu_layout_without_first_axis(&row);
        return even_piece(l, &row, c->dtype, c->grouping.size);
    }
    ipu_layout even = even_piece(l, source, c->dtype, c->kind == IPU_ALL_GATHER ? c->grouping.size : 1);
    bool stays =
        !source->is_view && ipu_layout_slot_elems(source) <= TOLERATED_SHARES * ipu_layout_slot_elems(&even);
    return stays ? *source : even;
}

static void add_operand(ipu_lowering *l, ipu_step *step, ipu_buffer *buffer, bool written) {
    (void)IPU_PUSH(&l->program->arena, step->operands, (ipu_operand){.buffer = buffer, .written = written});
}

static void add_landing(ipu_lowering *l, ipu_step *step, const ipu_buffer *tiles) {
    ipu_buffer *landing = ipu_program_add_buffer(
        l->program, ipu_arena_format(&l->program->arena, "exchange buffer of %s", l->name), l->ipu,
        tiles->first_tile, tiles->slot_count, ipu_collective_landing_bytes(step->collective));
    if (landing)
        landing->frame = l->frame;
    add_operand(l, step, landing, true);
}

static void add_collective(ipu_lowering *l, const ipu_collective *c, ipu_buffer *source, ipu_buffer *dest) {
    bool is_local = c->reduction == IPU_OPERATOR_LOCAL;
    ipu_step *step = ipu_add_step(l, is_local ? IPU_STEP_COMPUTE : IPU_STEP_COLLECTIVE);
    if (!step)
        return;
    add_operand(l, step, source, false);
    add_operand(l, step, dest, true);
    if (is_local) {
        step->kernel = ipu_own_piece_kernel(c);
        step->cost.compute =
            l->target->vertex_call_cycles + ipu_ceil_div(ipu_piece_bytes(c), l->target->vector_bytes);
        return;
    }
    step->collective = c;
    step->kernel.kind = "collective";
    if (ipu_collective_reduces(c))
        add_landing(l, step, dest);
}

static ipu_collective_kind kind_of(const ipu_op *op) {
    if (op == &ipu_op_all_reduce)
        return IPU_ALL_REDUCE;
    if (op == &ipu_op_reduce_split)
        return IPU_REDUCE_SCATTER;
    return op == &ipu_op_all_gather ? IPU_ALL_GATHER : IPU_ALL_TO_ALL;
}

void ipu_lower_collective(ipu_lowering *l, const ipu_node *node) {
    ipu_tensor source = ipu_tensor_of(l, node->in[0], l->ipu);
    ipu_collective *c = IPU_NEW(&l->program->arena, ipu_collective, 1);
    if (!source.buffer || !c)
        return;
    *c = (ipu_collective){
        .kind = kind_of(node->op), .reduction = ipu_node_operator(node), .dtype = source.dtype};
    c->half_overflows_to_nan = l->options->nan_on_overflow;
    ipu_groups groups = ipu_node_groups(node);
    ipu_lowering_keep(l,
                      ipu_grouping_make(&l->program->arena, groups.replicas, groups.numbers, &c->grouping));
    if (ipu_lowering_failed(l))
        return;
    const ipu_layout piece = choose_piece(l, c, &source.layout);
    const ipu_layout pieces = stacked(&piece, c->grouping.size);
    c->piece_elems = ipu_layout_slot_elems(&piece);
    c->wire_elems = ipu_layout_elems(&piece);
    const ipu_layout *before = c->kind == IPU_ALL_REDUCE || c->kind == IPU_ALL_GATHER ? &piece : &pieces;
    if (!ipu_layout_equal(&source.layout, before))
        source = ipu_rearranged(l, &source, before);
    if (!source.buffer)
        return;
    ipu_tensor result = ipu_tensor_at(l, l->ipu, source.buffer->first_tile, c->dtype,
                                      ipu_collective_reduces(c) ? &piece : &pieces);
    add_collective(l, c, source.buffer, result.buffer);
    ipu_bind(l, node->out[0], result);
}

void ipu_lower_replica_index(ipu_lowering *l, const ipu_node *node) {
    ipu_kernel kernel = ipu_replica_index_kernel();
    ipu_bind(
        l, node->out[0],
        ipu_add_compute(l, &kernel, l->target->vertex_call_cycles, 0, NULL, IPU_UINT32, &(ipu_layout){0}));
}
