/* What a converter is, and how it reads its node. The module keeps the first error, so a function here that
 * fails returns something harmless, and a converter checks only before it looks inside a value. */
#ifndef IPU_ENGINE_ONNX_CONVERT_H
#define IPU_ENGINE_ONNX_CONVERT_H

#include "engine/onnx/scope.h"
#include "engine/ops/formula.h"

typedef struct ipu_onnx_node {
    ipu_graph *g;
    ipu_onnx_scope *scope;
    const ipu_pb_node *proto;
    const struct ipu_onnx_converter *converter; /* NULL for a call or a custom op */
    int64_t opset;
    size_t attribute_count;
    const ipu_pb_attribute **attributes; /* with references to a function's own resolved */
    size_t input_count, output_count;
    /* NULL for an input that is left out, up to the converter's most. Required inputs are never NULL. */
    ipu_value **in;
    ipu_onnx_binding *inputs;
    /* A converter sets the `value` of any output after the first, and the `dtype` where the result is 64 bits
     * wide for a reason of its own. Otherwise it follows the first input of the same narrow type. */
    ipu_onnx_binding *outputs;
} ipu_onnx_node;

#define IPU_ONNX_INFERRED ((ipu_dtype)0xFF) /* an output's dtype, until it is set */
#define IPU_ONNX_ALL_INPUTS (~0U)

typedef struct ipu_onnx_converter {
    const char *op_type;
    ipu_value *(*convert)(ipu_onnx_node *node); /* returns the first output */
    int min_inputs, max_inputs;                 /* the latter may be IPU_ANY_COUNT */
    const char *attributes;                     /* separated by spaces; any other is refused */
    /* For converters that serve several ops. */
    const ipu_op *op;
    ipu_opcode opcode;
    /* A bit for each input; the last stands for all later ones. */
    unsigned static_inputs;    /* the importer reads their values */
    unsigned type_inputs;      /* only their shapes or dtypes matter */
    unsigned bound_inputs;     /* limits, where a saturated integer means what the original did */
    unsigned moved_inputs;     /* their elements pass to the result unchanged, saturated or not */
    unsigned untrained_inputs; /* settings that come as tensors, and get no gradient */
    unsigned optional_inputs;  /* of a variadic op, those that may be left out */
    unsigned sequence_inputs;  /* they may be sequences, and are then NULL in `in` */
} ipu_onnx_converter;

/* The op_type, in any family's table, of an op of PopART's own domain. */
#define IPU_GRAPHCORE(op_type) "ai.graphcore." op_type
/* The same for ONNX Runtime's. */
#define IPU_ONNX_RUNTIME_DOMAIN "com.microsoft"
#define IPU_MICROSOFT(op_type) IPU_ONNX_RUNTIME_DOMAIN "." op_type

#define IPU_ONNX_BIT(input) (1U << (input))

static inline bool ipu_onnx_has_bit(unsigned inputs, size_t index) {
    return inputs >> (index < 31 ? index : 31) & 1;
}

/* Each family ends with an entry that has no op_type. */
extern const ipu_onnx_converter ipu_onnx_constants[], ipu_onnx_control[], ipu_onnx_elementwise[],
    ipu_onnx_indexing[], ipu_onnx_norms[], ipu_onnx_products[], ipu_onnx_reductions[], ipu_onnx_resizing[],
    ipu_onnx_shapes[], ipu_onnx_windows[];

extern const ipu_onnx_converter ipu_onnx_attention[], ipu_onnx_class_losses[], ipu_onnx_ngrams[],
    ipu_onnx_packing[], ipu_onnx_quantized[], ipu_onnx_sampling[], ipu_onnx_scatters[], ipu_onnx_signals[],
    ipu_onnx_stateful[];

extern const ipu_onnx_converter ipu_onnx_graphcore_indexing[], ipu_onnx_graphcore_losses[],
    ipu_onnx_graphcore_math[], ipu_onnx_graphcore_program[];

