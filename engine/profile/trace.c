/* The timeline in the Trace Event Format, which Perfetto opens. An IPU is a process. */
#include "base/arithmetic.h"
#include "engine/profile/views.h"

#include <math.h>

enum {
    IPU,
    TRACK,
    START,
    END,
    NAME,
    ACTIVITY,
    COMPUTE_CYCLES,
    STAGE,
    SOURCE
};

enum {
    STAGE_TRACK = 2 /* after those of the two sets of tiles */
};

static const char query[] =
    "SELECT ipu, on_io_tiles, start, start + cycles,"
    " coalesce(title || CASE WHEN is_merged THEN ' and others' ELSE '' END, CASE activity"
    "  WHEN 'wait' THEN '(waiting)' WHEN 'link' THEN '(copies between IPUs)' ELSE '(not traced)' END),"
    " activity, compute_cycles, stage, label FROM timeline LEFT JOIN named ON op = id ORDER BY 1, 2, 3";

/* A damaged file can hold any number, and these are added and subtracted. */
static int64_t count_in(const json_t *row, size_t column) {
    return ipu_min64(ipu_max64(ipu_cell_int(row, column), 0), INT64_MAX - 1);
}

static long long nanoseconds(const ipu_saved *saved, int64_t cycles) {
    return llround(fmin(fmax((double)cycles * 1e9 / (double)saved->clock_hz, 0), 0x1p62));
}

/* It leaves the event open. Both ends are rounded, and not the length, so that neighbours never overlap. */
static void begin_event(const ipu_saved *saved, const json_t *first, const json_t *last, int64_t track,
                        ipu_text *text) {
    long long start = nanoseconds(saved, count_in(first, START));
    long long length = nanoseconds(saved, count_in(last, END)) - start;
    ipu_text_append(text, ",\n{\"ph\":\"X\",\"pid\":%lld,\"tid\":%lld,\"ts\":%lld.%03lld,\"dur\":%lld.%03lld",
                    (long long)count_in(first, IPU) + 1, (long long)track + 1, start / 1000, start % 1000,
                    length / 1000, length % 1000);
}

static void append_event(const ipu_saved *saved, const json_t *row, ipu_text *text) {
    begin_event(saved, row, row, count_in(row, TRACK), text);
    ipu_text_append(text, ",\"name\":");
    ipu_append_json(text, json_array_get(row, NAME));
    ipu_text_append(text, ",\"cat\":");
    ipu_append_json(text, json_array_get(row, ACTIVITY));
    ipu_text_append(text, ",\"args\":{\"cycles\":%lld,\"compute_cycles\":%lld",
                    (long long)(count_in(row, END) - count_in(row, START)),
                    (long long)count_in(row, COMPUTE_CYCLES));
    if (!ipu_cell_is_null(row, SOURCE)) {
        ipu_text_append(text, ",\"op\":");
        ipu_append_json(text, json_array_get(row, SOURCE));
    }
    ipu_text_append(text, "}}");
}

static void name_track(const json_t *row, int64_t track, ipu_text *text) {
    const char *name = track == STAGE_TRACK ? "Pipeline stages" : track ? "I/O tiles" : "Tiles";
    ipu_text_append(
        text,
        ",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%lld,\"tid\":%lld,\"args\":{\"name\":\"%s\"}}",
        (long long)count_in(row, IPU) + 1, (long long)track + 1, name);
}

static bool agree(const json_t *row, const json_t *other, size_t column) {
    return json_equal(json_array_get(row, column), json_array_get(other, column));
}

static void append_stages(const ipu_saved *saved, const json_t *rows, ipu_text *text) {
    const json_t *named = NULL;
    for (size_t i = 0, last = 0; i < json_array_size(rows); i = ++last) {
        const json_t *first = json_array_get(rows, i);
        if (ipu_cell_is_null(first, STAGE) || count_in(first, TRACK))
            continue;
        for (const json_t *next; (next = json_array_get(rows, last + 1)) && agree(first, next, IPU) &&
                                 agree(first, next, TRACK) && agree(first, next, STAGE);)
            last++;
        if (!agree(first, named, IPU))
            name_track(first, STAGE_TRACK, text);
        named = first;
        begin_event(saved, first, json_array_get(rows, last), STAGE_TRACK, text);
        ipu_text_append(text, ",\"name\":\"Stage %lld\",\"cat\":\"stage\"}",
                        (long long)count_in(first, STAGE));
    }
}

static void append_events(ipu_saved *saved, ipu_text *text) {
    const json_t *rows = ipu_saved_rows(saved, "%s", query);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const json_t *before = i ? json_array_get(rows, i - 1) : NULL;
        long long ipu = count_in(row, IPU);
        if (!agree(row, before, IPU))
            ipu_text_append(
                text,
                "%s\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%lld,\"args\":{\"name\":\"IPU %lld\"}}",
                i ? "," : "", ipu + 1, ipu);
        if (!agree(row, before, IPU) || !agree(row, before, TRACK))
            name_track(row, count_in(row, TRACK), text);
        append_event(saved, row, text);
    }
    if (json_integer_value(json_object_get(saved->facts, "pipeline_stages")) > 1)
        append_stages(saved, rows, text);
}

void ipu_append_trace(ipu_saved *saved, ipu_text *text) {
    ipu_text_append(text, IPU_TRACE_START
                    ", \"format_version\": 1, \"times\": \"modelled, not measured on hardware\"},\n"
                    "\"displayTimeUnit\": \"ns\", \"traceEvents\": [");
    if (saved->is_modelled)
        append_events(saved, text);
    ipu_text_append(text, "\n]}\n");
}
