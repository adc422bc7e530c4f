/* The IR: graphs of pure values, in program order. Everything lives as long as its module.
 * Ops with effects (streams, remote buffers, assignments) run in the order in which they are listed. */
#ifndef IPU_ENGINE_IR_IR_H
#define IPU_ENGINE_IR_IR_H

#include "base/map.h"
#include "base/text.h"
#include "sim/kernels/expression.h"
#include "sim/layout.h"

#include <ipusim/edit.h>
#include <ipusim/model.h>

typedef struct ipu_op ipu_op;

enum {
    IPU_UNPLACED = -1,
    IPU_MAX_NESTING = 32,
    IPU_MAX_NODES = 1 << 22, /* that a module ever makes, its passes included */
    IPU_MAX_STAGES = 1024
};
#define IPU_MAX_ELEMS ((int64_t)1 << 40)

typedef struct ipu_type {
    ipu_dtype dtype;
    int rank;
    int64_t dims[IPU_MAX_RANK];
} ipu_type;

/* Checks the dtype, the rank, and the size. Extents may be 0. */
ipu_status *ipu_type_make(ipu_dtype dtype, int rank, const int64_t *dims, ipu_type *out_type);
int64_t ipu_type_elems(const ipu_type *type);
int64_t ipu_type_bytes(const ipu_type *type);
bool ipu_type_equal(const ipu_type *a, const ipu_type *b);
ipu_label ipu_type_label(const ipu_type *type); /* "f32[2,3]" */
/* Widens `type` to the shape that it and `other` broadcast to, by NumPy's rule. */
ipu_status *ipu_type_broadcast(ipu_type *type, const ipu_type *other);
/* Counts a negative axis from the end, and checks it. */
ipu_status *ipu_axis_resolve(int64_t axis, int rank, int *out_axis);

/* What the user asks of a schedule for one op. Zeros ask for nothing. */
typedef struct ipu_hints {
    enum {
        IPU_HINT_RECOMPUTE = 1,
        IPU_HINT_CHECKPOINT
    } recomputation;
    ipu_serial_axis serial_axis; /* of a matmul in `serial_factor` slices, or 0 */
    int64_t serial_factor;
    bool serial_keeps_precision; /* slices of the depth are added in float32 */
    int batch_axis_plus_one;     /* of the result of an op that has no inputs */
} ipu_hints;

/* One of the user's ops. Every node made from it points here, and fusion stays among those nodes. */
typedef struct ipu_origin {
    const char *kind;        /* in the user's terms, such as "Conv" */
    const char *name, *file; /* may be NULL; the name includes its scopes */
    int line;
    const ipu_hints *hints; /* may be NULL */
    bool is_gradient;
} ipu_origin;

ipu_label ipu_origin_label(const ipu_origin *origin); /* "Conv 'stem' (net.py:12)" */

typedef struct ipu_unportable {
    const ipu_origin *origin; /* the first op to which it applies */
    const char *reason;
} ipu_unportable;

typedef struct ipu_site {
    const ipu_origin *origin;
    int ipu, stage, phase; /* each may be IPU_UNPLACED */
    bool on_io_tiles;
    bool is_backward; /* set by a schedule, as is the slice of the batch, which counts from 1 */
    int slice;
    const struct ipu_group *group; /* the innermost, from ipu_module_open_group; may be NULL */
} ipu_site;

/* The contents of a constant or a variable. Nodes that share one share a buffer on an IPU. */
typedef struct ipu_contents {
    const void *data; /* row-major, at any alignment; NULL for a splat, and in an estimate */
    bool is_splat;
    double splat; /* not yet rounded to the dtype, so a fused float16 formula keeps its precision */
} ipu_contents;

typedef struct ipu_stream {
    const char *name;
    size_t index; /* in the module's list */
    bool to_host;
    bool is_tap;
    ipu_type type;
    ipu_dtype host_dtype; /* what the user declared: it may be 64 bits wide, or float32 under `half` */
} ipu_stream;

struct ipu_remote_buffer {
    ipu_module *module;
    const char *name;
    size_t index; /* in the module's list */
    ipu_type type;
    int64_t entries;
};

