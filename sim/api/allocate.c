/* The simplest allocator: always-live buffers are stacked on each tile, and above them is one area that each
 * step reuses for the operands that it receives. */
#include "base/arithmetic.h"
#include "base/text.h"
#include "sim/api/handles.h"

#include <inttypes.h>

static int64_t tile_of(const ipu_program *program, const ipu_buffer *buffer, int64_t slot) {
    return buffer->ipu * program->target.tiles + ipu_buffer_tile(buffer, slot);
}

static bool place(ipu_program *program, ipu_buffer *buffer, int64_t *tops) {
    buffer->offset_words = IPU_NEW(&program->arena, uint32_t, buffer->slot_count);
    for (int64_t s = 0; buffer->offset_words && s < buffer->slot_count; s++) {
        int64_t tile = tile_of(program, buffer, s);
        /* An offset too large for 32 bits is on a tile that will be found too full. */
        buffer->offset_words[s] = (uint32_t)(tops[tile] / IPU_WORD_BYTES);
        tops[tile] += buffer->slot_bytes;
        program->arena_bytes[tile] = ipu_max64(program->arena_bytes[tile], tops[tile]);
    }
    return buffer->offset_words != NULL;
}

static bool place_landings(ipu_program *program, const ipu_step *step, int64_t *tops) {
    for (size_t i = 0; i < step->retired.count; i++)
        if (!place(program, step->retired.items[i], tops))
            return false;
    for (size_t i = 0; i < step->retired.count; i++)
        for (int64_t s = 0; s < step->retired.items[i]->slot_count; s++)
            tops[tile_of(program, step->retired.items[i], s)] -= step->retired.items[i]->slot_bytes;
    return true;
}

static const ipu_buffer *largest_on_tile(const ipu_program *program, int ipu, int64_t tile) {
    const ipu_buffer *largest = NULL;
    for (size_t b = 0; b < program->buffers.count; b++) {
        const ipu_buffer *buffer = program->buffers.items[b];
        bool is_here = buffer->ipu == ipu && ipu_buffer_slot_on(buffer, tile) >= 0;
        if (is_here && (!largest || buffer->slot_bytes > largest->slot_bytes))
            largest = buffer;
    }
    return largest;
}

static ipu_status *check_fits(const ipu_program *program) {
    const int64_t tiles = program->target.tiles;
    int64_t fullest = 0;
    int64_t most_bytes = 0;
    for (int64_t t = 0; t < program->ipus * tiles; t++) {
        int64_t bytes = program->arena_bytes[t] + program->code_bytes[t];
        fullest = bytes > most_bytes ? t : fullest;
        most_bytes = ipu_max64(most_bytes, bytes);
    }
    if (most_bytes <= program->target.tile_bytes)
        return NULL;
    int ipu = (int)(fullest / tiles);
    const ipu_buffer *largest = largest_on_tile(program, ipu, fullest % tiles);
    ipu_text details = {0};
    ipu_text_append(&details, "Code and stacks take %" PRId64 " bytes there.", program->code_bytes[fullest]);
    if (largest)
        ipu_text_append(&details, " The largest block is %" PRId64 " bytes of '%s'.", largest->slot_bytes,
                        largest->name);
    ipu_status *status = ipu_tile_overflow_error(&program->target, ipu, fullest % tiles, most_bytes,
                                                 details.failed ? NULL : details.chars);
    ipu_text_release(&details);
    return status;
}

ipu_status *ipu_sim_allocate(ipu_program *program) {
    int64_t *tops = IPU_NEW(&program->arena, int64_t, program->ipus * program->target.tiles);
    if (!tops)
        return ipu_no_memory();
    for (size_t b = 0; b < program->buffers.count; b++)
        if (program->buffers.items[b]->always_live && !place(program, program->buffers.items[b], tops))
            return ipu_no_memory();
    for (size_t s = 0; s < program->steps.count; s++)
        if (!place_landings(program, program->steps.items[s], tops))
            return ipu_no_memory();
    return check_fits(program);
}
