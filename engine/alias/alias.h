/* The end of aliasing: graphs of an editable module, written again with pure values. */
#ifndef IPU_ENGINE_ALIAS_ALIAS_H
#define IPU_ENGINE_ALIAS_ALIAS_H

#include "engine/ir/op.h"

/* What compiling starts from: a module that is not editable, with what the main graph reaches. It borrows the
 * original's names and constants. */
ipu_status *ipu_module_resolve(const ipu_module *module, ipu_module **out_pure);
/* The same for an editable module, with what `watched`, of its main graph, holds at the end. */
ipu_status *ipu_module_resolve_watching(const ipu_module *module, const ipu_value *watched,
                                        ipu_module **out_pure, ipu_value **out_last);

/* Leaves the graph's own nodes fit to be read as pure values, with the same parameters, results and meaning.
 * If it writes to anything, its nodes become one call of a pure graph, then an ipu_op_write to each parameter
 * that it wrote. Such a parameter is read through an identity, whose result keeps the old contents. */
void ipu_graph_isolate_writes(ipu_graph *graph);

#endif
