/* Resampling along one axis. Element i of the result is taken at position `start` + i * `step`. */
#include "base/arithmetic.h"
#include "engine/ops/formula.h"

#include <math.h>

enum {
    MOST_TABLE_ENTRIES = 1 << 26 /* even an estimate lists where each tap of each result lies */
};

typedef struct sampling {
    int axis;
    int64_t extent, size; /* before and after */
    double start, step;
    double width;    /* how far the filter is stretched, against aliasing */
    bool is_float32; /* positions are rounded to that, as PyTorch and PopART round them */
} sampling;

static ipu_status *read_sampling(const ipu_node *n, sampling *out) {
    IPU_TRY(ipu_formula_axis(n, n->in[0]->type.rank, -1, &out->axis));
    out->extent = n->in[0]->type.dims[out->axis];
    out->size = ipu_node_int(n, "size", -1);
    if (out->size < 0 || out->size > INT32_MAX || out->extent > INT32_MAX)
        return ipu_error(IPU_INVALID, "'size' must be given, and both it and the axis below 2^31");
    if (out->extent == 0 && out->size > 0)
        return ipu_error(IPU_INVALID, "axis %d of %s is empty", out->axis, ipu_value_label(n->in[0]).chars);
    out->step = ipu_node_real(n, "step", out->size ? (double)out->extent / (double)out->size : 1);
    out->start = ipu_node_real(n, "start", (out->step - 1) / 2);
    out->is_float32 = ipu_node_int(n, "float32_positions", 0);
    out->width = ipu_node_real(n, "width", 1);
    if (!(fabs(out->start) + fabs(out->step) * (double)out->size < 0x1p40))
        return ipu_error(IPU_INVALID, "positions cannot start at %g with a step of %g", out->start,
                         out->step);
    if (!(out->width >= 1 && out->width <= INT32_MAX))
        return ipu_error(IPU_INVALID, "'width' is %g, but must be from 1 to 2^31", out->width);
    return NULL;
}

/* How many taps lie on each side of a position. */
static int64_t reach_of(const ipu_node *n, const sampling *s) {
    return (int64_t)ceil(s->width * (n->op == &ipu_op_resize_linear ? 1 : 2));
}

static ipu_status *shape(const ipu_node *n, ipu_type *out_type) {
    if (n->op != &ipu_op_resize_nearest)
        IPU_TRY(ipu_expect_float(n->in[0]));
    int64_t rounding = ipu_node_int(n, "rounding", IPU_ROUND_HALF_DOWN);
    if (rounding < IPU_ROUND_DOWN || rounding > IPU_ROUND_HALF_UP)
        return ipu_error(IPU_INVALID, "'rounding' must be from 0 to 3");
    sampling s;
    IPU_TRY(read_sampling(n, &s));
    if (s.size > MOST_TABLE_ENTRIES / (n->op == &ipu_op_resize_nearest ? 1 : 2 * reach_of(n, &s)))
        return ipu_error(IPU_UNSUPPORTED, "the samples that it takes along axis %d are over the limit of %d",
                         s.axis, MOST_TABLE_ENTRIES);
    ipu_type type = n->in[0]->type;
    type.dims[s.axis] = s.size;
    return ipu_type_make(type.dtype, type.rank, type.dims, out_type);
}

/* A position is a tie if it would be one in float32, in which models give their scales. They scale the
 * distance from the edge, which is half an element further out unless the first elements line up. */
static double position_of(const sampling *s, int64_t i) {
    double position = s->start + (double)i * s->step;
    double tie = round(2 * position) / 2;
    double edge = s->start == 0 ? 0 : -0.5;
    double slack = tie == floor(tie) ? 1e-9 : 1e-6; /* ONNX Runtime is this lenient about halves */
    double rounded = (float)(position - edge) + edge;
    if (fmin(fabs(rounded - tie), fabs(position - tie)) <= slack)
        return tie;
    return s->is_float32 ? rounded : position;
}

static int32_t clamp_index(const sampling *s, double index) {
    return (int32_t)fmin(fmax(index, 0), (double)s->extent - 1);
}

static double round_position(double position, ipu_rounding rounding) {
    switch (rounding) {
    case IPU_ROUND_DOWN:
        return floor(position);
    case IPU_ROUND_UP:
        return ceil(position);
    case IPU_ROUND_HALF_DOWN:
        return ceil(position - 0.5);
    default:
        return floor(position + 0.5);
    }
}

