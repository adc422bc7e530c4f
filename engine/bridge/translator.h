/* Writing a prepared module as nodes that the vendor's SDK has. They are those of ONNX's opset 11, with a few
 * more for explicit programs. A translator keeps its first error and ignores later calls. */
#ifndef IPU_ENGINE_BRIDGE_TRANSLATOR_H
#define IPU_ENGINE_BRIDGE_TRANSLATOR_H

#include "engine/bridge/package.h"
#include "engine/ops/primitives.h"

typedef int64_t ipu_vendor_tensor; /* a number from 1 */

typedef struct ipu_translator {
    ipu_package *package;
    const ipu_compile_options *options;
    ipu_arena scratch;
    ipu_status *error;
    const ipu_node *node; /* that is being translated */
    ipu_site site;        /* of new nodes */
    json_t *nodes, *last; /* of the graph that is being written */
    ipu_vendor_tensor tensor_count;
    /* By value id. A float16 formula is worked out in float32, and narrowed where something else reads it. */
    ipu_vendor_tensor *tensors, *wide_tensors;
    bool *is_in_formula;
    ipu_map floating_tensors; /* by value and place */
    ipu_map state_indices;    /* by name */
} ipu_translator;

/* translator.c. */
void ipu_vendor_refuse(ipu_translator *t, const char *format, ...) IPU_PRINTF(2, 3);
void ipu_vendor_expect_popxl(ipu_translator *t, const char *what);
/* These two consume `item`, which may be NULL because memory ran out. */
void ipu_vendor_put(ipu_translator *t, json_t *object, const char *key, json_t *item);
void ipu_vendor_push(ipu_translator *t, json_t *array, json_t *item);
json_t *ipu_json_ints(size_t count, const int64_t *items);
json_t *ipu_json_text(const char *text); /* which need not be UTF-8 */
json_t *ipu_json_type(const ipu_type *type);

/* Adds a node without results. */
void ipu_vendor_begin(ipu_translator *t, const char *op, size_t count, const ipu_vendor_tensor *inputs);
/* These add to the last node. */
ipu_vendor_tensor ipu_vendor_result(ipu_translator *t);
void ipu_vendor_attr(ipu_translator *t, const char *name, json_t *value);
/* Adds a node with one result. */
ipu_vendor_tensor ipu_vendor_node(ipu_translator *t, const char *op, size_t count,
                                  const ipu_vendor_tensor *inputs);
#define IPU_VENDOR_NODE(t, op, ...) ipu_vendor_node(t, op, IPU_LIST(const ipu_vendor_tensor, __VA_ARGS__))

ipu_vendor_tensor ipu_vendor_constant(ipu_translator *t, const ipu_type *type, const ipu_contents *contents);
ipu_vendor_tensor ipu_vendor_scalar(ipu_translator *t, ipu_dtype dtype, double value);
ipu_vendor_tensor ipu_vendor_list(ipu_translator *t, size_t count, const int64_t *items); /* of int64 */
ipu_vendor_tensor ipu_vendor_cast(ipu_translator *t, ipu_vendor_tensor x, ipu_dtype dtype);
ipu_vendor_tensor ipu_vendor_reshape(ipu_translator *t, ipu_vendor_tensor x, const ipu_type *type);
/* A value's tensor. Each IPU and stage gets a constant of its own. */
ipu_vendor_tensor ipu_vendor_read(ipu_translator *t, const ipu_value *value);
void ipu_vendor_bind(ipu_translator *t, const ipu_value *value, ipu_vendor_tensor tensor);

/* translate_arithmetic.c. False unless the node is elementwise or a reduction. */
bool ipu_translate_arithmetic(ipu_translator *t, const ipu_node *node);
void ipu_mark_formulas(ipu_translator *t, const ipu_graph *graph);
/* translate_ops.c. The rest of the ops that compute or move elements. */
void ipu_translate_op(ipu_translator *t, const ipu_node *node);
bool ipu_vendor_has_whole(const ipu_node *node, ipu_vendor_api api); /* so it need not be expanded */
/* translate_program.c. False unless the node is a transfer, a collective or control flow. */
bool ipu_translate_program_op(ipu_translator *t, const ipu_node *node);
/* The index of a variable or a remote buffer among those that the program uses. */
int64_t ipu_vendor_state(ipu_translator *t, const char *name, const ipu_type *type, bool is_written);
/* simplify.c. */
ipu_status *ipu_simplify_for_vendor(ipu_module *module, ipu_vendor_api api);

#endif
