/* Variables and remote entries that are attached to the caller's memory. */
#include "base/arithmetic.h"
#include "engine/device/session.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct home_key {
    int64_t state_address, entry;
} home_key;

static home_key key_of(ipu_place place) {
    return (home_key){(int64_t)(intptr_t)place.state, place.entry};
}

static ipu_label place_label(ipu_place place) {
    ipu_label label;
    if (place.state->is_remote)
        snprintf(label.chars, sizeof label.chars, "entry %" PRId64 " of remote buffer '%s'", place.entry,
                 place.state->name);
    else
        snprintf(label.chars, sizeof label.chars, "variable '%s'", place.state->name);
    return label;
}

static ipu_place place_in(const ipu_home *home, int replica) {
    return (ipu_place){home->state, home->entry, replica};
}

static char *piece_of(const ipu_home *home, int replica) {
    return home->data + home->pieces[replica] * home->state->entry_bytes;
}

static ipu_place place_of(const ipu_state *state, int64_t entry) {
    return (ipu_place){.state = state, .entry = state->is_remote ? entry : 0};
}

static ipu_status *check_entry(const ipu_state *state, int64_t entry) {
    const char *name = state->name;
    if (!state->is_remote && entry != -1)
        return ipu_error(IPU_INVALID, "variable '%s' has no entries: give -1, not %" PRId64, name, entry);
    if (state->is_remote && (entry < 0 || entry >= state->entries))
        return ipu_error(IPU_INVALID,
                         "remote buffer '%s' has no entry %" PRId64 ": its entries are 0 to %" PRId64, name,
                         entry, state->entries - 1);
    return NULL;
}

static ipu_status *check_memory(const ipu_session *session, ipu_place place, const void *data,
                                size_t size_bytes, const int32_t *pieces) {
    int64_t piece_count = 1;
    for (int replica = 0; pieces && replica < session->replicas; replica++) {
        if (pieces[replica] < 0)
            return ipu_error(IPU_INVALID, "replica %d cannot have piece %d of %s", replica, pieces[replica],
                             place_label(place).chars);
        piece_count = ipu_max64(piece_count, (int64_t)pieces[replica] + 1);
    }
    int64_t needed_bytes = ipu_count_product(piece_count, place.state->entry_bytes);
    if (size_bytes != (uint64_t)needed_bytes)
        return ipu_error(
            IPU_INVALID, "%s needs %" PRId64 " bytes of %s on the host, but the array or file has %zu",
            place_label(place).chars, needed_bytes, ipu_dtype_name(place.state->dtype), size_bytes);
    return data || !size_bytes
               ? NULL
               : ipu_error(IPU_INVALID, "the memory for %s is NULL", place_label(place).chars);
}

static ipu_home *home_at(const ipu_session *session, ipu_place place) {
    home_key key = key_of(place);
    return ipu_map_get(&session->entry_homes, &key, sizeof key);
}

/* NULL if memory ran out. */
static ipu_home *add_home(ipu_session *session, ipu_place place) {
    ipu_arena *arena = &session->arena;
    ipu_home blank = {.state = place.state,
                      .entry = place.entry,
                      .pieces = IPU_NEW(arena, int32_t, session->replicas),
                      .owns_piece = IPU_NEW(arena, bool, session->replicas)};
    ipu_home *home = blank.pieces && blank.owns_piece ? ipu_arena_copy(arena, &blank, 1, sizeof blank) : NULL;
    home_key key = key_of(place);
    return home && IPU_PUSH(arena, session->homes, home) &&
                   ipu_map_put(arena, &session->entry_homes, &key, sizeof key, home)
               ? home
               : NULL;
}

static void share_out(ipu_home *home, int replicas, const int32_t *pieces) {
    for (int replica = 0; replica < replicas; replica++) {
        home->pieces[replica] = pieces ? pieces[replica] : 0;
        int first = 0;
        while (home->pieces[first] != home->pieces[replica])
            first++;
        home->owns_piece[replica] = first == replica;
    }
}

