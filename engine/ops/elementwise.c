/* One op for each opcode, and `map`, which is several of them fused. */
#include "engine/ir/opcodes.h"
#include "engine/ops/backward.h"

static ipu_status *check_dtype(const ipu_node *node, const ipu_value *x) {
    ipu_opcode opcode = node->op->opcode;
    bool is_float = ipu_dtype_is_float(x->type.dtype);
    bool is_bool = x->type.dtype == IPU_BOOL;
    const char *wanted = NULL;
    if (opcode != IPU_WHERE)
        IPU_TRY(ipu_refuse_float8(x));
    if (opcode >= IPU_EQUAL)
        return NULL;
    if (opcode >= IPU_SHIFT_LEFT)
        wanted = is_float || is_bool ? "integers" : NULL;
    else if (opcode >= IPU_NOT)
        wanted = is_float ? "integers or bools" : NULL;
    else if (opcode >= IPU_FLOOR && opcode < IPU_ADD)
        wanted = is_float ? NULL : "floats";
    else
        wanted = is_bool ? "numbers" : NULL;
    return wanted ? ipu_error(IPU_INVALID, "%s takes %s, but %s is %s", node->op->name, wanted,
                              ipu_value_label(x).chars, ipu_type_label(&x->type).chars)
                  : NULL;
}

static ipu_status *shape(const ipu_node *node, ipu_type *out) {
    ipu_opcode opcode = node->op->opcode;
    const ipu_value *last = node->in[node->input_count - 1];
    IPU_TRY(check_dtype(node, last));
    *out = node->in[0]->type;
    for (size_t i = 0; i < node->input_count; i++) {
        const ipu_value *x = node->in[i];
        ipu_dtype wanted = opcode == IPU_WHERE && i == 0 ? IPU_BOOL : last->type.dtype;
        if (x->type.dtype != wanted)
            return ipu_error(IPU_INVALID, "%s needs %s to be %s, but it is %s", node->op->name,
                             ipu_value_label(x).chars, ipu_dtype_name(wanted), ipu_dtype_name(x->type.dtype));
        IPU_TRY(ipu_type_broadcast(out, &x->type));
    }
    out->dtype = opcode >= IPU_EQUAL && opcode != IPU_WHERE ? IPU_BOOL : last->type.dtype;
    return NULL;
}

static ipu_status *cast_shape(const ipu_node *node, ipu_type *out) {
    int64_t dtype = ipu_node_int(node, "to", -1);
    if (dtype < 0 || dtype > IPU_FLOAT8_152)
        return ipu_error(IPU_INVALID, "cast needs a dtype in the attribute 'to'");
    *out = node->in[0]->type;
    out->dtype = (ipu_dtype)dtype;
    ipu_dtype from = node->in[0]->type.dtype;
    if (ipu_dtype_is_float8(out->dtype) && from != out->dtype && !ipu_dtype_is_float(from))
        return ipu_error(IPU_INVALID, "only a float can be cast to float8, but %s is %s",
                         ipu_value_label(node->in[0]).chars, ipu_dtype_name(from));
    if (from != out->dtype && !ipu_dtype_is_float(out->dtype))
        return ipu_refuse_float8(node->in[0]);
    return NULL;
}

static ipu_value *cast_expand(ipu_graph *g, const ipu_node *node) {
    (void)g;
    return node->in[0]->type.dtype == node->out[0]->type.dtype ? node->in[0] : NULL;
}

#define ARITY(code) ((code) == IPU_WHERE ? 3 : 1 + ((code) >= IPU_ADD && (code) != IPU_NOT))
#define IS_STEP(code)                                                                                        \
    (((code) >= IPU_SIGN && (code) <= IPU_ROUND) || ((code) >= IPU_NOT && (code) < IPU_WHERE))
