/* The ops that have kernels or only move data, and functions that add them to a graph.
 * Like ipu_emit, each function accepts NULL values and returns NULL once the module has failed. */
#ifndef IPU_ENGINE_OPS_PRIMITIVES_H
#define IPU_ENGINE_OPS_PRIMITIVES_H

#include "engine/ir/op.h"
#include "sim/kernels/lookup.h"

extern const ipu_op ipu_op_constant, ipu_op_variable, ipu_op_assign;
extern const ipu_op ipu_op_host_load, ipu_op_host_store, ipu_op_remote_load, ipu_op_remote_store, ipu_op_copy;
extern const ipu_op ipu_op_io_tile_copy, ipu_op_abort;
extern const ipu_op ipu_op_call, ipu_op_repeat, ipu_op_pipeline, ipu_op_branch;
extern const ipu_op ipu_op_reshape, ipu_op_transpose, ipu_op_slice, ipu_op_broadcast;
extern const ipu_op ipu_op_concat, ipu_op_pad, ipu_op_gather, ipu_op_scatter, ipu_op_argsort;
extern const ipu_op ipu_op_matmul, ipu_op_conv, ipu_op_product, ipu_op_pool, ipu_op_unpool;
extern const ipu_op ipu_op_float8_factor, ipu_op_spread;
/* x [rows, depth], then for each column its rows (int32, ended early by -1) and values: [columns, width]. */
extern const ipu_op ipu_op_sparse_product;
extern const ipu_op ipu_op_map, ipu_op_reduce;
extern const ipu_op ipu_elementwise_ops[IPU_OPCODE_COUNT]; /* from IPU_CAST on */

/* Constants. `data` is not copied: it must last as long as the module. */
ipu_value *ipu_constant_borrowed(ipu_graph *g, const ipu_type *type, const void *data);
ipu_value *ipu_constant_sharing(ipu_graph *g, const ipu_type *type, const ipu_contents *contents);
/* A constant that takes its full size on the IPU but none on the host. */
ipu_value *ipu_splat(ipu_graph *g, const ipu_type *type, double value);
/* A rank-0 constant with the dtype of `like`. In an elementwise op it costs nothing. */
ipu_value *ipu_scalar(ipu_graph *g, const ipu_value *like, double value);
/* A broadcast scalar, which takes no room. */
ipu_value *ipu_filled(ipu_graph *g, const ipu_type *type, double value);
ipu_value *ipu_iota(ipu_graph *g, int64_t count); /* int32 0 .. count - 1 */

/* Streams whose host side has a wider dtype than `type`. */
ipu_value *ipu_host_load_as(ipu_graph *g, const char *stream, const ipu_type *type, ipu_dtype host_dtype);
void ipu_host_store_as(ipu_graph *g, const char *stream, ipu_value *x, ipu_dtype host_dtype);
ipu_stream *ipu_output_stream(ipu_module *module, const char *name, const ipu_type *type,
                              ipu_dtype host_dtype);

ipu_value *ipu_copy(ipu_graph *g, ipu_value *x, int ipu);
/* A call, a repeat or a pipeline. A call ignores `count`. */
ipu_node *ipu_emit_run(ipu_graph *g, const ipu_op *op, ipu_graph *inner, int64_t count,
                       ipu_value *const *arguments);

/* Elementwise. Operands broadcast as in NumPy, and must have one dtype: nothing is promoted. */
ipu_value *ipu_unary(ipu_graph *g, ipu_opcode opcode, ipu_value *x);
ipu_value *ipu_binary(ipu_graph *g, ipu_opcode opcode, ipu_value *x, ipu_value *y);
ipu_value *ipu_where(ipu_graph *g, ipu_value *condition, ipu_value *if_true, ipu_value *if_false);
ipu_value *ipu_cast(ipu_graph *g, ipu_value *x, ipu_dtype dtype); /* x itself if it has that dtype */
/* The same bits as another dtype. Both are 32 bits wide. */
ipu_value *ipu_reinterpret(ipu_graph *g, ipu_value *x, ipu_dtype dtype);
ipu_value *ipu_add(ipu_graph *g, ipu_value *x, ipu_value *y);
ipu_value *ipu_sub(ipu_graph *g, ipu_value *x, ipu_value *y);
ipu_value *ipu_mul(ipu_graph *g, ipu_value *x, ipu_value *y);
ipu_value *ipu_div(ipu_graph *g, ipu_value *x, ipu_value *y);

/* Each element's row-major number, as a uint32. It is computed where it is used, and never folded. */
ipu_value *ipu_element_numbers(ipu_graph *g, const ipu_type *shape);

ipu_status *ipu_refuse_float8(const ipu_value *x);
ipu_status *ipu_expect_log2_scale(const ipu_value *scale);
/* The float32 2^log2_scale. A run checks its range. */
ipu_value *ipu_float8_factor(ipu_graph *g, ipu_value *log2_scale);

/* Reduces the axes whose bits are set, leaving each with extent 1. A float result is accumulated in float32
 * and multiplied by `scale` before it is rounded, which is how to take a mean. */
ipu_value *ipu_reduce(ipu_graph *g, ipu_reduction reduction, ipu_value *x, unsigned axes, double scale);

