#include "engine/device/drift.h"

#include "base/arithmetic.h"
#include "engine/device/locator.h"
#include "engine/profile/wording.h"

#include <math.h>
#include <stdlib.h>

enum {
    SAMPLE_ELEMS = 4096,
    MOST_SAMPLED_ELEMS = 1 << 27, /* in one run, over all tensors and steps */
    /* One rounding can move an element across a kink, such as that of ReLU, which changes its gradient
     * wholly.
     */
    KINK_ALLOWANCE = 20
};

/* The first step of a run at which a tensor was past its tolerance. */
typedef struct finding {
    int64_t step, time; /* `step` is 0 if there is none */
    double error;
    float value, expected; /* the element that is furthest off */
    ipu_text trail;
} finding;

/* Of one pair in one replica, so only one thread touches it. */
typedef struct track {
    float *samples; /* for each recorded step of this run */
    int64_t capacity, steps, compared_steps;
    double noise; /* what the result would be if the terms of its sum did not cancel */
    double worst_error;
    finding first;
} track;

typedef struct pair {
    const ipu_probe *probe; /* the program's */
    int64_t sample_elems;
    track *tracks; /* for each replica */
} pair;

struct ipu_drift {
    const ipu_executable *program, *reference;
    double tolerance;
    IPU_VECTOR(pair *) pairs;
    pair **of_program, **of_reference; /* by probe; NULL for one that the other has not */
    int64_t most_steps, runs, checked_runs;
    bool has_skipped_steps;
    const pair *stopped_at;
};

static ipu_map index_probes(ipu_arena *arena, const ipu_executable *executable) {
    ipu_map probes = {0};
    for (size_t i = 0; i < executable->probes.count; i++) {
        ipu_probe *probe = executable->probes.items[i];
        if (probe->counterpart)
            ipu_map_put(arena, &probes, &probe->counterpart, sizeof probe->counterpart, probe);
    }
    return probes;
}

ipu_drift *ipu_drift_make(ipu_arena *arena, const ipu_executable *program, const ipu_executable *reference,
                          double tolerance) {
    ipu_drift d = {.program = program,
                   .reference = reference,
                   .tolerance = tolerance,
                   .of_program = IPU_NEW(arena, pair *, program->probes.count),
                   .of_reference = IPU_NEW(arena, pair *, reference->probes.count)};
    const ipu_map twins = index_probes(arena, reference);
    int64_t step_elems = 1;
    for (size_t i = 0; !arena->failed && i < program->probes.count; i++) {
        const ipu_probe *probe = program->probes.items[i];
        const ipu_probe *twin = ipu_map_get(&twins, &probe->counterpart, sizeof probe->counterpart);
        if (!twin || d.of_reference[twin->index])
            continue;
        const pair p = {probe, ipu_min64(ipu_type_elems(&probe->type), SAMPLE_ELEMS),
                        IPU_NEW(arena, track, program->program->replicas)};
        d.of_program[i] = d.of_reference[twin->index] = ipu_arena_copy(arena, &p, 1, sizeof p);
        (void)IPU_PUSH(arena, d.pairs, d.of_program[i]);
        step_elems += p.sample_elems * program->program->replicas;
    }
    d.most_steps = ipu_max64(MOST_SAMPLED_ELEMS / step_elems, 1);
    return arena->failed ? NULL : ipu_arena_copy(arena, &d, 1, sizeof d);
}

/* Frees what the last run left. */
static void clear_tracks(ipu_drift *drift) {
    for (size_t i = 0; i < drift->pairs.count; i++) {
        for (int replica = 0; replica < drift->program->program->replicas; replica++) {
            track *t = &drift->pairs.items[i]->tracks[replica];
            free(t->samples);
            ipu_text_release(&t->first.trail);
            *t = (track){.worst_error = t->worst_error};
        }
    }
}

void ipu_drift_release(ipu_drift *drift) {
    if (drift)
        clear_tracks(drift);
}

void ipu_drift_begin_run(ipu_drift *drift) {
    clear_tracks(drift);
    drift->runs++;
}

ipu_status *ipu_drift_record(ipu_drift *drift, const ipu_watch *watch, const ipu_sight *sight) {
    const ipu_probe *probe = watch->subject;
    const pair *p = drift->of_program[probe->index];
    if (!p || watch->is_early)
        return NULL;
    track *t = &p->tracks[sight->replica];
    const int64_t step = t->steps++;
    if (step >= drift->most_steps)
        return NULL;
    if (step >= t->capacity) {
        t->capacity = ipu_min64(2 * step + 1, drift->most_steps);
        float *samples = realloc(t->samples, (size_t)(t->capacity * p->sample_elems) * sizeof *samples);
        if (!samples)
            return ipu_no_memory();
        t->samples = samples;
    }
    ipu_sight_sample(sight, &probe->tensor, p->sample_elems, t->samples + step * p->sample_elems);
    return NULL;
}

static double root_mean_square(const ipu_sight *sight, const ipu_tensor *tensor) {
    float values[SAMPLE_ELEMS];
    const int64_t count = ipu_min64(ipu_layout_elems(&tensor->layout), SAMPLE_ELEMS);
    ipu_sight_sample(sight, tensor, count, values);
    double squares = 0;
    for (int64_t i = 0; i < count; i++)
        squares += isfinite(values[i]) ? (double)values[i] * values[i] : 0;
    return sqrt(squares / (double)count);
}

/* A mask is as low as its type allows, and would hide all the other elements. */
static bool says_nothing(float value, float expected) {
    const float mask = -65000;
    return (value <= mask && expected <= mask) || (isnan(value) && isnan(expected)) ||
           (isinf(value) && value == expected);
}

