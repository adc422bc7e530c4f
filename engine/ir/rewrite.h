/* Changing and copying graphs. */
#ifndef IPU_ENGINE_IR_REWRITE_H
#define IPU_ENGINE_IR_REWRITE_H

#include "engine/ir/op.h"

/* Sees each node in order, with its inputs up to date and its site current. It may append nodes to the node's
 * graph. It returns true to drop the node, having replaced those of its results that are used. */
typedef bool (*ipu_rewrite_fn)(ipu_node *node, void *context);

ipu_status *ipu_rewrite_graph(ipu_graph *graph, ipu_rewrite_fn rewrite, void *context);
/* Every graph, including those that the rewriting adds. */
ipu_status *ipu_rewrite_module(ipu_module *module, ipu_rewrite_fn rewrite, void *context);

/* Later uses of `value` read `replacement`, which inherits its name. False if that is NULL. */
bool ipu_replace(ipu_value *value, ipu_value *replacement);

/* Appends a copy of `node`, from any graph, that reads `inputs`. NULL `payload` keeps the node's own. */
ipu_node *ipu_clone_node(ipu_graph *graph, const ipu_node *node, ipu_value *const *inputs,
                         const ipu_payload *payload);

/* Gives a new module the streams and remote buffers of another, under the same indices. */
void ipu_module_copy_channels(const ipu_module *module, ipu_module *clone);
/* A copy of what the main graph reaches. It borrows the original's names and constants. */
ipu_status *ipu_module_clone(const ipu_module *module, ipu_module **out_clone);

#endif
