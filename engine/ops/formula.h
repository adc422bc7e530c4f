/* Steps that many shape rules and expansions share. Those that emit ops accept NULL, as ipu_emit does. */
#ifndef IPU_ENGINE_OPS_FORMULA_H
#define IPU_ENGINE_OPS_FORMULA_H

#include "engine/ops/composites.h"

#define IPU_COMPOSITE(op_name, fewest_inputs, most_inputs, attributes, shape_rule, expansion)                \
    {                                                                                                        \
        .name = (op_name), .min_inputs = (fewest_inputs), .max_inputs = (most_inputs),                       \
        .attrs = (attributes), .shape = (shape_rule), .expand = (expansion)                                  \
    }

/* Shape rules. Inputs have one dtype, and broadcast to the result. */
ipu_status *ipu_shape_of_floats(const ipu_node *node, ipu_type *out_type);
ipu_status *ipu_shape_of_numbers(const ipu_node *node, ipu_type *out_type);

size_t ipu_two_outputs(const ipu_node *node); /* for count_outputs */

ipu_status *ipu_expect_float(const ipu_value *x);
ipu_status *ipu_expect_number(const ipu_value *x);
ipu_status *ipu_expect_same_dtype(const ipu_value *x, const ipu_value *like);
/* The `axis` attribute, for a tensor of that rank. */
ipu_status *ipu_formula_axis(const ipu_node *node, int rank, int64_t otherwise, int *out_axis);
/* The bits of the `axes` attribute, for an op that works along its first input's last axis by default. */
ipu_status *ipu_axes_or_last(const ipu_node *node, unsigned *out_axes);
/* For an expansion that repeats a check: keeps the error, and is true if there was none. */
bool ipu_succeeds(ipu_graph *g, ipu_status *status);
/* The `axis` of the first input, once the shape rule has checked it. */
int ipu_axis_or_last(ipu_graph *g, const ipu_node *node);

/* How many elements a reduction over these axes combines. */
int64_t ipu_elems_along(const ipu_type *type, unsigned axes);

/* float16 becomes float32. The casts fuse away, so a formula is rounded once, by ipu_as_result. */
ipu_value *ipu_widen(ipu_graph *g, ipu_value *x);
/* Gives `y` the dtype and shape of the node's result. */
ipu_value *ipu_as_result(ipu_graph *g, const ipu_node *node, ipu_value *y);

ipu_value *ipu_with_scalar(ipu_graph *g, ipu_opcode opcode, ipu_value *x, double y);
ipu_value *ipu_times(ipu_graph *g, ipu_value *x, double factor);
ipu_value *ipu_plus(ipu_graph *g, ipu_value *x, double term);
ipu_value *ipu_inverse(ipu_graph *g, ipu_value *x); /* 1 / x */
ipu_value *ipu_is_negative(ipu_graph *g, ipu_value *x);
ipu_value *ipu_differs(ipu_graph *g, ipu_value *x, ipu_value *y);
/* Of floats. Each axis is left with extent 1. */
ipu_value *ipu_mean(ipu_graph *g, ipu_value *x, unsigned axes);
/* The same, and over the replicas of a group too if the norm is sharded. */
ipu_value *ipu_norm_mean(ipu_graph *g, const ipu_node *norm, ipu_value *x, unsigned axes);

/* A vector, shaped to broadcast along `axis` of a tensor of that rank. */
ipu_value *ipu_along_axis(ipu_graph *g, ipu_value *vector, int axis, int rank);
/* The int32 index along `axis`, shaped to broadcast against `type`. */
ipu_value *ipu_positions(ipu_graph *g, const ipu_type *type, int axis);
/* Replaces `count` axes from `axis` on by `new_count` axes with these extents. */
ipu_value *ipu_regroup(ipu_graph *g, ipu_value *x, int axis, int count, size_t new_count,
                       const int64_t *extents);
#define IPU_DIMS(...) IPU_LIST(const int64_t, __VA_ARGS__)
/* Makes axis `from` axis `to`, keeping the others in order. */
ipu_value *ipu_move_axis(ipu_graph *g, ipu_value *x, int from, int to);
/* Pads one axis. A negative amount crops. */
ipu_value *ipu_pad_axis(ipu_graph *g, ipu_value *x, int axis, int64_t before, int64_t after, double value);
ipu_value *ipu_flip(ipu_graph *g, ipu_value *x, int axis);

#endif
