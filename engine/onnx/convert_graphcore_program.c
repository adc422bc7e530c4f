/* The ops of the domain ai.graphcore that have effects, make state, or talk to other replicas. */
#include "base/arithmetic.h"
#include "engine/onnx/convert.h"
#include "engine/ops/collectives.h"
#include "engine/ops/storage.h"
#include "sim/program.h"

#include <inttypes.h>

/* An uninitialised tensor is zeroed too. The batch axis is among the node's hints. */
static ipu_value *convert_init(ipu_onnx_node *n) {
    static const ipu_dtype by_popart_number[] = {
        IPU_UINT8, IPU_INT8,    IPU_FLOAT8_143, IPU_FLOAT8_152,    IPU_UINT16,
        IPU_INT16, IPU_INT32,   IPU_INT64,      IPU_UINT32,        IPU_UINT64,
        IPU_BOOL,  IPU_FLOAT32, IPU_FLOAT16,    IPU_ONNX_INFERRED, IPU_FLOAT64};
    int64_t number = ipu_onnx_required_int(n, "data_type");
    if (number < 0 || number >= (int64_t)IPU_COUNT(by_popart_number) ||
        by_popart_number[number] == IPU_ONNX_INFERRED)
        return ipu_onnx_unsupported(n, "data type %" PRId64 " is not supported", number);
    ipu_onnx_ints shape = ipu_onnx_read_ints(n, "shape", IPU_ONNX_NO_INPUT);
    if (!shape.items)
        return ipu_onnx_invalid(n, "attribute 'shape' is missing");
    n->outputs[0].dtype = by_popart_number[number];
    return ipu_emit(n->g, &ipu_op_zeros, 0, NULL,
                    IPU_ATTRS(IPU_INTS("shape", shape.count, shape.items),
                              IPU_INT("dtype", ipu_dtype_narrowed(n->outputs[0].dtype))));
}

static ipu_value *convert_abort(ipu_onnx_node *n) {
    ipu_value *condition = n->in[0] ? ipu_cast(n->g, ipu_onnx_scalar_input(n, 0), IPU_BOOL)
                                    : ipu_splat(n->g, &(ipu_type){.dtype = IPU_BOOL}, 1);
    return ipu_emit(n->g, &ipu_op_abort, IPU_INPUTS(condition), IPU_NO_ATTRS);
}

/* The session prints what these streams bring. It finds the title and the format by the node's output. */
static ipu_value *convert_print(ipu_onnx_node *n) {
    ipu_onnx_importer *importer = n->scope->importer;
    const ipu_type *type = &n->in[0]->type;
    if (!importer->is_forward)
        return ipu_onnx_unsupported(n, "only a PopART session can print");
    const char *own = ipu_arena_format(&importer->scratch, "Print___%zu___%s___%s", importer->node_count,
                                       ipu_dims_label(type->rank, type->dims).chars, n->proto->output[0]);
    const char *gradient = ipu_onnx_int(n, "print_gradient", 1) && own
                               ? ipu_arena_format(&importer->scratch, "Gradient___%s", own)
                               : NULL;
    return ipu_emit_tap(n->g, n->in[0], own, gradient);
}

static ipu_value *convert_copy_var_update(ipu_onnx_node *n) {
    if (!n->scope->importer->is_draft)
        ipu_emit(n->g, &ipu_op_assign, 2, n->in, IPU_NO_ATTRS);
    return n->in[1];
}

/* A second input only lends its layout, which here a tensor's readers choose. */
static ipu_value *convert_remap(ipu_onnx_node *n) {
    return ipu_emit(n->g, n->in[1] ? &ipu_op_identity : &ipu_op_spread, 1, n->in, IPU_NO_ATTRS);
}

typedef struct grouping {
    int64_t stride, size;
} grouping;

