/* Compute steps that run the caller's own vertices. */
#include "base/arithmetic.h"
#include "sim/api/handles.h"

#include <inttypes.h>

/* Far beyond any real figure, and far from overflow. */
static const int64_t max_cycles = INT64_C(1) << 60;
static const int64_t max_halo = INT64_C(1) << 40;

typedef struct user_kernel {
    ipu_sim_vertex_fn run;
    void *context;
    const ipu_layout *grid; /* the first operand's */
    size_t operand_count;
} user_kernel;

static ipu_status *run_user_vertex(const ipu_vertex *vertex) {
    const user_kernel *kernel = vertex->params;
    int64_t start[IPU_MAX_RANK];
    int64_t extent[IPU_MAX_RANK];
    void *data[IPU_MAX_OPERANDS];
    for (int a = 0; a < kernel->grid->rank; a++) {
        const ipu_axis *axis = &kernel->grid->axes[a];
        start[a] = vertex->index / axis->slot_stride % ipu_axis_parts(axis) * axis->block;
        extent[a] = ipu_min64(axis->block, axis->extent - start[a]);
    }
    for (size_t i = 0; i < kernel->operand_count; i++)
        data[i] = vertex->data[i];
    const char *message =
        kernel->run(&(ipu_sim_vertex){vertex->ipu, vertex->tile, start, extent, data, kernel->context});
    return message ? ipu_error(IPU_INVALID, "%s", message) : NULL;
}

static ipu_status *check_resident(const ipu_sim_tensor *tensor, const ipu_sim_tensor *first) {
    const ipu_buffer *buffer = tensor->placed.buffer;
    const ipu_buffer *tiles = first->placed.buffer;
    if (tensor->placed.layout.is_view)
        return ipu_error(IPU_INVALID, "a slice of '%s' cannot be resident; give it a halo to receive it",
                         buffer->name);
    if (buffer->first_tile != tiles->first_tile || buffer->slot_count != tiles->slot_count)
        return ipu_error(IPU_INVALID, "'%s' is not on the same tiles as '%s'; give it a halo to receive it",
                         buffer->name, tiles->name);
    return NULL;
}

static ipu_status *widen_axis(const ipu_axis *source, const ipu_axis *grid, int64_t halo,
                              ipu_window_axis *axis) {
    if (halo < IPU_SIM_WHOLE_AXIS || halo > max_halo)
        return ipu_error(IPU_INVALID, "the halo cannot be %" PRId64, halo);
    if (halo == IPU_SIM_WHOLE_AXIS) {
        axis->pitch = 0;
        axis->length = source->extent;
        return NULL;
    }
    if (source->extent != grid->extent)
        return ipu_error(IPU_INVALID, "its extent is %" PRId64 ", but the first operand's is %" PRId64,
                         source->extent, grid->extent);
    axis->origin -= halo;
    axis->length += 2 * halo;
    return NULL;
}

static ipu_status *make_window(const ipu_sim_operand *operand, const ipu_layout *grid, ipu_window *out_window,
                               int64_t *out_bytes) {
    const ipu_tensor *source = &operand->tensor->placed;
    if (source->layout.rank != grid->rank)
        return ipu_error(IPU_INVALID, "its rank is %d, but the first operand's is %d", source->layout.rank,
                         grid->rank);
    *out_window = ipu_window_of(grid);
    out_window->fills_gaps = true;
    out_window->fill = operand->fill;
    int64_t lengths[IPU_MAX_RANK] = {0};
    for (int a = 0; a < grid->rank; a++) {
        ipu_window_axis *axis = &out_window->axes[a];
        IPU_TRY(ipu_annotate(widen_axis(&source->layout.axes[a], &grid->axes[a], operand->halo[a], axis),
                             "axis %d", a));
        lengths[a] = axis->length;
    }
    IPU_TRY(ipu_sim_block_bytes(source->dtype, grid->rank, lengths, out_bytes));
    int64_t stride = 1;
    for (int a = grid->rank - 1; a >= 0; a--) {
        out_window->axes[a].elem_stride = stride;
        stride *= lengths[a];
    }
    return NULL;
}

