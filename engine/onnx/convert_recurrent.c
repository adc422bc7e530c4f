/* Recurrent layers. PopART implements less than ONNX defines, and its sessions refuse the rest here too. */
#include "base/arithmetic.h"
#include "engine/onnx/convert.h"
#include "engine/ops/recurrent.h"

#include <inttypes.h>
#include <string.h>

enum {
    X,
    W,
    R,
    B,
    LENGTHS,
    INITIAL_H,
    INITIAL_C,
    PEEPHOLES
};
enum {
    FORWARD,
    REVERSE,
    BIDIRECTIONAL,
    BACKWARD
};

/* In the order of ipu_activation. */
static const char activation_names[] = "Sigmoid Tanh Relu Gelu Swish Softmax Softsign Softplus LeakyRelu "
                                       "ThresholdedRelu Elu HardSigmoid Affine ScaledTanh";

typedef struct layer {
    ipu_onnx_node *n;
    ipu_cell_counts counts;
    int direction;
    int64_t directions, hidden;
    bool is_batch_first;
    ipu_value *x;
    size_t names_taken, alphas_taken, betas_taken;
} layer;

static bool is_popart(const ipu_onnx_node *n) {
    return n->scope->importer->is_forward;
}

static void check_popart_limits(const layer *l) {
    static const char *const missing[] = {"activation_alpha", "activation_beta", "clip"};
    const ipu_onnx_node *n = l->n;
    for (size_t i = 0; i < IPU_COUNT(missing); i++)
        if (ipu_onnx_find_attribute(n, missing[i]))
            ipu_onnx_unsupported(n, "attribute '%s' is not supported by PopART", missing[i]);
    if (l->direction != FORWARD && n->converter->op != &ipu_op_gru)
        ipu_onnx_unsupported(n, "PopART only supports the forward direction");
}

static void check_activation_count(const layer *l) {
    const ipu_pb_attribute *names = ipu_onnx_find_attribute(l->n, "activations"); /* if empty, of any kind */
    size_t wanted = (size_t)(l->directions * l->counts.activations);
    /* ONNX's default for RNN lists two, whatever the direction. PopART lets an LSTM leave some out. */
    size_t most = l->n->converter->op == &ipu_op_rnn && !is_popart(l->n) ? 2 : wanted;
    size_t fewest = l->n->converter->op == &ipu_op_lstm && is_popart(l->n) ? 0 : wanted;
    if (names && (names->n_strings < fewest || names->n_strings > most))
        ipu_onnx_invalid(l->n, "it only supports %zu activation%s, but lists %zu", wanted,
                         wanted == 1 ? "" : "s", names->n_strings);
}

static int next_activation(layer *l, int index) {
    const ipu_pb_attribute *names = ipu_onnx_attribute(l->n, "activations", IPU_ONNX_KIND(STRINGS));
    if (names && index == 2 && names->n_strings == 2)
        l->names_taken--;
    if (!names || l->names_taken >= names->n_strings)
        return (int)ipu_default_activation(l->n->converter->op, index);
    const char *name = names->strings[l->names_taken++];
    int kind =
        strcmp(name, "SoftmaxStable") ? ipu_onnx_find_word(activation_names, name) : IPU_ACTIVATION_SOFTMAX;
    if (kind < 0 || (is_popart(l->n) && kind > IPU_ACTIVATION_SOFTMAX))
        ipu_onnx_unsupported(l->n, "Activation type '%s' is not supported", name);
    return kind < 0 ? 0 : kind;
}

static double next_real(const ipu_onnx_node *n, const char *name, size_t *taken, double otherwise) {
    ipu_onnx_reals list = ipu_onnx_read_reals(n, name, IPU_ONNX_NO_INPUT);
    return *taken < list.count ? list.items[(*taken)++] : otherwise;
}

