/* A session's profile, and its record of runs. */
#include "engine/device/session.h"

#include <time.h>

enum {
    MAX_RUNS = 10000
};

ipu_status *ipu_session_profile(const ipu_session *session, ipu_profile **out_profile) {
    *out_profile = NULL;
    return session->device->profile(session->loaded, NULL, out_profile);
}

ipu_status *ipu_session_save_profile(const ipu_session *session, const char *folder) {
    if (!folder || !*folder)
        return ipu_error(IPU_INVALID, "a profile needs a folder");
    ipu_profile *profile = NULL;
    const ipu_details details = {session->runs.count, session->runs.items};
    IPU_TRY(session->device->profile(session->loaded, &details, &profile));
    ipu_status *status = ipu_profile_save(profile, folder);
    ipu_profile_destroy(profile);
    return status;
}

static double now_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Writing takes longer than a short run, so the next write waits: a second, or longer for a large program. */
ipu_status *ipu_session_flush_profile(ipu_session *session) {
    const double least_wait_seconds = 1;
    const double waits_per_write = 20;
    if (!session->has_unsaved_profile)
        return NULL;
    double start_seconds = now_seconds();
    IPU_TRY(ipu_session_save_profile(session, session->profile_folder));
    session->has_unsaved_profile = false;
    if (session->has_results)
        session->profile_due_seconds =
            start_seconds + least_wait_seconds + waits_per_write * (now_seconds() - start_seconds);
    return NULL;
}

ipu_status *ipu_session_name_run(ipu_session *session, const char *name) {
    session->run_name = session->runs.count < MAX_RUNS ? ipu_arena_string(&session->arena, name) : NULL;
    return session->arena.failed ? ipu_no_memory() : NULL;
}

ipu_status *ipu_session_record_run(ipu_session *session) {
    ipu_run_record run = {session->run_name, session->device->cycles(session->loaded)};
    session->run_name = NULL;
    if (session->runs.count < MAX_RUNS && !IPU_PUSH(&session->arena, session->runs, run))
        return ipu_no_memory();
    session->has_unsaved_profile = session->profile_folder != NULL;
    return now_seconds() >= session->profile_due_seconds ? ipu_session_flush_profile(session) : NULL;
}
