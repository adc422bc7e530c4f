/* Each group is one matrix product, whose depth runs over the taps too. It is done in panels that fit the
 * cache. An operand that already is a float32 matrix is used in place, and so are a convolution's windows,
 * once their input is float32. Anything else is packed into scratch.
 *
 * Only a short block of depth needs care: rows, groups and columns past the tensor's end are computed, and
 * nothing reads their results. */
#include "sim/kernels/product.h"

#include "base/arithmetic.h"
#include "sim/kernels/cut.h"
#include "sim/kernels/gemm.h"
#include "sim/kernels/walk.h"

enum {
    PANEL_ROWS = 192,
    PANEL_DEPTH = 384,
    PANEL_COLUMNS = 256,
    RIGHT_PANEL_ELEMS = PANEL_DEPTH * PANEL_COLUMNS,
    MAX_WINDOWED_COLUMNS = 64, /* more repay the packing that the library needs */
    MAX_WIDENED_ELEMS = 1 << 18,
    MAX_STRIDE = 1 << 19, /* generated code reaches across a panel with 32-bit displacements */
    SCRATCH_ALIGN_BYTES = 64
};

/* What depends on how much of the block's depth is inside the tensor. */
typedef struct depth_plan {
    int64_t depth, panel_depth; /* taps included */
    ipu_walk left_terms;        /* within one window */
    ipu_walk left_runs;         /* likewise */
    int64_t run_elems;
    ipu_walk right_rows;
    bool packs_left, packs_right;
    /* By whether a panel has fewer rows, fewer columns and less depth than most, and accumulates. */
    ipu_gemm_code (*code)[2][2][2];
} depth_plan;

typedef struct product {
    const ipu_linear_loops *linear;
    ipu_pack_loop *pack_left, *pack_right;
    ipu_element_loop *multiply;      /* by the factor of float8 operands; else NULL */
    ipu_element_loop *overflow;      /* NULL if sums saturate */
    ipu_element_loop *round_partial; /* after each panel; NULL if partials are float32 */
    ipu_element_loop *store;         /* NULL if results go straight to the output */
    int64_t rows, groups, columns, panel_rows, panel_columns;
    int64_t input_bytes, output_bytes; /* of an element */
    int64_t left_group_bytes, right_group_bytes;
    int64_t left_stride; /* if it is used in place */
    ipu_walk windows;
    bool reads_windows;    /* where they lie */
    int64_t widened_elems; /* of a narrow left operand, which is then converted whole */
    ipu_short_block short_block;
    depth_plan plans[2]; /* for a full block and a short one */
    size_t window_offsets_at, depth_offsets_at, left_at, right_at, sums_at; /* bytes into scratch */
} product;

/* One group of one vertex, and where its current panel starts. */
typedef struct task {
    const product *p;
    const depth_plan *plan;
    const char *left, *right;
    const char *factor;
    char *out, *scratch;
    int64_t row, column, depth;
    ipu_gemm gemm;
} task;

static const float *left_panel(task *t) {
    const product *p = t->p;
    const depth_plan *plan = t->plan;
    if (!plan->packs_left) {
        t->gemm.left_stride = (int)p->left_stride;
        return (const float *)t->left + t->row * p->left_stride + t->depth;
    }
    float *panel = (float *)(t->scratch + p->left_at);
    int64_t *windows = (int64_t *)(t->scratch + p->window_offsets_at);
    int64_t *runs = (int64_t *)(t->scratch + p->depth_offsets_at);
    int64_t depth = t->gemm.depth, first_run = t->depth / plan->run_elems,
            skipped = t->depth % plan->run_elems;
    ipu_walk_offsets(&p->windows, t->row, t->gemm.rows, windows);
    ipu_walk_offsets(&plan->left_runs, first_run, ipu_ceil_div(skipped + depth, plan->run_elems), runs);
    for (int64_t done = 0; done < depth; skipped = 0) {
        int64_t width = ipu_min64(plan->run_elems - skipped, depth - done);
        p->pack_left(panel + done, depth, t->left + (*runs++ + skipped) * p->input_bytes, windows,
                     t->gemm.rows, width);
        done += width;
    }
    t->gemm.left_stride = (int)depth;
    return panel;
}

