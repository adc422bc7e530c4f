/* The fastest configuration for each number of IPUs. What saves memory costs cycles, so each such setting is
 * tried only while memory is what holds the model back. */
#include "base/arithmetic.h"
#include "engine/fit/fit.h"

enum {
    SPLITS = 3,          /* that are estimated for one set of other settings */
    COUNTS_THAT_FIT = 3, /* of IPUs, after which the search ends */
    MAX_BATCH = 4096,
    ITERATIONS = 256 /* enough to fill any pipeline, where none were asked for */
};

static const double proportions[] = {0.6, 0.45, 0.3, 0.22, 0.15, 0.1, 0.07};

bool ipu_outcome_beats(const ipu_outcome *a, const ipu_outcome *b) {
    if (!a || !a->is_valid || !b || !b->is_valid)
        return a && a->is_valid;
    if (a->fits != b->fits)
        return a->fits;
    return a->fits ? a->per_second > b->per_second : a->max_tile_bytes < b->max_tile_bytes;
}

ipu_recomputation ipu_fit_recomputation(int64_t ipus) {
    return ipus > 1 ? IPU_RECOMPUTE_STAGES : IPU_RECOMPUTE_STANDARD;
}

static const ipu_outcome *better(const ipu_outcome *a, const ipu_outcome *b) {
    return ipu_outcome_beats(b, a) ? b : a;
}

static bool fits(const ipu_outcome *o) {
    return o && o->fits;
}

static const ipu_outcome *with_proportion(ipu_fit *fit, ipu_choice choice, double proportion,
                                          bool *out_is_tight) {
    choice.proportion = proportion;
    if (fit->schedule && choice.ipus)
        return ipu_fit_split(fit, choice, SPLITS, out_is_tight);
    const ipu_outcome *o = ipu_fit_try(fit, &choice);
    *out_is_tight = !o->fits;
    return o;
}

/* Every other proportion on the way down, and then the one above the best. */
static const ipu_outcome *over_proportions(ipu_fit *fit, ipu_choice choice, bool *out_is_tight) {
    const ipu_outcome *best = NULL;
    size_t best_index = 0;
    *out_is_tight = true;
    for (size_t i = 0; i < IPU_COUNT(proportions) && *out_is_tight; i += 2) {
        const ipu_outcome *o = with_proportion(fit, choice, proportions[i], out_is_tight);
        if (!o || !o->is_valid || (fits(best) && !ipu_outcome_beats(o, best)))
            break;
        best = better(best, o);
        best_index = best == o ? i : best_index;
        if (o->always_live_bytes + o->code_bytes > fit->options->compile.target.tile_bytes)
            break; /* even with no temporaries at all */
    }
    if (fits(best) && best_index > 0)
        best = better(best, with_proportion(fit, choice, proportions[best_index - 1], &(bool){false}));
    return best;
}

static const ipu_outcome *over_recomputation(ipu_fit *fit, ipu_choice choice) {
    bool is_tight;
    choice.recompute_plus_one = ipu_fit_trains(fit) ? IPU_RECOMPUTE_NONE + 1 : 0;
    const ipu_outcome *best = over_proportions(fit, choice, &is_tight);
    if (!is_tight || !ipu_fit_trains(fit))
        return best;
    choice.recompute_plus_one = ipu_fit_recomputation(choice.ipus) + 1;
    return better(best, over_proportions(fit, choice, &is_tight));
}

static const ipu_outcome *over_batches(ipu_fit *fit, ipu_choice choice) {
    const double least_gain = 1.02; /* for a batch that is twice as long in coming */
    const ipu_outcome *best = NULL;
    int setbacks = 0;
    for (choice.batch = 1; choice.batch <= MAX_BATCH && setbacks < 2; choice.batch *= 2) {
        const ipu_outcome *o = over_recomputation(fit, choice);
        if (!fits(o))
            return better(best, o);
        bool gains = !best || o->per_second > least_gain * best->per_second;
        best = gains ? o : best;
        setbacks = gains ? 0 : setbacks + 1;
    }
    return best;
}

/* 0 leaves the placement as it is. */
static const ipu_outcome *fastest_on(ipu_fit *fit, int ipus) {
    ipu_choice choice = {.ipus = ipus};
    if (fit->front_end == IPU_FRONT_END_COMMAND && fit->options->compile.iterations == 1)
        choice.iterations = ITERATIONS;
    const ipu_outcome *best = fit->import ? over_batches(fit, choice) : over_recomputation(fit, choice);
    choice.offloads_state = true;
    if (!fits(best) && ipu_fit_can_offload(fit))
        best = better(best, over_recomputation(fit, choice));
    bool is_rival = fit->given->fits && (!ipus || ipus == fit->given->ipus);
    return is_rival ? better(fit->given, best) : best;
}

static void keep(ipu_fit *fit, const ipu_outcome *o) {
    if (fits(o))
        (void)IPU_PUSH(&fit->arena, fit->found, o);
}

void ipu_fit_find_fastest(ipu_fit *fit, int ipus) {
    if (ipus || !ipu_fit_can_place(fit)) {
        keep(fit, fastest_on(fit, ipu_fit_can_place(fit) ? ipus : 0));
        return;
    }
    int most = (int)ipu_max64(IPU_FIT_MAX_IPUS / fit->options->compile.replicas, 1);
    for (ipus = 1; ipus <= most && (fit->found.count < COUNTS_THAT_FIT || ipus <= fit->given->ipus);
         ipus *= 2)
        keep(fit, fastest_on(fit, ipus));
}
