#include "engine/profile/saved.h"

#include "base/placeholder.h"
#include "engine/profile/report.h"
#include "engine/profile/wording.h"

#include <math.h>
#include <sqlite3.h>

static const char naming[] =
    "CREATE TEMP TABLE named(id INTEGER PRIMARY KEY, kind, layer, file, line, base, source, place, title, "
    "label);"
    "INSERT INTO named SELECT id, kind, layer, file, line, base, base || ':' || line, file || ':' || line,"
    "  coalesce(nullif(layer, ''), kind || coalesce(' (' || base || ':' || line || ')', '')),"
    "  kind || coalesce(' ''' || layer || '''', '') || coalesce(' (' || base || ':' || line || ')', '')"
    " FROM (SELECT *, substr(file, length(rtrim(file, replace(file, '/', ''))) + 1) AS base FROM ops)";

void ipu_saved_fail(ipu_saved *saved, ipu_status *status) {
    if (saved->failure)
        ipu_status_free(status);
    else
        saved->failure = status;
}

static bool check(ipu_saved *saved, int result) {
    if (result == SQLITE_NOMEM)
        ipu_saved_fail(saved, ipu_no_memory());
    else if (result != SQLITE_OK && result != SQLITE_ROW && result != SQLITE_DONE)
        ipu_saved_fail(saved, ipu_error(IPU_IO, "cannot read '%s' as a profile: %s", saved->file,
                                        sqlite3_errmsg(saved->database)));
    return !saved->failure;
}

static json_t *cell_of(ipu_saved *saved, sqlite3_stmt *query, int column) {
    switch (sqlite3_column_type(query, column)) {
    case SQLITE_INTEGER:
        return json_integer(sqlite3_column_int64(query, column));
    case SQLITE_FLOAT: {
        double real = sqlite3_column_double(query, column);
        return isfinite(real) ? json_real(real) : json_null();
    }
    case SQLITE_TEXT:
        return json_string(ipu_as_unicode(&saved->arena, (const char *)sqlite3_column_text(query, column)));
    default:
        return json_null();
    }
}

/* Consumes `item`, and returns it as the array's. */
static json_t *added(ipu_saved *saved, json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0)
        return item;
    ipu_saved_fail(saved, ipu_no_memory());
    return NULL;
}

json_t *ipu_saved_rows(ipu_saved *saved, const char *format, ...) {
    ipu_text text = {0};
    va_list args;
    va_start(args, format);
    ipu_text_append_v(&text, format, args);
    va_end(args);
    json_t *rows = added(saved, saved->kept, text.failed ? NULL : json_array());
    sqlite3_stmt *query = NULL;
    int result =
        saved->failure ? SQLITE_DONE : sqlite3_prepare_v2(saved->database, text.chars, -1, &query, NULL);
    while (query && !saved->failure && (result = sqlite3_step(query)) == SQLITE_ROW) {
        json_t *row = added(saved, rows, json_array());
        for (int column = 0; column < sqlite3_column_count(query); column++)
            added(saved, row, cell_of(saved, query, column));
    }
    check(saved, result);
    sqlite3_finalize(query);
    ipu_text_release(&text);
    return saved->failure ? NULL : rows;
}

static json_t *first_row(ipu_saved *saved, const char *query) {
    return json_array_get(ipu_saved_rows(saved, "%s", query), 0);
}

static ipu_status *read_summary(ipu_saved *saved) {
    if (ipu_cell_int(first_row(saved, "PRAGMA application_id"), 0) != IPU_PROFILE_APPLICATION_ID)
        return ipu_error(IPU_INVALID, "'%s' is not a profile of ipusim's", saved->file);
    int64_t version = ipu_cell_int(first_row(saved, "PRAGMA user_version"), 0);
    if (version != IPU_PROFILE_VERSION)
        return ipu_error(IPU_UNSUPPORTED, "'%s' has format version %lld, but this ipusim reads version %d",
                         saved->file, (long long)version, IPU_PROFILE_VERSION);
    json_t *row = first_row(saved, "SELECT json, text, clock_hz FROM summary");
    json_t *facts = json_loads(ipu_cell_text(row, 0), 0, NULL);
    saved->facts = facts ? added(saved, saved->kept, facts) : NULL;
    saved->text = ipu_cell_text(row, 1);
    saved->clock_hz = ipu_cell_int(row, 2);
    saved->tile_bytes = json_integer_value(json_object_get(saved->facts, "tile_bytes"));
    saved->is_modelled = saved->tile_bytes > 0;
    if (!json_is_object(saved->facts) || (saved->is_modelled && saved->clock_hz <= 0))
        return ipu_error(IPU_INVALID, "'%s' is damaged: it has no summary", saved->file);
    return NULL;
}

static void read_totals(ipu_saved *saved) {
    json_t *row =
        first_row(saved, "SELECT max(arena_bytes + code_bytes), sum(arena_bytes + code_bytes),"
                         " (SELECT sum(cycles) FROM costs GROUP BY ipu ORDER BY 1 DESC) FROM tiles");
    saved->max_tile_bytes = ipu_cell_int(row, 0);
    saved->total_bytes = ipu_cell_int(row, 1);
    saved->cycles = ipu_cell_int(row, 2);
    saved->is_estimated = saved->cycles != json_integer_value(json_object_get(saved->facts, "cycles"));
}

bool ipu_saved_open(const char *file, ipu_saved *out_saved) {
    ipu_saved *saved = out_saved;
    *saved = (ipu_saved){.file = file, .kept = json_array(), .text = ""};
    saved->failure = ipu_refuse_placeholder_file(file, "a profile");
    if (saved->failure)
        return false;
    /* SQLite would take some bare names as URIs, or as no file. */
    const char *path = ipu_arena_format(&saved->arena, "%s%s", *file == '/' ? "" : "./", file);
    if (!check(saved,
               path ? sqlite3_open_v2(path, &saved->database, SQLITE_OPEN_READONLY, NULL) : SQLITE_NOMEM))
        return false;
#ifdef SQLITE_DBCONFIG_ENABLE_VIEW /* we write no views, and one could compute for ever */
    sqlite3_db_config(saved->database, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
#endif
    ipu_saved_rows(saved, "PRAGMA temp_store = MEMORY");
    ipu_saved_fail(saved, read_summary(saved));
    if (!saved->failure && saved->is_modelled &&
        check(saved, sqlite3_exec(saved->database, naming, NULL, NULL, NULL)))
        read_totals(saved);
    return !saved->failure;
}

ipu_status *ipu_saved_close(ipu_saved *saved) {
    if (saved->arena.failed)
        ipu_saved_fail(saved, ipu_no_memory());
    sqlite3_close(saved->database);
    json_decref(saved->kept);
    ipu_arena_release(&saved->arena);
    return saved->failure;
}
