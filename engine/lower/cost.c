#include "engine/lower/cost.h"

#include "base/arithmetic.h"

#include <math.h>

/* Far beyond any run, and small enough to add up. */
static int64_t bounded(double cycles) {
    return cycles < 0x1p50 ? (int64_t)cycles : (int64_t)1 << 50;
}

/* A row of input is four loads wide. It passes in 8 cycles for float32, and in 4 for narrower types. */
enum {
    LOADS_PER_ROW = 4,
    NARROW_ROW_CYCLES = 4,
    FLOAT_ROW_CYCLES = 8
};

static int64_t vector_lanes(const ipu_target *target, ipu_dtype dtype) {
    bool has_vectors = ipu_dtype_is_float(dtype) || ipu_dtype_is_float8(dtype);
    return has_vectors ? ipu_max64(target->vector_bytes / (int64_t)ipu_dtype_bytes(dtype), 1) : 1;
}

int64_t ipu_partial_depth(const ipu_target *target, ipu_dtype dtype) {
    return LOADS_PER_ROW * vector_lanes(target, dtype);
}

static int64_t macs_per_cycle(const ipu_target *target, ipu_dtype dtype, ipu_dtype partials) {
    if (dtype == IPU_FLOAT16)
        return partials == IPU_FLOAT16 ? target->half_macs_per_cycle : target->mixed_macs_per_cycle;
    return dtype == IPU_FLOAT32 ? target->float_macs_per_cycle : target->float8_macs_per_cycle;
}

ipu_matrix_unit ipu_matrix_unit_of(const ipu_target *target, ipu_dtype dtype, ipu_dtype partials) {
    ipu_matrix_unit unit = {.widens = ipu_dtype_is_float8(dtype) && !target->float8_macs_per_cycle,
                            .input_bytes = (int64_t)ipu_dtype_bytes(dtype),
                            .partial_bytes = (int64_t)ipu_dtype_bytes(partials)};
    unit.output_bytes = ipu_max64(unit.input_bytes, 2); /* float8 gives float16 */
    if (unit.widens)
        dtype = IPU_FLOAT16;
    unit.vector_lanes = vector_lanes(target, ipu_dtype_is_float8(dtype) ? IPU_FLOAT16 : dtype);
    unit.macs_per_cycle = macs_per_cycle(target, dtype, partials);
    unit.depth = ipu_partial_depth(target, dtype);
    int64_t row_cycles = dtype == IPU_FLOAT32 ? FLOAT_ROW_CYCLES : NARROW_ROW_CYCLES;
    unit.columns = ipu_max64(row_cycles * unit.macs_per_cycle / unit.depth, 1);
    return unit;
}

/* An estimate: a call, and a few integer instructions for each vector of both operands. */
static double widening_cycles(const ipu_target *target, const ipu_matrix_unit *unit,
                              const ipu_product_block *block) {
    const double vector_cycles = 4;
    double elems = (double)block->groups * (double)block->depth *
                   ((double)block->rows + (double)block->taps * (double)block->columns);
    return (double)target->vertex_call_cycles + elems * vector_cycles / (double)unit->vector_lanes;
}

/* The unit holds `held` columns in turn, and for each block of `depth` the workers stream rows past them. */
static double matrix_cycles(const ipu_target *target, const ipu_matrix_unit *unit, int64_t streamed,
                            int64_t depth, int64_t held) {
    double loads = (double)ipu_ceil_div(depth, unit->depth) * (double)ipu_ceil_div(held, unit->columns);
    double row_cycles = (double)(unit->depth * unit->columns) / (double)unit->macs_per_cycle;
    return loads * ((double)(target->weight_load_cycles + target->worker_restart_cycles) +
                    (double)ipu_round_up(streamed, target->workers) * row_cycles);
}

/* Either operand of a plain product can be the one that the unit holds. */
static double plain_cycles(const ipu_target *target, const ipu_matrix_unit *unit, int64_t rows, int64_t depth,
                           int64_t columns) {
    return fmin(matrix_cycles(target, unit, rows, depth, columns),
                matrix_cycles(target, unit, columns, depth, rows));
}

