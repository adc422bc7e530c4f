/* Running a collective, from the tiles of every replica to those of the others in its group. */
#include "sim/machine_state.h"
#include "sim/subnormals.h"

#include <string.h>

enum {
    SOURCE,
    DEST
};

typedef struct trade {
    const ipu_machine *machine;
    const ipu_step *step;
    char *const *sources; /* of other instances' replicas */
} trade;

static char *slot_of(const trade *t, int replica, int operand, int64_t slot) {
    if (!ipu_share_has(t->machine->share, replica))
        return t->sources[replica] + slot * ipu_collective_source_bytes(t->step->collective);
    return ipu_machine_slots(t->machine, replica, t->step->operands.items[operand].buffer)[slot];
}

/* Fills one slot of the member that has this rank. */
static void receive(const trade *t, const int *members, int rank, int64_t slot) {
    const ipu_collective *c = t->step->collective;
    const int64_t bytes = ipu_piece_bytes(c);
    char *dest = slot_of(t, members[rank], DEST, slot);
    if (c->kind == IPU_ALL_REDUCE && rank > 0 && ipu_share_has(t->machine->share, members[rank - 1])) {
        memcpy(dest, slot_of(t, members[rank - 1], DEST, slot), (size_t)bytes);
        return;
    }
    const int64_t offset_bytes = c->kind == IPU_ALL_GATHER || c->kind == IPU_ALL_REDUCE ? 0 : rank * bytes;
    char *pieces[IPU_MAX_IPUS];
    for (int m = 0; m < c->grouping.size; m++) {
        pieces[m] = slot_of(t, members[m], SOURCE, slot) + offset_bytes;
        if (!ipu_collective_reduces(c))
            memcpy(dest + m * bytes, pieces[m], (size_t)bytes);
    }
    if (ipu_collective_reduces(c))
        ipu_reduce_pieces(c, pieces, dest);
}

/* An item is one slot of one group. */
static void trade_slots(void *context, int seat, int64_t begin, int64_t end) {
    (void)seat;
    const trade *t = context;
    const ipu_grouping *grouping = &t->step->collective->grouping;
    const int64_t slots = t->step->operands.items[SOURCE].buffer->slot_count;
    const uint64_t float_mode = ipu_flush_subnormals();
    for (int64_t item = begin; item < end; item++) {
        const int *members = grouping->members + item / slots * grouping->size;
        for (int rank = 0; rank < grouping->size; rank++)
            if (ipu_share_has(t->machine->share, members[rank]))
                receive(t, members, rank, item % slots);
        ipu_set_float_mode(float_mode);
    }
}

void ipu_run_collective(const ipu_actor *actor, const ipu_step *step, char *const *sources) {
    const ipu_machine *machine = actor->machine;
    trade t = {machine, step, sources};
    ipu_pool_run(machine->pool, actor->seat, trade_slots, &t,
                 step->collective->grouping.count * ipu_step_vertices(step),
                 machine->plans[step->index].guess_ns * machine->share.count);
}
