/* Saying who waits for whom, once no IPU can go on. */
#include "base/text.h"
#include "sim/barrier.h"

/* Members that should have met. */
typedef struct party {
    const ipu_step *_Atomic *waits_at;
    int size, stride;
    const char *noun;
    int first_number;
} party;

static const ipu_step *step_of(const party *p, int member) {
    return p->waits_at[(ptrdiff_t)member * p->stride];
}

static bool is_first_at_its_step(const party *p, int member) {
    for (int i = 0; i < member; i++)
        if (step_of(p, i) == step_of(p, member))
            return false;
    return true;
}

/* Lists the members that are at `step`, or those that are not, and returns how many there are. */
static int append_members(ipu_text *text, const party *p, const ipu_step *step, bool at_step) {
    int count = 0;
    for (int i = 0; i < p->size; i++)
        if ((step_of(p, i) == step) == at_step)
            ipu_text_append(text, "%s%s %d", count++ ? ", " : "", p->noun, p->first_number + i);
    return count;
}

static ipu_status *describe(const party *p, const char *advice) {
    ipu_text text = {0};
    for (int i = 0; i < p->size; i++) {
        if (!is_first_at_its_step(p, i))
            continue;
        const ipu_step *step = step_of(p, i);
        ipu_text_append(&text, "%s", i ? "; " : "deadlock: ");
        bool is_one = append_members(&text, p, step, true) == 1;
        if (step) {
            ipu_text_append(&text, " %s at '%s' for ", is_one ? "waits" : "wait", step->name);
            append_members(&text, p, step, false);
        } else {
            ipu_text_append(&text, " %s finished", is_one ? "has" : "have");
        }
    }
    ipu_status *status =
        text.failed ? ipu_no_memory() : ipu_error(IPU_DEADLOCK, "%s. %s", text.chars, advice);
    ipu_text_release(&text);
    return status;
}

/* A replica's other IPUs may be stuck too, but only because that one is. */
static ipu_status *collective_error(const ipu_barrier *barrier, int ipu) {
    party replicas = {barrier->waits_at + ipu, barrier->replicas, barrier->ipus, "replica",
                      barrier->first_replica};
    ipu_status *status =
        describe(&replicas, "All replicas must reach the same collectives in the same order");
    return barrier->ipus > 1 ? ipu_annotate(status, "IPU %d", ipu) : status;
}

ipu_status *ipu_barrier_deadlock_error(const ipu_barrier *barrier) {
    for (int i = 0; i < barrier->ipus * barrier->replicas; i++)
        if (barrier->waits_at[i] && barrier->waits_at[i]->kind == IPU_STEP_COLLECTIVE)
            return collective_error(barrier, i % barrier->ipus);
    int member = 0;
    while (!barrier->waits_at[member])
        member++;
    int replica = member / barrier->ipus;
    party ipus = {barrier->waits_at + (ptrdiff_t)replica * barrier->ipus, barrier->ipus, 1, "IPU", 0};
    ipu_status *status = describe(&ipus, "Where a branch holds a transfer, all IPUs must go the same way");
    replica += barrier->first_replica;
    return barrier->replicas > 1 || replica ? ipu_annotate(status, "replica %d", replica) : status;
}