struct ipu_value {
    size_t id; /* below module->value_count, so that passes can keep tables */
    ipu_type type;
    ipu_graph *graph;
    ipu_node *producer; /* NULL for a parameter */
    const char *name;   /* the user's, or NULL */
    int ipu;
    const ipu_contents *contents; /* of a constant, or of a value that has been evaluated; else NULL */
    bool is_static;               /* it depends on constants only */
    bool on_io_tiles;
    size_t counterpart; /* the same in a program and in its float32 reference; 0 unless it is compared */
    /* The value in whose tensor this one lies, if that is another. In an editable module, the result of a
     * write has one. In others, the last pass works it out, and the four fields below. */
    ipu_value *storage;
    bool is_part;           /* it is only a view of that tensor, or of one that it does not own */
    bool is_overwritten;    /* later values take its tensor over */
    bool is_made_in_place;  /* its node writes straight into that tensor */
    const ipu_value *donor; /* an input of its node whose tensor nothing needs or names afterwards */
    /* Parameters of an editable module. */
    bool is_by_reference;
    const ipu_value *captured; /* the outer value that every caller passes on */
    ipu_value *replacement;    /* while a pass rewrites its graph */
};

typedef struct ipu_host_call {
    const struct ipu_host_function *function;
    size_t result_count;
    ipu_type *types; /* of the inputs, then of the results */
} ipu_host_call;

/* What an op needs beyond inputs and attributes. */
typedef struct ipu_payload {
    const ipu_contents *contents; /* constant, variable */
    ipu_type type;                /* of a constant, a variable or an expression */
    const char *name;             /* variable */
    int64_t groups; /* if not 0, a model's variable has this many values in a row, for groups of replicas */
    ipu_stream *stream;
    ipu_remote_buffer *remote_buffer;
    const ipu_host_call *host_call;
    ipu_graph *graphs[2];
    ipu_expression expression; /* map, reduce */
} ipu_payload;

struct ipu_node {
    const ipu_op *op;
    ipu_graph *graph;
    ipu_site site;
    size_t input_count, output_count, attr_count;
    ipu_value **in, **out;
    const ipu_attr *attrs;
    ipu_payload payload;
    /* In an editable module. */
    bool shares_storage;             /* with its inputs */
    IPU_VECTOR(size_t) by_reference; /* inputs */
    size_t input_capacity, output_capacity;
};

struct ipu_graph {
    ipu_module *module;
    const char *name;
    size_t index; /* in the module's list */
    IPU_VECTOR(ipu_value *) parameters;
    IPU_VECTOR(ipu_value *) results;
    IPU_VECTOR(ipu_node *) nodes;
    int nesting;    /* how deep the graphs that it runs go */
    bool is_sealed; /* something runs it, so its user cannot add to it: that rules out recursion */
    bool has_effects;
    bool is_outlined; /* its nodes stand for others like them in each caller */
    /* In an editable module. */
    bool needs_known_gradient;
    IPU_VECTOR(ipu_node *) callers;
    const ipu_graph *original; /* if it is a translation that gives back what that one writes */
    size_t last_search, isolated_node_count;
};

struct ipu_module {
    ipu_arena arena;
    ipu_status *error; /* the first one */
    ipu_site site;     /* stamped on each new node */
    /* The compiler may place unplaced ops and copy between IPUs, as for an ONNX model. */
    bool is_implicit;
    bool is_editable;      /* it may have writes and shared storage, and seals no graph */
    int64_t micro_batches; /* that a schedule put in one execution of the main graph; otherwise 0 */
    int open_ops;
    size_t group_count, search_count;
    IPU_VECTOR(ipu_graph *) graphs; /* the main graph is first */
    IPU_VECTOR(ipu_stream *) streams;
    IPU_VECTOR(ipu_remote_buffer *) remote_buffers;
    IPU_VECTOR(ipu_unportable) unportable;
    ipu_map stream_names[2]; /* inputs, outputs */
    ipu_map state_names;     /* of variables and remote buffers */
    size_t value_count, node_count;
    ipu_origin source; /* from ipu_module_set_source */
    ipu_text dump;
};

