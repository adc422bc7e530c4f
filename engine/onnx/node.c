/* What converting any node takes: its attributes, placement, inputs and outputs. */
#include "base/arithmetic.h"
#include "engine/onnx/convert.h"
#include "engine/ops/storage.h"
#include "sim/program.h"

#include <inttypes.h>
#include <string.h>

/* PopART's placement, then hints on how to compute a result, which leave its meaning alone. */
static const char common_attributes[] =
    "__ipu_number __pipeline_stage __execution_phase "
    "__available_memory __cache_operation __cache_output __debug_info_id __enable_conv_dithering "
    "__exchange_strategy __exclude_patterns __execution_context __inplace_op_names __inplace_op_priorities "
    "__output_tensor_location __partials_type __ping_pong_phase __recompute_output_in_backward_pass "
    "__schedule_priority __serialize_matmul_factor __serialize_matmul_mode __serialize_matmul_precision "
    "__tile_set __collectiveCommGroup consumed_inputs";

static bool is_common(const char *attribute) {
    static const char outlining[] = "__outline"; /* the user's own name follows this */
    return ipu_onnx_find_word(common_attributes, attribute) >= 0 ||
           !strncmp(attribute, outlining, sizeof outlining - 1);
}

/* The value that the call, or else the function's default, gives to a reference. NULL if neither does. */
static const ipu_pb_attribute *follow_reference(const ipu_onnx_node *n, const ipu_pb_attribute *reference) {
    const ipu_pb_function *function = n->scope->function;
    if (!function)
        return ipu_onnx_invalid(n, "attribute '%s' is a reference, but outside any function",
                                reference->name);
    const ipu_pb_attribute *target = ipu_onnx_find_attribute(n->scope->call, reference->ref_attr_name);
    for (size_t i = 0; !target && i < function->n_attribute_proto; i++)
        if (!strcmp(function->attribute_proto[i]->name, reference->ref_attr_name))
            target = function->attribute_proto[i];
    if (target && target->g)
        return ipu_onnx_unsupported(n, "a graph cannot be passed to a function");
    ipu_pb_attribute *renamed = target ? ipu_onnx_alloc(n, 1, sizeof *renamed) : NULL;
    if (renamed) {
        *renamed = *target;
        renamed->name = reference->name;
    }
    return renamed;
}

static void read_attributes(ipu_onnx_node *n) {
    for (size_t i = 0; i < n->proto->n_attribute; i++) {
        const ipu_pb_attribute *attribute = n->proto->attribute[i];
        if (*attribute->ref_attr_name)
            attribute = follow_reference(n, attribute);
        if (!attribute)
            continue;
        if (n->converter && ipu_onnx_find_word(n->converter->attributes, attribute->name) < 0 &&
            !is_common(attribute->name))
            ipu_onnx_refuse_attribute(n, attribute->name);
        n->attributes[n->attribute_count++] = attribute;
    }
}

static void read_place(const ipu_onnx_node *n, const char *name, int limit, int *place) {
    if (!ipu_onnx_find_attribute(n, name))
        return;
    int64_t value = ipu_onnx_int(n, name, 0);
    if (value < 0 || value >= limit)
        ipu_onnx_invalid(n, "attribute '%s' is %" PRId64 ", but must be from 0 to %d", name, value,
                         limit - 1);
    else
        *place = (int)value;
}

static void check_inputs(const ipu_onnx_node *n) {
    const ipu_onnx_converter *converter = n->converter;
    bool is_variadic = converter->max_inputs == IPU_ANY_COUNT;
    if (!is_variadic && n->input_count > (size_t)converter->max_inputs)
        ipu_onnx_invalid(n, "it has %zu inputs, but takes at most %d", n->input_count, converter->max_inputs);
    size_t required = (size_t)ipu_max64(converter->min_inputs, is_variadic ? (int64_t)n->input_count : 0);
    for (size_t i = 0; i < required; i++)
        if ((i >= n->input_count || (!n->in[i] && !n->inputs[i].items)) &&
            !ipu_onnx_has_bit(converter->optional_inputs, i))
            ipu_onnx_invalid(n, "input %zu is missing", i);
    for (size_t i = 0; i < n->input_count; i++)
        if (!ipu_onnx_has_bit(converter->type_inputs | converter->bound_inputs | converter->moved_inputs, i))
            ipu_onnx_expect_exact(n->scope, &n->inputs[i]);
}

