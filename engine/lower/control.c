/* Calls, repeats and branches. */
#include "engine/ir/edit.h"
#include "engine/lower/lowering.h"

#include <stdlib.h>

static void bind_parameters(ipu_lowering *l, const ipu_graph *inner, ipu_value *const *arguments,
                            size_t first) {
    for (size_t i = first; i < inner->parameters.count; i++) {
        const ipu_value *parameter = inner->parameters.items[i];
        ipu_bind(l, parameter, ipu_tensor_of(l, arguments[i], parameter->ipu));
    }
}

static ipu_tensor result_of(ipu_lowering *l, const ipu_node *node, const ipu_graph *inner, size_t i) {
    return ipu_tensor_of(l, inner->results.items[i], node->out[i]->ipu);
}

/* The argument whose tensor a result takes over, or still is. NULL if there is none. */
static const ipu_value *argument_kept(const ipu_node *node, const ipu_graph *inner, size_t result) {
    const ipu_value *value = node->out[result];
    const ipu_value *storage = ipu_storage_of(inner->results.items[result]);
    if (!value->storage || value->is_part || storage->producer)
        return NULL;
    return node->in[ipu_node_first_argument(node) + ipu_parameter_index(storage)];
}

/* Makes a new sequence the current one. The caller puts the old one back. */
static ipu_sequence *begin_sequence(ipu_lowering *l) {
    l->sequence = IPU_NEW(&l->program->arena, ipu_sequence, 1);
    return l->sequence;
}

/* Outlining should leave layouts, and so the order of sums, as they were without it. */
static ipu_tensor tensor_across(ipu_lowering *l, const ipu_graph *callee, const ipu_value *value,
                                const ipu_tensor *source) {
    if (callee->is_outlined && !source->layout.is_view)
        l->values[value->id].preferred = NULL;
    return ipu_tensor_for(l, value, value->ipu, source);
}

/* Where a copy is spared, later buffers still start on the tiles that they would have, which keeps them even.
 */
static ipu_tensor uncopied(ipu_lowering *l, const ipu_tensor *tensor) {
    if (tensor->buffer)
        ipu_take_tiles(l, tensor->buffer->ipu, tensor->buffer->slot_count, false);
    return *tensor;
}

/* The first call's argument moves into the frame, if it is lent and is laid out as the parameter would be. */
static ipu_tensor parameter_for(ipu_lowering *l, const ipu_node *node, size_t i, const ipu_tensor *argument) {
    const ipu_graph *callee = node->payload.graphs[0];
    const ipu_value *parameter = callee->parameters.items[i];
    const ipu_lowered_value *lowered = &l->values[node->in[i]->id];
    const ipu_layout *preferred = callee->is_outlined ? NULL : l->values[parameter->id].preferred;
    if (lowered->lender && lowered->parameter == i && argument->buffer &&
        !ipu_buffer_is_on_io_tiles(argument->buffer) &&
        ipu_layout_equal(&argument->layout, preferred ? preferred : &argument->layout)) {
        argument->buffer->frame = l->frame;
        return uncopied(l, argument);
    }
    return tensor_across(l, callee, parameter, argument);
}

static bool needs_argument(const ipu_lowering *l, const ipu_value *parameter) {
    return !l->values[parameter->id].shared && !l->values[parameter->id].is_unread;
}

static void compile_routine(ipu_lowering *l, const ipu_node *node, ipu_routine *routine,
                            const ipu_move *arguments) {
    const ipu_graph *callee = node->payload.graphs[0];
    ipu_sequence *outer_sequence = l->sequence;
    ipu_sequence *outer_frame = l->frame;
    routine->parameters = IPU_NEW(&l->scratch, ipu_tensor, callee->parameters.count);
    routine->results = IPU_NEW(&l->scratch, ipu_tensor, callee->results.count);
    routine->sequence = l->frame = begin_sequence(l);
    for (size_t i = 0; !ipu_lowering_failed(l) && i < callee->parameters.count; i++) {
        if (!needs_argument(l, callee->parameters.items[i]))
            continue;
        routine->parameters[i] = parameter_for(l, node, i, &arguments[i].source);
        ipu_bind(l, callee->parameters.items[i], routine->parameters[i]);
    }
    ipu_lower_graph(l, callee);
    for (size_t i = 0; !ipu_lowering_failed(l) && i < callee->results.count; i++)
        routine->results[i] = result_of(l, node, callee, i);
    (void)IPU_PUSH(&l->scratch, l->frames, routine->sequence);
    l->sequence = outer_sequence;
    l->frame = outer_frame;
}

