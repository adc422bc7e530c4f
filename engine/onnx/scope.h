/* The state of an import: the tensors that are visible in a graph, a branch or a function's body. */
#ifndef IPU_ENGINE_ONNX_SCOPE_H
#define IPU_ENGINE_ONNX_SCOPE_H

#include "engine/onnx/model.h"

/* What an ONNX tensor's name stands for. */
typedef struct ipu_onnx_binding {
    ipu_value *value;                 /* NULL for an optional input that a call left out */
    ipu_dtype dtype;                  /* in the model, so perhaps 64 bits wide */
    bool is_clamped;                  /* it may hold an integer that saturated when it was narrowed */
    const ipu_pb_tensor *initializer; /* read on first use */
    const char *refusal;              /* why an optional output cannot be used */
    ipu_value *const *items;          /* of a sequence, which has no `value`; else NULL */
    size_t item_count;
} ipu_onnx_binding;

typedef struct ipu_onnx_importer {
    ipu_onnx *model;
    ipu_graph *g;
    struct ipu_inner *inner; /* which is writing `g`, unless that is the main graph */
    ipu_arena scratch;
    size_t node_count;
    bool is_forward; /* for a schedule */
    bool is_training;
    bool is_draft; /* only the tensors' types are wanted */
    uint32_t seed_count;
} ipu_onnx_importer;

typedef struct ipu_onnx_scope {
    ipu_onnx_importer *importer;
    const struct ipu_onnx_scope *outer; /* of a branch; a function sees nothing around it */
    ipu_map bindings;
    int depth;
    int64_t opset;
    const char *prefix;               /* of names in a function's body */
    ipu_site site;                    /* for nodes that are not placed themselves */
    const ipu_pb_function *function;  /* whose body this is, or NULL */
    const struct ipu_onnx_node *call; /* of that function */
} ipu_onnx_scope;

/* These keep their errors in the module. */
void ipu_onnx_bind(ipu_onnx_scope *scope, const char *name, ipu_onnx_binding binding);
/* Its value is one of the importer's current graph, or NULL on failure. */
ipu_onnx_binding ipu_onnx_look_up(const ipu_onnx_scope *scope, const char *name);
void ipu_onnx_bind_initializers(ipu_onnx_scope *scope, const ipu_pb_graph *graph);
/* Reads the main graph's initializers at once: as variables, where they can be. */
void ipu_onnx_bind_weights(ipu_onnx_scope *scope, const ipu_pb_graph *graph, bool are_frozen);
/* Fails if the tensor really holds a saturated integer, with which arithmetic would go wrong. */
void ipu_onnx_expect_exact(const ipu_onnx_scope *scope, const ipu_onnx_binding *binding);

void ipu_onnx_convert_nodes(ipu_onnx_scope *scope, ipu_pb_node *const *nodes, size_t count);

#endif
