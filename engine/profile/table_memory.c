/* The tables `tiles` and `buffers`. */
#include "engine/profile/tables.h"

/* Weights are made far from their layer, so they go to the op that first reads them. */
static void claim(ipu_tables *t, const ipu_buffer *buffer, const ipu_step *reader) {
    if (buffer && buffer->always_live)
        t->roles[buffer->index].op = ipu_source_of_step(t->executable, reader)->op;
}

static void find_roles(ipu_tables *t) {
    const ipu_program *program = t->program;
    for (size_t b = 0; b < program->buffers.count; b++) {
        const ipu_buffer *buffer = program->buffers.items[b];
        const ipu_source *source = ipu_source_of_buffer(t->executable, buffer);
        const char *lasting = source->is_variable ? "variable" : "constant";
        t->roles[b] =
            (ipu_buffer_role){.category = buffer->always_live ? lasting : "temporary", .op = source->op};
    }
    for (size_t s = program->steps.count; s-- > 0;) {
        const ipu_step *step = program->steps.items[s];
        for (size_t i = 0; i < step->routes.count; i++)
            claim(t, step->routes.items[i]->source, step);
        for (size_t i = 0; i < step->operands.count; i++) {
            const ipu_operand *operand = &step->operands.items[i];
            claim(t, operand->route ? operand->route->source : operand->buffer, step);
            if (operand->route)
                t->roles[operand->buffer->index].category = "exchange";
        }
    }
}

static void write_tiles(ipu_tables *t) {
    const ipu_program *program = t->program;
    int64_t tiles = program->target.tiles;
    int64_t *variable_bytes = IPU_NEW(&t->scratch, int64_t, program->ipus * tiles);
    for (size_t b = 0; variable_bytes && b < program->buffers.count; b++) {
        const ipu_buffer *buffer = program->buffers.items[b];
        if (buffer->always_live && ipu_source_of_buffer(t->executable, buffer)->is_variable)
            for (int64_t slot = 0; slot < buffer->slot_count; slot++)
                variable_bytes[buffer->ipu * tiles + ipu_buffer_tile(buffer, slot)] += buffer->slot_bytes;
    }
    ipu_begin_table(t, "tiles",
                    "ipu INT, tile INT, variable_bytes INT, always_live_bytes INT, peak_live_bytes INT,"
                    " arena_bytes INT, code_bytes INT");
    for (int64_t i = 0; variable_bytes && i < program->ipus * tiles; i++)
        ipu_add_row(t, 0, NULL,
                    IPU_NUMBERS(i / tiles, i % tiles, variable_bytes[i],
                                t->executable->tiles[i].always_live_bytes,
                                t->executable->tiles[i].peak_live_bytes, program->arena_bytes[i],
                                program->code_bytes[i]));
}

void ipu_write_memory(ipu_tables *t) {
    find_roles(t);
    write_tiles(t);
    ipu_begin_table(t, "buffers",
                    "name TEXT, category TEXT, id INTEGER PRIMARY KEY, op INT, ipu INT, first_tile INT,"
                    " tile_count INT, tile_bytes INT, is_always_live INT");
    for (size_t i = 0; i < t->program->buffers.count; i++) {
        const ipu_buffer *b = t->program->buffers.items[i];
        ipu_add_row(t, IPU_TEXTS(b->name, t->roles[i].category),
                    IPU_NUMBERS((int64_t)i, (int64_t)t->roles[i].op, b->ipu, b->first_tile, b->slot_count,
                                b->slot_bytes, b->always_live));
    }
}
