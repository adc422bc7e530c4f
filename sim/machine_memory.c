/* The host memory that stands for tiles and for streaming memory. */
#include "base/arithmetic.h"
#include "base/text.h"
#include "sim/machine_state.h"

#include <inttypes.h>
#include <string.h>

/* Where each tile starts in its IPU's mapping. */
typedef struct tile_map {
    int64_t *starts; /* at [ipu * tiles + tile] */
    int64_t *ipu_bytes;
    double *touched_bytes; /* for each IPU: too high where buffers share addresses */
} tile_map;

/* An odd number of cache lines, so that one offset on successive tiles falls in different cache sets. */
static int64_t tile_pitch_bytes(int64_t used_bytes) {
    if (!used_bytes)
        return 0;
    return (ipu_ceil_div(used_bytes + IPU_SPARE_BYTES, IPU_PAGES_ALIGN_BYTES) | 1) * IPU_PAGES_ALIGN_BYTES;
}

static double buffer_bytes(const ipu_buffer *buffer) {
    return (double)buffer->slot_count * (double)buffer->slot_bytes;
}

static void count_touched_bytes(const ipu_machine *machine, double *touched_bytes) {
    const ipu_program *program = machine->program;
    for (size_t b = 0; b < program->buffers.count; b++)
        touched_bytes[program->buffers.items[b]->ipu] += buffer_bytes(program->buffers.items[b]);
    for (size_t s = 0; s < program->steps.count; s++) {
        const ipu_step *step = program->steps.items[s];
        for (size_t i = 0; machine->plans[s].landings && i < step->operands.count; i++)
            if (step->operands.items[i].route) /* it lands in a workspace instead */
                touched_bytes[step->ipu] -= buffer_bytes(step->operands.items[i].buffer);
    }
}

static void place_tiles(const ipu_program *program, tile_map *map) {
    int64_t tiles = program->target.tiles;
    for (int ipu = 0; ipu < program->ipus; ipu++) {
        int64_t end = IPU_SPARE_BYTES;
        for (int64_t t = ipu * tiles; t < (ipu + 1) * tiles; t++) {
            map->starts[t] = end;
            end += tile_pitch_bytes(program->arena_bytes[t]);
        }
        map->ipu_bytes[ipu] = end + IPU_SPARE_BYTES;
    }
}

static ipu_status *map_arenas(const ipu_machine *machine, const tile_map *map, ipu_replica *replica) {
    for (int ipu = 0; ipu < machine->program->ipus; ipu++) {
        int64_t bytes = map->ipu_bytes[ipu];
        bool is_dense = 2 * map->touched_bytes[ipu] >= (double)bytes;
        if (!ipu_pages_map(&replica->arenas[ipu], (size_t)bytes, is_dense))
            return ipu_error(
                IPU_HOST_MEMORY,
                "this computer has no room for the %s that IPU %d uses: `ipusim estimate` needs none",
                ipu_bytes_label(bytes).chars, ipu);
        if (machine->strict)
            memset(replica->arenas[ipu].bytes, IPU_POISON, (size_t)bytes);
    }
    return NULL;
}

static ipu_status *resolve_slots(ipu_machine *machine, const tile_map *map, int replica,
                                 const ipu_buffer *buffer) {
    if (!buffer->offset_words)
        return NULL; /* no step uses it */
    char **slots = IPU_NEW(&machine->arena, char *, buffer->slot_count);
    if (!slots)
        return ipu_no_memory();
    const int64_t tiles = machine->program->target.tiles;
    const int64_t *starts = map->starts + buffer->ipu * tiles;
    char *arena = machine->replicas[replica].arenas[buffer->ipu].bytes;
    for (int64_t s = 0; s < buffer->slot_count; s++)
        slots[s] =
            arena + starts[ipu_buffer_tile(buffer, s)] + (int64_t)buffer->offset_words[s] * IPU_WORD_BYTES;
    machine->replicas[replica].slots[buffer->index] = slots;
    if (machine->strict && buffer->always_live)
        ipu_machine_fill(machine, replica, buffer, 0);
    return NULL;
}

