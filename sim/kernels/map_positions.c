/* Where a map's elements lie in the whole tensor. Random bits depend on that, and so not on the layout. */
#include "base/arithmetic.h"
#include "sim/kernels/map.h"

/* Makes the key depend on the low 31 bits of `word` too. */
static void mix(const ipu_map_positions *positions, uint32_t *key, uint64_t word) {
    const uint32_t counters[] = {(uint32_t)(2 * word), (uint32_t)(2 * word + 1)};
    positions->random_bits(key, &key[0], &key[1], counters, 2, 3);
}

const ipu_map_positions *ipu_map_positions_prepare(ipu_arena *arena, const ipu_map_spec *spec,
                                                   size_t *scratch_bytes) {
    const ipu_narrowing *narrowing = &spec->narrowing;
    ipu_map_positions positions = {.rank = spec->rank,
                                   .random_bits = ipu_best_loops()->number->random_bits,
                                   .key = {(uint32_t)(narrowing->seed >> 32), (uint32_t)narrowing->seed},
                                   .ignores_replica = narrowing->ignores_replica,
                                   .scratch_at = *scratch_bytes};
    for (int axis = spec->rank - 1; axis >= 0; axis--) {
        positions.cuts[axis] = spec->cuts[axis];
        positions.strides[axis] = spec->position_strides[axis];
        ipu_walk_add_outer(&positions.block, spec->cuts[axis].block, spec->position_strides[axis]);
    }
    mix(&positions, positions.key, narrowing->op);
    *scratch_bytes += sizeof(ipu_map_counters);
    return ipu_arena_copy(arena, &positions, 1, sizeof positions);
}

ipu_map_counters *ipu_map_counters_start(const ipu_map_positions *positions, const ipu_vertex *vertex,
                                         bool needs_key) {
    ipu_map_counters *counters = (void *)((char *)vertex->scratch + positions->scratch_at);
    counters->first_position = 0;
    for (int axis = 0; axis < positions->rank; axis++) {
        const ipu_cut *cut = &positions->cuts[axis];
        int64_t part = vertex->index / cut->slot_stride % ipu_ceil_div(cut->extent, cut->block);
        counters->first_position += part * cut->block * positions->strides[axis];
    }
    if (needs_key) {
        counters->key[0] = positions->key[0];
        counters->key[1] = positions->key[1];
        mix(positions, counters->key, positions->ignores_replica ? 0 : (uint64_t)vertex->replica);
        mix(positions, counters->key, vertex->execution);
    }
    return counters;
}

void ipu_map_counters_fill(const ipu_map_positions *positions, ipu_map_counters *counters, int64_t first,
                           int64_t count) {
    ipu_walk_offsets(&positions->block, first, count, counters->offsets);
    for (int64_t i = 0; i < count; i++)
        counters->positions[i] = (uint32_t)(counters->first_position + counters->offsets[i]);
}
