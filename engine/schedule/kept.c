/* Tensors that last from one micro-batch to the next, on the chip or off it, whole or in shards. */
#include "base/arithmetic.h"
#include "engine/schedule/scheduler.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A tensor's own setting holds whatever its size. */
static bool is_chosen(const ipu_scheduler *s, const char *location, const char *name, const ipu_type *type,
                      const char *choice, int64_t default_elems) {
    if (!location)
        return false;
    const ipu_attr *own = ipu_setting(s->schedule, name, choice);
    if (own)
        return own->ints[0];
    char setting[64];
    snprintf(setting, sizeof setting, "%s%s", location, choice);
    if (!ipu_setting_int(s->schedule, NULL, setting, 0))
        return false;
    snprintf(setting, sizeof setting, "%s%s-elems", location, choice);
    return ipu_type_elems(type) >= ipu_setting_int(s->schedule, NULL, setting, default_elems);
}

bool ipu_is_off_chip(const ipu_scheduler *s, const char *location, const char *name, const ipu_type *type) {
    return ipu_type_elems(type) > 0 && is_chosen(s, location, name, type, "off-chip", 2);
}

static ipu_groups groups_from(ipu_scheduler *s, const ipu_attr *setting, ipu_groups otherwise) {
    if (!setting)
        return otherwise;
    if (setting->count == (size_t)s->options->replicas)
        return (ipu_groups){setting->count, setting->ints};
    ipu_module_fail(s->module,
                    ipu_error(IPU_INVALID, "setting '%s' has %zu numbers, but there are %d replicas",
                              setting->name, setting->count, s->options->replicas));
    return otherwise;
}

/* How many replicas before `end` are in the same group as this one. */
static int count_fellows(ipu_groups groups, size_t replica, size_t end) {
    int count = 0;
    for (size_t r = 0; r < end; r++)
        count += groups.numbers[r] == groups.numbers[replica];
    return count;
}

static void choose_shards(ipu_scheduler *s, ipu_kept *kept, const ipu_kept_spec *spec) {
    enum {
        DEFAULT_ELEMS = 8192
    };
    kept->shards = 1;
    if (spec->sharded_like) {
        kept->shard_groups = spec->sharded_like->shard_groups;
        kept->shards = spec->sharded_like->shards;
    } else if (!spec->differs_by_replica &&
               is_chosen(s, spec->location, spec->name, &spec->type, "sharded", DEFAULT_ELEMS)) {
        const ipu_attr *setting = ipu_setting(s->schedule, spec->name, "shard-groups");
        if (!setting)
            setting = ipu_setting(s->schedule, NULL,
                                  ipu_arena_format(&s->scratch, "%sshard-groups", spec->location));
        kept->shard_groups = groups_from(s, setting, kept->groups);
        kept->shards = count_fellows(kept->shard_groups, 0, kept->groups.replicas);
    }
}

static ipu_status *check_groups(const ipu_kept *kept) {
    size_t replicas = kept->groups.replicas;
    for (size_t r = 0; r < replicas; r++) {
        if (kept->groups.numbers[r] >= (int64_t)replicas ||
            (kept->shards > 1 && count_fellows(kept->shard_groups, r, replicas) != kept->shards))
            return ipu_error(IPU_INVALID, "its groups of replicas must be of one size, and numbered from 0");
        for (size_t other = 0; kept->shards > 1 && other < r; other++)
            if (kept->shard_groups.numbers[other] == kept->shard_groups.numbers[r] &&
                kept->groups.numbers[other] != kept->groups.numbers[r])
                return ipu_error(IPU_INVALID, "it is sharded over replicas %zu and %zu, whose values differ",
                                 other, r);
    }
    return NULL;
}

ipu_type ipu_kept_part_type(const ipu_kept *kept) {
    if (kept->shards <= 1)
        return kept->type;
    return (ipu_type){kept->type.dtype, 1, {ipu_ceil_div(ipu_type_elems(&kept->type), kept->shards)}};
}

