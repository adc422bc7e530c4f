/* Moving an update's values between replicas, shards and IPUs. */
#include "engine/schedule/updater.h"

#include <string.h>

int ipu_replicas_sharing(const ipu_kept *kept) {
    return (int)((int64_t)kept->groups.replicas / kept->info.groups);
}

ipu_value *ipu_scatter_as(ipu_scheduler *s, const ipu_kept *kept, ipu_value *whole, ipu_operator reduction) {
    return kept->shards == 1 ? whole : ipu_reduce_scatter(s->g, whole, kept->shard_groups, reduction);
}

ipu_value *ipu_reduce_twins(ipu_scheduler *s, const ipu_kept *kept, ipu_value *part, ipu_operator reduction) {
    if (ipu_replicas_sharing(kept) == kept->shards)
        return part;
    int64_t numbers[IPU_MAX_IPUS];
    for (size_t r = 0; r < kept->groups.replicas; r++)
        numbers[r] = kept->pieces[r];
    return ipu_all_reduce(s->g, part, (ipu_groups){kept->groups.replicas, numbers}, reduction);
}

ipu_value *ipu_reshard(ipu_scheduler *s, ipu_value *part, const ipu_kept *from, const ipu_kept *to) {
    if (from->shards == to->shards &&
        memcmp(from->pieces, to->pieces, from->groups.replicas * sizeof *from->pieces) == 0)
        return part;
    ipu_value *whole = part;
    if (from->shards > 1) {
        ipu_value *parts = ipu_all_gather(s->g, part, from->shard_groups);
        int64_t padded = parts ? ipu_type_elems(&parts->type) : 0;
        whole = ipu_slice(s->g, ipu_reshape(s->g, parts, 1, &padded), 0, 0, ipu_type_elems(&from->type), 1);
        whole = ipu_reshape(s->g, whole, from->type.rank, from->type.dims);
    }
    return ipu_scatter_as(s, to, whole, IPU_OPERATOR_LOCAL);
}

ipu_value *ipu_squared_norm(const ipu_weight_update *u, ipu_value *part) {
    ipu_value *x = ipu_widen(u->g, part);
    if (!x)
        return NULL;
    ipu_value *sum = ipu_reduce(u->g, IPU_REDUCE_SUM, ipu_mul(u->g, x, x), (1U << x->type.rank) - 1, 1);
    sum = ipu_reshape(u->g, sum, 0, NULL);
    return u->layout->shards > 1 ? ipu_all_reduce(u->g, sum, u->layout->shard_groups, IPU_OPERATOR_ADD) : sum;
}

ipu_value *ipu_move_to(ipu_scheduler *s, ipu_value *x, int ipu) {
    return x && !x->is_static && x->ipu != ipu ? ipu_copy(s->g, x, ipu) : x;
}
