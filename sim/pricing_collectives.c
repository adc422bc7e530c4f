/* The cycles of a collective: those of a ring, or of rounds in which each member sends to all, if quicker. */
#include "base/arithmetic.h"
#include "sim/links.h"
#include "sim/pricing.h"

enum {
    MAX_SCHEDULES = 3,
    RING_LANDINGS = 2,           /* one part arrives while the last is being added */
    DIRECT_LANDING_BYTES = 2048, /* the most that a tile sets aside to spare a small reduction its ring */
    RING_MESSAGES = 4,           /* to and from each neighbour; the rounds are a loop */
    LANDING = 2                  /* the operand */
};

typedef struct schedule {
    bool is_ring;
    int64_t rounds, adding_rounds;
    double pair_bytes;  /* from a member to each of those that it sends to, in a round */
    int64_t tile_bytes; /* that one tile receives in a round */
} schedule;

/* With more than one part, it scatters them and then gathers. */
static schedule schedule_of(const ipu_collective *c, bool is_ring, int64_t parts) {
    const int64_t others = c->grouping.size - 1;
    const int64_t rounds = is_ring ? others : 1;
    const int64_t elem_bytes = (int64_t)ipu_dtype_bytes(c->dtype);
    return (schedule){
        .is_ring = is_ring,
        .rounds = parts > 1 ? 2 * rounds : rounds,
        .adding_rounds = ipu_collective_reduces(c) ? rounds : 0,
        .pair_bytes = (double)(ipu_ceil_div(c->wire_elems, parts) * elem_bytes) / (is_ring ? 2 : 1),
        .tile_bytes = ipu_ceil_div(c->piece_elems, parts) * elem_bytes * (is_ring ? 1 : others)};
}

/* Returns how many there are. The first is always possible. */
static int list_schedules(const ipu_collective *c, schedule *out_schedules) {
    int count = 0;
    if (c->kind != IPU_ALL_TO_ALL)
        out_schedules[count++] = schedule_of(c, true, c->kind == IPU_ALL_REDUCE ? c->grouping.size : 1);
    if (c->kind == IPU_ALL_REDUCE)
        out_schedules[count++] = schedule_of(c, false, c->grouping.size);
    out_schedules[count++] = schedule_of(c, false, 1);
    return count;
}

static int64_t landing_bytes(const schedule *s) {
    return s->is_ring && s->adding_rounds > 1 ? RING_LANDINGS * s->tile_bytes : s->tile_bytes;
}

int64_t ipu_collective_landing_bytes(const ipu_collective *collective) {
    schedule schedules[MAX_SCHEDULES];
    int64_t bytes = 0;
    for (int i = 0, count = list_schedules(collective, schedules); i < count; i++)
        if (i == 0 || landing_bytes(&schedules[i]) <= DIRECT_LANDING_BYTES)
            bytes = ipu_max64(bytes, landing_bytes(&schedules[i]));
    return bytes;
}

/* Out along every second member and back along the rest, so that no step spans the whole group. */
static int ring_rank(int position, int size) {
    position %= size;
    return 2 * position < size ? 2 * position : 2 * (size - position) - 1;
}

static void load_group(ipu_links *links, const schedule *s, const int *members, int size, int ipus, int ipu) {
    for (int a = 0; a < size; a++) {
        for (int b = a + 1; b < (s->is_ring ? a + 2 : size); b++) {
            int one = members[ring_rank(a, size)] * ipus + ipu;
            int other = members[ring_rank(b, size)] * ipus + ipu;
            ipu_links_add(links, one, other, s->pair_bytes);
            ipu_links_add(links, other, one, s->pair_bytes);
        }
    }
}

static ipu_status *price_schedule(const ipu_program *program, const ipu_step *step, const bool *is_rival,
                                  const schedule *s, ipu_clock *out_cost) {
    const ipu_target *target = &program->target;
    const ipu_grouping *grouping = &step->collective->grouping;
    ipu_links links;
    if (!ipu_links_make(&links, program->ipus * program->replicas))
        return ipu_no_memory();
    for (int ipu = 0; ipu < program->ipus; ipu++)
        for (ptrdiff_t g = 0; (ipu == step->ipu || is_rival[ipu]) && g < grouping->count; g++)
            load_group(&links, s, grouping->members + g * grouping->size, grouping->size, program->ipus, ipu);
    int64_t round_cycles = ipu_links_latency_cycles(&links, target) +
                           ipu_max64(ipu_links_busy_cycles(&links, target),
                                     ipu_ceil_div(s->tile_bytes, target->exchange_bytes_per_cycle));
    ipu_links_release(&links);
    *out_cost =
        (ipu_clock){.sync = s->rounds * target->global_sync_cycles,
                    .link = ipu_min64(ipu_count_product(s->rounds, round_cycles), INT64_C(1) << 61),
                    .compute = s->adding_rounds * (target->vertex_call_cycles +
                                                   ipu_ceil_div(s->tile_bytes, target->vector_bytes))};
    return NULL;
}

ipu_status *ipu_price_collective(ipu_tally *tally, ipu_step *step, const bool *is_rival) {
    const ipu_collective *c = step->collective;
    schedule schedules[MAX_SCHEDULES];
    bool is_ring = false;
    for (int i = 0, count = list_schedules(c, schedules); i < count; i++) {
        const schedule *s = &schedules[i];
        if (s->adding_rounds && landing_bytes(s) > step->operands.items[LANDING].buffer->slot_bytes)
            continue;
        ipu_clock cost = {0};
        IPU_TRY(price_schedule(tally->program, step, is_rival, s, &cost));
        if (i == 0 || ipu_clock_total(&cost) < ipu_clock_total(&step->cost)) {
            step->cost = cost;
            is_ring = s->is_ring;
        }
    }
    const ipu_buffer *tiles = step->operands.items[0].buffer;
    for (int64_t slot = 0; slot < tiles->slot_count; slot++)
        tally->sent[ipu_buffer_tile(tiles, slot)].messages =
            is_ring ? RING_MESSAGES : 2 * (c->grouping.size - 1);
    (void)ipu_tally_settle(tally, step->ipu);
    return NULL;
}