static ipu_status *make_home(ipu_scheduler *s, ipu_kept *kept) {
    ipu_schedule *schedule = s->schedule;
    ipu_type part = ipu_kept_part_type(kept);
    int32_t *pieces = IPU_NEW(&schedule->arena, int32_t, kept->groups.replicas);
    if (!pieces || !IPU_PUSH(&schedule->arena, schedule->kept, kept))
        return ipu_no_memory();
    kept->info.groups = 1;
    for (size_t r = 0; r < kept->groups.replicas; r++) {
        int shard = kept->shards > 1 ? count_fellows(kept->shard_groups, r, r) : 0;
        pieces[r] = (int32_t)kept->groups.numbers[r] * kept->shards + shard;
        kept->info.groups = ipu_max64(kept->info.groups, kept->groups.numbers[r] + 1);
    }
    kept->pieces = pieces;
    kept->info.is_sharded = kept->shards > 1;
    kept->info.group_bytes = ipu_type_bytes(&part) * kept->shards;
    size_t bytes = (size_t)ipu_max64(ipu_count_product(kept->info.groups, kept->info.group_bytes), 1);
    if (!ipu_pages_map(&kept->home, bytes, false))
        return ipu_no_memory();
    kept->info.data = kept->home.bytes;
    return NULL;
}

static void declare(ipu_scheduler *s, ipu_kept *kept, const ipu_kept_spec *spec) {
    ipu_type part = ipu_kept_part_type(kept);
    if (ipu_is_off_chip(s, spec->location, spec->name, &spec->type)) {
        kept->buffer = ipu_add_spill(s, spec->name, &part);
        kept->info.entry = 0;
        return;
    }
    kept->variable = ipu_variable(s->g, spec->name, part.dtype, part.rank, part.dims, NULL);
    if (kept->variable)
        kept->variable->ipu = kept->ipu;
}

ipu_kept *ipu_keep(ipu_scheduler *s, ipu_kept_spec spec) {
    ipu_schedule *schedule = s->schedule;
    ipu_kept *kept = IPU_NEW(&schedule->arena, ipu_kept, 1);
    ipu_groups all = {(size_t)s->options->replicas, IPU_NEW(&schedule->arena, int64_t, s->options->replicas)};
    spec.name = ipu_arena_string(&schedule->arena, spec.name);
    if (ipu_scheduler_failed(s))
        return NULL;
    ipu_site site = s->module->site;
    ipu_scheduler_begin_op(s, "tensor", spec.name, spec.ipu);
    *kept = (ipu_kept){
        .info = {spec.name, -1, spec.role, spec.type.dtype, spec.type.rank, kept->type.dims, 0, 0, NULL,
                 false},
        .type = spec.type,
        .ipu = spec.ipu,
        .groups = groups_from(s, spec.weight ? ipu_setting(schedule, spec.weight, "groups") : NULL, all),
        .last_stage = IPU_UNPLACED};
    choose_shards(s, kept, &spec);
    ipu_status *status = check_groups(kept);
    if (!status && !spec.is_private)
        status = make_home(s, kept);
    if (status)
        ipu_module_fail(s->module, status);
    if (spec.is_private || spec.role == IPU_ROLE_ACCUMULATOR)
        (void)IPU_PUSH(&schedule->arena, schedule->tallies, spec.name);
    declare(s, kept, &spec);
    s->module->site = site;
    ipu_map_put(&schedule->arena, &schedule->kept_by_name, spec.name, strlen(spec.name), kept);
    ipu_note_tensor(s, spec.name, &kept->type);
    return ipu_scheduler_failed(s) ? NULL : kept;
}

ipu_remote_buffer *ipu_add_spill(ipu_scheduler *s, const char *name, const ipu_type *type) {
    ipu_site site = s->module->site;
    ipu_remote_buffer *buffer =
        ipu_module_add_remote_buffer(s->module, name, 1, type->dtype, type->rank, type->dims);
    s->module->site = site;
    return buffer;
}

/* One constant serves them all. */
static ipu_value *entry_zero(const ipu_scheduler *s) {
    static const ipu_contents zero = {.is_splat = true};
    return ipu_constant_sharing(s->g, &(ipu_type){.dtype = IPU_INT32}, &zero);
}

