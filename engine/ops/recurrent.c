/* Recurrent layers: one product projects the inputs of all steps, then a loop runs the cell. */
#include "engine/ops/recurrent.h"

#include "engine/ops/inner.h"

#include <inttypes.h>

const ipu_activation_attrs ipu_recurrent_activations[3] = {
    {"f", "f_alpha", "f_beta"}, {"g", "g_alpha", "g_beta"}, {"h", "h_alpha", "h_beta"}};

ipu_cell_counts ipu_cell_counts_of(const ipu_op *op) {
    if (op == &ipu_op_lstm)
        return (ipu_cell_counts){4, 4, 2, 3};
    return op == &ipu_op_gru ? (ipu_cell_counts){3, 4, 1, 2} : (ipu_cell_counts){1, 1, 1, 1};
}

ipu_activation ipu_default_activation(const ipu_op *op, int index) {
    return index == 0 && op != &ipu_op_rnn ? IPU_ACTIVATION_SIGMOID : IPU_ACTIVATION_TANH;
}

static int64_t activation_of(const ipu_node *n, int index) {
    return ipu_node_int(n, ipu_recurrent_activations[index].kind, ipu_default_activation(n->op, index));
}

static size_t count_outputs(const ipu_node *n) {
    return 1 + (size_t)ipu_cell_counts_of(n->op).states;
}

static ipu_status *expect(const ipu_node *n, size_t input, const char *what, ipu_type type) {
    if (input >= n->input_count || ipu_type_equal(&n->in[input]->type, &type))
        return NULL;
    return ipu_error(IPU_INVALID, "the %s must be %s, not %s", what, ipu_type_label(&type).chars,
                     ipu_type_label(&n->in[input]->type).chars);
}

static ipu_status *shape(const ipu_node *n, ipu_type *out) {
    const ipu_type *x = &n->in[IPU_RECURRENT_X]->type;
    const ipu_type *state = &n->in[IPU_RECURRENT_STATE]->type;
    IPU_TRY(ipu_expect_float(n->in[IPU_RECURRENT_X]));
    IPU_TRY(ipu_check_tuning(n));
    if (x->rank != 3 || state->rank != 3 || state->dims[2] > INT32_MAX)
        return ipu_error(IPU_INVALID, "the input and the state need three axes, but are %s and %s",
                         ipu_type_label(x).chars, ipu_type_label(state).chars);
    if (x->dims[0] == 0)
        return ipu_error(IPU_INVALID, "the input is %s, which has no steps", ipu_type_label(x).chars);
    ipu_cell_counts counts = ipu_cell_counts_of(n->op);
    ipu_dtype dtype = x->dtype;
    int64_t batch = x->dims[1], hidden = state->dims[2], width = counts.gates * hidden;
    IPU_TRY(
        expect(n, IPU_RECURRENT_INPUT_WEIGHTS, "input weights", (ipu_type){dtype, 2, {x->dims[2], width}}));
    IPU_TRY(
        expect(n, IPU_RECURRENT_STATE_WEIGHTS, "recurrent weights", (ipu_type){dtype, 2, {hidden, width}}));
    IPU_TRY(expect(n, IPU_RECURRENT_BIAS, "bias", (ipu_type){dtype, 1, {counts.biases * hidden}}));
    IPU_TRY(expect(n, IPU_RECURRENT_STATE, "state", (ipu_type){dtype, 3, {counts.states, batch, hidden}}));
    IPU_TRY(expect(n, IPU_RECURRENT_LENGTHS, "sequence lengths", (ipu_type){IPU_INT32, 1, {batch}}));
    IPU_TRY(expect(n, IPU_RECURRENT_PEEPHOLES, "peepholes", (ipu_type){dtype, 1, {3 * hidden}}));
    for (int i = 0; i < counts.activations; i++)
        if (activation_of(n, i) < 0 || activation_of(n, i) >= IPU_ACTIVATION_COUNT)
            return ipu_error(IPU_INVALID, "%" PRId64 " is not an activation", activation_of(n, i));
    if (!(ipu_node_real(n, "clip", 0) >= 0))
        return ipu_error(IPU_INVALID, "'clip' must not be negative");
    out[0] = (ipu_type){dtype, 3, {x->dims[0], batch, hidden}};
    for (int i = 0; i < counts.states; i++)
        out[1 + i] = (ipu_type){dtype, 2, {batch, hidden}};
    return NULL;
}

/* One step, as it is being written. */
typedef struct cell {
    const ipu_node *node;
    ipu_inner loop;
    int64_t hidden;
    ipu_value *projected; /* this step's input, with the bias */
    ipu_value *state[2];  /* h, and perhaps c */
} cell;

