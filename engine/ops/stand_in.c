/* Calling a stand-in in place of a custom op. */
#include "engine/ops/stand_in.h"

#include "engine/ops/formula.h"
#include "engine/ops/storage.h"

#include <inttypes.h>
#include <ipusim/edit.h>

size_t ipu_custom_op_input_count(const ipu_custom_op *op) {
    return op->input_count;
}

ipu_value *ipu_custom_op_input(const ipu_custom_op *op, size_t index) {
    return index < op->input_count ? op->inputs[index] : NULL;
}

const ipu_custom_attr *ipu_custom_op_attr(const ipu_custom_op *op, size_t index) {
    return index < op->attr_count ? &op->attrs[index] : NULL;
}

size_t ipu_custom_op_result_count(const ipu_custom_op *op) {
    return op->result_count;
}

void ipu_custom_op_set_result(ipu_custom_op *op, size_t index, ipu_value *value) {
    if (index < op->result_count)
        op->results[index] = value;
    else
        ipu_module_fail(op->graph->module,
                        ipu_error(IPU_INVALID, "its stand-in sets result %zu, but it has only %zu", index,
                                  op->result_count));
}

static ipu_status *missing_error(const ipu_custom_op *op) {
    ipu_text advice = {0};
    ipu_stand_in_advise(&advice, op);
    ipu_status *status = advice.failed
                             ? ipu_no_memory()
                             : ipu_error(IPU_UNSUPPORTED, "%s.%s, version %" PRId64 ", has no stand-in.%s",
                                         op->domain, op->name, op->version, advice.chars);
    ipu_text_release(&advice);
    return status;
}

static ipu_status *call(ipu_custom_op *op) {
    ipu_module *module = op->graph->module;
    const ipu_stand_in stand_in = ipu_stand_in_find(op->domain, op->name, op->version);
    if (!stand_in.build)
        return missing_error(op);
    if (module->open_ops > IPU_MAX_NESTING)
        return ipu_error(IPU_INVALID, "stand-ins are recursive, or nested more than %d deep",
                         IPU_MAX_NESTING);
    const ipu_site site = module->site;
    const int open_ops = module->open_ops++;
    const char *failure = stand_in.build(stand_in.context, op->graph, op);
    module->open_ops = open_ops;
    module->site = site;
    if (failure)
        return ipu_error(IPU_INVALID, "its stand-in failed: %s", failure);
    for (size_t i = 0; i < op->result_count; i++)
        if (!op->results[i] || op->results[i]->graph != op->graph)
            return ipu_error(IPU_INVALID, "its stand-in did not set result %zu to a value of the graph", i);
    return NULL;
}

static bool is_among(const ipu_value *value, size_t count, ipu_value *const *values) {
    for (size_t i = 0; i < count; i++)
        if (values[i] == value)
            return true;
    return false;
}

void ipu_stand_in_build(ipu_custom_op *op) {
    ipu_module *module = op->graph->module;
    ipu_module_note_unportable(
        module, ipu_arena_format(&module->arena, "%s.%s is a stand-in, and the SDK needs the compiled op",
                                 op->domain, op->name));
    ipu_succeeds(op->graph, call(op));
    for (size_t i = 0; i < op->result_count; i++) {
        ipu_value **result = &op->results[i];
        /* Each result is a tensor of its own, which a front end may name or overwrite. */
        if (is_among(*result, op->input_count, op->inputs) || is_among(*result, i, op->results))
            *result = ipu_emit(op->graph, &ipu_op_identity, IPU_INPUTS(*result), IPU_NO_ATTRS);
    }
    for (size_t i = 0; ipu_module_failed(op->graph->module) && i < op->result_count; i++)
        op->results[i] = NULL;
}

static ipu_status *check_use(const ipu_custom_op *op) {
    if (!op->domain || !op->name || op->version < 1)
        return ipu_error(IPU_INVALID, "a custom op needs a domain, a name and a version of at least 1");
    if ((op->input_count && !op->inputs) || (op->attr_count && !op->attrs) ||
        (op->result_count && !op->results))
        return ipu_error(IPU_INVALID, "the list of inputs, of attributes or of results is NULL");
    for (size_t i = 0; i < op->input_count; i++)
        if (op->inputs[i] && op->inputs[i]->graph != op->graph)
            return ipu_error(IPU_INVALID, "input %zu belongs to another graph", i);
    for (size_t i = 0; i < op->attr_count; i++) {
        const ipu_custom_attr *attr = &op->attrs[i];
        if (!attr->name || !!attr->ints + !!attr->reals + !!attr->strings != 1 ||
            (!attr->is_list && attr->count != 1))
            return ipu_error(IPU_INVALID, "attribute %zu needs a name, and one item or one list", i);
    }
    return NULL;
}

void ipu_apply_custom(ipu_graph *graph, const char *domain, const char *name, int64_t version,
                      size_t input_count, ipu_value *const *inputs, size_t attr_count,
                      const ipu_custom_attr *attrs, size_t result_count, ipu_value **out_results) {
    ipu_custom_op op = {domain,       name,   version, input_count, attr_count,
                        result_count, inputs, attrs,   out_results, graph};
    const bool is_valid =
        ipu_graph_begin_op(graph, name ? name : "custom op") && ipu_succeeds(graph, check_use(&op));
    /* A list of its own, as the caller's may be that of the inputs. */
    op.results = is_valid ? IPU_NEW(&graph->module->arena, ipu_value *, result_count) : NULL;
    if (op.results)
        ipu_stand_in_build(&op);
    for (size_t i = 0; out_results && i < result_count; i++)
        out_results[i] = op.results ? op.results[i] : NULL;
}