extern const ipu_onnx_converter ipu_onnx_runtime_fused[], ipu_onnx_runtime_quantized[], ipu_onnx_sequences[];

enum {
    IPU_ONNX_MAX_CONVOLUTIONS = 256 /* in a MultiConv */
};

/* Converters that a family other than their own lists. */
ipu_value *ipu_onnx_convert_depth_to_space(ipu_onnx_node *n);
ipu_value *ipu_onnx_convert_multiconv(ipu_onnx_node *n);
ipu_value *ipu_onnx_convert_reshape(ipu_onnx_node *n);
ipu_value *ipu_onnx_convert_slice(ipu_onnx_node *n);
extern const ipu_onnx_converter ipu_onnx_batch_norms[], ipu_onnx_ctc[], ipu_onnx_loops[], ipu_onnx_random[],
    ipu_onnx_recurrent[];

ipu_value *ipu_onnx_convert_einsum(ipu_onnx_node *n);
ipu_value *ipu_onnx_convert_packed_block(ipu_onnx_node *n);
void ipu_onnx_convert_call(ipu_onnx_node *n, const ipu_pb_function *function);
void ipu_onnx_convert_custom(ipu_onnx_node *n); /* sets the value of each output */

/* The first result of a standard op on these inputs, with the node's attributes and later outputs. */
ipu_value *ipu_onnx_convert_as(const ipu_onnx_node *n, const char *op_type, size_t input_count,
                               ipu_value *const *inputs);
ipu_value *ipu_onnx_quantize_dynamically(ipu_graph *g, ipu_value *x, ipu_value **out_scale,
                                         ipu_value **out_zero_point);

/* hints.c. What a node says of where it was written, and of how to compute it. */
void ipu_onnx_begin_op(const ipu_onnx_node *n);
/* For a model that a script would give to the vendor's PopART. */
void ipu_onnx_note_portability(const ipu_onnx_node *n);
void ipu_onnx_read_hints(const ipu_onnx_node *n);
void ipu_onnx_tune(const ipu_onnx_node *n, size_t first_node);

/* popart_rules.c. */
void ipu_onnx_check_as_popart(const ipu_onnx_node *n);
void ipu_onnx_refuse_attribute(const ipu_onnx_node *n, const char *name);
/* PopART multiplies float16 by one float32, and gives float16. */
bool ipu_onnx_is_mixed_product(const ipu_onnx_node *n);

/* These return NULL. */
void *ipu_onnx_invalid(const ipu_onnx_node *n, const char *format, ...) IPU_PRINTF(2, 3);
void *ipu_onnx_unsupported(const ipu_onnx_node *n, const char *format, ...) IPU_PRINTF(2, 3);
/* For a message that programs match from its start, so that it must name the op itself. */
void *ipu_onnx_refuse_verbatim(const ipu_onnx_node *n, ipu_status *status);
bool ipu_onnx_failed(const ipu_onnx_node *n);
/* Lasts as long as the import. NULL on failure. */
void *ipu_onnx_alloc(const ipu_onnx_node *n, size_t count, size_t item_bytes);
/* Adds to the size that the model has expanded to. Fails, and is false, past the limit. */
bool ipu_onnx_count_nodes(const ipu_onnx_node *n, size_t count);
bool ipu_onnx_is_training(const ipu_onnx_node *n);
/* An ipu_step_seed that no other op of the model has. */
ipu_value *ipu_onnx_next_seed(const ipu_onnx_node *n);
/* The ipu_step_seed of this number, made to differ in each pass of the loops around the node. */
ipu_value *ipu_onnx_seed(const ipu_onnx_node *n, uint32_t number);
/* Its index among words separated by spaces, or -1. */
int ipu_onnx_find_word(const char *words, const char *word);

