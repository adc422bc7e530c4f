/* Bringing a compute step's inputs to its tiles. */
#include "engine/lower/cost.h"
#include "engine/lower/lowering.h"

ipu_window_axis ipu_window_axis_of(const ipu_sweep *sweep, int64_t origin) {
    return (ipu_window_axis){.parts = ipu_ceil_div(sweep->cut.extent, sweep->cut.block),
                             .pitch = sweep->cut.block * sweep->stride,
                             .origin = origin,
                             .length = ipu_sweep_span(sweep),
                             .slot_stride = sweep->cut.slot_stride};
}

void ipu_window_pack(ipu_window *window, int rank, const int *order) {
    uint64_t elems = 1; /* a window so large that this wraps is refused before it is used */
    for (int position = rank - 1; position >= 0; position--) {
        ipu_window_axis *axis = &window->axes[order ? order[position] : position];
        axis->elem_stride = (int64_t)elems;
        elems *= (uint64_t)axis->length;
    }
}

static int64_t window_slots(const ipu_window *window) {
    int64_t slots = 1;
    for (int a = 0; a < window->rank; a++)
        slots *= window->axes[a].parts;
    return slots;
}

/* Each receiver wants exactly the block that `layout` has in the slot of the same number. */
static bool matches(const ipu_window *window, const ipu_layout *layout) {
    if (layout->is_view || window->fills_gaps || window_slots(window) != ipu_layout_slots(layout))
        return false;
    for (int a = 0; a < layout->rank; a++) {
        const ipu_window_axis *wanted = &window->axes[a];
        const ipu_axis *axis = &layout->axes[a];
        if (wanted->origin != 0 || wanted->length != axis->block || wanted->parts != ipu_axis_parts(axis) ||
            (wanted->parts > 1 &&
             (wanted->pitch != axis->block || wanted->slot_stride != axis->slot_stride)) ||
            (wanted->length > 1 && wanted->elem_stride != axis->elem_stride))
            return false;
    }
    return true;
}

ipu_layout ipu_window_source_layout(const ipu_lowering *l, const ipu_window *window, const ipu_type *type,
                                    const int *order) {
    int64_t blocks[IPU_MAX_RANK];
    for (int a = 0; a < type->rank; a++)
        blocks[a] = window->axes[a].parts > 1 ? window->axes[a].pitch : type->dims[a];
    ipu_layout exact = ipu_layout_blocked(type->rank, type->dims, blocks, order);
    if (ipu_layout_slots(&exact) > l->target->tiles) /* the window covers only a slice */
        return ipu_layout_share(type->rank, type->dims, NULL, order, l->target->tiles,
                                ipu_grain_elems(l, type->dtype));
    for (int a = 0; a < type->rank; a++)
        if (window->axes[a].parts > 1)
            exact.axes[a].slot_stride = window->axes[a].slot_stride;
    if (matches(window, &exact))
        return exact;
    /* The tiles that share a block each keep a piece of it. Larger pieces mean fewer messages. */
    enum {
        GRAINS_PER_PIECE = 4
    };
    return ipu_layout_share(type->rank, type->dims, blocks, order, l->target->tiles,
                            GRAINS_PER_PIECE * ipu_grain_elems(l, type->dtype));
}

static ipu_operand operand(ipu_lowering *l, const ipu_input *input, const ipu_buffer *tiles) {
    const ipu_tensor *source = &input->tensor;
    if (!source->buffer) {
        ipu_lowering_keep(l, ipu_error(IPU_INTERNAL, "a compute step has an empty input"));
        return (ipu_operand){0};
    }
    if (source->buffer->first_tile == tiles->first_tile && matches(&input->window, &source->layout))
        return (ipu_operand){.buffer = source->buffer};
    int64_t slot_bytes = (int64_t)ipu_dtype_bytes(source->dtype);
    for (int a = 0; a < source->layout.rank; a++)
        if (__builtin_mul_overflow(slot_bytes, input->window.axes[a].length, &slot_bytes) ||
            slot_bytes > 4 * IPU_MAX_ELEMS) {
            ipu_lowering_keep(l, ipu_error(IPU_UNSUPPORTED, "its window is too large"));
            return (ipu_operand){0};
        }
    ipu_arena *arena = &l->program->arena;
    ipu_buffer *landing =
        ipu_program_add_buffer(l->program, ipu_arena_format(arena, "exchange buffer of %s", l->name), l->ipu,
                               tiles->first_tile, tiles->slot_count, slot_bytes);
    if (!landing)
        return (ipu_operand){0};
    landing->frame = l->frame;
    return (ipu_operand){.buffer = landing,
                         .route = ipu_route_window(arena, source, &input->window, landing)};
}

