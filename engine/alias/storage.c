/* Reading and writing storage, through views. */
#include "engine/alias/resolver.h"

enum {
    MAX_DEPTH = 500
};

ipu_binding *ipu_binding_of(ipu_resolver *r, const ipu_value *value) {
    ipu_binding *binding = &r->bindings[value->id];
    if (binding->translation != r->translation->number)
        *binding = (ipu_binding){.translation = r->translation->number};
    return binding;
}

static ipu_value **stage_share(ipu_resolver *r, const ipu_value *storage, const ipu_value *like) {
    ipu_translation *t = r->translation;
    const int64_t key[] = {(int64_t)storage->id, t->stage};
    ipu_stage_share *share = ipu_map_get(&t->shares_by_stage, key, sizeof key);
    if (share)
        return &share->current;
    share = IPU_NEW(&r->scratch, ipu_stage_share, 1);
    ipu_value *parameter = ipu_value_create(t->pure, &like->type);
    if (!share || !parameter || !ipu_map_put(&r->scratch, &t->shares_by_stage, key, sizeof key, share) ||
        !IPU_PUSH(&r->scratch, t->shares, share))
        return ipu_module_fail(r->pure, ipu_no_memory());
    parameter->ipu = like->ipu;
    parameter->on_io_tiles = like->on_io_tiles;
    parameter->name = like->name;
    *share = (ipu_stage_share){storage, parameter, parameter};
    return &share->current;
}

/* A captured value may be made after the call that needs it, so its node is translated on demand. */
static ipu_value **current_of(ipu_resolver *r, const ipu_value *storage) {
    ipu_binding *binding = ipu_binding_of(r, storage);
    if (!binding->current && storage->producer)
        ipu_resolve_node(r, storage->producer);
    if (!binding->current)
        return ipu_module_fail(r->pure, ipu_error(IPU_INVALID, "%s is needed to compute itself",
                                                  ipu_value_label(storage).chars));
    return binding->is_shared_by_stages ? stage_share(r, storage, binding->current) : &binding->current;
}

ipu_value **ipu_resolve_inputs(ipu_resolver *r, const ipu_node *node) {
    ipu_value **inputs = IPU_NEW(&r->scratch, ipu_value *, node->input_count);
    if (!inputs)
        return ipu_module_fail(r->pure, ipu_no_memory());
    for (size_t i = 0; i < node->input_count; i++) {
        if (node->in[i]->graph != node->graph)
            return ipu_module_fail(r->pure,
                                   ipu_error(IPU_INVALID, "%s exists only inside graph '%s'",
                                             ipu_value_label(node->in[i]).chars, node->in[i]->graph->name));
        inputs[i] = ipu_resolve_read(r, node->in[i]);
    }
    return ipu_module_failed(r->pure) ? NULL : inputs;
}

static ipu_value *read_view(ipu_resolver *r, const ipu_node *view) {
    ipu_binding *binding = ipu_binding_of(r, view->out[0]);
    if (binding->current && binding->writes_seen == r->write_count)
        return binding->current;
    ipu_value **inputs = ipu_resolve_inputs(r, view);
    if (!inputs)
        return NULL;
    bool is_stale = !binding->current;
    for (size_t i = 0; !is_stale && i < view->input_count; i++)
        is_stale = (binding->written_input ? binding->written_input : binding->current->producer->in[i]) !=
                   inputs[i];
    if (is_stale) {
        binding->written_input = NULL;
        ipu_node again = *view;
        again.site.stage = r->translation->stage;
        if (r->pure->is_implicit) { /* where it is read, since the write may be in a later stage */
            again.site = r->pure->site;
            again.site.origin = view->site.origin;
        }
        ipu_resolve_emit(r, view, &again, inputs);
    }
    binding->writes_seen = r->write_count;
    return binding->current;
}

ipu_value *ipu_resolve_read(ipu_resolver *r, const ipu_value *value) {
    if (ipu_module_failed(r->pure))
        return NULL;
    if (r->depth >= MAX_DEPTH)
        return ipu_module_fail(r->pure, ipu_error(IPU_UNSUPPORTED, "%s is behind more than %d views",
                                                  ipu_value_label(value).chars, MAX_DEPTH));
    const ipu_value *storage = ipu_storage_of(value);
    r->depth++;
    ipu_value **current = ipu_view_node(storage) ? NULL : current_of(r, storage);
    ipu_value *contents = ipu_view_node(storage) ? read_view(r, storage->producer) : NULL;
    r->depth--;
    return current ? *current : contents;
}

