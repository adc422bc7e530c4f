/* Cost rules: the cycles of one vertex on a full block. They depend only on shapes and the target. */
#ifndef IPU_ENGINE_LOWER_COST_H
#define IPU_ENGINE_LOWER_COST_H

#include "sim/kernels/expression.h"
#include "sim/target.h"

/* One tile's share of a product. */
typedef struct ipu_product_block {
    int64_t groups, rows, taps, depth, columns;
    int64_t left_elems, left_sharers; /* what it receives for one group, and how many tiles receive that */
    bool is_partial;                  /* other tiles have the rest of its sums */
} ipu_product_block;

typedef struct ipu_product_cost {
    int64_t cycles, scratch_bytes;
} ipu_product_cost;

/* The matrix unit holds a block of weights, depth x columns, and streams rows past it. */
typedef struct ipu_matrix_unit {
    int64_t depth, columns, macs_per_cycle, vector_lanes;
    int64_t input_bytes, partial_bytes, output_bytes; /* of an element */
    bool widens;                                      /* the operands are float8, which it lacks */
} ipu_matrix_unit;

ipu_matrix_unit ipu_matrix_unit_of(const ipu_target *target, ipu_dtype dtype, ipu_dtype partials);
/* How many terms the unit adds to a partial sum before it stores that. */
int64_t ipu_partial_depth(const ipu_target *target, ipu_dtype dtype);
ipu_product_cost ipu_product_cost_of(const ipu_target *target, const ipu_matrix_unit *unit,
                                     const ipu_product_block *block);

/* One tile's share of an elementwise step or a reduction. */
typedef struct ipu_map_block {
    int64_t elems;
    int64_t moved_bytes; /* for one element: the larger of its loads and its store */
    ipu_dtype widest;    /* of the types that are loaded or stored */
    bool reduces, reduces_neighbours;
} ipu_map_block;

int64_t ipu_map_cycles(const ipu_target *target, const ipu_expression *expression,
                       const ipu_map_block *block);
int64_t ipu_sparse_cycles(const ipu_target *target, ipu_dtype dtype, int64_t rows, int64_t values);
int64_t ipu_pool_cycles(const ipu_target *target, ipu_dtype dtype, int64_t outputs, double taps);
int64_t ipu_unpool_cycles(const ipu_target *target, ipu_dtype dtype, int64_t windows, int64_t taps,
                          bool is_max);
int64_t ipu_gather_cycles(const ipu_target *target, int64_t lookups, int64_t row_bytes);
/* Putting that much of a tile's data in another order. Nothing for 0. */
int64_t ipu_rearrange_cycles(const ipu_target *target, int64_t bytes);

/* What planners expect of steps that do not exist yet. The machine prices the real ones from their routes. */
int64_t ipu_receive_cycles_guess(const ipu_target *target, int64_t bytes);
/* Combining `parts` partial results, of which each tile holds `block_bytes`. */
int64_t ipu_combine_cycles_guess(const ipu_target *target, int64_t parts, int64_t block_bytes);

/* The least that a tile takes of such a result. */
int64_t ipu_combined_grain_bytes(int64_t parts);

#endif
