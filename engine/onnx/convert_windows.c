/* Convolutions and pools. */
#include "base/arithmetic.h"
#include "engine/onnx/windows.h"

#include <string.h>

typedef enum padding {
    EXPLICIT,
    VALID,
    SAME_UPPER,
    SAME_LOWER
} padding;

static padding padding_of(const ipu_onnx_node *n) {
    return (padding)ipu_onnx_choice(n, "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER");
}

static void read_positive(const ipu_onnx_node *n, const char *name, int rank, int64_t *out_values) {
    ipu_onnx_fill_ints(n, name, IPU_ONNX_NO_INPUT, (size_t)rank, 1, out_values);
    for (int i = 0; i < rank; i++)
        if (out_values[i] < 1 || out_values[i] > 1 << 20)
            ipu_onnx_invalid(n, "'%s' cannot be %s", name, ipu_dims_label(rank, out_values).chars);
}

static void read_taps(const ipu_onnx_node *n, const ipu_value *weights, ipu_filter *filter) {
    bool is_given = ipu_onnx_find_attribute(n, "kernel_shape");
    read_positive(n, "kernel_shape", filter->rank, filter->taps);
    if (!weights && !is_given)
        ipu_onnx_invalid(n, "attribute 'kernel_shape' is missing");
    if (!weights)
        return;
    const int64_t *taps = weights->type.dims + IPU_ONNX_FIRST_SPACE_AXIS;
    if (weights->type.rank != n->in[0]->type.rank ||
        (is_given && memcmp(filter->taps, taps, (size_t)filter->rank * sizeof *taps)))
        ipu_onnx_invalid(n, "weights %s do not suit the input %s or 'kernel_shape'",
                         ipu_type_label(&weights->type).chars, ipu_type_label(&n->in[0]->type).chars);
    memcpy(filter->taps, taps, (size_t)filter->rank * sizeof *taps);
}

bool ipu_onnx_read_filter(const ipu_onnx_node *n, const ipu_value *weights, ipu_filter *out_filter) {
    int rank = n->in[0]->type.rank - IPU_ONNX_FIRST_SPACE_AXIS;
    *out_filter = (ipu_filter){.rank = rank};
    if (rank < 1)
        return ipu_onnx_invalid(
            n, "its input is %s, but needs a batch axis, a channel axis and at least one more",
            ipu_type_label(&n->in[0]->type).chars);
    read_taps(n, weights, out_filter);
    return ipu_onnx_read_steps(n, out_filter);
}

bool ipu_onnx_read_steps(const ipu_onnx_node *n, ipu_filter *filter) {
    int rank = filter->rank;
    read_positive(n, "strides", rank, filter->strides);
    read_positive(n, "dilations", rank, filter->dilations);
    int64_t pads[2 * IPU_MAX_RANK];
    ipu_onnx_fill_ints(n, "pads", IPU_ONNX_NO_INPUT, 2 * (size_t)rank, 0, pads);
    for (int i = 0; i < rank; i++) {
        filter->before[i] = pads[i];
        filter->after[i] = pads[rank + i];
        if ((pads[i] || pads[rank + i]) && padding_of(n) != EXPLICIT)
            ipu_onnx_invalid(n, "it has both 'pads' and 'auto_pad'");
    }
    return !ipu_onnx_failed(n);
}

ipu_same_padding ipu_onnx_same_padding(const ipu_onnx_node *n) {
    if (padding_of(n) < SAME_UPPER)
        return IPU_GIVEN_PADDING;
    return padding_of(n) == SAME_UPPER ? IPU_SAME_UPPER : IPU_SAME_LOWER;
}

#define WINDOW_ATTRS(n, filter) IPU_FILTER_ATTRS(filter), IPU_INT("same_padding", ipu_onnx_same_padding(n))

ipu_value *ipu_onnx_add_bias(const ipu_onnx_node *n, ipu_value *bias, ipu_value *y) {
    if (!y || !bias)
        return y;
    if (bias->type.rank != 1 || bias->type.dims[0] != y->type.dims[1])
        return ipu_onnx_invalid(n, "the bias is %s, but the result is %s", ipu_type_label(&bias->type).chars,
                                ipu_type_label(&y->type).chars);
    return ipu_add(n->g, y, ipu_along_axis(n->g, bias, 1, y->type.rank));
}

