/* Small changes that make a program fit. Each is tried alone. If none is enough, those that helped are
 * combined, and then the IPUs are doubled. The user is waiting for an error, so a large program gets few
 * estimates. */
#include "base/arithmetic.h"
#include "engine/fit/fit.h"

#include <math.h>

enum {
    MOST_REMEDIES = 3,
    BUDGET_STEPS = 60000, /* in all the programs that are estimated */
    LEAST_ESTIMATES = 4,
    MOST_ESTIMATES = 24
};

typedef struct adviser {
    ipu_fit *fit;
    size_t last_estimate;
    int64_t tile_bytes;
} adviser;

/* Changes the choice, unless that could not help or is not this front end's to change. */
typedef bool (*remedy)(const ipu_fit *fit, ipu_choice *choice);

static bool recompute(const ipu_fit *fit, ipu_choice *choice) {
    if (!ipu_fit_trains(fit) || ipu_fit_setting(fit, "recompute", 0) != IPU_RECOMPUTE_NONE)
        return false;
    choice->recompute_plus_one =
        ipu_fit_recomputation(ipu_fit_setting(fit, "pipelining", 0) ? fit->given->ipus : 1) + 1;
    return true;
}

static bool offload_state(const ipu_fit *fit, ipu_choice *choice) {
    return (choice->offloads_state = ipu_fit_can_offload(fit));
}

static bool has_product_of(const ipu_module *module, ipu_dtype dtype) {
    for (size_t g = 0; g < module->graphs.count; g++) {
        const ipu_graph *graph = module->graphs.items[g];
        for (size_t n = 0; n < graph->nodes.count; n++) {
            const ipu_node *node = graph->nodes.items[n];
            if (node->input_count > 1 && node->in[1]->type.rank > 1 && node->in[1]->type.dtype == dtype)
                return true;
        }
    }
    return false;
}

static bool halve_floats(const ipu_fit *fit, ipu_choice *choice) {
    return (choice->half = fit->front_end <= IPU_FRONT_END_ONNX_BACKEND && !fit->options->compile.half &&
                           has_product_of(fit->model, IPU_FLOAT32));
}

static bool halve_partials(const ipu_fit *fit, ipu_choice *choice) {
    const ipu_compile_options *options = &fit->options->compile;
    return (choice->half_partials = !options->half_partials && (options->half || choice->half ||
                                                                has_product_of(fit->model, IPU_FLOAT16)));
}

static bool lower_proportion(const ipu_fit *fit, ipu_choice *choice) {
    const double least = 0.05, steps = 20;
    const ipu_compile_options *options = &fit->options->compile;
    double now = options->memory_proportion;
    for (size_t ipu = 0; ipu < IPU_MAX_OWN_PROPORTIONS; ipu++)
        now = fmax(now, options->own_proportions[ipu]);
    double excess = (double)fit->given->max_tile_bytes / (double)options->target.tile_bytes - 1;
    /* Plans seldom take all that they may, so the limit has to come down by more than the excess. */
    double lower = fmax(floor(steps * fmin(now / 2, now - 2 * excess)) / steps, 2 * least);
    choice->proportion = lower < now ? lower : least;
    return now > least;
}

static bool slice_batch(const ipu_fit *fit, ipu_choice *choice) {
    if (!fit->schedule || ipu_fit_setting(fit, "pipelining", 0))
        return false;
    choice->batch_slices = 2 * ipu_max64(ipu_fit_setting(fit, "batch-slices", 1), 1);
    return true;
}

static const remedy remedies[] = {recompute,    offload_state,  lower_proportion,
                                  halve_floats, halve_partials, slice_batch};

static bool may_go_on(const adviser *a) {
    return a->fit->estimates < a->last_estimate && a->fit->found.count < MOST_REMEDIES;
}

static bool keep_if_it_fits(const adviser *a, const ipu_outcome *o) {
    return o && o->fits && IPU_PUSH(&a->fit->arena, a->fit->found, o);
}

