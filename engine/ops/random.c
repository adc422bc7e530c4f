/* Random numbers, as pure functions of a seed tensor and of each element's position. */
#include "engine/ops/backward.h"

#include <math.h>

static ipu_status *position_shape(const ipu_node *n, ipu_type *out) {
    *out = n->payload.type;
    return NULL;
}

static ipu_status *draw_shape(const ipu_node *n, ipu_type *out) {
    *out = (ipu_type){.dtype = n->op->opcode == IPU_RANDOM_NORMAL ? IPU_FLOAT32 : IPU_UINT32};
    for (size_t i = 0; i < n->input_count; i++)
        IPU_TRY(ipu_type_broadcast(out, &n->in[i]->type));
    return NULL;
}

#define TERM(op_name, inputs, more_flags, shape_rule, code)                                                  \
    {                                                                                                        \
        .name = (op_name), .min_inputs = (inputs), .max_inputs = (inputs),                                   \
        .flags = IPU_OP_ELEMENTWISE | IPU_OP_PAYLOAD | (more_flags), .shape = (shape_rule), .opcode = (code) \
    }

static const ipu_op position = TERM("position", 0, IPU_OP_UNFOLDED, position_shape, IPU_POSITION);
static const ipu_op bits = TERM("bits", 3, 0, draw_shape, IPU_RANDOM_BITS);
static const ipu_op normal = TERM("normal", 3, 0, draw_shape, IPU_RANDOM_NORMAL);

ipu_value *ipu_element_numbers(ipu_graph *g, const ipu_type *shape) {
    ipu_payload payload = {.type = *shape};
    payload.type.dtype = IPU_UINT32;
    return ipu_node_result(ipu_emit_node(g, &position, 0, NULL, IPU_NO_ATTRS, &payload));
}

static ipu_value *seed_word(ipu_graph *g, ipu_value *seed, int64_t index) {
    return ipu_reshape(g, ipu_slice(g, seed, 0, index, 1, 1), 0, (const int64_t[]){0});
}

static ipu_value *draw_at(ipu_graph *g, const ipu_op *op, ipu_value *seed, ipu_value *positions) {
    ipu_value *first = seed_word(g, seed, 0);
    ipu_value *second = seed_word(g, seed, 1);
    return ipu_emit(g, op, IPU_INPUTS(first, second, positions), IPU_NO_ATTRS);
}

static ipu_value *draw(ipu_graph *g, const ipu_op *op, ipu_value *seed, const ipu_type *shape) {
    return draw_at(g, op, seed, ipu_element_numbers(g, shape));
}

static ipu_status *expect_seed(const ipu_value *seed) {
    if (ipu_type_equal(&seed->type, &(ipu_type){IPU_UINT32, 1, {2}}))
        return NULL;
    return ipu_error(IPU_INVALID, "a seed must be u32[2], but %s is %s", ipu_value_label(seed).chars,
                     ipu_type_label(&seed->type).chars);
}

static ipu_status *read_dims(const ipu_node *n, ipu_dtype dtype, ipu_type *out) {
    const ipu_attr *dims = ipu_node_attr(n, "dims");
    if (!dims || !dims->ints || dims->count > IPU_MAX_RANK)
        return ipu_error(IPU_INVALID, "'dims' must be a list of at most %d extents", IPU_MAX_RANK);
    return ipu_type_make(dtype, (int)dims->count, dims->ints, out);
}

static ipu_status *sample_shape(const ipu_node *n, ipu_type *out) {
    IPU_TRY(expect_seed(n->in[0]));
    int64_t dtype = ipu_node_int(n, "to", IPU_FLOAT32);
    if (dtype != IPU_FLOAT32 && dtype != IPU_FLOAT16)
        return ipu_error(IPU_INVALID, "%s makes only float32 and float16", n->op->name);
    double low = ipu_node_real(n, "low", 0), high = ipu_node_real(n, "high", 1);
    if (!isfinite(low) || !isfinite(high) || low > high)
        return ipu_error(IPU_INVALID, "there is no range from %g up to %g", low, high);
    double mean = ipu_node_real(n, "mean", 0), deviation = ipu_node_real(n, "std", 1);
    if (!isfinite(mean) || !isfinite(deviation) || deviation < 0)
        return ipu_error(IPU_INVALID, "no distribution has mean %g and standard deviation %g", mean,
                         deviation);
    return read_dims(n, (ipu_dtype)dtype, out);
}

