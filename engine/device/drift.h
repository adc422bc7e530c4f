/* The option check-against: samples of a program's tensors, compared with those of its float32 reference. */
#ifndef IPU_ENGINE_DEVICE_DRIFT_H
#define IPU_ENGINE_DEVICE_DRIFT_H

#include "engine/lower/probes.h"

typedef struct ipu_drift ipu_drift;

/* It lives in `arena`, and borrows both executables. NULL if memory ran out. */
ipu_drift *ipu_drift_make(ipu_arena *arena, const ipu_executable *program, const ipu_executable *reference,
                          double tolerance);
void ipu_drift_release(ipu_drift *drift); /* accepts NULL */

/* A run of the program, then one of the reference, then the verdict. */
void ipu_drift_begin_run(ipu_drift *drift);
ipu_status *ipu_drift_record(ipu_drift *drift, const ipu_watch *watch, const ipu_sight *sight);
ipu_status *ipu_drift_compare(void *drift, const ipu_watch *watch, const ipu_sight *sight);
ipu_status *ipu_drift_check(ipu_drift *drift);

void ipu_drift_describe(const ipu_drift *drift, ipu_text *text); /* over all the runs so far */

#endif
