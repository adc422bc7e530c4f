/* Adding up the gradients of a value that has several readers. */
#include "engine/autodiff/autodiff.h"

/* The gradient of a slice: `values` at `start` along one axis, and zeros around them. */
typedef struct piece {
    ipu_value *values;
    int axis;
    int64_t start, end;
} piece;

static bool read_piece(const ipu_value *gradient, piece *out) {
    const ipu_node *pad = gradient->producer;
    if (!pad || pad->op != &ipu_op_pad || ipu_node_real(pad, "value", 0) != 0 ||
        !ipu_node_attr(pad, "before"))
        return false;
    int padded_axes = 0;
    for (int a = 0; a < gradient->type.rank; a++) {
        int64_t start = ipu_node_attr(pad, "before")->ints[a];
        int64_t extent = pad->in[0]->type.dims[a];
        if (extent != gradient->type.dims[a]) {
            *out = (piece){pad->in[0], a, start, start + extent};
            padded_axes++;
        }
    }
    return padded_axes == 1;
}

/* Takes an earlier join apart, so that however many pieces there are, each is copied once. */
static size_t list_parts(const piece *p, ipu_value *const **out_parts) {
    const ipu_node *join = p->values->producer;
    bool is_joined =
        join && join->op == &ipu_op_concat && ipu_node_axis(join, p->values->type.rank) == p->axis;
    *out_parts = is_joined ? join->in : &p->values;
    return is_joined ? join->input_count : 1;
}

static ipu_value *join(ipu_graph *g, const piece *first, const piece *second, int64_t extent) {
    ipu_value *const *head;
    ipu_value *const *tail;
    size_t head_count = list_parts(first, &head);
    size_t count = head_count + list_parts(second, &tail);
    ipu_value **parts = IPU_NEW(&g->module->arena, ipu_value *, count);
    for (size_t i = 0; parts && i < count; i++)
        parts[i] = i < head_count ? head[i] : tail[i - head_count];
    return ipu_pad_axis(g, ipu_concat(g, count, parts, first->axis), first->axis, first->start,
                        extent - second->end, 0);
}

/* The parts of a split come back as one concat, not as a sum of tensors that are mostly zeros. */
ipu_value *ipu_sum_gradients(ipu_graph *g, ipu_value *a, ipu_value *b) {
    piece p;
    piece q;
    if (!a || !b || !read_piece(a, &p) || !read_piece(b, &q) || p.axis != q.axis ||
        (p.end != q.start && q.end != p.start))
        return ipu_add(g, a, b);
    int64_t extent = a->type.dims[p.axis];
    return p.end == q.start ? join(g, &p, &q, extent) : join(g, &q, &p, extent);
}
