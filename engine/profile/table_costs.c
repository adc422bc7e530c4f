/* The tables `ops` and `costs`: each IPU's clock and memory, shared out among the user's ops. */
#include "base/arithmetic.h"
#include "engine/profile/tables.h"
#include "sim/clock.h"

/* Cycles that belong to no op. These are numbered after the user's. */
enum {
    LINKS, /* a pipeline makes these copies, and one step holds those of all its stages */
    WAITING,
    WAITING_FOR_IO_TILES,
    BRANCHES,
    OWN_OP_COUNT
};
static const char *const own_kinds[] = {"(copies between IPUs)", "(waiting for other IPUs)",
                                        "(waiting for I/O tiles)", "(correction for branches)"};

typedef struct cost {
    size_t op;
    int ipu;
    ipu_clock clock;
    int64_t background_cycles, always_live_bytes, peak_bytes, largest_bytes;
    double flops, ideal_cycles;
} cost;

typedef struct ledger {
    ipu_tables *tables;
    ipu_map by_op_and_ipu;
    IPU_VECTOR(cost *) costs;
    cost spare;                                /* takes the place of one that cannot be allocated */
    ipu_clock *counted;                        /* for each IPU */
    IPU_VECTOR(const ipu_sequence *) routines; /* each after those that it calls */
    int64_t *calls;                            /* by routine and IPU */
    double *routine_durations;                 /* by routine, as is the next */
    bool *is_measured;
} ledger;

static cost *cost_of(ledger *l, size_t op, int ipu) {
    ipu_arena *arena = &l->tables->scratch;
    const size_t key[] = {op, (size_t)ipu};
    cost *found = ipu_map_get(&l->by_op_and_ipu, key, sizeof key);
    if (found)
        return found;
    found = ipu_arena_copy(arena, &(cost){.op = op, .ipu = ipu}, 1, sizeof *found);
    bool is_kept = found && ipu_map_put(arena, &l->by_op_and_ipu, key, sizeof key, found) &&
                   IPU_PUSH(arena, l->costs, found);
    return is_kept ? found : &l->spare;
}

static double duration_of(const ipu_tables *t, const ipu_sequence *sequence) {
    double cycles = 0;
    for (size_t i = 0; sequence && i < sequence->steps.count; i++)
        cycles += t->durations[sequence->steps.items[i]->index];
    return cycles;
}

const ipu_sequence *ipu_sequence_followed(const ipu_tables *t, const ipu_step *step) {
    if (step->kind != IPU_STEP_BRANCH)
        return step->body;
    int64_t lead = 0;
    for (int ipu = 0; t->tallies && ipu < t->program->ipus; ipu++) {
        const ipu_tally *tally = &t->tallies[step->index][t->first_tally + ipu];
        lead += tally->body - tally->otherwise;
    }
    bool follows_body = lead ? lead > 0 : duration_of(t, step->body) >= duration_of(t, step->otherwise);
    return follows_body ? step->body : step->otherwise;
}

static double measure(ledger *l, const ipu_sequence *sequence) {
    if (!sequence)
        return 0;
    if (sequence->routine && l->is_measured[sequence->routine])
        return l->routine_durations[sequence->routine];
    double total = 0;
    for (size_t i = 0; i < sequence->steps.count; i++) {
        const ipu_step *step = sequence->steps.items[i];
        double body = measure(l, step->body) * (step->kind == IPU_STEP_REPEAT ? (double)step->count : 1);
        double otherwise = measure(l, step->otherwise);
        double cycles = (double)ipu_clock_total(&step->cost) + (otherwise > body ? otherwise : body);
        l->tables->durations[step->index] = cycles;
        total += cycles;
    }
    if (sequence->routine) {
        l->is_measured[sequence->routine] = true;
        l->routine_durations[sequence->routine] = total;
        (void)IPU_PUSH(&l->tables->scratch, l->routines, sequence);
    }
    return total;
}

/* Counts stop at INT64_MAX, which only loops that do nothing, or that a run left early, can reach. */
static void charge(ledger *l, const ipu_step *step, cost *c, ipu_clock share, int64_t times) {
    if (step->lane == IPU_LANE_IO)
        c->background_cycles =
            ipu_count_sum(c->background_cycles, ipu_count_product(ipu_clock_total(&share), times));
    else if (ipu_clock_add(&l->counted[c->ipu], &share, times))
        ipu_clock_add(&c->clock, &share, times);
}

static void charge_work(ledger *l, const ipu_step *step, int64_t times) {
    const ipu_source *source = ipu_source_of_step(l->tables->executable, step);
    cost *c = cost_of(l, source->op, step->ipu);
    charge(l, step, c, step->cost, times);
    if (source->first_step == step->index) {
        c->flops += source->flops * (double)times;
        c->ideal_cycles += source->ideal_cycles * (double)times;
    }
}

