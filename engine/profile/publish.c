/* Writing the pages and traces of a folder's profiles, and their index. */
#include "engine/profile/report.h"
#include "engine/profile/views.h"
#include "engine/profile/wording.h"

#include <ipusim/profiles.h>
#include <string.h>
#include <sys/stat.h>

typedef struct publisher {
    ipu_arena arena;
    ipu_found found;
    ipu_text printed;
} publisher;

static const char *path_of(publisher *p, const char *folder, const char *name) {
    const char *path =
        ipu_arena_format(&p->arena, "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name);
    return path ? path : "";
}

static bool may_replace(const char *path, const char *start) {
    struct stat info;
    if (stat(path, &info) != 0 || info.st_size == 0)
        return true;
    FILE *file = S_ISREG(info.st_mode) ? fopen(path, "r") : NULL;
    if (!file)
        return false;
    while (*start && fgetc(file) == *start)
        start++;
    fclose(file);
    return !*start;
}

/* Releases `text`. */
static ipu_status *write_file(publisher *p, const char *folder, const char *name, const char *start,
                              ipu_text *text) {
    const char *path = path_of(p, folder, name);
    ipu_status *status;
    if (text->failed || p->arena.failed)
        status = ipu_no_memory();
    else if (!may_replace(path, start))
        status =
            ipu_error(IPU_IO, "'%s' was not written by ipusim, so it is not replaced: move it away", path);
    else
        status = ipu_replace_file(folder, name, text->chars, text->length);
    ipu_text_release(text);
    return status;
}

static void write_views(publisher *p, ipu_saved *saved, const char *folder) {
    ipu_text page = {0};
    ipu_text trace = {0};
    ipu_append_page(saved, folder, &page);
    ipu_append_trace(saved, &trace);
    if (!saved->failure)
        ipu_saved_fail(saved, write_file(p, folder, "report.html", IPU_HTML_START, &page));
    if (!saved->failure)
        ipu_saved_fail(saved, write_file(p, folder, "trace.json", IPU_TRACE_START, &trace));
    ipu_text_release(&page);
    ipu_text_release(&trace);
}

static ipu_status *publish_one(publisher *p, ipu_index_entry *entry) {
    const char *folder = entry->found.folder;
    bool is_alone = p->found.profiles.count == 1;
    ipu_saved saved;
    if (ipu_saved_open(entry->found.file, &saved)) {
        *entry = (ipu_index_entry){.found = entry->found,
                                   .is_modelled = saved.is_modelled,
                                   .fits = saved.max_tile_bytes <= saved.tile_bytes,
                                   .ipus = json_integer_value(json_object_get(saved.facts, "ipus")),
                                   .cycles = saved.cycles,
                                   .max_tile_bytes = saved.max_tile_bytes,
                                   .seconds =
                                       saved.is_modelled ? (double)saved.cycles / (double)saved.clock_hz : 0};
        if (is_alone)
            ipu_append_digest(&saved, &p->printed);
        write_views(p, &saved, folder);
    }
    if (is_alone && !saved.failure)
        ipu_text_append(&p->printed, "\nPage   %s\nTrace  %s (Perfetto opens it)\n",
                        path_of(p, folder, "report.html"), path_of(p, folder, "trace.json"));
    return ipu_saved_close(&saved);
}

static ipu_status *publish_index(publisher *p, const ipu_index_entry *entries) {
    size_t count = p->found.profiles.count;
    if (count > 1)
        ipu_append_index_lines(count, entries, &p->printed);
    ipu_text page = {0};
    ipu_append_index_page(count, entries, p->found.root, &page);
    IPU_TRY(write_file(p, p->found.root, "index.html", IPU_HTML_START, &page));
    ipu_text_append(&p->printed, "%sIndex  %s\n", count > 1 ? "\n" : "",
                    path_of(p, p->found.root, "index.html"));
    return NULL;
}

static ipu_status *first_of(ipu_status *first, ipu_status *second) {
    if (!first)
        return second;
    ipu_status_free(second);
    return first;
}

static ipu_status *publish(publisher *p, const char *path) {
    IPU_TRY(ipu_find_profiles(&p->arena, path, &p->found));
    size_t count = p->found.profiles.count;
    ipu_index_entry *entries = IPU_NEW(&p->arena, ipu_index_entry, count);
    if (!entries)
        return ipu_no_memory();
    ipu_status *status = NULL;
    for (size_t i = 0; i < count; i++) {
        entries[i].found = p->found.profiles.items[i];
        ipu_status *failure = publish_one(p, &entries[i]);
        entries[i].failure = failure ? ipu_arena_string(&p->arena, ipu_status_message(failure)) : NULL;
        status = first_of(status, failure);
    }
    return *entries[count - 1].found.name ? first_of(status, publish_index(p, entries)) : status;
}

ipu_status *ipu_profiles_report(const char *path, FILE *file) {
    publisher p = {0};
    ipu_status *status = publish(&p, path);
    status = first_of(status, p.arena.failed ? ipu_no_memory() : ipu_print_text(&p.printed, file));
    ipu_text_release(&p.printed);
    ipu_arena_release(&p.arena);
    return status;
}
