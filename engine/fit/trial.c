/* Estimating one choice, by the path that a session with those settings would take. */
#include "base/arithmetic.h"
#include "engine/fit/fit.h"
#include "engine/passes/compile.h"

#include <stdlib.h>
#include <string.h>

ipu_compile_options ipu_estimate_options(const ipu_options *options) {
    ipu_compile_options settings = options->compile;
    settings.estimate_only = true;
    settings.target.tiles = ipu_options_tiles(options);
    return settings;
}

bool ipu_fit_overlaps_accumulation(const ipu_fit *fit) {
    return ipu_fit_setting(fit, "accumulation", 1) > 1 ||
           (ipu_fit_trains(fit) && fit->front_end == IPU_FRONT_END_POPTORCH);
}

static ipu_options options_for(const ipu_fit *fit, const ipu_choice *choice) {
    ipu_options options = *fit->options;
    ipu_compile_options *compile = &options.compile;
    compile->ipus = choice->ipus ? (int)choice->ipus : compile->ipus;
    compile->iterations = choice->iterations ? choice->iterations : compile->iterations;
    compile->half |= choice->half != 0;
    compile->half_partials |= choice->half_partials != 0;
    if (choice->proportion > 0) {
        compile->memory_proportion = choice->proportion;
        memset(compile->own_proportions, 0, sizeof compile->own_proportions);
    }
    return options;
}

static void read_costs(ipu_fit *fit, const ipu_executable *executable, const ipu_clock *clocks, double passes,
                       ipu_outcome *o) {
    const ipu_program *program = executable->program;
    const ipu_memory_use *fullest = &executable->memory[ipu_executable_fullest_ipu(executable)];
    o->tile_bytes = IPU_NEW(&fit->arena, double, program->ipus);
    o->busy_cycles = IPU_NEW(&fit->arena, double, program->ipus);
    if (ipu_fit_failed(fit))
        return;
    for (int ipu = 0; ipu < program->ipus; ipu++) {
        o->cycles = ipu_max64(o->cycles, ipu_clock_total(&clocks[ipu]));
        o->tile_bytes[ipu] = (double)executable->memory[ipu].max_tile_bytes;
        o->busy_cycles[ipu] = (double)(clocks[ipu].compute + clocks[ipu].exchange) / passes;
    }
    int64_t batch = o->choice.batch ? o->choice.batch : ipu_max64(fit->batch, 1);
    o->per_second = passes * (double)batch * program->replicas * (double)program->target.clock_hz /
                    (double)ipu_max64(o->cycles, 1);
    o->ipus = program->ipus;
    o->steps = program->steps.count;
    o->max_tile_bytes = fullest->max_tile_bytes;
    o->always_live_bytes = fullest->always_live_bytes / program->target.tiles;
    o->code_bytes = fullest->code_bytes / program->target.tiles;
    o->fits = o->max_tile_bytes <= program->target.tile_bytes;
    o->is_valid = true;
}

static ipu_status *estimate(ipu_fit *fit, const ipu_module *program, const ipu_options *options,
                            double passes, ipu_outcome *o) {
    const ipu_compile_options settings = ipu_estimate_options(options);
    ipu_executable *executable;
    IPU_TRY(ipu_compile(program, &settings, &executable));
    ipu_clock *clocks = calloc((size_t)executable->program->ipus, sizeof *clocks);
    bool is_bound = false;
    ipu_status *status =
        clocks ? ipu_program_estimate(executable->program, clocks, &is_bound) : ipu_no_memory();
    if (clocks && !status)
        read_costs(fit, executable, clocks, passes * (double)settings.iterations, o);
    free(clocks);
    ipu_executable_destroy(executable);
    return status;
}