static const float *right_panel(task *t) {
    const product *p = t->p;
    if (!t->plan->packs_right) {
        t->gemm.right_stride = (int)p->columns;
        return (const float *)t->right + t->depth * p->columns + t->column;
    }
    float *panel = (float *)(t->scratch + p->right_at);
    int64_t *rows = (int64_t *)(t->scratch + p->depth_offsets_at);
    const char *source = t->right + t->column * p->input_bytes;
    int64_t depth = t->gemm.depth, width = t->gemm.columns;
    if (width == p->columns && t->plan->right_rows.rank <= 1 && t->plan->right_rows.strides[0] == width) {
        rows[0] = t->depth * width;
        p->pack_right(panel, 0, source, rows, 1, depth * width);
    } else {
        ipu_walk_offsets(&t->plan->right_rows, t->depth, depth, rows);
        p->pack_right(panel, width, source, rows, depth, width);
    }
    if (p->multiply)
        p->multiply(panel, panel, t->factor, NULL, depth * width, 2);
    t->gemm.right_stride = (int)width;
    return panel;
}

static void store_sums(const task *t, const float *sums, char *out) {
    const product *p = t->p;
    int64_t rows = t->gemm.rows, width = t->gemm.columns, out_stride = p->groups * p->columns;
    if (width == out_stride) {
        width *= rows;
        rows = 1;
    }
    for (int64_t row = 0; row < rows; row++)
        p->store(out + row * out_stride * p->output_bytes, sums + row * width, NULL, NULL, width, 0);
}

static void multiply_windows(task *t, const float *right, float *sums) {
    const product *p = t->p;
    int64_t *windows = (int64_t *)(t->scratch + p->window_offsets_at);
    int64_t *terms = (int64_t *)(t->scratch + p->depth_offsets_at);
    ipu_walk_offsets(&p->windows, t->row, t->gemm.rows, windows);
    ipu_walk_offsets(&t->plan->left_terms, t->depth, t->gemm.depth, terms);
    p->linear->windowed(&t->gemm, (const float *)t->left, windows, terms, right, sums);
}

static void compute_output_panel(task *t) {
    const product *p = t->p;
    const depth_plan *plan = t->plan;
    ipu_gemm *gemm = &t->gemm;
    char *out = t->out + (t->row * p->groups * p->columns + t->column) * p->output_bytes;
    float *sums = (float *)(p->store ? t->scratch + p->sums_at : out);
    gemm->rows = (int)ipu_min64(p->panel_rows, p->rows - t->row);
    gemm->columns = (int)ipu_min64(p->panel_columns, p->columns - t->column);
    gemm->out_stride = p->store ? gemm->columns : (int)(p->groups * p->columns);
    ipu_gemm_code(*code)[2] = plan->code[gemm->rows < p->panel_rows][gemm->columns < p->panel_columns];
    for (t->depth = 0; t->depth < plan->depth; t->depth += plan->panel_depth) {
        gemm->depth = (int)ipu_min64(plan->panel_depth, plan->depth - t->depth);
        gemm->accumulates = t->depth > 0;
        const float *right = right_panel(t);
        if (p->reads_windows)
            multiply_windows(t, right, sums);
        else
            ipu_gemm_run(p->linear, gemm, &code[gemm->depth < plan->panel_depth][gemm->accumulates],
                         left_panel(t), right, sums);
        bool is_last = t->depth + gemm->depth == plan->depth;
        int64_t count = (int64_t)gemm->rows * gemm->columns;
        if (p->overflow && (is_last || p->round_partial))
            p->overflow(sums, sums, NULL, NULL, count, 0);
        if (p->round_partial && !is_last)
            p->round_partial(sums, sums, NULL, NULL, count, 0);
    }
    if (p->store)
        store_sums(t, sums, out);
}

static ipu_status *run_product(const ipu_vertex *vertex) {
    const product *p = vertex->params;
    task t = {.p = p,
              .plan = &p->plans[ipu_has_short_block(&p->short_block, vertex->index)],
              .factor = p->multiply ? vertex->data[2] : NULL,
              .scratch = vertex->scratch};
    const char *left = vertex->data[0];
    if (p->widened_elems) {
        p->pack_left((float *)(t.scratch + p->left_at), 0, left, &(int64_t){0}, 1, p->widened_elems);
        left = t.scratch + p->left_at;
    }
    for (int64_t group = 0; group < p->groups; group++) {
        t.left = left + group * p->left_group_bytes;
        t.right = vertex->data[1] + group * p->right_group_bytes;
        t.out = vertex->data[p->multiply ? 3 : 2] + group * p->columns * p->output_bytes;
        for (t.row = 0; t.row < p->rows; t.row += p->panel_rows)
            for (t.column = 0; t.column < p->columns && !ipu_vertex_is_stopping(vertex);
                 t.column += p->panel_columns)
                compute_output_panel(&t);
    }
    return NULL;
}