static void fill_step(ipu_lowering *l, ipu_step *step, const ipu_kernel *kernel, int64_t cycles,
                      size_t input_count, const ipu_input *inputs, const ipu_buffer *tiles) {
    step->kernel = *kernel;
    int64_t transposed_bytes = 0;
    for (size_t i = 0; i < input_count; i++) {
        ipu_operand input = operand(l, &inputs[i], tiles);
        transposed_bytes += input.route ? ipu_route_transposed_bytes(input.route) : 0;
        (void)IPU_PUSH(&l->program->arena, step->operands, input);
    }
    step->cost.compute = cycles + ipu_rearrange_cycles(l->target, transposed_bytes);
}

ipu_tensor ipu_add_compute(ipu_lowering *l, const ipu_kernel *kernel, int64_t cycles, size_t input_count,
                           const ipu_input *inputs, ipu_dtype dtype, const ipu_layout *layout) {
    ipu_step *step = ipu_add_step(l, IPU_STEP_COMPUTE);
    if (!step)
        return (ipu_tensor){NULL, dtype, *layout};
    const ipu_buffer *anchor = NULL;
    for (const ipu_input *input = inputs; input < inputs + input_count; input++)
        if (matches(&input->window, &input->tensor.layout) &&
            (!anchor || input->tensor.buffer->slot_bytes > anchor->slot_bytes))
            anchor = input->tensor.buffer;
    ipu_tensor result;
    if (l->destination)
        result = *l->destination;
    else
        result = anchor ? ipu_tensor_at(l, l->ipu, anchor->first_tile, dtype, layout)
                        : ipu_tensor_on(l, l->ipu, dtype, layout);
    l->destination = NULL;
    if (!result.buffer)
        return result;
    fill_step(l, step, kernel, cycles, input_count, inputs, result.buffer);
    (void)IPU_PUSH(&l->program->arena, step->operands,
                   (ipu_operand){.buffer = result.buffer, .written = true});
    return result;
}

void ipu_add_scratch(ipu_lowering *l, const ipu_tensor *result, int64_t slot_bytes) {
    if (!slot_bytes || l->target->is_host || !result->buffer || ipu_lowering_failed(l))
        return;
    ipu_arena *arena = &l->program->arena;
    ipu_buffer *scratch =
        ipu_program_add_buffer(l->program, ipu_arena_format(arena, "scratch of %s", l->name), l->ipu,
                               result->buffer->first_tile, result->buffer->slot_count, slot_bytes);
    if (!scratch)
        return;
    scratch->frame = l->frame;
    ipu_step *step = l->sequence->steps.items[l->sequence->steps.count - 1];
    (void)IPU_PUSH(arena, step->operands, (ipu_operand){.buffer = scratch, .written = true});
}

void ipu_add_update(ipu_lowering *l, const ipu_kernel *kernel, int64_t cycles, size_t input_count,
                    const ipu_input *inputs, const ipu_tensor *target) {
    ipu_step *step = target->buffer ? ipu_add_step(l, IPU_STEP_COMPUTE) : NULL;
    if (!step)
        return;
    fill_step(l, step, kernel, cycles, input_count, inputs, target->buffer);
    /* Listing it as read too tells the allocator that its old contents matter. */
    (void)IPU_PUSH(&l->program->arena, step->operands, (ipu_operand){.buffer = target->buffer});
    (void)IPU_PUSH(&l->program->arena, step->operands,
                   (ipu_operand){.buffer = target->buffer, .written = true});
}
