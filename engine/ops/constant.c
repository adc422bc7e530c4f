#include "base/arithmetic.h"
#include "engine/ops/primitives.h"

#include <ipusim/model.h>

static ipu_status *shape(const ipu_node *node, ipu_type *out) {
    *out = node->payload.type;
    return NULL;
}

const ipu_op ipu_op_constant = {.name = "constant", .flags = IPU_OP_PAYLOAD, .shape = shape};

ipu_value *ipu_constant_sharing(ipu_graph *g, const ipu_type *type, const ipu_contents *contents) {
    ipu_payload payload = {.contents = contents, .type = *type};
    return ipu_node_result(ipu_emit_node(g, &ipu_op_constant, 0, NULL, IPU_NO_ATTRS, &payload));
}

static ipu_value *emit(ipu_graph *g, const ipu_type *type, ipu_contents contents) {
    return g ? ipu_constant_sharing(g, type, ipu_arena_copy(&g->module->arena, &contents, 1, sizeof contents))
             : NULL;
}

ipu_value *ipu_constant_borrowed(ipu_graph *g, const ipu_type *type, const void *data) {
    return emit(g, type, (ipu_contents){.data = data});
}

ipu_value *ipu_splat(ipu_graph *g, const ipu_type *type, double value) {
    return emit(g, type, (ipu_contents){.is_splat = true, .splat = value});
}

ipu_value *ipu_scalar(ipu_graph *g, const ipu_value *like, double value) {
    return like ? ipu_splat(g, &(ipu_type){.dtype = like->type.dtype}, value) : NULL;
}

ipu_value *ipu_filled(ipu_graph *g, const ipu_type *type, double value) {
    return ipu_broadcast(g, ipu_splat(g, &(ipu_type){.dtype = type->dtype}, value), type->rank, type->dims);
}

static ipu_value *multiples(ipu_graph *g, int32_t count, int32_t step) {
    int32_t *table = IPU_NEW(&g->module->arena, int32_t, count);
    for (int32_t i = 0; table && i < count; i++)
        table[i] = i * step;
    return ipu_constant_borrowed(g, &(ipu_type){IPU_INT32, 1, {count}}, table);
}

/* A long one is the sum of two short tables, so that an estimate never holds it. */
ipu_value *ipu_iota(ipu_graph *g, int64_t count) {
    enum {
        MOST_LISTED = 1 << 16
    };
    if (count < 0 || count > INT32_MAX)
        return ipu_module_fail(g->module,
                               ipu_error(IPU_UNSUPPORTED, "an axis is too long for int32 indices"));
    if (count <= MOST_LISTED)
        return multiples(g, (int32_t)count, 1);
    const int64_t rows = ipu_ceil_div(count, MOST_LISTED);
    ipu_value *starts = ipu_reshape(g, multiples(g, (int32_t)rows, MOST_LISTED), 2, (int64_t[]){rows, 1});
    ipu_value *grid = ipu_add(g, starts, multiples(g, MOST_LISTED, 1));
    return ipu_slice(g, ipu_reshape(g, grid, 1, (int64_t[]){rows * MOST_LISTED}), 0, 0, count, 1);
}

ipu_value *ipu_constant(ipu_graph *graph, ipu_dtype dtype, int rank, const int64_t *dims, const void *data) {
    if (!ipu_graph_begin_op(graph, "constant"))
        return NULL;
    ipu_type type;
    ipu_status *status = ipu_type_make(dtype, rank, dims, &type);
    if (!status && !data && ipu_type_elems(&type) > 0)
        status = ipu_error(IPU_INVALID, "its data is NULL");
    if (status)
        return ipu_module_fail(graph->module, status);
    return ipu_constant_borrowed(
        graph, &type, ipu_arena_copy(&graph->module->arena, data, (size_t)ipu_type_bytes(&type), 1));
}

ipu_value *ipu_scalar_constant(ipu_graph *graph, ipu_dtype dtype, double value) {
    if (!ipu_graph_begin_op(graph, "constant"))
        return NULL;
    ipu_type type;
    ipu_status *status = ipu_type_make(dtype, 0, NULL, &type);
    return status ? ipu_module_fail(graph->module, status) : ipu_splat(graph, &type, value);
}

static bool only_moves_unit_axes(const ipu_type *from, const ipu_type *to) {
    int kept = 0;
    for (int a = 0; a < from->rank; a++) {
        if (from->dims[a] == 1)
            continue;
        while (kept < to->rank && to->dims[kept] == 1)
            kept++;
        if (kept == to->rank || to->dims[kept++] != from->dims[a])
            return false;
    }
    return true;
}

bool ipu_value_is_floating(const ipu_value *value) {
    enum {
        MAX_VIEWS = 8
    }; /* callers recurse through them; a longer chain is folded instead */
    for (int views = 0; views <= MAX_VIEWS && value->is_static; views++) {
        const ipu_node *node = value->producer;
        if (node->op == &ipu_op_constant)
            return true;
        if (!(node->op->flags & IPU_OP_VIEW) ||
            (node->op == &ipu_op_reshape && !only_moves_unit_axes(&node->in[0]->type, &value->type)))
            return false;
        value = node->in[0];
    }
    return false;
}

bool ipu_value_scalar(const ipu_value *value, double *out_scalar) {
    if (!ipu_value_is_floating(value))
        return false;
    while (!value->contents)
        value = value->producer->in[0];
    const ipu_contents *contents = value->contents;
    if (ipu_type_elems(&value->type) != 1 || !(contents->is_splat || contents->data))
        return false;
    ipu_dtype dtype = value->type.dtype;
    if (!contents->is_splat) {
        *out_scalar = ipu_element_load(dtype, contents->data, 0);
    } else if (ipu_dtype_is_float(dtype)) {
        *out_scalar = contents->splat;
    } else {
        uint64_t element;
        ipu_element_store(dtype, &element, 0, contents->splat);
        *out_scalar = ipu_element_load(dtype, &element, 0);
    }
    return true;
}