static ipu_value *activate(const cell *c, int index, ipu_value *x) {
    static const ipu_op *const ops[IPU_ACTIVATION_COUNT] = {
        [IPU_ACTIVATION_SIGMOID] = &ipu_elementwise_ops[IPU_SIGMOID],
        [IPU_ACTIVATION_TANH] = &ipu_elementwise_ops[IPU_TANH],
        [IPU_ACTIVATION_RELU] = &ipu_op_relu,
        [IPU_ACTIVATION_GELU] = &ipu_op_gelu,
        [IPU_ACTIVATION_SWISH] = &ipu_op_swish,
        [IPU_ACTIVATION_SOFTMAX] = &ipu_op_softmax,
        [IPU_ACTIVATION_SOFTSIGN] = &ipu_op_softsign,
        [IPU_ACTIVATION_SOFTPLUS] = &ipu_op_softplus,
        [IPU_ACTIVATION_LEAKY_RELU] = &ipu_op_leaky_relu,
        [IPU_ACTIVATION_THRESHOLDED_RELU] = &ipu_op_thresholded_relu,
        [IPU_ACTIVATION_ELU] = &ipu_op_elu,
        [IPU_ACTIVATION_HARD_SIGMOID] = &ipu_op_hard_sigmoid};
    ipu_graph *g = c->loop.g;
    int64_t kind = activation_of(c->node, index);
    double alpha = ipu_node_real(c->node, ipu_recurrent_activations[index].alpha, 1);
    double beta = ipu_node_real(c->node, ipu_recurrent_activations[index].beta, 0);
    if (kind == IPU_ACTIVATION_AFFINE)
        return ipu_plus(g, ipu_times(g, x, alpha), beta);
    if (kind == IPU_ACTIVATION_SCALED_TANH)
        return ipu_times(g, ipu_unary(g, IPU_TANH, ipu_times(g, x, beta)), alpha);
    const ipu_attr attrs[] = {IPU_REAL("alpha", alpha), IPU_REAL("beta", beta)};
    size_t attr_count = (size_t)(kind >= IPU_ACTIVATION_LEAKY_RELU) + (kind >= IPU_ACTIVATION_HARD_SIGMOID);
    return ipu_emit(g, ops[kind], IPU_INPUTS(x), attr_count, attrs);
}

static ipu_value *gate(const cell *c, int activation, ipu_value *x) {
    ipu_graph *g = c->loop.g;
    double limit = ipu_node_real(c->node, "clip", 0);
    if (limit > 0)
        x = ipu_with_scalar(g, IPU_MINIMUM, ipu_with_scalar(g, IPU_MAXIMUM, x, -limit), limit);
    return activate(c, activation, x);
}

/* The columns of `count` gates. */
static ipu_value *columns(const cell *c, ipu_value *x, int first, int count) {
    return x ? ipu_slice(x->graph, x, x->type.rank - 1, first * c->hidden, count * c->hidden, 1) : NULL;
}

/* It is cut before the loop, not in each pass. */
static ipu_value *operand(cell *c, ipu_recurrent_input input, int first, int count) {
    ipu_value *x = c->node->in[input];
    bool is_whole = x->type.dims[x->type.rank - 1] == count * c->hidden;
    return ipu_inner_read(&c->loop, is_whole ? x : columns(c, x, first, count));
}

static ipu_value *recur(cell *c, ipu_value *h, int first, int count) {
    return ipu_tuned_like(ipu_matmul(c->loop.g, h, operand(c, IPU_RECURRENT_STATE_WEIGHTS, first, count)),
                          c->node);
}

static ipu_value *peeping_gate(cell *c, ipu_value *x, int peephole, ipu_value *memory) {
    ipu_graph *g = c->loop.g;
    if (c->node->input_count > IPU_RECURRENT_PEEPHOLES)
        x = ipu_add(g, x, ipu_mul(g, memory, operand(c, IPU_RECURRENT_PEEPHOLES, peephole, 1)));
    return gate(c, 0, x);
}

static ipu_value *complement(ipu_graph *g, ipu_value *x) {
    return ipu_sub(g, ipu_scalar(g, x, 1), x);
}

static void lstm_step(cell *c, ipu_value **out_state) {
    enum {
        INPUT,
        OUTPUT,
        FORGET,
        CANDIDATE
    };
    ipu_graph *g = c->loop.g;
    ipu_value *sums = ipu_add(g, c->projected, recur(c, c->state[0], 0, 4));
    ipu_value *input = peeping_gate(c, columns(c, sums, INPUT, 1), INPUT, c->state[1]);
    ipu_value *forget = ipu_node_int(c->node, "input_forget", 0)
                            ? complement(g, input)
                            : peeping_gate(c, columns(c, sums, FORGET, 1), FORGET, c->state[1]);
    ipu_value *added = ipu_mul(g, input, gate(c, 1, columns(c, sums, CANDIDATE, 1)));
    out_state[1] = ipu_add(g, ipu_mul(g, forget, c->state[1]), added);
    ipu_value *output = peeping_gate(c, columns(c, sums, OUTPUT, 1), OUTPUT, out_state[1]);
    out_state[0] = ipu_mul(g, output, activate(c, 2, out_state[1]));
}