static ipu_value *convert_conv(ipu_onnx_node *n) {
    ipu_filter filter;
    if (!ipu_onnx_read_filter(n, n->in[1], &filter))
        return NULL;
    return ipu_onnx_add_bias(
        n, n->in[2],
        ipu_emit(n->g, &ipu_op_conv, 2, n->in,
                 IPU_ATTRS(IPU_INT("groups", ipu_onnx_int(n, "group", 1)), WINDOW_ATTRS(n, &filter))));
}

/* The lists of a MultiConv hold each convolution's values in turn. */
static void read_share(const ipu_onnx_node *n, const char *name, size_t first, int count, int64_t otherwise,
                       int64_t *out_values) {
    ipu_onnx_ints list = ipu_onnx_read_ints(n, name, IPU_ONNX_NO_INPUT);
    if (list.count && list.count < first + (size_t)count)
        ipu_onnx_invalid(n, "'%s' has too few values", name);
    for (size_t i = 0; i < (size_t)count; i++)
        out_values[i] = first + i < list.count ? list.items[first + i] : otherwise;
}

static void expect_only(const ipu_onnx_node *n, const char *name, int64_t value) {
    ipu_onnx_ints list = ipu_onnx_read_ints(n, name, IPU_ONNX_NO_INPUT);
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i] != value)
            ipu_onnx_unsupported(n, "'%s' other than %d are not supported", name, (int)value);
}

/* Each has three inputs, of which the bias may be left out. They run one after another. */
ipu_value *ipu_onnx_convert_multiconv(ipu_onnx_node *n) {
    expect_only(n, "inDilations", 1);
    expect_only(n, "outPads", 0);
    if ((n->input_count + 2) / 3 != n->output_count)
        return ipu_onnx_invalid(n, "it needs three inputs for each output");
    size_t first_axis = 0;
    for (size_t i = 0; i < n->output_count; i++) {
        ipu_value *const *in = n->in + 3 * i;
        if (!in[0] || !in[1] || in[0]->type.rank <= IPU_ONNX_FIRST_SPACE_AXIS || in[1]->type.dims[1] < 1)
            return ipu_onnx_invalid(n, "convolution %zu needs data and weights with spatial axes", i);
        ipu_filter filter = {.rank = in[0]->type.rank - IPU_ONNX_FIRST_SPACE_AXIS};
        read_share(n, "strides", first_axis, filter.rank, 1, filter.strides);
        read_share(n, "dilations", first_axis, filter.rank, 1, filter.dilations);
        read_share(n, "pads", 2 * first_axis, filter.rank, 0, filter.before);
        read_share(n, "pads", 2 * first_axis + (size_t)filter.rank, filter.rank, 0, filter.after);
        first_axis += (size_t)filter.rank;
        int64_t groups = in[0]->type.dims[1] / in[1]->type.dims[1];
        n->outputs[i].value = ipu_onnx_add_bias(n, in[2], ipu_conv(n->g, in[0], in[1], &filter, groups));
    }
    return n->outputs[0].value;
}

static ipu_value *convert_conv_transpose(ipu_onnx_node *n) {
    ipu_filter filter;
    if (!ipu_onnx_read_filter(n, n->in[1], &filter))
        return NULL;
    size_t rank = (size_t)filter.rank;
    int64_t extra[IPU_MAX_RANK];
    ipu_onnx_fill_ints(n, "output_padding", IPU_ONNX_NO_INPUT, rank, 0, extra);
    ipu_onnx_ints wanted = ipu_onnx_read_ints(n, "output_shape", IPU_ONNX_NO_INPUT);
    if (wanted.count && wanted.count != rank && wanted.count != rank + IPU_ONNX_FIRST_SPACE_AXIS)
        return ipu_onnx_invalid(n, "'output_shape' has %zu values, but needs %zu", wanted.count, rank);
    ipu_same_padding same = ipu_onnx_same_padding(n);
    if (wanted.count && n->scope->importer->is_forward) /* PopART crops an odd element at the other end */
        same = same == IPU_SAME_UPPER ? IPU_SAME_LOWER : IPU_SAME_UPPER;
    const ipu_attr attrs[] = {
        IPU_FILTER_ATTRS(&filter), IPU_INT("same_padding", same),
        IPU_INT("groups", ipu_onnx_int(n, "group", 1)), IPU_INTS("output_padding", rank, extra),
        IPU_INTS("output_shape", rank, wanted.count ? wanted.items + wanted.count - rank : NULL)};
    return ipu_onnx_add_bias(
        n, n->in[2],
        ipu_emit(n->g, &ipu_op_conv_transpose, 2, n->in, IPU_COUNT(attrs) - !wanted.count, attrs));
}

