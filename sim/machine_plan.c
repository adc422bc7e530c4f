/* Deciding, at load time, how the host runs each compute step, and giving each seat its workspace. */
#include "base/arithmetic.h"
#include "sim/machine_state.h"

enum {
    CACHE_BYTES = 384 * 1024, /* for one operand's blocks: they should stay in a core's own cache */
    PAGE_BYTES = 4096
};

/* A host core's speed, to the nearest factor of a few. It decides only which steps are shared out. */
static const double ns_per_byte = 0.06;
static const double ns_per_slot = 20;
static const double ns_per_tile_cycle = 0.25;

typedef struct workspace_size {
    int64_t scratch_bytes, landing_bytes, tags;
} workspace_size;

double ipu_route_guess_ns(const ipu_route *route) {
    return (double)route->receiver_count * (2 * ns_per_slot + (double)route->dest->slot_bytes * ns_per_byte);
}

static double guess_ns(const ipu_target *target, const ipu_step *step) {
    double ns = (double)ipu_max64(step->cost.compute - target->vertex_call_cycles, 0) * ns_per_tile_cycle;
    for (size_t i = 0; i < step->operands.count; i++)
        ns += ns_per_slot + (double)step->operands.items[i].buffer->slot_bytes * ns_per_byte;
    return ns * (double)ipu_step_vertices(step);
}

/* Whether a vertex can receive this operand by itself, while other vertices are running. */
static bool can_fuse(const ipu_step *step, const ipu_operand *received) {
    const ipu_route *route = received->route;
    if (received->written || route->dest != received->buffer ||
        route->receiver_count != received->buffer->slot_count)
        return false;
    for (size_t i = 0; i < step->operands.count; i++) {
        const ipu_operand *other = &step->operands.items[i];
        if ((other->written && other->buffer == route->source) ||
            (other->buffer == received->buffer && (other->route != route || other->written)))
            return false;
    }
    return true;
}

static bool is_fused(const ipu_step *step) {
    bool receives = false;
    for (size_t i = 0; i < step->operands.count; i++) {
        const ipu_operand *operand = &step->operands.items[i];
        if (operand->route && !can_fuse(step, operand))
            return false;
        receives |= operand->route != NULL;
    }
    return receives;
}

/* Along a multicast axis, receivers cycle through the keys of the axes inside it. The cache holds the longest
 * such cycle that fits: holding part of one would gain nothing. */
static int64_t blocks_to_cache(const ipu_route *route, int64_t block_bytes) {
    int64_t best = 1;
    for (const ipu_route_axis *outer = route->axes; outer < route->axes + route->rank; outer++) {
        if (!outer->multicast || outer->parts == 1)
            continue;
        int64_t keys = 1;
        for (const ipu_route_axis *inner = route->axes; inner < route->axes + route->rank; inner++)
            if (!inner->multicast && inner->receiver_stride < outer->receiver_stride)
                keys *= inner->parts;
        if (keys <= CACHE_BYTES / block_bytes)
            best = ipu_max64(best, keys);
    }
    return best;
}

static void plan_landings(const ipu_step *step, ipu_step_plan *plan, workspace_size *size) {
    int64_t end_bytes = 0;
    for (size_t i = 0; i < step->operands.count; i++) {
        const ipu_operand *operand = &step->operands.items[i];
        if (!operand->route)
            continue;
        int64_t block_bytes = ipu_round_up(ipu_max64(operand->buffer->slot_bytes, 1), IPU_PAGES_ALIGN_BYTES);
        int64_t blocks = blocks_to_cache(operand->route, block_bytes);
        plan->landings[i] = (ipu_landing){blocks, block_bytes, end_bytes, plan->tag_count};
        plan->tag_count += blocks;
        plan->guess_ns += ipu_route_guess_ns(operand->route);
        end_bytes += blocks * block_bytes + IPU_SPARE_BYTES;
    }
    size->landing_bytes = ipu_max64(size->landing_bytes, end_bytes);
    size->tags = ipu_max64(size->tags, plan->tag_count);
}

static ipu_status *make_workspaces(ipu_machine *machine, workspace_size size) {
    size_t seats = (size_t)ipu_pool_seats(machine->pool);
    int64_t landing_offset = ipu_round_up(size.scratch_bytes, IPU_PAGES_ALIGN_BYTES) + IPU_SPARE_BYTES;
    int64_t tags_offset = landing_offset + size.landing_bytes;
    size_t seat_bytes = (size_t)ipu_round_up(tags_offset + size.tags * (int64_t)sizeof(int64_t), PAGE_BYTES);
    size_t total_bytes;
    machine->workspaces = IPU_NEW(&machine->arena, ipu_workspace, seats);
    if (!machine->workspaces || __builtin_mul_overflow(seats, seat_bytes, &total_bytes) ||
        !ipu_pages_map(&machine->workspace_pages, total_bytes, false))
        return ipu_no_memory();
    for (size_t seat = 0; seat < seats; seat++) {
        char *bytes = machine->workspace_pages.bytes + seat * seat_bytes;
        machine->workspaces[seat] =
            (ipu_workspace){bytes, bytes + landing_offset, (int64_t *)(void *)(bytes + tags_offset), 0};
    }
    return NULL;
}

ipu_status *ipu_machine_plan(ipu_machine *machine) {
    const ipu_program *program = machine->program;
    machine->plans = IPU_NEW(&machine->arena, ipu_step_plan, program->steps.count);
    if (!machine->plans)
        return ipu_no_memory();
    workspace_size size = {0};
    for (size_t s = 0; s < program->steps.count; s++) {
        const ipu_step *step = program->steps.items[s];
        ipu_step_plan *plan = &machine->plans[s];
        plan->guess_ns = guess_ns(&program->target, step);
        size.scratch_bytes = ipu_max64(size.scratch_bytes, (int64_t)step->kernel.scratch_bytes);
        if (machine->strict || !is_fused(step))
            continue;
        plan->landings = IPU_NEW(&machine->arena, ipu_landing, step->operands.count);
        if (!plan->landings)
            return ipu_no_memory();
        plan_landings(step, plan, &size);
    }
    return make_workspaces(machine, size);
}
