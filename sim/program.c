/* Building a program. */
#include "sim/program.h"

#include "base/arithmetic.h"
#include "sim/pricing.h"

#include <inttypes.h>
#include <stdlib.h>

ipu_status *ipu_program_make(const ipu_target *target, int ipus, int replicas, ipu_program **out_program) {
    *out_program = NULL;
    if (ipus < 1 || replicas < 1 || (int64_t)ipus * replicas > IPU_MAX_IPUS)
        return ipu_error(IPU_INVALID, "a program runs on 1 to %d IPUs in all, not %d in each of %d replicas",
                         IPU_MAX_IPUS, ipus, replicas);
    ipu_program *program = calloc(1, sizeof *program);
    if (!program)
        return ipu_no_memory();
    *program = (ipu_program){.target = *target, .ipus = ipus, .replicas = replicas};
    program->arena_bytes = IPU_NEW(&program->arena, int64_t, ipus * target->tiles);
    program->code_bytes = IPU_NEW(&program->arena, int64_t, ipus * target->tiles);
    if (program->arena.failed) {
        ipu_program_destroy(program);
        return ipu_no_memory();
    }
    *out_program = program;
    return NULL;
}

void ipu_program_destroy(ipu_program *program) {
    if (program)
        ipu_arena_release(&program->arena);
    free(program);
}

ipu_buffer *ipu_program_add_buffer(ipu_program *program, const char *name, int ipu, int64_t first_tile,
                                   int64_t slot_count, int64_t slot_bytes) {
    ipu_buffer *buffer = IPU_NEW(&program->arena, ipu_buffer, 1);
    if (!buffer)
        return NULL;
    const int64_t compute_tiles = program->target.tiles - program->io_tiles;
    const bool is_io = first_tile >= compute_tiles;
    *buffer = (ipu_buffer){.name = name,
                           .index = program->buffers.count,
                           .ipu = ipu,
                           .first_tile = first_tile,
                           .slot_count = slot_count,
                           .set_start = is_io ? compute_tiles : 0,
                           .set_tiles = is_io ? program->io_tiles : compute_tiles,
                           .slot_bytes = ipu_round_up(slot_bytes, IPU_WORD_BYTES)};
    return IPU_PUSH(&program->arena, program->buffers, buffer) ? buffer : NULL;
}

ipu_step *ipu_program_add_step(ipu_program *program, ipu_sequence *sequence, ipu_step_kind kind,
                               const char *name) {
    ipu_step *step = IPU_NEW(&program->arena, ipu_step, 1);
    if (!step)
        return NULL;
    step->kind = kind;
    step->name = name;
    bool is_added =
        IPU_PUSH(&program->arena, program->steps, step) && IPU_PUSH(&program->arena, sequence->steps, step);
    return is_added ? step : NULL;
}

const ipu_buffer *ipu_transfer_source(const ipu_transfer *transfer) {
    return ipu_transfer_is_store(transfer) ? transfer->route->dest : transfer->route->source;
}

const ipu_buffer *ipu_transfer_dest(const ipu_transfer *transfer) {
    return ipu_transfer_is_store(transfer) ? NULL : transfer->route->dest;
}

static bool reads_what_is_written(const ipu_transfer *reader, const ipu_transfer *writer) {
    const ipu_buffer *written = ipu_transfer_dest(writer);
    if (written)
        return written == ipu_transfer_source(reader) || (reader->entry && written == reader->entry->buffer);
    return writer->kind == IPU_TRANSFER_REMOTE_STORE && reader->kind == IPU_TRANSFER_REMOTE_LOAD &&
           reader->channel == writer->channel;
}

static bool can_join(const ipu_program *program, const ipu_step *step, const ipu_transfer *transfer) {
    if (step->kind != IPU_STEP_TRANSFER || !step->transfers.count ||
        !ipu_transfers_stop_same_ipus(program, &step->transfers.items[0], transfer) ||
        ipu_transfer_is_background(&step->transfers.items[0]) != ipu_transfer_is_background(transfer))
        return false;
    for (size_t i = 0; i < step->transfers.count; i++) {
        const ipu_transfer *earlier = &step->transfers.items[i];
        if (reads_what_is_written(transfer, earlier) || reads_what_is_written(earlier, transfer))
            return false;
    }
    return true;
}

ipu_step *ipu_program_add_transfer(ipu_program *program, ipu_sequence *sequence, ipu_transfer transfer) {
    if (!transfer.route)
        return NULL; /* the arena failed when the route was made */
    ipu_step *step = sequence->steps.count ? sequence->steps.items[sequence->steps.count - 1] : NULL;
    if (!step || !can_join(program, step, &transfer))
        step = ipu_program_add_step(program, sequence, IPU_STEP_TRANSFER, transfer.name);
    return step && IPU_PUSH(&program->arena, step->transfers, transfer) ? step : NULL;
}

ipu_status *ipu_tile_overflow_error(const ipu_target *target, int ipu, int64_t tile, int64_t used_bytes,
                                    const char *details) {
    /* The vendor numbers tiles across IPUs. */
    return ipu_error(IPU_DOES_NOT_FIT,
                     "Out of memory: Cannot fit all variable data onto one or more tiles\n"
                     "Out of memory on tile %" PRId64 ": %" PRId64 " bytes used but tiles only have %" PRId64
                     " bytes of memory (IPU %d, tile %" PRId64 ")%s%s",
                     ipu * target->tiles + tile, used_bytes, target->tile_bytes, ipu, tile,
                     details ? "\n" : "", details ? details : "");
}
