#include "engine/onnx/scope.h"

#include "engine/ops/inner.h"
#include "engine/passes/compile.h"

static ipu_module *module_of(const ipu_onnx_scope *scope) {
    return scope->importer->g->module;
}

static void name_value(const ipu_onnx_scope *scope, ipu_value *value, const char *name) {
    if (value && !value->name)
        value->name = ipu_arena_format(&module_of(scope)->arena, "%s%s", scope->prefix, name);
}

void ipu_onnx_bind(ipu_onnx_scope *scope, const char *name, ipu_onnx_binding binding) {
    if (!*name)
        return;
    if (ipu_names_find(&scope->bindings, name)) {
        ipu_module_fail(module_of(scope), ipu_error(IPU_INVALID, "tensor '%s' is defined twice", name));
        return;
    }
    name_value(scope, binding.value, name);
    ipu_arena *scratch = &scope->importer->scratch;
    const ipu_onnx_binding *copy = ipu_arena_copy(scratch, &binding, 1, sizeof binding);
    if (!copy || !ipu_names_put(scratch, &scope->bindings, name, copy))
        ipu_module_fail(module_of(scope), ipu_no_memory());
}

void ipu_onnx_bind_initializers(ipu_onnx_scope *scope, const ipu_pb_graph *graph) {
    if (graph->n_sparse_initializer)
        ipu_module_fail(module_of(scope),
                        ipu_error(IPU_UNSUPPORTED, "sparse initializers are not supported"));
    for (size_t i = 0; i < graph->n_initializer; i++)
        ipu_onnx_bind(scope, graph->initializer[i]->name,
                      (ipu_onnx_binding){.initializer = graph->initializer[i]});
}

static void read_initializer(const ipu_onnx_scope *scope, ipu_onnx_binding *binding) {
    ipu_module *module = module_of(scope);
    const ipu_pb_tensor *tensor = binding->initializer;
    ipu_onnx_array array;
    ipu_status *status = ipu_onnx_read_tensor(scope->importer->model, &module->arena, tensor, &array);
    if (status) {
        ipu_module_fail(module, ipu_annotate(status, "initializer '%s'", tensor->name));
        return;
    }
    /* Ops on several IPUs may share it, so it does not take the place of the first. */
    ipu_site site = module->site;
    module->site =
        (ipu_site){.origin = site.origin, .ipu = IPU_UNPLACED, .stage = IPU_UNPLACED, .phase = IPU_UNPLACED};
    *binding = (ipu_onnx_binding){.dtype = array.type.dtype};
    binding->value = ipu_onnx_constant(scope->importer->g, &array, &binding->is_clamped);
    module->site = site;
    name_value(scope, binding->value, tensor->name);
}

/* A static value becomes a constant of the graph, so that shapes can still depend on it. One that is too much
 * work for a shape is passed in like any other. */
static ipu_value *bring_here(const ipu_onnx_importer *importer, ipu_value *x) {
    if (!x || x->graph == importer->g || ipu_module_failed(importer->g->module))
        return x;
    ipu_status *status = x->is_static && !x->contents ? ipu_evaluate_setting(importer->g->module, x) : NULL;
    if (!x->is_static || ipu_status_code(status) == IPU_UNSUPPORTED) {
        ipu_status_free(status);
        return ipu_inner_read(importer->inner, x);
    }
    if (!ipu_succeeds(importer->g, status))
        return NULL;
    ipu_value *constant = ipu_constant_sharing(importer->g, &x->type, x->contents);
    if (constant)
        constant->name = x->name;
    return constant;
}

static void bring_items_here(ipu_onnx_importer *importer, ipu_onnx_binding *sequence) {
    if (!sequence->item_count || sequence->items[0]->graph == importer->g)
        return;
    importer->node_count += sequence->item_count;
    ipu_value **items = IPU_NEW(&importer->scratch, ipu_value *, sequence->item_count);
    if (!items)
        ipu_module_fail(importer->g->module, ipu_no_memory());
    for (size_t i = 0; items && i < sequence->item_count; i++)
        items[i] = bring_here(importer, sequence->items[i]);
    sequence->items = items;
}

ipu_onnx_binding ipu_onnx_look_up(const ipu_onnx_scope *scope, const char *name) {
    ipu_module *module = module_of(scope);
    for (const ipu_onnx_scope *owner = scope; owner; owner = owner->outer) {
        ipu_onnx_binding *binding = ipu_names_find(&owner->bindings, name);
        if (!binding)
            continue;
        if (binding->initializer)
            read_initializer(owner, binding);
        if (binding->refusal)
            ipu_module_fail(module, ipu_error(IPU_UNSUPPORTED, "'%s' is %s", name, binding->refusal));
        ipu_onnx_binding found = *binding;
        found.value = bring_here(scope->importer, found.value);
        bring_items_here(scope->importer, &found);
        return found;
    }
    ipu_module_fail(module, ipu_error(IPU_INVALID, "no input, initializer or node gives tensor '%s'", name));
    return (ipu_onnx_binding){0};
}

static bool reaches_limits(const ipu_value *x) {
    const ipu_contents *contents = x->contents;
    double highest = x->type.dtype == IPU_UINT32 ? UINT32_MAX : INT32_MAX;
    if (contents->is_splat)
        return contents->splat >= highest || contents->splat <= INT32_MIN;
    for (int64_t i = 0, elems = ipu_type_elems(&x->type); i < elems; i++) {
        double element = ipu_element_load(x->type.dtype, contents->data, i);
        if (element >= highest || element <= INT32_MIN)
            return true;
    }
    return false;
}

void ipu_onnx_expect_exact(const ipu_onnx_scope *scope, const ipu_onnx_binding *binding) {
    ipu_module *module = module_of(scope);
    ipu_value *x = binding->value;
    if (!x || !binding->is_clamped || ipu_module_failed(module))
        return;
    ipu_status *status = x->is_static && !x->contents ? ipu_evaluate_setting(module, x) : NULL;
    if (!status && (!x->contents || reaches_limits(x)))
        status = ipu_error(IPU_UNSUPPORTED, "%s needs integers of more than 32 bits, which an IPU lacks",
                           ipu_value_label(x).chars);
    if (status)
        ipu_module_fail(module, status);
}
