/* Finishing a program: the cycles of its exchanges, and the tile memory that its code takes. */
#include "sim/pricing.h"

#include "base/arithmetic.h"
#include "base/cancel.h"

#include <string.h>

/* The tiles of one IPU that hold the code of one kind of kernel. */
typedef struct kernel_code {
    const char *kind;
    int ipu;
    bool *on_tile;
} kernel_code;

typedef struct pricer {
    ipu_program *program;
    ipu_arena *scratch;
    ipu_tally tally;
    IPU_VECTOR(kernel_code) kernels;
    int64_t *own_steps;   /* for each IPU */
    int64_t shared_steps; /* in the control code of every IPU */
} pricer;

int64_t ipu_tally_settle(ipu_tally *tally, int ipu) {
    const ipu_target *target = &tally->program->target;
    const int64_t tiles = target->tiles;
    const int64_t code_per_message = target->message_code_bytes;
    int64_t *code_bytes = tally->program->code_bytes + ipu * tiles;
    int64_t most_bytes = 0, most_messages = 0;
    for (int64_t t = 0; t < tiles; t++) {
        ipu_traffic sent = tally->sent[t];
        ipu_traffic received = tally->received[t];
        most_bytes = ipu_max64(most_bytes, ipu_max64(sent.bytes, received.bytes));
        most_messages = ipu_max64(most_messages, ipu_max64(sent.messages, received.messages));
        code_bytes[t] += (sent.messages + received.messages) * code_per_message;
    }
    memset(tally->sent, 0, (size_t)tiles * sizeof *tally->sent);
    memset(tally->received, 0, (size_t)tiles * sizeof *tally->received);
    /* However short, a message takes a cycle. */
    return ipu_max64(ipu_ceil_div(most_bytes, target->exchange_bytes_per_cycle), most_messages);
}

static bool tally_route(ipu_tally *tally, const ipu_route *route) {
    if (!route)
        return false;
    ipu_route_tally_sent(route, tally->sent);
    ipu_route_tally_received(route, tally->received);
    return true;
}

static void price_exchange(ipu_tally *tally, ipu_step *step) {
    bool exchanges = false;
    for (size_t i = 0; i < step->routes.count; i++)
        exchanges |= tally_route(tally, step->routes.items[i]);
    for (size_t i = 0; i < step->operands.count; i++)
        exchanges |= tally_route(tally, step->operands.items[i].route);
    if (!exchanges)
        return;
    const ipu_target *target = &tally->program->target;
    step->cost.sync = target->sync_cycles;
    step->cost.exchange = target->exchange_latency_cycles + ipu_tally_settle(tally, step->ipu);
}

static bool *tiles_with_code(pricer *p, const char *kind, int ipu) {
    for (size_t i = 0; i < p->kernels.count; i++)
        if (p->kernels.items[i].ipu == ipu && strcmp(p->kernels.items[i].kind, kind) == 0)
            return p->kernels.items[i].on_tile;
    kernel_code code = {kind, ipu, IPU_NEW(p->scratch, bool, p->program->target.tiles)};
    return code.on_tile && IPU_PUSH(p->scratch, p->kernels, code) ? code.on_tile : NULL;
}

static ipu_status *add_vertex_code(pricer *p, const ipu_step *step) {
    const ipu_target target = p->program->target;
    const int64_t vertices = ipu_step_vertices(step);
    if (!vertices)
        return NULL;
    bool *has_code = tiles_with_code(p, step->kernel.kind ? step->kernel.kind : "", step->ipu);
    if (!has_code)
        return ipu_no_memory();
    int64_t *code_bytes = p->program->code_bytes + step->ipu * target.tiles;
    int64_t state_bytes = (int64_t)step->operands.count * target.vertex_state_bytes;
    for (int64_t v = 0; v < vertices; v++) {
        int64_t tile = ipu_buffer_tile(step->operands.items[0].buffer, v);
        code_bytes[tile] += state_bytes + (has_code[tile] ? 0 : target.kernel_code_bytes);
        has_code[tile] = true;
    }
    return NULL;
}

enum {
    NO_IPU = -1,
    SEVERAL_IPUS = -2
};

static int routine_ipu(pricer *p, ipu_sequence *routine);

/* The IPU that has all of a sequence's steps. */
static int only_ipu(pricer *p, const ipu_sequence *sequence) {
    int only = NO_IPU;
    for (size_t i = 0; sequence && i < sequence->steps.count; i++) {
        const ipu_step *step = sequence->steps.items[i];
        int ipu = ipu_step_is_on_one_ipu(step) ? step->ipu : SEVERAL_IPUS;
        if (step->kind == IPU_STEP_REPEAT)
            ipu = only_ipu(p, step->body);
        else if (step->kind == IPU_STEP_CALL)
            ipu = routine_ipu(p, step->body);
        if (ipu != NO_IPU)
            only = only == NO_IPU || only == ipu ? ipu : SEVERAL_IPUS;
    }
    return only;
}

