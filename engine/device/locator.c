#include "engine/device/locator.h"

#include "base/arithmetic.h"
#include "engine/lower/sources.h"
#include "engine/profile/wording.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    LISTED_TENSORS = 5
};

#define LARGEST_HALF 65504.0F

/* The checked program makes NaN of some of these, which the program itself would not. */
static const char half_overflow[] = "float16 overflow", float8_overflow[] = "float8 overflow";

/* Of one probe in one replica, so only one thread touches it. */
typedef struct record {
    ipu_range latest, *early; /* the latter for each fleeting input */
    int64_t steps;            /* in this run */
    double largest, elems, subnormals, vanished;
    bool has_stopped;
} record;

struct ipu_locator {
    const ipu_executable *executable;
    record *records;
    int64_t runs;
};

static record *record_of(const ipu_locator *locator, const ipu_probe *probe, int replica) {
    return &locator->records[probe->index * (size_t)locator->executable->program->replicas + (size_t)replica];
}

static size_t record_count(const ipu_executable *executable) {
    return executable->probes.count * (size_t)executable->program->replicas;
}

ipu_locator *ipu_locator_make(ipu_arena *arena, const ipu_executable *executable) {
    const ipu_locator locator = {executable, IPU_NEW(arena, record, record_count(executable)), 0};
    for (size_t i = 0; locator.records && i < executable->probes.count; i++) {
        const ipu_probe *probe = executable->probes.items[i];
        for (int replica = 0; replica < executable->program->replicas; replica++)
            record_of(&locator, probe, replica)->early = IPU_NEW(arena, ipu_range, probe->input_count);
    }
    return arena->failed ? NULL : ipu_arena_copy(arena, &locator, 1, sizeof locator);
}

void ipu_locator_begin_run(ipu_locator *locator) {
    locator->runs++;
    for (size_t i = 0; i < record_count(locator->executable); i++)
        locator->records[i].steps = 0;
}

/* Weights are read only here, when something has gone wrong. */
static ipu_range input_range(const ipu_locator *locator, const ipu_probe *probe, size_t index,
                             const ipu_sight *sight) {
    const ipu_probe_input *input = &probe->inputs[index];
    if (input->maker)
        return record_of(locator, input->maker, sight->replica)->latest;
    return input->is_fleeting ? record_of(locator, probe, sight->replica)->early[index]
                              : ipu_sight_range(sight, &input->tensor);
}

static ipu_range operand_range(const ipu_locator *locator, const ipu_probe *probe, const ipu_sight *sight) {
    ipu_range all = probe->literals;
    for (size_t i = 0; i < probe->input_count; i++) {
        const ipu_range range = input_range(locator, probe, i, sight);
        all.lowest = fminf(all.lowest, range.lowest);
        all.highest = fmaxf(all.highest, range.highest);
        all.nans += range.nans;
        all.infinities += range.infinities;
    }
    return all;
}

static bool is_saturated(const ipu_probe *probe, const ipu_range *range) {
    return probe->type.dtype == IPU_FLOAT16 && !probe->is_from_host &&
           (range->highest >= LARGEST_HALF || range->lowest <= -LARGEST_HALF);
}

/* The lowest float16, or anything lower, serves as a mask: what is added to it is meant to be lost. */
static bool passes_limit_on(const ipu_probe *probe, const ipu_range *result, const ipu_range *operands) {
    const float largest = fmaxf(operands->highest, -operands->lowest);
    if (probe->only_selects && largest == LARGEST_HALF)
        return true;
    const bool has_mask = operands->lowest == -LARGEST_HALF || operands->lowest < -1e30F ||
                          probe->literals.lowest <= -LARGEST_HALF;
    return !probe->is_product && has_mask && result->highest < LARGEST_HALF;
}

/* NULL if there is none. */
static const char *fault_of(const ipu_locator *locator, const ipu_probe *probe, const ipu_range *result,
                            const ipu_sight *sight) {
    const bool has_nan = result->nans && !probe->literals.nans;
    if (probe->is_from_host)
        return has_nan ? "NaN came from the host" : NULL;
    if (!has_nan && !result->infinities && !is_saturated(probe, result))
        return NULL;
    const ipu_range operands = operand_range(locator, probe, sight);
    const bool is_narrow = probe->type.dtype != IPU_FLOAT32;
    if (has_nan && operands.nans)
        return "an input holds NaN";
    if (has_nan && ipu_dtype_is_float8(probe->type.dtype))
        return float8_overflow;
    if (has_nan && is_narrow && !operands.infinities && probe->is_product)
        return half_overflow;
    if (has_nan)
        return is_narrow && locator->executable->overflows_to_nan
                   ? "float16 overflow or an invalid operation gave NaN"
                   : "an invalid operation gave NaN";
    if (result->infinities && !operands.infinities)
        return "overflow or division by zero gave infinity";
    return is_saturated(probe, result) && !passes_limit_on(probe, result, &operands) ? half_overflow : NULL;
}

