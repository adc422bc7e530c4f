/* Comparing saved profiles. */
#include "base/arithmetic.h"
#include "base/map.h"
#include "engine/profile/saved.h"
#include "engine/profile/wording.h"

#include <ipusim/profiles.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    KEY,
    TITLE,
    CYCLES,
    ALWAYS_LIVE,
    LARGEST,
    FLOPS
};

/* An edit moves lines, so an op with no name is known by its place among those of its kind in its file. */
static const char layers_query[] =
    "SELECT key, title, sum(cycles), sum(always_live_bytes), max(largest_bytes), sum(flops) FROM costs JOIN ("
    " SELECT id, title, CASE WHEN layer <> '' THEN 'layer ' || layer ELSE 'op ' || kind || coalesce(base, "
    "'') ||"
    "  dense_rank() OVER (PARTITION BY kind, base, layer <> '' ORDER BY line) END AS key FROM named"
    ") ON op = id GROUP BY key";

/* One of them is NULL for a layer that was added or removed. */
typedef struct change {
    const json_t *before, *after;
} change;

typedef IPU_VECTOR(change) change_list;

static double growth(const change *c, size_t column) {
    return ipu_cell_real(c->after, column) - ipu_cell_real(c->before, column);
}

static const char *text_of(const change *c, size_t column) {
    return ipu_cell_text(c->after ? c->after : c->before, column);
}

static int by_size(const void *a, const void *b) {
    for (size_t column = CYCLES; column <= LARGEST; column++)
        if (fabs(growth(a, column)) != fabs(growth(b, column)))
            return fabs(growth(a, column)) > fabs(growth(b, column)) ? -1 : 1;
    return strcmp(text_of(a, KEY), text_of(b, KEY));
}

static void note(ipu_arena *arena, change_list *changes, change c) {
    bool differs = false;
    for (size_t column = CYCLES; column <= FLOPS; column++)
        differs |= growth(&c, column) != 0;
    if (differs)
        (void)IPU_PUSH(arena, *changes, c);
}

static change_list find_changes(ipu_saved *before, ipu_saved *after) {
    ipu_arena *arena = &after->arena;
    json_t *old_rows = ipu_saved_rows(before, "%s", layers_query);
    json_t *new_rows = ipu_saved_rows(after, "%s", layers_query);
    ipu_map unmatched = {0};
    change_list changes = {0};
    size_t i;
    json_t *row;
    json_array_foreach(old_rows, i, row) {
        ipu_map_put(arena, &unmatched, ipu_cell_text(row, KEY), strlen(ipu_cell_text(row, KEY)), row);
    }
    json_array_foreach(new_rows, i, row) {
        const char *key = ipu_cell_text(row, KEY);
        note(arena, &changes, (change){ipu_map_get(&unmatched, key, strlen(key)), row});
        ipu_map_put(arena, &unmatched, key, strlen(key), NULL);
    }
    json_array_foreach(old_rows, i, row) {
        if (ipu_map_get(&unmatched, ipu_cell_text(row, KEY), strlen(ipu_cell_text(row, KEY))))
            note(arena, &changes, (change){row, NULL});
    }
    if (changes.count)
        qsort(changes.items, changes.count, sizeof *changes.items, by_size);
    return changes;
}

/* "+1.5 KiB", or nothing if they are the same. */
static ipu_label change_label(int64_t before, int64_t after, ipu_label (*spell)(int64_t)) {
    ipu_label label = {""};
    int64_t size;
    if (before != after && !__builtin_sub_overflow(ipu_max64(before, after), ipu_min64(before, after), &size))
        snprintf(label.chars, sizeof label.chars, "%c%.40s", after > before ? '+' : '-', spell(size).chars);
    return label;
}

static void append_total(ipu_text *text, const char *name, int64_t before, int64_t after,
                         ipu_label (*spell)(int64_t)) {
    ipu_text_append(text, "%-13s %15s %15s", name, spell(before).chars, spell(after).chars);
    if (before != after)
        ipu_text_append(text, " %15s", change_label(before, after, spell).chars);
    if (before != after && before > 0)
        ipu_text_append(text, " (%+.1f%%)", 100 * ((double)after - (double)before) / (double)before);
    ipu_text_append(text, "\n");
}

static ipu_label nanoseconds_label(int64_t nanoseconds) {
    return ipu_duration_label((double)nanoseconds / 1e9);
}

static int64_t nanoseconds_of(const ipu_saved *saved) {
    return llround(fmin((double)saved->cycles * 1e9 / (double)saved->clock_hz, 0x1p62));
}

static void append_totals(ipu_saved *before, ipu_saved *after, ipu_text *text) {
    static const char *const settings[][2] = {
        {"tiles", "Tiles"}, {"ipus", "IPUs"}, {"replicas", "Replicas"}, {"iterations", "Iterations"}};
    ipu_text_append(text, "%-13s %15s %15s %15s\n", "", "Before", "After", "Change");
    const char *old_target = json_string_value(json_object_get(before->facts, "target"));
    const char *new_target = json_string_value(json_object_get(after->facts, "target"));
    if (old_target && new_target && strcmp(old_target, new_target) != 0)
        ipu_text_append(text, "%-13s %15s %15s\n", "Target", ipu_as_printable(&after->arena, old_target),
                        ipu_as_printable(&after->arena, new_target));
    for (size_t i = 0; i < IPU_COUNT(settings); i++) {
        int64_t old_count = json_integer_value(json_object_get(before->facts, settings[i][0]));
        int64_t new_count = json_integer_value(json_object_get(after->facts, settings[i][0]));
        if (old_count != new_count)
            append_total(text, settings[i][1], old_count, new_count, ipu_grouped);
    }
    append_total(text, "Cycles", before->cycles, after->cycles, ipu_grouped);
    append_total(text, "Time", nanoseconds_of(before), nanoseconds_of(after), nanoseconds_label);
    append_total(text, "Fullest tile", before->max_tile_bytes, after->max_tile_bytes, ipu_bytes_label);
    append_total(text, "All tiles", before->total_bytes, after->total_bytes, ipu_bytes_label);
    if (after->max_tile_bytes > after->tile_bytes)
        ipu_text_append(text, "The second program does not fit.\n");
}

