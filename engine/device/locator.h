/* The option check-numerics: it stops a run at the first overflow or NaN, and keeps each tensor's extremes.
 */
#ifndef IPU_ENGINE_DEVICE_LOCATOR_H
#define IPU_ENGINE_DEVICE_LOCATOR_H

#include "engine/lower/probes.h"

typedef struct ipu_locator ipu_locator;

/* It lives in `arena`, and borrows the executable. NULL if memory ran out. */
ipu_locator *ipu_locator_make(ipu_arena *arena, const ipu_executable *executable);
void ipu_locator_begin_run(ipu_locator *locator);
ipu_status *ipu_locator_observe(ipu_locator *locator, const ipu_watch *watch, const ipu_sight *sight);
void ipu_locator_describe(const ipu_locator *locator, ipu_text *text); /* over all the runs so far */

/* Lines of an error: the op, its tensor, and where and when it ran. `step` and `run` count from 1. */
void ipu_describe_probe(ipu_text *text, const ipu_executable *executable, const ipu_probe *probe, int replica,
                        int64_t step, int64_t run);
void ipu_describe_trail(ipu_text *text, const ipu_executable *executable, const ipu_trail *trail);
ipu_label ipu_probe_label(const ipu_probe *probe); /* on one line */

#endif
