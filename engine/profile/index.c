/* The list of a folder's profiles, as a page and as lines. */
#include "engine/profile/views.h"
#include "engine/profile/wording.h"

#include <string.h>

static const char *name_of(const ipu_index_entry *entry) {
    return *entry->found.name ? entry->found.name : ".";
}

/* NULL if there is nothing to say. */
static const char *remark_on(const ipu_index_entry *entry) {
    if (entry->failure)
        return entry->failure;
    if (!entry->is_modelled)
        return "its device counts no cycles";
    return entry->fits ? NULL : "does not fit";
}

static void append_link(const ipu_index_entry *entry, ipu_text *text) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-";
    ipu_text_append(text, "<a href=\"");
    for (const char *c = name_of(entry); *c; c++)
        ipu_text_append(text, strchr(plain, *c) ? "%c" : "%%%02X", (unsigned char)*c);
    ipu_text_append(text, "/report.html\">");
}

void ipu_append_index_page(size_t count, const ipu_index_entry *entries, const char *title, ipu_text *text) {
    ipu_append_html_head(text, title);
    ipu_text_append(
        text,
        "<p class=\"note\">These figures are modelled, not measured on hardware.</p>\n<section><table>\n"
        "<tr><th class=\"text\">Profile<th>IPUs<th>Cycles<th>Simulated time<th>Fullest tile<th>\n");
    for (const ipu_index_entry *e = entries; e < entries + count; e++) {
        ipu_text_append(text, "<tr><td class=\"text whole\">");
        if (!e->failure)
            append_link(e, text);
        ipu_append_html_text(text, name_of(e));
        ipu_text_append(text, "%s", e->failure ? "" : "</a>");
        if (e->is_modelled)
            ipu_text_append(text, "<td>%s<td>%s<td>%s<td>%s", ipu_grouped(e->ipus).chars,
                            ipu_grouped(e->cycles).chars, ipu_duration_label(e->seconds).chars,
                            ipu_bytes_label(e->max_tile_bytes).chars);
        else
            ipu_text_append(text, "<td><td><td><td>");
        ipu_text_append(text, "<td class=\"text whole bad\">");
        ipu_append_html_text(text, remark_on(e) ? remark_on(e) : "");
        ipu_text_append(text, "\n");
    }
    ipu_text_append(text, "</table></section>\n");
}

void ipu_append_index_lines(size_t count, const ipu_index_entry *entries, ipu_text *text) {
    ipu_arena scratch = {0};
    ipu_text_append(text, "These figures are modelled, not measured on hardware.\n\n"
                          "IPUs           Cycles  Simulated time  Fullest tile  Profile\n");
    for (const ipu_index_entry *e = entries; e < entries + count; e++) {
        if (e->is_modelled)
            ipu_text_append(text, "%4lld  %15s  %14s  %12s", (long long)e->ipus, ipu_grouped(e->cycles).chars,
                            ipu_duration_label(e->seconds).chars, ipu_bytes_label(e->max_tile_bytes).chars);
        else
            ipu_text_append(text, "%51s", "");
        const char *remark = e->failure ? "failed" : remark_on(e);
        ipu_text_append(text, "  %s%s%s\n", ipu_as_printable(&scratch, name_of(e)), remark ? ": " : "",
                        remark ? remark : "");
    }
    text->failed |= scratch.failed;
    ipu_arena_release(&scratch);
}
