/* What `ipusim report` prints of one profile: its summary, its dearest layers and its fullest tile. */
#include "base/arithmetic.h"
#include "engine/profile/views.h"
#include "engine/profile/wording.h"

#include <string.h>

enum {
    MOST_GROUPS = 10,
    MOST_TENSORS = 5
};

static void append_groups(ipu_saved *saved, ipu_group_by grouping, const char *noun, ipu_text *text) {
    json_t *rows = ipu_saved_groups(saved, grouping, MOST_GROUPS);
    double total = 0;
    int width = (int)strlen("Cycles");
    size_t i;
    json_t *row;
    json_array_foreach(rows, i, row) {
        total += ipu_cell_real(row, IPU_GROUP_CYCLES);
        width =
            (int)ipu_max64(width, (int64_t)strlen(ipu_grouped(ipu_cell_int(row, IPU_GROUP_CYCLES)).chars));
    }
    ipu_text_append(text, "\n %*s  Share  Utilisation  Always live  %s\n", width, "Cycles", noun);
    json_array_foreach(rows, i, row) {
        double cycles = ipu_cell_real(row, IPU_GROUP_CYCLES);
        double ideal = ipu_cell_real(row, IPU_GROUP_IDEAL_CYCLES);
        int64_t bytes = ipu_cell_int(row, IPU_GROUP_ALWAYS_LIVE);
        ipu_text_append(text, " %*s %5.1f%%  ", width, ipu_grouped(ipu_cell_int(row, IPU_GROUP_CYCLES)).chars,
                        total > 0 ? 100 * cycles / total : 0);
        if (ideal > 0 && cycles > 0)
            ipu_text_append(text, "%10.1f%%", 100 * ideal / cycles);
        else
            ipu_text_append(text, "%11s", "");
        ipu_text_append(text, "  %11s  %s\n", bytes ? ipu_bytes_label(bytes).chars : "",
                        ipu_as_printable(&saved->arena, ipu_cell_text(row, IPU_GROUP_NAME)));
    }
}

static void append_fullest_tile(ipu_saved *saved, ipu_text *text) {
    static const char *const parts[] = {"code", "variables", "constants", "temporaries", "gaps"};
    json_t *tile = json_array_get(
        ipu_saved_rows(saved,
                       "SELECT ipu, tile, code_bytes, variable_bytes, always_live_bytes - variable_bytes,"
                       " peak_live_bytes - always_live_bytes, arena_bytes - peak_live_bytes"
                       " FROM tiles ORDER BY arena_bytes + code_bytes DESC, ipu, tile LIMIT 1"),
        0);
    long long ipu = ipu_cell_int(tile, 0);
    ipu_text_append(text, "\nThe fullest tile is tile %lld of IPU %lld, with %s:\n ",
                    (long long)ipu_cell_int(tile, 1), ipu, ipu_bytes_label(saved->max_tile_bytes).chars);
    for (size_t i = 0; i < IPU_COUNT(parts); i++)
        ipu_text_append(text, "%s %s%s", parts[i], ipu_bytes_label(ipu_cell_int(tile, 2 + i)).chars,
                        i + 1 < IPU_COUNT(parts) ? ", " : "\n");
    json_t *rows = ipu_saved_rows(
        saved,
        "SELECT name, category, bytes FROM (%s) WHERE ipu = %lld AND tile NOT NULL AND n <= %d ORDER BY n",
        ipu_tensors_at_peaks, ipu, MOST_TENSORS);
    size_t i;
    json_t *row;
    json_array_foreach(rows, i, row) {
        ipu_text_append(text, " %11s  %-9s  %s\n", ipu_bytes_label(ipu_cell_int(row, 2)).chars,
                        ipu_cell_text(row, 1), ipu_as_printable(&saved->arena, ipu_cell_text(row, 0)));
    }
}

void ipu_append_digest(ipu_saved *saved, ipu_text *text) {
    ipu_text_append(text, "%s", saved->text);
    if (!saved->is_modelled)
        return;
    ipu_text_append(text, "\nWhere the cycles %s, added up over the IPUs of a replica:",
                    saved->is_estimated ? "of a run would go" : "go");
    append_groups(saved, IPU_BY_LAYER, "Layer", text);
    if (json_array_size(
            ipu_saved_rows(saved, "SELECT 1 FROM named WHERE file NOT NULL AND layer NOT NULL LIMIT 1")))
        append_groups(saved, IPU_BY_LINE, "Source line", text);
    append_fullest_tile(saved, text);
}
