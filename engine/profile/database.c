/* A profile as an SQLite database. docs/profiles.md describes the tables. */
#include "engine/profile/report.h"

#include <sqlite3.h>

static const char schema[] =
    "PRAGMA application_id = 1230001491; PRAGMA user_version = 1; BEGIN;"
    "CREATE TABLE summary(json TEXT, text TEXT, tiles_per_ipu INT, tile_bytes INT, clock_hz INT, has_float8 "
    "INT);"
    "CREATE TABLE tiles(ipu INT, tile INT, always_live_bytes INT, peak_live_bytes INT, arena_bytes INT,"
    " code_bytes INT);"
    "CREATE TABLE buffers(name TEXT, ipu INT, first_tile INT, tile_count INT, tile_bytes INT, is_always_live "
    "INT);"
    "CREATE TABLE steps(id INTEGER PRIMARY KEY, kind TEXT, name TEXT, kernel TEXT, sequence INT, ipu INT,"
    " vertices INT, count INT, body INT, otherwise INT, compute_cycles INT, exchange_cycles INT, sync_cycles "
    "INT,"
    " link_cycles INT, host_cycles INT, remote_cycles INT);"
    "CREATE TABLE runs(name TEXT, cycles INT);";

#define NO_VALUE INT64_MIN

/* It keeps its first error. */
typedef struct writer {
    sqlite3 *database;
    sqlite3_stmt *insertion;
    int result;
    ipu_arena scratch;
    IPU_VECTOR(const ipu_sequence *) sequences; /* by number */
    int64_t *routine_numbers;
} writer;

static void keep(writer *w, int result) {
    if (w->result == SQLITE_OK && result != SQLITE_DONE)
        w->result = result;
}

static void begin_table(writer *w, const char *insertion) {
    sqlite3_finalize(w->insertion);
    keep(w, sqlite3_prepare_v2(w->database, insertion, -1, &w->insertion, NULL));
}

/* The texts are the first columns. */
static void add_row(writer *w, size_t text_count, const char *const *texts, size_t count,
                    const int64_t *numbers) {
    if (w->result != SQLITE_OK)
        return;
    int column = 1;
    for (size_t i = 0; i < text_count; i++)
        keep(w, sqlite3_bind_text(w->insertion, column++, texts[i], -1, SQLITE_STATIC));
    for (size_t i = 0; i < count; i++, column++)
        keep(w, numbers[i] == NO_VALUE ? sqlite3_bind_null(w->insertion, column)
                                       : sqlite3_bind_int64(w->insertion, column, numbers[i]));
    keep(w, sqlite3_step(w->insertion));
    keep(w, sqlite3_reset(w->insertion));
}

#define TEXTS(...) IPU_LIST(const char *, __VA_ARGS__)
#define NUMBERS(...) IPU_LIST(const int64_t, __VA_ARGS__)

static void write_memory(writer *w, const ipu_executable *executable) {
    const ipu_program *program = executable->program;
    int64_t tiles = program->target.tiles;
    begin_table(w, "INSERT INTO tiles VALUES(?, ?, ?, ?, ?, ?)");
    for (int64_t t = 0; t < program->ipus * tiles; t++)
        add_row(w, 0, NULL,
                NUMBERS(t / tiles, t % tiles, executable->tiles[t].always_live_bytes,
                        executable->tiles[t].peak_live_bytes, program->arena_bytes[t],
                        program->code_bytes[t]));
    begin_table(w, "INSERT INTO buffers VALUES(?, ?, ?, ?, ?, ?)");
    for (size_t i = 0; i < program->buffers.count; i++) {
        const ipu_buffer *b = program->buffers.items[i];
        add_row(w, TEXTS(b->name),
                NUMBERS(b->ipu, b->first_tile, b->slot_count, b->slot_bytes, b->always_live));
    }
}

/* A routine has one number, however many steps call it. */
static int64_t number_of(writer *w, const ipu_sequence *sequence) {
    if (!sequence)
        return NO_VALUE;
    if (sequence->routine && w->routine_numbers[sequence->routine])
        return w->routine_numbers[sequence->routine];
    w->routine_numbers[sequence->routine] = (int64_t)w->sequences.count;
    return IPU_PUSH(&w->scratch, w->sequences, sequence) ? w->routine_numbers[sequence->routine] : NO_VALUE;
}

