#include "engine/lower/lower.h"

#include "engine/lower/allocate.h"
#include "engine/lower/lowering.h"
#include "engine/lower/probes.h"
#include "engine/lower/sources.h"
#include "engine/ops/collectives.h"
#include "engine/ops/host_call.h"

#include <stdlib.h>

static void note_assignment(ipu_lowering *l, const ipu_node *node) {
    (void)IPU_PUSH(&l->scratch, l->assignments, node);
}

static const struct {
    const ipu_op *op;
    void (*lower)(ipu_lowering *l, const ipu_node *node);
} primitives[] = {
    {&ipu_op_all_gather, ipu_lower_collective},
    {&ipu_op_all_reduce, ipu_lower_collective},
    {&ipu_op_all_to_all, ipu_lower_collective},
    {&ipu_op_assign, note_assignment},
    {&ipu_op_branch, ipu_lower_branch},
    {&ipu_op_broadcast, ipu_lower_view},
    {&ipu_op_call, ipu_lower_call},
    {&ipu_op_concat, ipu_lower_concat},
    {&ipu_op_copy, ipu_lower_copy},
    {&ipu_op_gather, ipu_lower_gather},
    {&ipu_op_host_call, ipu_lower_host_call},
    {&ipu_op_host_load, ipu_lower_load},
    {&ipu_op_host_store, ipu_lower_store},
    {&ipu_op_host_trip, ipu_lower_host_call},
    {&ipu_op_io_tile_copy, ipu_lower_duplicate},
    {&ipu_op_map, ipu_lower_map},
    {&ipu_op_pad, ipu_lower_pad},
    {&ipu_op_pool, ipu_lower_pool},
    {&ipu_op_unpool, ipu_lower_unpool},
    {&ipu_op_product, ipu_lower_product},
    {&ipu_op_reduce, ipu_lower_map},
    {&ipu_op_reduce_split, ipu_lower_collective},
    {&ipu_op_remote_load, ipu_lower_load},
    {&ipu_op_remote_store, ipu_lower_store},
    {&ipu_op_repeat, ipu_lower_repeat},
    {&ipu_op_replica_index, ipu_lower_replica_index},
    {&ipu_op_reshape, ipu_lower_view},
    {&ipu_op_slice, ipu_lower_view},
    {&ipu_op_transpose, ipu_lower_view},
    {&ipu_op_variable, ipu_lower_variable},
    {&ipu_op_update, ipu_lower_update},
    {&ipu_op_update_slice, ipu_lower_update},
    {&ipu_op_duplicate, ipu_lower_duplicate},
    {&ipu_op_scatter, ipu_lower_scatter},
    {&ipu_op_abort, ipu_lower_abort},
    {&ipu_op_argsort, ipu_lower_sort},
    {&ipu_op_float8_factor, ipu_lower_float8_factor},
    {&ipu_op_sparse_product, ipu_lower_sparse_product},
    {&ipu_op_spread, ipu_lower_spread},
};

static void lower_node(ipu_lowering *l, const ipu_node *node) {
    l->name = ipu_arena_string(&l->program->arena, ipu_origin_label(node->site.origin).chars);
    l->ipu = node->site.ipu;
    ipu_begin_source(l, node);
    for (size_t i = 0; i < IPU_COUNT(primitives); i++) {
        if (primitives[i].op == node->op) {
            ipu_place_followers(l, node);
            ipu_enter_tiles(l, node);
            if (node->op->flags & IPU_OP_OVERWRITES)
                ipu_bind(l, node->in[0], ipu_writable_tensor_of(l, node->in[0]));
            const size_t position = l->sequence->steps.count;
            primitives[i].lower(l, node);
            ipu_separate_results(l, node);
            if (ipu_has_checks(l->options))
                ipu_add_probes(l, node, position);
            ipu_leave_tiles(l, node);
            return;
        }
    }
    ipu_lowering_keep(l, ipu_error(IPU_INTERNAL, "%s is not a primitive", node->op->name));
}

void ipu_lower_graph(ipu_lowering *l, const ipu_graph *graph) {
    const char *outer_name = l->name;
    const ipu_source outer_source = ipu_current_source(l);
    for (size_t i = 0; i < graph->nodes.count && !ipu_lowering_failed(l); i++) {
        const ipu_node *node = graph->nodes.items[i];
        if (graph->index == 0)
            l->owner = i;
        if (node->output_count != 1 || !ipu_value_is_floating(node->out[0]))
            lower_node(l, node);
    }
    l->name = outer_name;
    ipu_resume_source(l, outer_source);
}

/* The last assignment to each variable takes effect. */
static void assign_variables(ipu_lowering *l) {
    ipu_move *moves = IPU_NEW(&l->scratch, ipu_move, l->assignments.count);
    bool *is_assigned = IPU_NEW(&l->scratch, bool, l->module->value_count);
    l->name = "assigning variables";
    ipu_begin_own_source(l, l->name);
    for (size_t i = l->assignments.count; moves && is_assigned && i-- > 0;) {
        const ipu_node *node = l->assignments.items[i];
        const ipu_value *variable = node->in[0];
        if (!is_assigned[variable->id])
            moves[i] = (ipu_move){ipu_tensor_of(l, node->in[1], variable->ipu),
                                  ipu_tensor_of(l, variable, variable->ipu)};
        is_assigned[variable->id] = true;
    }
    ipu_add_moves(l, l->assignments.count, moves);
}

