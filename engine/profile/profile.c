#include "base/arithmetic.h"
#include "engine/profile/report.h"

#include <stdlib.h>

struct ipu_profile {
    ipu_spending spent;
    int ipus;
    bool is_modelled;
    ipu_status *misfit; /* NULL if the program fits */
    ipu_text summary, json;
    ipu_image database;
};

static ipu_report add_up(const ipu_costs *costs, bool fits) {
    const ipu_program *program = costs->executable->program;
    ipu_report report = {.costs = costs, .program = program, .fits = fits};
    report.batches = ipu_count_product(costs->iterations * program->replicas,
                                       ipu_max64(costs->executable->micro_batches, 1));
    for (int replica = 0; replica < program->replicas; replica++) {
        for (int ipu = 0; ipu < program->ipus; ipu++) {
            ipu_clock clock = ipu_costs_clock(costs, replica, ipu);
            if (ipu_clock_total(&clock) > report.cycles) {
                report.cycles = ipu_clock_total(&clock);
                report.slowest_replica = replica;
            }
        }
    }
    if (report.cycles > 0) {
        report.seconds = (double)report.cycles / (double)program->target.clock_hz;
        report.batches_per_second = (double)report.batches / report.seconds;
    }
    if (costs->is_hardware)
        report.cycles = costs->measured_cycles;
    return report;
}

int64_t ipu_costs_cycles(const ipu_costs *costs) {
    return add_up(costs, true).cycles;
}

ipu_status *ipu_profile_make(const ipu_costs *costs, ipu_profile **out_profile) {
    *out_profile = NULL;
    ipu_profile *profile = calloc(1, sizeof *profile);
    if (!profile)
        return ipu_no_memory();
    profile->misfit = costs->is_modelled ? ipu_executable_check_fits(costs->executable) : NULL;
    ipu_report report = add_up(costs, !profile->misfit);
    const ipu_memory_use *fullest = &costs->executable->memory[ipu_executable_fullest_ipu(costs->executable)];
    profile->ipus = costs->executable->program->ipus;
    profile->spent = (ipu_spending){report.cycles, fullest->max_tile_bytes};
    profile->is_modelled = costs->is_modelled;
    ipu_report_summary(&report, &profile->summary);
    ipu_report_json(&report, &profile->json);
    bool failed = profile->summary.failed || profile->json.failed || profile->misfit == ipu_no_memory();
    ipu_status *status = failed ? ipu_no_memory() : NULL;
    if (!status && costs->details)
        status =
            ipu_report_database(&report, profile->json.chars, profile->summary.chars, &profile->database);
    if (status)
        ipu_profile_destroy(profile);
    else
        *out_profile = profile;
    return status;
}

void ipu_profile_destroy(ipu_profile *profile) {
    if (!profile)
        return;
    ipu_status_free(profile->misfit);
    ipu_text_release(&profile->summary);
    ipu_text_release(&profile->json);
    ipu_image_release(&profile->database);
    free(profile);
}

int64_t ipu_profile_cycles(const ipu_profile *profile) {
    return profile->spent.cycles;
}

ipu_status *ipu_profile_check_spending(const ipu_profile *profile, ipu_spending budget) {
    return ipu_check_spending(profile->spent, profile->is_modelled, budget);
}

ipu_needs ipu_profile_needs(const ipu_profile *profile) {
    return (ipu_needs){profile->is_modelled, profile->ipus, profile->spent.tile_bytes};
}

ipu_status *ipu_profile_check_fits(const ipu_profile *profile) {
    return ipu_status_copy(profile->misfit);
}

const char *ipu_profile_summary(const ipu_profile *profile) {
    return profile->summary.chars;
}

const char *ipu_profile_json(const ipu_profile *profile) {
    return profile->json.chars;
}

const ipu_image *ipu_profile_database(const ipu_profile *profile) {
    return &profile->database;
}
