/* A profile as an SQLite database. docs/profiles.md describes the tables. */
#include "base/arithmetic.h"
#include "engine/profile/tables.h"

#include <sqlite3.h>

static void execute(ipu_tables *t, const char *statements) {
    ipu_tables_keep(t, sqlite3_exec(t->database, statements, NULL, NULL, NULL));
}

static ipu_status *find_clocks(ipu_tables *t, const ipu_report *report) {
    ipu_clock *clocks = IPU_NEW(&t->scratch, ipu_clock, t->program->ipus);
    if (!clocks)
        return ipu_no_memory();
    t->clocks = clocks;
    t->tallies = report->costs->clocks ? report->costs->tallies : NULL;
    t->first_tally = report->slowest_replica * t->program->ipus;
    for (int ipu = 0; ipu < t->program->ipus; ipu++)
        clocks[ipu] = ipu_costs_clock(report->costs, report->slowest_replica, ipu);
    bool is_bound;
    ipu_status *status = report->costs->clocks ? NULL : ipu_program_estimate(t->program, clocks, &is_bound);
    if (ipu_status_code(status) != IPU_INVALID)
        return status;
    ipu_status_free(status); /* its loops are too long to count, but a run may leave them early */
    for (int ipu = 0; ipu < t->program->ipus; ipu++)
        clocks[ipu] = (ipu_clock){0};
    return NULL;
}

static ipu_status *write_program(ipu_tables *t, const ipu_report *report) {
    static void (*const writers[])(ipu_tables *) = {ipu_write_memory, ipu_write_liveness, ipu_write_steps,
                                                    ipu_write_costs, ipu_write_timeline};
    t->roles = IPU_NEW(&t->scratch, ipu_buffer_role, t->program->buffers.count);
    t->durations = IPU_NEW(&t->scratch, double, t->program->steps.count);
    IPU_TRY(find_clocks(t, report));
    for (size_t i = 0; i < IPU_COUNT(writers) && !t->scratch.failed; i++)
        writers[i](t);
    return t->scratch.failed ? ipu_no_memory() : NULL;
}

static ipu_status *write_tables(ipu_tables *t, const ipu_report *report, const char *json,
                                const char *summary) {
    const ipu_costs *costs = report->costs;
    const ipu_target *target = &t->program->target;
    const char *start =
        ipu_arena_format(&t->scratch, "PRAGMA application_id = %d; PRAGMA user_version = %d; BEGIN",
                         IPU_PROFILE_APPLICATION_ID, IPU_PROFILE_VERSION);
    if (!start)
        return ipu_no_memory();
    execute(t, start);
    ipu_begin_table(t, "summary",
                    "json TEXT, text TEXT, tiles_per_ipu INT, tile_bytes INT, clock_hz INT, has_float8 INT");
    ipu_add_row(
        t, IPU_TEXTS(json, summary),
        IPU_NUMBERS(target->tiles, target->tile_bytes, target->clock_hz, target->float8_macs_per_cycle > 0));
    if (costs->is_modelled)
        IPU_TRY(write_program(t, report));
    ipu_begin_table(t, "runs", "name TEXT, cycles INT");
    for (size_t i = 0; i < costs->details->run_count; i++)
        ipu_add_row(t, IPU_TEXTS(costs->details->runs[i].name), IPU_NUMBERS(costs->details->runs[i].cycles));
    execute(t, "COMMIT");
    return t->scratch.failed ? ipu_no_memory() : NULL;
}

ipu_status *ipu_report_database(const ipu_report *report, const char *json, const char *summary,
                                ipu_image *out_image) {
    ipu_tables t = {.executable = report->costs->executable, .program = report->program};
    ipu_tables_keep(&t, sqlite3_open(":memory:", &t.database));
    ipu_status *status = t.result == SQLITE_OK ? write_tables(&t, report, json, summary) : NULL;
    sqlite3_finalize(t.insertion);
    sqlite3_int64 size_bytes = 0;
    bool is_whole = !status && t.result == SQLITE_OK;
    out_image->bytes = is_whole ? sqlite3_serialize(t.database, "main", &size_bytes, 0) : NULL;
    out_image->size_bytes = (size_t)size_bytes;
    sqlite3_close(t.database);
    ipu_arena_release(&t.scratch);
    IPU_TRY(status);
    if (t.result != SQLITE_OK && t.result != SQLITE_NOMEM)
        return ipu_error(IPU_INTERNAL, "cannot make the profile's database: %s", sqlite3_errstr(t.result));
    return out_image->bytes ? NULL : ipu_no_memory();
}

void ipu_image_release(ipu_image *image) {
    sqlite3_free(image->bytes);
    *image = (ipu_image){0};
}