/* Only the activations that have an alpha or a beta take one from its list. */
static void read_activation(layer *l, int index, int64_t *out_kind, ipu_attr *out_attrs) {
    static const double defaults[IPU_ACTIVATION_COUNT][2] = {
        [IPU_ACTIVATION_LEAKY_RELU] = {0.01}, [IPU_ACTIVATION_THRESHOLDED_RELU] = {1},
        [IPU_ACTIVATION_ELU] = {1},           [IPU_ACTIVATION_HARD_SIGMOID] = {0.2, 0.5},
        [IPU_ACTIVATION_AFFINE] = {1, 0},     [IPU_ACTIVATION_SCALED_TANH] = {1, 1}};
    const ipu_activation_attrs *names = &ipu_recurrent_activations[index];
    int kind = next_activation(l, index);
    *out_kind = kind;
    out_attrs[0] = (ipu_attr)IPU_INTS(names->kind, 1, out_kind);
    out_attrs[1] = (ipu_attr)IPU_REAL(names->alpha, 0);
    out_attrs[2] = (ipu_attr)IPU_REAL(names->beta, 0);
    if (kind >= IPU_ACTIVATION_LEAKY_RELU)
        out_attrs[1].real = next_real(l->n, "activation_alpha", &l->alphas_taken, defaults[kind][0]);
    if (kind >= IPU_ACTIVATION_HARD_SIGMOID)
        out_attrs[2].real = next_real(l->n, "activation_beta", &l->betas_taken, defaults[kind][1]);
}

static void expect_shape(const ipu_onnx_node *n, size_t input, const char *what, size_t rank,
                         const int64_t *dims) {
    const ipu_value *x = input < n->input_count ? n->in[input] : NULL;
    if (x && (x->type.rank != (int)rank || memcmp(x->type.dims, dims, rank * sizeof *dims) != 0))
        ipu_onnx_invalid(n, "Bad %s shape %s, should be %s", what,
                         ipu_dims_label(x->type.rank, x->type.dims).chars,
                         ipu_dims_label((int)rank, dims).chars);
}

static bool has_three_axes(const ipu_onnx_node *n, size_t input) {
    const ipu_value *x = n->in[input];
    if (x->type.rank != 3 || x->type.dims[2] > INT32_MAX)
        ipu_onnx_invalid(n, "%s is %s, but needs three axes", ipu_value_label(x).chars,
                         ipu_type_label(&x->type).chars);
    return !ipu_onnx_failed(n);
}

static void check_shapes(const layer *l) {
    const ipu_onnx_node *n = l->n;
    int64_t d = l->directions, batch = l->x->type.dims[1], width = l->counts.gates * l->hidden;
    int64_t stated = ipu_onnx_int(n, "hidden_size", l->hidden);
    if (stated != l->hidden)
        ipu_onnx_invalid(n, "hidden_size is %" PRId64 ", which does not match the %" PRId64 " of the weights",
                         stated, l->hidden);
    expect_shape(n, W, "weights", IPU_DIMS(d, width, l->x->type.dims[2]));
    expect_shape(n, R, "recurrence weights", IPU_DIMS(d, width, l->hidden));
    expect_shape(n, B, "bias", IPU_DIMS(d, 2 * width));
    expect_shape(n, PEEPHOLES, "peepholes", IPU_DIMS(d, 3 * l->hidden));
    for (size_t i = INITIAL_H; i <= INITIAL_C; i++)
        expect_shape(n, i, "initial state",
                     IPU_DIMS(l->is_batch_first ? batch : d, l->is_batch_first ? d : batch, l->hidden));
}

/* Without its first axis. */
static ipu_value *row_of(ipu_graph *g, ipu_value *x, int64_t row) {
    return x ? ipu_reshape(g, ipu_slice(g, x, 0, row, 1, 1), x->type.rank - 1, x->type.dims + 1) : NULL;
}

static ipu_value *zeros(ipu_graph *g, const ipu_value *like, size_t rank, const int64_t *dims) {
    ipu_type type;
    return ipu_succeeds(g, ipu_type_make(like->type.dtype, (int)rank, dims, &type)) ? ipu_filled(g, &type, 0)
                                                                                    : NULL;
}

/* The two biases of each gate are added, except those of a GRU's candidate. */
static ipu_value *bias_of(const layer *l, int64_t direction) {
    ipu_graph *g = l->n->g;
    if (!l->n->in[B])
        return zeros(g, l->x, IPU_DIMS(l->counts.biases * l->hidden));
    ipu_value *both = row_of(g, l->n->in[B], direction);
    int64_t width = l->counts.gates * l->hidden;
    int64_t added = l->counts.biases == l->counts.gates ? width : width - l->hidden;
    ipu_value *second = ipu_slice(g, both, 0, width, added, 1);
    ipu_value *sum = ipu_add(g, ipu_slice(g, both, 0, 0, added, 1), second);
    if (added == width)
        return sum;
    ipu_value *of_input = ipu_slice(g, both, 0, added, l->hidden, 1);
    return ipu_concat(g, IPU_INPUTS(sum, of_input, ipu_slice(g, both, 0, width + added, l->hidden, 1)), 0);
}