static ipu_status *add_received(ipu_program *built, ipu_step *step, const ipu_sim_operand *operand,
                                const ipu_tensor *first) {
    const char *name = ipu_sim_tensor_name(operand->tensor);
    if (operand->written)
        return ipu_error(IPU_INVALID, "'%s' is received, so it cannot be written", name);
    ipu_window window;
    int64_t bytes = 0;
    IPU_TRY(ipu_annotate(make_window(operand, &first->layout, &window, &bytes), "receiving '%s'", name));
    ipu_arena *arena = &built->arena;
    ipu_buffer *landing =
        ipu_program_add_buffer(built, ipu_arena_format(arena, "%s, as received", name), step->ipu,
                               first->buffer->first_tile, first->buffer->slot_count, bytes);
    const ipu_route *route =
        landing ? ipu_route_window(arena, &operand->tensor->placed, &window, landing) : NULL;
    bool is_added = route && IPU_PUSH(arena, step->operands, (ipu_operand){landing, route, false}) &&
                    IPU_PUSH(arena, step->retired, landing);
    return is_added ? NULL : ipu_no_memory();
}

static ipu_status *add_operand(ipu_sim_program *program, ipu_step *step, const ipu_sim_operand *operand,
                               const ipu_sim_tensor *first) {
    IPU_TRY(ipu_sim_check_tensor(program, operand->tensor));
    ipu_buffer *buffer = operand->tensor->placed.buffer;
    if (buffer->ipu != step->ipu)
        return ipu_error(IPU_INVALID, "'%s' is on IPU %d, but the step is on IPU %d; copy it first",
                         buffer->name, buffer->ipu, step->ipu);
    if (operand->halo)
        return add_received(program->built, step, operand, &first->placed);
    IPU_TRY(check_resident(operand->tensor, first));
    ipu_operand resident = {buffer, NULL, operand->written};
    return IPU_PUSH(&program->built->arena, step->operands, resident) ? NULL : ipu_no_memory();
}

static ipu_status *check_arguments(const ipu_sim_program *program, const char *name,
                                   const user_kernel *kernel, int64_t cycles,
                                   const ipu_sim_operand *operands) {
    if (!name || !kernel->run)
        return ipu_error(IPU_INVALID, "its name or its vertex function is NULL");
    if (cycles < 0 || cycles > max_cycles)
        return ipu_error(IPU_INVALID, "a vertex cannot take %" PRId64 " cycles", cycles);
    if (!operands || kernel->operand_count < 1 || kernel->operand_count > IPU_MAX_OPERANDS)
        return ipu_error(IPU_INVALID, "it needs 1 to %d operands", IPU_MAX_OPERANDS);
    IPU_TRY(ipu_sim_check_tensor(program, operands[0].tensor));
    if (operands[0].halo || operands[0].tensor->placed.layout.is_view)
        return ipu_error(IPU_INVALID,
                         "the first operand chooses the tiles, so it must be whole and have no halo");
    return ipu_sim_check_reaches(program, ipu_sim_tensor_ipu(operands[0].tensor));
}

static ipu_status *add_compute(ipu_sim_program *program, const char *name, user_kernel kernel, int64_t cycles,
                               const ipu_sim_operand *operands) {
    IPU_TRY(check_arguments(program, name, &kernel, cycles, operands));
    ipu_program *built = program->built;
    const ipu_sim_tensor *first = operands[0].tensor;
    ipu_step *step = ipu_program_add_step(built, ipu_sim_next_sequence(program), IPU_STEP_COMPUTE,
                                          ipu_arena_string(&built->arena, name));
    if (!step)
        return ipu_no_memory();
    kernel.grid = &first->placed.layout;
    step->ipu = ipu_sim_tensor_ipu(first);
    step->cost.compute = built->target.vertex_call_cycles + cycles;
    /* Steps that run one function share its code. */
    step->kernel = (ipu_kernel){.kind = ipu_arena_format(&built->arena, "%" PRIxPTR, (uintptr_t)kernel.run),
                                .run = run_user_vertex,
                                .params = ipu_arena_copy(&built->arena, &kernel, 1, sizeof kernel)};
    for (size_t i = 0; i < kernel.operand_count; i++)
        IPU_TRY(add_operand(program, step, &operands[i], first));
    return NULL;
}

void ipu_sim_compute(ipu_sim_program *program, const char *name, ipu_sim_vertex_fn vertex, void *context,
                     int64_t cycles, size_t operand_count, const ipu_sim_operand *operands) {
    if (!ipu_sim_is_open(program))
        return;
    user_kernel kernel = {.run = vertex, .context = context, .operand_count = operand_count};
    ipu_status *status = add_compute(program, name, kernel, cycles, operands);
    ipu_sim_record(program, ipu_annotate(status, "compute step '%s'", name ? name : ""));
}