static ipu_value *expand_uniform(ipu_graph *g, const ipu_node *n) {
    double low = ipu_node_real(n, "low", 0), high = ipu_node_real(n, "high", 1);
    ipu_value *steps = ipu_with_scalar(g, IPU_SHIFT_RIGHT, draw(g, &bits, n->in[0], &n->out[0]->type), 8);
    ipu_value *y = ipu_times(g, ipu_cast(g, steps, IPU_FLOAT32), (high - low) * 0x1p-24);
    return ipu_as_result(g, n, ipu_plus(g, y, low));
}

static ipu_value *expand_normal(ipu_graph *g, const ipu_node *n) {
    ipu_value *y = ipu_times(g, draw(g, &normal, n->in[0], &n->out[0]->type), ipu_node_real(n, "std", 1));
    return ipu_as_result(g, n, ipu_plus(g, y, ipu_node_real(n, "mean", 0)));
}

static ipu_status *integer_shape(const ipu_node *n, ipu_type *out) {
    IPU_TRY(expect_seed(n->in[0]));
    int64_t low = ipu_node_int(n, "low", 0), high = ipu_node_int(n, "high", 2);
    if (low >= high || low < INT32_MIN || high - 1 > INT32_MAX)
        return ipu_error(IPU_INVALID, "there is no range of int32 from %lld up to %lld", (long long)low,
                         (long long)high);
    return read_dims(n, IPU_INT32, out);
}

static ipu_value *expand_integer(ipu_graph *g, const ipu_node *n) {
    int64_t low = ipu_node_int(n, "low", 0), count = ipu_node_int(n, "high", 2) - low;
    ipu_value *y = draw(g, &bits, n->in[0], &n->out[0]->type);
    if (count <= UINT32_MAX)
        y = ipu_with_scalar(g, IPU_FMOD, y, (double)count);
    return ipu_plus(g, ipu_cast(g, y, IPU_INT32), (double)low);
}

static ipu_status *read_mask(const ipu_node *n, ipu_type *out_mask) {
    const ipu_type *type = &n->in[0]->type;
    *out_mask = *type;
    if (!ipu_node_attr(n, "dims"))
        return NULL;
    IPU_TRY(read_dims(n, type->dtype, out_mask));
    bool suits = out_mask->rank <= type->rank;
    for (int a = 0; suits && a < out_mask->rank; a++)
        suits = out_mask->dims[a] == 1 || out_mask->dims[a] == type->dims[type->rank - out_mask->rank + a];
    return suits
               ? NULL
               : ipu_error(IPU_INVALID, "a mask of shape %s does not broadcast to %s",
                           ipu_dims_label(out_mask->rank, out_mask->dims).chars, ipu_type_label(type).chars);
}

static ipu_status *dropout_shape(const ipu_node *n, ipu_type *out) {
    IPU_TRY(ipu_expect_float(n->in[0]));
    IPU_TRY(expect_seed(n->in[1]));
    double ratio = ipu_node_real(n, "ratio", 0.5);
    if (!(ratio >= 0 && ratio <= 1))
        return ipu_error(IPU_INVALID, "the chance of dropping an element must be from 0 to 1, not %g", ratio);
    int64_t part[3];
    IPU_TRY(ipu_node_ints(n, "part", 3, 1, part));
    if (part[0] < 0 || part[1] < 1 || part[2] < 1)
        return ipu_error(IPU_INVALID, "'part' must be an index, a number of parts and a length");
    IPU_TRY(read_mask(n, out));
    *out = n->in[0]->type;
    return NULL;
}