static void declare_channels(ipu_lowering *l) {
    ipu_arena *arena = &l->program->arena;
    for (size_t i = 0; i < l->module->streams.count; i++) {
        ipu_stream stream = *l->module->streams.items[i];
        stream.name = ipu_arena_string(arena, stream.name);
        (void)IPU_PUSH(arena, l->executable->streams, stream);
        (void)IPU_PUSH(arena, l->program->streams,
                       (ipu_channel){.name = stream.name,
                                     .item_bytes = ipu_type_bytes(&stream.type),
                                     .to_host = stream.to_host});
    }
    for (size_t i = 0; i < l->module->remote_buffers.count; i++) {
        const ipu_remote_buffer *buffer = l->module->remote_buffers.items[i];
        (void)IPU_PUSH(arena, l->program->remote_buffers,
                       (ipu_channel){.name = ipu_arena_string(arena, buffer->name),
                                     .item_bytes = ipu_type_bytes(&buffer->type),
                                     .items = buffer->entries});
    }
}

static ipu_status *lower_module(ipu_lowering *l) {
    l->values = IPU_NEW(&l->scratch, ipu_lowered_value, l->module->value_count);
    l->routines = IPU_NEW(&l->scratch, ipu_routine, l->module->graphs.count);
    l->next_tile = ipu_arena_alloc(&l->scratch, (size_t)l->program->ipus, sizeof *l->next_tile);
    l->executable->sources = IPU_NEW(&l->program->arena, ipu_sources, 1);
    if (l->scratch.failed || !l->executable->sources)
        return ipu_no_memory();
    l->program->sync = l->options->sync;
    IPU_TRY(ipu_divide_tiles(l));
    l->sequence = l->frame = &l->program->main;
    declare_channels(l);
    ipu_choose_layouts(l);
    if (ipu_has_checks(l->options))
        ipu_name_probed_values(l);
    if (l->options->alias_zero_copy)
        ipu_plan_loans(l);
    ipu_lower_graph(l, l->module->graphs.items[0]);
    assign_variables(l);
    (void)IPU_PUSH(&l->scratch, l->frames, l->frame);
    if (ipu_lowering_failed(l))
        return l->error ? l->error : ipu_no_memory();
    IPU_TRY(ipu_program_finish(l->program));
    return ipu_allocate(l->executable, l->frames.count, l->frames.items, !l->options->estimate_only);
}

static ipu_status *lower_with(const ipu_module *module, const ipu_compile_options *options, unsigned loans,
                              ipu_executable **out_executable) {
    *out_executable = NULL;
    ipu_executable *executable = calloc(1, sizeof *executable);
    if (!executable)
        return ipu_no_memory();
    executable->stages = 1;
    executable->overflows_to_nan = options->nan_on_overflow;
    ipu_status *status =
        ipu_program_make(&options->target, options->ipus, options->replicas, &executable->program);
    if (!status) {
        ipu_lowering l = {.options = options,
                          .module = module,
                          .executable = executable,
                          .program = executable->program,
                          .loans = loans};
        status = lower_module(&l);
        ipu_arena_release(&l.scratch);
    }
    if (status)
        ipu_executable_destroy(executable);
    else
        *out_executable = executable;
    return status;
}

static bool is_smaller(const ipu_executable *a, const ipu_executable *b) {
    int64_t saved_bytes = 0;
    for (int ipu = 0; ipu < a->program->ipus; ipu++) {
        const int64_t tile_bytes = a->program->target.tile_bytes;
        if (a->memory[ipu].max_tile_bytes > tile_bytes && b->memory[ipu].max_tile_bytes <= tile_bytes)
            return false;
        saved_bytes += b->memory[ipu].total_bytes - a->memory[ipu].total_bytes;
    }
    return saved_bytes > 0;
}

/* A loan saves a tensor but holds on to a frame, so the allocator has the last word on them. */
ipu_status *ipu_lower(const ipu_module *module, const ipu_compile_options *options,
                      ipu_executable **out_executable) {
    ipu_status *status = lower_with(module, options, 0, out_executable);
    if (!*out_executable || !options->alias_zero_copy || !(*out_executable)->program->routine_count)
        return status;
    for (unsigned loans = IPU_LEND_PARAMETERS | IPU_LEND_RESULTS; loans; loans--) {
        ipu_executable *lending = NULL;
        status = lower_with(module, options, loans, &lending);
        if (!lending || is_smaller(lending, *out_executable)) {
            ipu_executable_destroy(*out_executable);
            *out_executable = lending;
            return status;
        }
        ipu_executable_destroy(lending);
    }
    return NULL;
}