static ipu_status *map_remote_buffer(const ipu_channel *buffer, ipu_pages *pages) {
    size_t bytes;
    if (__builtin_mul_overflow(buffer->items, buffer->item_bytes, &bytes) ||
        !ipu_pages_map(pages, bytes, false))
        return ipu_error(IPU_HOST_MEMORY,
                         "this computer has no room for remote buffer '%s': %" PRId64 " entries of %s",
                         buffer->name, buffer->items, ipu_bytes_label(buffer->item_bytes).chars);
    return NULL;
}

static ipu_status *map_replica(ipu_machine *machine, const tile_map *map, int index) {
    const ipu_program *program = machine->program;
    ipu_replica *replica = &machine->replicas[index];
    replica->slots = IPU_NEW(&machine->arena, char **, program->buffers.count);
    replica->arenas = IPU_NEW(&machine->arena, ipu_pages, program->ipus);
    replica->remote = IPU_NEW(&machine->arena, ipu_pages, program->remote_buffers.count);
    replica->attached = IPU_NEW(&machine->arena, ipu_pages, program->remote_buffers.count);
    replica->executions = IPU_NEW(&machine->arena, uint64_t, program->steps.count);
    replica->stream_cursors = IPU_NEW(&machine->arena, int64_t, program->streams.count);
    if (machine->arena.failed)
        return ipu_no_memory();
    IPU_TRY(map_arenas(machine, map, replica));
    for (size_t b = 0; b < program->buffers.count; b++)
        IPU_TRY(resolve_slots(machine, map, index, program->buffers.items[b]));
    for (size_t b = 0; b < program->remote_buffers.count; b++)
        IPU_TRY(map_remote_buffer(&program->remote_buffers.items[b], &replica->remote[b]));
    return NULL;
}

ipu_status *ipu_machine_map_memory(ipu_machine *machine) {
    const ipu_program *program = machine->program;
    tile_map map = {IPU_NEW(&machine->arena, int64_t, program->ipus * program->target.tiles),
                    IPU_NEW(&machine->arena, int64_t, program->ipus),
                    IPU_NEW(&machine->arena, double, program->ipus)};
    machine->replicas = IPU_NEW(&machine->arena, ipu_replica, program->replicas);
    if (machine->arena.failed)
        return ipu_no_memory();
    place_tiles(program, &map);
    count_touched_bytes(machine, map.touched_bytes);
    for (int i = 0; i < machine->share.count; i++)
        IPU_TRY(map_replica(machine, &map, machine->share.first + i));
    return NULL;
}

void ipu_machine_unmap_memory(ipu_machine *machine) {
    const ipu_program *program = machine->program;
    for (int r = 0; machine->replicas && r < program->replicas; r++) {
        ipu_replica *replica = &machine->replicas[r];
        for (int ipu = 0; replica->arenas && ipu < program->ipus; ipu++)
            ipu_pages_unmap(&replica->arenas[ipu]);
        for (size_t b = 0; replica->remote && b < program->remote_buffers.count; b++)
            ipu_pages_unmap(&replica->remote[b]);
        for (size_t b = 0; replica->attached && b < program->remote_buffers.count; b++)
            ipu_pages_unmap(&replica->attached[b]);
    }
}

const char *ipu_machine_scalar(const ipu_machine *machine, int replica, const ipu_tensor *tensor) {
    static const int64_t origin[IPU_MAX_AXES] = {0};
    int64_t slot;
    int64_t elem;
    ipu_layout_locate(&tensor->layout, origin, &slot, &elem);
    return ipu_machine_slots(machine, replica, tensor->buffer)[slot] +
           elem * (int64_t)ipu_dtype_bytes(tensor->dtype);
}

void ipu_machine_fill(const ipu_machine *machine, int replica, const ipu_buffer *buffer, int byte) {
    char **slots = ipu_machine_slots(machine, replica, buffer);
    for (int64_t s = 0; slots && s < buffer->slot_count; s++)
        memset(slots[s], byte, (size_t)buffer->slot_bytes);
}
