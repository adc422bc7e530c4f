/* A search's public face, and what it may change. */
#include "engine/fit/fit.h"

#include "engine/device/device.h"
#include "engine/schedule/optimizer.h"

#include <stdlib.h>
#include <string.h>

ipu_status *ipu_fit_create(ipu_front_end front_end, const ipu_module *model, const ipu_schedule *schedule,
                           const ipu_options *options, ipu_fit **out_fit) {
    *out_fit = NULL;
    IPU_TRY(ipu_module_check(model));
    if (!options || (unsigned)front_end > IPU_FRONT_END_POPTORCH ||
        (schedule != NULL) != (front_end >= IPU_FRONT_END_POPART))
        return ipu_error(IPU_INVALID, "a search needs options, and a schedule only for PopART and PopTorch");
    if (options->device != &ipu_device_sim)
        return ipu_error(IPU_INVALID,
                         "a search needs the cycles and tiles of the device 'sim', but the device is '%s'",
                         options->device->name);
    *out_fit = calloc(1, sizeof **out_fit);
    if (!*out_fit)
        return ipu_no_memory();
    **out_fit = (ipu_fit){.front_end = front_end, .model = model, .schedule = schedule, .options = options};
    return NULL;
}

void ipu_fit_destroy(ipu_fit *fit) {
    if (!fit)
        return;
    ipu_status_free(fit->error);
    ipu_module_destroy(fit->copy);
    ipu_text_release(&fit->summary);
    ipu_text_release(&fit->json);
    ipu_arena_release(&fit->arena);
    free(fit);
}

ipu_status *ipu_fit_add_layer(ipu_fit *fit, const char *name, size_t first_node) {
    size_t earliest = fit->layers.count ? fit->layers.items[fit->layers.count - 1]->first_node : 0;
    if (!name || first_node < earliest || first_node > fit->model->graphs.items[0]->nodes.count)
        return ipu_error(IPU_INVALID,
                         "a layer needs a name, and a node of the model that is not before the last layer's");
    ipu_layer *layer = ipu_map_get(&fit->layers_by_name, name, strlen(name));
    if (layer) {
        layer->is_repeated = true;
        return NULL;
    }
    layer = ipu_arena_copy(&fit->arena, &(ipu_layer){ipu_arena_string(&fit->arena, name), first_node, false},
                           1, sizeof *layer);
    if (layer && IPU_PUSH(&fit->arena, fit->layers, layer))
        ipu_map_put(&fit->arena, &fit->layers_by_name, name, strlen(name), layer);
    return fit->arena.failed ? ipu_no_memory() : NULL;
}

void ipu_fit_vary_batch(ipu_fit *fit, int64_t batch, ipu_batch_fn import, void *context) {
    if (fit->front_end != IPU_FRONT_END_COMMAND || batch < 1 || !import)
        return;
    fit->batch = batch;
    fit->import = import;
    fit->context = context;
}

bool ipu_fit_failed(ipu_fit *fit) {
    if (!fit->error && (fit->arena.failed || fit->summary.failed || fit->json.failed))
        fit->error = ipu_no_memory();
    return fit->error != NULL;
}

bool ipu_fit_accepts(ipu_fit *fit, ipu_status *status) {
    ipu_code code = ipu_status_code(status);
    bool is_refusal = code == IPU_INVALID || code == IPU_UNSUPPORTED || code == IPU_DOES_NOT_FIT;
    /* What was given comes first, and a mistake in that is the user's to hear of. */
    if (fit->error || (is_refusal && (fit->given || code == IPU_DOES_NOT_FIT)))
        ipu_status_free(status);
    else
        fit->error = status;
    return code == IPU_OK;
}

bool ipu_fit_trains(const ipu_fit *fit) {
    return fit->schedule && fit->schedule->loss;
}

int64_t ipu_fit_setting(const ipu_fit *fit, const char *name, int64_t otherwise) {
    return fit->schedule ? ipu_setting_int(fit->schedule, NULL, name, otherwise) : otherwise;
}

bool ipu_fit_can_place(const ipu_fit *fit) {
    if (fit->schedule)
        return ipu_fit_setting(fit, "sharding", 0) != IPU_SHARDING_PHASES;
    const ipu_graph *graph = fit->model->graphs.items[0];
    for (size_t n = 0; n < graph->nodes.count; n++)
        if (graph->nodes.items[n]->site.ipu != IPU_UNPLACED ||
            graph->nodes.items[n]->site.stage != IPU_UNPLACED)
            return false;
    return fit->model->is_implicit;
}

bool ipu_fit_can_offload(const ipu_fit *fit) {
    if (!ipu_fit_trains(fit) || !fit->schedule->optimizer || ipu_fit_setting(fit, "state-off-chip", 0))
        return false;
    const ipu_optimizer *optimizer = &fit->schedule->optimizer->settings;
    return optimizer->kind != IPU_SGD || ipu_knob_is_used(&optimizer->defaults, IPU_KNOB_MOMENTUM);
}

static void start(ipu_fit *fit) {
    fit->found.count = 0;
    ipu_text_release(&fit->summary);
    ipu_text_release(&fit->json);
    fit->summary = fit->json = (ipu_text){0};
    fit->given = ipu_fit_try(fit, &(ipu_choice){0});
}

static int by_speed(const void *first, const void *second) {
    const ipu_outcome *a = *(const ipu_outcome *const *)first;
    const ipu_outcome *b = *(const ipu_outcome *const *)second;
    return a->per_second != b->per_second ? (a->per_second < b->per_second) - (a->per_second > b->per_second)
                                          : a->ipus - b->ipus;
}

static ipu_status *finish(ipu_fit *fit, void (*report)(ipu_fit *fit)) {
    if (fit->found.count > 1)
        qsort((void *)fit->found.items, fit->found.count, sizeof(const ipu_outcome *), by_speed);
    if (!ipu_fit_failed(fit)) {
        report(fit);
        ipu_fit_report_json(fit);
    }
    return ipu_fit_failed(fit) ? ipu_status_copy(fit->error) : NULL;
}

ipu_status *ipu_fit_search(ipu_fit *fit, int ipus) {
    if (ipus < 0 || ipus > IPU_FIT_MAX_IPUS)
        return ipu_error(IPU_INVALID, "a search takes up to %d IPUs, not %d", IPU_FIT_MAX_IPUS, ipus);
    start(fit);
    if (ipus && fit->given->is_valid && ipus != fit->given->ipus && !ipu_fit_can_place(fit))
        return ipu_error(IPU_INVALID,
                         "this program places its own ops, on %d IPU%s, so it cannot be given %d",
                         fit->given->ipus, fit->given->ipus == 1 ? "" : "s", ipus);
    ipu_fit_find_fastest(fit, ipus);
    return finish(fit, ipu_fit_report_search);
}

ipu_status *ipu_fit_advise(ipu_fit *fit) {
    start(fit);
    if (fit->given->is_valid && !fit->given->fits)
        ipu_fit_find_remedies(fit);
    return finish(fit, ipu_fit_report_advice);
}

size_t ipu_fit_count(const ipu_fit *fit) {
    return fit->found.count;
}

const char *ipu_fit_summary(const ipu_fit *fit) {
    return fit->summary.chars ? fit->summary.chars : "";
}

const char *ipu_fit_json(const ipu_fit *fit) {
    return fit->json.chars ? fit->json.chars : "";
}
