/* Which IPUs of a replica can be in collectives at the same time, and so compete for links: those that have
 * any with no barrier between them. */
#include "sim/pricing.h"

#include <string.h>

/* The IPUs with collectives before a sequence's first barrier, and those with any after its last. */
typedef struct stretch {
    bool meets;
    bool *head, *tail;
} stretch;

typedef struct survey {
    size_t ipus;
    ipu_arena *scratch;
    stretch *routines;
    bool *are_rivals;
} survey;

static void add_ipu(const survey *s, stretch *so_far, size_t ipu) {
    bool *open = so_far->meets ? so_far->tail : so_far->head;
    open[ipu] = true;
    for (size_t other = 0; other < s->ipus; other++)
        if (open[other])
            s->are_rivals[ipu * s->ipus + other] = s->are_rivals[other * s->ipus + ipu] = true;
}

static void add_barrier(const survey *s, stretch *so_far) {
    so_far->meets = true;
    memset(so_far->tail, 0, s->ipus * sizeof *so_far->tail);
}

static void append(const survey *s, stretch *so_far, stretch next) {
    for (size_t ipu = 0; next.head && ipu < s->ipus; ipu++)
        if (next.head[ipu])
            add_ipu(s, so_far, ipu);
    if (next.meets) {
        so_far->meets = true;
        memcpy(so_far->tail, next.tail, s->ipus * sizeof *so_far->tail);
    }
}

static stretch stretch_of(const survey *s, const ipu_sequence *sequence) {
    if (sequence && sequence->routine && s->routines[sequence->routine].head)
        return s->routines[sequence->routine];
    bool *flags = sequence ? IPU_NEW(s->scratch, bool, 2 * s->ipus) : NULL;
    if (!flags)
        return (stretch){0};
    stretch whole = {false, flags, flags + s->ipus};
    for (size_t i = 0; i < sequence->steps.count; i++) {
        const ipu_step *step = sequence->steps.items[i];
        if (step->kind == IPU_STEP_COLLECTIVE)
            add_ipu(s, &whole, (size_t)step->ipu);
        if (step->kind == IPU_STEP_TRANSFER && step->lane != IPU_LANE_IO && !step->waits)
            add_barrier(s, &whole);
        stretch body = stretch_of(s, step->body);
        append(s, &whole, body);
        append(s, &whole, step->count > 1 ? body : stretch_of(s, step->otherwise));
    }
    s->routines[sequence->routine] = whole;
    return whole;
}

const bool *ipu_find_rivals(const ipu_program *program, ipu_arena *scratch) {
    const size_t ipus = (size_t)program->ipus;
    survey s = {ipus, scratch, IPU_NEW(scratch, stretch, program->routine_count + 1),
                IPU_NEW(scratch, bool, ipus *ipus)};
    if (!scratch->failed)
        stretch_of(&s, &program->main);
    return scratch->failed ? NULL : s.are_rivals;
}
