/* Finding and reading profiles that were saved. */
#ifndef IPU_ENGINE_PROFILE_SAVED_H
#define IPU_ENGINE_PROFILE_SAVED_H

#include "base/arena.h"
#include "base/text.h"

#include <jansson.h>

typedef struct ipu_found_profile {
    const char *name; /* of its folder, from the root; "" for the root itself */
    const char *folder, *file;
} ipu_found_profile;

typedef struct ipu_found {
    const char *root;
    IPU_VECTOR(ipu_found_profile) profiles; /* at least one, in the order of their names */
} ipu_found;

ipu_status *ipu_find_profiles(ipu_arena *arena, const char *path, ipu_found *out_found);

typedef struct ipu_saved {
    const char *file;
    struct sqlite3 *database;
    ipu_arena arena;
    json_t *kept;        /* owns all the JSON that is handed out */
    ipu_status *failure; /* the first; later queries find no rows */
    json_t *facts;       /* as in summary.json */
    const char *text;    /* the summary */
    bool is_modelled;    /* or else it has no other tables, and the figures below are 0 */
    bool is_estimated;   /* no run had finished, so `facts` has no cycles */
    int64_t clock_hz, tile_bytes, cycles, max_tile_bytes, total_bytes;
} ipu_saved;

/* Close it whatever happens. Closing returns the first failure. */
bool ipu_saved_open(const char *file, ipu_saved *out_saved);
ipu_status *ipu_saved_close(ipu_saved *saved);
void ipu_saved_fail(ipu_saved *saved, ipu_status *status); /* consumes it; accepts NULL */

/* An array of rows, each an array of cells; NULL after a failure. Beside the tables there is `named`, which
 * has the columns of `ops`, and: `source` ("net.py:12"), `place` (the same with the whole path),
 * `title` (the layer, or else the kind and the source) and `label` (all three). */
json_t *ipu_saved_rows(ipu_saved *saved, const char *format, ...) IPU_PRINTF(2, 3);

/* These are 0 or "" for a cell of another type, or one that is missing. */
static inline int64_t ipu_cell_int(const json_t *row, size_t column) {
    return json_integer_value(json_array_get(row, column));
}

static inline double ipu_cell_real(const json_t *row, size_t column) {
    return json_number_value(json_array_get(row, column));
}

static inline const char *ipu_cell_text(const json_t *row, size_t column) {
    const char *text = json_string_value(json_array_get(row, column));
    return text ? text : "";
}

static inline bool ipu_cell_is_null(const json_t *row, size_t column) {
    return json_is_null(json_array_get(row, column));
}

#endif
