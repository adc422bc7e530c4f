/* A profile as one HTML file: the parts in page/, and the data that their script draws. Each list has a
 * limit, so that the size of the file does too. */
#include "base/arithmetic.h"
#include "engine/profile/page_parts.inc"
#include "engine/profile/views.h"

enum {
    MOST_TILES = 24000,
    MOST_GROUPS = 2000,
    MOST_TENSORS = 40, /* at one peak */
    MOST_TENSOR_ROWS = 4000,
    MOST_LABELS = 12000
};

void ipu_append_html_head(ipu_text *text, const char *title) {
    ipu_text_append(
        text, IPU_HTML_START
        "<meta name=\"viewport\" content=\"width=device-width\">\n"
        "<meta http-equiv=\"Content-Security-Policy\""
        " content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
        "<title>");
    ipu_append_html_text(text, title);
    ipu_text_append(text, "</title>\n<style>\n%s</style>\n<h1>", (const char *)page_css);
    ipu_append_html_text(text, title);
    ipu_text_append(text, "</h1>\n");
}

static void append_member(ipu_text *text, const char *key, const json_t *value) {
    ipu_text_append(text, ",\n\"%s\":", key);
    ipu_append_json(text, value);
}

/* On many IPUs, each few tiles are shown by the fullest of them. */
static void append_memory(ipu_saved *saved, ipu_text *text) {
    json_t *counts = json_array_get(ipu_saved_rows(saved, "SELECT count(*), max(ipu) + 1 FROM tiles"), 0);
    long long stride = ipu_ceil_div(ipu_cell_int(counts, 0), MOST_TILES);
    long long tensors = ipu_min64(MOST_TENSORS, MOST_TENSOR_ROWS / 2 / ipu_max64(ipu_cell_int(counts, 1), 1));
    append_member(
        text, "tiles",
        ipu_saved_rows(saved,
                       "SELECT ipu, tile, max(arena_bytes + code_bytes), code_bytes, variable_bytes,"
                       " always_live_bytes - variable_bytes, peak_live_bytes - always_live_bytes,"
                       " arena_bytes - peak_live_bytes FROM tiles GROUP BY ipu, tile / %lld ORDER BY 1, 2",
                       stride));
    append_member(
        text, "liveness",
        ipu_saved_rows(saved, "SELECT ipu, tile, position, op, live_bytes FROM liveness ORDER BY rowid"));
    append_member(
        text, "peaks",
        ipu_saved_rows(saved,
                       "SELECT ipu, tile, CASE WHEN n <= %lld THEN name ELSE '(' || count(*) || ' more)' END,"
                       " category, sum(bytes), CASE WHEN n <= %lld THEN op END FROM (%s)"
                       " GROUP BY ipu, tile, min(n, %lld + 1), category ORDER BY ipu, tile, min(n)",
                       tensors, tensors, ipu_tensors_at_peaks, tensors));
}

static void append_cycles(ipu_saved *saved, ipu_text *text) {
    static const char *const keys[] = {
        [IPU_BY_LAYER] = "byLayer", [IPU_BY_LINE] = "byLine", [IPU_BY_KIND] = "byKind", [IPU_BY_OP] = "byOp"};
    for (size_t i = 0; i < IPU_COUNT(keys); i++)
        append_member(text, keys[i], ipu_saved_groups(saved, (ipu_group_by)i, MOST_GROUPS));
    append_member(
        text, "timeline",
        ipu_saved_rows(saved, "SELECT ipu, on_io_tiles, activity, start, cycles, compute_cycles, op, stage,"
                              " is_merged FROM timeline ORDER BY ipu, on_io_tiles, start"));
    append_member(text, "labels",
                  ipu_saved_rows(saved,
                                 "SELECT id, label FROM costs JOIN named ON op = id GROUP BY id"
                                 " ORDER BY sum(cycles) DESC, id LIMIT %d",
                                 MOST_LABELS));
}

void ipu_append_page(ipu_saved *saved, const char *title, ipu_text *text) {
    ipu_append_html_head(text, title);
    if (!saved->is_modelled) {
        ipu_text_append(
            text, "<p>The device that ran this counts no cycles and has no tiles. Use the device sim.</p>\n");
        return;
    }
    ipu_text_append(text, "%s<script id=\"data\" type=\"application/json\">\n", (const char *)page_html);
    ipu_text_append(text, "{\"cycles\":%lld,\"clockHz\":%lld,\"isEstimated\":%s", (long long)saved->cycles,
                    (long long)saved->clock_hz, saved->is_estimated ? "true" : "false");
    json_t *facts = json_copy(saved->facts);
    text->failed |= !facts;
    json_object_del(facts, "memory");
    json_object_del(facts, "ipu_cycles");
    append_member(text, "facts", facts);
    json_decref(facts);
    append_memory(saved, text);
    append_cycles(saved, text);
    ipu_text_append(text, "}\n</script>\n<script>\n%s</script>\n", (const char *)page_js);
}
