/* Products, windows, views and lookups for the vendor's SDK. */
#include "base/arithmetic.h"
#include "engine/bridge/translator.h"

#include <math.h>
#include <string.h>

static ipu_vendor_tensor input(ipu_translator *t, const ipu_node *node, size_t index) {
    return ipu_vendor_read(t, node->in[index]);
}

static ipu_vendor_tensor one_int(ipu_translator *t, int64_t value) {
    return ipu_vendor_list(t, 1, &value);
}

static ipu_vendor_tensor same(ipu_translator *t, const ipu_node *node) {
    return input(t, node, 0);
}

/* Where a new value is kept is the SDK's choice. */
static ipu_vendor_tensor update(ipu_translator *t, const ipu_node *node) {
    return input(t, node, 1);
}

static ipu_vendor_tensor reshape(ipu_translator *t, const ipu_node *node) {
    return ipu_vendor_reshape(t, input(t, node, 0), &node->out[0]->type);
}

static ipu_vendor_tensor expanded(ipu_translator *t, ipu_vendor_tensor x, const ipu_type *type) {
    return IPU_VENDOR_NODE(t, "Expand", x, ipu_vendor_list(t, (size_t)type->rank, type->dims));
}

static ipu_vendor_tensor broadcast(ipu_translator *t, const ipu_node *node) {
    return expanded(t, input(t, node, 0), &node->out[0]->type);
}

static ipu_vendor_tensor transpose(ipu_translator *t, const ipu_node *node) {
    const ipu_attr *perm = ipu_node_attr(node, "perm");
    int rank = node->in[0]->type.rank;
    if (rank < 2)
        return input(t, node, 0);
    int64_t axes[IPU_MAX_RANK];
    for (int i = 0; i < rank; i++)
        axes[i] = perm ? (perm->ints[i] + rank) % rank : rank - 1 - i;
    ipu_vendor_tensor y = IPU_VENDOR_NODE(t, "Transpose", input(t, node, 0));
    ipu_vendor_attr(t, "perm", ipu_json_ints((size_t)rank, axes));
    return y;
}

static ipu_vendor_tensor gathered(ipu_translator *t, ipu_vendor_tensor x, ipu_vendor_tensor indices,
                                  int axis) {
    ipu_vendor_tensor y = IPU_VENDOR_NODE(t, "Gather", x, indices);
    ipu_vendor_attr(t, "axis", json_integer(axis));
    return y;
}

static ipu_vendor_tensor gather(ipu_translator *t, const ipu_node *node) {
    ipu_vendor_tensor table = input(t, node, 0);
    return gathered(t, table, input(t, node, 1), ipu_node_axis(node, node->in[0]->type.rank));
}

/* The SDK's slices have steps of 1 or -1. */
static ipu_vendor_tensor slice(ipu_translator *t, const ipu_node *node) {
    int axis = ipu_node_axis(node, node->in[0]->type.rank);
    int64_t count = node->out[0]->type.dims[axis];
    int64_t start = ipu_node_int(node, "start", 0);
    int64_t step = count == 1 ? 1 : ipu_node_int(node, "step", 1);
    start += start < 0 ? node->in[0]->type.dims[axis] : 0;
    ipu_vendor_tensor x = input(t, node, 0);
    if (step != 1 && step != -1) {
        int32_t *indices = IPU_NEW(&t->scratch, int32_t, count);
        for (int64_t i = 0; indices && i < count; i++)
            indices[i] = (int32_t)(start + i * step);
        return gathered(
            t, x,
            ipu_vendor_constant(t, &(ipu_type){IPU_INT32, 1, {count}}, &(ipu_contents){.data = indices}),
            axis);
    }
    int64_t end = start + count * step;
    return IPU_VENDOR_NODE(t, "Slice", x, one_int(t, start), one_int(t, end < 0 ? INT32_MIN : end),
                           one_int(t, axis), one_int(t, step));
}

static ipu_vendor_tensor joined(ipu_translator *t, size_t count, const ipu_vendor_tensor *parts, int axis) {
    ipu_vendor_tensor y = ipu_vendor_node(t, "Concat", count, parts);
    ipu_vendor_attr(t, "axis", json_integer(axis));
    return y;
}

