/* Reading ONNX models. */
#ifndef IPUSIM_ONNX_H
#define IPUSIM_ONNX_H

#include <ipusim/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ipu_onnx ipu_onnx; /* use from one thread at a time */

/* The caller owns *out_model, which is NULL on failure. External data is looked for beside the file. */
IPU_API ipu_status *ipu_onnx_open(const char *path, ipu_onnx **out_model);
/* From a serialised ModelProto. `folder` holds its external data, and may be NULL. */
IPU_API ipu_status *ipu_onnx_parse(const void *bytes, size_t size_bytes, const char *folder,
                                   ipu_onnx **out_model);
IPU_API void ipu_onnx_destroy(ipu_onnx *model); /* accepts NULL */
/* For a front end that opens external data itself: an error unless that model may keep data in `file`.
 * A model whose path is NULL has the working directory as its folder. */
IPU_API ipu_status *ipu_onnx_check_external_file(const char *model_path, const char *file);

/* The ops that can be imported, such as "Conv" and "ai.graphcore.Scale". NULL past the last. */
IPU_API const char *ipu_onnx_supported_op(size_t index);

/* The inputs that have no initialiser, and the outputs, in the file's order. Names last until destroy, and
 * are NULL for an index out of range. */
IPU_API size_t ipu_onnx_input_count(const ipu_onnx *model);
IPU_API const char *ipu_onnx_input_name(const ipu_onnx *model, size_t index);
/* What the model declares, for people: "float32 [batch,3]". */
IPU_API const char *ipu_onnx_input_description(const ipu_onnx *model, size_t index);
IPU_API size_t ipu_onnx_output_count(const ipu_onnx *model);
IPU_API const char *ipu_onnx_output_name(const ipu_onnx *model, size_t index);

/* Gives an input the shape of one batch. That also binds its symbolic dimensions for inputs not yet given
 * one. A shape that contradicts the model is an error saying what was expected. */
IPU_API ipu_status *ipu_onnx_set_shape(ipu_onnx *model, const char *input, int rank, const int64_t *dims);
/* The same, from an array that holds either one batch or all `batches` of them. All of them are stacked on
 * a new first axis, or joined along the first axis where that axis's extent is already known. */
IPU_API ipu_status *ipu_onnx_match_array(ipu_onnx *model, const char *input, int64_t batches, int rank,
                                         const int64_t *dims);
/* True while neither the model nor the shapes given so far settle this input's shape. */
IPU_API bool ipu_onnx_input_needs_shape(const ipu_onnx *model, size_t index);

/* True if a shape in the model depends on this input's values. Such an input must be fixed. */
IPU_API bool ipu_onnx_input_decides_shape(const ipu_onnx *model, size_t index);
/* Makes an input a constant, with no stream. `data` is row-major, and is copied. */
IPU_API ipu_status *ipu_onnx_fix_input(ipu_onnx *model, const char *input, ipu_dtype dtype, int rank,
                                       const int64_t *dims, const void *data);

/* Decodes a serialised TensorProto, such as a model's test data. *out_dims and *out_data, which is row-major
 * and at any alignment, last until destroy. */
IPU_API ipu_status *ipu_onnx_parse_tensor(ipu_onnx *model, const void *bytes, size_t size_bytes,
                                          ipu_dtype *out_dtype, int *out_rank, const int64_t **out_dims,
                                          const void **out_data);

/* Builds a module with a stream for each input and output. The caller owns *out_module, which borrows the
 * model's weights: destroy it first. If ops are unsupported, the error lists them all. */
IPU_API ipu_status *ipu_onnx_import(ipu_onnx *model, ipu_module **out_module);

typedef enum ipu_onnx_purpose {
    IPU_ONNX_TRAINING = 0,
    IPU_ONNX_INFERENCE = 1,
    IPU_ONNX_FROZEN = 2 /* inference with constant weights */
} ipu_onnx_purpose;

/* The same, as a model for ipu_schedule_build. Each tensor is a value of its own name, and there are no
 * output streams. Initialisers are variables, unless they are frozen or a shape depends on their values. */
IPU_API ipu_status *ipu_onnx_import_forward(ipu_onnx *model, ipu_onnx_purpose purpose,
                                            ipu_module **out_module);
/* Says that this initialiser's first axis counts groups of replicas. Its variable then lacks that axis, and
 * starts as the first group's value. */
IPU_API ipu_status *ipu_onnx_group_initializer(ipu_onnx *model, const char *initializer, int64_t groups);

/* How many replicas the model's collective ops are shared among. It is 1 at first. */
IPU_API ipu_status *ipu_onnx_set_replicas(ipu_onnx *model, int64_t replicas);
/* Whether PopART's GroupNormalization puts channel c in group c modulo their count. At first they are
 * adjacent. */
IPU_API void ipu_onnx_set_strided_groups(ipu_onnx *model, bool are_strided);

/* The types of a graph's tensors while it is being written. Use from one thread at a time. */
typedef struct ipu_onnx_draft ipu_onnx_draft;

/* The caller owns *out_draft, which is NULL on failure. `outer` is NULL, or the draft of the graph around
 * this one, which must last while this one is used. */
IPU_API ipu_status *ipu_onnx_draft_create(ipu_onnx_draft *outer, ipu_onnx_draft **out_draft);
IPU_API void ipu_onnx_draft_destroy(ipu_onnx_draft *draft); /* accepts NULL */
/* Takes a serialised ModelProto with more inputs, initialisers and nodes. The draft outlives an error,
 * without the tensors that were left. */
IPU_API ipu_status *ipu_onnx_draft_add(ipu_onnx_draft *draft, const void *bytes, size_t size_bytes);
/* False if the tensor is unknown. The dtype is the model's, so it may be 64 bits wide. */
IPU_API bool ipu_onnx_draft_tensor(const ipu_onnx_draft *draft, const char *name, ipu_dtype *out_dtype,
                                   int *out_rank, const int64_t **out_dims);

#ifdef __cplusplus
}
#endif
#endif