/* Binds one result of a call, and returns the copy that this needs, if any. */
static ipu_move take_result(ipu_lowering *l, const ipu_node *node, const ipu_routine *routine, size_t i) {
    const ipu_graph *callee = node->payload.graphs[0];
    const ipu_value *value = node->out[i];
    const ipu_value *kept = argument_kept(node, callee, i);
    const ipu_tensor *result = &routine->results[i];
    const ipu_lowered_value *lowered = &l->values[value->id];
    if (!value->is_part && value->storage && !kept) { /* an earlier result, again */
        ipu_bind(l, value, ipu_tensor_of(l, value->storage, value->ipu));
    } else if (kept && (lowered->is_unread || !ipu_storage_of(callee->results.items[i])->is_overwritten)) {
        ipu_bind(l, value, ipu_tensor_of(l, kept, value->ipu));
    } else if (lowered->stays_in_routine || (lowered->is_unread && !value->is_overwritten)) {
        ipu_bind(l, value, uncopied(l, result));
    } else {
        ipu_move move = {*result,
                         kept ? ipu_writable_tensor_of(l, kept) : tensor_across(l, callee, value, result)};
        ipu_bind(l, value, move.dest);
        return move;
    }
    return (ipu_move){0};
}

/* `in` has room for a move for each input, and then for each output. */
static void call_routine(ipu_lowering *l, const ipu_node *node, ipu_routine *routine, ipu_move *in) {
    const ipu_graph *callee = node->payload.graphs[0];
    ipu_move *out = in + node->input_count;
    for (size_t i = 0; i < node->input_count; i++)
        if (needs_argument(l, callee->parameters.items[i]))
            in[i].source = ipu_tensor_of(l, node->in[i], callee->parameters.items[i]->ipu);
    if (!routine->sequence)
        compile_routine(l, node, routine, in);
    if (ipu_lowering_failed(l))
        return;
    for (size_t i = 0; i < node->input_count; i++)
        in[i].dest = routine->parameters[i];
    ipu_add_moves(l, node->input_count, in);
    ipu_step *step = ipu_add_step(l, IPU_STEP_CALL);
    if (step) {
        step->body = routine->sequence;
        step->is_outlined = callee->is_outlined;
    }
    for (size_t i = 0; i < node->output_count; i++)
        out[i] = take_result(l, node, routine, i);
    ipu_add_moves(l, node->output_count, out);
}

void ipu_lower_call(ipu_lowering *l, const ipu_node *node) {
    const ipu_graph *callee = node->payload.graphs[0];
    ipu_routine *routine = &l->routines[callee->index];
    if (routine->callers > 1) {
        /* A deep pipeline has so many calls that their moves must not pile up in the arena. */
        ipu_move *moves = calloc(node->input_count + node->output_count + 1, sizeof *moves);
        if (moves)
            call_routine(l, node, routine, moves);
        l->scratch.failed |= !moves;
        free(moves);
        return;
    }
    bind_parameters(l, callee, node->in, 0);
    ipu_lower_graph(l, callee);
    for (size_t i = 0; i < node->output_count; i++)
        ipu_bind(l, node->out[i], result_of(l, node, callee, i));
}

