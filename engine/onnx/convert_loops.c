/* Loops. The number of passes is fixed at import, but a condition can skip the later ones. */
#include "engine/onnx/body.h"

#include <inttypes.h>
#include <math.h>

typedef struct loop {
    ipu_onnx_node *n;
    const ipu_pb_graph *body;
    ipu_inner inner;
    size_t carried_count;
    ipu_onnx_binding *arguments; /* of the body */
    ipu_value **outputs;         /* what carries each of the node's */
} loop;

static bool begin(loop *l, int64_t count) {
    const ipu_onnx_node *n = l->n;
    l->arguments = ipu_onnx_alloc(n, l->n->input_count, sizeof *l->arguments);
    l->outputs = ipu_onnx_alloc(n, n->output_count, sizeof(ipu_value *));
    return l->arguments && l->outputs &&
           ipu_loop_begin(&l->inner, n->g, n->scope->importer->inner, n->proto->op_type, count);
}

static void carry_inputs(loop *l, size_t first) {
    for (size_t i = 0; i < l->carried_count; i++) {
        if (!l->n->in[first + i])
            ipu_onnx_invalid(l->n, "input %zu is missing", first + i);
        l->arguments[first + i] = l->n->inputs[first + i];
        l->outputs[i] = l->arguments[first + i].value = ipu_loop_carry(&l->inner, l->n->in[first + i]);
    }
}

static void check_carried(const loop *l, const ipu_onnx_binding *results) {
    for (size_t i = 0; i < l->carried_count; i++)
        if (!ipu_type_equal(&results[i].value->type, &l->outputs[i]->type))
            ipu_onnx_unsupported(l->n, "carried value %zu changes from %s to %s, but shapes must stay fixed",
                                 i, ipu_type_label(&l->outputs[i]->type).chars,
                                 ipu_type_label(&results[i].value->type).chars);
}

static ipu_value *finish(loop *l, const ipu_onnx_binding *results) {
    ipu_loop_end(&l->inner);
    for (size_t i = 0; i < l->n->output_count; i++)
        l->n->outputs[i] =
            (ipu_onnx_binding){.value = ipu_loop_final(&l->inner, l->outputs[i]), .dtype = results[i].dtype};
    return l->n->outputs[0].value;
}

/* Loop's inputs. Its body takes the pass's number and the condition there, and gives the condition first. */
enum {
    TRIP_COUNT,
    CONDITION,
    FIRST_CARRIED
};

static ipu_value *shaped_as_declared(ipu_graph *g, ipu_value *scalar, const ipu_pb_value_info *info) {
    const ipu_pb_shape *shape = info->type && info->type->tensor_type ? info->type->tensor_type->shape : NULL;
    return shape && shape->n_dim == 1 ? ipu_reshape(g, scalar, IPU_DIMS(1)) : scalar;
}

/* A pass runs only if the condition holds, so inside it that is a constant. */
static void begin_pass(const loop *l, ipu_graph *g, ipu_value *number, ipu_onnx_binding *arguments) {
    ipu_value *pass = shaped_as_declared(g, number, l->body->input[TRIP_COUNT]);
    ipu_value *holds =
        shaped_as_declared(g, ipu_splat(g, &(ipu_type){.dtype = IPU_BOOL}, 1), l->body->input[CONDITION]);
    arguments[TRIP_COUNT] = (ipu_onnx_binding){.value = pass, .dtype = IPU_INT64};
    arguments[CONDITION] = (ipu_onnx_binding){.value = holds, .dtype = IPU_BOOL};
}

static ipu_onnx_binding *import_pass(loop *l, ipu_inner *inner) {
    for (size_t i = FIRST_CARRIED; i < l->n->input_count; i++)
        l->arguments[i].value = ipu_inner_read(inner, l->arguments[i].value);
    begin_pass(l, inner->g, ipu_inner_read(inner, l->inner.pass), l->arguments);
    ipu_onnx_binding *results = ipu_onnx_import_body(l->n, l->body, inner, l->n->input_count, l->arguments);
    if (results)
        check_carried(l, results + 1);
    return ipu_onnx_failed(l->n) ? NULL : results;
}

