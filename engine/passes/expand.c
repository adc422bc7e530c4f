#include "engine/passes/passes.h"

static ipu_value *simpler(const ipu_node *node) {
    const ipu_value *result = node->out[0];
    if (ipu_type_elems(&result->type) == 0)
        return ipu_splat(node->graph, &result->type, 0);
    if (result->contents)
        return ipu_constant_sharing(node->graph, &result->type, result->contents);
    return node->op->expand ? node->op->expand(node->graph, node) : NULL;
}

static bool expand_all(const ipu_node *node) {
    ipu_value **results = IPU_NEW(&node->graph->module->arena, ipu_value *, node->output_count);
    if (!results)
        return false;
    node->op->expand_all(node->graph, node, results);
    for (size_t i = 0; i < node->output_count; i++)
        ipu_replace(node->out[i], results[i]);
    return true;
}

typedef struct expansion {
    const ipu_compilation *c;
    bool changed;
} expansion;

static bool expand_node(ipu_node *node, void *context) {
    expansion *e = context;
    if (e->c->keeps && e->c->keeps(node))
        return false;
    if (node->op->expand_all)
        return e->changed = expand_all(node);
    if (node->output_count != 1 || node->op == &ipu_op_constant || ipu_node_has_effects(node))
        return false;
    bool is_replaced = ipu_replace(node->out[0], simpler(node));
    e->changed |= is_replaced;
    return is_replaced;
}

ipu_status *ipu_pass_expand(ipu_compilation *c) {
    for (expansion e = {c, true}; e.changed;) { /* an expansion may use ops that expand in turn */
        e.changed = false;
        IPU_TRY(ipu_rewrite_module(c->module, expand_node, &e));
    }
    return NULL;
}
