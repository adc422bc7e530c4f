/* PopART's node attributes that say how to compute a result, and where the user wrote the node. */
#include "engine/onnx/convert.h"

#include <stdlib.h>
#include <strings.h>

enum { /* PopART's numbers */
    RECOMPUTE_TYPE_CHECKPOINT = 1,
    RECOMPUTE_TYPE_RECOMPUTE = 2
};

/* Our Builder gives each node a doc string such as "Added at net.py:12". */
static const char *read_source(const ipu_onnx_node *n, int *out_line) {
    static const char start[] = "Added at ";
    const char *doc = n->proto->doc_string;
    const char *colon = strrchr(doc, ':');
    if (!colon || strncmp(doc, start, strlen(start)) != 0)
        return NULL;
    long line = strtol(colon + 1, NULL, 10);
    *out_line = line > 0 && line <= INT32_MAX ? (int)line : 0;
    const char *file = doc + strlen(start);
    return ipu_arena_format(&n->scope->importer->scratch, "%.*s", (int)(colon - file), file);
}

void ipu_onnx_begin_op(const ipu_onnx_node *n) {
    const ipu_onnx_scope *scope = n->scope;
    const char *name =
        ipu_arena_format(&scope->importer->scratch, "%s%s", scope->prefix, ipu_onnx_node_name(n->proto));
    int line = 0;
    const char *file = read_source(n, &line);
    n->g->module->site = scope->site;
    ipu_module_begin_op(n->g->module, n->proto->op_type, name, file, line);
}

static void read_serialisation(const ipu_onnx_node *n, ipu_hints *hints) {
    /* In the order of the hint's axes. */
    hints->serial_axis =
        ipu_onnx_choice(n, "__serialize_matmul_mode", "none input_channels reducing_dim output_channels");
    if (!hints->serial_axis)
        return;
    hints->serial_factor = ipu_onnx_required_int(n, "__serialize_matmul_factor");
    hints->serial_keeps_precision = ipu_onnx_int(n, "__serialize_matmul_precision", 0) != 0;
}

void ipu_onnx_read_hints(const ipu_onnx_node *n) {
    ipu_module *module = n->g->module;
    const ipu_origin *caller = n->scope->site.origin;
    ipu_hints hints = {.recomputation = caller && caller->hints ? caller->hints->recomputation : 0};
    int64_t type = ipu_onnx_int(n, "__recompute_output_in_backward_pass", 0);
    if (type == RECOMPUTE_TYPE_CHECKPOINT || type == RECOMPUTE_TYPE_RECOMPUTE)
        hints.recomputation = type == RECOMPUTE_TYPE_RECOMPUTE ? IPU_HINT_RECOMPUTE : IPU_HINT_CHECKPOINT;
    read_serialisation(n, &hints);
    int64_t batch_axis = ipu_onnx_int(n, "batch_axis", -1);
    if (batch_axis >= 0 && batch_axis < IPU_MAX_RANK)
        hints.batch_axis_plus_one = (int)batch_axis + 1;
    if (ipu_onnx_failed(n) || !(hints.recomputation || hints.serial_axis || hints.batch_axis_plus_one))
        return;
    ipu_origin origin = *module->site.origin;
    origin.hints = ipu_arena_copy(&module->arena, &hints, 1, sizeof hints);
    module->site.origin = ipu_arena_copy(&module->arena, &origin, 1, sizeof origin);
}

/* A list has an item for each of the node's convolutions. */
static double read_proportion(const ipu_onnx_node *n, const ipu_pb_attribute *given, size_t index) {
    double value =
        given->n_floats ? given->floats[index % given->n_floats] : ipu_onnx_real(n, given->name, 1);
    if (!(value > 0 && value <= 1))
        ipu_onnx_invalid(n, "its available memory proportion must be above 0 and at most 1, not %g", value);
    return value;
}

static int64_t read_is_half(const ipu_onnx_node *n, const ipu_pb_attribute *given, size_t index) {
    const char *type = given->n_strings ? given->strings[index % given->n_strings] : given->s;
    if (strcasecmp(type, "half") != 0 && strcasecmp(type, "float") != 0)
        ipu_onnx_invalid(n, "its partials type must be 'half' or 'float', not '%s'", type);
    return strcasecmp(type, "half") == 0;
}

static bool lacks(const ipu_node *node, const char *attr) {
    return ipu_onnx_find_word(node->op->attrs, attr) >= 0 && !ipu_node_attr(node, attr);
}

static void add_attr(const ipu_onnx_node *n, ipu_node *node, const ipu_attr *added) {
    ipu_attr *attrs = ipu_onnx_alloc(n, node->attr_count + 1, sizeof *attrs);
    if (!attrs)
        return;
    for (size_t i = 0; i < node->attr_count; i++)
        attrs[i] = node->attrs[i];
    attrs[node->attr_count] = *added;
    ipu_node tuned = *node;
    tuned.attr_count++;
    if (ipu_succeeds(n->g, ipu_node_take_attrs(&tuned, attrs)))
        *node = tuned;
}

void ipu_onnx_tune(const ipu_onnx_node *n, size_t first_node) {
    const ipu_pb_attribute *memory = ipu_onnx_find_attribute(n, "__available_memory");
    const ipu_pb_attribute *partials = ipu_onnx_find_attribute(n, "__partials_type");
    size_t memory_count = 0;
    size_t partials_count = 0;
    for (size_t i = first_node; (memory || partials) && i < n->g->nodes.count && !ipu_onnx_failed(n); i++) {
        ipu_node *node = n->g->nodes.items[i];
        if (memory && lacks(node, "memory_proportion"))
            add_attr(n, node,
                     &(ipu_attr)IPU_REAL("memory_proportion", read_proportion(n, memory, memory_count++)));
        if (partials && lacks(node, "half_partials"))
            add_attr(n, node,
                     &(ipu_attr)IPU_INT("half_partials", read_is_half(n, partials, partials_count++)));
    }
}
