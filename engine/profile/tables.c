#include "engine/profile/tables.h"

#include "engine/profile/wording.h"

#include <sqlite3.h>

void ipu_tables_keep(ipu_tables *t, int sqlite_result) {
    if (t->result == SQLITE_OK && sqlite_result != SQLITE_DONE)
        t->result = sqlite_result;
}

void ipu_begin_table(ipu_tables *t, const char *name, const char *columns) {
    const char *creation = ipu_arena_format(&t->scratch, "CREATE TABLE %s(%s)", name, columns);
    ipu_text insertion = {0};
    ipu_text_append(&insertion, "INSERT INTO %s VALUES(?", name);
    for (const char *c = columns; *c; c++)
        if (*c == ',')
            ipu_text_append(&insertion, ", ?");
    ipu_text_append(&insertion, ")");
    sqlite3_finalize(t->insertion);
    t->insertion = NULL;
    ipu_tables_keep(t, creation && !insertion.failed ? sqlite3_exec(t->database, creation, NULL, NULL, NULL)
                                                     : SQLITE_NOMEM);
    if (t->result == SQLITE_OK)
        ipu_tables_keep(t, sqlite3_prepare_v2(t->database, insertion.chars, -1, &t->insertion, NULL));
    ipu_text_release(&insertion);
}

void ipu_set_last_reals(ipu_tables *t, size_t count, const double *reals) {
    for (size_t i = 0; i < count && t->result == SQLITE_OK; i++) {
        int column = sqlite3_bind_parameter_count(t->insertion) - (int)(count - i) + 1;
        ipu_tables_keep(t, sqlite3_bind_double(t->insertion, column, reals[i]));
    }
}

void ipu_add_row(ipu_tables *t, size_t text_count, const char *const *texts, size_t count,
                 const int64_t *numbers) {
    if (t->result != SQLITE_OK)
        return;
    int column = 1;
    for (size_t i = 0; i < text_count; i++)
        ipu_tables_keep(t, sqlite3_bind_text(t->insertion, column++, ipu_as_unicode(&t->scratch, texts[i]),
                                             -1, SQLITE_STATIC));
    for (size_t i = 0; i < count; i++, column++)
        ipu_tables_keep(t, numbers[i] == IPU_NO_VALUE ? sqlite3_bind_null(t->insertion, column)
                                                      : sqlite3_bind_int64(t->insertion, column, numbers[i]));
    ipu_tables_keep(t, sqlite3_step(t->insertion));
    ipu_tables_keep(t, sqlite3_reset(t->insertion));
}
