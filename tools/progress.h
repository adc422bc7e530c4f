/* A line on standard error that shows long work, when that is a terminal. */
#ifndef IPU_TOOLS_PROGRESS_H
#define IPU_TOOLS_PROGRESS_H

#include <stdbool.h>

/* `activity` is a literal, such as "Compiling". Nothing shows until the work has taken a moment. */
void progress_begin(const char *activity);
/* An ipu_progress_fn. */
bool progress_update(void *context, double fraction_done);
void progress_end(void);   /* wipes the line; does nothing unless work has begun */
void progress_abort(void); /* the same, from a signal handler */

double wall_seconds(void);

#endif
