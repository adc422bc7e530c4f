/* The options, parsed. */
#ifndef IPU_ENGINE_DEVICE_OPTIONS_H
#define IPU_ENGINE_DEVICE_OPTIONS_H

#include "engine/lower/executable.h"
#include "engine/profile/budget.h"

#include <ipusim/session.h>

struct ipu_options {
    ipu_arena arena;
    const char **texts; /* each option's value as text, in the table's order */
    const struct ipu_device *device;
    ipu_compile_options compile;
    ipu_machine_config machine;
    int64_t tiles;            /* 0 for as many as the target has */
    int64_t link_domain_ipus; /* likewise */
    bool allow_oom, preflight;
    double check_tolerance;
    ipu_spending budget;
    IPU_VECTOR(const char *) unmodelled;
    const char *profile_folder; /* NULL for none */
};

#endif
