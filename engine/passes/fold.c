#include "engine/passes/compile.h"
#include "engine/passes/passes.h"

typedef struct folder {
    ipu_compilation *c;
    bool *is_wanted; /* by value id: a static value that must become a constant */
    IPU_VECTOR(ipu_value *) to_evaluate;
} folder;

/* A reshaped constant is the same bytes. */
static bool share_reshaped(ipu_node *node, void *context) {
    (void)context;
    if (node->op != &ipu_op_reshape || node->in[0]->producer == NULL ||
        node->in[0]->producer->op != &ipu_op_constant)
        return false;
    ipu_value *constant = ipu_constant_sharing(node->graph, &node->out[0]->type, node->in[0]->contents);
    if (constant)
        constant->name = node->in[0]->name;
    return ipu_replace(node->out[0], constant);
}

/* Transposes and broadcasts stay views. A slice is folded, so that the rest of its constant takes no room. */
static void want(folder *f, ipu_value *value) {
    enum {
        MAX_KEPT_VIEWS = 4
    };
    if (!value->is_static)
        return;
    for (int views = 0; views < MAX_KEPT_VIEWS; views++) {
        const ipu_node *node = value->producer;
        if (node->op != &ipu_op_transpose && node->op != &ipu_op_broadcast)
            break;
        value = node->in[0];
    }
    if (value->producer->op == &ipu_op_constant || f->is_wanted[value->id])
        return;
    f->is_wanted[value->id] = true;
    /* An estimate needs only the scalars, which change the program by becoming immediates. */
    if (!f->c->options.estimate_only || ipu_type_elems(&value->type) == 1)
        (void)IPU_PUSH(&f->c->scratch, f->to_evaluate, value);
}

static void find_wanted(folder *f, const ipu_graph *graph) {
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const ipu_node *node = graph->nodes.items[n];
        if (node->output_count && node->out[0]->is_static)
            continue;
        for (size_t i = 0; i < node->input_count; i++)
            want(f, node->in[i]);
    }
    for (size_t i = 0; i < graph->results.count; i++)
        want(f, graph->results.items[i]);
}

static bool make_constant(ipu_node *node, void *context) {
    const folder *f = context;
    if (node->output_count != 1 || !f->is_wanted[node->out[0]->id])
        return false;
    ipu_value *value = node->out[0];
    const ipu_contents *contents =
        value->contents ? value->contents : IPU_NEW(&node->graph->module->arena, ipu_contents, 1);
    return ipu_replace(value, ipu_constant_sharing(node->graph, &value->type, contents));
}

ipu_status *ipu_pass_fold(ipu_compilation *c) {
    ipu_module *module = c->module;
    IPU_TRY(ipu_rewrite_module(module, share_reshaped, NULL));
    folder f = {.c = c, .is_wanted = IPU_NEW(&c->scratch, bool, module->value_count)};
    if (!f.is_wanted)
        return ipu_no_memory();
    for (size_t g = 0; g < module->graphs.count; g++)
        find_wanted(&f, module->graphs.items[g]);
    IPU_TRY(ipu_evaluate(module, f.to_evaluate.count, f.to_evaluate.items));
    IPU_TRY(ipu_rewrite_module(module, make_constant, &f));
    return ipu_pass_prune(c);
}
