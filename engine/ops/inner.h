/* Writing the graph that a loop or a branch runs. All of it lies on one IPU. Like ipu_emit, each function
 * accepts NULL values, and returns NULL once the module has failed. */
#ifndef IPU_ENGINE_OPS_INNER_H
#define IPU_ENGINE_OPS_INNER_H

#include "engine/ops/formula.h"

typedef struct ipu_inner_slot {
    ipu_value *source, *parameter;
    ipu_value *next, *final; /* of a carried value: after one pass, and after the last */
} ipu_inner_slot;

typedef struct ipu_inner {
    ipu_graph *outer, *g;
    struct ipu_inner *parent; /* which is writing `outer`, or NULL */
    ipu_site site;
    IPU_VECTOR(ipu_inner_slot) slots;
    ipu_map parameters; /* by source, of those that are only read */
    int64_t count;
    ipu_value *pass; /* of a loop: an int32 that counts from 0 */
} ipu_inner;

/* The side of a branch. False on failure. */
bool ipu_inner_begin(ipu_inner *inner, ipu_graph *outer, ipu_inner *parent, const char *name);
/* What stands inside for a value of `outer`, or of the graph around any parent. */
ipu_value *ipu_inner_read(ipu_inner *inner, ipu_value *value);
void ipu_inner_give(ipu_inner *side, ipu_value *result);
ipu_node *ipu_branch_end(ipu_inner *if_true, ipu_inner *if_false, ipu_value *predicate);

bool ipu_loop_begin(ipu_inner *loop, ipu_graph *outer, ipu_inner *parent, const char *name, int64_t count);
/* The number of passes that are left after this one: an index for going backwards. */
ipu_value *ipu_loop_countdown(const ipu_inner *loop);
/* Row `index` of the first axis of a value of `outer`. */
ipu_value *ipu_loop_row(ipu_inner *loop, ipu_value *rows, ipu_value *index);
/* Returns the parameter, which names the carried value in the calls below. */
ipu_value *ipu_loop_carry(ipu_inner *loop, ipu_value *initial);
void ipu_loop_set(ipu_inner *loop, const ipu_value *carried, ipu_value *next);
/* Carries a tensor with a row for each pass, and sets row `index`. */
ipu_value *ipu_loop_collect(ipu_inner *loop, ipu_value *row, ipu_value *index);
void ipu_loop_end(ipu_inner *loop);
ipu_value *ipu_loop_final(const ipu_inner *loop, const ipu_value *carried);

/* Moves all that the node runs to one IPU. Each node has graphs of its own, or shares them on that IPU. */
void ipu_place_inner_graphs(const ipu_node *node, int ipu);

#endif
