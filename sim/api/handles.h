/* What lies behind the handles of <ipusim/machine.h>. */
#ifndef IPU_SIM_API_HANDLES_H
#define IPU_SIM_API_HANDLES_H

#include "sim/program.h"

#include <ipusim/machine.h>

enum {
    IPU_SIM_MAX_NESTING = 64
};

struct ipu_sim_tensor {
    const ipu_sim_program *owner;
    ipu_tensor placed;
    int64_t origin[IPU_MAX_RANK]; /* of a slice, in the whole tensor */
};

struct ipu_sim_remote_buffer {
    const ipu_sim_program *owner;
    size_t index;
};

/* A sequence that is being built. `step` is its repeat or branch, and NULL for the main one. */
typedef struct ipu_sim_scope {
    ipu_step *step;
    ipu_sequence *sequence;
} ipu_sim_scope;

typedef struct ipu_sim_added_copy {
    const ipu_sim_tensor *source, *dest;
    ipu_step *step;
} ipu_sim_added_copy;

struct ipu_sim_program {
    ipu_program *built;
    ipu_status *error;
    bool is_finished;
    int depth;
    ipu_sim_scope scopes[IPU_SIM_MAX_NESTING + 1];
    IPU_VECTOR(ipu_sim_added_copy) adjacent_copies; /* since any other step; none depends on another */
};

/* Whether a building call should go ahead. */
bool ipu_sim_is_open(ipu_sim_program *program);
/* Keeps `status`, or a failure of the arena, as the program's error. True if there was neither. */
bool ipu_sim_record(ipu_sim_program *program, ipu_status *status);

/* The sequence to which a step other than a copy is about to be added. */
ipu_sequence *ipu_sim_next_sequence(ipu_sim_program *program);

/* An error if a branch that is being built leaves out this IPU, or any IPU. */
ipu_status *ipu_sim_check_reaches(const ipu_sim_program *program, int ipu);
ipu_status *ipu_sim_check_reaches_all(const ipu_sim_program *program);

ipu_status *ipu_sim_check_tensor(const ipu_sim_program *program, const ipu_sim_tensor *tensor);
int64_t ipu_sim_tensor_bytes(const ipu_sim_tensor *tensor);
/* The bytes of one block, or an error if no tile of any target could hold it. */
ipu_status *ipu_sim_block_bytes(ipu_dtype dtype, int rank, const int64_t *block, int64_t *out_bytes);

ipu_channel *ipu_sim_find_stream(const ipu_sim_program *program, const char *name); /* or NULL */

/* Gives every buffer its addresses, once ipu_program_finish has modelled the code. */
ipu_status *ipu_sim_allocate(ipu_program *program);

static inline const char *ipu_sim_tensor_name(const ipu_sim_tensor *tensor) {
    return tensor->placed.buffer->name;
}

static inline int ipu_sim_tensor_ipu(const ipu_sim_tensor *tensor) {
    return tensor->placed.buffer->ipu;
}

#endif
