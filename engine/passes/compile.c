#include "engine/passes/compile.h"

#include "base/arithmetic.h"
#include "engine/alias/alias.h"
#include "engine/lower/lower.h"
#include "engine/passes/passes.h"

static const ipu_pass pipeline[] = {
    {"prune", ipu_pass_prune},
    {"replicas", ipu_pass_check_replicas},
    {"number", ipu_pass_number_values},
    {"widen", ipu_pass_widen},
    {"half", ipu_pass_half},
    {"expand", ipu_pass_expand},
    {"prune", ipu_pass_prune},
    {"fold", ipu_pass_fold},
    {"fuse", ipu_pass_fuse},
    {"prune", ipu_pass_prune},
    {"choose", ipu_pass_choose_compared},
    {"place", ipu_pass_place},
    {"iterate", ipu_pass_iterate},
    {"pipeline", ipu_pass_pipeline},
    {"prune", ipu_pass_prune},
    {"outline", ipu_pass_outline},
    {"reuse", ipu_pass_reuse},
    {NULL, NULL},
};

ipu_status *ipu_run_passes(ipu_compilation *c, const ipu_pass *passes) {
    for (const ipu_pass *pass = passes; pass->name; pass++) {
        ipu_status *status = pass->run(c);
        if (c->scratch.failed) { /* any other error follows from this */
            ipu_status_free(status);
            status = ipu_no_memory();
        }
        ipu_arena_release(&c->scratch);
        IPU_TRY(status);
        IPU_TRY(ipu_module_check(c->module));
        IPU_TRY(ipu_annotate(ipu_module_verify(c->module), "after pass %s", pass->name));
    }
    return NULL;
}

static ipu_status *attempt(const ipu_module *module, ipu_compilation *c, ipu_executable **out_executable) {
    IPU_TRY(ipu_module_resolve(module, &c->module));
    ipu_status *status = ipu_run_passes(c, pipeline);
    if (!status)
        status = ipu_lower(c->module, &c->options, out_executable);
    if (status) {
        ipu_module_destroy(c->module);
        return status;
    }
    (*out_executable)->module = c->module;
    (*out_executable)->stages = c->stages;
    (*out_executable)->micro_batches = c->module->micro_batches;
    return NULL;
}

static int64_t fullest_tile_bytes(const ipu_executable *executable) {
    return executable->memory[ipu_executable_fullest_ipu(executable)].max_tile_bytes;
}

ipu_status *ipu_compile(const ipu_module *module, const ipu_compile_options *options,
                        ipu_executable **out_executable) {
    /* The split only estimates memory. If the allocator disagrees, give memory more of a say. */
    static const double split_fills[] = {1, 0.85, 0};
    *out_executable = NULL;
    ipu_executable *best = NULL;
    for (size_t i = 0; i < IPU_COUNT(split_fills); i++) {
        ipu_compilation c = {.options = *options, .split_fill = split_fills[i], .stages = 1};
        ipu_executable *executable = NULL;
        ipu_status *status = attempt(module, &c, &executable);
        if (status) {
            ipu_executable_destroy(best);
            return status;
        }
        bool is_better = !best || fullest_tile_bytes(executable) < fullest_tile_bytes(best);
        ipu_executable_destroy(is_better ? best : executable);
        best = is_better ? executable : best;
        if (!c.was_split || fullest_tile_bytes(best) <= options->target.tile_bytes)
            break;
    }
    *out_executable = best;
    return NULL;
}