static ipu_label cell_change(const change *c, size_t column, ipu_label (*spell)(int64_t)) {
    return change_label(ipu_cell_int(c->before, column), ipu_cell_int(c->after, column), spell);
}

static void append_layers(ipu_arena *arena, const change_list *changes, ipu_text *text) {
    if (!changes->count) {
        ipu_text_append(text, "No layer changed.\n");
        return;
    }
    ipu_text_append(text,
                    "\nLayers that changed, over the IPUs of a replica:\n%14s %14s %14s %12s %12s  Layer\n",
                    "Cycles before", "After", "Change", "Always live", "Largest temp");
    for (const change *c = changes->items; c < changes->items + changes->count; c++)
        ipu_text_append(
            text, "%14s %14s %14s %12s %12s  %s%s\n",
            c->before ? ipu_grouped(ipu_cell_int(c->before, CYCLES)).chars : "",
            c->after ? ipu_grouped(ipu_cell_int(c->after, CYCLES)).chars : "",
            cell_change(c, CYCLES, ipu_grouped).chars, cell_change(c, ALWAYS_LIVE, ipu_bytes_label).chars,
            cell_change(c, LARGEST, ipu_bytes_label).chars, ipu_as_printable(arena, text_of(c, TITLE)),
            !c->before  ? " (added)"
            : !c->after ? " (removed)"
                        : "");
}

static bool have_same_totals(const ipu_saved *before, const ipu_saved *after) {
    return before->cycles == after->cycles && before->clock_hz == after->clock_hz &&
           before->max_tile_bytes == after->max_tile_bytes && before->total_bytes == after->total_bytes;
}

/* `name` is NULL unless this is one pair of many. Then it is brief where there is nothing to show. */
static void compare(ipu_saved *before, ipu_saved *after, const char *name, ipu_text *text) {
    if (!before->is_modelled || !after->is_modelled) {
        if (name)
            ipu_text_append(text, "%s: its device counts no cycles\n", name);
        else
            ipu_saved_fail(after, ipu_error(IPU_INVALID,
                                            "'%s' has no cycles or tiles to compare: use the device sim",
                                            before->is_modelled ? after->file : before->file));
        return;
    }
    change_list changes = find_changes(before, after);
    if (name && !changes.count && have_same_totals(before, after)) {
        ipu_text_append(text, "%s: the same\n", name);
        return;
    }
    if (name)
        ipu_text_append(text, "%s:\n", name);
    append_totals(before, after, text);
    append_layers(&after->arena, &changes, text);
    if (name)
        ipu_text_append(text, "\n");
}

static ipu_status *compare_files(const char *old_file, const char *new_file, const char *name,
                                 ipu_text *text) {
    ipu_saved before;
    ipu_saved after;
    bool has_before = ipu_saved_open(old_file, &before);
    if (ipu_saved_open(new_file, &after) && has_before)
        compare(&before, &after, name, text);
    ipu_saved_fail(&before, ipu_saved_close(&after));
    return ipu_saved_close(&before);
}

static ipu_status *compare_trees(ipu_arena *arena, const char *old_path, const char *new_path,
                                 ipu_text *text) {
    ipu_found before;
    ipu_found after;
    IPU_TRY(ipu_find_profiles(arena, old_path, &before));
    IPU_TRY(ipu_find_profiles(arena, new_path, &after));
    ipu_text_append(text, "These figures are modelled, not measured on hardware.\n\n");
    const ipu_found_profile *a = before.profiles.items;
    const ipu_found_profile *b = after.profiles.items;
    if (before.profiles.count == 1 && after.profiles.count == 1)
        return compare_files(a->file, b->file, NULL, text);
    const ipu_found_profile *a_end = a + before.profiles.count;
    const ipu_found_profile *b_end = b + after.profiles.count;
    while (a < a_end || b < b_end) {
        int order = a == a_end ? 1 : b == b_end ? -1 : strcmp(a->name, b->name);
        const char *name = order < 0 ? a->name : b->name;
        name = ipu_as_printable(arena, *name ? name : ".");
        if (order)
            ipu_text_append(text, "%s: only in %s\n", name, order < 0 ? old_path : new_path);
        else
            IPU_TRY(compare_files(a->file, b->file, name, text));
        a += order <= 0;
        b += order >= 0;
    }
    return NULL;
}

ipu_status *ipu_profiles_diff(const char *old_path, const char *new_path, FILE *file) {
    ipu_arena arena = {0};
    ipu_text text = {0};
    ipu_status *status = compare_trees(&arena, old_path, new_path, &text);
    if (!status)
        status = arena.failed ? ipu_no_memory() : ipu_print_text(&text, file);
    ipu_text_release(&text);
    ipu_arena_release(&arena);
    return status;
}
