/* Reading and writing a session's variables and remote buffers. */
#include "base/arithmetic.h"
#include "engine/device/session.h"
#include "engine/ops/primitives.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool add_state(ipu_session *session, const char *name, const ipu_type *type, bool is_remote,
                      int64_t entries) {
    ipu_state state = {ipu_arena_string(&session->arena, name), type->dtype, is_remote, entries,
                       ipu_type_bytes(type)};
    ipu_state *kept = ipu_arena_copy(&session->arena, &state, 1, sizeof state);
    return kept && ipu_map_put(&session->arena, &session->states, name, strlen(name), kept);
}

ipu_status *ipu_session_list_states(ipu_session *session, const ipu_module *module) {
    const ipu_graph *main_graph = module->graphs.items[0];
    for (size_t i = 0; i < main_graph->nodes.count; i++) {
        const ipu_node *node = main_graph->nodes.items[i];
        if (node->op == &ipu_op_variable &&
            !add_state(session, node->payload.name, &node->payload.type, false, 1))
            return ipu_no_memory();
    }
    for (size_t i = 0; i < module->remote_buffers.count; i++) {
        const ipu_remote_buffer *buffer = module->remote_buffers.items[i];
        if (!add_state(session, buffer->name, &buffer->type, true, buffer->entries))
            return ipu_no_memory();
    }
    return NULL;
}

const ipu_state *ipu_session_find_state(const ipu_session *session, const char *name) {
    return name ? ipu_map_get(&session->states, name, strlen(name)) : NULL;
}

ipu_status *ipu_unknown_state(const char *name) {
    return ipu_error(IPU_INVALID, "there is no variable or remote buffer '%s'", name ? name : "");
}

static ipu_status *check_array(const ipu_state *state, const void *data, size_t size_bytes) {
    int64_t state_bytes = ipu_count_product(state->entries, state->entry_bytes);
    if (size_bytes != (uint64_t)state_bytes)
        return ipu_error(IPU_INVALID, "'%s' holds %" PRId64 " bytes of %s, but the array has %zu",
                         state->name, state_bytes, ipu_dtype_name(state->dtype), size_bytes);
    return data || !size_bytes ? NULL : ipu_error(IPU_INVALID, "the array for '%s' is NULL", state->name);
}

ipu_status *ipu_session_write(ipu_session *session, const char *name, const void *data, size_t size_bytes) {
    const ipu_state *state = ipu_session_find_state(session, name);
    if (!state)
        return ipu_unknown_state(name);
    IPU_TRY(check_array(state, data, size_bytes));
    if (state->is_remote)
        IPU_TRY(ipu_session_check_writable(session, state));
    for (int replica = session->share.first; ipu_share_has(session->share, replica); replica++)
        for (int64_t entry = 0; size_bytes && entry < state->entries; entry++)
            IPU_TRY(session->device->write(session->loaded, (ipu_place){state, entry, replica},
                                           (const char *)data + entry * state->entry_bytes));
    return NULL;
}

ipu_status *ipu_session_add_tally(ipu_session *session, const char *name) {
    const ipu_state *state = ipu_session_find_state(session, name);
    if (!state)
        return ipu_unknown_state(name);
    return IPU_PUSH(&session->arena, session->tallies, state) ? NULL : ipu_no_memory();
}

ipu_status *ipu_session_clear_stale_tallies(ipu_session *session) {
    for (size_t i = 0; session->has_stale_tallies && i < session->tallies.count; i++) {
        const ipu_state *state = session->tallies.items[i];
        size_t bytes = (size_t)(state->entries * state->entry_bytes);
        void *zeros = calloc(bytes + 1, 1);
        ipu_status *status = zeros ? ipu_session_write(session, state->name, zeros, bytes) : ipu_no_memory();
        free(zeros);
        IPU_TRY(status);
    }
    session->has_stale_tallies = false;
    return NULL;
}

ipu_status *ipu_session_read_everywhere(ipu_session *session, ipu_place place, void *out_data) {
    if (session->instance.count == 1)
        return session->device->read(session->loaded, place, out_data);
    if (ipu_share_has(session->share, place.replica))
        IPU_TRY(session->device->read(session->loaded, place, out_data));
    ipu_label purpose;
    snprintf(purpose.chars, sizeof purpose.chars, "fetching '%s' from replica %d", place.state->name,
             place.replica);
    const int64_t bytes = place.state->entry_bytes;
    const uint64_t key = ipu_key_with(ipu_key_with(ipu_key_with(1, session->replicas), place.replica), bytes);
    IPU_TRY(ipu_instances_meet(session->instance, purpose.chars, ipu_key_with(key, place.entry)));
    return ipu_instances_spread(session->instance, place.replica / session->share.count, out_data,
                                (size_t)bytes);
}

ipu_status *ipu_session_read(ipu_session *session, const char *name, int replica, void *out_data,
                             size_t size_bytes) {
    const ipu_state *state = ipu_session_find_state(session, name);
    if (!state)
        return ipu_unknown_state(name);
    IPU_TRY(check_array(state, out_data, size_bytes));
    if (replica < 0 || replica >= session->replicas)
        return ipu_error(IPU_INVALID, "cannot read '%s' from replica %d: the replicas are 0 to %d", name,
                         replica, session->replicas - 1);
    for (int64_t entry = 0; size_bytes && entry < state->entries; entry++)
        IPU_TRY(ipu_session_read_everywhere(session, (ipu_place){state, entry, replica},
                                            (char *)out_data + entry * state->entry_bytes));
    return NULL;
}
