/* Elementwise ops and reductions for the vendor's SDK. */
#include "engine/bridge/translator.h"

#include <math.h>

enum {
    BOTH = IPU_POPART | IPU_POPXL
};

static const struct {
    const char *op;
    unsigned apis;
} elementwise[IPU_OPCODE_COUNT] = {
    [IPU_NEG] = {"Neg", BOTH},         [IPU_ABS] = {"Abs", BOTH},
    [IPU_SIGN] = {"Sign", BOTH},       [IPU_FLOOR] = {"Floor", IPU_POPART},
    [IPU_CEIL] = {"Ceil", BOTH},       [IPU_ROUND] = {"Round", IPU_POPART},
    [IPU_SQRT] = {"Sqrt", BOTH},       [IPU_EXP] = {"Exp", BOTH},
    [IPU_LOG] = {"Log", BOTH},         [IPU_TANH] = {"Tanh", BOTH},
    [IPU_ERF] = {"Erf", IPU_POPART},   [IPU_SIGMOID] = {"Sigmoid", IPU_POPART},
    [IPU_SIN] = {"Sin", BOTH},         [IPU_COS] = {"Cos", BOTH},
    [IPU_TAN] = {"Tan", IPU_POPART},   [IPU_ASIN] = {"Asin", IPU_POPART},
    [IPU_ACOS] = {"Acos", IPU_POPART}, [IPU_ATAN] = {"Atan", IPU_POPART},
    [IPU_ADD] = {"Add", BOTH},         [IPU_SUB] = {"Sub", BOTH},
    [IPU_MUL] = {"Mul", BOTH},         [IPU_DIV] = {"Div", BOTH},
    [IPU_FMOD] = {"Fmod", BOTH},       [IPU_POW] = {"Pow", BOTH},
    [IPU_MAXIMUM] = {"Max", BOTH},     [IPU_MINIMUM] = {"Min", IPU_POPART},
    [IPU_NOT] = {"Not", BOTH},         [IPU_AND] = {"And", BOTH},
    [IPU_OR] = {"Or", BOTH},           [IPU_EQUAL] = {"Equal", BOTH},
    [IPU_LESS] = {"Less", BOTH},       [IPU_WHERE] = {"Where", BOTH},
};

static bool is_arithmetic(const ipu_node *node) {
    return node->op == &ipu_op_reduce || (node->op->flags & IPU_OP_ELEMENTWISE);
}

static bool is_one_formula(const ipu_value *value, const ipu_node *reader) {
    const ipu_node *producer = value->producer;
    return producer && is_arithmetic(producer) && producer->site.origin == reader->site.origin;
}

void ipu_mark_formulas(ipu_translator *t, const ipu_graph *graph) {
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const ipu_node *node = graph->nodes.items[n];
        for (size_t i = 0; is_arithmetic(node) && i < node->input_count; i++)
            if (is_one_formula(node->in[i], node))
                t->is_in_formula[node->in[i]->id] = t->is_in_formula[node->out[0]->id] = true;
    }
}

static bool is_logical(ipu_opcode opcode) {
    return opcode == IPU_NOT || opcode == IPU_AND || opcode == IPU_OR;
}

/* The SDK's arithmetic on integers has 32 bits. */
static ipu_dtype working_dtype(const ipu_translator *t, const ipu_node *node, ipu_dtype dtype) {
    if (dtype == IPU_FLOAT16)
        return t->is_in_formula[node->out[0]->id] ? IPU_FLOAT32 : dtype;
    if (dtype == IPU_BOOL && (is_logical(node->op->opcode) || node->op->opcode == IPU_EQUAL))
        return dtype;
    return ipu_dtype_bytes(dtype) < 4 ? IPU_INT32 : dtype;
}

static ipu_vendor_tensor read_as(ipu_translator *t, const ipu_node *node, size_t input, ipu_dtype dtype) {
    const ipu_value *value = node->in[input];
    if (value->type.dtype == dtype)
        return ipu_vendor_read(t, value);
    if (dtype == IPU_FLOAT32 && t->wide_tensors[value->id] && is_one_formula(value, node))
        return t->wide_tensors[value->id];
    if (value->type.rank == 0 && value->contents && value->contents->is_splat &&
        value->type.dtype == IPU_FLOAT16 && dtype == IPU_FLOAT32)
        return ipu_vendor_scalar(t, dtype, value->contents->splat);
    return ipu_vendor_cast(t, ipu_vendor_read(t, value), dtype);
}

