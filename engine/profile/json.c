/* A profile as one JSON object. docs/command.md describes its keys. */
#include "engine/profile/report.h"
#include "engine/profile/wording.h"

#include <jansson.h>

enum {
    FORMAT_VERSION = 1
};

/* Spelt as in the database, since JSON holds only Unicode. */
static json_t *name_json(const char *name) {
    ipu_arena scratch = {0};
    const char *unicode = ipu_as_unicode(&scratch, name ? name : "");
    json_t *string = scratch.failed ? NULL : json_string(unicode);
    ipu_arena_release(&scratch);
    return string;
}

/* These two consume their values, and pass a failure on as NULL. */
static json_t *appended(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static json_t *with(json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

static json_t *item_json(const ipu_memory_item *item) {
    json_t *object = with(json_object(), "name", name_json(item->name));
    object = with(object, "bytes", json_integer(item->bytes));
    return with(object, "always_live", json_boolean(item->always_live));
}

static json_t *memory_json(const ipu_memory_use *use) {
    json_t *largest = json_array();
    for (size_t i = 0; i < use->largest_count; i++)
        largest = appended(largest, item_json(&use->largest[i]));
    json_t *object = with(json_object(), "total_bytes", json_integer(use->total_bytes));
    object = with(object, "max_tile_bytes", json_integer(use->max_tile_bytes));
    object = with(object, "always_live_bytes", json_integer(use->always_live_bytes));
    object = with(object, "code_bytes", json_integer(use->code_bytes));
    object = with(object, "fullest_tile", json_integer(use->fullest_tile));
    return with(object, "largest", largest);
}

static json_t *clock_json(ipu_clock clock) {
    json_t *object = with(json_object(), "compute", json_integer(clock.compute));
    object = with(object, "exchange", json_integer(clock.exchange));
    object = with(object, "sync", json_integer(clock.sync));
    object = with(object, "link", json_integer(clock.link));
    object = with(object, "host", json_integer(clock.host));
    object = with(object, "remote", json_integer(clock.remote));
    return clock.io_tiles ? with(object, "io_tiles", json_integer(clock.io_tiles)) : object;
}

static json_t *with_each_ipu(json_t *object, const ipu_report *report) {
    json_t *cycles = json_array();
    json_t *memory = json_array();
    for (int replica = 0; replica < report->program->replicas; replica++) {
        for (int ipu = 0; ipu < report->program->ipus; ipu++) {
            cycles = appended(cycles, clock_json(ipu_costs_clock(report->costs, replica, ipu)));
            memory = appended(memory, memory_json(&report->costs->executable->memory[ipu]));
        }
    }
    return with(with(object, "ipu_cycles", cycles), "memory", memory);
}

static json_t *unmodelled_json(const ipu_costs *costs) {
    json_t *settings = json_array();
    for (size_t i = 0; i < costs->unmodelled_count; i++)
        settings = appended(settings, name_json(costs->unmodelled[i]));
    return settings;
}

static json_t *report_json(const ipu_report *report) {
    const ipu_costs *costs = report->costs;
    const ipu_program *program = report->program;
    json_t *object = with(json_object(), "format_version", json_integer(FORMAT_VERSION));
    object = with(object, "device", name_json(costs->device));
    object = with(object, "target", name_json(program->target.name));
    object = with(object, "tiles", json_integer(costs->is_modelled ? program->target.tiles : 0));
    object = with(object, "tile_bytes", json_integer(costs->is_modelled ? program->target.tile_bytes : 0));
    object = with(object, "ipus", json_integer((json_int_t)program->ipus * program->replicas));
    object = with(object, "replicas", json_integer(program->replicas));
    object = with(object, "iterations", json_integer(costs->iterations));
    object = with(object, "pipeline_stages", json_integer(costs->executable->stages));
    object = with(object, "cycles", json_integer(report->cycles));
    object = with(object, "cycles_are_bound", json_boolean(costs->is_bound));
    object = with(object, "simulated_seconds", json_real(report->seconds));
    object = with(object, "batches_per_second", json_real(report->batches_per_second));
    object = with(object, "fits", json_boolean(report->fits));
    object = with(object, "not_modelled", unmodelled_json(costs));
    return with_each_ipu(object, report);
}

static int append_chunk(const char *chars, size_t length, void *text) {
    ipu_text_append(text, "%.*s", (int)length, chars);
    return 0;
}

void ipu_report_json(const ipu_report *report, ipu_text *text) {
    json_t *object = report_json(report);
    if (!object || json_dump_callback(object, append_chunk, text, JSON_INDENT(2) | JSON_ENSURE_ASCII) != 0)
        text->failed = true;
    ipu_text_append(text, "\n");
    json_decref(object);
}
