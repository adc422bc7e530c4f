#include "engine/device/checks.h"

static ipu_status *observe(void *context, const ipu_watch *watch, const ipu_sight *sight) {
    const ipu_checks *checks = context;
    const ipu_probe *probe = watch->subject;
    if (probe->is_examined)
        IPU_TRY(ipu_locator_observe(checks->locator, watch, sight));
    return checks->drift ? ipu_drift_record(checks->drift, watch, sight) : NULL;
}

static ipu_status *in_reference(ipu_status *status) {
    return ipu_annotate(status, "in the float32 reference of check-against");
}

ipu_status *ipu_checks_start(ipu_checks *checks, const ipu_module *module, const ipu_options *options,
                             const ipu_executable *executable, ipu_machine *machine) {
    checks->executable = executable;
    checks->machine = machine;
    if (options->compile.check_numerics)
        checks->locator = ipu_locator_make(&checks->arena, executable);
    if (options->compile.is_compared) {
        ipu_reference *reference = &checks->reference;
        IPU_TRY(in_reference(ipu_reference_load(module, options->compile, options->machine, reference)));
        checks->drift =
            ipu_drift_make(&checks->arena, executable, reference->executable, options->check_tolerance);
        ipu_machine_observe(reference->machine, ipu_drift_compare, checks->drift);
    }
    ipu_machine_observe(machine, observe, checks);
    return checks->arena.failed ? ipu_no_memory() : NULL;
}

void ipu_checks_release(ipu_checks *checks) {
    ipu_drift_release(checks->drift);
    ipu_reference_release(&checks->reference);
    ipu_arena_release(&checks->arena);
}

ipu_status *ipu_checks_begin_run(ipu_checks *checks, const ipu_port *ports) {
    if (checks->locator)
        ipu_locator_begin_run(checks->locator);
    if (!checks->drift)
        return NULL;
    ipu_drift_begin_run(checks->drift);
    return ipu_reference_follow(&checks->reference, checks->executable, checks->machine, ports);
}

ipu_status *ipu_checks_end_run(ipu_checks *checks, const ipu_port *ports, ipu_progress_fn progress,
                               void *context) {
    if (!checks->drift)
        return NULL;
    IPU_TRY(in_reference(ipu_reference_run(&checks->reference, ports, progress, context)));
    return ipu_drift_check(checks->drift);
}

void ipu_checks_describe(const ipu_checks *checks, ipu_text *text) {
    if (checks->locator)
        ipu_locator_describe(checks->locator, text);
    if (checks->drift)
        ipu_drift_describe(checks->drift, text);
}
