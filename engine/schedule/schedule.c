/* Collecting what a schedule is asked for. */
#include "engine/schedule/schedule.h"

#include "base/arithmetic.h"
#include "engine/device/session.h"
#include "engine/schedule/optimizer.h"
#include "sim/program.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct setting {
    const char *name;
    int64_t lowest, highest; /* of its integers; both 0 if it is a real number */
    bool is_list;
} setting;

#define LOCATION(prefix)                                                                                     \
    {prefix "off-chip", 0, 1, false}, {prefix "off-chip-elems", 0, INT64_MAX, false},                        \
        {prefix "sharded", 0, 1, false}, {prefix "sharded-elems", 0, INT64_MAX, false}, {                    \
        prefix "shard-groups", 0, IPU_MAX_IPUS - 1, true                                                     \
    }

static const setting settings[] = {
    {"batches", 1, INT32_MAX, false},
    {"accumulation", 1, INT32_MAX, false},
    {"sharding", 0, IPU_SHARDING_PHASES, false},
    {"strict-placement", 0, 1, false},
    {"synthetic-data", 0, 1, false},
    {"shapes-only", 0, 1, false},
    {"pipelining", 0, 1, false},
    {"phases", 0, INT32_MAX / 2, false},
    {"phase-ipus", 1, IPU_MAX_IPUS, false},
    {"recompute", 0, IPU_RECOMPUTE_ALL, false},
    {"batch-axis", 0, IPU_MAX_RANK - 1, false},
    {"batch-slices", 0, INT32_MAX, false},
    {"batch-whole-copies", 0, 1, false},
    {"mean", 0, 2, false},
    {"loss-scale-period", 0, INT32_MAX, false},
    {"loss-scale-tracking", 0, 2, false},
    {"loss-scale-tracked", 0, 1, false},
    {"loss-scale-edge", 0, 0, false},
    {"loss-scale-threshold", 0, 0, false},
    {"trained", 0, 1, false},
    {"groups", 0, IPU_MAX_IPUS - 1, true},
    LOCATION(""),
    LOCATION("weights-"),
    LOCATION("state-"),
    LOCATION("accumulators-"),
    LOCATION("activations-"),
};

ipu_status *ipu_schedule_create(ipu_schedule **out_schedule) {
    *out_schedule = calloc(1, sizeof **out_schedule);
    return *out_schedule ? NULL : ipu_no_memory();
}

void ipu_schedule_destroy(ipu_schedule *schedule) {
    if (!schedule)
        return;
    for (size_t i = 0; i < schedule->kept.count; i++)
        ipu_pages_unmap(&schedule->kept.items[i]->home);
    ipu_module_destroy(schedule->program);
    ipu_arena_release(&schedule->arena);
    free(schedule);
}

static ipu_status *check_unbuilt(const ipu_schedule *schedule) {
    return schedule->program ? ipu_error(IPU_INVALID, "the schedule has been built already") : NULL;
}

static const setting *find_setting(const char *name) {
    for (size_t i = 0; name && i < IPU_COUNT(settings); i++)
        if (strcmp(settings[i].name, name) == 0)
            return &settings[i];
    return NULL;
}

static ipu_status *check_setting(const setting *known, const ipu_attr *given) {
    bool is_real = known->highest == 0;
    if (is_real ? given->ints != NULL : !given->ints || (!known->is_list && given->count != 1))
        return ipu_error(IPU_INVALID, "setting '%s' takes %s", known->name,
                         is_real ? "a real number" : (known->is_list ? "integers" : "one integer"));
    for (size_t i = 0; !is_real && i < given->count; i++)
        if (given->ints[i] < known->lowest || given->ints[i] > known->highest)
            return ipu_error(IPU_INVALID,
                             "setting '%s' must be from %" PRId64 " to %" PRId64 ", not %" PRId64,
                             known->name, known->lowest, known->highest, given->ints[i]);
    return NULL;
}

/* Each tensor, and "" for all, has a row with a place for every setting. */
ipu_status *ipu_schedule_set(ipu_schedule *schedule, const char *tensor, const ipu_attr *given) {
    IPU_TRY(check_unbuilt(schedule));
    const setting *known = given ? find_setting(given->name) : NULL;
    if (!known)
        return ipu_error(IPU_INVALID, "there is no setting '%s'", given && given->name ? given->name : "");
    IPU_TRY(check_setting(known, given));
    tensor = tensor ? tensor : "";
    ipu_attr *row = ipu_map_get(&schedule->settings, tensor, strlen(tensor));
    if (!row)
        row = IPU_NEW(&schedule->arena, ipu_attr, IPU_COUNT(settings));
    if (!row || !ipu_map_put(&schedule->arena, &schedule->settings, tensor, strlen(tensor), row))
        return ipu_no_memory();
    const int64_t *ints =
        given->ints ? ipu_arena_copy(&schedule->arena, given->ints, given->count, sizeof *ints) : NULL;
    row[known - settings] = (ipu_attr){known->name, ints, ints ? given->count : 0, given->real};
    return schedule->arena.failed ? ipu_no_memory() : NULL;
}

ipu_status *ipu_schedule_set_int(ipu_schedule *schedule, const char *name, int64_t value) {
    return ipu_schedule_set(schedule, NULL, &(ipu_attr)IPU_INT(name, value));
}

