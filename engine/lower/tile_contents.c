#include "engine/lower/tile_contents.h"

#include "engine/lower/sources.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_LINES = 6
};

typedef struct family {
    const char *first_name, *pattern;
    int64_t bytes, count;
    bool names_differ;
} family;

const char *ipu_name_with_line(ipu_arena *arena, const ipu_executable *executable, const ipu_buffer *buffer) {
    const ipu_origin *op = &executable->sources->ops.items[ipu_source_of_buffer(executable, buffer)->op];
    if (!op->file || strstr(buffer->name, " ("))
        return buffer->name;
    return ipu_arena_format(arena, "%s (%s:%d)", buffer->name, op->file, op->line);
}

/* Each number becomes a star, up to the source line that ends an op's label. */
static const char *pattern_of(ipu_arena *arena, const char *name) {
    char *pattern = IPU_NEW(arena, char, strlen(name) + 1);
    const char *source = strstr(name, " (");
    char *next = pattern;
    for (const char *c = name; pattern && *c; c++) {
        if (!isdigit((unsigned char)*c) || (source && c > source))
            *next++ = *c;
        else if (!isdigit((unsigned char)c[1]))
            *next++ = '*';
    }
    return pattern;
}

static int by_bytes(const void *first, const void *second) {
    const family *a = first;
    const family *b = second;
    return a->bytes != b->bytes ? (a->bytes < b->bytes) - (a->bytes > b->bytes)
                                : strcmp(a->pattern, b->pattern);
}

/* `families` has room for all the items. Returns how many there are. */
static size_t find_families(ipu_arena *scratch, size_t count, const ipu_memory_item *live, bool always_live,
                            family *families) {
    ipu_map by_pattern = {0};
    size_t found = 0;
    for (const ipu_memory_item *item = live; item < live + count; item++) {
        const char *pattern = item->always_live == always_live ? pattern_of(scratch, item->name) : NULL;
        if (!pattern)
            continue;
        family *f = ipu_map_get(&by_pattern, pattern, strlen(pattern));
        if (!f) {
            f = &families[found++];
            *f = (family){.first_name = item->name, .pattern = pattern};
            ipu_map_put(scratch, &by_pattern, pattern, strlen(pattern), f);
        }
        f->bytes += item->bytes;
        f->count++;
        f->names_differ |= strcmp(f->first_name, item->name) != 0;
    }
    qsort(families, found, sizeof *families, by_bytes);
    return found;
}

static int64_t append_section(ipu_text *text, const char *title, size_t count, const family *families) {
    int64_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += families[i].bytes;
    if (count)
        ipu_text_append(text, "\n%12" PRId64 " bytes  %s", bytes, title);
    for (const family *f = families; f < families + count && f < families + MOST_LINES; f++) {
        ipu_text_append(text, "\n%20s%10" PRId64 "  %s", "", f->bytes,
                        f->names_differ ? f->pattern : f->first_name);
        if (f->count > 1)
            ipu_text_append(text, ", %" PRId64 " tensors", f->count);
    }
    return bytes;
}

const char *ipu_describe_tile(ipu_arena *arena, size_t count, const ipu_memory_item *live,
                              int64_t arena_bytes) {
    ipu_arena scratch = {0};
    ipu_text text = {0};
    family *families = IPU_NEW(&scratch, family, count + 1);
    for (int always_live = 1; families && always_live >= 0; always_live--)
        arena_bytes -= append_section(&text, always_live ? "always live, led by" : "live at the peak, led by",
                                      find_families(&scratch, count, live, always_live, families), families);
    if (arena_bytes > 0)
        ipu_text_append(&text, "\n%12" PRId64 " bytes  gaps between tensors", arena_bytes);
    arena->failed |= scratch.failed || text.failed;
    const char *description = ipu_arena_string(arena, text.chars ? text.chars : "");
    ipu_text_release(&text);
    ipu_arena_release(&scratch);
    return description;
}
