/* Opening a model, and finding things in it. */
#include "engine/onnx/model.h"

#include "base/arithmetic.h"
#include "engine/onnx/convert.h"

#include <stdlib.h>
#include <string.h>

static const ipu_onnx_converter *const families[] = {ipu_onnx_batch_norms,
                                                     ipu_onnx_ctc,
                                                     ipu_onnx_loops,
                                                     ipu_onnx_random,
                                                     ipu_onnx_recurrent,
                                                     ipu_onnx_graphcore_indexing,
                                                     ipu_onnx_graphcore_losses,
                                                     ipu_onnx_graphcore_math,
                                                     ipu_onnx_graphcore_program,
                                                     ipu_onnx_constants,
                                                     ipu_onnx_control,
                                                     ipu_onnx_elementwise,
                                                     ipu_onnx_indexing,
                                                     ipu_onnx_norms,
                                                     ipu_onnx_products,
                                                     ipu_onnx_reductions,
                                                     ipu_onnx_resizing,
                                                     ipu_onnx_shapes,
                                                     ipu_onnx_windows,
                                                     ipu_onnx_attention,
                                                     ipu_onnx_class_losses,
                                                     ipu_onnx_ngrams,
                                                     ipu_onnx_packing,
                                                     ipu_onnx_quantized,
                                                     ipu_onnx_runtime_fused,
                                                     ipu_onnx_runtime_quantized,
                                                     ipu_onnx_sampling,
                                                     ipu_onnx_scatters,
                                                     ipu_onnx_sequences,
                                                     ipu_onnx_signals,
                                                     ipu_onnx_stateful};

bool ipu_onnx_is_default_domain(const char *domain) {
    return !*domain || !strcmp(domain, "ai.onnx");
}

int64_t ipu_onnx_opset_of(ipu_pb_opset *const *imports, size_t count, int64_t otherwise) {
    for (size_t i = 0; i < count; i++)
        if (ipu_onnx_is_default_domain(imports[i]->domain))
            return imports[i]->version;
    return otherwise;
}

const ipu_onnx_converter *ipu_onnx_converter_of(const ipu_onnx *model, const ipu_pb_node *node) {
    if (!strcmp(node->domain, "ai.graphcore"))
        return ipu_names_find(&model->graphcore_converters_by_type, node->op_type);
    if (!strcmp(node->domain, IPU_ONNX_RUNTIME_DOMAIN))
        return ipu_names_find(&model->runtime_converters_by_type, node->op_type);
    return ipu_onnx_is_default_domain(node->domain)
               ? ipu_names_find(&model->converters_by_type, node->op_type)
               : NULL;
}

static const char *function_key(ipu_arena *arena, const char *domain, const char *name,
                                const char *overload) {
    return ipu_arena_format(arena, "%s\n%s\n%s", domain, name, overload);
}

const ipu_pb_function *ipu_onnx_function_of(const ipu_onnx *model, ipu_arena *scratch,
                                            const ipu_pb_node *node) {
    const char *key = function_key(scratch, node->domain, node->op_type, node->overload);
    return key ? ipu_names_find(&model->functions_by_key, key) : NULL;
}

const char *ipu_onnx_node_name(const ipu_pb_node *node) {
    return *node->name || node->n_output == 0 ? node->name : node->output[0];
}

void ipu_onnx_index_converters(ipu_onnx *model) {
    for (size_t i = 0; i < IPU_COUNT(families); i++) {
        for (const ipu_onnx_converter *c = families[i]; c->op_type; c++) {
            const char *dot = strrchr(c->op_type, '.');
            ipu_map *domain = &model->converters_by_type;
            if (dot)
                domain = strstr(c->op_type, IPU_GRAPHCORE("")) ? &model->graphcore_converters_by_type
                                                               : &model->runtime_converters_by_type;
            ipu_names_put(&model->arena, domain, dot ? dot + 1 : c->op_type, c);
        }
    }
}

const char *ipu_onnx_supported_op(size_t index) {
    for (size_t i = 0; i < IPU_COUNT(families); i++)
        for (const ipu_onnx_converter *c = families[i]; c->op_type; c++)
            if (index-- == 0)
                return c->op_type;
    return NULL;
}

static ipu_status *index_ops(ipu_onnx *model) {
    ipu_onnx_index_converters(model);
    for (size_t i = 0; i < model->proto->n_functions; i++) {
        ipu_pb_function *function = model->proto->functions[i];
        IPU_TRY(
            ipu_annotate(ipu_onnx_sort(function->node, function->n_node), "function '%s'", function->name));
        const char *key = function_key(&model->arena, function->domain, function->name, function->overload);
        if (key)
            ipu_names_put(&model->arena, &model->functions_by_key, key, function);
    }
    return model->arena.failed ? ipu_no_memory() : NULL;
}