/* The size of nearly equal parts, none above `limit`, which `multiple` divides. */
static int64_t even_part(int64_t total, int64_t limit, int64_t multiple) {
    return ipu_min64(total, ipu_round_up(ipu_ceil_div(total, ipu_ceil_div(total, limit)), multiple));
}

static bool plan_depth(ipu_arena *arena, const ipu_product_spec *spec, const product *p, int64_t taps,
                       int64_t depth, depth_plan *plan) {
    ipu_walk unused = {0};
    ipu_walk_add_outer(&plan->left_runs, depth, 1);
    ipu_walk_add_sweeps(&unused, &plan->left_runs, spec->row_rank, spec->rows, p->groups * spec->depth.block);
    plan->left_terms = plan->left_runs;
    plan->run_elems = ipu_walk_take_run(&plan->left_runs);
    ipu_walk_add_outer(&plan->right_rows, depth, p->columns);
    ipu_walk_add_outer(&plan->right_rows, taps, spec->depth.block * p->columns);
    plan->depth = taps * depth;
    plan->panel_depth =
        even_part(plan->depth, ipu_min64(PANEL_DEPTH, RIGHT_PANEL_ELEMS / p->panel_columns), 1);
    if (p->round_partial)
        plan->panel_depth = ipu_min64(plan->depth, ipu_min64(spec->half_partial_depth, PANEL_DEPTH));

    bool is_narrow = spec->input_dtype != IPU_FLOAT32;
    plan->packs_left = is_narrow || p->windows.rank > 1 || plan->left_runs.rank > 0 ||
                       p->left_stride < plan->depth || p->left_stride > MAX_STRIDE;
    bool right_has_gaps = taps > 1 && depth < spec->depth.block;
    bool right_is_wide = p->columns > (p->rows > 1 ? PANEL_COLUMNS : MAX_STRIDE);
    plan->packs_right = is_narrow || right_has_gaps || right_is_wide;
    plan->code = ipu_arena_alloc(arena, 2, sizeof *plan->code);
    return plan->code != NULL;
}

static size_t reserve(size_t *used_bytes, int64_t count, size_t item_bytes) {
    size_t at = *used_bytes;
    *used_bytes += (size_t)ipu_round_up(count * (int64_t)item_bytes, SCRATCH_ALIGN_BYTES);
    return at;
}

static size_t lay_out_scratch(product *p) {
    const depth_plan *full = &p->plans[0], *rest = &p->plans[1];
    int64_t depth = ipu_max64(full->panel_depth, rest->panel_depth);
    size_t used_bytes = 0;
    p->window_offsets_at = reserve(&used_bytes, p->panel_rows, sizeof(int64_t));
    p->depth_offsets_at = reserve(&used_bytes, depth, sizeof(int64_t));
    const int64_t packed_elems = full->packs_left || rest->packs_left ? p->panel_rows * depth : 0;
    p->left_at = reserve(&used_bytes, p->reads_windows ? p->widened_elems : packed_elems, sizeof(float));
    p->right_at = reserve(&used_bytes, full->packs_right || rest->packs_right ? depth * p->panel_columns : 0,
                          sizeof(float));
    p->sums_at = reserve(&used_bytes, p->store ? p->panel_rows * p->panel_columns : 0, sizeof(float));
    return used_bytes;
}

static void choose_loops(const ipu_product_spec *spec, product *p) {
    const ipu_loops *loops = ipu_best_loops();
    p->linear = loops->linear;
    p->pack_left = p->pack_right =
        spec->input_dtype == IPU_FLOAT16 ? loops->convert->pack_halves : loops->convert->pack_floats;
    if (ipu_dtype_is_float8(spec->input_dtype)) {
        p->pack_left = loops->number->float8[spec->input_dtype].pack;
        p->pack_right = loops->number->float8[spec->right_float8_dtype].pack;
        p->multiply = loops->elementwise->by_opcode[IPU_MUL][IPU_WORD_FLOAT];
    }
    if (spec->output_dtype == IPU_FLOAT16 || p->groups * p->columns > MAX_STRIDE)
        p->store = loops->convert->store[spec->output_dtype];
    if (spec->output_dtype == IPU_FLOAT16 && spec->overflows_to_nan)
        p->overflow = loops->number->overflow_to_nan;
    if (spec->output_dtype == IPU_FLOAT16 && spec->half_partial_depth > 0)
        p->round_partial = loops->elementwise->confine[IPU_FLOAT16];
}

