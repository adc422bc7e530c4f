/* What PopART refuses in a node, in the words that its programs expect. Other faults get the converters' own
 * messages. */
#include "base/arithmetic.h"
#include "engine/onnx/convert.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

/* Text that lasts as long as the import. */
static const char *text(const ipu_onnx_node *n, const char *format, ...) IPU_PRINTF(2, 3);
static const char *text(const ipu_onnx_node *n, const char *format, ...) {
    va_list args;
    va_start(args, format);
    ipu_text made = {0};
    ipu_text_append_v(&made, format, args);
    va_end(args);
    const char *result = made.failed ? NULL : ipu_arena_string(&n->scope->importer->scratch, made.chars);
    ipu_text_release(&made);
    return result ? result : "";
}

/* For a message that programs match from its start, so that our name for the op cannot come first. */
static void refuse(const ipu_onnx_node *n, const char *message) {
    ipu_onnx_refuse_verbatim(n, ipu_error(IPU_INVALID, "%s", message));
}

static const char *numbers(const ipu_onnx_node *n, size_t count, const int64_t *items,
                           const char *separator) {
    const char *list = "";
    for (size_t i = 0; i < count && i <= IPU_MAX_RANK; i++)
        list = text(n, "%s%s%" PRId64, list, i ? separator : "", items[i]);
    return text(n, "[%s]", list);
}

static const char *shape_of(const ipu_onnx_node *n, size_t input, const char *separator) {
    return numbers(n, (size_t)n->in[input]->type.rank, n->in[input]->type.dims, separator);
}

static const char *dtype_of(const ipu_onnx_node *n, size_t input) {
    ipu_dtype dtype = n->inputs[input].dtype;
    if (dtype == IPU_FLOAT32 || dtype == IPU_FLOAT64)
        return dtype == IPU_FLOAT32 ? "FLOAT" : "DOUBLE";
    const char *ours = ipu_dtype_name(dtype);
    char *name = ipu_onnx_alloc(n, strlen(ours) + 1, 1);
    for (size_t i = 0; name && ours[i]; i++)
        name[i] = (char)toupper((unsigned char)ours[i]);
    return name ? name : "";
}

/* `first` is the op's version until the opset `later` replaced it. */
static const char *op_label(const ipu_onnx_node *n, int first, int later) {
    const ipu_pb_node *node = n->proto;
    return text(n, "Op(ai.onnx.%s:%d, inputs=[%s, %s], outputs=[%s])", node->op_type,
                n->opset < later ? first : later, node->input[0], node->input[1], node->output[0]);
}

static bool is_scaled_half(const ipu_value *x, const ipu_value *factor) {
    return x->type.dtype == IPU_FLOAT16 && factor->type.dtype == IPU_FLOAT32 &&
           ipu_type_elems(&factor->type) == 1;
}

bool ipu_onnx_is_mixed_product(const ipu_onnx_node *n) {
    return n->scope->importer->is_forward && n->converter->opcode == IPU_MUL &&
           (is_scaled_half(n->in[0], n->in[1]) || is_scaled_half(n->in[1], n->in[0]));
}

static void check_arithmetic(const ipu_onnx_node *n) {
    ipu_type type = n->in[0]->type;
    ipu_status *status =
        ipu_onnx_find_attribute(n, "axis") ? NULL : ipu_type_broadcast(&type, &n->in[1]->type);
    if (status)
        ipu_onnx_invalid(n, "np broadcasting failed on '%s', frames %s and %s are not aligned",
                         op_label(n, 6, 7), shape_of(n, 0, ", "), shape_of(n, 1, ", "));
    else if (type.dtype != n->in[1]->type.dtype && !ipu_onnx_is_mixed_product(n))
        ipu_onnx_invalid(n, "np broadcasting failed on %s, incompatible types %s and %s (shapes %s and %s)",
                         op_label(n, 6, 7), dtype_of(n, 0), dtype_of(n, 1), shape_of(n, 0, " "),
                         shape_of(n, 1, " "));
    ipu_status_free(status);
}

