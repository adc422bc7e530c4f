/* A node's attributes. */
#include "engine/ir/op.h"

#include <math.h>
#include <string.h>

static bool is_listed(const char *list, const char *name) {
    while (list && *list) {
        size_t length = strcspn(list, " ");
        if (length == strlen(name) && strncmp(list, name, length) == 0)
            return true;
        list += length + (list[length] == ' ');
    }
    return false;
}

ipu_status *ipu_node_take_attrs(ipu_node *node, const ipu_attr *attrs) {
    ipu_arena *arena = &node->graph->module->arena;
    const ipu_op *op = node->op;
    ipu_attr *copies = ipu_arena_copy(arena, attrs, node->attr_count, sizeof *attrs);
    if (!copies)
        return ipu_no_memory();
    for (ipu_attr *attr = copies; attr < copies + node->attr_count; attr++) {
        if (!attr->name || !is_listed(op->attrs, attr->name))
            return ipu_error(IPU_INVALID, "%s has no attribute '%s' (it takes: %s)", op->name,
                             attr->name ? attr->name : "", op->attrs ? op->attrs : "none");
        attr->name = ipu_arena_string(arena, attr->name);
        if (attr->ints)
            attr->ints = ipu_arena_copy(arena, attr->ints, attr->count, sizeof *attr->ints);
        else
            attr->count = 0;
    }
    node->attrs = copies;
    return arena->failed ? ipu_no_memory() : NULL;
}

const ipu_attr *ipu_node_attr(const ipu_node *node, const char *name) {
    for (size_t i = 0; node && name && i < node->attr_count; i++)
        if (strcmp(node->attrs[i].name, name) == 0)
            return &node->attrs[i];
    return NULL;
}

int64_t ipu_node_int(const ipu_node *node, const char *name, int64_t otherwise) {
    const ipu_attr *attr = ipu_node_attr(node, name);
    if (attr && !attr->ints)
        return (int64_t)fmin(fmax(attr->real, -0x1p62), 0x1p62);
    return attr && attr->count ? attr->ints[0] : otherwise;
}

double ipu_node_real(const ipu_node *node, const char *name, double otherwise) {
    const ipu_attr *attr = ipu_node_attr(node, name);
    if (attr && !attr->ints)
        return attr->real;
    return attr && attr->count ? (double)attr->ints[0] : otherwise;
}

int ipu_node_axis(const ipu_node *node, int rank) {
    int axis = (int)ipu_node_int(node, "axis", 0);
    return axis < 0 ? axis + rank : axis;
}

ipu_status *ipu_node_ints(const ipu_node *node, const char *name, size_t count, int64_t otherwise,
                          int64_t *out_values) {
    const ipu_attr *attr = ipu_node_attr(node, name);
    if (attr && attr->count != count)
        return ipu_error(IPU_INVALID, "'%s' needs %zu integers, not %zu", name, count, attr->count);
    for (size_t i = 0; i < count; i++)
        out_values[i] = attr ? attr->ints[i] : otherwise;
    return NULL;
}
