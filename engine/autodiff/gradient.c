/* The public entry points, and the checks of their arguments. */
#include "engine/alias/alias.h"
#include "engine/autodiff/autodiff.h"

bool ipu_autodiff_failed(ipu_autodiff *ad) {
    if (ad->scratch.failed)
        ipu_module_fail(ad->module, ipu_no_memory());
    return ipu_module_failed(ad->module);
}

ipu_gradient *ipu_known_gradient(const ipu_autodiff *ad, const ipu_graph *graph) {
    for (size_t i = 0; i < ad->known_count; i++)
        if (ad->known[i]->forward == graph)
            return ad->known[i];
    return NULL;
}

bool ipu_is_opaque(const ipu_autodiff *ad, const ipu_graph *graph) {
    return graph->needs_known_gradient || ipu_known_gradient(ad, graph) ||
           (graph->original && ipu_is_opaque(ad, graph->original));
}

void ipu_isolate_once(ipu_autodiff *ad, ipu_graph *graph) {
    if (!ipu_lookup(&ad->isolated, graph))
        ipu_graph_isolate_writes(graph);
    ipu_record(ad, &ad->isolated, graph, graph);
}

size_t ipu_index_of(size_t count, ipu_value *const *values, const ipu_value *value) {
    size_t index = 0;
    while (index < count && values[index] != value)
        index++;
    return index;
}

static bool is_result(const ipu_graph *graph, const ipu_value *value) {
    return ipu_index_of(graph->results.count, graph->results.items, value) < graph->results.count;
}

void ipu_expose(ipu_value *value) {
    ipu_module *module = value->graph->module;
    ipu_site site = module->site;
    if (value->producer && !is_result(value->graph, value))
        ipu_graph_add_result(value->graph, value);
    module->site = site;
}

typedef enum role {
    ANY_VALUE,
    PARAMETER,
    RESULT
} role;

static ipu_status *check_values(const ipu_graph *graph, size_t count, ipu_value *const *values, role wanted) {
    static const char *const names[] = {"a value", "an input", "an output"};
    for (size_t i = 0; i < count; i++) {
        const ipu_value *value = values ? values[i] : NULL;
        if (!value)
            return ipu_error(IPU_INVALID, "NULL is not %s of graph '%s'", names[wanted], graph->name);
        if (value->graph != graph || (wanted == PARAMETER && value->producer) ||
            (wanted == RESULT && !is_result(graph, value)))
            return ipu_error(IPU_INVALID, "%s is not %s of graph '%s'", ipu_value_label(value).chars,
                             names[wanted], graph->name);
    }
    return NULL;
}

static ipu_status *check_forward(const ipu_graph *forward) {
    if (!forward->module->is_editable)
        return ipu_error(IPU_INVALID, "only the graphs of an editable module have gradients");
    if (forward->index == 0)
        return ipu_error(IPU_INVALID, "the main graph has no inputs or outputs, so it has no gradient");
    return NULL;
}

static ipu_status *check_known(const ipu_module *module, size_t count, ipu_gradient *const *known) {
    for (size_t i = 0; i < count; i++)
        if (!known || !known[i] || known[i]->forward->module != module)
            return ipu_error(IPU_INVALID, "known gradient %zu is not one of this module's", i);
    return NULL;
}

/* Returns what then stands for `results`: a parameter that was written no longer does. */
static ipu_value **isolate(ipu_autodiff *ad, ipu_graph *graph, size_t count, ipu_value *const *results) {
    ipu_value **before =
        ipu_arena_copy(&ad->scratch, graph->results.items, graph->results.count, sizeof(ipu_value *));
    ipu_value **after = IPU_NEW(&ad->scratch, ipu_value *, count);
    ipu_isolate_once(ad, graph);
    if (ipu_autodiff_failed(ad))
        return NULL;
    for (size_t i = 0; i < count; i++)
        after[i] = graph->results.items[ipu_index_of(graph->results.count, before, results[i])];
    return after;
}

ipu_gradient *ipu_differentiate(ipu_graph *forward, size_t provided_count, ipu_value *const *provided,
                                size_t required_count, ipu_value *const *required, size_t known_count,
                                ipu_gradient *const *known) {
    if (!ipu_graph_begin_op(forward, "autodiff") || !ipu_succeeds(forward, check_forward(forward)) ||
        !ipu_succeeds(forward, check_values(forward, provided_count, provided, RESULT)) ||
        !ipu_succeeds(forward, check_values(forward, required_count, required, PARAMETER)) ||
        !ipu_succeeds(forward, check_known(forward->module, known_count, known)))
        return NULL;
    ipu_autodiff ad = {.module = forward->module, .known_count = known_count, .known = known};
    ipu_site site = ad.module->site;
    ad.module->site.group = NULL;
    ad.module->site.stage = IPU_UNPLACED;
    ipu_value **results = isolate(&ad, forward, provided_count, provided);
    ipu_gradient *gradient =
        results ? ipu_differentiate_graph(&ad, forward, provided_count, results, required_count, required)
                : NULL;
    ad.module->site = site;
    bool has_failed = ipu_autodiff_failed(&ad);
    ipu_arena_release(&ad.scratch);
    return has_failed ? NULL : gradient;
}