/* Stops early by branching round the passes that are left. */
static ipu_onnx_binding *import_guarded_pass(loop *l) {
    const ipu_onnx_node *n = l->n;
    ipu_graph *g = l->inner.g;
    ipu_value *holds = ipu_loop_carry(&l->inner, ipu_onnx_scalar_input(n, CONDITION));
    ipu_inner taken, skipped;
    if (!ipu_inner_begin(&taken, g, &l->inner, "pass") || !ipu_inner_begin(&skipped, g, &l->inner, "skip"))
        return NULL;
    ipu_onnx_binding *results = import_pass(l, &taken);
    if (!results)
        return NULL;
    ipu_inner_give(&taken, ipu_reshape(taken.g, results[0].value, 0, NULL));
    ipu_inner_give(&skipped, ipu_inner_read(&skipped, holds));
    for (size_t i = 0; i < n->output_count; i++) {
        ipu_value *result = results[1 + i].value;
        ipu_inner_give(&taken, result);
        ipu_inner_give(&skipped, i < l->carried_count ? ipu_inner_read(&skipped, l->outputs[i])
                                                      : ipu_filled(skipped.g, &result->type, 0));
    }
    const ipu_node *branch = ipu_branch_end(&taken, &skipped, holds);
    if (!branch)
        return NULL;
    ipu_loop_set(&l->inner, holds, branch->out[0]);
    for (size_t i = 0; i <= n->output_count; i++)
        results[i].value = branch->out[i];
    return results;
}

static bool is_known_to_hold(const ipu_onnx_node *n, ipu_value *condition) {
    ipu_onnx_binding binding = {.value = condition, .dtype = IPU_BOOL};
    ipu_onnx_node reader = *n;
    reader.in = &condition;
    reader.inputs = &binding;
    reader.input_count = 1;
    return condition->is_static && ipu_onnx_read_scalar(&reader, "condition", 0, 0) != 0;
}

static bool carries_sequence(const ipu_onnx_node *n) {
    for (size_t i = FIRST_CARRIED; i < n->input_count; i++)
        if (n->inputs[i].items)
            return true;
    return false;
}

static int64_t read_trip_count(const ipu_onnx_node *n) {
    double count = ipu_onnx_read_scalar(n, "trip count", TRIP_COUNT, INT32_MAX);
    if (count >= INT32_MAX && !carries_sequence(n))
        ipu_onnx_unsupported(n, "it needs a trip count below 2^31: a condition alone cannot end a loop");
    const ipu_value *condition = n->in[CONDITION];
    bool never_runs = condition && condition->is_static && !is_known_to_hold(n, n->in[CONDITION]);
    return count > 0 && !never_runs && !ipu_onnx_failed(n) ? (int64_t)fmin(count, INT32_MAX) : 0;
}

static ipu_onnx_binding *import_loop(loop *l, int64_t count, bool is_guarded) {
    if (!begin(l, count))
        return NULL;
    carry_inputs(l, FIRST_CARRIED);
    return is_guarded ? import_guarded_pass(l) : import_pass(l, &l->inner);
}

/* A sequence may grow with each pass, so the passes are written out. */
static ipu_value *unroll(loop *l, int64_t count) {
    ipu_onnx_node *n = l->n;
    ipu_onnx_binding *arguments = ipu_onnx_alloc(n, n->input_count, sizeof *arguments);
    if (!arguments || n->output_count > l->carried_count)
        return ipu_onnx_unsupported(n, "a loop that carries a sequence cannot have scan outputs");
    for (size_t i = 0; i < l->carried_count; i++)
        n->outputs[i] = n->inputs[FIRST_CARRIED + i];
    ipu_value *condition = n->in[CONDITION];
    for (int64_t pass = 0; pass < count && ipu_onnx_count_nodes(n, n->input_count); pass++) {
        if (condition && !condition->is_static)
            return ipu_onnx_unsupported(n, "it carries a sequence, so its condition cannot depend on data");
        if (condition && !is_known_to_hold(n, condition))
            break;
        begin_pass(l, n->g, ipu_splat(n->g, &(ipu_type){.dtype = IPU_INT32}, (double)pass), arguments);
        for (size_t i = 0; i < l->carried_count; i++)
            arguments[FIRST_CARRIED + i] = n->outputs[i];
        const ipu_onnx_binding *results = ipu_onnx_import_body(n, l->body, NULL, n->input_count, arguments);
        if (!results || !results[0].value)
            return ipu_onnx_invalid(n, "its condition must be a tensor");
        condition = condition ? results[0].value : NULL;
        for (size_t i = 0; i < l->carried_count; i++)
            n->outputs[i] = results[1 + i];
    }
    return n->outputs[0].value;
}

