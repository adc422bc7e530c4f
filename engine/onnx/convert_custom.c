/* Nodes that only a stand-in can convert. */
#include "engine/onnx/convert.h"
#include "engine/ops/stand_in.h"

#include <string.h>

static int64_t version_among(ipu_pb_opset *const *imports, size_t count, const char *domain,
                             int64_t otherwise) {
    if (ipu_onnx_is_default_domain(domain))
        return ipu_onnx_opset_of(imports, count, otherwise);
    for (size_t i = 0; i < count; i++)
        if (!strcmp(imports[i]->domain, domain))
            return imports[i]->version;
    return otherwise;
}

int64_t ipu_onnx_version_of(const ipu_onnx *model, const ipu_pb_function *function, const ipu_pb_node *node) {
    int64_t version =
        version_among(model->proto->opset_import, model->proto->n_opset_import, node->domain, 0);
    return function ? version_among(function->opset_import, function->n_opset_import, node->domain, version)
                    : version;
}

static const double *widened(const ipu_onnx_node *n, size_t count, const float *floats) {
    double *reals = ipu_onnx_alloc(n, count, sizeof *reals);
    for (size_t i = 0; reals && i < count; i++)
        reals[i] = floats[i];
    return reals;
}

static ipu_custom_attr read_attribute(const ipu_onnx_node *n, const ipu_pb_attribute *a) {
    static const int64_t no_ints[1];
    static const char *const no_strings[1];
    switch (a->type) {
    case IPU_ONNX_KIND(INT):
        return (ipu_custom_attr){a->name, false, 1, .ints = &a->i};
    case IPU_ONNX_KIND(FLOAT):
        return (ipu_custom_attr){a->name, false, 1, .reals = widened(n, 1, &a->f)};
    case IPU_ONNX_KIND(STRING):
        return (ipu_custom_attr){a->name, false, 1, .strings = (const char *const *)&a->s};
    case IPU_ONNX_KIND(INTS):
        return (ipu_custom_attr){a->name, true, a->n_ints, .ints = a->n_ints ? a->ints : no_ints};
    case IPU_ONNX_KIND(FLOATS):
        return (ipu_custom_attr){a->name, true, a->n_floats, .reals = widened(n, a->n_floats, a->floats)};
    case IPU_ONNX_KIND(STRINGS):
        return (ipu_custom_attr){a->name, true, a->n_strings,
                                 .strings = a->n_strings ? (const char *const *)a->strings : no_strings};
    default:
        ipu_onnx_unsupported(
            n, "attribute '%s' is not a number, a string or a list of those, as a stand-in needs", a->name);
        return (ipu_custom_attr){0};
    }
}

void ipu_onnx_convert_custom(ipu_onnx_node *n) {
    ipu_custom_attr *attrs = ipu_onnx_alloc(n, n->attribute_count, sizeof *attrs);
    ipu_custom_op op = {.domain = n->proto->domain,
                        .name = n->proto->op_type,
                        .version =
                            ipu_onnx_version_of(n->scope->importer->model, n->scope->function, n->proto),
                        .input_count = n->input_count,
                        .result_count = n->output_count,
                        .inputs = n->in,
                        .attrs = attrs,
                        .results = ipu_onnx_alloc(n, n->output_count, sizeof(ipu_value *)),
                        .graph = n->g};
    if (!attrs || !op.results)
        return;
    for (size_t i = 0; i < n->attribute_count; i++)
        if (strncmp(n->attributes[i]->name, "__", 2) != 0) /* those are PopART's annotations */
            attrs[op.attr_count++] = read_attribute(n, n->attributes[i]);
    for (size_t i = 0; i < n->input_count; i++)
        ipu_onnx_expect_exact(n->scope, &n->inputs[i]);
    if (ipu_onnx_failed(n))
        return;
    ipu_stand_in_build(&op);
    for (size_t i = 0; i < n->output_count; i++)
        n->outputs[i].value = op.results[i];
}