static ipu_status *check_matches(const char *what, const ipu_graph *backward, size_t count,
                                 ipu_value *const *own, size_t forward_count, ipu_value *const *forward) {
    if (count < forward_count)
        return ipu_error(IPU_INVALID, "graph '%s' has %zu %ss, not %zu", backward->name, count, what,
                         forward_count);
    for (size_t i = 0; i < forward_count; i++)
        if (!ipu_type_equal(&own[i]->type, &forward[i]->type))
            return ipu_error(IPU_INVALID, "%s %zu of graph '%s' is %s, but %s is %s", what, i, backward->name,
                             ipu_type_label(&own[i]->type).chars, ipu_value_label(forward[i]).chars,
                             ipu_type_label(&forward[i]->type).chars);
    return NULL;
}

static ipu_status *check_description(const ipu_gradient *d) {
    const ipu_graph *backward = d->backward;
    IPU_TRY(check_forward(d->forward));
    if (!backward || backward->module != d->forward->module || backward->index == 0)
        return ipu_error(IPU_INVALID, "the backward graph must be one that '%s' could call",
                         d->forward->name);
    for (size_t i = 0; i < d->input_count; i++)
        IPU_TRY(check_values(d->forward, 1, &d->inputs[i], d->is_gradient[i] ? RESULT : ANY_VALUE));
    IPU_TRY(check_values(d->forward, d->output_count, d->outputs, PARAMETER));
    IPU_TRY(check_matches("input", backward, backward->parameters.count, backward->parameters.items,
                          d->input_count, d->inputs));
    return check_matches("output", backward, backward->results.count, backward->results.items,
                         d->output_count, d->outputs);
}

ipu_gradient *ipu_gradient_describe(ipu_graph *forward, ipu_graph *backward, size_t input_count,
                                    ipu_value *const *inputs, const bool *is_gradient, size_t output_count,
                                    ipu_value *const *outputs) {
    if (!ipu_graph_begin_op(forward, "gradient description"))
        return NULL;
    ipu_module *module = forward->module;
    if ((input_count && (!inputs || !is_gradient)) || (output_count && !outputs))
        return ipu_module_fail(module, ipu_error(IPU_INVALID, "a list of inputs or outputs is NULL"));
    ipu_arena *arena = &module->arena;
    ipu_gradient description = {.forward = forward,
                                .backward = backward,
                                .input_count = input_count,
                                .output_count = output_count,
                                .inputs = ipu_arena_copy(arena, inputs, input_count, sizeof(ipu_value *)),
                                .outputs = ipu_arena_copy(arena, outputs, output_count, sizeof(ipu_value *)),
                                .is_gradient = ipu_arena_copy(arena, is_gradient, input_count, sizeof(bool)),
                                .is_zero = IPU_NEW(arena, bool, output_count)};
    if (arena->failed || !ipu_succeeds(forward, check_description(&description)))
        return NULL;
    for (size_t i = 0; i < input_count; i++)
        ipu_expose(inputs[i]);
    return ipu_module_failed(module) ? NULL : ipu_arena_copy(arena, &description, 1, sizeof description);
}

void ipu_graph_require_known_gradient(ipu_graph *graph) {
    if (graph)
        graph->needs_known_gradient = true;
}

ipu_graph *ipu_gradient_forward(const ipu_gradient *gradient) {
    return gradient ? gradient->forward : NULL;
}

ipu_graph *ipu_gradient_backward(const ipu_gradient *gradient) {
    return gradient ? gradient->backward : NULL;
}

ipu_value *ipu_gradient_input(const ipu_gradient *gradient, size_t index, bool *out_is_gradient) {
    bool exists = gradient && index < gradient->input_count;
    if (out_is_gradient)
        *out_is_gradient = exists && gradient->is_gradient[index];
    return exists ? gradient->inputs[index] : NULL;
}

ipu_value *ipu_gradient_output(const ipu_gradient *gradient, size_t index) {
    return gradient && index < gradient->output_count ? gradient->outputs[index] : NULL;
}

ipu_gradient *ipu_gradient_inner(const ipu_gradient *gradient, size_t index) {
    return gradient && index < gradient->inner.count ? gradient->inner.items[index] : NULL;
}
