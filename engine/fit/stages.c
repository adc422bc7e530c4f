/* Choosing where stages begin. Sums over the segments guess each IPU's cycles and memory, and the split with
 * the best guess is estimated. What that shows to be wrong corrects the guesses for the next. */
#include "base/arithmetic.h"
#include "engine/fit/fit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    TAILS = 8 /* places that are tried for the return to the first IPU */
};

typedef struct load {
    double cycles, tile_bytes;
} load;

typedef struct splitter {
    ipu_fit *fit;
    ipu_choice choice;
    ipu_target target;
    double kept_per_weight_byte;
    bool recomputes, minds_memory;
    load corrections[IPU_FIT_MAX_IPUS];
    /* By IPU and segment: the least score of the stages that end there, and where the last of them begins. */
    double *scores;
    size_t *starts;
} splitter;

static bool returns(const splitter *s) {
    return s->choice.stages > s->choice.ipus;
}

static load load_of(const splitter *s, int64_t stage, size_t first, size_t end) {
    const double stashed_share = 0.6; /* of the forward pass's results, which the backward pass reads */
    const ipu_segment *from = &s->fit->segments[first];
    const ipu_segment *to = &s->fit->segments[end];
    double forward_cycles = to->forward_cycles - from->forward_cycles;
    double activation_bytes = stashed_share * (to->activation_bytes - from->activation_bytes);
    double stretches = fmax(to->checkpoints - from->checkpoints, 1);
    double rows = ipu_fit_trains(s->fit) ? (double)(2 * (s->choice.stages - stage) - 1) : 0;
    double bytes = s->kept_per_weight_byte * (to->weight_bytes - from->weight_bytes);
    load l = {forward_cycles + to->backward_cycles - from->backward_cycles, 0};
    if (s->recomputes) {
        l.cycles += forward_cycles * (stage + 1 < s->choice.stages ? 1 : 1 - 1 / stretches);
        bytes += rows * (from->crossing_bytes + to->checkpoint_bytes - from->checkpoint_bytes) +
                 activation_bytes / stretches;
    } else {
        bytes += rows * activation_bytes;
    }
    l.tile_bytes = bytes / (double)s->target.tiles;
    return l;
}

static load sum(load a, load b) {
    return (load){a.cycles + b.cycles, a.tile_bytes + b.tile_bytes};
}

/* A high power makes the slowest IPU count for nearly all, and still evens out the rest. */
static double score_of(const splitter *s, int ipu, load l, size_t end) {
    const double power = 16, misfit_score = 1e100;
    const ipu_segment *all = &s->fit->segments[s->fit->segment_count];
    l = sum(l, s->corrections[ipu]);
    double fill = l.tile_bytes / (double)s->target.tile_bytes;
    if (s->minds_memory && fill > 1)
        return misfit_score * pow(fill, power);
    if (end < s->fit->segment_count)
        l.cycles +=
            (double)ipu_link_cycles(&s->target, ipu, ipu + 1, (int64_t)s->fit->segments[end].crossing_bytes) *
            (1 + ipu_fit_trains(s->fit));
    return pow(fmax(l.cycles, 0) * (double)s->choice.ipus / (all->forward_cycles + all->backward_cycles + 1),
               power);
}

/* Splits the segments before `tail` over the IPUs. The rest go to the first. */
static double split_before(const splitter *s, size_t tail, int64_t *out_starts) {
    const size_t row = s->fit->segment_count + 1;
    load tail_load = returns(s) ? load_of(s, s->choice.ipus, tail, row - 1) : (load){0};
    for (size_t end = 0; end <= tail; end++) {
        bool is_allowed = end > (returns(s) ? s->fit->tied.first : 0);
        s->scores[end] = is_allowed ? score_of(s, 0, sum(load_of(s, 0, 0, end), tail_load), end) : INFINITY;
    }
    for (int ipu = 1; ipu < s->choice.ipus; ipu++) {
        const double *before = s->scores + (size_t)(ipu - 1) * row;
        for (size_t end = 0; end <= tail; end++) {
            size_t at = (size_t)ipu * row + end;
            s->scores[at] = INFINITY;
            for (size_t first = end; first-- > (size_t)ipu;) {
                double own = score_of(s, ipu, load_of(s, ipu, first, end), end);
                if (own > s->scores[at])
                    break;
                if (before[first] + own < s->scores[at]) {
                    s->scores[at] = before[first] + own;
                    s->starts[at] = first;
                }
            }
        }
    }
    double score = s->scores[(size_t)(s->choice.ipus - 1) * row + tail];
    if (returns(s))
        out_starts[s->choice.ipus] = (int64_t)tail;
    for (size_t ipu = (size_t)s->choice.ipus - 1, end = tail; isfinite(score) && ipu > 0; ipu--) {
        end = s->starts[ipu * row + end];
        out_starts[ipu] = (int64_t)end;
    }
    return score;
}