/* Attributes. Integers saturate at 32 bits, as those in tensors do, so a product of two cannot overflow. */
#define IPU_ONNX_KIND(kind) IPU_PB__ATTRIBUTE__KIND__##kind
const ipu_pb_attribute *ipu_onnx_find_attribute(const ipu_onnx_node *n, const char *name); /* of any kind */
const ipu_pb_attribute *ipu_onnx_attribute(const ipu_onnx_node *n, const char *name,
                                           IpuPb__Attribute__Kind kind);
int64_t ipu_onnx_int(const ipu_onnx_node *n, const char *name, int64_t otherwise);
int64_t ipu_onnx_required_int(const ipu_onnx_node *n, const char *name);
double ipu_onnx_real(const ipu_onnx_node *n, const char *name, double otherwise);
/* Which of `choices`, separated by spaces, a string is. The first is the default. */
int ipu_onnx_choice(const ipu_onnx_node *n, const char *name, const char *choices);
/* The `axis` attribute, counted from the start. */
int ipu_onnx_axis(const ipu_onnx_node *n, int rank, int64_t otherwise);
ipu_dtype ipu_onnx_dtype_attribute(const ipu_onnx_node *n, const char *name, ipu_dtype otherwise);
/* Refuses a `stash_type` other than the float32 in which we compute. */
void ipu_onnx_check_stash_type(const ipu_onnx_node *n);

/* Settings that are an attribute in old opsets and an input in new ones. `items` is NULL if neither is given.
 * `name` is the attribute's, and says what the input is. */
typedef struct ipu_onnx_ints {
    size_t count;
    const int64_t *items;
} ipu_onnx_ints;

typedef struct ipu_onnx_reals {
    size_t count;
    const double *items;
} ipu_onnx_reals;

#define IPU_ONNX_NO_INPUT SIZE_MAX
ipu_onnx_ints ipu_onnx_read_ints(const ipu_onnx_node *n, const char *name, size_t input);
ipu_onnx_reals ipu_onnx_read_reals(const ipu_onnx_node *n, const char *name, size_t input);
/* The same, for exactly `count` integers. It fills `out_values` with `otherwise` if they are absent or wrong.
 */
void ipu_onnx_fill_ints(const ipu_onnx_node *n, const char *name, size_t input, size_t count,
                        int64_t otherwise, int64_t *out_values);
/* The one element of an input. */
double ipu_onnx_read_scalar(const ipu_onnx_node *n, const char *name, size_t input, double otherwise);

/* Distinct axes, counted from the start. */
typedef struct ipu_onnx_axes {
    int count;
    int64_t items[IPU_MAX_RANK];
    unsigned bits;
} ipu_onnx_axes;

ipu_onnx_axes ipu_onnx_resolve_axes(const ipu_onnx_node *n, ipu_onnx_ints list, int rank);
ipu_onnx_axes ipu_onnx_axis_range(int first, int end);
#define IPU_ONNX_AXES_ATTR(axes) IPU_INTS("axes", (axes).count, (axes).items)

/* Applies to the node's first inputs an op whose second result is indices, of that dtype in the model. */
ipu_value *ipu_onnx_with_indices(ipu_onnx_node *n, const ipu_op *op, size_t input_count, ipu_dtype dtype,
                                 size_t attr_count, const ipu_attr *attrs);

/* Whether the model names this output. */
bool ipu_onnx_wants(const ipu_onnx_node *n, size_t output);
/* Fails, and is false, unless an input has these extents. -1 stands for any. */
bool ipu_onnx_expect_shape(const ipu_onnx_node *n, size_t input, int rank, const int64_t *dims);
/* An input [batch, tokens, heads x features], with its last axis in two. */
ipu_value *ipu_onnx_split_heads(const ipu_onnx_node *n, size_t input, int64_t heads);

/* An input of one element, which need not be static, with rank 0. */
ipu_value *ipu_onnx_scalar_input(const ipu_onnx_node *n, size_t input);

#endif
