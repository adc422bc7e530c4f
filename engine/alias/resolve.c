/* Translating nodes, and whole modules. */
#include "engine/alias/alias.h"
#include "engine/alias/resolver.h"
#include "engine/ir/rewrite.h"

bool ipu_resolver_start(ipu_resolver *r, const ipu_module *original, ipu_module *pure) {
    *r = (ipu_resolver){.pure = pure};
    r->bindings = IPU_NEW(&r->scratch, ipu_binding, original->value_count);
    r->callees = IPU_NEW(&r->scratch, ipu_graph *, original->graphs.count);
    if (!ipu_writes_start(&r->writes, &r->scratch, original))
        ipu_module_fail(pure, ipu_no_memory());
    return !ipu_module_failed(pure);
}

ipu_node *ipu_resolve_emit(ipu_resolver *r, const ipu_node *node, ipu_node *changed,
                           ipu_value *const *inputs) {
    ipu_payload *payload = &changed->payload;
    if (payload->stream)
        payload->stream = r->pure->streams.items[payload->stream->index];
    if (payload->remote_buffer)
        payload->remote_buffer = r->pure->remote_buffers.items[payload->remote_buffer->index];
    ipu_site site = r->pure->site;
    r->pure->site = changed->site;
    ipu_node *pure = ipu_emit_node(r->translation->pure, changed->op, changed->input_count, inputs,
                                   changed->attr_count, changed->attrs, payload);
    r->pure->site = site;
    for (size_t i = 0; pure && i < pure->output_count && i < node->output_count; i++) {
        pure->out[i]->name = node->out[i]->name;
        ipu_binding *binding = ipu_binding_of(r, node->out[i]);
        binding->first = binding->current = pure->out[i];
    }
    return pure;
}

static void resolve_plain(ipu_resolver *r, const ipu_node *node) {
    ipu_value **inputs = ipu_resolve_inputs(r, node);
    if (!inputs)
        return;
    ipu_node changed = *node;
    if (r->pure->is_implicit) {
        ipu_resolve_emit(r, node, &changed, inputs); /* its schedule places variables and taps */
        return;
    }
    if (node->op == &ipu_op_variable) {
        changed.site.ipu = node->out[0]->ipu == IPU_UNPLACED ? 0 : node->out[0]->ipu;
        changed.site.on_io_tiles = node->out[0]->on_io_tiles;
        ipu_binding_of(r, node->out[0])->is_tied = true;
    } else if (node->op == &ipu_op_tap && !r->pure->is_editable) {
        ipu_binding_of(r, node->out[0])->current = inputs[0];
        if (!node->payload.stream)
            return;
        changed.op = &ipu_op_host_store;
    }
    if (changed.op == &ipu_op_host_store && !inputs[0]->is_static) { /* any IPU can reach the host */
        changed.site.ipu = inputs[0]->ipu;
        changed.site.on_io_tiles = inputs[0]->on_io_tiles;
    }
    ipu_resolve_emit(r, node, &changed, inputs);
}

static void resolve_write(ipu_resolver *r, const ipu_node *node) {
    ipu_value **inputs = ipu_resolve_inputs(r, node);
    if (inputs)
        ipu_resolve_write(r, node->in[0], inputs[1]);
}

void ipu_resolve_node(ipu_resolver *r, const ipu_node *node) {
    ipu_binding *binding = node->output_count ? ipu_binding_of(r, node->out[0]) : &(ipu_binding){0};
    if (binding->is_started)
        return;
    binding->is_started = true;
    ipu_site site = r->pure->site;
    r->pure->site = node->site;
    if (node->op == &ipu_op_assign)
        ipu_module_fail(r->pure, ipu_error(IPU_INVALID, "in an editable module, use ipu_write"));
    else if (node->op == &ipu_op_write)
        resolve_write(r, node);
    else if (node->shares_storage)
        ipu_resolve_read(r, node->out[0]);
    else if (node->payload.graphs[0])
        ipu_resolve_control(r, node);
    else
        resolve_plain(r, node);
    r->pure->site = site;
}

void ipu_resolve_nodes(ipu_resolver *r, const ipu_graph *graph) {
    for (size_t n = 0; n < graph->nodes.count && !ipu_module_failed(r->pure); n++) {
        const ipu_node *node = graph->nodes.items[n];
        if (node->site.stage != IPU_UNPLACED && node->site.stage != r->translation->stage) {
            r->translation->stage = node->site.stage;
            r->write_count++; /* each stage has its own share of outer storage, so views are due a check */
        }
        ipu_resolve_node(r, node);
    }
}

static void assign_variables(ipu_resolver *r, const ipu_graph *main_graph) {
    for (size_t n = 0; n < main_graph->nodes.count; n++) {
        const ipu_node *node = main_graph->nodes.items[n];
        ipu_value *last = node->op == &ipu_op_variable ? ipu_resolve_read(r, node->out[0]) : NULL;
        ipu_value *variable = last ? ipu_binding_of(r, node->out[0])->first : NULL;
        if (!variable || variable == last)
            continue;
        r->pure->site = (r->pure->is_implicit ? last : variable)->producer->site;
        ipu_emit(r->translation->pure, &ipu_op_assign, IPU_INPUTS(variable, last), IPU_NO_ATTRS);
    }
}

ipu_status *ipu_module_resolve(const ipu_module *module, ipu_module **out_pure) {
    if (!module || !module->is_editable)
        return ipu_module_clone(module, out_pure);
    return ipu_module_resolve_watching(module, NULL, out_pure, NULL);
}

ipu_status *ipu_module_resolve_watching(const ipu_module *module, const ipu_value *watched,
                                        ipu_module **out_pure, ipu_value **out_last) {
    *out_pure = NULL;
    IPU_TRY(ipu_module_check(module));
    ipu_module *pure;
    IPU_TRY(ipu_module_create(&pure));
    pure->is_implicit = module->is_implicit;
    ipu_module_copy_channels(module, pure);
    ipu_resolver r;
    ipu_translation translation = {.number = 1, .pure = ipu_module_main(pure), .stage = IPU_UNPLACED};
    if (ipu_resolver_start(&r, module, pure)) {
        r.translation = &translation;
        r.translation_count = 1;
        ipu_resolve_nodes(&r, module->graphs.items[0]);
        assign_variables(&r, module->graphs.items[0]);
        if (watched)
            *out_last = ipu_resolve_read(&r, watched);
    }
    ipu_status *status = r.scratch.failed ? ipu_no_memory() : ipu_module_check(pure);
    ipu_arena_release(&r.scratch);
    if (status)
        ipu_module_destroy(pure);
    else
        *out_pure = pure;
    return status;
}