ipu_value *ipu_spill_load(ipu_scheduler *s, ipu_remote_buffer *buffer) {
    ipu_value *x = ipu_node_result(ipu_emit_node(s->g, &ipu_op_remote_load, IPU_INPUTS(entry_zero(s)),
                                                 IPU_NO_ATTRS, &(ipu_payload){.remote_buffer = buffer}));
    if (x)
        x->name = buffer->name;
    return x;
}

void ipu_spill_store(ipu_scheduler *s, ipu_remote_buffer *buffer, ipu_value *x) {
    ipu_emit_node(s->g, &ipu_op_remote_store, IPU_INPUTS(entry_zero(s), x), IPU_NO_ATTRS,
                  &(ipu_payload){.remote_buffer = buffer});
}

/* Moves the site to the tensor's IPU, and returns the old one. */
static ipu_site visit(const ipu_scheduler *s, ipu_kept *kept) {
    ipu_site site = s->module->site;
    s->module->site.ipu = kept->ipu;
    kept->last_stage = site.stage;
    if (kept->segment != s->segment)
        kept->loaded = kept->whole = NULL;
    kept->segment = s->segment;
    return site;
}

ipu_value *ipu_kept_read(ipu_scheduler *s, ipu_kept *kept) {
    if (!kept)
        return NULL;
    ipu_site site = visit(s, kept);
    if (kept->buffer && !kept->loaded)
        kept->loaded = ipu_spill_load(s, kept->buffer);
    ipu_value *part = kept->buffer
                          ? kept->loaded
                          : ipu_emit(s->g, &ipu_op_identity, IPU_INPUTS(kept->variable), IPU_NO_ATTRS);
    s->module->site = site;
    return part;
}

static void store(ipu_scheduler *s, ipu_remote_buffer *buffer, ipu_value *part) {
    const int64_t held_tensors_per_ipu = 32; /* a larger one leaves at once, to make room */
    const ipu_target *target = &s->options->target;
    if (s->holds_stores &&
        ipu_type_bytes(&part->type) <= target->tiles * target->tile_bytes / held_tensors_per_ipu)
        (void)IPU_PUSH(&s->scratch, s->held_stores, (ipu_held_store){buffer, part, s->module->site});
    else
        ipu_spill_store(s, buffer, part);
}

void ipu_release_stores(ipu_scheduler *s) {
    for (size_t i = 0; i < s->held_stores.count; i++) {
        s->module->site = s->held_stores.items[i].site;
        ipu_spill_store(s, s->held_stores.items[i].buffer, s->held_stores.items[i].value);
    }
    s->held_stores.count = 0;
    s->holds_stores = false;
}

void ipu_kept_write(ipu_scheduler *s, ipu_kept *kept, ipu_value *part) {
    if (!kept || !part)
        return;
    ipu_site site = visit(s, kept);
    if (kept->buffer) {
        store(s, kept->buffer, part);
        kept->loaded = part;
    } else {
        ipu_value *written = ipu_emit(s->g, &ipu_op_write, IPU_INPUTS(kept->variable, part), IPU_NO_ATTRS);
        if (written)
            written->storage = kept->variable;
    }
    kept->whole = NULL;
    s->module->site = site;
}

ipu_value *ipu_kept_read_whole(ipu_scheduler *s, ipu_kept *kept) {
    if (!kept)
        return NULL;
    ipu_site site = visit(s, kept);
    if (!kept->whole && kept->shards == 1) {
        kept->whole = kept->buffer ? ipu_kept_read(s, kept) : kept->variable;
    } else if (!kept->whole) {
        ipu_value *parts = ipu_all_gather(s->g, ipu_kept_read(s, kept), kept->shard_groups);
        int64_t padded = parts ? ipu_type_elems(&parts->type) : 0;
        ipu_value *flat =
            ipu_slice(s->g, ipu_reshape(s->g, parts, 1, &padded), 0, 0, ipu_type_elems(&kept->type), 1);
        kept->whole = ipu_reshape(s->g, flat, kept->type.rank, kept->type.dims);
    }
    s->module->site = site;
    return kept->whole;
}