/* Views. Axis i of a transpose is axis perm[i] of x. A slice has `count` indices; `step` may be negative. */
ipu_value *ipu_reshape(ipu_graph *g, ipu_value *x, int rank, const int64_t *dims);
ipu_value *ipu_transpose(ipu_graph *g, ipu_value *x, const int64_t *perm);
ipu_value *ipu_slice(ipu_graph *g, ipu_value *x, int axis, int64_t start, int64_t count, int64_t step);
ipu_value *ipu_broadcast(ipu_graph *g, ipu_value *x, int rank, const int64_t *dims);

ipu_value *ipu_concat(ipu_graph *g, size_t count, ipu_value *const *parts, int axis);
/* One amount, at least 0, for each axis. */
ipu_value *ipu_pad(ipu_graph *g, ipu_value *x, const int64_t *before, const int64_t *after, double value);
/* NumPy's take. Indices are int32 or uint32, and negative ones count from the end. */
ipu_value *ipu_gather(ipu_graph *g, ipu_value *table, ipu_value *indices, int axis);
/* The table with those rows updated, in the order of the indices. `updates` has the type of that gather. */
ipu_value *ipu_scatter(ipu_graph *g, ipu_value *table, ipu_value *indices, ipu_value *updates, int axis,
                       ipu_scatter_mode mode);

/* NumPy's matmul, for any numeric dtype. */
ipu_value *ipu_matmul(ipu_graph *g, ipu_value *a, ipu_value *b);

/* A sliding window over the last `rank` axes of a tensor. No figure is negative. */
typedef struct ipu_filter {
    int rank;
    int64_t taps[IPU_MAX_RANK], strides[IPU_MAX_RANK], dilations[IPU_MAX_RANK];
    int64_t before[IPU_MAX_RANK], after[IPU_MAX_RANK]; /* padding */
} ipu_filter;

/* Floats: x [batch, channels, space...], weights [outputs, channels / groups, taps...], 1 to 3 spatial axes.
 * The filter's taps are ignored: the weights give them. */
ipu_value *ipu_conv(ipu_graph *g, ipu_value *x, ipu_value *weights, const ipu_filter *filter, int64_t groups);
/* What both of those become, with the scale and the tuning of the node `whole`. The filter covers the last
 * row axes. left [groups..., rows..., depth], right [groups..., taps..., depth, columns] result [groups...,
 * rows..., columns] */
ipu_value *ipu_product(ipu_graph *g, const ipu_node *whole, ipu_value *left, ipu_value *right, int group_rank,
                       const ipu_filter *filter);
/* Checks the dtypes of a matmul's or a convolution's inputs, and gives that of its result. They are two of
 * one type, or two float8 and a log2 scale. */
ipu_status *ipu_product_dtype(const ipu_node *node, ipu_dtype *out_dtype);
/* The attributes by which a matmul, a convolution or a product overrides the options. */
#define IPU_TUNING_ATTRS "half_partials memory_proportion"
ipu_status *ipu_check_tuning(const ipu_node *node);
/* Gives the node that has just made `result` the tuning of `like`. Returns `result`. */
ipu_value *ipu_tuned_like(ipu_value *result, const ipu_node *like);
/* Floats: the sum or maximum of each window, times `scale`. Padding counts as the identity. */
ipu_value *ipu_pool(ipu_graph *g, ipu_reduction reduction, ipu_value *x, const ipu_filter *filter,
                    double scale);
/* What a pool or an unpool gives, without either: each axis's windows are laid out in turn. */
ipu_value *ipu_pool_by_axes(const ipu_node *node);

/* The filter in a node's attributes `taps`, `strides`, `dilations`, `before` and `after`, checked. A conv
 * or a product takes its taps from its weights. */
ipu_status *ipu_node_filter(const ipu_node *node, ipu_filter *out_filter);
#define IPU_FILTER_ATTRS(f)                                                                                  \
    IPU_INTS("strides", (f)->rank, (f)->strides), IPU_INTS("dilations", (f)->rank, (f)->dilations),          \
        IPU_INTS("before", (f)->rank, (f)->before), IPU_INTS("after", (f)->rank, (f)->after)
/* The attribute `same_padding`, which replaces `before` and `after`. It says which end gets an odd one. */
typedef enum ipu_same_padding {
    IPU_GIVEN_PADDING,
    IPU_SAME_UPPER,
    IPU_SAME_LOWER
} ipu_same_padding;

ipu_status *ipu_node_same_padding(const ipu_node *node, ipu_same_padding *out_same);
/* Shares `total` between the ends of an axis. A negative total is all at the end. */
void ipu_filter_share_padding(ipu_filter *filter, int axis, int64_t total, ipu_same_padding same);
/* How many input positions one window covers, gaps included. */
int64_t ipu_filter_span(const ipu_filter *filter, int axis);
/* Replaces the last extents of `type` by the number of windows along each. */
ipu_status *ipu_filter_apply(const ipu_filter *filter, ipu_type *type);

/* A constant, or a free view of one. It has no IPU of its own: each IPU that reads it gets the constant. */
bool ipu_value_is_floating(const ipu_value *value);
/* True for a one-element constant, or a view of one. */
bool ipu_value_scalar(const ipu_value *value, double *out_scalar);

/* The bits of a node's `axes` attribute, for a tensor of that rank. Absent means all of them. */
ipu_status *ipu_node_axes(const ipu_node *node, int rank, unsigned *out_axes);

#endif
