/* The numerical checks that options ask for, around the runs of one simulated program. */
#ifndef IPU_ENGINE_DEVICE_CHECKS_H
#define IPU_ENGINE_DEVICE_CHECKS_H

#include "engine/device/drift.h"
#include "engine/device/locator.h"
#include "engine/device/reference.h"

/* Start from {0}, which checks nothing. It must not move once it is started. */
typedef struct ipu_checks {
    ipu_arena arena;
    const ipu_executable *executable;
    ipu_machine *machine;
    ipu_locator *locator;
    ipu_drift *drift;
    ipu_reference reference;
} ipu_checks;

ipu_status *ipu_checks_start(ipu_checks *checks, const ipu_module *module, const ipu_options *options,
                             const ipu_executable *executable, ipu_machine *machine);
void ipu_checks_release(ipu_checks *checks); /* before the executable and the machine go */

ipu_status *ipu_checks_begin_run(ipu_checks *checks, const ipu_port *ports); /* once streams are bound */
ipu_status *ipu_checks_end_run(ipu_checks *checks, const ipu_port *ports, ipu_progress_fn progress,
                               void *context);
void ipu_checks_describe(const ipu_checks *checks, ipu_text *text);

#endif
