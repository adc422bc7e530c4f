/* Plans for gathers and scatters. An exchange is fixed at compile time, so no tile can fetch the row that an
 * index names. Instead the indices go to the tiles that hold the table, and each sees to its own rows. */
#ifndef IPU_ENGINE_LOWER_LOOKUP_PLAN_H
#define IPU_ENGINE_LOWER_LOOKUP_PLAN_H

#include "engine/lower/lowering.h"

enum {
    IPU_MAX_LOOKUP_SLICES = 128
};

typedef struct ipu_lookup {
    const ipu_node *node;
    int axis, batch_rank;
    ipu_type indices; /* of one serial slice */
    int sliced_axis;  /* of the indices */
    ipu_layout held;  /* how the vertices hold the table */
    /* For each axis of the indices after the batch axes. Where these cut it, the table is multicast. */
    int64_t lookup_blocks[IPU_MAX_RANK];
    int64_t cycles, temporary_bytes;
} ipu_lookup;

/* All the indices at once, in a table that stays where `held` has it. */
ipu_lookup ipu_lookup_in_place(const ipu_node *node, const ipu_layout *held);
/* The best plan for a table that lies as `present`, or that can be put anywhere if that is NULL. */
bool ipu_plan_lookup(ipu_lowering *l, const ipu_node *node, const ipu_layout *present, ipu_lookup *out_plan);

/* Of the answers or the updates. Axis 0 counts the parts of the rows; the values' own axes follow. */
ipu_layout ipu_lookup_grid(const ipu_lookup *plan);
ipu_window ipu_lookup_table_window(const ipu_lookup *plan);
ipu_window ipu_lookup_index_window(const ipu_lookup *plan);
ipu_lookup_spec ipu_lookup_spec_of(const ipu_lookup *plan);
int64_t ipu_lookup_cycles(const ipu_target *target, const ipu_lookup_spec *spec);

#endif