static bool may_be_sequence(const ipu_onnx_node *n, size_t input) {
    ipu_onnx_importer *importer = n->scope->importer;
    return n->converter ? ipu_onnx_has_bit(n->converter->sequence_inputs, input)
                        : ipu_onnx_function_of(importer->model, &importer->scratch, n->proto) != NULL;
}

static bool prepare(ipu_onnx_node *n) {
    const ipu_pb_node *proto = n->proto;
    size_t room = (size_t)ipu_max64((int64_t)proto->n_input, n->converter ? n->converter->max_inputs : 0);
    n->attributes = ipu_onnx_alloc(n, proto->n_attribute, sizeof *n->attributes);
    n->in = ipu_onnx_alloc(n, room, sizeof *n->in);
    n->inputs = ipu_onnx_alloc(n, room, sizeof *n->inputs);
    n->outputs = ipu_onnx_alloc(n, proto->n_output, sizeof *n->outputs);
    if (!n->attributes || !n->in || !n->inputs || !n->outputs)
        return false;
    read_attributes(n);
    ipu_onnx_read_hints(n);
    ipu_site *site = &n->g->module->site;
    read_place(n, "__ipu_number", IPU_MAX_IPUS, &site->ipu);
    read_place(n, "__pipeline_stage", IPU_MAX_STAGES, &site->stage);
    read_place(n, "__execution_phase", INT32_MAX / 2, &site->phase); /* the backward pass takes as many */
    for (size_t i = 0; i < proto->n_input; i++) {
        if (*proto->input[i])
            n->inputs[i] = ipu_onnx_look_up(n->scope, proto->input[i]);
        n->in[i] = n->inputs[i].value;
        if (n->inputs[i].items && !may_be_sequence(n, i))
            ipu_onnx_unsupported(n, "'%s' is a sequence, but must be a tensor", proto->input[i]);
    }
    for (size_t i = 0; i < proto->n_output; i++)
        n->outputs[i].dtype = IPU_ONNX_INFERRED;
    if (n->converter)
        check_inputs(n);
    return !ipu_onnx_failed(n);
}

static void complete_output(const ipu_onnx_node *n, size_t index) {
    ipu_onnx_binding *output = &n->outputs[index];
    if (output->items)
        return;
    if (!output->value) {
        output->refusal =
            ipu_arena_format(&n->scope->importer->scratch, "output %zu of %s, which is not supported", index,
                             n->proto->op_type);
        return;
    }
    ipu_dtype narrow = output->value->type.dtype;
    for (size_t i = 0; i < n->input_count; i++) {
        if (n->in[i] && output->dtype == IPU_ONNX_INFERRED && n->in[i]->type.dtype == narrow)
            output->dtype = n->inputs[i].dtype;
        output->is_clamped |=
            n->inputs[i].is_clamped && n->converter && ipu_onnx_has_bit(n->converter->moved_inputs, i);
    }
    if (output->dtype == IPU_ONNX_INFERRED)
        output->dtype = narrow;
}

static void detach_untrained_inputs(ipu_onnx_node *n) {
    for (size_t i = 0; i < n->input_count && !ipu_onnx_failed(n); i++)
        if (n->in[i] && !n->in[i]->is_static && ipu_onnx_has_bit(n->converter->untrained_inputs, i))
            n->in[i] = ipu_emit(n->g, &ipu_op_detach, IPU_INPUTS(n->in[i]), IPU_NO_ATTRS);
}

static void convert_op(ipu_onnx_node *n) {
    bool lacks_opset = n->opset < 1 && ipu_onnx_is_default_domain(n->proto->domain);
    if (lacks_opset || (n->output_count == 0) != (n->converter->op == &ipu_op_abort)) {
        ipu_onnx_invalid(n, lacks_opset       ? "the model does not import the default opset"
                            : n->output_count ? "it cannot have outputs"
                                              : "it has no outputs");
        return;
    }
    if (n->scope->importer->is_forward && !n->scope->importer->is_draft)
        ipu_onnx_check_as_popart(n);
    if (ipu_onnx_is_training(n))
        detach_untrained_inputs(n);
    if (ipu_onnx_failed(n))
        return;
    size_t first_node = n->g->nodes.count;
    ipu_value *first_output = n->converter->convert(n);
    if (n->output_count)
        n->outputs[0].value = first_output;
    ipu_onnx_tune(n, first_node);
    for (size_t i = 0; i < n->output_count; i++)
        complete_output(n, i);
}