static void check_matmul(const ipu_onnx_node *n) {
    const ipu_type *left = &n->in[0]->type;
    const ipu_type *right = &n->in[1]->type;
    char *const *names = n->proto->input;
    if (left->rank == 0 || right->rank == 0)
        refuse(n, text(n, "%s doesn't support scalar tensor %s as the %s input", op_label(n, 1, 9),
                       names[left->rank > 0], left->rank ? "rhs" : "lhs"));
    else if (left->dims[left->rank - 1] != right->dims[ipu_max64(right->rank - 2, 0)])
        refuse(n, text(n, "%s contracting dimensions unequal: lhs '%s' %s, rhs '%s' %s", op_label(n, 1, 9),
                       names[0], shape_of(n, 0, " "), names[1], shape_of(n, 1, " ")));
}

static void check_reduction(const ipu_onnx_node *n) {
    int rank = n->in[0]->type.rank;
    ipu_onnx_ints axes = ipu_onnx_read_ints(n, "axes", IPU_ONNX_NO_INPUT);
    for (size_t i = 0; i < axes.count; i++)
        if (axes.items[i] < -rank || axes.items[i] >= rank)
            refuse(n, text(n, "Axis %" PRId64 " is out of acceptable range [%d, %d]", axes.items[i], -rank,
                           rank - 1));
}

static void check_transpose(const ipu_onnx_node *n) {
    int rank = n->in[0]->type.rank;
    ipu_onnx_ints perm = ipu_onnx_read_ints(n, "perm", IPU_ONNX_NO_INPUT);
    if (perm.count && perm.count != (size_t)rank)
        refuse(n, text(n,
                       "Rank of permutation tensor %s, rank %zu must be equal to rank of input tensor, shape "
                       "%s, rank %d.",
                       numbers(n, perm.count, perm.items, " "), perm.count, shape_of(n, 0, " "), rank));
}

static void check_tile(const ipu_onnx_node *n) {
    const char *name = n->proto->input[1];
    if (!n->in[1]->is_static)
        ipu_onnx_invalid(n, "The 'Repeats' Tensor `%s' must be of type Constant", name);
    ipu_onnx_ints repeats = ipu_onnx_read_ints(n, "repeats", 1);
    if (repeats.count != (size_t)n->in[0]->type.rank)
        ipu_onnx_invalid(n, "'%s' should have one element for each dimension of the data tensor", name);
    for (size_t i = 0; i < repeats.count; i++)
        if (repeats.items[i] < 0)
            ipu_onnx_invalid(n, "'%s' has %" PRId64 ". Values must be non-negative in each shape dimension",
                             name, repeats.items[i]);
}

static void check_expand(const ipu_onnx_node *n) {
    const ipu_type *type = &n->in[0]->type;
    ipu_onnx_ints shape = ipu_onnx_read_ints(n, "shape", 1);
    for (size_t back = 1; back <= shape.count && back <= (size_t)type->rank; back++) {
        int64_t from = type->dims[(size_t)type->rank - back];
        int64_t to = shape.items[shape.count - back];
        if (from != to && from != 1 && to != 1)
            ipu_onnx_invalid(n,
                             "%s does not expand to %s: corresponding dimensions must have the same value or "
                             "one of them must be 1",
                             shape_of(n, 0, " "), numbers(n, shape.count, shape.items, " "));
    }
}

static void check_slice(const ipu_onnx_node *n) {
    static const char *const roles[] = {"data", "starts", "ends", "axes", "steps"};
    for (size_t i = 1; i < n->input_count && i < IPU_COUNT(roles); i++)
        if (n->in[i] && !n->in[i]->is_static)
            refuse(n, text(n,
                           "Need the value of the ai.onnx.Slice:%d input '%s' to determine the output shape, "
                           "but was "
                           "unable because [Tensor::getDataViaGraphTraversal] Could not work out tensor data "
                           "for %s.",
                           n->opset < 11 ? 10 : 11, roles[i], n->proto->input[i]));
}

static void check_resize(const ipu_onnx_node *n) {
    if (n->in[2] && n->in[3] && ipu_type_elems(&n->in[2]->type) && ipu_type_elems(&n->in[3]->type))
        refuse(n, "Resize op has inputs for `sizes` and `scales`. Only one of these tensors should be "
                  "present. If `sizes` "
                  "is needed, please pass an empty string as the name of `scales` in the input list "
                  "( resize([X, roi, '', sizes]) ). If the proto is not generated from the PopART Builder, "
                  "please confirm "
                  "that only one of the two tensors shall have data.");
}

