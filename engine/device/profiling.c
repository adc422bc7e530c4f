/* A session's profile, and its record of runs. */
#include "base/arithmetic.h"
#include "base/monotonic.h"
#include "engine/device/session.h"
#include "engine/profile/wording.h"

#include <ipusim/profiles.h>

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

/* Writing takes longer than a short run, so the next write waits: a second, or longer for a large program. */
ipu_status *ipu_session_flush_profile(ipu_session *session) {
    const double least_wait_seconds = 1;
    const double waits_per_write = 20;
    if (!session->has_unsaved_profile)
        return NULL;
    double start_seconds = ipu_now_seconds();
    IPU_TRY(ipu_session_save_profile(session, session->profile_folder));
    session->has_unsaved_profile = false;
    if (session->has_results)
        session->profile_due_seconds =
            start_seconds + least_wait_seconds + waits_per_write * (ipu_now_seconds() - start_seconds);
    return NULL;
}

ipu_status *ipu_session_name_run(ipu_session *session, const char *name) {
    session->run_name = session->runs.count < MAX_RUNS ? ipu_arena_string(&session->arena, name) : NULL;
    return session->arena.failed ? ipu_no_memory() : NULL;
}

ipu_status *ipu_session_record_run(ipu_session *session, double wall_seconds) {
    ipu_run_record run = {session->run_name, session->device->cycles(session->loaded)};
    session->run_name = NULL;
    ipu_times *times = &session->times;
    times->least_cycles = times->runs++ ? ipu_min64(times->least_cycles, run.cycles) : run.cycles;
    times->most_cycles = ipu_max64(times->most_cycles, run.cycles);
    times->cycles += (double)run.cycles;
    times->wall_seconds += wall_seconds;
    if (session->runs.count < MAX_RUNS && !IPU_PUSH(&session->arena, session->runs, run))
        return ipu_no_memory();
    session->has_unsaved_profile = session->profile_folder != NULL;
    return ipu_now_seconds() >= session->profile_due_seconds ? ipu_session_flush_profile(session) : NULL;
}

static void append_simulated_time(const ipu_times *times, ipu_text *text) {
    double seconds = times->cycles / (double)times->runs / (double)times->target.clock_hz;
    ipu_text_append(text, "%s per call on %s (modelled: ", ipu_duration_label(seconds).chars,
                    times->target.name);
    if (times->least_cycles < times->most_cycles)
        ipu_text_append(text, "the mean of %s to ", ipu_grouped(times->least_cycles).chars);
    ipu_text_append(text, "%s cycles)\n", ipu_grouped(times->most_cycles).chars);
}

ipu_status *ipu_session_describe_times(ipu_session *session, const char **out_text) {
    const ipu_times *times = &session->times;
    ipu_text *text = &session->times.text;
    ipu_text_release(text);
    if (times->runs) {
        ipu_text_append(text, "Simulated time  ");
        if (session->device == &ipu_device_sim)
            append_simulated_time(times, text);
        else
            ipu_text_append(text, "none: the device %s counts no cycles\n", session->device->name);
        ipu_text_append(text, "Wall time       %s per call on this computer (%s call%s)\n",
                        ipu_duration_label(times->wall_seconds / (double)times->runs).chars,
                        ipu_grouped(times->runs).chars, ipu_plural(times->runs, "s"));
    } else {
        ipu_text_append(text, "It was compiled, but no call finished.\n");
    }
    *out_text = text->failed ? NULL : text->chars;
    return text->failed ? ipu_no_memory() : NULL;
}

ipu_status *ipu_profile_check_budget(const ipu_profile *profile, const ipu_options *options) {
    return options ? ipu_profile_check_spending(profile, options->budget)
                   : ipu_error(IPU_INVALID, "a budget needs options");
}

ipu_status *ipu_profiles_check_budget(const char *path, const ipu_options *options) {
    return options ? ipu_check_saved_spending(path, options->budget)
                   : ipu_error(IPU_INVALID, "a budget needs options");
}