ipu_status *ipu_session_attach(ipu_session *session, const char *name, int64_t entry, void *data,
                               size_t size_bytes, const int32_t *pieces, bool writable) {
    const ipu_state *state = ipu_session_find_state(session, name);
    if (!state)
        return ipu_unknown_state(name);
    IPU_TRY(check_entry(state, entry));
    ipu_place place = place_of(state, entry);
    IPU_TRY(check_memory(session, place, data, size_bytes, pieces));
    ipu_home *home = home_at(session, place);
    if (!home)
        home = add_home(session, place);
    if (!home)
        return ipu_no_memory();
    home->data = size_bytes ? data : NULL;
    home->is_writable = writable;
    share_out(home, session->replicas, pieces);
    for (int replica = session->share.first;
         home->data && home->state->is_remote && ipu_share_has(session->share, replica); replica++)
        IPU_TRY(session->device->lend(session->loaded, place_in(home, replica), piece_of(home, replica),
                                      writable && home->owns_piece[replica]));
    return NULL;
}

static ipu_status *read_only(const ipu_home *home) {
    return ipu_error(IPU_INVALID, "%s is attached to read-only memory", place_label(place_in(home, 0)).chars);
}

ipu_status *ipu_session_check_writable(const ipu_session *session, const ipu_state *state) {
    for (int64_t entry = 0; session->homes.count && entry < state->entries; entry++) {
        const ipu_home *home = home_at(session, (ipu_place){.state = state, .entry = entry});
        if (home && !home->is_writable)
            return read_only(home);
    }
    return NULL;
}

static ipu_status *upload(ipu_session *session, const ipu_home *home) {
    for (int replica = session->share.first; home->data && ipu_share_has(session->share, replica); replica++)
        IPU_TRY(session->device->write(session->loaded, place_in(home, replica), piece_of(home, replica)));
    return NULL;
}

/* The first replica, from `first` on, that has the same piece as this one. It may be past the last. */
static int next_holder(const ipu_session *session, const ipu_home *home, int first, int replica) {
    while (first < session->replicas && home->pieces[first] != home->pieces[replica])
        first++;
    return first;
}

static bool is_on_every_instance(const ipu_session *session, const ipu_home *home, int replica) {
    for (int first = 0; first < session->replicas; first += session->share.count)
        if (next_holder(session, home, first, replica) >= first + session->share.count)
            return false;
    return true;
}

/* Instances are spared each other where they can be, since it is common for only one to save the weights. */
static ipu_status *download_piece(ipu_session *session, const ipu_home *home, int owner) {
    if (!is_on_every_instance(session, home, owner))
        return ipu_session_read_everywhere(session, place_in(home, owner), piece_of(home, owner));
    const int replica = next_holder(session, home, session->share.first, owner);
    return session->device->read(session->loaded, place_in(home, replica), piece_of(home, replica));
}

static ipu_status *download(ipu_session *session, const ipu_home *home) {
    if (!home->is_writable)
        return read_only(home);
    for (int replica = 0; home->data && replica < session->replicas; replica++)
        if (home->owns_piece[replica])
            IPU_TRY(download_piece(session, home, replica));
    return NULL;
}

static ipu_status *move_one(ipu_session *session, const char *name, int64_t entry,
                            ipu_status *(*move)(ipu_session *, const ipu_home *)) {
    const ipu_state *state = ipu_session_find_state(session, name);
    if (!state)
        return ipu_unknown_state(name);
    IPU_TRY(check_entry(state, entry));
    ipu_place place = place_of(state, entry);
    const ipu_home *home = home_at(session, place);
    return home ? move(session, home)
                : ipu_error(IPU_INVALID, "%s is not attached", place_label(place).chars);
}

ipu_status *ipu_session_upload(ipu_session *session, const char *name, int64_t entry) {
    if (name)
        return move_one(session, name, entry, upload);
    for (size_t i = 0; i < session->homes.count; i++)
        IPU_TRY(upload(session, session->homes.items[i]));
    return NULL;
}

ipu_status *ipu_session_download(ipu_session *session, const char *name, int64_t entry) {
    if (name)
        return move_one(session, name, entry, download);
    for (size_t i = 0; i < session->homes.count; i++)
        if (session->homes.items[i]->is_writable)
            IPU_TRY(download(session, session->homes.items[i]));
    return NULL;
}
