/* Reading a node's attributes, and the inputs whose values are needed at once. */
#include "base/arithmetic.h"
#include "engine/onnx/convert.h"
#include "engine/ops/inner.h"
#include "engine/ops/scheduled.h"
#include "engine/passes/compile.h"

#include <string.h>

enum {
    MAX_LIST_LENGTH = 1 << 20
};

void *ipu_onnx_invalid(const ipu_onnx_node *n, const char *format, ...) {
    va_list args;
    va_start(args, format);
    ipu_module_fail(n->g->module, ipu_error_v(IPU_INVALID, format, args));
    va_end(args);
    return NULL;
}

void *ipu_onnx_unsupported(const ipu_onnx_node *n, const char *format, ...) {
    va_list args;
    va_start(args, format);
    ipu_module_fail(n->g->module, ipu_error_v(IPU_UNSUPPORTED, format, args));
    va_end(args);
    return NULL;
}

void *ipu_onnx_refuse_verbatim(const ipu_onnx_node *n, ipu_status *status) {
    ipu_module *module = n->g->module;
    const ipu_origin *origin = module->site.origin;
    module->site.origin = NULL;
    ipu_module_fail(module, status);
    module->site.origin = origin;
    return NULL;
}

bool ipu_onnx_failed(const ipu_onnx_node *n) {
    return ipu_module_failed(n->g->module);
}

void *ipu_onnx_alloc(const ipu_onnx_node *n, size_t count, size_t item_bytes) {
    void *items = ipu_arena_alloc(&n->scope->importer->scratch, count, item_bytes);
    if (!items)
        ipu_module_fail(n->g->module, ipu_no_memory());
    return items;
}

bool ipu_onnx_count_nodes(const ipu_onnx_node *n, size_t count) {
    n->scope->importer->node_count += count;
    if (n->scope->importer->node_count > IPU_ONNX_MAX_NODES)
        ipu_onnx_unsupported(n, "the model expands to more than %d nodes", IPU_ONNX_MAX_NODES);
    return !ipu_onnx_failed(n);
}

bool ipu_onnx_is_training(const ipu_onnx_node *n) {
    return n->scope->importer->is_training;
}

static ipu_value *seed_within(ipu_inner *inner, ipu_graph *g, uint32_t number) {
    if (!inner)
        return ipu_step_seed(g, number);
    ipu_value *seed = ipu_inner_read(inner, seed_within(inner->parent, inner->outer, number));
    return inner->pass ? ipu_emit(g, &ipu_op_random_seed, IPU_INPUTS(seed, inner->pass), IPU_NO_ATTRS) : seed;
}

ipu_value *ipu_onnx_seed(const ipu_onnx_node *n, uint32_t number) {
    return seed_within(n->scope->importer->inner, n->g, number);
}

ipu_value *ipu_onnx_next_seed(const ipu_onnx_node *n) {
    return ipu_onnx_seed(n, n->scope->importer->seed_count++);
}

int ipu_onnx_find_word(const char *words, const char *word) {
    for (int index = 0; words && *words; index++) {
        size_t length = strcspn(words, " ");
        if (length == strlen(word) && !strncmp(words, word, length))
            return index;
        words += length + (words[length] == ' ');
    }
    return -1;
}

const ipu_pb_attribute *ipu_onnx_find_attribute(const ipu_onnx_node *n, const char *name) {
    for (size_t i = 0; i < n->attribute_count; i++)
        if (!strcmp(n->attributes[i]->name, name))
            return n->attributes[i];
    return NULL;
}

const ipu_pb_attribute *ipu_onnx_attribute(const ipu_onnx_node *n, const char *name,
                                           IpuPb__Attribute__Kind kind) {
    static const char *const kinds[] = {
        "",        "a float",          "an integer",         "a string",         "a tensor",
        "a graph", "a list of floats", "a list of integers", "a list of strings"};
    const ipu_pb_attribute *attribute = ipu_onnx_find_attribute(n, name);
    if (attribute && (attribute->type != (int32_t)kind || (kind == IPU_ONNX_KIND(TENSOR) && !attribute->t) ||
                      (kind == IPU_ONNX_KIND(GRAPH) && !attribute->g)))
        return ipu_onnx_invalid(n, "attribute '%s' must be %s", name, kinds[kind]);
    return attribute;
}

static int64_t saturate(int64_t value) {
    return ipu_min64(ipu_max64(value, INT32_MIN), INT32_MAX);
}

int64_t ipu_onnx_int(const ipu_onnx_node *n, const char *name, int64_t otherwise) {
    const ipu_pb_attribute *attribute = ipu_onnx_attribute(n, name, IPU_ONNX_KIND(INT));
    return attribute ? saturate(attribute->i) : otherwise;
}