/* Returns the nearest to fitting, with all that helped. */
static const ipu_outcome *try_remedies(const adviser *a) {
    const double least_gain = 0.98;
    ipu_fit *fit = a->fit;
    const ipu_outcome *nearest = fit->given;
    for (size_t i = 0; i < IPU_COUNT(remedies) && may_go_on(a); i++) {
        bool frees_temporaries = remedies[i] == lower_proportion || remedies[i] == halve_partials;
        ipu_choice alone = {0};
        ipu_choice combined = nearest->choice;
        if (!(frees_temporaries && fit->given->always_live_bytes > a->tile_bytes) &&
            remedies[i](fit, &alone) && keep_if_it_fits(a, ipu_fit_try(fit, &alone)))
            continue;
        if (fit->found.count || (frees_temporaries && nearest->always_live_bytes > a->tile_bytes) ||
            !remedies[i](fit, &combined))
            continue;
        const ipu_outcome *o = ipu_fit_try(fit, &combined);
        if (!keep_if_it_fits(a, o) && o->is_valid &&
            (double)o->max_tile_bytes < least_gain * (double)nearest->max_tile_bytes)
            nearest = o;
    }
    return nearest;
}

static void try_smaller_batches(const adviser *a, ipu_choice choice) {
    for (choice.batch = a->fit->batch / 2; choice.batch > 0 && may_go_on(a); choice.batch /= 2) {
        const ipu_outcome *o = ipu_fit_try(a->fit, &choice);
        if (keep_if_it_fits(a, o) || o->always_live_bytes > a->tile_bytes)
            return;
    }
}

static const ipu_outcome *try_placement(const adviser *a, const ipu_choice *choice) {
    const double near_fill = 1.2; /* worth a second and a third split */
    if (!a->fit->schedule)
        return ipu_fit_try(a->fit, choice);
    bool is_tight;
    const ipu_outcome *o = ipu_fit_split(a->fit, *choice, 1, &is_tight);
    bool is_near = o && !o->fits && (double)o->max_tile_bytes < near_fill * (double)a->tile_bytes;
    return is_near ? ipu_fit_split(a->fit, *choice, 3, &is_tight) : o;
}

/* A script's own split may be all that is wrong. */
static void try_placements(const adviser *a, ipu_choice choice, const ipu_outcome *nearest) {
    ipu_fit *fit = a->fit;
    int64_t ipus = 1;
    while (ipus < fit->given->ipus + (!fit->schedule || fit->given->ipus == 1 ||
                                      nearest->max_tile_bytes > 2 * a->tile_bytes))
        ipus *= 2;
    choice.batch_slices = 0;
    bool recomputes =
        choice.recompute_plus_one || fit->given->ipus == 1 || ipu_fit_setting(fit, "recompute", 0);
    for (; ipus * fit->options->compile.replicas <= IPU_FIT_MAX_IPUS && may_go_on(a); ipus *= 2) {
        choice.ipus = ipus;
        if (ipu_fit_trains(fit))
            choice.recompute_plus_one = (recomputes ? ipu_fit_recomputation(ipus) : IPU_RECOMPUTE_NONE) + 1;
        if (keep_if_it_fits(a, try_placement(a, &choice)))
            return;
    }
}

void ipu_fit_find_remedies(ipu_fit *fit) {
    int64_t estimates = ipu_min64(ipu_max64(BUDGET_STEPS / (int64_t)(fit->given->steps + 1), LEAST_ESTIMATES),
                                  MOST_ESTIMATES);
    const adviser a = {fit, fit->estimates + (size_t)estimates, fit->options->compile.target.tile_bytes};
    const ipu_outcome *nearest = try_remedies(&a);
    if (fit->import)
        try_smaller_batches(&a, (ipu_choice){0});
    if (!ipu_fit_can_place(fit))
        return;
    /* What changes the numbers is left out, if more IPUs can do without it. */
    ipu_choice choice = fit->found.count ? (ipu_choice){0} : nearest->choice;
    ipu_choice exact = choice;
    exact.half = exact.half_partials = false;
    size_t count = fit->found.count;
    try_placements(&a, exact, nearest);
    if (fit->found.count == count)
        try_placements(&a, choice, nearest);
}
