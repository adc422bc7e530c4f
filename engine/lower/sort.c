/* Sorts: each row goes whole to one tile. */
#include "sim/kernels/sort.h"

#include "engine/lower/lowering.h"

#include <math.h>

/* As for a heap that is built from the row and gives up each key that is kept, with the workers sharing it.
 */
static int64_t sort_cycles(const ipu_target *target, const ipu_sort_spec *spec) {
    const double comparison_cycles = 10; /* an estimate: two loads, a comparison, a branch and a swap */
    double comparisons = 2 * ((double)spec->length + (double)spec->kept * log2((double)spec->length));
    return target->vertex_call_cycles + (int64_t)((double)spec->rows * comparisons * comparison_cycles);
}

void ipu_lower_sort(ipu_lowering *l, const ipu_node *node) {
    const ipu_type *keys = &node->in[0]->type;
    const ipu_type *result = &node->out[0]->type;
    int last = keys->rank - 1;
    ipu_layout rows = ipu_layout_spread(last, keys->dims, NULL, NULL, l->target->tiles, 1);
    int64_t blocks[IPU_MAX_RANK];
    for (int a = 0; a < keys->rank; a++)
        blocks[a] = a < last ? rows.axes[a].block : keys->dims[a];
    ipu_layout grid = ipu_layout_blocked(keys->rank, keys->dims, blocks, NULL);
    ipu_input inputs[2];
    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = (ipu_input){ipu_tensor_of(l, node->in[i], l->ipu), ipu_window_of(&grid)};
    ipu_sort_spec spec = {.rows = ipu_layout_slot_elems(&rows),
                          .length = keys->dims[last],
                          .kept = result->dims[last],
                          .dtype = keys->dtype,
                          .descending = ipu_node_int(node, "descending", 0),
                          .has_ranks = node->input_count > 1};
    ipu_kernel kernel = {0};
    ipu_lowering_keep(l, ipu_sort_prepare(&l->program->arena, &spec, &kernel));
    ipu_layout layout = ipu_layout_blocked(result->rank, result->dims, blocks, NULL);
    ipu_bind(l, node->out[0],
             ipu_add_compute(l, &kernel, sort_cycles(l->target, &spec), node->input_count, inputs, IPU_INT32,
                             &layout));
}
