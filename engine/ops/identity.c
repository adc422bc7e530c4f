/* Ops whose result equals their input. */
#include "engine/ir/edit.h"
#include "engine/ops/backward.h"
#include "engine/ops/storage.h"

static ipu_status *shape(const ipu_node *node, ipu_type *out) {
    *out = node->in[0]->type;
    return NULL;
}

static ipu_value *expand(ipu_graph *g, const ipu_node *node) {
    (void)g;
    return node->in[0];
}

static void identity_grad(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    (void)node;
    out_dx[0] = b->dy[0];
}

ipu_value *ipu_emit_tap(ipu_graph *g, ipu_value *x, const char *stream, const char *gradient_stream) {
    ipu_payload payload = {.name = ipu_arena_string(&g->module->arena, gradient_stream)};
    if (x && stream)
        payload.stream = ipu_output_stream(g->module, stream, &x->type, x->type.dtype);
    if (payload.stream)
        payload.stream->is_tap = true;
    return ipu_node_result(ipu_emit_node(g, &ipu_op_tap, IPU_INPUTS(x), IPU_NO_ATTRS, &payload));
}

static void tap_grad(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    out_dx[0] = node->payload.name ? ipu_emit_tap(b->graph, b->dy[0], node->payload.name, NULL) : b->dy[0];
}

static void straight_through_grad(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    (void)node;
    out_dx[1] = b->dy[0];
}

const ipu_op ipu_op_straight_through = {.name = "straight_through",
                                        .min_inputs = 2,
                                        .max_inputs = 2,
                                        .flags = IPU_OP_PAYLOAD,
                                        .shape = shape,
                                        .expand = expand,
                                        .grad = straight_through_grad};

#define UNARY .min_inputs = 1, .max_inputs = 1, .shape = shape
const ipu_op ipu_op_identity = {
    .name = "identity", UNARY, .attrs = "loss", .expand = expand, .grad = identity_grad};
const ipu_op ipu_op_detach = {.name = "detach", UNARY, .expand = expand, .grad = ipu_no_gradient};
const ipu_op ipu_op_tap = {.name = "tap", UNARY, .flags = IPU_OP_PAYLOAD | IPU_OP_EFFECT, .grad = tap_grad};
const ipu_op ipu_op_duplicate = {.name = "duplicate", UNARY, .flags = IPU_OP_PAYLOAD | IPU_OP_UNFOLDED};

ipu_value *ipu_tap(ipu_graph *graph, ipu_value *value, const char *stream, const char *gradient_stream) {
    return ipu_graph_begin_edit(graph, "tap") ? ipu_emit_tap(graph, value, stream, gradient_stream) : NULL;
}
