/* An ONNX model in memory, and the steps of reading one. */
#ifndef IPU_ENGINE_ONNX_MODEL_H
#define IPU_ENGINE_ONNX_MODEL_H

#include "engine/ir/ir.h"
#include "engine/onnx/names.h"
#include "engine/onnx/onnx.pb-c.h"

#include <ipusim/onnx.h>

typedef IpuPb__Model ipu_pb_model;
typedef IpuPb__Opset ipu_pb_opset;
typedef IpuPb__Function ipu_pb_function;
typedef IpuPb__Graph ipu_pb_graph;
typedef IpuPb__Node ipu_pb_node;
typedef IpuPb__Attribute ipu_pb_attribute;
typedef IpuPb__Tensor ipu_pb_tensor;
typedef IpuPb__ValueInfo ipu_pb_value_info;
typedef IpuPb__Shape ipu_pb_shape;
typedef IpuPb__Dimension ipu_pb_dimension;

/* Functions that call functions can make a small file expand without limit. */
enum {
    IPU_ONNX_MAX_NODES = 1 << 20,
    IPU_ONNX_MAX_DEPTH = 64
};

typedef struct ipu_mapping {
    const uint8_t *bytes; /* NULL for an empty file */
    size_t size_bytes;
} ipu_mapping;

/* A tensor on the host, whose dtype may be 64 bits wide. */
typedef struct ipu_onnx_array {
    ipu_type type;
    const void *data; /* row-major, at any alignment */
} ipu_onnx_array;

typedef struct ipu_onnx_input {
    const ipu_pb_value_info *info;
    const char *description;
    bool has_shape, decides_shape;
    ipu_onnx_array given; /* the dtype and data are set once the input is fixed */
} ipu_onnx_input;

struct ipu_onnx {
    ipu_arena arena;
    ipu_pb_model *proto;
    int64_t opset; /* of the default domain; 0 if it is not imported */
    bool has_strided_groups;
    int64_t replicas;   /* 0 until it is set */
    const char *folder; /* of external data, with links resolved; may be NULL */
    const char *store;  /* where the model file really is, if it is a link; may be NULL */
    IPU_VECTOR(ipu_onnx_input) inputs;
    IPU_VECTOR(ipu_mapping *) mappings;
    ipu_map inputs_by_name, mappings_by_location, converters_by_type;
    ipu_map graphcore_converters_by_type, runtime_converters_by_type, functions_by_key;
    ipu_map deciding_initializers; /* those of the main graph whose values the importer reads */
    ipu_map initializers_by_name, grouped_initializers;
};

/* file.c. Errors leave the path to the caller. */
ipu_status *ipu_mapping_open(const char *path, ipu_mapping *out_mapping);
void ipu_mapping_close(ipu_mapping *mapping);
/* Sets the model's folder and store. `path` is the model's file, or NULL if `folder` is given. */
ipu_status *ipu_onnx_locate(ipu_onnx *model, const char *path, const char *folder);
/* The `size_bytes` of a tensor with external data. They last as long as the model. */
ipu_status *ipu_onnx_external_data(ipu_onnx *model, const ipu_pb_tensor *tensor, size_t size_bytes,
                                   const void **out_data);

/* wire.c. Says what is wrong with bytes that are not a model, and decodes those that are. */
ipu_status *ipu_onnx_decode(ipu_arena *arena, const uint8_t *bytes, size_t size_bytes,
                            ipu_pb_model **out_proto);
ipu_status *ipu_onnx_decode_tensor(ipu_arena *arena, const uint8_t *bytes, size_t size_bytes,
                                   ipu_pb_tensor **out_tensor);

/* order.c. Puts each node after those that it reads, in subgraphs too. */
ipu_status *ipu_onnx_sort(ipu_pb_node **nodes, size_t count);

/* model.c. */
void ipu_onnx_index_converters(ipu_onnx *model);
bool ipu_onnx_is_default_domain(const char *domain);
int64_t ipu_onnx_opset_of(ipu_pb_opset *const *imports, size_t count, int64_t otherwise);
const struct ipu_onnx_converter *ipu_onnx_converter_of(const ipu_onnx *model, const ipu_pb_node *node);
/* The model's own function that a node without a converter calls, or NULL. */
const ipu_pb_function *ipu_onnx_function_of(const ipu_onnx *model, ipu_arena *scratch,
                                            const ipu_pb_node *node);
const char *ipu_onnx_node_name(const ipu_pb_node *node); /* its own or its first output's; may be empty */

/* convert_custom.c. The version of the node's domain, or 0. `function` holds the node, and may be NULL. */
int64_t ipu_onnx_version_of(const ipu_onnx *model, const ipu_pb_function *function, const ipu_pb_node *node);

/* survey.c. */
ipu_status *ipu_onnx_check_support(const ipu_onnx *model);
/* dependence.c. Sets `deciding_initializers`, and each input's `decides_shape`. */
ipu_status *ipu_onnx_find_deciding_inputs(ipu_onnx *model);

/* inputs.c. The declared dtype, and the shape of one batch. */
ipu_status *ipu_onnx_input_type(const ipu_onnx *model, const ipu_onnx_input *input, ipu_type *out_type);
const char *ipu_onnx_describe_input(ipu_arena *arena, const ipu_onnx_input *input);
/* Adds to a failure any symbolic dimension that two inputs were given different extents for. */
ipu_status *ipu_onnx_note_disagreement(const ipu_onnx *model, ipu_status *status);

/* tensor.c. */
ipu_status *ipu_onnx_dtype(int64_t data_type, ipu_dtype *out_dtype);
/* As ipu_type_make, but the dtype may be 64 bits wide. */
ipu_status *ipu_onnx_host_type(ipu_dtype dtype, size_t rank, const int64_t *dims, ipu_type *out_type);
/* The data belongs to the model, or to `arena`. */
ipu_status *ipu_onnx_read_tensor(ipu_onnx *model, ipu_arena *arena, const ipu_pb_tensor *tensor,
                                 ipu_onnx_array *out_array);
/* A constant that borrows the data, unless it must be narrowed. Integers that do not fit then saturate, and
 * set *out_is_clamped. */
ipu_value *ipu_onnx_constant(ipu_graph *g, const ipu_onnx_array *array, bool *out_is_clamped);

#endif
