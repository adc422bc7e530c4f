/* A pipeline's body, taken apart into stages.
 *
 * A transfer is a barrier over all IPUs, so stages overlap only if each cycle has its transfers together.
 * Each stage is therefore its loads, then one call that does its work, then its copies and stores. */
#ifndef IPU_ENGINE_PASSES_STAGES_H
#define IPU_ENGINE_PASSES_STAGES_H

#include "engine/passes/passes.h"

typedef enum ipu_stage_part {
    IPU_STAGE_LOADS,
    IPU_STAGE_WORK,
    IPU_STAGE_COPIES,
    IPU_STAGE_STORES,
    IPU_STAGE_PARTS
} ipu_stage_part;

typedef IPU_VECTOR(const ipu_node *) ipu_node_list;
typedef IPU_VECTOR(ipu_value *) ipu_value_list;

typedef struct ipu_stage {
    ipu_node_list parts[IPU_STAGE_PARTS];
    ipu_graph *work;               /* NULL if it has none */
    ipu_value_list reads, results; /* the body's values that the work takes and gives */
} ipu_stage;

typedef struct ipu_staged_value {
    int stage;       /* that makes it; for a carried parameter, that updates it; otherwise IPU_UNPLACED */
    int delay;       /* the most cycles that it waits for a reader */
    bool is_work;    /* its stage's work makes it */
    bool feeds_work; /* its own stage's work reads it */
    const ipu_value *owner; /* of a carried parameter that stages share: the first that stands for it */
    bool escapes;           /* something other than that work reads it */
} ipu_staged_value;

typedef struct ipu_stages {
    const ipu_graph *body;
    int count;
    ipu_stage *items;
    ipu_staged_value *values; /* by id */
} ipu_stages;

/* Stages are renumbered from 0 without gaps. The work graphs are added to the body's module. */
ipu_status *ipu_find_stages(ipu_arena *scratch, const ipu_node *pipeline, ipu_stages *out_stages);

/* A floating value, made again in another graph. */
ipu_value *ipu_clone_floating(ipu_graph *graph, const ipu_value *value);

#endif