static void write_parts(ipu_resolver *r, const ipu_node *concat, ipu_value *contents) {
    int axis = ipu_node_axis(concat, contents->type.rank);
    int64_t start = 0;
    for (size_t i = 0; i < concat->input_count; i++) {
        int64_t extent = concat->in[i]->type.dims[axis];
        ipu_resolve_write(r, concat->in[i],
                          ipu_slice(r->translation->pure, contents, axis, start, extent, 1));
        start += extent;
    }
}

/* What the view's input must hold for the view to show `contents`. */
static ipu_value *undo_view(ipu_resolver *r, const ipu_node *view, ipu_value *contents) {
    ipu_graph *g = r->translation->pure;
    const ipu_type *type = &view->in[0]->type;
    if (view->op == &ipu_op_slice)
        return ipu_update_slice(g, ipu_resolve_read(r, view->in[0]), contents,
                                ipu_node_axis(view, type->rank), ipu_node_int(view, "start", 0),
                                ipu_node_int(view, "step", 1));
    if (view->op == &ipu_op_detach && r->pure->is_implicit)
        return ipu_emit(g, &ipu_op_straight_through, IPU_INPUTS(contents, ipu_resolve_read(r, view->in[0])),
                        IPU_NO_ATTRS);
    if (view->op == &ipu_op_broadcast && ipu_type_elems(type) != ipu_type_elems(&contents->type))
        return ipu_module_fail(r->pure, ipu_error(IPU_INVALID,
                                                  "it writes to a broadcast of %s, whose elements overlap",
                                                  ipu_value_label(view->in[0]).chars));
    if (view->op != &ipu_op_transpose)
        return ipu_reshape(g, contents, type->rank, type->dims);
    int64_t inverse[IPU_MAX_RANK];
    for (int a = 0; a < type->rank; a++)
        inverse[ipu_node_attr(view, "perm")->ints[a]] = a;
    return ipu_transpose(g, contents, inverse);
}

/* A detach stops the gradient of what was there, but not that of what is written to it afterwards. */
static void keep_gradient(ipu_resolver *r, const ipu_node *detach, ipu_value *contents) {
    ipu_value *input = ipu_resolve_read(r, detach->in[0]);
    ipu_binding *binding = ipu_binding_of(r, detach->out[0]);
    binding->written_input = input;
    binding->current = contents;
}

void ipu_resolve_write(ipu_resolver *r, const ipu_value *value, ipu_value *contents) {
    const ipu_value *old =
        contents ? ipu_resolve_read(r, value) : NULL; /* which bounds the recursion below */
    if (!old)
        return;
    bool is_placed = !r->pure->is_editable && !r->pure->is_implicit;
    if (is_placed && old->ipu != contents->ipu && !old->is_static && !contents->is_static) {
        ipu_module_fail(r->pure, ipu_error(IPU_INVALID, "%s is on IPU %d but is written on IPU %d",
                                           ipu_value_label(value).chars, old->ipu, contents->ipu));
        return;
    }
    if (!r->pure->is_implicit)
        r->pure->site.ipu = (old->is_static ? contents : old)->ipu;
    r->pure->site.on_io_tiles = old->on_io_tiles;
    const ipu_value *storage = ipu_storage_of(value);
    const ipu_node *view = ipu_view_node(storage);
    if (view && view->op == &ipu_op_concat) {
        write_parts(r, view, contents);
    } else if (view) {
        ipu_resolve_write(r, view->in[0], undo_view(r, view, contents));
        if (view->op == &ipu_op_detach && r->pure->is_implicit)
            keep_gradient(r, view, contents);
    } else {
        ipu_value **current = current_of(r, storage);
        bool is_tied = ipu_binding_of(r, storage)->is_tied && is_placed;
        *current = is_tied ? ipu_update(r->translation->pure, *current, contents) : contents;
        r->write_count++;
    }
}
