/* Variables and remote buffers on real IPUs. The SDK moves them whole, so the host keeps a copy, sends it
 * with the next run after a write, and fetches it at the first read after a run. */
#include "base/arithmetic.h"
#include "base/host_memory.h"
#include "engine/device/hardware.h"
#include "engine/ops/primitives.h"

#include <stdlib.h>
#include <string.h>

static ipu_mirror *find(const ipu_loaded *loaded, const char *name) {
    return ipu_map_get(&loaded->mirrors_by_name, name, strlen(name));
}

static char *own_piece(const ipu_mirror *mirror, int64_t piece) {
    return mirror->data + piece * mirror->piece_bytes;
}

static size_t size_of(const ipu_mirror *mirror) {
    return (size_t)(mirror->pieces * mirror->piece_bytes);
}

static ipu_status *add(ipu_loaded *loaded, const char *name, const ipu_type *type, int64_t entries,
                       const ipu_contents *initial) {
    ipu_arena *arena = &loaded->arena;
    double bytes = (double)entries * loaded->replicas * (double)(ipu_type_bytes(type) + 16);
    IPU_TRY(ipu_annotate(ipu_check_host_memory(bytes), "'%s'", name));
    ipu_mirror *mirror = IPU_NEW(arena, ipu_mirror, 1);
    if (!mirror || !IPU_PUSH(arena, loaded->mirrors, mirror))
        return ipu_no_memory();
    int64_t pieces = entries * loaded->replicas;
    *mirror = (ipu_mirror){.name = ipu_arena_string(arena, name),
                           .entries = entries,
                           .pieces = pieces,
                           .piece_bytes = ipu_type_bytes(type),
                           .lent = IPU_NEW(arena, char *, pieces),
                           .is_lost = IPU_NEW(arena, bool, pieces),
                           .index = -1};
    mirror->data = calloc(size_of(mirror) + 1, 1);
    if (!mirror->data || !ipu_map_put(arena, &loaded->mirrors_by_name, name, strlen(name), mirror) ||
        arena->failed)
        return ipu_no_memory();
    for (int64_t piece = 0; initial && piece < pieces; piece++)
        ipu_contents_write(initial, type, own_piece(mirror, piece));
    return NULL;
}

ipu_status *ipu_mirrors_make(ipu_loaded *loaded, const ipu_module *module) {
    const ipu_graph *graph = module->graphs.items[0];
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const ipu_node *node = graph->nodes.items[n];
        if (node->op == &ipu_op_variable)
            IPU_TRY(add(loaded, node->payload.name, &node->payload.type, 1, node->payload.contents));
    }
    for (size_t i = 0; i < module->remote_buffers.count; i++) {
        const ipu_remote_buffer *buffer = module->remote_buffers.items[i];
        IPU_TRY(add(loaded, buffer->name, &buffer->type, buffer->entries, NULL));
    }
    for (size_t i = 0; i < loaded->package.states.count; i++) {
        const ipu_package_state *state = &loaded->package.states.items[i];
        ipu_mirror *mirror = find(loaded, state->name);
        if (!mirror)
            return ipu_error(IPU_INTERNAL, "the program does not declare '%s'", state->name);
        mirror->index = (int64_t)i;
        mirror->is_written = state->is_written;
    }
    return NULL;
}

void ipu_mirrors_release(ipu_loaded *loaded) {
    for (size_t i = 0; i < loaded->mirrors.count; i++)
        free(loaded->mirrors.items[i]->data);
}

static ipu_status *fetch(ipu_loaded *loaded, ipu_mirror *mirror) {
    if (!mirror->device_is_ahead)
        return NULL;
    ipu_reply reply;
    json_t *request = json_pack("{ss sI}", "request", "read", "state", (json_int_t)mirror->index);
    ipu_status *status = ipu_hardware_ask(loaded, request, NULL, &reply);
    if (!status && reply.payload.size_bytes != size_of(mirror))
        status = ipu_error(IPU_UNAVAILABLE, "the Poplar SDK returned %zu bytes, not %zu",
                           reply.payload.size_bytes, size_of(mirror));
    if (!status) {
        memcpy(mirror->data, reply.payload.data, size_of(mirror));
        mirror->device_is_ahead = false;
    }
    ipu_reply_release(&reply);
    return ipu_annotate(status, "reading '%s'", mirror->name);
}

ipu_status *ipu_mirrors_fetch(ipu_loaded *loaded) {
    for (size_t i = 0; i < loaded->mirrors.count; i++)
        IPU_TRY(fetch(loaded, loaded->mirrors.items[i]));
    return NULL;
}