static ipu_value *convert_loop(ipu_onnx_node *n) {
    loop l = {.n = n, .body = ipu_onnx_body(n, "body")};
    if (n->input_count < FIRST_CARRIED || n->output_count < n->input_count - FIRST_CARRIED)
        return ipu_onnx_invalid(n,
                                "it needs a trip count, a condition, and an output for each further input");
    if (!ipu_onnx_expect_signature(n, l.body, n->input_count, 1 + n->output_count))
        return NULL;
    l.carried_count = n->input_count - FIRST_CARRIED;
    int64_t count = read_trip_count(n);
    if (carries_sequence(n))
        return unroll(&l, count);
    bool has_condition = n->in[CONDITION] && count > 0;
    bool is_guarded = has_condition && !n->in[CONDITION]->is_static;
    ipu_onnx_binding *results = import_loop(&l, count, is_guarded);
    /* Only the imported body shows whether the condition can fail. */
    if (results && has_condition && !is_guarded && !is_known_to_hold(n, results[0].value))
        results = import_loop(&l, count, is_guarded = true);
    if (!results)
        return NULL;
    results++;
    if (is_guarded && n->output_count > l.carried_count && !n->scope->importer->is_forward)
        return ipu_onnx_unsupported(
            n, "its scan outputs have no fixed shape, since the condition may end it early");
    for (size_t i = 0; i < n->output_count; i++) {
        if (i < l.carried_count)
            ipu_loop_set(&l.inner, l.outputs[i], results[i].value);
        else
            l.outputs[i] = ipu_loop_collect(&l.inner, results[i].value, l.inner.pass);
    }
    return finish(&l, results);
}

static int64_t item_of(const ipu_onnx_node *n, const char *name, size_t index) {
    ipu_onnx_ints list = ipu_onnx_read_ints(n, name, IPU_ONNX_NO_INPUT);
    if (list.count && index >= list.count)
        ipu_onnx_invalid(n, "attribute '%s' has only %zu items", name, list.count);
    return index < list.count ? list.items[index] : 0;
}

/* In PopART a step keeps the scanned axis, with extent 1, and the steps' outputs are joined, not stacked. */
static bool keeps_scanned_axis(const ipu_onnx_node *n) {
    return n->scope->importer->is_forward;
}

/* With the steps along the first axis. */
static ipu_value *scanned_input(const ipu_onnx_node *n, ipu_value *x, size_t index) {
    int axis;
    if (!x ||
        !ipu_succeeds(n->g, ipu_axis_resolve(item_of(n, "scan_input_axes", index), x->type.rank, &axis)))
        return NULL;
    x = ipu_move_axis(n->g, x, axis, 0);
    return keeps_scanned_axis(n) ? ipu_regroup(n->g, x, axis + 1, 0, IPU_DIMS(1)) : x;
}

static ipu_value *scanned_output(const ipu_onnx_node *n, ipu_value *steps, size_t index) {
    if (!steps)
        return NULL;
    const ipu_type *type = &steps->type;
    bool joins = keeps_scanned_axis(n) && type->rank > 1;
    int axis;
    if (!ipu_succeeds(n->g,
                      ipu_axis_resolve(item_of(n, "scan_output_axes", index), type->rank - joins, &axis)))
        return NULL;
    ipu_value *y = ipu_move_axis(n->g, steps, 0, axis);
    return joins ? ipu_regroup(n->g, y, axis, 2, IPU_DIMS(type->dims[0] * type->dims[axis + 1])) : y;
}

