#include "base/arithmetic.h"
#include "sim/kernels/map.h"

enum {
    PATCH_ELEMS = IPU_MAP_PATCH_ELEMS,
    MAX_FOLDED_ROWS = 128, /* of an input folded in place; longer float sums go on in doubles */
    OUTPUT_BIT = 1U << IPU_BASE_OUTPUT
};

/* One or more neighbouring axes of the specification that every operand treats alike. */
typedef struct axis {
    ipu_map_loop loop;
    unsigned absent_from; /* a bit for each input that is broadcast, and OUTPUT_BIT if it is reduced */
} axis;

typedef struct box {
    int rank;
    axis axes[IPU_MAX_AXES]; /* innermost first: a patch's width, its rows, and then the others */
} box;

static bool is_reduced(const axis *a) {
    return a->absent_from & OUTPUT_BIT;
}

static ipu_dtype result_dtype(const ipu_map_spec *spec) {
    return spec->expression.terms[spec->expression.term_count - 1].dtype;
}

static axis make_axis(const ipu_map_spec *spec, int index) {
    const ipu_cut *cut = &spec->cuts[index];
    axis a = {.loop = {.count = cut->block, .step = 1}};
    for (int input = 0; input < spec->input_count; input++)
        a.absent_from |= (spec->broadcast_axes[input] >> index & 1) << input;
    if (spec->reduced_axes >> index & 1) {
        a.absent_from |= OUTPUT_BIT;
        a.loop.short_block = ipu_cut_short_block(cut);
        a.loop.short_count = cut->extent % cut->block;
    }
    return a;
}

static void merge_axes(const ipu_map_spec *spec, box *b) {
    for (int index = spec->rank - 1; index >= 0; index--) {
        axis a = make_axis(spec, index);
        if (a.loop.count == 1)
            continue;
        const axis *inner = b->rank ? &b->axes[b->rank - 1] : NULL;
        if (inner && inner->absent_from == a.absent_from && !inner->loop.short_count) {
            a.loop.count *= inner->loop.count;
            a.loop.short_count *= inner->loop.count;
            b->rank--;
        }
        b->axes[b->rank++] = a;
    }
    while (b->rank < 2)
        b->axes[b->rank++] = (axis){.loop = {.count = 1, .step = 1}};
}

static void set_strides(const ipu_map_spec *spec, box *b) {
    int64_t bytes[IPU_BASE_OUTPUT + 1] = {0};
    bytes[IPU_BASE_OUTPUT] = (int64_t)ipu_dtype_bytes(spec->output_dtype);
    for (int index = 0; index < spec->expression.term_count; index++) {
        const ipu_term *term = &spec->expression.terms[index];
        if (term->opcode == IPU_INPUT)
            bytes[term->operands[0]] = (int64_t)ipu_dtype_bytes(term->dtype);
    }
    int64_t elems = 1;
    for (axis *a = b->axes; a < b->axes + b->rank; a++) {
        a->loop.stride_elems = elems;
        elems *= a->loop.count;
        for (int base = 0; base <= IPU_BASE_OUTPUT; base++) {
            if (a->absent_from >> base & 1)
                continue;
            a->loop.stride_bytes[base] = bytes[base];
            bytes[base] *= a->loop.count;
        }
    }
}

/* Such a patch needs no registers, so its rows need not be dense or few. */
static bool folds_input_in_place(const ipu_map_spec *spec, const box *b) {
    const ipu_term *result = &spec->expression.terms[spec->expression.term_count - 1];
    unsigned absent_from = b->axes[0].absent_from | b->axes[1].absent_from;
    return result->opcode == IPU_INPUT && ipu_dtype_bytes(result->dtype) == IPU_WORD_BYTES &&
           !(absent_from >> result->operands[0] & 1) && absent_from & OUTPUT_BIT;
}

static void choose_patch(const ipu_map_spec *spec, box *b, ipu_map *map) {
    ipu_map_loop *width = &b->axes[0].loop, *rows = &b->axes[1].loop;
    map->width = ipu_min64(width->count, PATCH_ELEMS);
    map->rows = PATCH_ELEMS / map->width;
    if (folds_input_in_place(spec, b))
        map->rows = MAX_FOLDED_ROWS;
    map->rows = ipu_min64(map->rows, rows->count);
    width->step = map->width;
    width->along = IPU_ALONG_WIDTH;
    rows->step = map->rows;
    rows->along = IPU_ALONG_ROWS;
}

static int list_loops(const box *b, bool reduced, ipu_map_loop *out_loops) {
    int count = 0;
    for (int index = b->rank - 1; index >= 0; index--) {
        const axis *a = &b->axes[index];
        if (is_reduced(a) == reduced && (a->loop.count > a->loop.step || a->loop.short_count))
            out_loops[count++] = a->loop;
    }
    return count;
}

static ipu_status *compile_formula(ipu_arena *arena, const ipu_map_spec *spec, const box *b, ipu_map *map) {
    ipu_formula_spec formula = {.expression = spec->expression,
                                .patch_varies = IPU_ALONG_WIDTH | (map->rows > 1 ? IPU_ALONG_ROWS : 0),
                                .patch_elems = map->rows * map->width,
                                .stores = !map->reduces,
                                .scale = spec->scale,
                                .output_dtype = spec->output_dtype,
                                .narrowing = spec->narrowing};
    for (int input = 0; input < spec->input_count; input++) {
        unsigned fixed = (b->axes[0].absent_from >> input & 1) * IPU_ALONG_WIDTH |
                         (b->axes[1].absent_from >> input & 1) * IPU_ALONG_ROWS;
        formula.input_varies[input] = formula.patch_varies & ~fixed;
    }
    return ipu_formula_compile(arena, ipu_best_loops(), &formula, &map->formula);
}