static void bind_as(ipu_translator *t, const ipu_value *value, ipu_vendor_tensor tensor, ipu_dtype dtype) {
    if (value->type.dtype == IPU_FLOAT16 && dtype == IPU_FLOAT32)
        t->wide_tensors[value->id] = tensor;
    else
        ipu_vendor_bind(t, value,
                        dtype == value->type.dtype ? tensor : ipu_vendor_cast(t, tensor, value->type.dtype));
}

static void translate_elementwise(ipu_translator *t, const ipu_node *node) {
    ipu_opcode opcode = node->op->opcode;
    if (opcode >= IPU_POSITION) {
        ipu_vendor_refuse(t, opcode == IPU_REINTERPRET ? "the SDK cannot reinterpret bits"
                                                       : "the SDK would not give the same random numbers");
        return;
    }
    ipu_dtype given = node->in[node->input_count - 1]->type.dtype;
    if (is_logical(opcode) && given != IPU_BOOL) {
        ipu_vendor_refuse(t, "it needs '%s' on the bits of integers", node->op->name);
        return;
    }
    if (!(elementwise[opcode].apis & t->package->api)) {
        ipu_vendor_refuse(t, "it needs '%s', which has no equivalent there", node->op->name);
        return;
    }
    ipu_dtype dtype = working_dtype(t, node, given);
    ipu_vendor_tensor inputs[3];
    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = read_as(t, node, i, opcode == IPU_WHERE && i == 0 ? IPU_BOOL : dtype);
    bind_as(t, node->out[0], ipu_vendor_node(t, elementwise[opcode].op, node->input_count, inputs),
            opcode == IPU_EQUAL || opcode == IPU_LESS ? IPU_BOOL : dtype);
}

static void translate_reduction(ipu_translator *t, const ipu_node *node) {
    static const char *const ops[] = {[IPU_REDUCE_SUM] = "ReduceSum",
                                      [IPU_REDUCE_PROD] = "ReduceProd",
                                      [IPU_REDUCE_MAX] = "ReduceMax",
                                      [IPU_REDUCE_MIN] = "ReduceMin"};
    const ipu_type *type = &node->in[0]->type;
    int64_t axes[IPU_MAX_RANK];
    size_t axis_count = 0;
    double terms = 1;
    for (int axis = 0; axis < type->rank; axis++) {
        if (node->out[0]->type.dims[axis] != type->dims[axis]) {
            axes[axis_count++] = axis;
            terms *= (double)type->dims[axis];
        }
    }
    int64_t reduction = ipu_node_int(node, "reduction", 0);
    double scale = ipu_node_real(node, "scale", 1);
    bool is_mean = reduction == IPU_REDUCE_SUM && fabs(scale * terms - 1) < 1e-12 && terms > 1;
    t->is_in_formula[node->out[0]->id] |= scale != 1; /* the sum alone could overflow float16 */
    ipu_dtype dtype = working_dtype(t, node, type->dtype);
    ipu_vendor_tensor y = read_as(t, node, 0, dtype);
    if (axis_count) { /* without axes, ONNX would take them all */
        y = IPU_VENDOR_NODE(t, is_mean ? "ReduceMean" : ops[reduction], y);
        ipu_vendor_attr(t, "axes", ipu_json_ints(axis_count, axes));
    }
    if (scale != 1 && !is_mean)
        y = IPU_VENDOR_NODE(t, "Mul", y, ipu_vendor_scalar(t, dtype, scale));
    bind_as(t, node->out[0], y, dtype);
}

static void translate_cast(ipu_translator *t, const ipu_node *node) {
    const ipu_value *y = node->out[0];
    if (ipu_dtype_is_float8(y->type.dtype))
        ipu_vendor_refuse(t, "float8 is not translated");
    ipu_vendor_bind(t, y, read_as(t, node, 0, y->type.dtype));
}

bool ipu_translate_arithmetic(ipu_translator *t, const ipu_node *node) {
    if (!is_arithmetic(node))
        return false;
    if (node->op == &ipu_op_reduce)
        translate_reduction(t, node);
    else if (node->op->opcode == IPU_CAST)
        translate_cast(t, node);
    else
        translate_elementwise(t, node);
    return true;
}
