/* Checks that a program stays within its memory: when it is loaded, and in strict mode around each vertex. */
#include "sim/machine_state.h"

#include <inttypes.h>
#include <string.h>

static ipu_status *check_placed(const ipu_buffer *buffer) {
    if (buffer && !buffer->offset_words)
        return ipu_error(IPU_INTERNAL, "'%s' has no place in tile memory", buffer->name);
    return NULL;
}

static ipu_status *check_route(const ipu_route *route, int64_t host_bytes, bool strict) {
    IPU_TRY(check_placed(route->source));
    IPU_TRY(check_placed(route->dest));
    return strict ? ipu_route_check_bounds(route, host_bytes) : NULL;
}

static ipu_status *check_exchange(const ipu_step *step, const ipu_route *route, bool strict) {
    if (!route->source || route->source->ipu != step->ipu || route->dest->ipu != step->ipu)
        return ipu_error(IPU_INTERNAL, "the exchange into '%s' leaves IPU %d", route->dest->name, step->ipu);
    return check_route(route, 0, strict);
}

static ipu_status *check_operand(const ipu_step *step, const ipu_operand *operand, bool strict) {
    const ipu_buffer *first = step->operands.items[0].buffer;
    const ipu_buffer *buffer = operand->buffer;
    if (buffer->ipu != step->ipu || buffer->slot_count != first->slot_count ||
        buffer->first_tile != first->first_tile)
        return ipu_error(IPU_INTERNAL, "operand '%s' is not on the step's tiles", buffer->name);
    IPU_TRY(check_placed(buffer));
    return operand->route ? check_exchange(step, operand->route, strict) : NULL;
}

static ipu_status *check_transfer(const ipu_program *program, const ipu_transfer *transfer, bool strict) {
    int64_t host_bytes = 0;
    if (ipu_transfer_is_host(transfer))
        host_bytes = program->streams.items[transfer->channel].item_bytes;
    if (ipu_transfer_is_remote(transfer))
        host_bytes = program->remote_buffers.items[transfer->channel].item_bytes;
    if (transfer->entry)
        IPU_TRY(check_placed(transfer->entry->buffer));
    return check_route(transfer->route, host_bytes, strict);
}

static ipu_status *check_step(const ipu_program *program, const ipu_step *step, bool strict) {
    if (step->operands.count > IPU_MAX_OPERANDS)
        return ipu_error(IPU_INTERNAL, "it has %zu operands", step->operands.count);
    for (size_t i = 0; i < step->operands.count; i++)
        IPU_TRY(check_operand(step, &step->operands.items[i], strict));
    for (size_t i = 0; i < step->routes.count; i++)
        IPU_TRY(check_exchange(step, step->routes.items[i], strict));
    for (size_t i = 0; i < step->transfers.count; i++)
        IPU_TRY(check_transfer(program, &step->transfers.items[i], strict));
    for (size_t i = 0; step->host_work && i < step->host_work->count; i++) {
        const ipu_host_operand *operand = &step->host_work->operands[i];
        if (operand->route)
            IPU_TRY(check_route(operand->route, operand->bytes, strict));
    }
    for (int ipu = 0; step->kind == IPU_STEP_BRANCH && ipu < program->ipus; ipu++)
        if (step->predicates[ipu])
            IPU_TRY(check_placed(step->predicates[ipu]->buffer));
    return NULL;
}

static ipu_status *check_slots(const ipu_program *program, const ipu_buffer *buffer) {
    int64_t tiles = program->target.tiles;
    if (buffer->slot_count > buffer->set_tiles)
        return ipu_error(IPU_INTERNAL, "'%s' has more slots than there are tiles", buffer->name);
    for (int64_t s = 0; buffer->offset_words && s < buffer->slot_count; s++) {
        int64_t tile = ipu_buffer_tile(buffer, s);
        int64_t end_bytes = (int64_t)buffer->offset_words[s] * IPU_WORD_BYTES + buffer->slot_bytes;
        if (end_bytes > program->arena_bytes[buffer->ipu * tiles + tile])
            return ipu_error(IPU_INTERNAL, "'%s' reaches outside the arena of tile %" PRId64 " of IPU %d",
                             buffer->name, tile, buffer->ipu);
    }
    return NULL;
}

ipu_status *ipu_machine_check(const ipu_program *program, bool strict) {
    for (size_t b = 0; strict && b < program->buffers.count; b++)
        IPU_TRY(check_slots(program, program->buffers.items[b]));
    for (size_t s = 0; s < program->steps.count; s++) {
        const ipu_step *step = program->steps.items[s];
        IPU_TRY(ipu_annotate(check_step(program, step, strict), "in %s", step->name));
    }
    return NULL;
}

/* Side 0 is just before the operand's slot, and side 1 just after. */
static const char *margin(const ipu_step *step, const ipu_vertex *vertex, size_t operand, int side) {
    return vertex->data[operand] +
           (side ? step->operands.items[operand].buffer->slot_bytes : -IPU_SPARE_BYTES);
}

static bool may_write(const ipu_step *step, const ipu_vertex *vertex, const char *byte) {
    for (size_t i = 0; i < step->operands.count; i++)
        if (step->operands.items[i].written && byte >= vertex->data[i] && byte < margin(step, vertex, i, 1))
            return true;
    return false;
}

static bool is_intact(const ipu_step *step, const ipu_vertex *vertex, const char *now, const char *before) {
    if (memcmp(now, before, IPU_SPARE_BYTES) == 0)
        return true;
    for (int i = 0; i < IPU_SPARE_BYTES; i++)
        if (now[i] != before[i] && !may_write(step, vertex, now + i))
            return false;
    return true;
}

ipu_status *ipu_run_guarded(const ipu_step *step, const ipu_vertex *vertex) {
    char before[2 * IPU_MAX_OPERANDS][IPU_SPARE_BYTES];
    const size_t margins = 2 * step->operands.count;
    for (size_t m = 0; m < margins; m++)
        memcpy(before[m], margin(step, vertex, m / 2, (int)(m % 2)), IPU_SPARE_BYTES);
    IPU_TRY(step->kernel.run(vertex));
    for (size_t m = 0; m < margins; m++) {
        const ipu_operand *operand = &step->operands.items[m / 2];
        if (operand->written &&
            !is_intact(step, vertex, margin(step, vertex, m / 2, (int)(m % 2)), before[m]))
            return ipu_error(IPU_INVALID, "the vertex wrote %s its block of '%s'",
                             m % 2 ? "past the end of" : "before the start of", operand->buffer->name);
    }
    return NULL;
}