static ipu_status *copy_request(const ipu_schedule *base, ipu_schedule *schedule) {
    schedule->base = base;
    schedule->loss = base->loss;
    for (size_t i = 0; i < base->anchors.count; i++) {
        const ipu_anchor *anchor = base->anchors.items[i];
        IPU_TRY(ipu_schedule_add_anchor(schedule, anchor->name, anchor->kind, anchor->period));
    }
    if (base->optimizer)
        IPU_TRY(ipu_schedule_set_optimizer(schedule, &base->optimizer->settings));
    return ipu_schedule_set_int(schedule, "shapes-only", true);
}

ipu_status *ipu_schedule_derive(const ipu_schedule *base, ipu_schedule **out_schedule) {
    IPU_TRY(ipu_schedule_create(out_schedule));
    ipu_status *status = !*out_schedule ? ipu_no_memory() : copy_request(base, *out_schedule);
    if (status) {
        ipu_schedule_destroy(*out_schedule);
        *out_schedule = NULL;
    }
    return status;
}

const ipu_attr *ipu_setting(const ipu_schedule *schedule, const char *tensor, const char *name) {
    const setting *known = find_setting(name);
    for (const ipu_schedule *s = schedule; known && s; s = s->base) {
        const ipu_attr *row = ipu_map_get(&s->settings, tensor ? tensor : "", tensor ? strlen(tensor) : 0);
        if (row && row[known - settings].name)
            return &row[known - settings];
    }
    return tensor ? ipu_setting(schedule, NULL, name) : NULL;
}

int64_t ipu_setting_int(const ipu_schedule *schedule, const char *tensor, const char *name,
                        int64_t otherwise) {
    const ipu_attr *attr = ipu_setting(schedule, tensor, name);
    return attr && attr->count ? attr->ints[0] : otherwise;
}

double ipu_setting_real(const ipu_schedule *schedule, const char *tensor, const char *name,
                        double otherwise) {
    const ipu_attr *attr = ipu_setting(schedule, tensor, name);
    return attr ? attr->real : otherwise;
}

ipu_status *ipu_schedule_set_loss(ipu_schedule *schedule, const char *tensor) {
    IPU_TRY(check_unbuilt(schedule));
    schedule->loss = ipu_arena_string(&schedule->arena, tensor ? tensor : "");
    return schedule->arena.failed ? ipu_no_memory() : NULL;
}

ipu_status *ipu_schedule_add_anchor(ipu_schedule *schedule, const char *tensor, ipu_anchor_kind kind,
                                    int64_t period) {
    IPU_TRY(check_unbuilt(schedule));
    if (!tensor || (unsigned)kind > IPU_ANCHOR_SUM || (kind == IPU_ANCHOR_EVERY_N && period < 1))
        return ipu_error(IPU_INVALID, "an anchor needs a tensor, a kind, and a period of at least 1");
    if (ipu_map_get(&schedule->anchors_by_name, tensor, strlen(tensor)))
        return ipu_error(IPU_INVALID, "'%s' is an anchor already", tensor);
    ipu_anchor anchor = {.name = ipu_arena_string(&schedule->arena, tensor), .kind = kind, .period = period};
    ipu_anchor *copy = ipu_arena_copy(&schedule->arena, &anchor, 1, sizeof anchor);
    bool is_added = !schedule->arena.failed && IPU_PUSH(&schedule->arena, schedule->anchors, copy) &&
                    ipu_map_put(&schedule->arena, &schedule->anchors_by_name, tensor, strlen(tensor), copy);
    return is_added ? NULL : ipu_no_memory();
}

bool ipu_schedule_tensor(const ipu_schedule *schedule, const char *name, ipu_dtype *out_dtype, int *out_rank,
                         const int64_t **out_dims) {
    const ipu_type *type = name ? ipu_map_get(&schedule->types_by_name, name, strlen(name)) : NULL;
    if (type) {
        *out_dtype = type->dtype;
        *out_rank = type->rank;
        *out_dims = type->dims;
    }
    return type != NULL;
}

const char *ipu_schedule_tensor_name(const ipu_schedule *schedule, size_t index) {
    return index < schedule->tensor_names.count ? schedule->tensor_names.items[index] : NULL;
}

const ipu_kept_info *ipu_schedule_kept(const ipu_schedule *schedule, size_t index) {
    return index < schedule->kept.count ? &schedule->kept.items[index]->info : NULL;
}

void ipu_schedule_clear_home(ipu_schedule *schedule, size_t index) {
    if (index < schedule->kept.count)
        ipu_pages_clear(&schedule->kept.items[index]->home);
}

ipu_status *ipu_schedule_attach(ipu_schedule *schedule, ipu_session *session) {
    for (size_t i = 0; i < schedule->kept.count; i++) {
        const ipu_kept *kept = schedule->kept.items[i];
        IPU_TRY(ipu_session_attach(session, kept->info.name, kept->info.entry, kept->info.data,
                                   (size_t)(kept->info.groups * kept->info.group_bytes), kept->pieces, true));
    }
    for (size_t i = 0; i < schedule->tallies.count; i++)
        IPU_TRY(ipu_session_add_tally(session, schedule->tallies.items[i]));
    return NULL;
}
