/* The insides of an editable module. */
#ifndef IPU_ENGINE_IR_EDIT_H
#define IPU_ENGINE_IR_EDIT_H

#include "engine/ir/op.h"

typedef struct ipu_group {
    const struct ipu_group *outer;
    int depth;    /* 1 for the outermost */
    size_t index; /* below module->group_count */
    bool in_sequence;
} ipu_group;

/* For a pure module whose nodes and values are all placed. */
void ipu_module_make_editable(ipu_module *module);

/* As ipu_graph_begin_op, and fails unless the module is editable. */
bool ipu_graph_begin_edit(ipu_graph *graph, const char *kind);

/* For a node that was just appended: places what it is the first to use, and tells the graphs concerned. */
void ipu_edit_note_node(ipu_node *node);
/* For a result that was just appended: gives each call an output for it. */
void ipu_edit_note_result(ipu_graph *graph);

/* Directly or not. Each graph counts as run by itself. */
bool ipu_graph_is_run_by(ipu_graph *graph, const ipu_graph *outer);
size_t ipu_parameter_index(const ipu_value *parameter);
/* Of a node that runs a graph: the input that goes to the first parameter. */
size_t ipu_node_first_argument(const ipu_node *node);
bool ipu_node_add_argument(ipu_node *node, ipu_value *value);

#endif
