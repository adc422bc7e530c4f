/* Ops that are about where a value is kept, and not what it is. */
#ifndef IPU_ENGINE_OPS_STORAGE_H
#define IPU_ENGINE_OPS_STORAGE_H

#include "engine/ops/primitives.h"

extern const ipu_op ipu_op_identity, ipu_op_detach;
/* Its first input, with the gradient going to the second. */
extern const ipu_op ipu_op_straight_through;
/* In an editable module only. */
extern const ipu_op ipu_op_write, ipu_op_tap;
/* Pure forms. `update` equals its second input, and asks to be kept where the first was. `update_slice` is
 * its first input with a slice replaced by the second. `duplicate` has a tensor of its own. */
extern const ipu_op ipu_op_update, ipu_op_update_slice, ipu_op_duplicate;

/* Also for a model that a schedule will make editable. */
ipu_value *ipu_emit_tap(ipu_graph *g, ipu_value *x, const char *stream, const char *gradient_stream);
ipu_value *ipu_update(ipu_graph *g, ipu_value *old, ipu_value *x);
/* The inverse of ipu_slice, for a step of either sign. */
ipu_value *ipu_update_slice(ipu_graph *g, ipu_value *old, ipu_value *x, int axis, int64_t start,
                            int64_t step);

#endif
