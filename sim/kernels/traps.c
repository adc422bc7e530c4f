#include "sim/kernels/traps.h"

#include "base/arithmetic.h"

#include <math.h>
#include <string.h>

enum {
    SCRATCH_ALIGNMENT = 64
};

typedef struct trap {
    ipu_kernel inner;
    ipu_map_spec spec; /* its cuts are the output's. Without an expression, only the output is examined */
    int64_t elems;
    size_t result_at; /* bytes into scratch */
    bool allows_infinity, allows_nan;
    unsigned float_inputs, compared_inputs; /* a bit for each */
    ipu_dtype input_dtypes[IPU_MAX_EXPRESSION_INPUTS];
} trap;

/* An element's place in each input. False if it lies beyond the tensor's end. */
static bool locate(const trap *t, int64_t vertex, int64_t elem, int64_t *out_places) {
    int64_t strides[IPU_MAX_EXPRESSION_INPUTS];
    for (int i = 0; i < IPU_MAX_EXPRESSION_INPUTS; i++) {
        out_places[i] = 0;
        strides[i] = 1;
    }
    for (int a = t->spec.rank; a-- > 0;) {
        const ipu_cut *cut = &t->spec.cuts[a];
        int64_t index = elem % cut->block;
        elem /= cut->block;
        if (vertex / cut->slot_stride % ipu_ceil_div(cut->extent, cut->block) * cut->block + index >=
            cut->extent)
            return false;
        for (int i = 0; i < IPU_MAX_EXPRESSION_INPUTS; i++) {
            if (t->spec.broadcast_axes[i] >> a & 1U)
                continue;
            out_places[i] += index * strides[i];
            strides[i] *= cut->block;
        }
    }
    return true;
}

/* NULL if the element raises nothing. What only passes a NaN or an infinity on does not. */
static const char *exception_at(const trap *t, const ipu_vertex *vertex, int64_t elem, double result) {
    int64_t places[IPU_MAX_EXPRESSION_INPUTS];
    if (!locate(t, vertex->index, elem, places))
        return NULL;
    bool has_nan = t->allows_nan, has_infinity = t->allows_infinity;
    for (int i = 0; i < IPU_MAX_EXPRESSION_INPUTS; i++) {
        double x =
            t->float_inputs >> i & 1U ? ipu_element_load(t->input_dtypes[i], vertex->data[i], places[i]) : 0;
        if (isnan(x) && t->compared_inputs >> i & 1U)
            return "a comparison with NaN";
        has_nan |= isnan(x) != 0;
        has_infinity |= isinf(x) != 0;
    }
    if (isnan(result) && !has_nan)
        return t->spec.output_dtype == IPU_FLOAT16 ? "a float16 overflow or an invalid operation gave NaN"
                                                   : "an invalid operation gave NaN";
    return isinf(result) && !has_infinity ? "an overflow or a division by zero gave infinity" : NULL;
}

/* The result waits in scratch, because the output may lie over an input. */
static ipu_status *run(const ipu_vertex *vertex) {
    const trap *t = vertex->params;
    const ipu_dtype dtype = t->spec.output_dtype;
    char *results = (char *)vertex->scratch + t->result_at;
    ipu_vertex inner = *vertex;
    inner.params = t->inner.params;
    inner.data[t->spec.input_count] = results;
    IPU_TRY(t->inner.run(&inner));
    for (int64_t elem = 0; elem < t->elems; elem++) {
        double result = ipu_dtype_is_float(dtype) ? ipu_element_load(dtype, results, elem) : 0;
        const char *cause =
            isfinite(result) && !t->compared_inputs ? NULL : exception_at(t, vertex, elem, result);
        if (cause)
            return ipu_error(IPU_INVALID, "floating-point exception: %s", cause);
    }
    memcpy(vertex->data[t->spec.input_count], results, (size_t)t->elems * ipu_dtype_bytes(dtype));
    return NULL;
}

static ipu_status *wrap(ipu_arena *arena, trap *t, ipu_kernel *kernel) {
    if (!ipu_dtype_is_float(t->spec.output_dtype) && !t->compared_inputs)
        return NULL;
    t->inner = *kernel;
    t->result_at = (size_t)ipu_round_up((int64_t)kernel->scratch_bytes, SCRATCH_ALIGNMENT);
    t->elems = 1;
    for (int a = 0; a < t->spec.rank; a++)
        t->elems *= t->spec.cuts[a].block;
    const trap *kept = ipu_arena_copy(arena, t, 1, sizeof *t);
    if (!kept)
        return ipu_no_memory();
    *kernel = (ipu_kernel){kernel->kind, run, kept,
                           t->result_at + (size_t)t->elems * ipu_dtype_bytes(t->spec.output_dtype)};
    return NULL;
}

/* Only a map that is one comparison counts: longer ones, such as isfinite, use them to classify. */
static unsigned compared_inputs(const ipu_expression *expression) {
    const ipu_term *last = &expression->terms[expression->term_count - 1];
    if (last->opcode != IPU_LESS && last->opcode != IPU_LESS_EQUAL)
        return 0;
    unsigned inputs = 0;
    for (int i = 0; i < 2; i++) {
        const ipu_term *operand = &expression->terms[last->operands[i]];
        inputs |= operand->opcode == IPU_INPUT ? 1U << operand->operands[0] : 0;
    }
    return inputs;
}

static void read_expression(trap *t) {
    const ipu_expression *expression = &t->spec.expression;
    for (const ipu_term *term = expression->terms; term < expression->terms + expression->term_count;
         term++) {
        t->allows_infinity |= term->opcode == IPU_IMMEDIATE && isinf(term->immediate);
        t->allows_nan |= term->opcode == IPU_IMMEDIATE && isnan(term->immediate);
        if (term->opcode == IPU_INPUT && ipu_dtype_is_float(term->dtype)) {
            t->float_inputs |= 1U << term->operands[0];
            t->input_dtypes[term->operands[0]] = term->dtype;
        }
    }
    t->compared_inputs = compared_inputs(expression) & t->float_inputs;
}

ipu_status *ipu_trap_map(ipu_arena *arena, const ipu_map_spec *spec, ipu_kernel *kernel) {
    trap t = {.spec = *spec, .allows_infinity = spec->reduced_axes != 0};
    if (!spec->reduced_axes)
        read_expression(&t);
    for (int a = 0; a < spec->rank; a++)
        if (spec->reduced_axes >> a & 1U)
            t.spec.cuts[a] = (ipu_cut){1, 1, 1};
    return wrap(arena, &t, kernel);
}

ipu_status *ipu_trap_product(ipu_arena *arena, const ipu_layout *layout, ipu_dtype dtype, int input_count,
                             ipu_kernel *kernel) {
    trap t = {.spec = {.rank = layout->rank, .input_count = input_count, .output_dtype = dtype}};
    int order[IPU_MAX_AXES];
    ipu_layout_order(layout, order);
    for (int a = 0; a < layout->rank; a++) {
        const ipu_axis *axis = &layout->axes[order[a]];
        t.spec.cuts[a] = (ipu_cut){axis->extent, axis->block, ipu_max64(axis->slot_stride, 1)};
    }
    return wrap(arena, &t, kernel);
}
