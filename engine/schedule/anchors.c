/* Sending the tensors that the user asked for to the host. */
#include "engine/ops/formula.h"
#include "engine/schedule/scheduler.h"

#include <inttypes.h>
#include <string.h>

void ipu_note_tensor(ipu_scheduler *s, const char *name, const ipu_type *type) {
    ipu_arena *arena = &s->schedule->arena;
    if (name && !ipu_map_get(&s->schedule->types_by_name, name, strlen(name)))
        (void)IPU_PUSH(arena, s->schedule->tensor_names, ipu_arena_string(arena, name));
    if (name)
        ipu_map_put(arena, &s->schedule->types_by_name, name, strlen(name),
                    ipu_arena_copy(arena, type, 1, sizeof *type));
}

static ipu_kept *keep_for(ipu_scheduler *s, const ipu_anchor *anchor, const ipu_type *type) {
    return ipu_keep(s, (ipu_kept_spec){.name = ipu_arena_format(&s->scratch, "Anchor___%s", anchor->name),
                                       .type = *type,
                                       .ipu = s->module->site.ipu,
                                       .is_private = true});
}

static bool is_synthetic(const ipu_scheduler *s) {
    return ipu_setting_int(s->schedule, NULL, "synthetic-data", 0);
}

ipu_value *ipu_synthetic_input(ipu_scheduler *s, const ipu_node *load) {
    if (!is_synthetic(s))
        return NULL;
    const char *name = ipu_arena_format(&s->scratch, "Synthetic___%s", load->payload.stream->name);
    ipu_kept *kept = name ? ipu_map_get(&s->schedule->kept_by_name, name, strlen(name)) : NULL;
    ipu_kept_spec spec = {
        .name = name, .type = load->out[0]->type, .ipu = load->site.ipu, .role = IPU_ROLE_INPUT};
    return ipu_kept_read(s, kept ? kept : ipu_keep(s, spec));
}

static ipu_graph *side(ipu_scheduler *s, const ipu_anchor *anchor, const ipu_value *value, bool stores) {
    ipu_graph *g = ipu_module_add_graph(s->module, stores ? "store_anchor" : "skip_anchor");
    ipu_value *parameter = g ? ipu_parameter(g, &value->type, s->module->site.ipu) : NULL;
    if (parameter && stores)
        ipu_host_store_as(g, anchor->name, parameter, value->type.dtype);
    return g;
}

static void store_periodically(ipu_scheduler *s, const ipu_anchor *anchor, ipu_value *value) {
    ipu_graph *g = s->g;
    double cycle = (double)anchor->period;
    if (s->batches % anchor->period != 0) {
        ipu_module_fail(s->module,
                        ipu_error(IPU_INVALID, "its period, %" PRId64 ", must divide the %" PRId64 " batches",
                                  anchor->period, s->batches));
        return;
    }
    ipu_kept *counter = keep_for(s, anchor, &(ipu_type){.dtype = IPU_INT32});
    ipu_value *count = ipu_kept_read(s, counter);
    ipu_kept_write(s, counter, ipu_with_scalar(g, IPU_FMOD, ipu_plus(g, count, 1), cycle));
    ipu_value *is_early = ipu_with_scalar(g, IPU_LESS, count, cycle - 1);
    ipu_graph *skip = side(s, anchor, value, false);
    ipu_branch(g, is_early, skip, side(s, anchor, value, true), &value, NULL);
}