static ipu_value *scan_index(const loop *l, const char *directions, size_t index) {
    return item_of(l->n, directions, index) ? ipu_loop_countdown(&l->inner) : l->inner.pass;
}

static bool begin_scan(loop *l) {
    const ipu_onnx_node *n = l->n;
    for (size_t i = 0; l->carried_count + i < n->input_count; i++) {
        size_t input = l->carried_count + i;
        if (!n->in[input])
            ipu_onnx_invalid(n, "input %zu is missing", input);
        ipu_value *rows = scanned_input(n, n->in[input], i);
        if (!rows || (i == 0 && !begin(l, rows->type.dims[0])))
            return false;
        if (rows->type.dims[0] != l->inner.count)
            ipu_onnx_invalid(n, "its scan inputs have %" PRId64 " and %" PRId64 " steps", l->inner.count,
                             rows->type.dims[0]);
        l->arguments[input] = n->inputs[input];
        l->arguments[input].value = ipu_loop_row(&l->inner, rows, scan_index(l, "scan_input_directions", i));
    }
    if (l->arguments)
        carry_inputs(l, 0);
    return l->arguments && !ipu_onnx_failed(n);
}

static ipu_value *convert_scan(ipu_onnx_node *n) {
    enum {
        UNBATCHED_OPSET = 9
    };
    if (n->opset < UNBATCHED_OPSET)
        return ipu_onnx_unsupported(n, "the batched Scan of opset 8 is not supported");
    int64_t scanned = ipu_onnx_required_int(n, "num_scan_inputs");
    if (scanned < 1 || (size_t)scanned > n->input_count || n->input_count - (size_t)scanned > n->output_count)
        return ipu_onnx_invalid(n, "attribute 'num_scan_inputs' does not suit its inputs and outputs");
    loop l = {.n = n, .body = ipu_onnx_body(n, "body"), .carried_count = n->input_count - (size_t)scanned};
    if (!ipu_onnx_expect_signature(n, l.body, n->input_count, n->output_count) || !begin_scan(&l))
        return NULL;
    const ipu_onnx_binding *results = ipu_onnx_import_body(n, l.body, &l.inner, n->input_count, l.arguments);
    if (!results)
        return NULL;
    check_carried(&l, results);
    for (size_t i = 0; i < n->output_count; i++) {
        if (i < l.carried_count)
            ipu_loop_set(&l.inner, l.outputs[i], results[i].value);
        else
            l.outputs[i] = ipu_loop_collect(&l.inner, results[i].value,
                                            scan_index(&l, "scan_output_directions", i - l.carried_count));
    }
    finish(&l, results);
    for (size_t i = l.carried_count; i < n->output_count; i++)
        n->outputs[i].value = scanned_output(n, n->outputs[i].value, i - l.carried_count);
    return n->outputs[0].value;
}

const ipu_onnx_converter ipu_onnx_loops[] = {
    {"Loop", convert_loop, 0, IPU_ANY_COUNT, "body", .static_inputs = IPU_ONNX_BIT(TRIP_COUNT),
     .bound_inputs = IPU_ONNX_BIT(TRIP_COUNT),
     .optional_inputs = IPU_ONNX_BIT(TRIP_COUNT) | IPU_ONNX_BIT(CONDITION),
     .sequence_inputs = IPU_ONNX_ALL_INPUTS << FIRST_CARRIED},
    {"Scan", convert_scan, 1, IPU_ANY_COUNT,
     "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions",
     .optional_inputs = IPU_ONNX_BIT(0)},
    {IPU_GRAPHCORE("PackedDataBlock"), ipu_onnx_convert_packed_block, 5, IPU_ANY_COUNT,
     .attributes = "callback callbackBatchSize maxSequenceLengths resultSize"},
    {0},
};