static ipu_vendor_tensor concat(ipu_translator *t, const ipu_node *node) {
    ipu_vendor_tensor *parts = IPU_NEW(&t->scratch, ipu_vendor_tensor, node->input_count);
    size_t count = 0;
    for (size_t i = 0; parts && i < node->input_count; i++)
        if (ipu_type_elems(&node->in[i]->type))
            parts[count++] = input(t, node, i);
    return joined(t, count, parts, ipu_node_axis(node, node->out[0]->type.rank));
}

static ipu_vendor_tensor padded_by_joining(ipu_translator *t, ipu_vendor_tensor x, ipu_type type,
                                           const int64_t *pads, double value) {
    for (int axis = 0; axis < type.rank; axis++) {
        ipu_vendor_tensor parts[3];
        size_t count = 0;
        ipu_type margin = type;
        for (int side = 0; side < 2; side++) {
            margin.dims[axis] = pads[side * type.rank + axis];
            type.dims[axis] += margin.dims[axis];
            if (margin.dims[axis])
                parts[count++] = expanded(t, ipu_vendor_scalar(t, type.dtype, value), &margin);
            if (side == 0)
                parts[count++] = x;
        }
        x = count > 1 ? joined(t, count, parts, axis) : x;
    }
    return x;
}

/* `pads` has each axis's amount before, and then each one's after. PopXL cannot pad, and PopART reads only a
 * value that is float32. */
static ipu_vendor_tensor padded(ipu_translator *t, ipu_vendor_tensor x, const ipu_type *type,
                                const int64_t *pads, double value) {
    bool is_needed = false;
    for (int i = 0; i < 2 * type->rank; i++)
        is_needed |= pads[i] != 0;
    if (!is_needed || t->package->api == IPU_POPXL || type->dtype == IPU_BOOL ||
        (value != 0 && type->dtype != IPU_FLOAT32))
        return padded_by_joining(t, x, *type, pads, value);
    ipu_vendor_tensor amounts = ipu_vendor_list(t, 2 * (size_t)type->rank, pads);
    return value == 0 ? IPU_VENDOR_NODE(t, "Pad", x, amounts)
                      : IPU_VENDOR_NODE(t, "Pad", x, amounts, ipu_vendor_scalar(t, type->dtype, value));
}

static bool succeeds(ipu_translator *t, ipu_status *status) {
    if (t->error)
        ipu_status_free(status);
    else
        t->error = status;
    return !t->error;
}

static ipu_vendor_tensor pad(ipu_translator *t, const ipu_node *node) {
    const ipu_type *type = &node->in[0]->type;
    int64_t pads[2 * IPU_MAX_RANK] = {0};
    succeeds(t, ipu_node_ints(node, "before", (size_t)type->rank, 0, pads));
    succeeds(t, ipu_node_ints(node, "after", (size_t)type->rank, 0, pads + type->rank));
    return padded(t, input(t, node, 0), type, pads, ipu_node_real(node, "value", 0));
}

/* By now its table is a matrix, and its indices are a vector of rows. */
static ipu_vendor_tensor scatter(ipu_translator *t, const ipu_node *node) {
    static const char *const reductions[IPU_SCATTER_MIN + 1] = {
        [IPU_SCATTER_ADD] = "sum", [IPU_SCATTER_MAX] = "max", [IPU_SCATTER_MIN] = "min"};
    int64_t mode = ipu_node_int(node, "mode", 0);
    if (mode == IPU_SCATTER_MUL)
        ipu_vendor_refuse(t, "it needs a scatter that multiplies");
    if (mode != IPU_SCATTER_REPLACE)
        ipu_vendor_expect_popxl(t, "a scatter that combines its updates");
    const ipu_type *updates = &node->in[2]->type;
    ipu_vendor_tensor column =
        ipu_vendor_reshape(t, input(t, node, 1), &(ipu_type){IPU_INT32, 2, {updates->dims[0], 1}});
    ipu_vendor_tensor y = IPU_VENDOR_NODE(t, reductions[mode] ? "ScatterReduce" : "ScatterElements",
                                          input(t, node, 0), expanded(t, column, updates), input(t, node, 2));
    if (reductions[mode])
        ipu_vendor_attr(t, "reduction", json_string(reductions[mode]));
    return y;
}