int64_t ipu_onnx_required_int(const ipu_onnx_node *n, const char *name) {
    if (!ipu_onnx_find_attribute(n, name))
        ipu_onnx_invalid(n, "attribute '%s' is missing", name);
    return ipu_onnx_int(n, name, 1);
}

double ipu_onnx_real(const ipu_onnx_node *n, const char *name, double otherwise) {
    const ipu_pb_attribute *attribute = ipu_onnx_attribute(n, name, IPU_ONNX_KIND(FLOAT));
    return attribute ? attribute->f : otherwise;
}

int ipu_onnx_choice(const ipu_onnx_node *n, const char *name, const char *choices) {
    const ipu_pb_attribute *attribute = ipu_onnx_attribute(n, name, IPU_ONNX_KIND(STRING));
    int index = attribute && *attribute->s ? ipu_onnx_find_word(choices, attribute->s) : 0;
    if (index >= 0)
        return index;
    ipu_onnx_unsupported(n, "%s '%s' is not supported; these are: %s", name, attribute->s, choices);
    return 0;
}

int ipu_onnx_axis(const ipu_onnx_node *n, int rank, int64_t otherwise) {
    int axis = 0;
    return ipu_succeeds(n->g, ipu_axis_resolve(ipu_onnx_int(n, "axis", otherwise), rank, &axis)) ? axis : 0;
}

ipu_dtype ipu_onnx_dtype_attribute(const ipu_onnx_node *n, const char *name, ipu_dtype otherwise) {
    if (ipu_onnx_find_attribute(n, name))
        ipu_succeeds(n->g, ipu_onnx_dtype(ipu_onnx_int(n, name, 0), &otherwise));
    return otherwise;
}

void ipu_onnx_check_stash_type(const ipu_onnx_node *n) {
    ipu_dtype dtype = ipu_onnx_dtype_attribute(n, "stash_type", IPU_FLOAT32);
    if (ipu_dtype_narrowed(dtype) != IPU_FLOAT32)
        ipu_onnx_unsupported(n, "a stash_type of %s is not supported", ipu_dtype_name(dtype));
}

static ipu_value *input_or_null(const ipu_onnx_node *n, size_t input) {
    return input < n->input_count ? n->in[input] : NULL;
}

static ipu_onnx_reals read_input(const ipu_onnx_node *n, const char *name, ipu_value *x) {
    size_t count = (size_t)ipu_type_elems(&x->type);
    if (ipu_onnx_find_attribute(n, name))
        ipu_onnx_invalid(n, "'%s' is given both as an attribute and as an input", name);
    if (count > MAX_LIST_LENGTH)
        ipu_onnx_invalid(n, "'%s' cannot have %zu elements", name, count);
    if (count && !x->is_static)
        ipu_onnx_unsupported(n,
                             "its '%s' comes from %s, which depends on the model's input data; "
                             "data-dependent shapes and settings are not supported",
                             name, ipu_value_label(x).chars);
    if (count && !x->contents && !ipu_onnx_failed(n))
        ipu_succeeds(n->g, ipu_evaluate_setting(n->g->module, x));
    double *items = ipu_onnx_failed(n) ? NULL : ipu_onnx_alloc(n, count, sizeof *items);
    if (!items || (count && !x->contents))
        return (ipu_onnx_reals){0};
    for (size_t i = 0; i < count; i++)
        items[i] = x->contents->is_splat ? x->contents->splat
                                         : ipu_element_load(x->type.dtype, x->contents->data, (int64_t)i);
    return (ipu_onnx_reals){count, items};
}

ipu_onnx_reals ipu_onnx_read_reals(const ipu_onnx_node *n, const char *name, size_t input) {
    if (input_or_null(n, input))
        return read_input(n, name, n->in[input]);
    const ipu_pb_attribute *attribute = ipu_onnx_attribute(n, name, IPU_ONNX_KIND(FLOATS));
    double *items = attribute ? ipu_onnx_alloc(n, attribute->n_floats, sizeof *items) : NULL;
    if (!items)
        return (ipu_onnx_reals){0};
    for (size_t i = 0; i < attribute->n_floats; i++)
        items[i] = attribute->floats[i];
    return (ipu_onnx_reals){attribute->n_floats, items};
}

static ipu_onnx_ints read_int_input(const ipu_onnx_node *n, const char *name, ipu_value *x) {
    if (ipu_dtype_is_float(x->type.dtype))
        ipu_onnx_invalid(n, "'%s' is %s, but must be integers", name, ipu_dtype_name(x->type.dtype));
    ipu_onnx_reals reals = read_input(n, name, x);
    int64_t *items = reals.items ? ipu_onnx_alloc(n, reals.count, sizeof *items) : NULL;
    if (!items)
        return (ipu_onnx_ints){0};
    for (size_t i = 0; i < reals.count; i++)
        items[i] = saturate((int64_t)reals.items[i]);
    return (ipu_onnx_ints){reals.count, items};
}