/* Returns the scratch that the whole map needs. */
static size_t plan_fold(const ipu_map_spec *spec, const box *b, ipu_map *map) {
    static const ipu_opcode merges[] = {[IPU_REDUCE_SUM] = IPU_ADD,
                                        [IPU_REDUCE_PROD] = IPU_MUL,
                                        [IPU_REDUCE_MAX] = IPU_MAXIMUM,
                                        [IPU_REDUCE_MIN] = IPU_MINIMUM};
    const ipu_loops *loops = ipu_best_loops();
    ipu_word_kind kind = ipu_word_kind_of(spec->output_dtype);
    ipu_reduction reduction = spec->reduction;
    if (spec->output_dtype == IPU_BOOL && reduction == IPU_REDUCE_SUM)
        reduction = IPU_REDUCE_MAX;
    ipu_map_fold *fold = &map->fold;
    *fold = (ipu_map_fold){
        .loops = loops->fold, .scale = (float)spec->scale, .row_stride = b->axes[0].loop.count};
    if (is_reduced(&b->axes[0]))
        fold->each_row = loops->fold->each_row[reduction][kind];
    if (is_reduced(&b->axes[1]))
        fold->each_column = loops->fold->each_column[reduction][kind];
    if (kind != IPU_WORD_FLOAT || reduction != IPU_REDUCE_SUM)
        fold->merge = loops->elementwise->by_opcode[merges[reduction]][kind];
    if (kind == IPU_WORD_FLOAT && spec->scale != 1)
        fold->multiply = loops->elementwise->by_opcode[IPU_MUL][kind];
    if (spec->output_dtype == IPU_FLOAT16 && spec->narrowing.half_overflows_to_nan)
        fold->overflow = loops->number->overflow_to_nan;
    if (ipu_dtype_bytes(spec->output_dtype) < IPU_WORD_BYTES)
        fold->store = loops->convert->store[spec->output_dtype];
    size_t results = (size_t)ipu_round_up(ipu_min64(map->rows * map->width, PATCH_ELEMS), IPU_MAX_LANES);
    fold->partial_at = map->formula.register_bytes;
    fold->totals_at = fold->partial_at + results * IPU_WORD_BYTES;
    return fold->totals_at + results * sizeof(double);
}

static ipu_status *check(const ipu_map_spec *spec) {
    if (spec->rank < 0 || spec->rank > IPU_MAX_AXES)
        return ipu_error(IPU_INVALID, "cannot map over %d axes", spec->rank);
    if ((unsigned)spec->reduction >= IPU_REDUCTION_COUNT)
        return ipu_error(IPU_INVALID, "there is no reduction %d", (int)spec->reduction);
    IPU_TRY(ipu_expression_check(&spec->expression, spec->input_count));
    ipu_dtype dtype = result_dtype(spec);
    if (spec->output_dtype != dtype &&
        !(ipu_dtype_is_float(dtype) && ipu_word_kind_of(spec->output_dtype) == IPU_WORD_FLOAT))
        return ipu_error(IPU_INVALID, "an expression of %s cannot be stored as %s",
                         ipu_dtype_short_name(dtype), ipu_dtype_short_name(spec->output_dtype));
    int64_t elems = 1;
    for (int index = 0; index < spec->rank; index++)
        IPU_TRY(ipu_cut_check(&spec->cuts[index], &elems));
    return NULL;
}

ipu_status *ipu_map_prepare(ipu_arena *arena, const ipu_map_spec *spec, ipu_kernel *out_kernel) {
    IPU_TRY(check(spec));
    ipu_map *map = IPU_NEW(arena, ipu_map, 1);
    if (!map)
        return ipu_no_memory();
    box b = {0};
    merge_axes(spec, &b);
    set_strides(spec, &b);
    choose_patch(spec, &b, map);
    for (int index = 0; index < b.rank; index++)
        map->reduces |= is_reduced(&b.axes[index]);
    ipu_map_loop loops[IPU_MAX_AXES];
    map->input_count = spec->input_count;
    map->kept_count = list_loops(&b, false, loops);
    map->loop_count = map->kept_count + list_loops(&b, true, loops + map->kept_count);
    map->loops = ipu_arena_copy(arena, loops, (size_t)map->loop_count, sizeof *loops);
    if (!map->loops)
        return ipu_no_memory();
    IPU_TRY(compile_formula(arena, spec, &b, map));
    size_t scratch_bytes = map->reduces ? plan_fold(spec, &b, map) : map->formula.register_bytes;
    if (map->formula.reads_positions) {
        map->positions = ipu_map_positions_prepare(arena, spec, &scratch_bytes);
        if (!map->positions)
            return ipu_no_memory();
    }
    *out_kernel = (ipu_kernel){.kind = map->reduces ? "reduce" : "map",
                               .run = ipu_map_run,
                               .params = map,
                               .scratch_bytes = scratch_bytes};
    return NULL;
}