static ipu_value *joined(ipu_graph *g, int64_t count, ipu_value *const *parts, int axis) {
    return count == 1 ? parts[0] : ipu_concat(g, (size_t)count, parts, axis);
}

static ipu_value *state_of(const layer *l, int64_t direction) {
    ipu_graph *g = l->n->g;
    ipu_value *parts[2] = {0};
    for (int i = 0; i < l->counts.states; i++) {
        ipu_value *given = l->n->in[INITIAL_H + i];
        parts[i] = given ? ipu_slice(g, l->is_batch_first ? ipu_move_axis(g, given, 1, 0) : given, 0,
                                     direction, 1, 1)
                         : zeros(g, l->x, IPU_DIMS(1, l->x->type.dims[1], l->hidden));
    }
    return joined(g, l->counts.states, parts, 0);
}

/* One length may serve the whole batch. */
static ipu_value *lengths_of(ipu_graph *g, ipu_value *given, const ipu_value *x) {
    return ipu_broadcast(g, ipu_cast(g, given, IPU_INT32), IPU_DIMS(x->type.dims[1]));
}

static size_t read_operands(const layer *l, int64_t direction, ipu_value **out) {
    const ipu_onnx_node *n = l->n;
    ipu_graph *g = n->g;
    out[IPU_RECURRENT_X] = l->direction == BACKWARD ? ipu_flip(g, l->x, 0) : l->x;
    out[IPU_RECURRENT_INPUT_WEIGHTS] = ipu_move_axis(g, row_of(g, n->in[W], direction), 1, 0);
    out[IPU_RECURRENT_STATE_WEIGHTS] = ipu_move_axis(g, row_of(g, n->in[R], direction), 1, 0);
    out[IPU_RECURRENT_BIAS] = bias_of(l, direction);
    out[IPU_RECURRENT_STATE] = state_of(l, direction);
    bool peeps = n->input_count > PEEPHOLES && n->in[PEEPHOLES];
    if (!peeps && !n->in[LENGTHS])
        return IPU_RECURRENT_LENGTHS;
    ipu_value *lengths =
        n->in[LENGTHS] ? n->in[LENGTHS] : ipu_splat(g, &(ipu_type){.dtype = IPU_INT32}, INT32_MAX);
    out[IPU_RECURRENT_LENGTHS] = lengths_of(g, lengths, l->x);
    if (!peeps)
        return IPU_RECURRENT_PEEPHOLES;
    out[IPU_RECURRENT_PEEPHOLES] = row_of(g, n->in[PEEPHOLES], direction);
    return IPU_RECURRENT_INPUT_COUNT;
}

static const ipu_node *run_direction(layer *l, int64_t direction) {
    const ipu_onnx_node *n = l->n;
    const ipu_op *op = n->converter->op;
    const char *variant = op == &ipu_op_lstm ? "input_forget" : "linear_before_reset";
    int64_t is_variant = ipu_onnx_int(n, variant, 0);
    int64_t kinds[3];
    ipu_attr attrs[3 + 3 * 3] = {IPU_INT("reverse", l->direction == REVERSE || direction == 1),
                                 IPU_REAL("clip", ipu_onnx_real(n, "clip", 0)),
                                 IPU_INTS(variant, 1, &is_variant)};
    size_t attr_count = op == &ipu_op_rnn ? 2 : 3;
    for (int i = 0; i < l->counts.activations; i++, attr_count += 3)
        read_activation(l, i, &kinds[i], &attrs[attr_count]);
    ipu_value *inputs[IPU_RECURRENT_INPUT_COUNT];
    size_t input_count = read_operands(l, direction, inputs);
    return ipu_emit_node(n->g, op, input_count, inputs, attr_count, attrs, NULL);
}

/* The directions are the axis before the batch. */
static ipu_value *output_of(const layer *l, const ipu_node *const *runs, size_t index) {
    ipu_graph *g = l->n->g;
    int axis = index == 0;
    ipu_value *parts[2] = {0};
    for (int64_t d = 0; d < l->directions; d++)
        parts[d] = ipu_regroup(g, runs[d]->out[index], axis, 0, IPU_DIMS(1));
    ipu_value *y = joined(g, l->directions, parts, axis);
    return l->is_batch_first ? ipu_move_axis(g, y, axis + 1, 0) : y;
}

