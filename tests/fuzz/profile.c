/* Does with a saved profile what `ipusim report` and `ipusim diff` do. */
#include "engine/profile/views.h"
#include "tests/fuzz/fuzz.h"

#include <ipusim/profiles.h>
#include <sqlite3.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    const char *path = as_file("profile.pop", data, size_bytes);
    ipu_saved saved;
    ipu_text text = {0};
    if (ipu_saved_open(path, &saved)) {
        ipu_append_digest(&saved, &text);
        ipu_append_page(&saved, "title", &text);
        ipu_append_trace(&saved, &text);
    }
    ipu_text_release(&text);
    if (!succeeds(ipu_saved_close(&saved)))
        return 0;
    FILE *printed = fopen("/dev/null", "w");
    ipu_options *options = NULL;
    require(printed && succeeds(ipu_options_create(&options)), "cannot start");
    succeeds(ipu_options_set(options, "max-cycles", "1000"));
    succeeds(ipu_options_set(options, "max-tile-bytes", "1000"));
    succeeds(ipu_profiles_check_budget(path, options));
    succeeds(size_bytes && data[size_bytes - 1] % 2 ? ipu_profiles_diff("sound.pop", path, printed)
                                                    : ipu_profiles_diff(path, "sound.pop", printed));
    ipu_options_destroy(options);
    fclose(printed);
    return 0;
}

/* Gives one column a new value, in one row or in many, or else deletes those rows. */
static void change_cells(sqlite3 *database, uint64_t *seed) {
    static const char *const oddities[] = {"NULL",  "''",     "'text'", "x'ff00'",
                                           "1e308", "-9e999", "0.5",    "'{}'"};
    sqlite3_stmt *query = NULL;
    sqlite3_prepare_v2(database,
                       "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c "
                       "WHERE t.type = 'table' ORDER BY random() LIMIT 1",
                       -1, &query, NULL);
    ipu_text edit = {0};
    if (sqlite3_step(query) == SQLITE_ROW) {
        const unsigned char *table = sqlite3_column_text(query, 0);
        const unsigned char *column = sqlite3_column_text(query, 1);
        long long number = awkward_number(seed);
        size_t kind = pick(seed, 8);
        if (kind == 0)
            ipu_text_append(&edit, "DELETE FROM %s", table);
        else if (kind <= 2)
            ipu_text_append(&edit, "UPDATE %s SET %s = %s", table, column,
                            oddities[pick(seed, IPU_COUNT(oddities))]);
        else
            ipu_text_append(&edit, "UPDATE %s SET %s = %lld", table, column, number);
        ipu_text_append(&edit, " WHERE random() %% %d = 0", 1 << pick(seed, 4));
    }
    sqlite3_finalize(query);
    if (edit.chars)
        sqlite3_exec(database, edit.chars, NULL, NULL, NULL);
    ipu_text_release(&edit);
}

/* Changed bytes mostly test SQLite, so most mutations leave a sound database that holds nonsense. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size_bytes, size_t most_bytes, unsigned seed) {
    uint64_t state = seed;
    if (!pick(&state, 4))
        return LLVMFuzzerMutate(data, size_bytes, most_bytes);
    sqlite3 *database;
    sqlite3_int64 new_bytes = 0;
    sqlite3_open(":memory:", &database);
    sqlite3_deserialize(database, "main", data, (sqlite3_int64)size_bytes, (sqlite3_int64)most_bytes, 0);
    change_cells(database, &state);
    sqlite3_serialize(database, "main", &new_bytes, SQLITE_SERIALIZE_NOCOPY);
    sqlite3_close(database);
    return new_bytes > 0 ? (size_t)new_bytes : size_bytes;
}