double ipu_off_chip_bytes(const ipu_program *program, const ipu_transfer *transfer, int ipu, bool is_remote) {
    if (!(is_remote ? ipu_transfer_is_remote(transfer) : ipu_transfer_is_host(transfer)) ||
        transfer->route->dest->ipu != ipu)
        return 0;
    const ipu_channel *channels = is_remote ? program->remote_buffers.items : program->streams.items;
    return (double)ipu_max64(channels[transfer->channel].item_bytes, 1);
}

/* The ops that use one port in a step share its cycles by their bytes. Returns the last of them, if any. */
static cost *charge_port(ledger *l, const ipu_step *step, int ipu, bool is_remote, int64_t times) {
    const ipu_program *program = l->tables->program;
    ipu_clock whole = ipu_transfer_share(step, ipu);
    int64_t cycles_left = is_remote ? whole.remote : whole.host;
    double bytes_left = 0;
    for (size_t i = 0; i < step->transfers.count; i++)
        bytes_left += ipu_off_chip_bytes(program, &step->transfers.items[i], ipu, is_remote);
    cost *c = NULL;
    for (size_t i = 0; i < step->transfers.count; i++) {
        double bytes = ipu_off_chip_bytes(program, &step->transfers.items[i], ipu, is_remote);
        if (bytes == 0)
            continue;
        int64_t cycles =
            bytes < bytes_left ? (int64_t)((double)cycles_left * bytes / bytes_left) : cycles_left;
        c = cost_of(l, step->transfers.items[i].op, ipu);
        charge(l, step, c, is_remote ? (ipu_clock){.remote = cycles} : (ipu_clock){.host = cycles}, times);
        cycles_left -= cycles;
        bytes_left -= bytes;
    }
    return c;
}

static void charge_transfer(ledger *l, const ipu_step *step, int ipu, int64_t times) {
    cost *host = charge_port(l, step, ipu, false, times);
    cost *remote = charge_port(l, step, ipu, true, times);
    cost *rest = remote ? remote : host;
    if (!rest || step->ports[ipu] & IPU_PORT_LINK)
        rest = cost_of(l, l->tables->executable->sources->ops.count + LINKS, ipu);
    ipu_clock share = ipu_transfer_share(step, ipu);
    charge(l, step, rest, (ipu_clock){.link = share.link, .sync = share.sync}, times);
}

static void charge_sequence(ledger *l, const ipu_sequence *sequence, const int64_t *times);

/* A tally covers all the times that its step ran, as each step is charged only once. */
static void charge_body(ledger *l, const ipu_step *step, bool is_otherwise, const int64_t *times) {
    ipu_tables *t = l->tables;
    const ipu_sequence *body = is_otherwise ? step->otherwise : step->body;
    int64_t *inner = body ? IPU_NEW(&t->scratch, int64_t, t->program->ipus) : NULL;
    if (!inner)
        return;
    bool is_followed = ipu_sequence_followed(t, step) == body;
    for (int ipu = 0; ipu < t->program->ipus; ipu++) {
        if (step->kind == IPU_STEP_REPEAT) {
            inner[ipu] = ipu_count_product(times[ipu], step->count);
        } else if (t->tallies) {
            const ipu_tally *tally = &t->tallies[step->index][t->first_tally + ipu];
            inner[ipu] = is_otherwise ? tally->otherwise : tally->body;
        } else {
            inner[ipu] = is_followed ? times[ipu] : 0;
        }
    }
    charge_sequence(l, body, inner);
}

static int64_t *calls_of(const ledger *l, const ipu_sequence *routine) {
    return &l->calls[routine->routine * (size_t)l->tables->program->ipus];
}

/* IPU i runs it times[i] times. */
static void charge_sequence(ledger *l, const ipu_sequence *sequence, const int64_t *times) {
    int ipus = l->tables->program->ipus;
    for (size_t i = 0; i < sequence->steps.count; i++) {
        const ipu_step *step = sequence->steps.items[i];
        if (ipu_step_is_on_one_ipu(step)) {
            charge_work(l, step, times[step->ipu]);
        } else if (step->kind == IPU_STEP_TRANSFER) {
            for (int ipu = 0; ipu < ipus; ipu++)
                if (step->ports[ipu])
                    charge_transfer(l, step, ipu, times[ipu]);
        } else if (step->kind == IPU_STEP_CALL) {
            for (int ipu = 0; step->body && ipu < ipus; ipu++)
                calls_of(l, step->body)[ipu] = ipu_count_sum(calls_of(l, step->body)[ipu], times[ipu]);
        } else {
            charge_body(l, step, false, times);
            charge_body(l, step, true, times);
        }
    }
}