static ipu_value *nearest(ipu_graph *g, const ipu_node *n) {
    sampling s;
    if (!ipu_succeeds(g, read_sampling(n, &s)) || s.size == 0)
        return ipu_splat(g, &n->out[0]->type, 0);
    int32_t *indices = IPU_NEW(&g->module->arena, int32_t, s.size);
    if (!indices)
        return ipu_module_fail(g->module, ipu_no_memory());
    ipu_rounding rounding = (ipu_rounding)ipu_node_int(n, "rounding", IPU_ROUND_HALF_DOWN);
    int64_t copies = s.size / s.extent;
    bool only_repeats = s.size % s.extent == 0;
    for (int64_t i = 0; i < s.size; i++) {
        indices[i] = clamp_index(&s, round_position(position_of(&s, i), rounding));
        only_repeats = only_repeats && indices[i] == i / copies;
    }
    if (!only_repeats)
        return ipu_gather(g, n->in[0], ipu_constant_borrowed(g, &(ipu_type){IPU_INT32, 1, {s.size}}, indices),
                          s.axis);
    ipu_value *column = ipu_regroup(g, n->in[0], s.axis + 1, 0, IPU_DIMS(1));
    if (!column)
        return NULL;
    ipu_type type = column->type;
    type.dims[s.axis + 1] = copies;
    return ipu_as_result(g, n, ipu_broadcast(g, column, type.rank, type.dims));
}

static double weight_at(const ipu_node *n, double distance) {
    if (n->op == &ipu_op_resize_linear)
        return fmax(1 - distance, 0);
    double a = ipu_node_real(n, "coefficient", -0.75); /* Keys's cubic */
    if (distance <= 1)
        return 1 + distance * distance * ((a + 2) * distance - a - 3);
    return distance < 2 ? a * (distance - 1) * (distance - 2) * (distance - 2) : 0;
}

static void fill_taps(const ipu_node *n, const sampling *s, double position, int64_t reach, int32_t *indices,
                      float *weights) {
    bool drops_outside = ipu_node_int(n, "exclude_outside", 0);
    double total = 0;
    for (int64_t tap = 0; tap < 2 * reach; tap++) {
        double index = floor(position) + (double)(tap + 1 - reach);
        indices[tap] = clamp_index(s, index);
        if (!drops_outside || indices[tap] == index)
            weights[tap] = (float)weight_at(n, fabs(index - position) / s->width);
        total += weights[tap];
    }
    for (int64_t tap = 0; total != 0 && tap < 2 * reach; tap++)
        weights[tap] = (float)(weights[tap] / total);
}

static ipu_value *interpolate(ipu_graph *g, const ipu_node *n) {
    sampling s;
    if (!ipu_succeeds(g, read_sampling(n, &s)) || s.size == 0)
        return ipu_splat(g, &n->out[0]->type, 0);
    int64_t reach = reach_of(n, &s);
    ipu_type type;
    if (!ipu_succeeds(g, ipu_type_make(IPU_INT32, 2, (int64_t[]){s.size, 2 * reach}, &type)))
        return NULL;
    int32_t *indices = IPU_NEW(&g->module->arena, int32_t, ipu_type_elems(&type));
    float *weights = IPU_NEW(&g->module->arena, float, ipu_type_elems(&type));
    if (!indices || !weights)
        return ipu_module_fail(g->module, ipu_no_memory());
    for (int64_t i = 0; i < s.size; i++)
        fill_taps(n, &s, position_of(&s, i), reach, indices + i * 2 * reach, weights + i * 2 * reach);
    ipu_value *taps = ipu_gather(g, n->in[0], ipu_constant_borrowed(g, &type, indices), s.axis);
    if (!taps)
        return NULL;
    type.dtype = IPU_FLOAT32;
    while (type.rank < taps->type.rank - s.axis)
        type.dims[type.rank++] = 1;
    ipu_value *terms = ipu_mul(g, ipu_widen(g, taps), ipu_constant_borrowed(g, &type, weights));
    return ipu_as_result(g, n, ipu_reduce(g, IPU_REDUCE_SUM, terms, 1U << (s.axis + 1), 1));
}

const ipu_op ipu_op_resize_nearest =
    IPU_COMPOSITE("resize_nearest", 1, 1, "axis size start step rounding", shape, nearest);
const ipu_op ipu_op_resize_linear =
    IPU_COMPOSITE("resize_linear", 1, 1, "axis size start step width exclude_outside float32_positions",
                  shape, interpolate);
const ipu_op ipu_op_resize_cubic = IPU_COMPOSITE(
    "resize_cubic", 1, 1, "axis size start step width exclude_outside float32_positions coefficient", shape,
    interpolate);
