/* A vertex that tests the condition of an abort. */
#include "engine/lower/lowering.h"

static ipu_status *run(const ipu_vertex *vertex) {
    return *(const uint8_t *)vertex->data[0] ? ipu_error(IPU_INVALID, "the program aborted the run") : NULL;
}

void ipu_lower_abort(ipu_lowering *l, const ipu_node *node) {
    const ipu_layout scalar = {0};
    const ipu_kernel kernel = {.kind = "abort", .run = run};
    ipu_input input = {ipu_tensor_of(l, node->in[0], l->ipu), {0}};
    if (input.tensor.buffer)
        ipu_add_compute(l, &kernel, l->target->vertex_call_cycles, 1, &input, IPU_BOOL, &scalar);
}
