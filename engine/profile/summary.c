/* A profile as a few lines for people. */
#include "base/arithmetic.h"
#include "engine/profile/report.h"
#include "engine/profile/wording.h"

#include <string.h>

static void append_ipus(const ipu_report *report, ipu_text *text) {
    const ipu_program *program = report->program;
    int ipus = program->ipus * program->replicas;
    ipu_text_append(text, "%d IPU%s", ipus, ipu_plural(ipus, "s"));
    if (program->replicas > 1)
        ipu_text_append(text, " as %d replicas of %d", program->replicas, program->ipus);
    if (report->costs->executable->stages > 1)
        ipu_text_append(text, ", pipelined in %d stages", report->costs->executable->stages);
}

static void append_table(const ipu_report *report, ipu_text *text) {
    const ipu_program *program = report->program;
    int width =
        (int)ipu_max64((int64_t)strlen("Transfers"), (int64_t)strlen(ipu_grouped(report->cycles).chars));
    ipu_text_append(text, "Cycles and memory%s:\n", program->replicas > 1 ? " of the slowest replica" : "");
    ipu_text_append(text, " IPU  %*s  %*s  %*s  %*s  Fullest tile of %s\n", width, "Compute", width,
                    "Exchange", width, "Sync", width, "Transfers",
                    ipu_bytes_label(program->target.tile_bytes).chars);
    for (int ipu = 0; ipu < program->ipus; ipu++) {
        ipu_clock clock = ipu_costs_clock(report->costs, report->slowest_replica, ipu);
        int64_t used_bytes = report->costs->executable->memory[ipu].max_tile_bytes;
        double percent = 100.0 * (double)used_bytes / (double)program->target.tile_bytes;
        ipu_text_append(text, "%4d  %*s  %*s  %*s  %*s  %10s %4.0f%%%s\n",
                        report->slowest_replica * program->ipus + ipu, width,
                        ipu_grouped(clock.compute).chars, width, ipu_grouped(clock.exchange).chars, width,
                        ipu_grouped(clock.sync).chars, width,
                        ipu_grouped(clock.link + clock.host + clock.remote + clock.io_tiles).chars,
                        ipu_bytes_label(used_bytes).chars, percent,
                        used_bytes > program->target.tile_bytes ? " too full" : "");
    }
}

static const char *batch_word(const ipu_report *report) {
    return report->costs->executable->micro_batches ? "micro-batch" : "batch";
}

static void append_cycles(const ipu_report *report, ipu_text *text) {
    ipu_text_append(text, "%s cycles for %s %s%s", ipu_grouped(report->cycles).chars,
                    ipu_grouped(report->batches).chars, batch_word(report),
                    ipu_plural(report->batches, "es"));
}

/* Simulated time comes last, so that a caller can print wall time under it. */
static void append_speed(const ipu_report *report, ipu_text *text) {
    const char *target = report->program->target.name;
    bool is_bound = report->costs->is_bound;
    if (report->cycles == 0) {
        ipu_text_append(text, "Simulated time  none: %s\n",
                        report->costs->clocks ? "the program does no work" : "no run has finished");
        return;
    }
    if (is_bound)
        ipu_text_append(text, "Branches depend on data, so the cycles are an upper bound.\n");
    ipu_text_append(text, "Throughput      %s%s %ses/s on %s\n", is_bound ? "at least " : "",
                    ipu_rounded(report->batches_per_second).chars, batch_word(report), target);
    ipu_text_append(text, "Simulated time  %s", is_bound ? "at most " : "");
    ipu_text_append(text, "%s", ipu_duration_label(report->seconds).chars);
    ipu_text_append(text, " on %s (", target);
    append_cycles(report, text);
    ipu_text_append(text, ")\n");
}

static void append_unmodelled(const ipu_costs *costs, ipu_text *text) {
    for (size_t i = 0; i < costs->unmodelled_count; i++)
        ipu_text_append(text, "%s%s%s", i ? ", " : "They leave out these settings: ", costs->unmodelled[i],
                        i + 1 == costs->unmodelled_count ? ".\n" : "");
}

void ipu_report_summary(const ipu_report *report, ipu_text *text) {
    const ipu_target *target = &report->program->target;
    if (report->costs->is_hardware) {
        ipu_text_append(text, "Device %s: the Poplar SDK runs it on ", report->costs->device);
        append_ipus(report, text);
        if (report->cycles) {
            ipu_text_append(text, ".\nIt counted ");
            append_cycles(report, text);
        }
        ipu_text_append(text, ".\n");
        return;
    }
    if (!report->costs->is_modelled) {
        ipu_text_append(text, "Device %s: this computer stands in for ", report->costs->device);
        append_ipus(report, text);
        ipu_text_append(
            text, ".\nIt counts no cycles and has no tile memory limit: use the device sim for those.\n");
        return;
    }
    ipu_text_append(text, "Target %s (%s tile%s at %.4g GHz): ", target->name,
                    ipu_grouped(target->tiles).chars, ipu_plural(target->tiles, "s"),
                    (double)target->clock_hz / 1e9);
    append_ipus(report, text);
    ipu_text_append(text, "\nThese figures are modelled, not measured on hardware.\n");
    append_unmodelled(report->costs, text);
    ipu_text_append(text, "\n");
    append_table(report, text);
    ipu_text_append(text, "\n%s",
                    report->fits ? "" : "The program does not fit, so hardware would refuse it.\n");
    append_speed(report, text);
}
