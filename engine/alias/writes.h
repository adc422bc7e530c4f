/* Which values of an editable module are written in place, and by what. */
#ifndef IPU_ENGINE_ALIAS_WRITES_H
#define IPU_ENGINE_ALIAS_WRITES_H

#include "engine/ir/edit.h"
#include "engine/ops/storage.h"

/* Graphs are examined when they are first asked about. */
typedef struct ipu_writes {
    ipu_arena *arena;
    bool *is_written;  /* by value id */
    bool *is_examined; /* by graph index */
    bool *has_writes;
} ipu_writes;

bool ipu_writes_start(ipu_writes *w, ipu_arena *arena, const ipu_module *module);
bool ipu_graph_has_writes(ipu_writes *w, const ipu_graph *graph);
bool ipu_value_is_written(ipu_writes *w, const ipu_value *value);
/* The node is a write to this input, or runs a graph whose writes reach it. */
bool ipu_node_writes_input(ipu_writes *w, const ipu_node *node, size_t input);
/* The parameter is written, and some caller sees that. */
bool ipu_parameter_is_written_back(ipu_writes *w, const ipu_graph *graph, size_t index);

/* The node of a value that shares the storage of that node's inputs, or else NULL. */
static inline const ipu_node *ipu_view_node(const ipu_value *value) {
    return value->producer && value->producer->shares_storage ? value->producer : NULL;
}

#endif
