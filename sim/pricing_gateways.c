/* Collectives whose groups span link domains. The members in each domain work among themselves over
 * IPU-Links, and each trades its part with its counterparts in the other domains, through its machine's
 * gateway. */
#include "base/arithmetic.h"
#include "sim/clock.h"
#include "sim/links.h"
#include "sim/pricing.h"

static int64_t domain_of(const ipu_program *program, int replica, int ipu) {
    const int64_t size = program->target.link_domain_ipus;
    return size ? ((int64_t)replica * program->ipus + ipu) / size : 0;
}

/* The most that any group spans. */
static int count_domains(const ipu_program *program, const ipu_step *step) {
    const ipu_grouping *grouping = &step->collective->grouping;
    int most = 1;
    for (int i = 0, count = 0; i < program->replicas; i++) {
        if (i % grouping->size == 0)
            count = 1;
        else
            count += domain_of(program, grouping->members[i], step->ipu) !=
                     domain_of(program, grouping->members[i - 1], step->ipu);
        most = (int)ipu_max64(most, count);
    }
    return most;
}

/* The most IPUs that use one gateway at once. */
static int64_t gateway_users(const ipu_program *program, const ipu_step *step, const bool *is_rival) {
    int64_t most = 0;
    for (int64_t i = 0, users = 0; i < (int64_t)program->ipus * program->replicas; i++) {
        const int64_t ipu = i % program->ipus;
        users = (i % program->target.ipus_per_machine ? users : 0) + (ipu == step->ipu || is_rival[ipu]);
        most = ipu_max64(most, users);
    }
    return most;
}

/* A ring over the domains, in which an all-reduce scatters and then gathers. */
static ipu_clock gateway_cost(const ipu_program *program, const ipu_step *step, const bool *is_rival,
                              int domains) {
    const ipu_target *target = &program->target;
    const ipu_collective *c = step->collective;
    const int64_t elem_bytes = (int64_t)ipu_dtype_bytes(c->dtype);
    const int64_t parts = c->kind == IPU_ALL_REDUCE ? c->grouping.size : 1;
    const int64_t pieces = c->kind == IPU_ALL_TO_ALL ? ipu_ceil_div(c->grouping.size, domains) : 1;
    const int64_t rounds = (int64_t)(domains - 1) * (c->kind == IPU_ALL_REDUCE ? 2 : 1);
    const int64_t tile_bytes = ipu_ceil_div(c->piece_elems, parts) * elem_bytes * pieces;
    const double gateway_bytes = (double)(ipu_ceil_div(c->wire_elems, parts) * elem_bytes) * (double)pieces *
                                 (double)gateway_users(program, step, is_rival);
    const int64_t round_cycles =
        ipu_ns_to_cycles(target, target->gateway_latency_ns) +
        ipu_max64(ipu_cycles_at_rate(target, gateway_bytes, target->gateway_bytes_per_second),
                  ipu_ceil_div(tile_bytes, target->exchange_bytes_per_cycle));
    const int64_t adding_cycles = target->vertex_call_cycles + ipu_ceil_div(tile_bytes, target->vector_bytes);
    return (ipu_clock){.sync = rounds * target->global_sync_cycles,
                       .link = ipu_min64(ipu_count_product(rounds, round_cycles), INT64_C(1) << 61),
                       .compute = ipu_collective_reduces(c) ? (domains - 1) * adding_cycles : 0};
}

ipu_status *ipu_price_collective_over_domains(ipu_tally *tally, ipu_step *step, const bool *is_rival) {
    const ipu_collective *whole = step->collective;
    const int domains = count_domains(tally->program, step);
    if (domains == 1)
        return ipu_price_collective(tally, step, is_rival);

    /* Within a domain there is a turn for each domain's part. Groups that do not divide evenly stay whole. */
    const int turns = whole->grouping.size % domains ? 1 : domains;
    ipu_collective inner = *whole;
    inner.grouping.count *= turns;
    inner.grouping.size /= turns;
    if (whole->kind == IPU_ALL_REDUCE) {
        inner.piece_elems = ipu_ceil_div(whole->piece_elems, turns);
        inner.wire_elems = ipu_ceil_div(whole->wire_elems, turns);
    }
    step->collective = &inner;
    ipu_status *status = ipu_price_collective(tally, step, is_rival);
    step->collective = whole;
    IPU_TRY(status);
    ipu_clock cost = gateway_cost(tally->program, step, is_rival, domains);
    if (!ipu_clock_add(&cost, &step->cost, inner.grouping.size > 1 ? turns : 0))
        return ipu_clock_overflow_error();
    step->cost = cost;
    return NULL;
}