static grouping read_grouping(const ipu_onnx_node *n, int64_t replicas) {
    enum {
        ALL,
        CONSECUTIVE,
        ORTHOGONAL,
        NONE
    };
    int64_t values[3];
    if (ipu_onnx_find_attribute(n, "__collectiveReplicaGrouping")) {
        ipu_onnx_fill_ints(n, "__collectiveReplicaGrouping", IPU_ONNX_NO_INPUT, 3, 1, values);
        return (grouping){values[1], values[2]};
    }
    ipu_onnx_fill_ints(n, "__collectiveCommGroup", IPU_ONNX_NO_INPUT, 2, ALL, values);
    switch (values[0]) {
    case ALL:
        return (grouping){1, replicas};
    case CONSECUTIVE:
        return (grouping){1, values[1]};
    case ORTHOGONAL:
        return (grouping){replicas / ipu_max64(values[1], 1), values[1]};
    default:
        return (grouping){1, values[0] == NONE};
    }
}

static ipu_value *convert_collective(ipu_onnx_node *n) {
    const ipu_onnx_importer *importer = n->scope->importer;
    if (importer->is_draft)
        return n->converter->op == &ipu_op_all_reduce
                   ? n->in[0]
                   : ipu_onnx_unsupported(n, "its shape depends on the number of replicas");
    int64_t replicas = ipu_max64(importer->model->replicas, 1);
    grouping given = read_grouping(n, replicas);
    if (given.stride < 1 || given.size < 1 || replicas % (given.stride * given.size))
        return ipu_onnx_invalid(n,
                                "%" PRId64 " replicas do not make groups of %" PRId64 " with stride %" PRId64,
                                replicas, given.size, given.stride);
    int64_t *groups = ipu_onnx_alloc(n, (size_t)replicas, sizeof *groups);
    for (int64_t r = 0; groups && r < replicas; r++)
        groups[r] = r / (given.stride * given.size) * given.stride + r % given.stride;
    return ipu_emit(
        n->g, n->converter->op, 1, n->in,
        IPU_ATTRS(IPU_INTS("groups", replicas, groups),
                  IPU_INT("reduction", ipu_onnx_int(n, "__collectiveOperator", IPU_OPERATOR_ADD))));
}

ipu_status *ipu_onnx_set_replicas(ipu_onnx *model, int64_t replicas) {
    if (replicas < 1 || replicas > IPU_MAX_IPUS)
        return ipu_error(IPU_INVALID, "there must be from 1 to %d replicas, not %" PRId64, IPU_MAX_IPUS,
                         replicas);
    model->replicas = replicas;
    return NULL;
}

#define COLLECTIVE_ATTRIBUTES "__collectiveCommGroup __collectiveOperator __collectiveReplicaGrouping"

const ipu_onnx_converter ipu_onnx_graphcore_program[] = {
    {IPU_GRAPHCORE("Abort"), convert_abort, 0, 1, .op = &ipu_op_abort},
    {IPU_GRAPHCORE("CopyVarUpdate"), convert_copy_var_update, 2, 2, .attributes = NULL},
    {IPU_GRAPHCORE("Init"), convert_init, 0, 0,
     .attributes = "batch_axis data_type init_type shape tensor_type"},
    {IPU_GRAPHCORE("PrintTensor"), convert_print, 1, 1,
     .attributes =
         "closeBracket digits edgeItems floatFormat maxLineWidth openBracket print_gradient separator "
         "summariseThreshold title"},
    {IPU_GRAPHCORE("ReplicatedAllReduce"), convert_collective, 1, 1, COLLECTIVE_ATTRIBUTES,
     .op = &ipu_op_all_reduce},
    {IPU_GRAPHCORE("ReplicatedReduceScatter"), convert_collective, 1, 1, COLLECTIVE_ATTRIBUTES,
     .op = &ipu_op_reduce_scatter},
    {IPU_GRAPHCORE("TensorRemap"), convert_remap, 1, 2, "remap_type", .type_inputs = IPU_ONNX_BIT(1)},
    {0},
};
