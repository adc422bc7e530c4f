/* BatchNormalization, with given statistics or with those of the batch. */
#include "engine/onnx/convert.h"
#include "engine/ops/storage.h"

#include <string.h>

enum {
    X,
    SCALE,
    BIAS,
    MEAN,
    VARIANCE,
    INPUT_COUNT
};

/* Old opsets ask for training by naming the statistics as outputs. */
static bool uses_batch_statistics(const ipu_onnx_node *n) {
    for (size_t i = 1; i < n->output_count; i++)
        if (*n->proto->output[i])
            return true;
    return ipu_onnx_int(n, "training_mode", 0);
}

static ipu_label spaced_dims(int rank, const int64_t *dims) {
    ipu_label label = ipu_dims_label(rank, dims);
    for (char *comma = strchr(label.chars, ','); comma; comma = strchr(comma, ','))
        *comma = ' ';
    return label;
}

/* These are PopART's rules and words. The op's own shape rule covers other models. */
static void check_popart_shapes(const ipu_onnx_node *n, bool is_spatial) {
    static const char *const names[INPUT_COUNT] = {"X", "scale", "B", "mean", "var"};
    const ipu_type *x = &n->in[X]->type;
    if (x->rank < 3) {
        ipu_onnx_invalid(n, "batch norm requires X to have a rank >= 3, but it is %s",
                         ipu_type_label(x).chars);
        return;
    }
    int rank = is_spatial ? 1 : x->rank - 1;
    for (int i = SCALE; i < INPUT_COUNT; i++) {
        const ipu_type *type = &n->in[i]->type;
        if (type->rank != rank || memcmp(type->dims, x->dims + 1, (size_t)rank * sizeof(int64_t)) != 0)
            ipu_onnx_invalid(n, "expected shape of %s to be %s, but it is %s", names[i],
                             spaced_dims(rank, x->dims + 1).chars, spaced_dims(type->rank, type->dims).chars);
    }
}

static ipu_value *behind_detach(ipu_value *x) {
    while (x->producer && (x->producer->op == &ipu_op_detach || x->producer->op == &ipu_op_identity))
        x = x->producer->in[0];
    return x;
}

/* A layer that is applied again goes on from the statistics that it left the last time. */
static ipu_value *latest_statistic(const ipu_graph *g, ipu_value *given) {
    const ipu_value *variable = behind_detach(given);
    for (size_t i = g->nodes.count; i-- > 0;)
        if (g->nodes.items[i]->op == &ipu_op_assign && g->nodes.items[i]->in[0] == variable)
            return g->nodes.items[i]->in[1];
    return given;
}

/* Training keeps a running statistic in its variable. */
static void keep_statistic(const ipu_onnx_node *n, ipu_value *old, ipu_value *updated) {
    old = behind_detach(old);
    if (!old->producer)
        ipu_onnx_unsupported(n, "running statistics cannot be updated inside a loop or a branch");
    else if (old->producer->op == &ipu_op_variable)
        ipu_emit(n->g, &ipu_op_assign, IPU_INPUTS(old, updated), IPU_NO_ATTRS);
}

static ipu_value *shaped_like(ipu_graph *g, ipu_value *y, const ipu_value *like) {
    return y && ipu_type_equal(&y->type, &like->type) ? y
                                                      : ipu_reshape(g, y, like->type.rank, like->type.dims);
}

static ipu_value *train(ipu_onnx_node *n, ipu_value *const *inputs, double epsilon) {
    /* PopART takes this from the domain, whatever the attribute `unbiased_variance` says. */
    bool is_unbiased = !ipu_onnx_is_default_domain(n->proto->domain);
    const ipu_node *norm = ipu_emit_node(n->g, &ipu_op_batch_norm_training, INPUT_COUNT, inputs,
                                         IPU_ATTRS(IPU_REAL("epsilon", epsilon),
                                                   IPU_REAL("momentum", ipu_onnx_real(n, "momentum", 0.9)),
                                                   IPU_INT("unbiased", is_unbiased)),
                                         NULL);
    for (size_t i = 1; norm && i < norm->output_count; i++) {
        ipu_value *old = n->in[i % 2 ? MEAN : VARIANCE];
        ipu_value *statistic = shaped_like(n->g, norm->out[i], old);
        if (i < n->output_count)
            n->outputs[i].value = statistic;
        if (i <= 2 && ipu_onnx_is_training(n))
            keep_statistic(n, old, statistic);
    }
    return ipu_node_result(norm);
}

static ipu_value *convert_batch_norm(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    const ipu_type *x = &n->in[X]->type;
    bool is_spatial = ipu_onnx_int(n, "spatial", 1) || x->rank < 2;
    if (n->scope->importer->is_forward)
        check_popart_shapes(n, is_spatial);
    ipu_value *inputs[INPUT_COUNT];
    for (int i = X; i < INPUT_COUNT; i++) {
        inputs[i] = n->in[i];
        if (i >= MEAN && ipu_onnx_is_training(n)) /* the optimizer must not take a statistic for a weight */
            inputs[i] = uses_batch_statistics(n)
                            ? latest_statistic(g, n->in[i])
                            : ipu_emit(g, &ipu_op_detach, IPU_INPUTS(n->in[i]), IPU_NO_ATTRS);
        if (is_spatial)
            continue;
        /* Each position of a sample is a channel of its own. */
        int64_t channels = ipu_elems_along(x, ((1U << x->rank) - 1) & ~1U);
        inputs[i] = i == X ? ipu_reshape(g, inputs[i], IPU_DIMS(x->dims[0], channels))
                           : ipu_reshape(g, inputs[i], IPU_DIMS(channels));
    }
    double epsilon = ipu_onnx_real(n, "epsilon", 1e-5);
    ipu_value *y = uses_batch_statistics(n) ? train(n, inputs, epsilon)
                                            : ipu_emit(g, &ipu_op_batch_norm, INPUT_COUNT, inputs,
                                                       IPU_ATTRS(IPU_REAL("epsilon", epsilon)));
    return shaped_like(g, y, n->in[X]);
}

const ipu_onnx_converter ipu_onnx_batch_norms[] = {
    {"BatchNormalization", convert_batch_norm, 5, 5,
     .attributes = "epsilon is_test momentum spatial training_mode"},
    {IPU_GRAPHCORE("BatchNormalization"), convert_batch_norm, 5, 5,
     .attributes = "epsilon momentum spatial unbiased_variance"},
    {0},
};
