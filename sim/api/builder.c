/* A program's life, its first error, and its repeats and branches. */
#include "sim/api/handles.h"

#include <inttypes.h>
#include <stdlib.h>

ipu_status *ipu_sim_program_create(const char *target, int ipus, ipu_sim_program **out_program) {
    if (!out_program)
        return ipu_error(IPU_INVALID, "out_program is NULL");
    *out_program = NULL;
    ipu_target found;
    ipu_program *built;
    IPU_TRY(ipu_target_find(target ? target : "mk2", &found));
    IPU_TRY(ipu_program_make(&found, ipus, 1, &built));
    ipu_sim_program *program = calloc(1, sizeof *program);
    if (!program) {
        ipu_program_destroy(built);
        return ipu_no_memory();
    }
    program->built = built;
    program->scopes[0].sequence = &built->main;
    *out_program = program;
    return NULL;
}

void ipu_sim_program_destroy(ipu_sim_program *program) {
    if (!program)
        return;
    ipu_program_destroy(program->built);
    ipu_status_free(program->error);
    free(program);
}

ipu_status *ipu_sim_program_check(const ipu_sim_program *program) {
    return program ? ipu_status_copy(program->error) : ipu_error(IPU_INVALID, "the program is NULL");
}

int ipu_sim_tiles_per_ipu(const ipu_sim_program *program) {
    return program ? (int)program->built->target.tiles : 0;
}

int64_t ipu_sim_clock_hz(const ipu_sim_program *program) {
    return program ? program->built->target.clock_hz : 0;
}

bool ipu_sim_is_open(ipu_sim_program *program) {
    if (program && !program->error && program->is_finished)
        program->error = ipu_error(IPU_INVALID, "a program cannot be changed once a machine has loaded it");
    return program && !program->error;
}

bool ipu_sim_record(ipu_sim_program *program, ipu_status *status) {
    program->error = !status && program->built->arena.failed ? ipu_no_memory() : status;
    return !program->error;
}

ipu_sequence *ipu_sim_next_sequence(ipu_sim_program *program) {
    program->adjacent_copies.count = 0;
    return program->scopes[program->depth].sequence;
}

ipu_status *ipu_sim_check_reaches(const ipu_sim_program *program, int ipu) {
    for (int depth = 1; depth <= program->depth; depth++) {
        const ipu_step *step = program->scopes[depth].step;
        if (step->kind == IPU_STEP_BRANCH && !step->predicates[ipu])
            return ipu_error(IPU_INVALID, "it needs IPU %d, which has no predicate for the enclosing branch",
                             ipu);
    }
    return NULL;
}

ipu_status *ipu_sim_check_reaches_all(const ipu_sim_program *program) {
    for (int ipu = 0; ipu < program->built->ipus; ipu++)
        IPU_TRY(ipu_sim_check_reaches(program, ipu));
    return NULL;
}

static ipu_status *open_scope(ipu_sim_program *program, ipu_step fields) {
    if (program->depth == IPU_SIM_MAX_NESTING)
        return ipu_error(IPU_UNSUPPORTED, "repeats and branches nest at most %d deep", IPU_SIM_MAX_NESTING);
    fields.body = IPU_NEW(&program->built->arena, ipu_sequence, 1);
    ipu_step *step =
        ipu_program_add_step(program->built, ipu_sim_next_sequence(program), fields.kind, fields.name);
    if (!step || !fields.body)
        return ipu_no_memory();
    *step = fields;
    program->scopes[++program->depth] = (ipu_sim_scope){step, step->body};
    return NULL;
}

static ipu_status *begin_repeat(ipu_sim_program *program, int64_t count) {
    if (count < 0)
        return ipu_error(IPU_INVALID, "a repeat's count cannot be %" PRId64, count);
    return open_scope(program, (ipu_step){.kind = IPU_STEP_REPEAT, .name = "repeat", .count = count});
}

void ipu_sim_begin_repeat(ipu_sim_program *program, int64_t count) {
    if (ipu_sim_is_open(program))
        ipu_sim_record(program, begin_repeat(program, count));
}

static ipu_status *add_predicate(const ipu_sim_program *program, const ipu_sim_tensor *predicate,
                                 const ipu_tensor **by_ipu) {
    IPU_TRY(ipu_sim_check_tensor(program, predicate));
    const char *name = ipu_sim_tensor_name(predicate);
    int ipu = ipu_sim_tensor_ipu(predicate);
    if (predicate->placed.dtype != IPU_BOOL || ipu_layout_elems(&predicate->placed.layout) != 1)
        return ipu_error(IPU_INVALID, "predicate '%s' must be one bool", name);
    if (by_ipu[ipu])
        return ipu_error(IPU_INVALID, "'%s' is a second predicate for IPU %d", name, ipu);
    by_ipu[ipu] = &predicate->placed;
    return NULL;
}

static ipu_status *begin_branch(ipu_sim_program *program, size_t count, ipu_sim_tensor *const *predicates) {
    if (!count || !predicates)
        return ipu_error(IPU_INVALID, "it needs a predicate");
    const ipu_tensor **by_ipu = IPU_NEW(&program->built->arena, const ipu_tensor *, program->built->ipus);
    if (!by_ipu)
        return ipu_no_memory();
    for (size_t i = 0; i < count; i++)
        IPU_TRY(add_predicate(program, predicates[i], by_ipu));
    return open_scope(program, (ipu_step){.kind = IPU_STEP_BRANCH, .name = "branch", .predicates = by_ipu});
}

void ipu_sim_begin_branch(ipu_sim_program *program, size_t predicate_count,
                          ipu_sim_tensor *const *predicates) {
    if (ipu_sim_is_open(program))
        ipu_sim_record(program, ipu_annotate(begin_branch(program, predicate_count, predicates), "branch"));
}

static ipu_status *begin_otherwise(ipu_sim_program *program) {
    ipu_sim_scope *scope = &program->scopes[program->depth];
    if (!scope->step || scope->step->kind != IPU_STEP_BRANCH || scope->step->otherwise)
        return ipu_error(IPU_INVALID, "ipu_sim_otherwise must follow ipu_sim_begin_branch, once");
    scope->sequence = scope->step->otherwise = IPU_NEW(&program->built->arena, ipu_sequence, 1);
    program->adjacent_copies.count = 0;
    return NULL;
}

void ipu_sim_otherwise(ipu_sim_program *program) {
    if (ipu_sim_is_open(program))
        ipu_sim_record(program, begin_otherwise(program));
}

void ipu_sim_end(ipu_sim_program *program) {
    if (!ipu_sim_is_open(program))
        return;
    if (program->depth == 0)
        ipu_sim_record(program, ipu_error(IPU_INVALID, "ipu_sim_end has no repeat or branch to end"));
    else
        program->depth--;
    program->adjacent_copies.count = 0;
}