static const char *kind_of(const ipu_step *step) {
    switch (step->kind) {
    case IPU_STEP_COMPUTE:
        return "compute";
    case IPU_STEP_EXCHANGE:
        return "exchange";
    case IPU_STEP_COLLECTIVE:
        return "collective";
    case IPU_STEP_TRANSFER:
        return step->cost.host || step->cost.remote ? "stream" : "link";
    case IPU_STEP_REPEAT:
        return "repeat";
    case IPU_STEP_BRANCH:
        return "branch";
    case IPU_STEP_CALL:
        break;
    }
    return "call";
}

static void write_step(writer *w, const ipu_step *step, int64_t sequence) {
    bool computes = step->kind == IPU_STEP_COMPUTE;
    bool is_local = computes || step->kind == IPU_STEP_EXCHANGE || step->kind == IPU_STEP_COLLECTIVE;
    int64_t body = number_of(w, step->body);
    int64_t otherwise = number_of(w, step->otherwise);
    const ipu_clock *c = &step->cost;
    add_row(w, TEXTS(kind_of(step), step->name, computes ? step->kernel.kind : NULL),
            NUMBERS(sequence, is_local ? step->ipu : NO_VALUE, computes ? ipu_step_vertices(step) : 0,
                    step->kind == IPU_STEP_REPEAT ? step->count : NO_VALUE, body, otherwise, c->compute,
                    c->exchange, c->sync, c->link, c->host, c->remote));
}

static void write_steps(writer *w, const ipu_program *program) {
    begin_table(w, "INSERT INTO steps VALUES(NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)");
    w->routine_numbers = IPU_NEW(&w->scratch, int64_t, program->routine_count + 1);
    if (w->routine_numbers)
        number_of(w, &program->main);
    for (size_t s = 0; s < w->sequences.count; s++)
        for (size_t i = 0; i < w->sequences.items[s]->steps.count; i++)
            write_step(w, w->sequences.items[s]->steps.items[i], (int64_t)s);
    if (w->scratch.failed)
        keep(w, SQLITE_NOMEM);
}

static void write_tables(writer *w, const ipu_costs *costs, const char *json, const char *summary) {
    const ipu_program *program = costs->executable->program;
    const ipu_target *target = &program->target;
    keep(w, sqlite3_exec(w->database, schema, NULL, NULL, NULL));
    begin_table(w, "INSERT INTO summary VALUES(?, ?, ?, ?, ?, ?)");
    add_row(w, TEXTS(json, summary),
            NUMBERS(target->tiles, target->tile_bytes, target->clock_hz, target->float8_macs_per_cycle > 0));
    if (costs->is_modelled) {
        write_memory(w, costs->executable);
        write_steps(w, program);
    }
    begin_table(w, "INSERT INTO runs VALUES(?, ?)");
    for (size_t i = 0; i < costs->details->run_count; i++)
        add_row(w, TEXTS(costs->details->runs[i].name), NUMBERS(costs->details->runs[i].cycles));
    keep(w, sqlite3_exec(w->database, "COMMIT", NULL, NULL, NULL));
}

ipu_status *ipu_report_database(const ipu_costs *costs, const char *json, const char *summary,
                                ipu_image *out_image) {
    writer w = {0};
    keep(&w, sqlite3_open(":memory:", &w.database));
    if (w.result == SQLITE_OK)
        write_tables(&w, costs, json, summary);
    sqlite3_finalize(w.insertion);
    sqlite3_int64 size_bytes = 0;
    out_image->bytes = w.result == SQLITE_OK ? sqlite3_serialize(w.database, "main", &size_bytes, 0) : NULL;
    out_image->size_bytes = (size_t)size_bytes;
    sqlite3_close(w.database);
    ipu_arena_release(&w.scratch);
    if (w.result != SQLITE_OK && w.result != SQLITE_NOMEM)
        return ipu_error(IPU_INTERNAL, "cannot make the profile's database: %s", sqlite3_errstr(w.result));
    return out_image->bytes ? NULL : ipu_no_memory();
}

void ipu_image_release(ipu_image *image) {
    sqlite3_free(image->bytes);
    *image = (ipu_image){0};
}
