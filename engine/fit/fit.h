/* What the parts of a search share. The first error goes to the search, and after it nothing is estimated. */
#ifndef IPU_ENGINE_FIT_FIT_H
#define IPU_ENGINE_FIT_FIT_H

#include "engine/device/options.h"
#include "engine/schedule/schedule.h"

#include <ipusim/fit.h>

enum {
    IPU_FIT_MAX_IPUS = 64 /* over all replicas, as in one system */
};

/* Changes to what was given. Zeros change nothing. It has no padding, so that its bytes can be compared. */
typedef struct ipu_choice {
    int64_t ipus;
    /* With a schedule: the segment at which each stage begins. One stage more than there are IPUs is back on
     * the first. */
    int64_t stages, starts[IPU_FIT_MAX_IPUS + 1];
    int64_t recompute_plus_one;
    int64_t offloads_state, half_partials, half;
    int64_t batch_slices;
    int64_t batch, iterations;
    double proportion;
} ipu_choice;

/* What the estimate of a choice gave. */
typedef struct ipu_outcome {
    ipu_choice choice;
    bool is_valid, fits; /* a choice that the compiler refuses is neither */
    int ipus;
    int64_t depth;           /* to which the accumulation or the batches had to be raised; else 0 */
    const char *batch_flags; /* NULL unless the batch size changed */
    int64_t cycles;
    double per_second;      /* samples if the batch size is free, and otherwise passes through the model */
    int64_t max_tile_bytes; /* of the fullest tile */
    /* Averages over the tiles of the IPU that has that tile. */
    int64_t always_live_bytes, code_bytes;
    size_t steps;
    /* For each IPU: its fullest tile, and the cycles that it works on each pass. */
    double *tile_bytes, *busy_cycles;
} ipu_outcome;

/* A stretch of the model between two places where a stage can begin. */
typedef struct ipu_segment {
    const char *name; /* of the layer that it starts with, or of its first op's result */
    size_t first_node;
    double crossing_bytes; /* of what it and later ones read from earlier ones, apart from the tied weight */
    /* Sums over all the segments before it. */
    double forward_cycles, backward_cycles;
    double weight_bytes, activation_bytes, checkpoint_bytes, checkpoints;
} ipu_segment;

typedef struct ipu_layer {
    const char *name;
    size_t first_node;
    bool is_repeated;
} ipu_layer;

struct ipu_fit {
    ipu_arena arena;
    ipu_status *error;
    ipu_front_end front_end;
    const ipu_module *model;
    const ipu_schedule *schedule;
    const ipu_options *options;
    IPU_VECTOR(ipu_layer *) layers;
    ipu_map layers_by_name;
    int64_t batch;
    ipu_batch_fn import;
    void *context;

    /* From ipu_fit_divide. A last, empty segment holds the totals. */
    ipu_module *copy;       /* of the model, whose sites are changed for each choice */
    int *segments_of_nodes; /* by position in the copy; IPU_UNPLACED for what the schedule places */
    ipu_segment *segments;
    size_t segment_count;
    double kept_per_weight_byte; /* on the chip, with optimizer state but without accumulators */
    /* The largest weight that distant segments share, as a language model's embedding and head do. */
    struct {
        size_t first, last;
        double bytes;
    } tied;

    ipu_map outcomes; /* by choice */
    size_t estimates;
    const ipu_outcome *given, *nearest; /* the second has the emptiest fullest tile of all */
    IPU_VECTOR(const ipu_outcome *) found;
    ipu_text summary, json;
};

/* fit.c */
bool ipu_fit_failed(ipu_fit *fit);
/* Takes the status. One that only says that a choice is no good is dropped. Returns whether it was NULL. */
bool ipu_fit_accepts(ipu_fit *fit, ipu_status *status);
bool ipu_fit_trains(const ipu_fit *fit);
int64_t ipu_fit_setting(const ipu_fit *fit, const char *name,
                        int64_t otherwise); /* of the schedule, if any */
bool ipu_fit_can_place(const ipu_fit *fit);
bool ipu_fit_can_offload(const ipu_fit *fit);

/* trial.c. Never NULL. Each choice is estimated only once. */
const ipu_outcome *ipu_fit_try(ipu_fit *fit, const ipu_choice *choice);
ipu_compile_options ipu_estimate_options(const ipu_options *options);
/* Whether a pipeline overlaps the micro-batches of one batch, and not the batches. */
bool ipu_fit_overlaps_accumulation(const ipu_fit *fit);

/* segments.c: cuts a model that has a schedule into segments, and prices them. False if it cannot be done. */
bool ipu_fit_divide(ipu_fit *fit);

/* stages.c: the best of a few splits over choice.ipus, with its other settings, or else the nearest to
 * fitting. NULL if none is valid or has any hope. *out_is_tight says whether memory had a say in it. */
const ipu_outcome *ipu_fit_split(ipu_fit *fit, ipu_choice choice, int tries, bool *out_is_tight);

/* search.c and advice.c fill `found`. */
void ipu_fit_find_fastest(ipu_fit *fit, int ipus);
void ipu_fit_find_remedies(ipu_fit *fit);
/* Whether `a` fits and is faster, or is nearer to fitting. Either may be NULL. */
bool ipu_outcome_beats(const ipu_outcome *a, const ipu_outcome *b);
ipu_recomputation ipu_fit_recomputation(int64_t ipus); /* the mode that is tried on so many */

/* lines.c: what to paste into the front end, with `indent` before each line. */
void ipu_fit_write_lines(const ipu_fit *fit, const ipu_outcome *outcome, const char *indent, ipu_text *text);

/* report.c */
void ipu_fit_report_search(ipu_fit *fit);
void ipu_fit_report_advice(ipu_fit *fit);
void ipu_fit_report_json(ipu_fit *fit);

#endif