#define OP(code, op_name)                                                                                    \
    [code] = {.name = (op_name),                                                                             \
              .min_inputs = ARITY(code),                                                                     \
              .max_inputs = ARITY(code),                                                                     \
              .flags = IPU_OP_ELEMENTWISE,                                                                   \
              .shape = shape,                                                                                \
              .grad = IS_STEP(code) ? ipu_no_gradient : ipu_elementwise_gradient,                            \
              .opcode = (code)},

const ipu_op ipu_elementwise_ops[IPU_OPCODE_COUNT] = {[IPU_CAST] = {.name = "cast",
                                                                    .min_inputs = 1,
                                                                    .max_inputs = 1,
                                                                    .attrs = "to",
                                                                    .flags = IPU_OP_ELEMENTWISE,
                                                                    .shape = cast_shape,
                                                                    .expand = cast_expand,
                                                                    .grad = ipu_elementwise_gradient,
                                                                    .opcode = IPU_CAST},
                                                      IPU_FOR_EACH_OPCODE(OP)};

static ipu_status *map_shape(const ipu_node *node, ipu_type *out) {
    *out = node->payload.type;
    for (size_t i = 0; i < node->input_count; i++)
        IPU_TRY(ipu_type_broadcast(out, &node->in[i]->type));
    return NULL;
}

const ipu_op ipu_op_map = {
    .name = "map", .max_inputs = IPU_MAX_EXPRESSION_INPUTS, .flags = IPU_OP_PAYLOAD, .shape = map_shape};

ipu_value *ipu_unary(ipu_graph *g, ipu_opcode opcode, ipu_value *x) {
    return ipu_emit(g, &ipu_elementwise_ops[opcode], IPU_INPUTS(x), IPU_NO_ATTRS);
}

ipu_value *ipu_binary(ipu_graph *g, ipu_opcode opcode, ipu_value *x, ipu_value *y) {
    return ipu_emit(g, &ipu_elementwise_ops[opcode], IPU_INPUTS(x, y), IPU_NO_ATTRS);
}

ipu_value *ipu_where(ipu_graph *g, ipu_value *condition, ipu_value *if_true, ipu_value *if_false) {
    return ipu_emit(g, &ipu_elementwise_ops[IPU_WHERE], IPU_INPUTS(condition, if_true, if_false),
                    IPU_NO_ATTRS);
}

ipu_value *ipu_cast(ipu_graph *g, ipu_value *x, ipu_dtype dtype) {
    if (!x || x->type.dtype == dtype)
        return x;
    return ipu_emit(g, &ipu_elementwise_ops[IPU_CAST], IPU_INPUTS(x), IPU_ATTRS(IPU_INT("to", dtype)));
}

ipu_value *ipu_add(ipu_graph *g, ipu_value *x, ipu_value *y) {
    return ipu_binary(g, IPU_ADD, x, y);
}

ipu_value *ipu_sub(ipu_graph *g, ipu_value *x, ipu_value *y) {
    return ipu_binary(g, IPU_SUB, x, y);
}

ipu_value *ipu_mul(ipu_graph *g, ipu_value *x, ipu_value *y) {
    return ipu_binary(g, IPU_MUL, x, y);
}

ipu_value *ipu_div(ipu_graph *g, ipu_value *x, ipu_value *y) {
    return ipu_binary(g, IPU_DIV, x, y);
}

static ipu_status *reinterpret_shape(const ipu_node *node, ipu_type *out_type) {
    *out_type = node->in[0]->type;
    out_type->dtype = (ipu_dtype)ipu_node_int(node, "to", IPU_UINT32);
    return NULL;
}

ipu_value *ipu_reinterpret(ipu_graph *g, ipu_value *x, ipu_dtype dtype) {
    static const ipu_op op = {.name = "reinterpret",
                              .min_inputs = 1,
                              .max_inputs = 1,
                              .attrs = "to",
                              .flags = IPU_OP_ELEMENTWISE,
                              .shape = reinterpret_shape,
                              .opcode = IPU_REINTERPRET};
    return ipu_emit(g, &op, IPU_INPUTS(x), IPU_ATTRS(IPU_INT("to", dtype)));
}
