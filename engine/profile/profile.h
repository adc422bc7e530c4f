/* What a program costs. A run and an estimate both come through here, so they report alike. */
#ifndef IPU_ENGINE_PROFILE_PROFILE_H
#define IPU_ENGINE_PROFILE_PROFILE_H

#include "engine/lower/executable.h"
#include "engine/profile/budget.h"

#include <ipusim/session.h>

typedef struct ipu_run_record {
    const char *name; /* may be NULL */
    int64_t cycles;
} ipu_run_record;

/* What only the database holds. */
typedef struct ipu_details {
    size_t run_count;
    const ipu_run_record *runs;
} ipu_details;

/* All of it is borrowed for the call that takes it. */
typedef struct ipu_costs {
    const char *device;
    const ipu_executable *executable;
    int64_t iterations;
    bool is_modelled; /* false where the host stands in for the target: no cycles, and no memory limit */
    bool is_hardware; /* real IPUs ran it, and may have counted these cycles */
    int64_t measured_cycles;
    /* IPU i of replica r is at [r * replica_stride + i]. NULL when no cycles were counted. */
    const ipu_clock *clocks;
    ipu_tally *const *tallies;     /* as the machine has them, if the clocks are a run's */
    int replica_stride;            /* 0 when the replicas are all alike */
    bool is_bound;                 /* control flow depends on data, and the dearest path was taken */
    const char *const *unmodelled; /* settings that would matter on hardware */
    size_t unmodelled_count;
    const ipu_details *details; /* NULL unless the profile will be saved */
} ipu_costs;

int64_t ipu_costs_cycles(const ipu_costs *costs); /* of the latest clock */
ipu_status *ipu_profile_make(const ipu_costs *costs, ipu_profile **out_profile);
ipu_status *ipu_profile_check_spending(const ipu_profile *profile, ipu_spending budget);

typedef struct ipu_needs {
    bool is_modelled;
    int ipus;           /* of one replica */
    int64_t tile_bytes; /* on the fullest tile */
} ipu_needs;

ipu_needs ipu_profile_needs(const ipu_profile *profile);

/* Creates `folder` and its parents if need be, and checks that it can be written. */
ipu_status *ipu_profile_prepare_folder(const char *folder);
/* For a profile that has details. It replaces each file in `folder`, or leaves the old one whole. */
ipu_status *ipu_profile_save(const ipu_profile *profile, const char *folder);

#endif