static void choose_windows(const ipu_product_spec *spec, int64_t taps, product *p) {
    int64_t left_elems = p->groups * spec->depth.block;
    for (int axis = 0; axis < spec->row_rank; axis++)
        left_elems *= ipu_sweep_span(&spec->rows[axis]);
    const bool is_narrow = spec->input_dtype != IPU_FLOAT32;
    p->reads_windows = (taps > 1 || p->windows.rank > 1) && p->rows > 1 && p->columns > 1 &&
                       p->columns <= MAX_WINDOWED_COLUMNS && !(is_narrow && left_elems > MAX_WIDENED_ELEMS);
    p->widened_elems = p->reads_windows && is_narrow ? left_elems : 0;
    p->left_group_bytes = spec->depth.block * (p->widened_elems ? (int64_t)sizeof(float) : p->input_bytes);
}

static ipu_status *prepare_panels(ipu_arena *arena, const ipu_product_spec *spec,
                                  const ipu_product_counts *counts, ipu_kernel *out_kernel) {
    product *p = IPU_NEW(arena, product, 1);
    if (!p)
        return ipu_no_memory();
    const int64_t depth = spec->depth.block, short_depth = spec->depth.extent % depth;
    p->rows = counts->rows;
    p->groups = counts->groups;
    p->columns = spec->columns.block;
    p->panel_rows = even_part(p->rows, PANEL_ROWS, 6);
    p->panel_columns = even_part(p->columns, p->rows > 1 ? PANEL_COLUMNS : IPU_MAX_ROW_WIDTH, 64);
    p->input_bytes = (int64_t)ipu_dtype_bytes(spec->input_dtype);
    p->output_bytes = (int64_t)ipu_dtype_bytes(spec->output_dtype);
    p->right_group_bytes = counts->taps * depth * p->columns * p->input_bytes;
    choose_loops(spec, p);
    ipu_walk unused = {0};
    ipu_walk_add_sweeps(&p->windows, &unused, spec->row_rank, spec->rows, p->groups * depth);
    p->left_stride = p->windows.rank ? p->windows.strides[0] : counts->taps * depth;
    choose_windows(spec, counts->taps, p);
    p->short_block = ipu_cut_short_block(&spec->depth);
    if (!plan_depth(arena, spec, p, counts->taps, depth, &p->plans[0]) ||
        (short_depth && !plan_depth(arena, spec, p, counts->taps, short_depth, &p->plans[1])))
        return ipu_no_memory();
    *out_kernel =
        (ipu_kernel){.kind = "product", .run = run_product, .params = p, .scratch_bytes = lay_out_scratch(p)};
    return NULL;
}

static bool is_native_float(ipu_dtype dtype) {
    return dtype == IPU_FLOAT32 || dtype == IPU_FLOAT16;
}

static ipu_status *check_and_count(const ipu_product_spec *spec, ipu_product_counts *counts) {
    if (spec->row_rank < 1 || spec->row_rank > IPU_MAX_RANK || spec->group_rank < 0 ||
        spec->group_rank > IPU_MAX_RANK)
        return ipu_error(IPU_INVALID, "a product cannot have %d row axes and %d group axes", spec->row_rank,
                         spec->group_rank);
    bool is_float8 = ipu_dtype_is_float8(spec->input_dtype) && ipu_dtype_is_float8(spec->right_float8_dtype);
    if (!(is_native_float(spec->input_dtype) || is_float8) || !is_native_float(spec->output_dtype))
        return ipu_error(IPU_INVALID, "a product needs float32 or float16, or two float8 operands");
    for (int axis = 0; axis < spec->group_rank; axis++)
        IPU_TRY(ipu_cut_check(&spec->groups[axis], &counts->groups));
    int64_t elems = counts->groups; /* no operand has more */
    IPU_TRY(ipu_cut_check(&spec->depth, &elems));
    IPU_TRY(ipu_cut_check(&spec->columns, &elems));
    for (int axis = 0; axis < spec->row_rank; axis++) {
        IPU_TRY(ipu_sweep_check(&spec->rows[axis], &elems));
        counts->rows *= spec->rows[axis].cut.block;
        counts->taps *= spec->rows[axis].taps;
    }
    return NULL;
}

ipu_status *ipu_product_prepare(ipu_arena *arena, const ipu_product_spec *spec, ipu_kernel *out_kernel) {
    ipu_product_counts counts = {.rows = 1, .groups = 1, .taps = 1};
    IPU_TRY(check_and_count(spec, &counts));
    if (ipu_product_is_depthwise(spec, &counts))
        return ipu_depthwise_prepare(arena, spec, &counts, out_kernel);
    ipu_gemm_start();
    return prepare_panels(arena, spec, &counts, out_kernel);
}
