/* The table `steps`. */
#include "engine/profile/tables.h"

typedef struct numbering {
    ipu_tables *tables;
    IPU_VECTOR(const ipu_sequence *) sequences; /* by number */
    int64_t *routine_numbers;
} numbering;

/* A routine has one number, however many steps call it. */
static int64_t number_of(numbering *n, const ipu_sequence *sequence) {
    if (!sequence)
        return IPU_NO_VALUE;
    int64_t *number = &n->routine_numbers[sequence->routine];
    if (sequence->routine && *number)
        return *number;
    *number = (int64_t)n->sequences.count;
    return IPU_PUSH(&n->tables->scratch, n->sequences, sequence) ? *number : IPU_NO_VALUE;
}

static const char *kind_of(const ipu_step *step) {
    switch (step->kind) {
    case IPU_STEP_COMPUTE:
        return "compute";
    case IPU_STEP_EXCHANGE:
        return "exchange";
    case IPU_STEP_COLLECTIVE:
        return "collective";
    case IPU_STEP_TRANSFER:
        return step->cost.host || step->cost.remote ? "stream" : "link";
    case IPU_STEP_REPEAT:
        return "repeat";
    case IPU_STEP_BRANCH:
        return "branch";
    case IPU_STEP_CALL:
        break;
    }
    return "call";
}

static void write_step(numbering *n, const ipu_step *step, int64_t sequence) {
    bool computes = step->kind == IPU_STEP_COMPUTE;
    int64_t body = number_of(n, step->body);
    int64_t otherwise = number_of(n, step->otherwise);
    const ipu_clock *c = &step->cost;
    ipu_add_row(n->tables, IPU_TEXTS(kind_of(step), step->name, computes ? step->kernel.kind : NULL),
                IPU_NUMBERS(IPU_NO_VALUE, (int64_t)ipu_source_of_step(n->tables->executable, step)->op,
                            sequence, ipu_step_is_on_one_ipu(step) ? step->ipu : IPU_NO_VALUE,
                            computes ? ipu_step_vertices(step) : 0,
                            step->kind == IPU_STEP_REPEAT ? step->count : IPU_NO_VALUE, body, otherwise,
                            c->compute, c->exchange, c->sync, c->link, c->host, c->remote));
}

void ipu_write_steps(ipu_tables *t) {
    ipu_begin_table(
        t, "steps",
        "kind TEXT, name TEXT, kernel TEXT, id INTEGER PRIMARY KEY, op INT, sequence INT, ipu INT,"
        " vertices INT, count INT, body INT, otherwise INT, compute_cycles INT,"
        " exchange_cycles INT, sync_cycles INT, link_cycles INT, host_cycles INT, remote_cycles INT");
    numbering n = {.tables = t,
                   .routine_numbers = IPU_NEW(&t->scratch, int64_t, t->program->routine_count + 1)};
    if (n.routine_numbers)
        number_of(&n, &t->program->main);
    for (size_t s = 0; s < n.sequences.count; s++)
        for (size_t i = 0; i < n.sequences.items[s]->steps.count; i++)
            write_step(&n, n.sequences.items[s]->steps.items[i], (int64_t)s);
}