/* The call itself starts the workers on the first block of weights. */
static double all_groups_cycles(const ipu_target *target, const ipu_product_block *block,
                                double group_cycles) {
    return (double)block->groups * group_cycles - (double)target->worker_restart_cycles;
}

static double vector_unit_cycles(const ipu_matrix_unit *unit, const ipu_product_block *block) {
    /* Estimates: it loads both operands of each multiply-add, and finishes each sum apart. */
    const double mac_cycles = 1.25, sum_cycles = 8;
    return (double)block->rows * (double)block->columns *
           ((double)block->taps * (double)block->depth * mac_cycles + sum_cycles) /
           (double)unit->vector_lanes;
}

/* Copying out each window lets taps fill the unit's depth. The tiles that share the left operand share that
 * work, and then each receives the copies. */
static ipu_product_cost unrolled_cost(const ipu_target *target, const ipu_matrix_unit *unit,
                                      const ipu_product_block *block) {
    const int64_t depth = block->taps * block->depth;
    double position_bytes = (double)block->groups * (double)unit->input_bytes;
    double bytes = (double)block->rows * (double)depth * position_bytes;
    int64_t extra_bytes = bounded(fmax(bytes - (double)block->left_elems * position_bytes, 0));
    int64_t cycles = bounded(
        all_groups_cycles(target, block, plain_cycles(target, unit, block->rows, depth, block->columns)));
    double copies = (double)block->groups * (double)block->rows * (double)block->taps;
    if (extra_bytes)
        cycles += ipu_rearrange_cycles(target, bounded(bytes) / block->left_sharers) +
                  bounded(copies * (double)target->tap_cycles) / block->left_sharers +
                  extra_bytes / target->exchange_bytes_per_cycle;
    return (ipu_product_cost){cycles, extra_bytes};
}

ipu_product_cost ipu_product_cost_of(const ipu_target *target, const ipu_matrix_unit *unit,
                                     const ipu_product_block *block) {
    double matrix = block->taps == 1 ? plain_cycles(target, unit, block->rows, block->depth, block->columns)
                                     : (double)block->taps * matrix_cycles(target, unit, block->rows,
                                                                           block->depth, block->columns);
    ipu_product_cost cost = {bounded(fmin(all_groups_cycles(target, block, matrix),
                                          (double)block->groups * vector_unit_cycles(unit, block))),
                             0};
    if (block->taps > 1 && block->depth % unit->depth) {
        ipu_product_cost unrolled = unrolled_cost(target, unit, block);
        cost = unrolled.cycles < cost.cycles ? unrolled : cost;
    }
    cost.cycles +=
        target->vertex_call_cycles + (unit->widens ? bounded(widening_cycles(target, unit, block)) : 0);
    if (!block->is_partial &&
        unit->partial_bytes > unit->output_bytes) { /* another vertex narrows the sums */
        int64_t bytes = block->groups * block->rows * block->columns * unit->partial_bytes;
        cost.scratch_bytes += bytes;
        cost.cycles += target->vertex_call_cycles + bytes / target->vector_bytes;
    }
    return cost;
}

/* Cycles for one vector. exp, log, tanh and sigmoid are instructions at half the vector width; the figures
 * for random numbers, division and for the functions that run as routines are estimates. */
static int64_t term_cycles(const ipu_term *term) {
    switch (term->opcode) {
    case IPU_INPUT:
    case IPU_IMMEDIATE:
    case IPU_REINTERPRET:
    case IPU_POSITION: /* an IPU's generator keeps its own place */
        return 0;
    case IPU_EXP:
    case IPU_LOG:
    case IPU_TANH:
    case IPU_SIGMOID:
    case IPU_RANDOM_BITS:
    case IPU_RANDOM_NORMAL:
        return 2;
    case IPU_DIV:
    case IPU_SQRT:
    case IPU_EXPM1:
    case IPU_LOG1P:
    case IPU_POW:
        return 6;
    case IPU_ERF:
    case IPU_FMOD:
    case IPU_SIN:
    case IPU_COS:
    case IPU_TAN:
    case IPU_ASIN:
    case IPU_ACOS:
    case IPU_ATAN:
        return 24;
    default:
        return 1;
    }
}

