/* Importing the graph in one of a node's attributes: in line, or into a loop or a branch. */
#ifndef IPU_ENGINE_ONNX_BODY_H
#define IPU_ENGINE_ONNX_BODY_H

#include "engine/onnx/convert.h"
#include "engine/ops/inner.h"

/* NULL on failure. */
const ipu_pb_graph *ipu_onnx_body(const ipu_onnx_node *n, const char *attribute);
/* False, with an error, unless the graph has at least that many inputs, and just that many outputs. */
bool ipu_onnx_expect_signature(const ipu_onnx_node *n, const ipu_pb_graph *body, size_t inputs,
                               size_t outputs);
/* A scope for the nodes that `n` runs. They inherit its placement. */
ipu_onnx_scope ipu_onnx_scope_within(const ipu_onnx_node *n);
/* Imports the graph into `inner`, or with NULL beside the node. Its inputs after the arguments name tensors
 * around it, as PopART writes them. Returns a binding for each output, or NULL on failure. */
ipu_onnx_binding *ipu_onnx_import_body(const ipu_onnx_node *n, const ipu_pb_graph *body, ipu_inner *inner,
                                       size_t argument_count, const ipu_onnx_binding *arguments);

#endif