static ipu_value *convert_layer(ipu_onnx_node *n) {
    layer l = {.n = n,
               .counts = ipu_cell_counts_of(n->converter->op),
               .direction = ipu_onnx_choice(n, "direction",
                                            is_popart(n) ? "forward reverse bidirectional backward"
                                                         : "forward reverse bidirectional"),
               .is_batch_first = ipu_onnx_int(n, "layout", 0)};
    l.directions = l.direction == BIDIRECTIONAL ? 2 : 1;
    if (is_popart(n))
        check_popart_limits(&l);
    check_activation_count(&l);
    if (!has_three_axes(n, X) || !has_three_axes(n, R))
        return NULL;
    l.hidden = n->in[R]->type.dims[2];
    l.x = l.is_batch_first ? ipu_move_axis(n->g, n->in[X], 1, 0) : n->in[X];
    if (l.x)
        check_shapes(&l);
    const ipu_node *runs[2] = {0};
    for (int64_t d = 0; d < l.directions; d++) {
        runs[d] = l.x ? run_direction(&l, d) : NULL;
        if (!runs[d])
            return NULL;
    }
    for (size_t i = 1; i < n->output_count && i < runs[0]->output_count; i++)
        n->outputs[i].value = output_of(&l, runs, i);
    return output_of(&l, runs, 0);
}

/* PopART's gates are forget, input, candidate and output along the first axis. This puts them in ONNX's
 * order, side by side along the last. */
static ipu_value *side_by_side(ipu_graph *g, ipu_value *gates) {
    static const int64_t order[] = {1, 3, 0, 2};
    ipu_value *parts[IPU_COUNT(order)];
    for (size_t i = 0; i < IPU_COUNT(order); i++)
        parts[i] = row_of(g, gates, order[i]);
    return ipu_concat(g, IPU_COUNT(order), parts, gates ? gates->type.rank - 2 : 0);
}

static ipu_value *convert_graphcore_lstm(ipu_onnx_node *n) {
    enum {
        BIASES = 2,
        STATE
    };
    ipu_graph *g = n->g;
    if (!has_three_axes(n, X) || !has_three_axes(n, W))
        return NULL;
    ipu_value *x = n->in[X];
    int64_t batch = x->type.dims[1], width = x->type.dims[2], hidden = n->in[W]->type.dims[2];
    expect_shape(n, W, "weights", IPU_DIMS(4, width + hidden, hidden));
    expect_shape(n, BIASES, "bias", IPU_DIMS(4, hidden));
    expect_shape(n, STATE, "initialState", IPU_DIMS(2, batch, hidden));
    ipu_value *inputs[IPU_RECURRENT_INPUT_COUNT] = {x};
    inputs[IPU_RECURRENT_INPUT_WEIGHTS] = side_by_side(g, ipu_slice(g, n->in[W], 1, 0, width, 1));
    inputs[IPU_RECURRENT_STATE_WEIGHTS] = side_by_side(g, ipu_slice(g, n->in[W], 1, width, hidden, 1));
    inputs[IPU_RECURRENT_BIAS] =
        n->in[BIASES] ? side_by_side(g, n->in[BIASES]) : zeros(g, x, IPU_DIMS(4 * hidden));
    inputs[IPU_RECURRENT_STATE] = n->in[STATE] ? n->in[STATE] : zeros(g, x, IPU_DIMS(2, batch, hidden));
    if (n->in[LENGTHS])
        inputs[IPU_RECURRENT_LENGTHS] = lengths_of(g, n->in[LENGTHS], x);
    const ipu_node *run =
        ipu_emit_node(g, &ipu_op_lstm, IPU_RECURRENT_LENGTHS + (size_t)(n->in[LENGTHS] != NULL), inputs,
                      IPU_NO_ATTRS, NULL);
    if (!run)
        return NULL;
    if (n->output_count > 1)
        n->outputs[1].value = run->out[2];
    return run->out[ipu_onnx_int(n, "output_full_sequence", 1) ? 0 : 1];
}

#define COMMON                                                                                               \
    "activation_alpha activation_beta activations clip direction hidden_size layout output_sequence"

const ipu_onnx_converter ipu_onnx_recurrent[] = {
    {"GRU", convert_layer, 3, 6, COMMON " linear_before_reset", .op = &ipu_op_gru},
    {"LSTM", convert_layer, 3, 8, COMMON " input_forget", .op = &ipu_op_lstm},
    {"RNN", convert_layer, 3, 6, COMMON, .op = &ipu_op_rnn},
    {IPU_GRAPHCORE("LSTM"), convert_graphcore_lstm, 2, 5, .attributes = "output_full_sequence"},
    {0},
};