static ipu_value *gru_step(cell *c) {
    ipu_graph *g = c->loop.g;
    ipu_value *h = c->state[0];
    bool resets_last = ipu_node_int(c->node, "linear_before_reset", 0);
    ipu_value *products = recur(c, h, 0, resets_last ? 3 : 2);
    ipu_value *gates[2]; /* update, reset */
    for (int i = 0; i < 2; i++) {
        ipu_value *product = columns(c, products, i, 1);
        gates[i] = gate(c, 0, ipu_add(g, columns(c, c->projected, i, 1), product));
    }
    ipu_value *recalled = resets_last ? columns(c, products, 2, 1) : recur(c, ipu_mul(g, gates[1], h), 2, 1);
    recalled = ipu_add(g, recalled, operand(c, IPU_RECURRENT_BIAS, 3, 1));
    if (resets_last)
        recalled = ipu_mul(g, gates[1], recalled);
    ipu_value *candidate = gate(c, 1, ipu_add(g, columns(c, c->projected, 2, 1), recalled));
    ipu_value *added = ipu_mul(g, complement(g, gates[0]), candidate);
    return ipu_add(g, added, ipu_mul(g, gates[0], h));
}

static void step(cell *c, ipu_value **out_state) {
    if (c->node->op == &ipu_op_lstm)
        lstm_step(c, out_state);
    else if (c->node->op == &ipu_op_gru)
        out_state[0] = gru_step(c);
    else
        out_state[0] = gate(c, 0, ipu_add(c->loop.g, c->projected, recur(c, c->state[0], 0, 1)));
}

/* Past its end, a sequence keeps its state and gives zeros. Returns the step's output. */
static ipu_value *hold_ended(cell *c, ipu_value *time, int states, ipu_value **next) {
    ipu_graph *g = c->loop.g;
    ipu_value *y = next[0];
    if (c->node->input_count <= IPU_RECURRENT_LENGTHS)
        return y;
    ipu_value *lengths = ipu_along_axis(c->loop.outer, c->node->in[IPU_RECURRENT_LENGTHS], 0, 2);
    ipu_value *is_running = ipu_binary(g, IPU_LESS, time, ipu_inner_read(&c->loop, lengths));
    for (int i = 0; i < states; i++)
        next[i] = ipu_where(g, is_running, next[i], c->state[i]);
    return ipu_where(g, is_running, y, ipu_scalar(g, y, 0));
}

static void expand(ipu_graph *g, const ipu_node *n, ipu_value **out) {
    ipu_cell_counts counts = ipu_cell_counts_of(n->op);
    const int64_t *dims = n->out[0]->type.dims;
    cell c = {.node = n, .hidden = dims[2]};
    ipu_value *projected = ipu_matmul(g, n->in[IPU_RECURRENT_X], n->in[IPU_RECURRENT_INPUT_WEIGHTS]);
    projected =
        ipu_add(g, ipu_tuned_like(projected, n), columns(&c, n->in[IPU_RECURRENT_BIAS], 0, counts.gates));
    if (!ipu_loop_begin(&c.loop, g, NULL, n->op->name, dims[0]))
        return;
    ipu_value *time = ipu_node_int(n, "reverse", 0) ? ipu_loop_countdown(&c.loop) : c.loop.pass;
    c.projected = ipu_loop_row(&c.loop, projected, time);
    for (int i = 0; i < counts.states; i++)
        c.state[i] = ipu_loop_carry(
            &c.loop, ipu_reshape(g, ipu_slice(g, n->in[IPU_RECURRENT_STATE], 0, i, 1, 1), 2, dims + 1));
    ipu_value *next[2] = {0};
    step(&c, next);
    ipu_value *y = ipu_loop_collect(&c.loop, hold_ended(&c, time, counts.states, next), time);
    for (int i = 0; i < counts.states; i++)
        ipu_loop_set(&c.loop, c.state[i], next[i]);
    ipu_loop_end(&c.loop);
    out[0] = ipu_loop_final(&c.loop, y);
    for (int i = 0; i < counts.states; i++)
        out[1 + i] = ipu_loop_final(&c.loop, c.state[i]);
}

#define RECURRENT(op_name, most_inputs, attributes)                                                          \
    {                                                                                                        \
        .name = (op_name), .min_inputs = IPU_RECURRENT_LENGTHS, .max_inputs = (most_inputs),                 \
        .attrs = IPU_TUNING_ATTRS " reverse clip f f_alpha f_beta" attributes,                               \
        .count_outputs = count_outputs, .shape = shape, .expand_all = expand                                 \
    }

const ipu_op ipu_op_lstm =
    RECURRENT("lstm", IPU_RECURRENT_INPUT_COUNT, " g g_alpha g_beta h h_alpha h_beta input_forget");
const ipu_op ipu_op_gru = RECURRENT("gru", IPU_RECURRENT_PEEPHOLES, " g g_alpha g_beta linear_before_reset");
const ipu_op ipu_op_rnn = RECURRENT("rnn", IPU_RECURRENT_PEEPHOLES, "");