static void place(const ipu_fit *fit, const ipu_choice *choice) {
    const ipu_graph *graph = ipu_module_main(fit->copy);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        int segment = fit->segments_of_nodes[n];
        int stage = 0;
        while (stage + 1 < choice->stages && choice->starts[stage + 1] <= segment)
            stage++;
        ipu_site *site = &graph->nodes.items[n]->site;
        site->stage = segment == IPU_UNPLACED ? IPU_UNPLACED : stage;
        site->ipu = segment == IPU_UNPLACED ? IPU_UNPLACED : stage % (int)choice->ipus;
    }
}

/* A pipeline needs as many micro-batches as it has stages. */
static ipu_status *set_stages(const ipu_fit *fit, ipu_schedule *schedule, ipu_outcome *o) {
    const ipu_choice *choice = &o->choice;
    const char *depth = ipu_fit_overlaps_accumulation(fit) ? "accumulation" : "batches";
    int64_t needed = ipu_fit_trains(fit) ? 2 * choice->stages - 1 : choice->stages;
    place(fit, choice);
    o->depth = needed > ipu_fit_setting(fit, depth, 1) ? needed : 0;
    if (o->depth)
        IPU_TRY(ipu_schedule_set_int(schedule, depth, o->depth));
    IPU_TRY(ipu_schedule_set_int(schedule, "pipelining", choice->ipus > 1));
    return ipu_schedule_set_int(schedule, "sharding",
                                choice->ipus > 1 ? IPU_SHARDING_MANUAL : IPU_SHARDING_OFF);
}

static ipu_status *estimate_scheduled(ipu_fit *fit, ipu_schedule *schedule, const ipu_options *options,
                                      ipu_outcome *o) {
    const ipu_choice *choice = &o->choice;
    if (choice->stages)
        IPU_TRY(set_stages(fit, schedule, o));
    if (choice->recompute_plus_one)
        IPU_TRY(ipu_schedule_set_int(schedule, "recompute", choice->recompute_plus_one - 1));
    if (choice->offloads_state)
        IPU_TRY(ipu_schedule_set_int(schedule, "state-off-chip", true));
    if (choice->batch_slices)
        IPU_TRY(ipu_schedule_set_int(schedule, "batch-slices", choice->batch_slices));
    const ipu_module *program;
    IPU_TRY(ipu_schedule_build(schedule, choice->stages ? fit->copy : fit->model, options, &program));
    double passes = (double)ipu_setting_int(schedule, NULL, "batches", 1) *
                    (double)ipu_setting_int(schedule, NULL, "accumulation", 1);
    return estimate(fit, program, options, passes, o);
}

static ipu_status *evaluate(ipu_fit *fit, ipu_outcome *o) {
    const ipu_options options = options_for(fit, &o->choice);
    if (fit->schedule) {
        ipu_schedule *schedule;
        IPU_TRY(ipu_schedule_derive(fit->schedule, &schedule));
        ipu_status *status = estimate_scheduled(fit, schedule, &options, o);
        ipu_schedule_destroy(schedule);
        return status;
    }
    const ipu_module *model = fit->model;
    const char *flags = NULL;
    if (o->choice.batch && !fit->import(fit->context, o->choice.batch, &model, &flags))
        return NULL;
    o->batch_flags = ipu_arena_string(&fit->arena, flags);
    return estimate(fit, model, &options, 1, o);
}

const ipu_outcome *ipu_fit_try(ipu_fit *fit, const ipu_choice *choice) {
    static const ipu_outcome nothing = {0};
    ipu_outcome *o = ipu_map_get(&fit->outcomes, choice, sizeof *choice);
    if (o)
        return o;
    o = IPU_NEW(&fit->arena, ipu_outcome, 1);
    if (!o || ipu_fit_failed(fit))
        return &nothing;
    o->choice = *choice;
    ipu_map_put(&fit->arena, &fit->outcomes, choice, sizeof *choice, o);
    ipu_fit_accepts(fit, evaluate(fit, o));
    fit->estimates += o->is_valid;
    if (o->is_valid && (!fit->nearest || o->max_tile_bytes < fit->nearest->max_tile_bytes))
        fit->nearest = o;
    return o;
}