/* Keeps `status`, prefixed with the current origin, unless there is an error already. Returns NULL. */
void *ipu_module_fail(ipu_module *module, ipu_status *status);
/* True once building has failed, or the arena has. */
bool ipu_module_failed(const ipu_module *module);
/* An error unless `name` is new among the variables and remote buffers. */
ipu_status *ipu_module_claim_name(ipu_module *module, const char *name);
/* Starts one of the user's ops. The strings are copied. */
void ipu_module_begin_op(ipu_module *module, const char *kind, const char *name, const char *file, int line);

/* Appends a node and applies its shape rule. Inputs, attributes and the payload struct are copied.
 * NULL if the module has failed or an input is NULL, so calls can be nested without checks. */
ipu_node *ipu_emit_node(ipu_graph *graph, const ipu_op *op, size_t input_count, ipu_value *const *inputs,
                        size_t attr_count, const ipu_attr *attrs, const ipu_payload *payload);
/* The same, returning the first output. */
ipu_value *ipu_emit(ipu_graph *graph, const ipu_op *op, size_t input_count, ipu_value *const *inputs,
                    size_t attr_count, const ipu_attr *attrs);

ipu_value *ipu_node_result(const ipu_node *node); /* its first output; accepts NULL */

/* Counted lists, for the calls above: ipu_emit(g, op, IPU_INPUTS(x, y), IPU_ATTRS(IPU_INT("axis", 1))). */
#define IPU_LIST(type, ...) (sizeof((type[]){__VA_ARGS__}) / sizeof(type)), ((type[]){__VA_ARGS__})
#define IPU_INPUTS(...) IPU_LIST(ipu_value *, __VA_ARGS__)
#define IPU_ATTRS(...) IPU_LIST(const ipu_attr, __VA_ARGS__)
#define IPU_NO_ATTRS 0, NULL
#define IPU_INTS(name, length, values)                                                                       \
    { (name), (values), (size_t)(length), 0 }
#define IPU_INT(name, value)                                                                                 \
    { (name), (const int64_t[]){(value)}, 1, 0 }
#define IPU_REAL(name, value)                                                                                \
    { (name), NULL, 0, (value) }

int64_t ipu_node_int(const ipu_node *node, const char *name, int64_t otherwise);
double ipu_node_real(const ipu_node *node, const char *name, double otherwise);
/* The attribute `axis` of a node whose shape rule has checked it, counted from the start. */
int ipu_node_axis(const ipu_node *node, int rank);
/* Fills `out_values` with exactly `count` integers: the attribute's, or `otherwise` if it is absent. */
ipu_status *ipu_node_ints(const ipu_node *node, const char *name, size_t count, int64_t otherwise,
                          int64_t *out_values);

static inline ipu_value *ipu_storage_of(const ipu_value *value) {
    return value->storage ? value->storage : (ipu_value *)value;
}

/* The value's name, or failing that the op that made it, for messages. */
ipu_label ipu_value_label(const ipu_value *value);

/* The types that the node's shape rule gives, after the checks that all ops share. */
ipu_status *ipu_node_infer(const ipu_node *node, ipu_type *out_types);
/* Adds the node to the end of its graph, and derives where its results are and whether they are static. */
bool ipu_node_append(ipu_node *node);
bool ipu_node_has_effects(const ipu_node *node);
/* The IPU on which the node reads this input, or IPU_UNPLACED if any will do. */
int ipu_node_input_ipu(const ipu_node *node, size_t input);
/* An error if an input is on another IPU than that. Static values go wherever they are needed. */
ipu_status *ipu_node_check_ipus(const ipu_node *node);

ipu_value *ipu_value_create(ipu_graph *graph, const ipu_type *type);
/* As ipu_graph_add_parameter, on a given IPU. */
ipu_value *ipu_parameter(ipu_graph *graph, const ipu_type *type, int ipu);
ipu_value *ipu_parameter_like(ipu_graph *graph, const ipu_value *like); /* of its type, IPU and tiles */
/* For the public entry points: false if `graph` cannot be added to; otherwise starts an op of this kind. */
bool ipu_graph_begin_op(ipu_graph *graph, const char *kind);

/* Checks every invariant of the IR, and that each node's types are what its shape rule gives. */
ipu_status *ipu_module_verify(const ipu_module *module);

#endif