void ipu_store_anchor(ipu_scheduler *s, ipu_anchor *anchor, ipu_value *value) {
    if (!value)
        return;
    ipu_site site = s->module->site;
    ipu_scheduler_begin_op(s, "anchor", anchor->name, value->is_static || value->ipu < 0 ? 0 : value->ipu);
    ipu_note_tensor(s, anchor->name, &value->type);
    anchor->is_stored = true;
    bool is_once = s->batches == 1 && s->accumulation == 1;
    if (is_synthetic(s)) {
        ipu_kept_write(s, keep_for(s, anchor, &value->type), value); /* so that it is still computed */
    } else if (anchor->kind == IPU_ANCHOR_EVERY_N && anchor->period > 1) {
        store_periodically(s, anchor, value);
    } else if (anchor->kind == IPU_ANCHOR_ALL || anchor->kind == IPU_ANCHOR_EVERY_N || is_once) {
        ipu_host_store_as(s->g, anchor->name, value, value->type.dtype);
    } else {
        anchor->result = keep_for(s, anchor, &value->type);
        if (anchor->kind == IPU_ANCHOR_SUM)
            value = ipu_add(s->g, ipu_kept_read(s, anchor->result), value);
        ipu_kept_write(s, anchor->result, value);
    }
    s->module->site = site;
}

void ipu_offer_tensor(ipu_scheduler *s, const char *name, ipu_value *value) {
    if (!name || !value)
        return;
    ipu_anchor *anchor = ipu_map_get(&s->schedule->anchors_by_name, name, strlen(name));
    ipu_note_tensor(s, name, &value->type);
    if (anchor && !anchor->is_stored && !anchor->value)
        ipu_store_anchor(s, anchor, value);
}

void ipu_store_kept_anchors(ipu_scheduler *s) {
    ipu_site site = s->module->site;
    for (size_t i = 0; i < s->schedule->anchors.count; i++) {
        ipu_anchor *anchor = s->schedule->anchors.items[i];
        ipu_kept *kept = ipu_map_get(&s->schedule->kept_by_name, anchor->name, strlen(anchor->name));
        if (!kept || anchor->is_stored)
            continue;
        if (s->is_pipelined && kept->last_stage != IPU_UNPLACED)
            s->module->site.stage = kept->last_stage;
        s->segment += s->is_pipelined;
        ipu_scheduler_begin_op(s, "anchor", anchor->name, kept->ipu);
        ipu_store_anchor(s, anchor, ipu_kept_read_whole(s, kept));
        s->module->site = site;
    }
}

ipu_label ipu_tensor_suggestion(const ipu_schedule *schedule, const char *typed) {
    const char *nearest = NULL;
    for (size_t i = 0; i < schedule->tensor_names.count; i++)
        nearest = ipu_nearer_word(typed, strlen(typed), nearest, schedule->tensor_names.items[i]);
    return ipu_suggestion_label(nearest && strcmp(nearest, typed) != 0 ? nearest : NULL);
}

/* The gradient of a real tensor is not misspelt, however like another's name it is. */
static ipu_status *missing_anchor(const ipu_scheduler *s, const char *name) {
    static const char prefix[] = "Gradient___";
    const char *of = strncmp(name, prefix, strlen(prefix)) == 0 ? name + strlen(prefix) : NULL;
    if (of && ipu_map_get(&s->schedule->types_by_name, of, strlen(of)))
        return ipu_error(IPU_INVALID, "Anchor tensor `%s' not in Ir Tensors. %s", name,
                         s->loss ? "No gradient reaches it" : "Only training has gradients");
    return ipu_error(IPU_INVALID, "Anchor tensor `%s' not in Ir Tensors. The program has no such tensor%s",
                     name, ipu_tensor_suggestion(s->schedule, name).chars);
}

void ipu_finish_anchors(ipu_scheduler *s) {
    for (size_t i = 0; i < s->schedule->anchors.count; i++) {
        ipu_anchor *anchor = s->schedule->anchors.items[i];
        s->module->site.origin = NULL;
        if (!anchor->is_stored)
            ipu_module_fail(s->module, missing_anchor(s, anchor->name));
        ipu_kept *result = anchor->result;
        if (!result)
            continue;
        ipu_scheduler_begin_op(s, "anchor", anchor->name, result->ipu);
        ipu_host_store_as(s->g, anchor->name, ipu_kept_read(s, result), result->type.dtype);
        if (anchor->kind == IPU_ANCHOR_SUM)
            ipu_kept_write(s, result, ipu_filled(s->g, &result->type, 0));
    }
}
