/* Finding a model's weights, its loss and its anchors. */
#include "engine/schedule/scheduler.h"

#include <string.h>

static ipu_weight *weight_of(const ipu_scheduler *s, const ipu_value *variable) {
    for (size_t i = s->weights.count; i-- > 0;)
        if (s->weights.items[i].variable == variable)
            return &s->weights.items[i];
    return NULL;
}

typedef struct reader {
    ipu_scheduler *s;
    ipu_map values; /* by name */
} reader;

static bool read_node(ipu_node *node, void *context) {
    reader *r = context;
    ipu_scheduler *s = r->s;
    for (size_t i = 0; i < node->output_count; i++) {
        const char *name = node->out[i]->name;
        if (!name || ipu_map_get(&r->values, name, strlen(name)))
            continue;
        ipu_map_put(&s->scratch, &r->values, name, strlen(name), node->out[i]);
        ipu_note_tensor(s, name, &node->out[i]->type);
    }
    if (node->op == &ipu_op_variable)
        (void)IPU_PUSH(&s->scratch, s->weights,
                       (ipu_weight){.name = node->payload.name, .variable = node->out[0]});
    ipu_weight *assigned = node->op == &ipu_op_assign ? weight_of(s, node->in[0]) : NULL;
    if (assigned)
        assigned->assigned = node->in[1];
    return node->op == &ipu_op_assign || node->op == &ipu_op_host_store;
}

static ipu_value *value_named(const reader *r, const char *prefix, const char *name) {
    size_t length = strlen(prefix);
    return strncmp(name, prefix, length) == 0 ? ipu_map_get(&r->values, name + length, strlen(name + length))
                                              : NULL;
}

/* A gradient's anchor holds the forward value until there is a backward pass. */
static void find_anchor(const reader *r, ipu_anchor *anchor) {
    anchor->value = value_named(r, "", anchor->name);
    if (anchor->value && anchor->value->producer->op == &ipu_op_variable) {
        anchor->value = NULL; /* it is stored once it has been updated */
    } else if (!anchor->value && r->s->loss) {
        anchor->value = value_named(r, "Restored___", anchor->name);
        anchor->is_restored = anchor->value != NULL;
        if (!anchor->value)
            anchor->value = value_named(r, "Gradient___", anchor->name);
        anchor->awaits_gradient = anchor->value && !anchor->is_restored;
    }
}

static ipu_status *find_marked_loss(ipu_scheduler *s) {
    bool *leads_to_loss = IPU_NEW(&s->scratch, bool, s->module->value_count);
    if (!leads_to_loss)
        return ipu_no_memory();
    for (size_t n = s->g->nodes.count; n-- > 0;) {
        const ipu_node *node = s->g->nodes.items[n];
        bool leads = false;
        for (size_t i = 0; i < node->output_count; i++)
            leads |= leads_to_loss[node->out[i]->id];
        if (!leads && node->op == &ipu_op_identity && ipu_node_int(node, "loss", 0)) {
            if (s->loss)
                return ipu_error(
                    IPU_INVALID,
                    "Multiple independent losses found in graph. Graph must have one final loss. "
                    "Wrap final graph loss in poptorch.identity_loss.\nTwo of them are %s and %s",
                    ipu_origin_label(node->site.origin).chars,
                    ipu_origin_label(s->loss->producer->site.origin).chars);
            s->loss = node->out[0];
            leads = true;
        }
        for (size_t i = 0; leads && i < node->input_count; i++)
            leads_to_loss[node->in[i]->id] = true;
    }
    if (!s->loss)
        return ipu_error(IPU_INVALID, "Couldn't find a loss in graph!");
    if (ipu_type_elems(&s->loss->type) != 1)
        return ipu_error(IPU_INVALID, "the final loss, %s, is %s, but must be a scalar tensor",
                         ipu_origin_label(s->loss->producer->site.origin).chars,
                         ipu_type_label(&s->loss->type).chars);
    return NULL;
}

static ipu_status *check_loss(const ipu_scheduler *s) {
    const char *name = s->schedule->loss;
    if (name && !s->loss)
        return ipu_error(IPU_INVALID, "Could not find loss tensor '%s' in main graph tensors%s", name,
                         ipu_tensor_suggestion(s->schedule, name).chars);
    if (name && ipu_type_elems(&s->loss->type) != 1)
        return ipu_error(IPU_INVALID, "Loss tensor, '%s', is %s, but must be a scalar tensor", name,
                         ipu_type_label(&s->loss->type).chars);
    return NULL;
}

/* The model's output streams give way to the anchors'. */
static void forget_outputs(ipu_module *module) {
    size_t kept = 0;
    for (size_t i = 0; i < module->streams.count; i++) {
        ipu_stream *stream = module->streams.items[i];
        if (stream->to_host && !stream->is_tap)
            continue;
        stream->index = kept;
        module->streams.items[kept++] = stream;
    }
    module->streams.count = kept;
}

void ipu_read_model(ipu_scheduler *s) {
    reader r = {.s = s};
    ipu_status_free(ipu_rewrite_graph(s->g, read_node, &r));
    s->module->site.origin = NULL;
    forget_outputs(s->module);
    s->loss = s->schedule->loss ? value_named(&r, "", s->schedule->loss) : NULL;
    ipu_status *status = s->schedule->loss && !*s->schedule->loss ? find_marked_loss(s) : check_loss(s);
    if (status)
        ipu_module_fail(s->module, status);
    for (size_t i = 0; i < s->schedule->anchors.count; i++)
        find_anchor(&r, s->schedule->anchors.items[i]);
    ipu_scheduler_prune(s);
}
