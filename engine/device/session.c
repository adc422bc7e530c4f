/* Creating and running sessions, and estimating without one. */
#include "engine/device/session.h"

#include "base/monotonic.h"
#include "engine/device/preflight.h"
#include "engine/ops/host_call.h"
#include "engine/profile/profile.h"

#include <stdlib.h>
#include <unistd.h>

static ipu_status *refuse_host_calls(const ipu_module *module) {
    for (size_t g = 0; g < module->graphs.count; g++) {
        const ipu_graph *graph = module->graphs.items[g];
        for (size_t n = 0; n < graph->nodes.count; n++)
            if (graph->nodes.items[n]->op == &ipu_op_host_call)
                return ipu_error(IPU_UNSUPPORTED,
                                 "%s: a host function stands in for it, which real IPUs cannot run",
                                 ipu_origin_label(graph->nodes.items[n]->site.origin).chars);
    }
    return NULL;
}

static ipu_status *check_instances(const ipu_options *options) {
    const ipu_instance instance = options->machine.instance;
    if (instance.index >= instance.count)
        return ipu_error(IPU_INVALID, "there is no instance %d: the instances are 0 to %d", instance.index,
                         instance.count - 1);
    if (options->compile.replicas % instance.count)
        return ipu_error(IPU_INVALID, "%d instances cannot share %d replicas equally", instance.count,
                         options->compile.replicas);
    if (instance.count > 1 && options->device->is_hardware)
        return ipu_error(IPU_UNSUPPORTED,
                         "on real IPUs, several instances need the vendor's own poprun and packages");
    return NULL;
}

/* What can be known to fail, before any long work. */
static ipu_status *check_job(const ipu_module *module, const ipu_options *options) {
    IPU_TRY(ipu_module_check(module));
    IPU_TRY(check_instances(options));
    if (options->device->is_hardware)
        IPU_TRY(refuse_host_calls(module));
    if (ipu_has_checks(&options->compile) && !options->device->describe_checks)
        return ipu_error(IPU_UNSUPPORTED, "check-numerics and check-against need the device sim or cpu");
    IPU_TRY(ipu_device_available(options->device));
    return options->profile_folder ? ipu_profile_prepare_folder(options->profile_folder) : NULL;
}

static ipu_status *start(ipu_session *session, const ipu_module *module, const ipu_options *options) {
    IPU_TRY(check_job(module, options));
    session->process = getpid();
    session->device = options->device;
    session->times.target = options->compile.target;
    session->replicas = options->compile.replicas;
    session->instance = options->machine.instance;
    session->share = ipu_share_of(session->instance, session->replicas);
    session->profile_folder = ipu_arena_string(&session->arena, options->profile_folder);
    IPU_TRY(ipu_session_list_ports(session, module, ipu_options_batches(options)));
    IPU_TRY(ipu_session_list_states(session, module));
    if (session->arena.failed)
        return ipu_no_memory();
    IPU_TRY(session->device->load(module, options, session->ports, &session->loaded));
    if (!options->preflight)
        return NULL;
    ipu_profile *profile;
    IPU_TRY(ipu_session_profile(session, &profile));
    ipu_status *status = ipu_preflight(module, options, profile);
    ipu_profile_destroy(profile);
    return status;
}

static void release(ipu_session *session) {
    ipu_status_free(ipu_session_flush_profile(session));
    if (session->loaded)
        session->device->unload(session->loaded);
    ipu_session_release_ports(session);
    ipu_text_release(&session->times.text);
    ipu_text_release(&session->checks_text);
    ipu_arena_release(&session->arena);
    free(session);
}

ipu_status *ipu_session_create(const ipu_module *module, const ipu_options *options,
                               ipu_session **out_session) {
    *out_session = NULL;
    ipu_options *defaults = NULL;
    if (!options)
        IPU_TRY(ipu_options_create(&defaults));
    ipu_session *session = calloc(1, sizeof *session);
    ipu_status *status = session ? start(session, module, options ? options : defaults) : ipu_no_memory();
    ipu_options_destroy(defaults);
    if (status && session)
        release(session);
    else
        *out_session = session;
    return status;
}

void ipu_session_seed_rounding(ipu_session *session, uint64_t seed) {
    session->device->seed_rounding(session->loaded, seed);
}

void ipu_session_destroy(ipu_session *session) {
    if (session &&
        session->process == getpid()) /* in a child, the profile and any real IPUs are the parent's */
        release(session);
}

ipu_status *ipu_session_run(ipu_session *session, ipu_progress_fn progress, void *context) {
    session->has_results = session->has_unsaved_profile = false;
    double start_seconds = ipu_now_seconds();
    IPU_TRY(ipu_session_ready_ports(session));
    IPU_TRY(ipu_session_clear_stale_tallies(session));
    ipu_status *status = session->device->run(session->loaded, progress, context);
    if (status) {
        session->has_stale_tallies = true;
        ipu_status_free(ipu_session_clear_stale_tallies(session)); /* or else the next run tries again */
        return status;
    }
    session->has_results = true;
    return ipu_session_record_run(session, ipu_now_seconds() - start_seconds);
}

ipu_status *ipu_session_describe_checks(ipu_session *session, const char **out_text) {
    ipu_text *text = &session->checks_text;
    ipu_text_release(text);
    if (session->device->describe_checks)
        session->device->describe_checks(session->loaded, text);
    *out_text = text->length ? text->chars : "";
    return text->failed ? ipu_no_memory() : NULL;
}

static ipu_status *estimate(const ipu_module *module, const ipu_options *options, ipu_profile **out_profile) {
    IPU_TRY(check_job(module, options));
    IPU_TRY(options->device->estimate(module, options, out_profile));
    if (options->preflight)
        IPU_TRY(ipu_preflight(module, options, *out_profile));
    return options->profile_folder ? ipu_profile_save(*out_profile, options->profile_folder) : NULL;
}

ipu_status *ipu_estimate(const ipu_module *module, const ipu_options *options, ipu_profile **out_profile) {
    *out_profile = NULL;
    ipu_options *defaults = NULL;
    if (!options)
        IPU_TRY(ipu_options_create(&defaults));
    ipu_status *status = estimate(module, options ? options : defaults, out_profile);
    ipu_options_destroy(defaults);
    if (status) {
        ipu_profile_destroy(*out_profile);
        *out_profile = NULL;
    }
    return status;
}
