/* Writing the tables of a profile's database. docs/profiles.md describes them. */
#ifndef IPU_ENGINE_PROFILE_TABLES_H
#define IPU_ENGINE_PROFILE_TABLES_H

#include "engine/lower/sources.h"
#include "engine/profile/report.h"

#define IPU_NO_VALUE INT64_MIN
#define IPU_TEXTS(...) IPU_LIST(const char *, __VA_ARGS__)
#define IPU_NUMBERS(...) IPU_LIST(const int64_t, __VA_ARGS__)

/* Where a buffer's bytes are counted. */
typedef struct ipu_buffer_role {
    const char *category;
    size_t op;
    bool is_at_peak; /* a temporary that is live when its IPU is fullest */
} ipu_buffer_role;

/* It keeps its first error. */
typedef struct ipu_tables {
    struct sqlite3 *database;
    struct sqlite3_stmt *insertion;
    int result;
    ipu_arena scratch;
    const ipu_executable *executable;
    const ipu_program *program;
    const ipu_clock *clocks;   /* of the slowest replica's IPUs, or estimated if no run has finished */
    ipu_tally *const *tallies; /* NULL in an estimate */
    int first_tally;           /* that of the slowest replica's first IPU */
    ipu_buffer_role *roles;    /* by buffer */
    double *durations;         /* by step: the cycles of all that it runs, as if no two IPUs overlapped */
} ipu_tables;

void ipu_tables_keep(ipu_tables *t, int sqlite_result);
/* Creates a table, which the next rows go into. */
void ipu_begin_table(ipu_tables *t, const char *name, const char *columns);
/* The texts are the first columns, and any real numbers the last. */
void ipu_add_row(ipu_tables *t, size_t text_count, const char *const *texts, size_t count,
                 const int64_t *numbers);
void ipu_set_last_reals(ipu_tables *t, size_t count, const double *reals); /* of the next row */

/* In this order, since each leaves something in `t` for the next. */
void ipu_write_memory(ipu_tables *t);   /* tiles, buffers */
void ipu_write_liveness(ipu_tables *t); /* liveness, peaks */
void ipu_write_steps(ipu_tables *t);
void ipu_write_costs(ipu_tables *t); /* ops, costs */
void ipu_write_timeline(ipu_tables *t);

/* What a transfer moves through an IPU's port to streaming memory, or else to the host. */
double ipu_off_chip_bytes(const ipu_program *program, const ipu_transfer *transfer, int ipu, bool is_remote);
/* A branch's commoner side, or in an estimate its dearer; or else the step's body. May be NULL. */
const ipu_sequence *ipu_sequence_followed(const ipu_tables *t, const ipu_step *step);

#endif