/* Float16 instructions work in float32 inside, so such a cast is no instruction of its own. */
static bool is_float_cast(const ipu_expression *expression, int t) {
    const ipu_term *term = &expression->terms[t];
    return term->opcode == IPU_CAST && ipu_dtype_is_float(term->dtype) &&
           ipu_dtype_is_float(expression->terms[term->operands[0]].dtype);
}

int64_t ipu_map_cycles(const ipu_target *target, const ipu_expression *expression,
                       const ipu_map_block *block) {
    int64_t vector_cycles = block->reduces;
    for (int t = 0; t < expression->term_count; t++)
        vector_cycles += is_float_cast(expression, t) ? 0 : term_cycles(&expression->terms[t]);
    int64_t vectors =
        ipu_round_up(ipu_ceil_div(block->elems, vector_lanes(target, block->widest)), target->workers);
    /* Loads and stores issue beside the arithmetic, so the slower of the two sets the pace. */
    int64_t cycles = ipu_max64(vectors * vector_cycles,
                               ipu_ceil_div(block->elems * block->moved_bytes, target->vector_bytes));
    if (block->reduces_neighbours)
        cycles = ipu_max64(cycles, block->elems * (int64_t)ipu_dtype_bytes(block->widest) /
                                       target->reduce_bytes_per_cycle);
    return cycles + (block->reduces ? target->reduce_call_cycles : target->vertex_call_cycles);
}

int64_t ipu_sparse_cycles(const ipu_target *target, ipu_dtype dtype, int64_t rows, int64_t values) {
    /* Estimates: a value and its index are loaded once, and then meet a vector of rows at a time. */
    const double value_cycles = 3, mac_cycles = 2;
    double vectors = (double)ipu_ceil_div(rows, vector_lanes(target, dtype));
    return target->vertex_call_cycles + bounded((double)values * (value_cycles + vectors * mac_cycles));
}

int64_t ipu_pool_cycles(const ipu_target *target, ipu_dtype dtype, int64_t outputs, double taps) {
    int64_t vectors = ipu_round_up(ipu_ceil_div(outputs, vector_lanes(target, dtype)), target->workers);
    return target->vertex_call_cycles + bounded((double)vectors * (taps * (double)target->tap_cycles + 1));
}

/* It adds to each tap of each window, and for a maximum first compares each. */
int64_t ipu_unpool_cycles(const ipu_target *target, ipu_dtype dtype, int64_t windows, int64_t taps,
                          bool is_max) {
    return ipu_pool_cycles(target, dtype, windows, (double)(is_max ? 2 * taps : taps));
}

int64_t ipu_gather_cycles(const ipu_target *target, int64_t lookups, int64_t row_bytes) {
    return target->vertex_call_cycles +
           lookups * (target->lookup_cycles + 2 * ipu_ceil_div(row_bytes, target->vector_bytes));
}

int64_t ipu_rearrange_cycles(const ipu_target *target, int64_t bytes) {
    return bytes ? target->rearrange_call_cycles + bytes / target->rearrange_bytes_per_cycle : 0;
}

int64_t ipu_receive_cycles_guess(const ipu_target *target, int64_t bytes) {
    return bytes ? target->sync_cycles + target->exchange_latency_cycles +
                       bytes / target->exchange_bytes_per_cycle
                 : 0;
}

int64_t ipu_combined_grain_bytes(int64_t parts) {
    enum {
        LEAST_GRAIN_BYTES = 8,
        MOST_GRAIN_BYTES = 64,
        WORTHWHILE_BYTES = 1024 /* over all the parts */
    };
    return ipu_max64(LEAST_GRAIN_BYTES, ipu_min64(WORTHWHILE_BYTES / parts, MOST_GRAIN_BYTES));
}

int64_t ipu_combine_cycles_guess(const ipu_target *target, int64_t parts, int64_t block_bytes) {
    if (parts == 1)
        return 0;
    int64_t bytes = ipu_max64(block_bytes, parts * ipu_min64(block_bytes, ipu_combined_grain_bytes(parts)));
    return ipu_receive_cycles_guess(target, bytes) + target->reduce_call_cycles +
           bytes / target->vector_bytes;
}
