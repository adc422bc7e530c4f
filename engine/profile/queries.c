/* Queries that the digest and the page share. */
#include "engine/profile/views.h"

/* What rows share, and what their group is called. */
static const struct {
    const char *key, *name;
} groupings[] = {
    [IPU_BY_LAYER] = {"coalesce(nullif(layer, ''), kind || coalesce(place, ''))", "title"},
    [IPU_BY_LINE] = {"coalesce(place, CASE WHEN kind LIKE '(%)' THEN kind END)",
                     "coalesce(source, CASE WHEN kind LIKE '(%)' THEN kind END, '(no source line)')"},
    [IPU_BY_KIND] = {"kind", "kind"},
    [IPU_BY_OP] = {"id", "title"},
};

json_t *ipu_saved_groups(ipu_saved *saved, ipu_group_by grouping, int most) {
    return ipu_saved_rows(
        saved,
        "WITH groups AS ("
        " SELECT %s AS name, group_concat(DISTINCT kind) AS kinds,"
        "  min(place) || CASE WHEN min(place) < max(place) THEN ' and others' ELSE '' END AS places,"
        "  group_concat(DISTINCT ipu) AS ipus, sum(cycles) AS cycles, sum(compute_cycles) AS compute,"
        "  sum(exchange_cycles) AS exchange, sum(sync_cycles) AS sync,"
        "  sum(link_cycles + host_cycles + remote_cycles + io_tiles_cycles) AS transfers, sum(flops) AS "
        "flops,"
        "  sum(ideal_cycles) AS ideal, sum(always_live_bytes) AS lasting, sum(peak_bytes) AS peak,"
        "  max(largest_bytes) AS largest"
        " FROM costs JOIN named ON op = id GROUP BY %s),"
        "ranked AS (SELECT *, row_number() OVER (ORDER BY cycles DESC, lasting DESC, name) AS n FROM groups)"
        "SELECT * FROM (SELECT name, kinds, places, ipus, cycles, compute, exchange, sync, transfers, flops,"
        "  ideal, lasting, peak, largest FROM ranked WHERE n <= %d ORDER BY n)"
        "UNION ALL SELECT '(' || count(*) || ' more)', NULL, NULL, NULL, sum(cycles), sum(compute),"
        "  sum(exchange), sum(sync), sum(transfers), sum(flops), sum(ideal), sum(lasting), sum(peak),"
        "  max(largest) FROM ranked WHERE n > %d GROUP BY n > 0",
        groupings[grouping].name, groupings[grouping].key, most, most);
}

const char ipu_tensors_at_peaks[] =
    "SELECT *, row_number() OVER (PARTITION BY ipu, tile ORDER BY bytes DESC, id) AS n FROM ("
    " SELECT id, p.ipu, tile, name, category, op, tile_bytes * CASE WHEN tile IS NULL THEN tile_count ELSE 1 "
    "END AS bytes"
    " FROM peaks p JOIN buffers ON buffer = id)";