static ipu_status *index_inputs(ipu_onnx *model) {
    const ipu_pb_graph *graph = model->proto->graph;
    ipu_map *initializers = &model->initializers_by_name;
    for (size_t i = 0; i < graph->n_initializer; i++)
        ipu_names_put(&model->arena, initializers, graph->initializer[i]->name, graph->initializer[i]);
    for (size_t i = 0; i < graph->n_input; i++)
        if (!ipu_names_find(initializers, graph->input[i]->name))
            (void)IPU_PUSH(&model->arena, model->inputs, (ipu_onnx_input){.info = graph->input[i]});
    for (size_t i = 0; i < model->inputs.count; i++) {
        ipu_onnx_input *input = &model->inputs.items[i];
        if (!*input->info->name)
            return ipu_error(IPU_INVALID, "input %zu has no name", i);
        if (ipu_names_find(&model->inputs_by_name, input->info->name))
            return ipu_error(IPU_INVALID, "two inputs are named '%s'", input->info->name);
        input->description = ipu_onnx_describe_input(&model->arena, input);
        ipu_names_put(&model->arena, &model->inputs_by_name, input->info->name, input);
    }
    return model->arena.failed ? ipu_no_memory() : NULL;
}

static ipu_status *load(ipu_onnx *model, const void *bytes, size_t size_bytes, const char *path,
                        const char *folder) {
    IPU_TRY(ipu_onnx_decode(&model->arena, bytes, size_bytes, &model->proto));
    if (path || folder)
        IPU_TRY(ipu_onnx_locate(model, path, folder));
    const ipu_pb_model *proto = model->proto;
    model->opset =
        ipu_onnx_opset_of(proto->opset_import, proto->n_opset_import, proto->n_opset_import ? 0 : 1);
    IPU_TRY(ipu_onnx_sort(proto->graph->node, proto->graph->n_node));
    IPU_TRY(index_ops(model));
    IPU_TRY(index_inputs(model));
    return ipu_onnx_find_deciding_inputs(model);
}

static ipu_status *create(const void *bytes, size_t size_bytes, const char *path, const char *folder,
                          ipu_onnx **out_model) {
    ipu_onnx *model = calloc(1, sizeof *model);
    ipu_status *status = model ? load(model, bytes, size_bytes, path, folder) : ipu_no_memory();
    if (status)
        ipu_onnx_destroy(model);
    else
        *out_model = model;
    return status;
}

ipu_status *ipu_onnx_open(const char *path, ipu_onnx **out_model) {
    *out_model = NULL;
    if (!path)
        return ipu_error(IPU_INVALID, "the model's path is NULL");
    ipu_mapping file;
    ipu_status *status = ipu_mapping_open(path, &file);
    if (!status)
        status = create(file.bytes, file.size_bytes, path, NULL, out_model);
    ipu_mapping_close(&file);
    return ipu_annotate(status, "%s", path);
}

ipu_status *ipu_onnx_parse(const void *bytes, size_t size_bytes, const char *folder, ipu_onnx **out_model) {
    *out_model = NULL;
    return create(bytes, bytes ? size_bytes : 0, NULL, folder, out_model);
}

void ipu_onnx_destroy(ipu_onnx *model) {
    if (!model)
        return;
    for (size_t i = 0; i < model->mappings.count; i++)
        ipu_mapping_close(model->mappings.items[i]);
    ipu_arena_release(&model->arena);
    free(model);
}

size_t ipu_onnx_input_count(const ipu_onnx *model) {
    return model->inputs.count;
}

const char *ipu_onnx_input_name(const ipu_onnx *model, size_t index) {
    return index < model->inputs.count ? model->inputs.items[index].info->name : NULL;
}

const char *ipu_onnx_input_description(const ipu_onnx *model, size_t index) {
    return index < model->inputs.count ? model->inputs.items[index].description : NULL;
}

bool ipu_onnx_input_decides_shape(const ipu_onnx *model, size_t index) {
    return index < model->inputs.count && model->inputs.items[index].decides_shape;
}

size_t ipu_onnx_output_count(const ipu_onnx *model) {
    return model->proto->graph->n_output;
}

const char *ipu_onnx_output_name(const ipu_onnx *model, size_t index) {
    return index < ipu_onnx_output_count(model) ? model->proto->graph->output[index]->name : NULL;
}