ipu_value *ipu_onnx_convert_as(const ipu_onnx_node *n, const char *op_type, size_t input_count,
                               ipu_value *const *inputs) {
    if (ipu_onnx_failed(n))
        return NULL;
    ipu_onnx_node part = *n;
    part.converter = ipu_names_find(&n->scope->importer->model->converters_by_type, op_type);
    part.input_count = input_count;
    size_t room = (size_t)ipu_max64((int64_t)input_count, part.converter->max_inputs);
    part.in = ipu_onnx_alloc(n, room, sizeof *part.in);
    part.inputs = ipu_onnx_alloc(n, room, sizeof *part.inputs);
    if (!part.in || !part.inputs)
        return NULL;
    for (size_t i = 0; i < input_count; i++) {
        part.in[i] = inputs[i];
        if (inputs[i])
            part.inputs[i] = (ipu_onnx_binding){.value = inputs[i], .dtype = inputs[i]->type.dtype};
    }
    check_inputs(&part);
    return ipu_onnx_failed(n) ? NULL : part.converter->convert(&part);
}

static void convert_call_or_custom(ipu_onnx_node *n) {
    ipu_onnx_importer *importer = n->scope->importer;
    const ipu_pb_function *function = ipu_onnx_function_of(importer->model, &importer->scratch, n->proto);
    if (function) {
        ipu_onnx_convert_call(n, function);
        return;
    }
    size_t first_node = n->g->nodes.count;
    ipu_onnx_convert_custom(n);
    ipu_onnx_tune(n, first_node);
    for (size_t i = 0; i < n->output_count; i++)
        complete_output(n, i);
}

/* A schedule finds tensors by name, so one that is passed through needs a value of its own. */
static void bind_output(const ipu_onnx_node *n, size_t index) {
    ipu_onnx_binding output = n->outputs[index];
    ipu_value *passed = output.value;
    if (n->scope->importer->is_forward && *n->proto->output[index] && passed && passed->name) {
        output.value = ipu_emit(n->g, &ipu_op_identity, IPU_INPUTS(passed), IPU_NO_ATTRS);
        if (output.value)
            output.value->contents = passed->contents;
    }
    ipu_onnx_bind(n->scope, n->proto->output[index], output);
}

static void convert_node(ipu_onnx_scope *scope, const ipu_pb_node *proto) {
    ipu_onnx_importer *importer = scope->importer;
    ipu_onnx_node n = {.g = importer->g,
                       .scope = scope,
                       .proto = proto,
                       .converter = ipu_onnx_converter_of(importer->model, proto),
                       .opset = scope->opset,
                       .input_count = proto->n_input,
                       .output_count = proto->n_output};
    ipu_onnx_begin_op(&n);
    ipu_onnx_count_nodes(&n, 1);
    if (scope->depth >= IPU_ONNX_MAX_DEPTH)
        ipu_onnx_invalid(&n, "functions are recursive, or nested more than %d deep", IPU_ONNX_MAX_DEPTH);
    if (!prepare(&n))
        return;
    if (importer->is_forward && !importer->is_draft)
        ipu_onnx_note_portability(&n);
    ipu_site site = n.g->module->site;
    if (n.converter)
        convert_op(&n);
    else
        convert_call_or_custom(&n);
    n.g->module->site = site;
    for (size_t i = 0; i < n.output_count && !ipu_onnx_failed(&n); i++)
        bind_output(&n, i);
}

void ipu_onnx_convert_nodes(ipu_onnx_scope *scope, ipu_pb_node *const *nodes, size_t count) {
    for (size_t i = 0; i < count && !ipu_module_failed(scope->importer->g->module); i++)
        convert_node(scope, nodes[i]);
}
