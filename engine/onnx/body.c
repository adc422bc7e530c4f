#include "engine/onnx/body.h"

const ipu_pb_graph *ipu_onnx_body(const ipu_onnx_node *n, const char *attribute) {
    const ipu_pb_attribute *found = ipu_onnx_attribute(n, attribute, IPU_ONNX_KIND(GRAPH));
    return found ? found->g : ipu_onnx_invalid(n, "attribute '%s' is missing", attribute);
}

bool ipu_onnx_expect_signature(const ipu_onnx_node *n, const ipu_pb_graph *body, size_t inputs,
                               size_t outputs) {
    if (body && (body->n_input < inputs || body->n_output != outputs))
        ipu_onnx_invalid(n, "its graph has %zu inputs and %zu outputs, but needs %zu and %zu", body->n_input,
                         body->n_output, inputs, outputs);
    return body && !ipu_onnx_failed(n);
}

ipu_onnx_scope ipu_onnx_scope_within(const ipu_onnx_node *n) {
    ipu_onnx_scope scope = *n->scope;
    scope.bindings = (ipu_map){0};
    scope.depth++;
    scope.site = n->g->module->site;
    return scope;
}

ipu_onnx_binding *ipu_onnx_import_body(const ipu_onnx_node *n, const ipu_pb_graph *body, ipu_inner *inner,
                                       size_t argument_count, const ipu_onnx_binding *arguments) {
    ipu_onnx_importer *importer = n->scope->importer;
    ipu_onnx_binding *results = ipu_onnx_alloc(n, body->n_output, sizeof *results);
    if (ipu_onnx_failed(n))
        return NULL;
    ipu_onnx_scope scope = ipu_onnx_scope_within(n);
    scope.outer = n->scope;
    ipu_inner *around = importer->inner;
    if (inner) {
        importer->inner = inner;
        importer->g = inner->g;
    }
    ipu_onnx_bind_initializers(&scope, body);
    for (size_t i = 0; i < argument_count; i++)
        ipu_onnx_bind(&scope, body->input[i]->name, arguments[i]);
    ipu_onnx_convert_nodes(&scope, body->node, body->n_node);
    n->g->module->site = scope.site;
    for (size_t i = 0; i < body->n_output; i++) {
        results[i] = ipu_onnx_look_up(&scope, body->output[i]->name);
        if (results[i].items && inner)
            ipu_onnx_unsupported(n, "'%s' is a sequence, whose length must not depend on data",
                                 body->output[i]->name);
        else if (!results[i].value && !results[i].items)
            ipu_onnx_invalid(n, "nothing computes '%s'", body->output[i]->name);
        else if (inner)
            ipu_onnx_expect_exact(&scope, &results[i]);
    }
    importer->inner = around;
    importer->g = n->g;
    return ipu_onnx_failed(n) ? NULL : results;
}