static bool propose(const splitter *s, ipu_choice *out_choice) {
    double best = INFINITY;
    size_t tail = returns(s) ? s->fit->tied.last : s->fit->segment_count;
    for (int tries = returns(s) ? TAILS : 1; tries > 0 && tail > 0; tries--, tail--) {
        ipu_choice choice = s->choice;
        double score = split_before(s, tail, choice.starts);
        if (score < best) {
            best = score;
            *out_choice = choice;
        }
    }
    return isfinite(best);
}

static void correct(splitter *s, const ipu_outcome *o) {
    for (int ipu = 0; ipu < s->choice.ipus && ipu < o->ipus; ipu++)
        s->corrections[ipu] = (load){o->busy_cycles[ipu], o->tile_bytes[ipu]};
    for (int64_t stage = 0; stage < s->choice.stages; stage++) {
        size_t end =
            stage + 1 < s->choice.stages ? (size_t)o->choice.starts[stage + 1] : s->fit->segment_count;
        load guess = load_of(s, stage, (size_t)o->choice.starts[stage], end);
        load *correction = &s->corrections[stage % s->choice.ipus];
        *correction = sum(*correction, (load){-guess.cycles, -guess.tile_bytes});
    }
}

static const ipu_outcome *refine(splitter *s, int tries, bool *out_is_tight) {
    const double hopeless_fill = 1.5;
    const ipu_outcome *best = NULL;
    memset(s->corrections, 0, sizeof s->corrections);
    for (int ipu = 0; ipu < s->choice.ipus; ipu++) /* for temporaries and code */
        s->corrections[ipu].tile_bytes = (double)s->target.tile_bytes / 4;
    ipu_choice choice, unbounded;
    for (s->minds_memory = true; tries > 0 && propose(s, &choice); tries--) {
        const ipu_outcome *o = ipu_fit_try(s->fit, &choice);
        if (!o->is_valid)
            break;
        best = !best || ipu_outcome_beats(o, best) ? o : best;
        correct(s, o);
        if ((double)best->max_tile_bytes > hopeless_fill * (double)s->target.tile_bytes && o != best)
            break;
    }
    bool has_choice = propose(s, &choice);
    s->minds_memory = false;
    *out_is_tight = !best || !best->fits || !has_choice || !propose(s, &unbounded) ||
                    memcmp(choice.starts, unbounded.starts, sizeof choice.starts) != 0;
    return best;
}

static const ipu_outcome *split(splitter *s, int tries, bool *out_is_tight) {
    const ipu_outcome *returning = NULL;
    if (s->fit->tied.bytes > 0 && s->choice.ipus > 1) {
        s->choice.stages = s->choice.ipus + 1;
        returning = refine(s, tries, out_is_tight);
        /* Sending a weight costs little only if it is no larger than the activations. */
        if (returning && s->fit->tied.bytes > s->fit->segments[s->fit->tied.last].crossing_bytes)
            return returning;
    }
    s->choice.stages = s->choice.ipus;
    const ipu_outcome *straight = refine(s, tries, out_is_tight);
    return ipu_outcome_beats(returning, straight) ? returning : straight;
}

const ipu_outcome *ipu_fit_split(ipu_fit *fit, ipu_choice choice, int tries, bool *out_is_tight) {
    *out_is_tight = true;
    if (!ipu_fit_divide(fit))
        return NULL;
    int64_t recompute =
        choice.recompute_plus_one ? choice.recompute_plus_one - 1 : ipu_fit_setting(fit, "recompute", 0);
    splitter s = {.fit = fit,
                  .choice = choice,
                  .target = ipu_estimate_options(fit->options).target,
                  .kept_per_weight_byte =
                      choice.offloads_state ? fmin(fit->kept_per_weight_byte, 1) : fit->kept_per_weight_byte,
                  .recomputes = ipu_fit_trains(fit) && recompute != IPU_RECOMPUTE_NONE};
    double kept_bytes = s.kept_per_weight_byte * fit->segments[fit->segment_count].weight_bytes;
    if (kept_bytes > (double)(choice.ipus * s.target.tiles * s.target.tile_bytes))
        return NULL;
    s.kept_per_weight_byte +=
        ipu_fit_overlaps_accumulation(fit) && !ipu_fit_setting(fit, "accumulators-off-chip", 0);
    size_t cells = (size_t)choice.ipus * (fit->segment_count + 1);
    s.scores = calloc(cells, sizeof *s.scores);
    s.starts = calloc(cells, sizeof *s.starts);
    const ipu_outcome *best = NULL;
    if (s.scores && s.starts)
        best = split(&s, tries, out_is_tight);
    else
        ipu_fit_accepts(fit, ipu_no_memory());
    free(s.scores);
    free(s.starts);
    return best;
}
