/* What an optimizer keeps on the IPUs: its state, and the factors that are not constant. */
#include "engine/schedule/updater.h"

#include <string.h>

static void *home_of(const ipu_kept *kept, int64_t group) {
    return (char *)kept->info.data + group * kept->info.group_bytes;
}

ipu_kept *ipu_keep_state(ipu_scheduler *s, ipu_kept_spec spec, double initial, const ipu_kept *weight) {
    spec.role = IPU_ROLE_OPTIMIZER_STATE;
    ipu_kept *kept = ipu_keep(s, spec);
    if (!kept || ipu_setting_int(s->schedule, NULL, "shapes-only", 0))
        return kept;
    int64_t elems = ipu_type_elems(&kept->type);
    for (int64_t group = 0; initial != 0 && group < kept->info.groups; group++) {
        for (int64_t i = 0; i < elems; i++) {
            double scale = weight ? ipu_element_load(weight->type.dtype, home_of(weight, group), i) : 1;
            ipu_element_store(kept->type.dtype, home_of(kept, group), i, initial * scale);
        }
    }
    return kept;
}

ipu_dtype ipu_dtype_by_knob(const ipu_weight_update *u, ipu_knob bits) {
    if (u->knobs.values[bits] == 0)
        return u->weight->kept->type.dtype;
    return u->knobs.values[bits] == 16 ? IPU_FLOAT16 : IPU_FLOAT32;
}

/* A sharded weight's state is sharded like it, and all of a weight's state is sharded alike. */
ipu_kept_spec ipu_state_spec(const ipu_weight_update *u, const char *prefix, ipu_dtype dtype) {
    const ipu_kept *weight = u->weight->kept;
    ipu_kept_spec spec = {.name = ipu_arena_format(&u->s->scratch, "%s%s", prefix, u->weight->name),
                          .type = weight->type,
                          .ipu = weight->ipu,
                          .location = "state-",
                          .weight = u->weight->name,
                          .sharded_like = weight->shards > 1 ? weight : u->state[0]};
    spec.type.dtype = dtype;
    return spec;
}

void ipu_keep_moment(ipu_weight_update *u, int index, double initial) {
    static const char *const prefixes[] = {"Accl1___", "Accl2___", "Accl3___"};
    ipu_dtype dtype = ipu_dtype_by_knob(u, (ipu_knob)(IPU_KNOB_STATE_BITS + index));
    u->state[index] = ipu_keep_state(u->s, ipu_state_spec(u, prefixes[index], dtype), initial, NULL);
}

ipu_kept *ipu_keep_scalar_state(const ipu_weight_update *u, const char *prefix, double initial) {
    ipu_kept_spec spec = {.name = ipu_arena_format(&u->s->scratch, "%s%s", prefix, u->weight->name),
                          .type = {.dtype = IPU_FLOAT32},
                          .ipu = u->weight->kept->ipu,
                          .weight = u->weight->name};
    return ipu_keep_state(u->s, spec, initial, NULL);
}

ipu_value *ipu_store_state(ipu_scheduler *s, ipu_kept *kept, ipu_value *part) {
    part = kept ? ipu_cast(s->g, part, kept->type.dtype) : NULL;
    ipu_kept_write(s, kept, part);
    return part;
}

static ipu_kept *kept_named(const ipu_scheduler *s, const char *name) {
    return name ? ipu_map_get(&s->schedule->kept_by_name, name, strlen(name)) : NULL;
}

/* The first IPU to need it has the plain name. */
ipu_kept *ipu_keep_factor(ipu_scheduler *s, const ipu_factor *factor, const char *weight, const char *suffix,
                          int ipu) {
    ipu_optimizer_plan *plan = s->schedule->optimizer;
    ipu_knobs knobs = ipu_knobs_for(&plan->settings, weight);
    if (!(knobs.varying & factor->knobs) || !suffix)
        return NULL;
    const char *name = ipu_arena_format(&s->scratch, "%s%s", factor->name, suffix);
    ipu_kept *kept = kept_named(s, name);
    if (kept && kept->ipu != ipu) {
        name = ipu_arena_format(&s->scratch, "%s___ipu%d", name, ipu);
        kept = kept_named(s, name);
    }
    if (kept)
        return kept;
    kept = ipu_keep(
        s, (ipu_kept_spec){
               .name = name, .type = {.dtype = IPU_FLOAT32}, .ipu = ipu, .role = IPU_ROLE_HYPERPARAMETER});
    if (kept && IPU_PUSH(&s->schedule->arena, plan->factors, (ipu_kept_factor){factor, knobs.weight, kept}))
        *(float *)kept->info.data = ipu_factor_value(plan, factor, weight);
    return kept;
}

ipu_value *ipu_read_factor(ipu_scheduler *s, const ipu_factor *factor, const char *weight, ipu_kept *kept) {
    if (kept)
        return ipu_kept_read_whole(s, kept);
    return ipu_splat(s->g, &(ipu_type){.dtype = IPU_FLOAT32},
                     ipu_factor_value(s->schedule->optimizer, factor, weight));
}

static ipu_kept *keep_for_weight(const ipu_weight_update *u, const ipu_factor *factor) {
    const ipu_kept *weight = u->weight->kept;
    const char *suffix = weight->type.dtype == IPU_FLOAT16 ? "___default___FLOAT16" : "___default___FLOAT";
    if (u->knobs.weight)
        suffix = ipu_arena_format(&u->s->scratch, "___specific___%s", u->knobs.weight);
    return ipu_keep_factor(u->s, factor, u->knobs.weight, suffix, weight->ipu);
}

void ipu_keep_factors(const ipu_weight_update *u, const ipu_factor *const *factors) {
    for (; *factors; factors++)
        keep_for_weight(u, *factors);
}

ipu_value *ipu_factor_for(const ipu_weight_update *u, const ipu_factor *factor) {
    return ipu_read_factor(u->s, factor, u->knobs.weight, keep_for_weight(u, factor));
}

static ipu_value *times(ipu_graph *g, ipu_value *x, ipu_value *factor) {
    double scalar;
    x = ipu_widen(g, x);
    return factor && ipu_value_scalar(factor, &scalar) && scalar == 1 ? x : ipu_mul(g, x, factor);
}

ipu_value *ipu_times_factor(const ipu_weight_update *u, ipu_value *x, const ipu_factor *factor) {
    return times(u->g, x, ipu_factor_for(u, factor));
}

ipu_value *ipu_gradient_times(const ipu_weight_update *u, const ipu_factor *factor) {
    ipu_value *scale = ipu_factor_for(u, factor);
    return times(u->g, u->gradient, u->correction ? times(u->g, u->correction, scale) : scale);
}

ipu_value *ipu_plus_decay(const ipu_weight_update *u, ipu_value *x, const ipu_factor *factor) {
    if (!ipu_knob_is_used(&u->knobs, IPU_KNOB_DECAY))
        return x;
    return ipu_add(u->g, x, ipu_times_factor(u, u->part, factor));
}