static void tune(ipu_translator *t, const ipu_node *node) {
    const double sdk_proportion = 0.6;
    int ipu = t->site.ipu;
    double own = ipu >= 0 && ipu < IPU_MAX_OWN_PROPORTIONS ? t->options->own_proportions[ipu] : 0;
    double proportion =
        ipu_node_real(node, "memory_proportion", own > 0 ? own : t->options->memory_proportion);
    if (proportion != sdk_proportion)
        ipu_vendor_attr(t, "__available_memory", json_real(proportion));
    if (node->in[0]->type.dtype == IPU_FLOAT16)
        ipu_vendor_attr(
            t, "__partials_type",
            json_string(ipu_node_int(node, "half_partials", t->options->half_partials) ? "half" : "float"));
}

static ipu_vendor_tensor matmul(ipu_translator *t, const ipu_node *node) {
    if (!ipu_dtype_is_float(node->in[0]->type.dtype))
        ipu_vendor_refuse(t, "it needs a product of %s", ipu_dtype_name(node->in[0]->type.dtype));
    ipu_vendor_tensor left = input(t, node, 0);
    ipu_vendor_tensor y = IPU_VENDOR_NODE(t, "MatMul", left, input(t, node, 1));
    tune(t, node);
    return y;
}

static void describe_window(ipu_translator *t, const ipu_filter *filter, bool is_padded) {
    size_t rank = (size_t)filter->rank;
    int64_t pads[2 * IPU_MAX_RANK] = {0};
    for (size_t i = 0; is_padded && i < rank; i++) {
        pads[i] = filter->before[i];
        pads[rank + i] = filter->after[i];
    }
    ipu_vendor_attr(t, "kernel_shape", ipu_json_ints(rank, filter->taps));
    ipu_vendor_attr(t, "strides", ipu_json_ints(rank, filter->strides));
    ipu_vendor_attr(t, "pads", ipu_json_ints(2 * rank, pads));
}

static ipu_vendor_tensor conv(ipu_translator *t, const ipu_node *node) {
    ipu_filter filter;
    if (!succeeds(t, ipu_node_filter(node, &filter)))
        return 0;
    ipu_vendor_tensor x = input(t, node, 0);
    ipu_vendor_tensor y = IPU_VENDOR_NODE(t, "Conv", x, input(t, node, 1));
    describe_window(t, &filter, true);
    ipu_vendor_attr(t, "dilations", ipu_json_ints((size_t)filter.rank, filter.dilations));
    ipu_vendor_attr(t, "group", json_integer(ipu_node_int(node, "groups", 1)));
    tune(t, node);
    return y;
}

/* The SDK pools [batch, channels, space...]. */
static ipu_type as_images(const ipu_type *type, int space_rank) {
    if (type->rank == space_rank + 2)
        return *type;
    ipu_type images = {type->dtype, space_rank + 2, {1, 1}};
    int first = type->rank - space_rank;
    for (int axis = 0; axis < first; axis++)
        images.dims[1] *= type->dims[axis];
    memcpy(images.dims + 2, type->dims + first, (size_t)space_rank * sizeof *images.dims);
    return images;
}

static ipu_vendor_tensor pool(ipu_translator *t, const ipu_node *node) {
    ipu_filter filter;
    if (!succeeds(t, ipu_node_filter(node, &filter)))
        return 0;
    bool is_max = ipu_node_int(node, "reduction", 0) == IPU_REDUCE_MAX;
    bool pads_itself = is_max; /* the SDK's average leaves padding out of its count */
    double factor = ipu_node_real(node, "scale", 1);
    ipu_type images = as_images(&node->in[0]->type, filter.rank);
    int64_t pads[2 * IPU_MAX_RANK] = {0};
    for (int i = 0; i < filter.rank; i++) {
        factor *= is_max ? 1 : (double)filter.taps[i];
        pads[2 + i] = filter.before[i];
        pads[images.rank + 2 + i] = filter.after[i];
        pads_itself &= ipu_max64(filter.before[i], filter.after[i]) < filter.taps[i];
    }
    bool is_reshaped = images.rank != node->in[0]->type.rank;
    ipu_vendor_tensor y = is_reshaped ? ipu_vendor_reshape(t, input(t, node, 0), &images) : input(t, node, 0);
    if (!pads_itself)
        y = padded(t, y, &images, pads, is_max ? -INFINITY : 0);
    y = IPU_VENDOR_NODE(t, is_max ? "MaxPool" : "AveragePool", y);
    describe_window(t, &filter, pads_itself);
    if (fabs(factor - 1) > 1e-12)
        y = IPU_VENDOR_NODE(t, "Mul", y, ipu_vendor_scalar(t, images.dtype, factor));
    return is_reshaped ? ipu_vendor_reshape(t, y, &node->out[0]->type) : y;
}

