/* Seeds for random ops. Each IPU and stage advances a copy of one seed once for each micro-batch, so that an
 * op's numbers do not depend on where or when it runs. */
#include "engine/ops/composites.h"
#include "engine/schedule/scheduler.h"

#include <string.h>

static ipu_value *derive(ipu_graph *g, ipu_value *seed, ipu_value *number) {
    return ipu_emit(g, ipu_op_find("random_seed"), IPU_INPUTS(seed, number), IPU_NO_ATTRS);
}

static ipu_value *derive_by(ipu_graph *g, ipu_value *seed, int64_t number) {
    return derive(g, seed, ipu_splat(g, &(ipu_type){.dtype = IPU_UINT32}, (double)number));
}

/* This replica's seed for this micro-batch. It is kept in the copy's `whole`, which nothing else reads. */
static ipu_value *current_seed(ipu_scheduler *s, const ipu_site *site) {
    const char *name = ipu_arena_format(&s->scratch, "RandomSeed___%d_%d", site->ipu, ipu_turn_of(s, site));
    ipu_kept *kept = name ? ipu_map_get(&s->schedule->kept_by_name, name, strlen(name)) : NULL;
    if (kept)
        return kept->whole;
    kept = ipu_keep(
        s,
        (ipu_kept_spec){.name = name, .type = {IPU_UINT32, 1, {2}}, .ipu = site->ipu, .role = IPU_ROLE_SEED});
    if (!kept)
        return NULL;
    memcpy(kept->info.data, (uint32_t[]){(uint32_t)(s->options->seed >> 32), (uint32_t)s->options->seed},
           2 * sizeof(uint32_t));
    ipu_value *seed = ipu_kept_read(s, kept);
    ipu_value *own = derive(s->g, derive_by(s->g, seed, 1), ipu_replica_index(s->g));
    ipu_kept_write(s, kept, derive_by(s->g, seed, 0));
    return kept->whole = own;
}

ipu_value *ipu_seed_for(ipu_scheduler *s, const ipu_node *node) {
    return derive_by(s->g, current_seed(s, &node->site), ipu_node_int(node, "number", 0));
}
