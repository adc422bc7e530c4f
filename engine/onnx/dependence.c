/* Finding the inputs whose values the importer will need, by walking back from the operands that it reads. */
#include "engine/onnx/convert.h"

typedef struct walker {
    const ipu_onnx *model;
    ipu_arena arena;
    size_t visits;
    int depth;
    bool is_too_deep;
} walker;

static void walk(walker *w, ipu_map *needed, ipu_pb_node *const *nodes, size_t count);

static void need(walker *w, ipu_map *needed, const char *name) {
    if (*name)
        ipu_names_put(&w->arena, needed, name, name);
}

static bool needs_output(const ipu_map *needed, const ipu_pb_node *node, size_t index) {
    return index < node->n_output && ipu_names_find(needed, node->output[index]);
}

static void walk_call(walker *w, ipu_map *needed, const ipu_pb_node *node) {
    const ipu_pb_function *function = ipu_onnx_function_of(w->model, &w->arena, node);
    if (!function)
        return;
    ipu_map inner = {0};
    for (size_t i = 0; i < function->n_output; i++)
        if (needs_output(needed, node, i))
            need(w, &inner, function->output[i]);
    walk(w, &inner, function->node, function->n_node);
    for (size_t i = 0; i < function->n_input && i < node->n_input; i++)
        if (ipu_names_find(&inner, function->input[i]))
            need(w, needed, node->input[i]);
}

static const ipu_pb_shape *declared_shape(const ipu_pb_value_info *info) {
    return info->type && info->type->tensor_type ? info->type->tensor_type->shape : NULL;
}

static bool shapes_differ(const ipu_pb_shape *a, const ipu_pb_shape *b) {
    bool differ = a && b && a->n_dim != b->n_dim;
    for (size_t i = 0; a && b && !differ && i < a->n_dim; i++)
        differ = a->dim[i]->dim_value != b->dim[i]->dim_value;
    return differ;
}

static bool branches_differ(const ipu_pb_node *node) {
    const ipu_pb_graph *first = NULL;
    for (size_t i = 0; i < node->n_attribute; i++) {
        const ipu_pb_graph *branch = node->attribute[i]->g;
        for (size_t k = 0; first && branch && k < first->n_output && k < branch->n_output; k++)
            if (shapes_differ(declared_shape(first->output[k]), declared_shape(branch->output[k])))
                return true;
        first = first ? first : branch;
    }
    return false;
}

/* A condition is left to the run unless a shape follows from it, as that of a Loop's scan output does. */
static bool condition_decides_shape(const ipu_pb_node *node, size_t input) {
    if (strcmp(node->op_type, "Loop") == 0)
        return input == 1 && node->n_output + 2 > node->n_input;
    return strcmp(node->op_type, "If") == 0 && branches_differ(node);
}

static void walk_op(walker *w, ipu_map *needed, const ipu_pb_node *node,
                    const ipu_onnx_converter *converter) {
    bool is_needed = false;
    for (size_t i = 0; i < node->n_output; i++)
        is_needed |= needs_output(needed, node, i);
    for (size_t i = 0; i < node->n_attribute; i++) {
        const ipu_pb_graph *branch = node->attribute[i]->g;
        if (!branch)
            continue;
        for (size_t k = 0; k < branch->n_output; k++)
            if (needs_output(needed, node, k))
                need(w, needed, branch->output[k]->name);
        walk(w, needed, branch->node, branch->n_node);
        bool is_callee = !strcmp(node->attribute[i]->name, "callee");
        for (size_t k = 0; is_callee && k < branch->n_input && k < node->n_input; k++)
            if (ipu_names_find(needed, branch->input[k]->name))
                need(w, needed, node->input[k]);
    }
    for (size_t i = 0; i < node->n_input; i++)
        if (ipu_onnx_has_bit(converter->static_inputs, i) || condition_decides_shape(node, i) ||
            (is_needed && !ipu_onnx_has_bit(converter->type_inputs, i)))
            need(w, needed, node->input[i]);
}

/* It stops at either limit. The import reports the depth, since it can name the node. */
static void walk(walker *w, ipu_map *needed, ipu_pb_node *const *nodes, size_t count) {
    w->is_too_deep |= ++w->depth > IPU_ONNX_MAX_DEPTH;
    while (count > 0 && !w->is_too_deep && w->visits++ < IPU_ONNX_MAX_NODES) {
        const ipu_pb_node *node = nodes[--count];
        const ipu_onnx_converter *converter = ipu_onnx_converter_of(w->model, node);
        if (converter)
            walk_op(w, needed, node, converter);
        else
            walk_call(w, needed, node);
    }
    w->depth--;
}

ipu_status *ipu_onnx_find_deciding_inputs(ipu_onnx *model) {
    walker w = {.model = model};
    ipu_map needed = {0};
    walk(&w, &needed, model->proto->graph->node, model->proto->graph->n_node);
    for (size_t i = 0; i < model->inputs.count; i++)
        model->inputs.items[i].decides_shape = ipu_names_find(&needed, model->inputs.items[i].info->name);
    const ipu_pb_graph *graph = model->proto->graph;
    for (size_t i = 0; i < graph->n_initializer; i++)
        if (ipu_names_find(&needed, graph->initializer[i]->name))
            ipu_names_put(&model->arena, &model->deciding_initializers, graph->initializer[i]->name, graph);
    ipu_status *status = w.arena.failed || model->arena.failed ? ipu_no_memory() : NULL;
    ipu_arena_release(&w.arena);
    if (!status && w.visits > IPU_ONNX_MAX_NODES)
        return ipu_error(IPU_UNSUPPORTED, "the model expands to more than %d nodes", IPU_ONNX_MAX_NODES);
    return status;
}