static ipu_vendor_tensor relu(ipu_translator *t, const ipu_node *node) {
    return IPU_VENDOR_NODE(t, "Relu", input(t, node, 0));
}

static ipu_vendor_tensor gelu(ipu_translator *t, const ipu_node *node) {
    return IPU_VENDOR_NODE(t, ipu_node_int(node, "approximate", 0) ? "Gelu" : "GeluErf", input(t, node, 0));
}

static ipu_vendor_tensor softmax(ipu_translator *t, const ipu_node *node) {
    ipu_vendor_tensor y = IPU_VENDOR_NODE(t, "Softmax", input(t, node, 0));
    ipu_vendor_attr(t, "axis", json_integer(node->in[0]->type.rank - 1));
    return y;
}

static ipu_vendor_tensor top_k(ipu_translator *t, const ipu_node *node) {
    int rank = node->in[0]->type.rank;
    int64_t axis = (ipu_node_int(node, "axis", -1) + rank) % rank;
    ipu_vendor_tensor values =
        IPU_VENDOR_NODE(t, "TopK", input(t, node, 0), one_int(t, node->out[0]->type.dims[axis]));
    ipu_vendor_tensor positions = ipu_vendor_result(t);
    ipu_vendor_attr(t, "axis", json_integer(axis));
    ipu_vendor_attr(t, "largest", json_integer(!ipu_node_int(node, "smallest", 0)));
    ipu_vendor_bind(t, node->out[1], ipu_vendor_cast(t, positions, IPU_INT32));
    return values;
}

/* Opset 11 flattens all the axes from the given one on, so only the last means the same there. */
static bool is_along_last_axis(const ipu_node *node) {
    const ipu_attr *axes = ipu_node_attr(node, "axes");
    int rank = node->in[0]->type.rank;
    return rank > 1 && (!axes || (axes->count == 1 && (axes->ints[0] == -1 || axes->ints[0] == rank - 1)));
}

typedef struct rule {
    const char *op;
    ipu_vendor_tensor (*translate)(ipu_translator *t, const ipu_node *node);
    unsigned whole_apis; /* for which a composite is not expanded */
} rule;

static const rule rules[] = {
    {"broadcast", broadcast, 0},
    {"concat", concat, 0},
    {"conv", conv, IPU_POPART | IPU_POPXL},
    {"duplicate", same, 0},
    {"gather", gather, 0},
    {"gelu", gelu, IPU_POPXL},
    {"matmul", matmul, IPU_POPART | IPU_POPXL},
    {"pad", pad, 0},
    {"pool", pool, 0},
    {"relu", relu, IPU_POPART | IPU_POPXL},
    {"reshape", reshape, 0},
    {"scatter", scatter, 0},
    {"slice", slice, 0},
    {"softmax", softmax, IPU_POPART | IPU_POPXL},
    {"spread", same, 0},
    {"top_k", top_k, IPU_POPART | IPU_POPXL},
    {"transpose", transpose, 0},
    {"update", update, 0},
};

static const rule *rule_for(const ipu_node *node) {
    for (size_t i = 0; i < IPU_COUNT(rules); i++)
        if (strcmp(rules[i].op, node->op->name) == 0)
            return &rules[i];
    return NULL;
}

bool ipu_vendor_has_whole(const ipu_node *node, ipu_vendor_api api) {
    const rule *found = rule_for(node);
    if (!found || !(found->whole_apis & api) || node->out[0]->is_static ||
        !ipu_type_elems(&node->in[0]->type) || !ipu_type_elems(&node->out[0]->type))
        return false;
    if (found->translate == relu)
        return ipu_dtype_is_float(node->in[0]->type.dtype);
    return found->translate != softmax || is_along_last_axis(node);
}

void ipu_translate_op(ipu_translator *t, const ipu_node *node) {
    const rule *found = rule_for(node);
    if (found)
        ipu_vendor_bind(t, node->out[0], found->translate(t, node));
    else
        ipu_vendor_refuse(t, "it needs '%s', which has no equivalent there", node->op->name);
}