/* Numbers the routine when it is first seen. */
static int routine_ipu(pricer *p, ipu_sequence *routine) {
    if (!routine)
        return NO_IPU;
    if (!routine->routine) {
        routine->only_ipu = only_ipu(p, routine);
        routine->routine = ++p->program->routine_count;
    }
    return routine->only_ipu;
}

static void note_tile_set(const ipu_buffer *buffer, bool *is_used) {
    if (buffer)
        is_used[ipu_buffer_is_on_io_tiles(buffer) ? IPU_LANE_IO : IPU_LANE_COMPUTE] = true;
}

static ipu_lane lane_of(const ipu_step *step) {
    if (step->transfers.count && ipu_transfer_is_background(&step->transfers.items[0]))
        return IPU_LANE_IO;
    if (step->kind != IPU_STEP_COMPUTE && step->kind != IPU_STEP_EXCHANGE)
        return IPU_LANE_BOTH;
    bool is_used[IPU_LANE_BOTH] = {false};
    for (size_t i = 0; i < step->routes.count; i++) {
        note_tile_set(step->routes.items[i]->source, is_used);
        note_tile_set(step->routes.items[i]->dest, is_used);
    }
    for (size_t i = 0; i < step->operands.count; i++) {
        const ipu_operand *operand = &step->operands.items[i];
        note_tile_set(operand->buffer, is_used);
        note_tile_set(operand->route ? operand->route->source : NULL, is_used);
    }
    for (size_t i = 0; step->host_work && i < step->host_work->count; i++)
        if (step->host_work->operands[i].route)
            note_tile_set(step->host_work->operands[i].route->dest, is_used);
    if (!is_used[IPU_LANE_IO])
        return IPU_LANE_COMPUTE;
    return is_used[IPU_LANE_COMPUTE] ? IPU_LANE_BOTH : IPU_LANE_IO;
}

static ipu_status *price_step(pricer *p, ipu_step *step) {
    step->lane = lane_of(step);
    if (ipu_step_is_on_one_ipu(step)) {
        if (step->ipu < 0 || step->ipu >= p->program->ipus)
            return ipu_error(IPU_INTERNAL, "step '%s' is on IPU %d, of %d", step->name, step->ipu,
                             p->program->ipus);
        p->own_steps[step->ipu]++;
        price_exchange(&p->tally, step);
        return add_vertex_code(p, step);
    }
    int ipu = step->kind == IPU_STEP_CALL ? routine_ipu(p, step->body) : SEVERAL_IPUS;
    ++*(ipu >= 0 && ipu < p->program->ipus ? &p->own_steps[ipu] : &p->shared_steps);
    return step->kind == IPU_STEP_TRANSFER ? ipu_price_transfers(&p->tally, step) : NULL;
}

static ipu_status *price_collectives(pricer *p) {
    const ipu_program *program = p->program;
    const bool *rivals = NULL;
    for (size_t i = 0; i < program->steps.count; i++) {
        ipu_step *step = program->steps.items[i];
        if (step->kind != IPU_STEP_COLLECTIVE)
            continue;
        rivals = rivals ? rivals : ipu_find_rivals(program, p->scratch);
        if (!rivals)
            return ipu_no_memory();
        IPU_TRY(ipu_price_collective_over_domains(&p->tally, step,
                                                  rivals + (ptrdiff_t)step->ipu * program->ipus));
    }
    return NULL;
}

static void add_control_code(const pricer *p) {
    const ipu_target *target = &p->program->target;
    for (int ipu = 0; ipu < p->program->ipus; ipu++) {
        int64_t bytes = target->unusable_bytes + target->reserved_bytes +
                        (p->own_steps[ipu] + p->shared_steps) * target->step_code_bytes;
        for (int64_t t = 0; t < target->tiles; t++)
            p->program->code_bytes[ipu * target->tiles + t] += bytes;
    }
}

static ipu_status *finish(ipu_program *program, ipu_arena *scratch) {
    pricer p = {.program = program, .scratch = scratch, .tally.program = program};
    p.tally.sent = IPU_NEW(scratch, ipu_traffic, program->target.tiles);
    p.tally.received = IPU_NEW(scratch, ipu_traffic, program->target.tiles);
    p.own_steps = IPU_NEW(scratch, int64_t, program->ipus);
    if (scratch->failed || program->arena.failed)
        return ipu_no_memory();
    for (size_t i = 0; i < program->steps.count; i++) {
        program->steps.items[i]->index = i;
        IPU_TRY(ipu_should_cancel() ? ipu_no_memory() : price_step(&p, program->steps.items[i]));
    }
    IPU_TRY(ipu_finish_sync_groups(program, scratch));
    IPU_TRY(price_collectives(&p));
    add_control_code(&p);
    return ipu_finish_channels(program, scratch);
}

ipu_status *ipu_program_finish(ipu_program *program) {
    ipu_arena scratch = {0};
    ipu_status *status = finish(program, &scratch);
    ipu_arena_release(&scratch);
    return status;
}