/* With `part`, the mask is one of several whose runs of elements take turns in a larger one. */
static ipu_value *mask_positions(ipu_graph *g, const ipu_node *n, const ipu_type *mask) {
    const ipu_attr *part = ipu_node_attr(n, "part");
    ipu_value *positions = ipu_element_numbers(g, mask);
    if (!part)
        return positions;
    double index = (double)part->ints[0], count = (double)part->ints[1], run = (double)part->ints[2];
    if (part->ints[2] < ipu_type_elems(mask)) {
        ipu_value *runs = ipu_with_scalar(g, IPU_DIV, positions, run);
        positions = ipu_add(g, positions, ipu_times(g, runs, fmod((count - 1) * run, 0x1p32)));
    }
    return ipu_plus(g, positions, fmod(index * run, 0x1p32));
}

static ipu_value *expand_dropout(ipu_graph *g, const ipu_node *n) {
    double ratio = ipu_node_real(n, "ratio", 0.5);
    ipu_value *x = n->in[0];
    ipu_type mask;
    if (ratio == 0 || !ipu_succeeds(g, read_mask(n, &mask)))
        return x;
    if (ratio == 1)
        return ipu_filled(g, &x->type, 0);
    ipu_value *is_dropped = ipu_with_scalar(
        g, IPU_LESS, draw_at(g, &bits, n->in[1], mask_positions(g, n, &mask)), ratio * 0x1p32);
    ipu_value *kept = ipu_times(g, x, 1 / (1 - ratio));
    return ipu_where(g, is_dropped, ipu_scalar(g, x, 0), kept);
}

/* The seed makes the mask again, so no mask is kept. */
static void dropout_grad(const ipu_backward *b, const ipu_node *n, ipu_value **out_dx) {
    out_dx[0] =
        ipu_emit(b->graph, n->op, IPU_INPUTS(b->dy[0], ipu_recall(b, n->in[1])), n->attr_count, n->attrs);
}

static ipu_status *seed_shape(const ipu_node *n, ipu_type *out) {
    const ipu_type *modifier = &n->in[1]->type;
    IPU_TRY(expect_seed(n->in[0]));
    if (ipu_type_elems(modifier) != 1 || ipu_dtype_is_float(modifier->dtype) ||
        ipu_dtype_is_float8(modifier->dtype))
        return ipu_error(IPU_INVALID, "the modifier must be one integer, not %s",
                         ipu_type_label(modifier).chars);
    *out = n->in[0]->type;
    return NULL;
}

/* Each word is drawn under a key of its own, so that neither is a number that the old seed gives elsewhere.
 */
static ipu_value *expand_seed(ipu_graph *g, const ipu_node *n) {
    static const uint32_t tweaks[] = {0x9E3779B9, 0x7F4A7C15};
    ipu_value *first = seed_word(g, n->in[0], 0);
    ipu_value *second = seed_word(g, n->in[0], 1);
    second = ipu_binary(g, IPU_XOR, second, ipu_constant_borrowed(g, &n->in[0]->type, tweaks));
    ipu_value *modifier = ipu_cast(g, ipu_reshape(g, n->in[1], IPU_DIMS(1)), IPU_UINT32);
    return ipu_emit(g, &bits, IPU_INPUTS(first, second, modifier), IPU_NO_ATTRS);
}

#define RANDOM(op_name, inputs, attributes, shape_rule, expansion)                                           \
    .name = (op_name), .min_inputs = (inputs), .max_inputs = (inputs), .attrs = (attributes),                \
    .flags = IPU_OP_UNFOLDED, .shape = (shape_rule), .expand = (expansion)

const ipu_op ipu_op_random_uniform = {
    RANDOM("random_uniform", 1, "dims to low high", sample_shape, expand_uniform)};
const ipu_op ipu_op_random_normal = {
    RANDOM("random_normal", 1, "dims to mean std", sample_shape, expand_normal)};
const ipu_op ipu_op_random_integer = {
    RANDOM("random_integer", 1, "dims low high", integer_shape, expand_integer)};
const ipu_op ipu_op_dropout = {RANDOM("dropout", 2, "ratio dims part", dropout_shape, expand_dropout),
                               .grad = dropout_grad};
const ipu_op ipu_op_random_seed = IPU_COMPOSITE("random_seed", 2, 2, NULL, seed_shape, expand_seed);