/* What the steps leave of a clock is waiting, unless an estimate's bound is not the path followed here. */
static void charge_remainder(ledger *l, int ipu) {
    const ipu_clock *whole = &l->tables->clocks[ipu];
    const ipu_clock *counted = &l->counted[ipu];
    size_t first = l->tables->executable->sources->ops.count;
    int64_t sync = whole->sync - counted->sync;
    ipu_clock rest = {.compute = whole->compute - counted->compute,
                      .exchange = whole->exchange - counted->exchange,
                      .link = whole->link - counted->link,
                      .host = whole->host - counted->host,
                      .remote = whole->remote - counted->remote};
    if (sync > 0 && l->tables->program->ipus * l->tables->program->replicas > 1)
        cost_of(l, first + WAITING, ipu)->clock.sync = sync;
    else
        rest.sync = sync;
    if (whole->io_tiles)
        cost_of(l, first + WAITING_FOR_IO_TILES, ipu)->clock.io_tiles = whole->io_tiles;
    if (rest.compute || rest.exchange || rest.sync || rest.link || rest.host || rest.remote)
        cost_of(l, first + BRANCHES, ipu)->clock = rest;
}

static void charge_memory(ledger *l) {
    for (size_t b = 0; b < l->tables->program->buffers.count; b++) {
        const ipu_buffer *buffer = l->tables->program->buffers.items[b];
        const ipu_buffer_role *role = &l->tables->roles[b];
        cost *c = cost_of(l, role->op, buffer->ipu);
        int64_t bytes = buffer->slot_bytes * buffer->slot_count;
        c->always_live_bytes += buffer->always_live ? bytes : 0;
        c->peak_bytes += role->is_at_peak ? bytes : 0;
        c->largest_bytes = ipu_max64(c->largest_bytes, buffer->always_live ? 0 : bytes);
    }
}

static void write_ops(ipu_tables *t) {
    const ipu_sources *sources = t->executable->sources;
    ipu_begin_table(t, "ops", "kind TEXT, layer TEXT, file TEXT, line INT, id INTEGER PRIMARY KEY");
    for (size_t i = 0; i < sources->ops.count + OWN_OP_COUNT; i++) {
        ipu_origin op = i < sources->ops.count ? sources->ops.items[i]
                                               : (ipu_origin){.kind = own_kinds[i - sources->ops.count]};
        ipu_add_row(t, IPU_TEXTS(op.kind, op.name, op.file),
                    IPU_NUMBERS(op.file ? op.line : IPU_NO_VALUE, (int64_t)i));
    }
}

void ipu_write_costs(ipu_tables *t) {
    size_t routines = t->program->routine_count + 1;
    ledger l = {.tables = t,
                .counted = IPU_NEW(&t->scratch, ipu_clock, t->program->ipus),
                .calls = IPU_NEW(&t->scratch, int64_t, routines * (size_t)t->program->ipus),
                .routine_durations = IPU_NEW(&t->scratch, double, routines),
                .is_measured = IPU_NEW(&t->scratch, bool, routines)};
    if (t->scratch.failed)
        return;
    measure(&l, &t->program->main);
    for (int ipu = 0; ipu < t->program->ipus; ipu++)
        calls_of(&l, &t->program->main)[ipu] = 1;
    charge_sequence(&l, &t->program->main, calls_of(&l, &t->program->main));
    for (size_t r = l.routines.count; r-- > 0;)
        charge_sequence(&l, l.routines.items[r], calls_of(&l, l.routines.items[r]));
    for (int ipu = 0; ipu < t->program->ipus; ipu++)
        charge_remainder(&l, ipu);
    charge_memory(&l);
    write_ops(t);
    ipu_begin_table(t, "costs",
                    "op INT, ipu INT, cycles INT, compute_cycles INT, exchange_cycles INT, sync_cycles INT,"
                    " link_cycles INT, host_cycles INT, remote_cycles INT, io_tiles_cycles INT,"
                    " background_cycles INT, always_live_bytes INT, peak_bytes INT, largest_bytes INT,"
                    " flops REAL, ideal_cycles REAL");
    for (size_t i = 0; i < l.costs.count; i++) {
        const cost *c = l.costs.items[i];
        ipu_set_last_reals(t, IPU_LIST(const double, c->flops, c->ideal_cycles));
        ipu_add_row(t, 0, NULL,
                    IPU_NUMBERS((int64_t)c->op, c->ipu, ipu_clock_total(&c->clock), c->clock.compute,
                                c->clock.exchange, c->clock.sync, c->clock.link, c->clock.host,
                                c->clock.remote, c->clock.io_tiles, c->background_cycles,
                                c->always_live_bytes, c->peak_bytes, c->largest_bytes));
    }
}
