#include "engine/ir/ir.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

ipu_status *ipu_type_make(ipu_dtype dtype, int rank, const int64_t *dims, ipu_type *out_type) {
    if (!ipu_dtype_name(dtype))
        return ipu_error(IPU_INVALID, "%d is not a dtype", (int)dtype);
    if (!ipu_dtype_is_native(dtype))
        return ipu_error(IPU_INVALID, "an IPU has no %s: use %s", ipu_dtype_name(dtype),
                         ipu_dtype_name(ipu_dtype_narrowed(dtype)));
    if (rank < 0 || (rank > 0 && !dims))
        return ipu_error(IPU_INVALID, "a shape needs a rank of at least 0, and that many extents");
    if (rank > IPU_MAX_RANK)
        return ipu_error(IPU_UNSUPPORTED, "a tensor has %d axes, and the limit is %d", rank, IPU_MAX_RANK);
    ipu_type type = {.dtype = dtype, .rank = rank};
    int64_t elems = 1; /* leaving out zeros, so that no part of the shape can overflow either */
    for (int a = 0; a < rank; a++) {
        type.dims[a] = dims[a];
        if (dims[a] < 0)
            return ipu_error(IPU_INVALID, "shape %s has a negative extent", ipu_dims_label(rank, dims).chars);
        if (__builtin_mul_overflow(elems, dims[a] ? dims[a] : 1, &elems) || elems > IPU_MAX_ELEMS)
            return ipu_error(IPU_UNSUPPORTED, "shape %s is over the limit of %" PRId64 " elements",
                             ipu_dims_label(rank, dims).chars, IPU_MAX_ELEMS);
    }
    *out_type = type;
    return NULL;
}

int64_t ipu_type_elems(const ipu_type *type) {
    int64_t elems = 1;
    for (int a = 0; a < type->rank; a++)
        elems *= type->dims[a];
    return elems;
}

int64_t ipu_type_bytes(const ipu_type *type) {
    return ipu_type_elems(type) * (int64_t)ipu_dtype_bytes(type->dtype);
}

bool ipu_type_equal(const ipu_type *a, const ipu_type *b) {
    return a->dtype == b->dtype && a->rank == b->rank &&
           memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

ipu_label ipu_type_label(const ipu_type *type) {
    ipu_label label;
    snprintf(label.chars, sizeof label.chars, "%.8s%.190s", ipu_dtype_short_name(type->dtype),
             ipu_dims_label(type->rank, type->dims).chars);
    return label;
}

ipu_status *ipu_type_broadcast(ipu_type *type, const ipu_type *other) {
    int rank = type->rank > other->rank ? type->rank : other->rank;
    int64_t dims[IPU_MAX_RANK];
    for (int back = 1; back <= rank; back++) {
        int64_t mine = back <= type->rank ? type->dims[type->rank - back] : 1;
        int64_t theirs = back <= other->rank ? other->dims[other->rank - back] : 1;
        if (mine != theirs && mine != 1 && theirs != 1)
            return ipu_error(IPU_INVALID, "shapes %s and %s do not broadcast together",
                             ipu_dims_label(type->rank, type->dims).chars,
                             ipu_dims_label(other->rank, other->dims).chars);
        dims[rank - back] = mine == 1 ? theirs : mine;
    }
    return ipu_type_make(type->dtype, rank, dims, type);
}

ipu_status *ipu_axis_resolve(int64_t axis, int rank, int *out_axis) {
    if (axis < -rank || axis >= rank)
        return ipu_error(IPU_INVALID, "axis %" PRId64 " is out of range for a tensor of rank %d", axis, rank);
    *out_axis = (int)(axis < 0 ? axis + rank : axis);
    return NULL;
}
