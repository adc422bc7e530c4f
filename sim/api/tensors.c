/* Tensors mapped to tiles, and slices of them. */
#include "base/text.h"
#include "sim/api/handles.h"

#include <inttypes.h>

ipu_status *ipu_sim_check_tensor(const ipu_sim_program *program, const ipu_sim_tensor *tensor) {
    if (!tensor)
        return ipu_error(IPU_INVALID, "a tensor is NULL");
    if (tensor->owner != program)
        return ipu_error(IPU_INVALID, "'%s' belongs to another program", ipu_sim_tensor_name(tensor));
    return NULL;
}

int64_t ipu_sim_tensor_bytes(const ipu_sim_tensor *tensor) {
    return ipu_layout_elems(&tensor->placed.layout) * (int64_t)ipu_dtype_bytes(tensor->placed.dtype);
}

ipu_status *ipu_sim_block_bytes(ipu_dtype dtype, int rank, const int64_t *block, int64_t *out_bytes) {
    *out_bytes = (int64_t)ipu_dtype_bytes(dtype);
    for (int a = 0; a < rank; a++)
        if (__builtin_mul_overflow(*out_bytes, block[a], out_bytes) ||
            *out_bytes > ipu_target_host().tile_bytes)
            return ipu_error(IPU_DOES_NOT_FIT, "a block of shape %s is too large for any tile",
                             ipu_dims_label(rank, block).chars);
    return NULL;
}

static ipu_status *check_shape(int rank, const int64_t *dims, const int64_t *block) {
    if (rank < 0 || rank > IPU_MAX_RANK)
        return ipu_error(IPU_INVALID, "its rank is %d, but must be 0 to %d", rank, IPU_MAX_RANK);
    if (rank && !dims)
        return ipu_error(IPU_INVALID, "its dims are NULL");
    for (int a = 0; a < rank; a++) {
        if (dims[a] < 1)
            return ipu_error(IPU_INVALID, "shape %s has an extent below 1", ipu_dims_label(rank, dims).chars);
        if (block[a] < 1 || block[a] > dims[a])
            return ipu_error(IPU_INVALID, "block %s must be from 1 to shape %s along each axis",
                             ipu_dims_label(rank, block).chars, ipu_dims_label(rank, dims).chars);
    }
    return NULL;
}

static ipu_status *check_place(const ipu_program *built, int rank, const int64_t *dims, const int64_t *block,
                               int ipu, int first_tile) {
    int64_t tiles = built->target.tiles;
    if (ipu < 0 || ipu >= built->ipus)
        return ipu_error(IPU_INVALID, "there is no IPU %d: the program has %d", ipu, built->ipus);
    if (first_tile < 0 || first_tile >= tiles)
        return ipu_error(IPU_INVALID, "there is no tile %d: an IPU has %" PRId64, first_tile, tiles);
    int64_t blocks = 1;
    for (int a = 0; a < rank; a++)
        if (__builtin_mul_overflow(blocks, (dims[a] - 1) / block[a] + 1, &blocks) || blocks > tiles)
            return ipu_error(IPU_INVALID,
                             "shape %s in blocks of %s needs more than an IPU's %" PRId64 " tiles",
                             ipu_dims_label(rank, dims).chars, ipu_dims_label(rank, block).chars, tiles);
    return NULL;
}

static ipu_status *make_tensor(ipu_program *built, const char *name, ipu_dtype dtype, int rank,
                               const int64_t *dims, const int64_t *block, int ipu, int first_tile,
                               ipu_tensor *out_tensor) {
    if (!name)
        return ipu_error(IPU_INVALID, "its name is NULL");
    if (!ipu_dtype_is_native(dtype))
        return ipu_error(IPU_INVALID, "an IPU cannot hold %s",
                         ipu_dtype_name(dtype) ? ipu_dtype_name(dtype) : "a type outside ipu_dtype");
    int64_t block_bytes;
    IPU_TRY(check_shape(rank, dims, block));
    IPU_TRY(check_place(built, rank, dims, block, ipu, first_tile));
    IPU_TRY(ipu_sim_block_bytes(dtype, rank, block, &block_bytes));
    ipu_layout layout = ipu_layout_blocked(rank, dims, block, NULL);
    ipu_buffer *buffer = ipu_program_add_buffer(built, ipu_arena_string(&built->arena, name), ipu, first_tile,
                                                ipu_layout_slots(&layout), block_bytes);
    if (!buffer)
        return ipu_no_memory();
    buffer->always_live = true;
    *out_tensor = (ipu_tensor){buffer, dtype, layout};
    return NULL;
}

static ipu_sim_tensor *keep(ipu_sim_program *program, const ipu_sim_tensor *tensor, ipu_status *status) {
    ipu_sim_tensor *kept = status ? NULL : ipu_arena_copy(&program->built->arena, tensor, 1, sizeof *tensor);
    return ipu_sim_record(program, status) ? kept : NULL;
}

ipu_sim_tensor *ipu_sim_add_tensor(ipu_sim_program *program, const char *name, ipu_dtype dtype, int rank,
                                   const int64_t *dims, const int64_t *block, int ipu, int first_tile) {
    if (!ipu_sim_is_open(program))
        return NULL;
    ipu_sim_tensor tensor = {.owner = program};
    ipu_status *status = make_tensor(program->built, name, dtype, rank, dims, block ? block : dims, ipu,
                                     first_tile, &tensor.placed);
    return keep(program, &tensor, ipu_annotate(status, "tensor '%s'", name ? name : ""));
}

static ipu_status *make_slice(const ipu_sim_program *program, const ipu_sim_tensor *tensor, int axis,
                              int64_t start, int64_t extent, ipu_sim_tensor *out_slice) {
    IPU_TRY(ipu_sim_check_tensor(program, tensor));
    const ipu_layout *layout = &tensor->placed.layout;
    if (axis < 0 || axis >= layout->rank)
        return ipu_error(IPU_INVALID, "'%s' has no axis %d", ipu_sim_tensor_name(tensor), axis);
    int64_t whole = layout->axes[axis].extent;
    if (start < 0 || extent < 1 || extent > whole - start)
        return ipu_error(IPU_INVALID,
                         "cannot take %" PRId64 " indices from %" PRId64 ": axis %d of '%s' has %" PRId64,
                         extent, start, axis, ipu_sim_tensor_name(tensor), whole);
    *out_slice = *tensor;
    out_slice->placed.layout = ipu_layout_slice(layout, axis, start, extent, 1);
    out_slice->origin[axis] += start;
    return NULL;
}

ipu_sim_tensor *ipu_sim_slice(ipu_sim_program *program, const ipu_sim_tensor *tensor, int axis, int64_t start,
                              int64_t extent) {
    if (!program || program->error) /* a slice changes nothing, so it may be taken after loading */
        return NULL;
    ipu_sim_tensor slice;
    return keep(program, &slice,
                ipu_annotate(make_slice(program, tensor, axis, start, extent, &slice), "slice"));
}