static finding measure(const float *values, const float *expected, int64_t count, double noise) {
    finding f = {0};
    double errors = 0, sizes = 0, furthest = 0;
    for (int64_t i = 0; i < count; i++) {
        if (says_nothing(values[i], expected[i]))
            continue;
        const bool is_finite = isfinite(values[i]) && isfinite(expected[i]);
        const double error = is_finite ? fabs((double)values[i] - expected[i]) : INFINITY;
        errors += error * error;
        sizes += is_finite ? (double)expected[i] * expected[i] : 0;
        if (error > furthest) {
            furthest = error;
            f.value = values[i];
            f.expected = expected[i];
        }
    }
    sizes = fmax(sizes, noise * noise * (double)count);
    if (errors > 0)
        f.error = sizes > 0 ? sqrt(errors / sizes) : INFINITY;
    return f;
}

static double tolerance_of(const ipu_drift *drift, const pair *p) {
    return drift->tolerance * (p->probe->is_gradient && drift->program->has_kinks ? KINK_ALLOWANCE : 1);
}

ipu_status *ipu_drift_compare(void *drift, const ipu_watch *watch, const ipu_sight *sight) {
    const ipu_drift *d = drift;
    const ipu_probe *twin = watch->subject;
    const pair *p = d->of_reference[twin->index];
    track *t = p ? &p->tracks[sight->replica] : NULL;
    if (!t || t->first.step || t->compared_steps >= ipu_min64(t->steps, d->most_steps))
        return NULL;
    if (watch->is_early) {
        t->noise = twin->input_count ? twin->noise_gain * root_mean_square(sight, &twin->inputs->tensor) : 0;
        return NULL;
    }
    float expected[SAMPLE_ELEMS];
    ipu_sight_sample(sight, &twin->tensor, p->sample_elems, expected);
    const finding f =
        measure(t->samples + t->compared_steps++ * p->sample_elems, expected, p->sample_elems, t->noise);
    t->worst_error = fmax(t->worst_error, f.error);
    if (f.error > tolerance_of(d, p)) {
        t->first = f;
        t->first.step = t->compared_steps;
        t->first.time = sight->time;
        ipu_describe_trail(&t->first.trail, d->reference, sight->trail);
    }
    return NULL;
}

static ipu_status *report(const ipu_drift *drift, const pair *p, int replica) {
    const finding *f = &p->tracks[replica].first;
    ipu_text text = {0};
    ipu_describe_probe(&text, drift->program, p->probe, replica, f->step, drift->runs);
    ipu_status *status = text.failed ? ipu_no_memory()
                                     : ipu_error(IPU_INVALID,
                                                 "check-against float32: %s drifts%s%s\n"
                                                 "  Error   %.3g of its size, where the tolerance is %.3g\n"
                                                 "  Worst   %.5g, where float32 gives %.5g",
                                                 p->probe->is_gradient ? "a gradient" : "an activation",
                                                 text.chars, f->trail.length ? f->trail.chars : "", f->error,
                                                 tolerance_of(drift, p), f->value, f->expected);
    ipu_text_release(&text);
    return status;
}

ipu_status *ipu_drift_check(ipu_drift *drift) {
    const pair *first = NULL;
    int first_replica = 0;
    drift->checked_runs++;
    for (size_t i = 0; i < drift->pairs.count; i++) {
        const pair *p = drift->pairs.items[i];
        for (int replica = 0; replica < drift->program->program->replicas; replica++) {
            const track *t = &p->tracks[replica];
            drift->has_skipped_steps |= t->steps > drift->most_steps;
            if (t->first.step && (!first || t->first.time < first->tracks[first_replica].first.time)) {
                first = p;
                first_replica = replica;
            }
        }
    }
    if (!first)
        return NULL;
    drift->stopped_at = first;
    return report(drift, first, first_replica);
}

static void describe_worst(const ipu_drift *drift, bool of_gradients, ipu_text *text) {
    const pair *worst = NULL;
    double worst_error = 0;
    for (size_t i = 0; i < drift->pairs.count; i++) {
        const pair *p = drift->pairs.items[i];
        for (int replica = 0; replica < drift->program->program->replicas; replica++) {
            if (p->probe->is_gradient == of_gradients && p->tracks[replica].worst_error > worst_error) {
                worst = p;
                worst_error = p->tracks[replica].worst_error;
            }
        }
    }
    if (worst)
        ipu_text_append(text, "  Worst %-10s  %.2g, of %.2g allowed: %s\n",
                        of_gradients ? "gradient" : "activation", worst_error, tolerance_of(drift, worst),
                        ipu_probe_label(worst->probe).chars);
}

void ipu_drift_describe(const ipu_drift *drift, ipu_text *text) {
    const int64_t tensors = (int64_t)drift->pairs.count;
    if (drift->stopped_at)
        ipu_text_append(text, "Against float32 a run stopped at %s\n",
                        ipu_probe_label(drift->stopped_at->probe).chars);
    if (drift->stopped_at || !drift->checked_runs)
        return;
    ipu_text_append(text, "Against float32 no drift past the tolerance in %s tensor%s\n",
                    ipu_grouped(tensors).chars, ipu_plural(tensors, "s"));
    describe_worst(drift, false, text);
    describe_worst(drift, true, text);
    if (drift->has_skipped_steps)
        ipu_text_append(text, "  Only the first %s steps of each op in a run were compared.\n",
                        ipu_grouped(drift->most_steps).chars);
}
