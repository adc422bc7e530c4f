/* What the engine knows about a kind of op. */
#ifndef IPU_ENGINE_IR_OP_H
#define IPU_ENGINE_IR_OP_H

#include "engine/ir/ir.h"

enum {
    IPU_ANY_COUNT = -1
};

typedef enum ipu_op_flag {
    IPU_OP_ELEMENTWISE = 1 << 0, /* `opcode` says which */
    IPU_OP_VIEW = 1 << 1,        /* its result is its input's elements, renumbered */
    IPU_OP_EFFECT = 1 << 2,      /* it must run, in order, even if nothing uses its results */
    IPU_OP_PAYLOAD = 1 << 3,     /* it has a function of its own, and ipu_apply cannot make it */
    /* A primitive that makes its result in the tensor of its first input. By lowering, that tensor is no view
     * and no constant, shares no buffer with another input, and has no later reader. */
    IPU_OP_OVERWRITES = 1 << 4,
    IPU_OP_CROSSES_TILE_SETS = 1 << 6, /* it expects its input on the tiles that it is not on */
    IPU_OP_UNFOLDED = 1 << 5 /* its results are not static even if its inputs are: replicas may differ */
} ipu_op_flag;

typedef struct ipu_backward ipu_backward;

struct ipu_op {
    const char *name;
    int min_inputs, max_inputs;
    const char *attrs; /* the attributes that it takes, separated by spaces; NULL for none */
    unsigned flags;
    /* How many results a node has. NULL means one. */
    size_t (*count_outputs)(const ipu_node *node);
    /* Checks the inputs and attributes, and gives the type of each result. */
    ipu_status *(*shape)(const ipu_node *node, ipu_type *out_types);
    /* Appends simpler ops to `graph`, and returns the result. NULL, as a field or from a primitive that needs
     * no help, leaves the node as it is. */
    ipu_value *(*expand)(ipu_graph *graph, const ipu_node *node);
    /* The same, for a composite with several results. */
    void (*expand_all)(ipu_graph *graph, const ipu_node *node, ipu_value **out_results);
    /* Gives each wanted input its gradient, of the input's type, or leaves NULL for zeros. A composite
     * without a rule is expanded again in the backward graph, and differentiated there. */
    void (*grad)(const ipu_backward *b, const ipu_node *node, ipu_value **out_dx);
    ipu_opcode opcode;
};

size_t ipu_no_outputs(const ipu_node *node); /* for count_outputs */

/* Copies node->attr_count attributes into the node, and checks that its op takes them. */
ipu_status *ipu_node_take_attrs(ipu_node *node, const ipu_attr *attrs);

#endif