static ipu_value *pool(const ipu_onnx_node *n, const ipu_op *op, ipu_value *x, const ipu_filter *filter) {
    int64_t ceil_mode = ipu_onnx_int(n, "ceil_mode", 0);
    int64_t count_include_pad = ipu_onnx_int(n, "count_include_pad", 0);
    const ipu_attr attrs[] = {IPU_INTS("taps", filter->rank, filter->taps), WINDOW_ATTRS(n, filter),
                              IPU_INTS("ceil_mode", 1, &ceil_mode),
                              IPU_INTS("count_include_pad", 1, &count_include_pad)};
    return ipu_emit(n->g, op, IPU_INPUTS(x), IPU_COUNT(attrs) - (op == &ipu_op_max_pool), attrs);
}

static ipu_value *convert_pool(ipu_onnx_node *n) {
    ipu_filter filter;
    if (!ipu_onnx_read_filter(n, NULL, &filter))
        return NULL;
    ipu_value *y = pool(n, n->converter->op, n->in[0], &filter);
    if (n->converter->op == &ipu_op_max_pool && ipu_onnx_wants(n, 1))
        n->outputs[1] = (ipu_onnx_binding){.value = ipu_onnx_pool_indices(n, &filter, y), .dtype = IPU_INT64};
    return y;
}

static ipu_value *convert_lp_pool(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    ipu_filter filter;
    ipu_onnx_layout layout;
    double p = (double)ipu_onnx_int(n, "p", 2);
    if (p < 1)
        return ipu_onnx_invalid(n, "attribute 'p' must be at least 1");
    if (!ipu_onnx_read_filter(n, NULL, &filter))
        return NULL;
    const ipu_value *like = pool(n, &ipu_op_average_pool, n->in[0], &filter); /* for its shape alone */
    if (!like || !ipu_onnx_lay_windows(n, &filter, &n->in[0]->type, &like->type, &layout))
        return NULL;
    filter = layout.filter;
    for (int a = 0; a < filter.rank; a++) { /* room for the windows that `ceil_mode` adds */
        int axis = IPU_ONNX_FIRST_SPACE_AXIS + a;
        int64_t end = (like->type.dims[axis] - 1) * filter.strides[a] + ipu_filter_span(&filter, a);
        filter.after[a] = ipu_max64(end - filter.before[a] - layout.image.dims[axis], 0);
    }
    ipu_value *powers = ipu_with_scalar(g, IPU_POW, ipu_unary(g, IPU_ABS, ipu_widen(g, n->in[0])), p);
    ipu_value *sums = ipu_pool(g, IPU_REDUCE_SUM, powers, &filter, 1);
    return ipu_cast(g, ipu_with_scalar(g, IPU_POW, sums, 1 / p), like->type.dtype);
}

const ipu_onnx_converter ipu_onnx_windows[] = {
    {"AveragePool", convert_pool, 1, 1, IPU_ONNX_WINDOW_ATTRIBUTES "ceil_mode count_include_pad",
     .op = &ipu_op_average_pool},
    {"Conv", convert_conv, 2, 3, .attributes = IPU_ONNX_WINDOW_ATTRIBUTES "group"},
    {"ConvTranspose", convert_conv_transpose, 2, 3,
     .attributes = IPU_ONNX_WINDOW_ATTRIBUTES "group output_padding output_shape"},
    {"LpPool", convert_lp_pool, 1, 1, .attributes = IPU_ONNX_WINDOW_ATTRIBUTES "ceil_mode p"},
    {"MaxPool", convert_pool, 1, 1, IPU_ONNX_WINDOW_ATTRIBUTES "ceil_mode storage_order",
     .op = &ipu_op_max_pool},
    {0},
};