static void check_reshape(const ipu_onnx_node *n) {
    ipu_onnx_ints shape = ipu_onnx_read_ints(n, "shape", 1);
    size_t unknown = 0;
    for (size_t i = 0; i < shape.count; i++)
        unknown += shape.items[i] == -1;
    if (unknown > 1)
        ipu_onnx_invalid(n, "shape input to ReshapeOp can only use -1 to specify one unknown dimension");
}

static void check_variadic(const ipu_onnx_node *n) {
    enum {
        BROADCAST_OPSET = 8
    };
    for (size_t i = 1; i < n->input_count && n->opset < BROADCAST_OPSET; i++)
        if (!ipu_type_equal(&n->in[i]->type, &n->in[0]->type))
            ipu_onnx_invalid(n, "Inputs to ai.onnx.%s:6 do not all the same type & shape", n->proto->op_type);
}

static void check_clip(const ipu_onnx_node *n) {
    for (size_t i = 1; i < n->input_count; i++) {
        const ipu_value *limit = n->in[i];
        if (limit && !limit->is_static && limit->producer && limit->producer->op != &ipu_op_variable)
            refuse(n, text(n,
                           "Op %s(ai.onnx.Clip:11), inputs=[%s] currently only supports constant min/max "
                           "parameters. Input '%s' (%s) has no data.",
                           n->proto->name, n->proto->input[0], i == 1 ? "min" : "max", n->proto->input[i]));
    }
}

static void check_average_pool(const ipu_onnx_node *n) {
    if (ipu_onnx_int(n, "count_include_pad", 0))
        refuse(n, text(n, "`count_include_pad` is not supported by PopART, but %s has it",
                       ipu_origin_label(n->g->module->site.origin).chars));
}

static void check_max_pool(const ipu_onnx_node *n) {
    ipu_onnx_ints dilations = ipu_onnx_read_ints(n, "dilations", IPU_ONNX_NO_INPUT);
    for (size_t i = 0; i < dilations.count; i++)
        if (dilations.items[i] != 1)
            ipu_onnx_invalid(n, "Dilations of value other than 1 are currently not supported.");
}

static void check_labels(const ipu_onnx_node *n) {
    const ipu_type *probabilities = &n->in[0]->type;
    const ipu_type *labels = &n->in[1]->type;
    size_t rank = (size_t)ipu_max64(probabilities->rank - 1, 0);
    if ((size_t)labels->rank != rank ||
        memcmp(labels->dims, probabilities->dims, rank * sizeof(int64_t)) != 0)
        refuse(
            n,
            text(n,
                 "The label tensor (%-8s%s) must have shape %s to match all but the final dimension of the "
                 "probabilities tensor (%-8s%s) in %s",
                 dtype_of(n, 1), shape_of(n, 1, " "), numbers(n, rank, probabilities->dims, " "),
                 dtype_of(n, 0), shape_of(n, 0, " "), ipu_origin_label(n->g->module->site.origin).chars));
}

static const struct {
    const char *op_types;
    void (*check)(const ipu_onnx_node *n);
} rules[] = {
    {"Add Div Mul Sub", check_arithmetic},
    {"AveragePool", check_average_pool},
    {"Clip", check_clip},
    {"Expand", check_expand},
    {"MatMul", check_matmul},
    {"Max Mean Min Sum", check_variadic},
    {"MaxPool", check_max_pool},
    {"Nll", check_labels},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMedian ReduceMin ReduceProd "
     "ReduceSum ReduceSumSquare",
     check_reduction},
    {"Reshape", check_reshape},
    {"Resize", check_resize},
    {"Slice", check_slice},
    {"Tile", check_tile},
    {"Transpose", check_transpose},
};

void ipu_onnx_check_as_popart(const ipu_onnx_node *n) {
    for (size_t i = 0; i < IPU_COUNT(rules); i++)
        if (ipu_onnx_find_word(rules[i].op_types, n->proto->op_type) >= 0)
            rules[i].check(n);
}

void ipu_onnx_refuse_attribute(const ipu_onnx_node *n, const char *name) {
    if (n->scope->importer->is_forward && !strcmp(name, "sparse_value"))
        refuse(n, "The Constant op attribute 'sparse_value' is not supported.");
    else
        ipu_onnx_unsupported(n, "attribute '%s' is not supported", name);
}