void ipu_mirrors_forget_device(ipu_loaded *loaded) {
    for (size_t i = 0; i < loaded->mirrors.count; i++) {
        ipu_mirror *mirror = loaded->mirrors.items[i];
        if (mirror->device_is_ahead) {
            memset(mirror->is_lost, true, (size_t)mirror->pieces * sizeof *mirror->is_lost);
            mirror->lost_count = mirror->pieces;
        }
        mirror->device_is_ahead = false;
        mirror->host_is_ahead = true;
    }
}

static ipu_status *lost(const ipu_mirror *mirror) {
    return ipu_error(
        IPU_INVALID,
        "the latest value of '%s' was only on the IPUs, and was lost when a run was cancelled or "
        "failed: write it again",
        mirror->name);
}

ipu_status *ipu_mirrors_before_run(ipu_loaded *loaded, json_t *states, ipu_bytes *payload) {
    for (size_t i = 0; i < loaded->mirrors.count; i++) {
        ipu_mirror *mirror = loaded->mirrors.items[i];
        if (mirror->index < 0)
            continue;
        if (mirror->lost_count)
            return lost(mirror);
        for (int64_t piece = 0; mirror->lent_count && piece < mirror->pieces; piece++) {
            const char *lent = mirror->lent[piece];
            if (lent && memcmp(lent, own_piece(mirror, piece), (size_t)mirror->piece_bytes) != 0) {
                memcpy(own_piece(mirror, piece), lent, (size_t)mirror->piece_bytes);
                mirror->host_is_ahead = true;
            }
        }
        if (!mirror->host_is_ahead)
            continue;
        if (json_array_append_new(states, json_integer(mirror->index)) != 0)
            return ipu_no_memory();
        ipu_bytes_append(payload, mirror->data, size_of(mirror));
    }
    return NULL;
}

ipu_status *ipu_mirrors_after_run(ipu_loaded *loaded) {
    for (size_t i = 0; i < loaded->mirrors.count; i++) {
        loaded->mirrors.items[i]->host_is_ahead = false;
        loaded->mirrors.items[i]->device_is_ahead = loaded->mirrors.items[i]->is_written;
    }
    for (size_t i = 0; i < loaded->mirrors.count; i++) {
        ipu_mirror *mirror = loaded->mirrors.items[i];
        if (!mirror->is_written || !mirror->lent_count)
            continue;
        IPU_TRY(fetch(loaded, mirror));
        for (int64_t piece = 0; piece < mirror->pieces; piece++)
            if (mirror->lent[piece])
                memcpy(mirror->lent[piece], own_piece(mirror, piece), (size_t)mirror->piece_bytes);
    }
    return NULL;
}

static int64_t piece_at(const ipu_mirror *mirror, ipu_place place) {
    return place.replica * mirror->entries + place.entry;
}

ipu_status *ipu_hardware_write(ipu_loaded *loaded, ipu_place place, const void *data) {
    ipu_mirror *mirror = find(loaded, place.state->name);
    int64_t piece = piece_at(mirror, place);
    if (mirror->pieces > 1)
        IPU_TRY(fetch(loaded, mirror));
    memcpy(own_piece(mirror, piece), data, (size_t)mirror->piece_bytes);
    if (mirror->lent[piece] && mirror->lent[piece] != data)
        memmove(mirror->lent[piece], data, (size_t)mirror->piece_bytes);
    mirror->lost_count -= mirror->is_lost[piece];
    mirror->is_lost[piece] = mirror->device_is_ahead = false;
    mirror->host_is_ahead = true;
    return NULL;
}

ipu_status *ipu_hardware_read(ipu_loaded *loaded, ipu_place place, void *out_data) {
    ipu_mirror *mirror = find(loaded, place.state->name);
    int64_t piece = piece_at(mirror, place);
    IPU_TRY(fetch(loaded, mirror));
    if (mirror->is_lost[piece])
        return lost(mirror);
    const char *source = mirror->lent[piece] ? mirror->lent[piece] : own_piece(mirror, piece);
    if (source != out_data)
        memmove(out_data, source, (size_t)mirror->piece_bytes);
    return NULL;
}

ipu_status *ipu_hardware_lend(ipu_loaded *loaded, ipu_place place, void *data, bool may_write) {
    ipu_mirror *mirror = find(loaded, place.state->name);
    char **lent = &mirror->lent[piece_at(mirror, place)];
    IPU_TRY(fetch(loaded, mirror));
    mirror->lent_count -= *lent != NULL;
    *lent = may_write || !mirror->is_written ? data : NULL;
    mirror->lent_count += *lent != NULL;
    return NULL;
}
