/* A profile as a few lines for people. */
#include "base/arithmetic.h"
#include "engine/profile/report.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static const char *plural(int64_t count, const char *ending) {
    return count == 1 ? "" : ending;
}

/* "1,234,567", whatever the locale. */
static ipu_label grouped(int64_t count) {
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRId64, count);
    ipu_label label = {""};
    char *next = label.chars;
    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            *next++ = ',';
        *next++ = digits[i];
    }
    return label;
}

/* At least three significant digits. */
static ipu_label rounded(double value) {
    if (value >= 100 && value < 0x1p62)
        return grouped(llround(value));
    ipu_label label;
    snprintf(label.chars, sizeof label.chars, "%.3g", value);
    return label;
}

static void append_duration(ipu_text *text, double seconds) {
    static const char *const units[] = {"s", "ms", "us", "ns"};
    size_t unit = 0;
    for (; seconds < 1 && unit + 1 < IPU_COUNT(units); unit++)
        seconds *= 1000;
    ipu_text_append(text, "%s %s", rounded(seconds).chars, units[unit]);
}

static void append_ipus(const ipu_report *report, ipu_text *text) {
    const ipu_program *program = report->program;
    int ipus = program->ipus * program->replicas;
    ipu_text_append(text, "%d IPU%s", ipus, plural(ipus, "s"));
    if (program->replicas > 1)
        ipu_text_append(text, " as %d replicas of %d", program->replicas, program->ipus);
    if (report->costs->executable->stages > 1)
        ipu_text_append(text, ", pipelined in %d stages", report->costs->executable->stages);
}

static void append_table(const ipu_report *report, ipu_text *text) {
    const ipu_program *program = report->program;
    int width = (int)ipu_max64((int64_t)strlen("Transfers"), (int64_t)strlen(grouped(report->cycles).chars));
    ipu_text_append(text, "Cycles and memory%s:\n", program->replicas > 1 ? " of the slowest replica" : "");
    ipu_text_append(text, " IPU  %*s  %*s  %*s  %*s  Fullest tile of %s\n", width, "Compute", width,
                    "Exchange", width, "Sync", width, "Transfers",
                    ipu_bytes_label(program->target.tile_bytes).chars);
    for (int ipu = 0; ipu < program->ipus; ipu++) {
        ipu_clock clock = ipu_costs_clock(report->costs, report->slowest_replica, ipu);
        int64_t used_bytes = report->costs->executable->memory[ipu].max_tile_bytes;
        double percent = 100.0 * (double)used_bytes / (double)program->target.tile_bytes;
        ipu_text_append(text, "%4d  %*s  %*s  %*s  %*s  %10s %4.0f%%%s\n",
                        report->slowest_replica * program->ipus + ipu, width, grouped(clock.compute).chars,
                        width, grouped(clock.exchange).chars, width, grouped(clock.sync).chars, width,
                        grouped(clock.link + clock.host + clock.remote + clock.io_tiles).chars,
                        ipu_bytes_label(used_bytes).chars, percent,
                        used_bytes > program->target.tile_bytes ? " too full" : "");
    }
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
    ipu_text_append(text, "Throughput      %s%s batches/s on %s\n", is_bound ? "at least " : "",
                    rounded(report->batches_per_second).chars, target);
    ipu_text_append(text, "Simulated time  %s", is_bound ? "at most " : "");
    append_duration(text, report->seconds);
    ipu_text_append(text, " on %s (%s cycles for %s batch%s)\n", target, grouped(report->cycles).chars,
                    grouped(report->batches).chars, plural(report->batches, "es"));
}

static void append_unmodelled(const ipu_costs *costs, ipu_text *text) {
    for (size_t i = 0; i < costs->unmodelled_count; i++)
        ipu_text_append(text, "%s%s%s", i ? ", " : "They leave out these settings: ", costs->unmodelled[i],
                        i + 1 == costs->unmodelled_count ? ".\n" : "");
}

void ipu_report_summary(const ipu_report *report, ipu_text *text) {
    const ipu_target *target = &report->program->target;
    if (!report->costs->is_modelled) {
        ipu_text_append(text, "Device %s: this computer stands in for ", report->costs->device);
        append_ipus(report, text);
        ipu_text_append(
            text, ".\nIt counts no cycles and has no tile memory limit: use the device sim for those.\n");
        return;
    }
    ipu_text_append(text, "Target %s (%s tile%s at %.4g GHz): ", target->name, grouped(target->tiles).chars,
                    plural(target->tiles, "s"), (double)target->clock_hz / 1e9);
    append_ipus(report, text);
    ipu_text_append(text, "\nThese figures are modelled, not measured on hardware.\n");
    append_unmodelled(report->costs, text);
    ipu_text_append(text, "\n");
    append_table(report, text);
    ipu_text_append(text, "\n%s",
                    report->fits ? "" : "The program does not fit, so hardware would refuse it.\n");
    append_speed(report, text);
}
