#include "engine/ops/backward.h"

/* The type of an operand as a stack of matrices of this rank. */
static ipu_type as_matrices(const ipu_node *node, size_t input, int rank) {
    ipu_type given = node->in[input]->type;
    if (given.rank == 1)
        given = input == 0 ? (ipu_type){given.dtype, 2, {1, given.dims[0]}}
                           : (ipu_type){given.dtype, 2, {given.dims[0], 1}};
    ipu_type type = {.dtype = given.dtype, .rank = rank};
    for (int a = 0, added = rank - given.rank; a < rank; a++)
        type.dims[a] = a < added ? 1 : given.dims[a - added];
    return type;
}

/* Makes the batch axes `summed` part of the matrix axis `depth`, so that one product sums over them too. */
static ipu_value *deepen(ipu_graph *g, ipu_value *x, unsigned summed, int depth) {
    if (!x || !summed)
        return x;
    int64_t perm[IPU_MAX_RANK];
    int64_t dims[IPU_MAX_RANK];
    int placed = 0;
    int rank = 0;
    for (int a = 0; a < x->type.rank; a++) {
        if (summed >> a & 1)
            continue;
        for (int s = 0; a == depth && s < depth; s++)
            if (summed >> s & 1)
                perm[placed++] = s;
        perm[placed++] = a;
        dims[rank++] = x->type.dims[a] * (a == depth ? ipu_elems_along(&x->type, summed) : 1);
    }
    return ipu_reshape(g, ipu_transpose(g, x, perm), rank, dims);
}

static ipu_value *of_input(const ipu_backward *b, const ipu_node *node, size_t input) {
    ipu_graph *g = b->graph;
    int rank = 2;
    for (size_t i = 0; i < 2; i++)
        rank = node->in[i]->type.rank > rank ? node->in[i]->type.rank : rank;
    ipu_type own = as_matrices(node, input, rank);
    ipu_type other = as_matrices(node, 1 - input, rank);
    ipu_type result = own;
    unsigned summed = 0;
    for (int a = 0; a < rank - 2; a++) {
        if (own.dims[a] == 1 && other.dims[a] != 1) {
            summed |= 1U << a;
            result.dims[a] = other.dims[a];
        }
    }
    int from_other = input == 0 ? rank - 1 : rank - 2;
    result.dims[from_other] = other.dims[from_other];
    ipu_value *dy = ipu_reshape(g, b->dy[0], rank, result.dims);
    ipu_value *factor = ipu_reshape(g, ipu_recall(b, node->in[1 - input]), rank, other.dims);
    ipu_value *dx;
    if (input == 0) {
        factor = ipu_move_axis(g, factor, rank - 1, rank - 2);
        dx = ipu_matmul(g, deepen(g, dy, summed, rank - 1), deepen(g, factor, summed, rank - 2));
    } else {
        /* Merging the rows before the transpose keeps the reshape along the operand's own order. */
        factor = deepen(g, factor, summed, rank - 2);
        factor = factor ? ipu_move_axis(g, factor, factor->type.rank - 1, factor->type.rank - 2) : NULL;
        dx = ipu_matmul(g, factor, deepen(g, dy, summed, rank - 2));
    }
    return ipu_reshape_like(g, ipu_tuned_like(dx, node), node->in[input]);
}

void ipu_matmul_gradient(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx) {
    for (size_t i = 0; i < 2; i++)
        if (b->is_wanted[i])
            out_dx[i] = of_input(b, node, i);
}