static void describe_range(ipu_text *text, const ipu_range *range, const char *nans) {
    if (range->lowest <= range->highest)
        ipu_text_append(text, "from %.5g to %.5g", range->lowest + 0.0, range->highest + 0.0);
    else
        ipu_text_append(text, "nothing finite");
    if (range->nans)
        ipu_text_append(text, ", %s %s", ipu_grouped(range->nans).chars, nans);
    if (range->infinities)
        ipu_text_append(text, ", %s infinite", ipu_grouped(range->infinities).chars);
}

void ipu_describe_probe(ipu_text *text, const ipu_executable *executable, const ipu_probe *probe, int replica,
                        int64_t step, int64_t run) {
    ipu_text_append(text, " in %s\n  Tensor  ", probe->op);
    if (probe->name)
        ipu_text_append(text, "'%s', ", probe->name);
    ipu_text_append(text, "%s\n  Where   IPU %d", ipu_type_label(&probe->type).chars,
                    probe->tensor.buffer->ipu);
    if (executable->program->replicas > 1)
        ipu_text_append(text, " of replica %d", replica);
    ipu_text_append(text, ", step %" PRId64 " of this op in run %" PRId64, step, run);
}

/* The compiler's own calls have no source line, and would mean nothing to the user. */
void ipu_describe_trail(ipu_text *text, const ipu_executable *executable, const ipu_trail *trail) {
    for (; trail; trail = trail->outer)
        if (executable->sources->ops.items[ipu_source_of_step(executable, trail->call)->op].file)
            ipu_text_append(text, "\n  Within  %s", trail->call->name);
}

static ipu_status *report(const ipu_locator *locator, const ipu_probe *probe, const ipu_sight *sight,
                          const char *fault) {
    const record *r = record_of(locator, probe, sight->replica);
    ipu_text text = {0};
    ipu_describe_probe(&text, locator->executable, probe, sight->replica, r->steps, locator->runs);
    ipu_describe_trail(&text, locator->executable, sight->trail);
    ipu_text_append(&text, "\n  Result  ");
    describe_range(&text, &r->latest,
                   fault == half_overflow || fault == float8_overflow ? "overflowed" : "NaN");
    for (size_t i = 0; i < probe->input_count; i++) {
        const ipu_range range = input_range(locator, probe, i, sight);
        ipu_text_append(&text, "\n  Input   %s, %s: ", probe->inputs[i].name,
                        ipu_type_label(&probe->inputs[i].type).chars);
        describe_range(&text, &range, "NaN");
    }
    ipu_status *status =
        text.failed ? ipu_no_memory() : ipu_error(IPU_INVALID, "check-numerics: %s%s", fault, text.chars);
    ipu_text_release(&text);
    return status;
}

/* At least this many zeros are not explained by zeros in the operands. Without any subnormal beside them,
 * they are more likely to be sums that cancelled. */
static double count_vanished(const ipu_locator *locator, const ipu_probe *probe, const ipu_range *result,
                             const ipu_sight *sight) {
    if (!probe->only_scales || !probe->input_count || !result->zeros ||
        (!result->subnormals && result->zeros < result->elems))
        return 0;
    double zeros = (double)result->zeros;
    for (size_t i = 0; i < probe->input_count && zeros > 0; i++) {
        const ipu_range range = input_range(locator, probe, i, sight);
        zeros -= (double)range.zeros / (double)range.elems * (double)result->elems;
    }
    return fmax(zeros, 0);
}