ipu_onnx_ints ipu_onnx_read_ints(const ipu_onnx_node *n, const char *name, size_t input) {
    if (input_or_null(n, input))
        return read_int_input(n, name, n->in[input]);
    const ipu_pb_attribute *attribute = ipu_onnx_attribute(n, name, IPU_ONNX_KIND(INTS));
    int64_t *items = attribute ? ipu_onnx_alloc(n, attribute->n_ints, sizeof *items) : NULL;
    if (!items)
        return (ipu_onnx_ints){0};
    for (size_t i = 0; i < attribute->n_ints; i++)
        items[i] = saturate(attribute->ints[i]);
    return (ipu_onnx_ints){attribute->n_ints, items};
}

void ipu_onnx_fill_ints(const ipu_onnx_node *n, const char *name, size_t input, size_t count,
                        int64_t otherwise, int64_t *out_values) {
    ipu_onnx_ints list = ipu_onnx_read_ints(n, name, input);
    if (list.items && list.count != count)
        ipu_onnx_invalid(n, "'%s' has %zu values, but needs %zu", name, list.count, count);
    for (size_t i = 0; i < count; i++)
        out_values[i] = list.items && list.count == count ? list.items[i] : otherwise;
}

double ipu_onnx_read_scalar(const ipu_onnx_node *n, const char *name, size_t input, double otherwise) {
    if (!input_or_null(n, input))
        return otherwise;
    ipu_onnx_reals list = read_input(n, name, n->in[input]);
    if (list.count == 1)
        return list.items[0];
    ipu_onnx_invalid(n, "'%s' has %zu values, but needs one", name, list.count);
    return otherwise;
}

ipu_value *ipu_onnx_scalar_input(const ipu_onnx_node *n, size_t input) {
    ipu_value *x = n->in[input];
    if (ipu_type_elems(&x->type) != 1)
        return ipu_onnx_invalid(n, "%s is %s, but must have one element", ipu_value_label(x).chars,
                                ipu_type_label(&x->type).chars);
    return x->type.rank ? ipu_reshape(n->g, x, 0, x->type.dims) : x;
}

ipu_onnx_axes ipu_onnx_resolve_axes(const ipu_onnx_node *n, ipu_onnx_ints list, int rank) {
    ipu_onnx_axes axes = {0};
    for (size_t i = 0; i < list.count; i++) {
        int axis = 0;
        if (!ipu_succeeds(n->g, ipu_axis_resolve(list.items[i], rank, &axis)))
            break;
        if (axes.bits >> axis & 1) {
            ipu_onnx_invalid(n, "axis %d is listed twice", axis);
            break;
        }
        axes.bits |= 1U << axis;
        axes.items[axes.count++] = axis;
    }
    return axes;
}

ipu_onnx_axes ipu_onnx_axis_range(int first, int end) {
    ipu_onnx_axes axes = {0};
    for (int axis = first; axis < end; axis++) {
        axes.bits |= 1U << axis;
        axes.items[axes.count++] = axis;
    }
    return axes;
}

bool ipu_onnx_wants(const ipu_onnx_node *n, size_t output) {
    return output < n->output_count && *n->proto->output[output];
}

bool ipu_onnx_expect_shape(const ipu_onnx_node *n, size_t input, int rank, const int64_t *dims) {
    const ipu_type *type = &n->in[input]->type;
    bool suits = type->rank == rank;
    bool has_free_axis = false;
    for (int axis = 0; axis < rank; axis++) {
        suits &= dims[axis] == -1 || dims[axis] == type->dims[axis];
        has_free_axis |= dims[axis] == -1;
    }
    if (!suits)
        ipu_onnx_invalid(n, "input '%s' is %s, but its shape must be %s%s", n->proto->input[input],
                         ipu_type_label(type).chars, ipu_dims_label(rank, dims).chars,
                         has_free_axis ? ", where -1 is any extent" : "");
    return suits;
}

ipu_value *ipu_onnx_split_heads(const ipu_onnx_node *n, size_t input, int64_t heads) {
    const ipu_type *type = &n->in[input]->type;
    if (type->rank != 3 || heads < 1 || type->dims[2] % heads)
        return ipu_onnx_invalid(n, "input '%s' is %s, but needs three axes, the last for %d equal heads",
                                n->proto->input[input], ipu_type_label(type).chars, (int)heads);
    return ipu_regroup(n->g, n->in[input], 2, 1, IPU_DIMS(heads, type->dims[2] / heads));
}
