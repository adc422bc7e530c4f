/* When each buffer holds something that is still needed. */
#ifndef IPU_ENGINE_LOWER_LIVENESS_H
#define IPU_ENGINE_LOWER_LIVENESS_H

#include "sim/program.h"

/* Times count a frame's steps from 1, through its repeats and branches but not into its calls. */
typedef struct ipu_lifetime {
    size_t frame;
    int64_t first, last;    /* both 0 for a buffer that no step uses, or that is always live */
    bool avoids_parameters; /* a result that is still read when the next call's arguments arrive */
} ipu_lifetime;

/* A moment at which a frame calls another, or holds its arguments or results. */
typedef struct ipu_call_site {
    size_t frame, callee;
    int64_t time;
} ipu_call_site;

typedef struct ipu_moment {
    size_t frame;
    int64_t time;
} ipu_moment;

/* Its lists are in the program's arena. */
typedef struct ipu_liveness {
    size_t frame_count;
    int64_t *last_times;             /* by frame */
    ipu_moment *moments;             /* by step index */
    ipu_lifetime *lifetimes;         /* by buffer index */
    IPU_VECTOR(ipu_call_site) sites; /* in the order of their frames */
} ipu_liveness;

/* `frames` has the routines, each after those that it calls, then the main sequence. Fills in each step's
 * list of retired buffers too. */
ipu_status *ipu_find_liveness(ipu_program *program, size_t frame_count, ipu_sequence *const *frames,
                              ipu_arena *arena, ipu_liveness *out_liveness);

#endif
