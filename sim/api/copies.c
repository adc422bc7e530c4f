/* Copies between tensors, on one IPU or over the links. */
#include "base/text.h"
#include "sim/api/handles.h"

static bool overlap(const ipu_sim_tensor *a, const ipu_sim_tensor *b) {
    if (a->placed.buffer != b->placed.buffer)
        return false;
    for (int axis = 0; axis < a->placed.layout.rank; axis++) {
        int64_t offset = b->origin[axis] - a->origin[axis];
        if (offset >= a->placed.layout.axes[axis].extent || -offset >= b->placed.layout.axes[axis].extent)
            return false;
    }
    return true;
}

static bool have_same_type(const ipu_tensor *a, const ipu_tensor *b) {
    bool is_same = a->dtype == b->dtype && a->layout.rank == b->layout.rank;
    for (int axis = 0; is_same && axis < a->layout.rank; axis++)
        is_same = a->layout.axes[axis].extent == b->layout.axes[axis].extent;
    return is_same;
}

static ipu_label shape_label(const ipu_tensor *tensor) {
    int64_t dims[IPU_MAX_AXES];
    ipu_layout_dims(&tensor->layout, dims);
    return ipu_dims_label(tensor->layout.rank, dims);
}

static bool is_link_copy(const ipu_sim_added_copy *copy) {
    return ipu_sim_tensor_ipu(copy->source) != ipu_sim_tensor_ipu(copy->dest);
}

static ipu_status *check_copy(const ipu_sim_program *program, const ipu_sim_added_copy *copy) {
    const ipu_tensor *source = &copy->source->placed;
    const ipu_tensor *dest = &copy->dest->placed;
    if (!have_same_type(source, dest))
        return ipu_error(IPU_INVALID, "the source is %s%s, but the destination is %s%s",
                         ipu_dtype_name(source->dtype), shape_label(source).chars,
                         ipu_dtype_name(dest->dtype), shape_label(dest).chars);
    if (overlap(copy->source, copy->dest))
        return ipu_error(IPU_INVALID, "the source and the destination overlap");
    return is_link_copy(copy) ? ipu_sim_check_reaches_all(program)
                              : ipu_sim_check_reaches(program, dest->buffer->ipu);
}

/* Independent copies can go in any order, so a run of them needs one exchange on each IPU and one link step.
 * Returns the step of that run which suits `copy`, or NULL. */
static ipu_step *step_to_join(ipu_sim_program *program, const ipu_sim_added_copy *copy) {
    ipu_step *step = NULL;
    for (size_t i = 0; i < program->adjacent_copies.count; i++) {
        const ipu_sim_added_copy *earlier = &program->adjacent_copies.items[i];
        if (overlap(copy->source, earlier->dest) || overlap(copy->dest, earlier->source) ||
            overlap(copy->dest, earlier->dest)) {
            program->adjacent_copies.count = 0;
            return NULL;
        }
        if (is_link_copy(copy)
                ? is_link_copy(earlier)
                : !is_link_copy(earlier) && earlier->step->ipu == ipu_sim_tensor_ipu(copy->dest))
            step = earlier->step;
    }
    return step;
}

static ipu_status *add_copy(ipu_sim_program *program, const ipu_sim_tensor *source,
                            const ipu_sim_tensor *dest) {
    IPU_TRY(ipu_annotate(ipu_sim_check_tensor(program, source), "copy"));
    IPU_TRY(ipu_annotate(ipu_sim_check_tensor(program, dest), "copy"));
    ipu_arena *arena = &program->built->arena;
    ipu_sim_added_copy copy = {source, dest, NULL};
    const char *name =
        ipu_arena_format(arena, "copy from %s to %s", ipu_sim_tensor_name(source), ipu_sim_tensor_name(dest));
    if (!name)
        return ipu_no_memory();
    IPU_TRY(ipu_annotate(check_copy(program, &copy), "%s", name));
    const ipu_route *route = ipu_route_copy(arena, &source->placed, &dest->placed);
    copy.step = step_to_join(program, &copy);
    if (!copy.step)
        copy.step = ipu_program_add_step(program->built, program->scopes[program->depth].sequence,
                                         is_link_copy(&copy) ? IPU_STEP_TRANSFER : IPU_STEP_EXCHANGE, name);
    if (!route || !copy.step || !IPU_PUSH(arena, program->adjacent_copies, copy))
        return ipu_no_memory();
    if (is_link_copy(&copy)) {
        ipu_transfer transfer = {.kind = IPU_TRANSFER_LINK, .name = name, .route = route};
        return IPU_PUSH(arena, copy.step->transfers, transfer) ? NULL : ipu_no_memory();
    }
    copy.step->ipu = ipu_sim_tensor_ipu(dest);
    return IPU_PUSH(arena, copy.step->routes, route) ? NULL : ipu_no_memory();
}

void ipu_sim_copy(ipu_sim_program *program, const ipu_sim_tensor *source, const ipu_sim_tensor *dest) {
    if (ipu_sim_is_open(program))
        ipu_sim_record(program, add_copy(program, source, dest));
}