ipu_status *ipu_locator_observe(ipu_locator *locator, const ipu_watch *watch, const ipu_sight *sight) {
    const ipu_probe *probe = watch->subject;
    record *r = record_of(locator, probe, sight->replica);
    if (watch->is_early) {
        for (size_t i = 0; i < probe->input_count; i++)
            if (probe->inputs[i].is_fleeting)
                r->early[i] = ipu_sight_range(sight, &probe->inputs[i].tensor);
        return NULL;
    }
    r->steps++;
    const ipu_range range = r->latest = ipu_sight_range(sight, &probe->tensor);
    const char *fault = fault_of(locator, probe, &range, sight);
    r->has_stopped |= fault != NULL;
    if (fault)
        return report(locator, probe, sight, fault);
    const bool has_mask = probe->type.dtype == IPU_FLOAT16 && range.lowest == -LARGEST_HALF;
    r->largest = fmax(r->largest, has_mask ? range.highest : fmaxf(range.highest, -range.lowest));
    r->elems += (double)range.elems;
    r->subnormals += (double)range.subnormals;
    r->vanished += count_vanished(locator, probe, &range, sight);
    return NULL;
}

ipu_label ipu_probe_label(const ipu_probe *probe) {
    ipu_label label;
    snprintf(label.chars, sizeof label.chars, "%s%.50s%s%.140s", probe->name ? "'" : "",
             probe->name ? probe->name : "", probe->name ? "' of " : "", probe->op);
    return label;
}

typedef struct entry {
    const ipu_probe *probe;
    record total; /* over the replicas */
    double score;
} entry;

/* Keeps the highest scores, and of one op only its highest. */
static void rank(entry *list, entry candidate) {
    int place = 0;
    while (place < LISTED_TENSORS - 1 && list[place].probe &&
           strcmp(list[place].probe->op, candidate.probe->op) != 0)
        place++;
    if (!(candidate.score > list[place].score))
        return;
    for (; place > 0 && candidate.score > list[place - 1].score; place--)
        list[place] = list[place - 1];
    list[place] = candidate;
}

static record total_of(const ipu_locator *locator, const ipu_probe *probe) {
    record total = {0};
    for (int replica = 0; replica < locator->executable->program->replicas; replica++) {
        const record *r = record_of(locator, probe, replica);
        total.largest = fmax(total.largest, r->largest);
        total.elems += r->elems;
        total.subnormals += r->subnormals;
        total.vanished += r->vanished;
        total.has_stopped |= r->has_stopped;
    }
    return total;
}

static double largest_number(ipu_dtype dtype) {
    if (ipu_dtype_is_float8(dtype))
        return ipu_float8_format_of(dtype).largest;
    return dtype == IPU_FLOAT16 ? LARGEST_HALF : 0x1.fffffep127;
}

void ipu_locator_describe(const ipu_locator *locator, ipu_text *text) {
    entry large[LISTED_TENSORS] = {0}, small[LISTED_TENSORS] = {0};
    int64_t tensors = 0;
    for (size_t i = 0; i < locator->executable->probes.count; i++) {
        const ipu_probe *probe = locator->executable->probes.items[i];
        const record total = total_of(locator, probe);
        if (total.has_stopped) {
            ipu_text_append(text, "Numerics        a run stopped at %s\n", ipu_probe_label(probe).chars);
            return;
        }
        if (total.elems == 0)
            continue;
        tensors++;
        rank(large, (entry){probe, total, total.largest / largest_number(probe->type.dtype)});
        rank(small, (entry){probe, total, (total.subnormals + total.vanished) / total.elems});
    }
    if (!locator->runs)
        return;
    ipu_text_append(text, "Numerics        no overflow or NaN in %s tensor%s\n", ipu_grouped(tensors).chars,
                    ipu_plural(tensors, "s"));
    for (const entry *e = large; e < large + LISTED_TENSORS && e->probe; e++)
        ipu_text_append(text, "%s  %9.4g  %8.3g%% of %-7s  %s\n", e == large ? "Nearest to overflow:\n" : "",
                        e->total.largest, 100 * e->score, ipu_dtype_name(e->probe->type.dtype),
                        ipu_probe_label(e->probe).chars);
    for (const entry *e = small; e < small + LISTED_TENSORS && e->probe; e++)
        ipu_text_append(text, "%s  %5.1f%% subnormal  %5.1f%% lost  %s\n",
                        e == small ? "Most underflow:\n" : "", 100 * e->total.subnormals / e->total.elems,
                        100 * e->total.vanished / e->total.elems, ipu_probe_label(e->probe).chars);
    if (!small->probe)
        ipu_text_append(text, "No underflow was seen.\n");
}