void ipu_lower_repeat(ipu_lowering *l, const ipu_node *node) {
    const ipu_graph *body = node->payload.graphs[0];
    ipu_move *moves = IPU_NEW(&l->scratch, ipu_move, node->output_count);
    if (!moves)
        return;
    for (size_t i = 0; i < node->output_count; i++) {
        const ipu_value *parameter = body->parameters.items[i];
        moves[i].source = ipu_tensor_of(l, node->in[i], parameter->ipu);
        if (ipu_is_carried_in_place(node, i))
            moves[i].source = moves[i].dest = ipu_writable_tensor_of(l, node->in[i]);
        else
            moves[i].dest = ipu_tensor_for(l, parameter, parameter->ipu, &moves[i].source);
        ipu_bind(l, parameter, moves[i].dest);
        ipu_bind(l, node->out[i], moves[i].dest);
    }
    bind_parameters(l, body, node->in, node->output_count);
    ipu_add_moves(l, node->output_count, moves);
    ipu_step *step = ipu_add_step(l, IPU_STEP_REPEAT);
    if (!step)
        return;
    ipu_sequence *outer = l->sequence;
    step->count = ipu_node_int(node, "count", 0);
    step->body = begin_sequence(l);
    ipu_lower_graph(l, body);
    for (size_t i = 0; i < node->output_count; i++)
        moves[i].source = result_of(l, node, body, i);
    ipu_add_moves(l, node->output_count, moves);
    l->sequence = outer;
}

/* No other IPU needs to know whether this graph runs. */
static bool stays_on(const ipu_graph *graph, int ipu) {
    for (size_t i = 0; i < graph->results.count; i++)
        if (graph->results.items[i]->ipu != ipu)
            return false;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const ipu_node *node = graph->nodes.items[i];
        if (node->site.ipu != ipu || node->op == &ipu_op_copy || node->payload.graphs[0])
            return false;
    }
    return !graph->has_effects;
}

static const ipu_tensor **broadcast_predicate(ipu_lowering *l, const ipu_node *node) {
    const ipu_value *value = node->in[0];
    bool is_local =
        stays_on(node->payload.graphs[0], value->ipu) && stays_on(node->payload.graphs[1], value->ipu);
    ipu_tensor original = ipu_tensor_of(l, value, value->ipu);
    const ipu_tensor **predicates = IPU_NEW(&l->program->arena, const ipu_tensor *, l->program->ipus);
    for (int ipu = 0; predicates && ipu < l->program->ipus; ipu++) {
        if (is_local && ipu != value->ipu)
            continue;
        ipu_tensor copy =
            ipu == value->ipu ? original : ipu_sent_to(l, &original, ipu_tensor_for(l, value, ipu, NULL));
        predicates[ipu] = ipu_arena_copy(&l->program->arena, &copy, 1, sizeof copy);
    }
    return predicates;
}

void ipu_lower_branch(ipu_lowering *l, const ipu_node *node) {
    const ipu_tensor **predicates = broadcast_predicate(l, node);
    for (size_t i = 0; i < node->output_count; i++) {
        const ipu_value *kept = argument_kept(node, node->payload.graphs[0], i);
        if (kept)
            ipu_bind(l, kept, ipu_writable_tensor_of(l, kept));
    }
    ipu_move *moves = IPU_NEW(&l->scratch, ipu_move, node->output_count);
    ipu_step *step = ipu_add_step(l, IPU_STEP_BRANCH);
    if (!step || !moves)
        return;
    step->predicates = predicates;
    ipu_sequence *outer = l->sequence;
    for (int side = 0; side < 2; side++) {
        const ipu_graph *inner = node->payload.graphs[side];
        *(side == 0 ? &step->body : &step->otherwise) = begin_sequence(l);
        bind_parameters(l, inner, node->in + 1, 0);
        ipu_lower_graph(l, inner);
        for (size_t i = 0; i < node->output_count; i++) {
            moves[i].source = result_of(l, node, inner, i);
            if (side == 0) {
                const ipu_value *kept = argument_kept(node, inner, i);
                moves[i].dest = kept ? ipu_tensor_of(l, kept, node->out[i]->ipu)
                                     : ipu_tensor_for(l, node->out[i], node->out[i]->ipu, &moves[i].source);
                ipu_bind(l, node->out[i], moves[i].dest);
            }
        }
        ipu_add_moves(l, node->output_count, moves);
    }
    l->sequence = outer;
}
