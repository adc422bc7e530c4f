/* Building programs as graphs of tensor operations.
 *
 * A module keeps the first error that building it meets and ignores later calls, which then return NULL.
 * So formulas read as formulas, and the caller checks once: with ipu_module_check, or by compiling.
 * Graphs, values and remote buffers belong to their module. Use a module from one thread at a time. */
#ifndef IPUSIM_GRAPH_H
#define IPUSIM_GRAPH_H

#include <ipusim/dtype.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ipu_module ipu_module; /* a main graph and all that it refers to */
typedef struct ipu_graph ipu_graph;
typedef struct ipu_value ipu_value; /* a tensor of static shape; it never changes */
typedef struct ipu_remote_buffer ipu_remote_buffer;

/* An op's setting: `count` integers, or the number `real` when `ints` is NULL. */
typedef struct ipu_attr {
    const char *name;
    const int64_t *ints;
    size_t count;
    double real;
} ipu_attr;

/* The caller owns *out_module, which is NULL on failure. */
IPU_API ipu_status *ipu_module_create(ipu_module **out_module);
IPU_API void ipu_module_destroy(ipu_module *module); /* accepts NULL */
IPU_API ipu_graph *ipu_module_main(ipu_module *module);
IPU_API ipu_module *ipu_graph_module(ipu_graph *graph);
IPU_API ipu_status *ipu_module_check(const ipu_module *module); /* a copy of the first error */
/* The program as text, for people. *out_text is valid until the next dump or destroy. */
IPU_API ipu_status *ipu_module_dump(ipu_module *module, const char **out_text);

/* Ops added from now on run on this IPU, in this pipeline stage (-1 for none). The default is 0, -1. */
IPU_API void ipu_module_set_placement(ipu_module *module, int ipu, int stage);
/* Errors and reports call the ops added from now on `name`, at file:line. The strings may be NULL. */
IPU_API void ipu_module_set_source(ipu_module *module, const char *name, const char *file, int line);

/* A graph for ipu_call, ipu_repeat or ipu_branch. It sees only its own parameters. */
IPU_API ipu_graph *ipu_module_add_graph(ipu_module *module, const char *name);
IPU_API ipu_value *ipu_graph_add_parameter(ipu_graph *graph, ipu_dtype dtype, int rank, const int64_t *dims);
IPU_API void ipu_graph_add_result(ipu_graph *graph, ipu_value *value);

IPU_API ipu_dtype ipu_value_dtype(const ipu_value *value);
IPU_API int ipu_value_rank(const ipu_value *value); /* -1 for NULL */
IPU_API const int64_t *ipu_value_dims(const ipu_value *value);

/* `data` is row-major, and is copied. */
IPU_API ipu_value *ipu_constant(ipu_graph *graph, ipu_dtype dtype, int rank, const int64_t *dims,
                                const void *data);
/* State that lasts from run to run, in the main graph. The result is its value when a run starts.
 * `initial` is copied; NULL means zeros. */
IPU_API ipu_value *ipu_variable(ipu_graph *graph, const char *name, ipu_dtype dtype, int rank,
                                const int64_t *dims, const void *initial);
/* Makes `value` the variable's contents when the run ends. */
IPU_API void ipu_assign(ipu_graph *graph, ipu_value *variable, ipu_value *value);

/* Adds an op, and returns its first result. docs/ops.md lists the ops and their attributes. */
IPU_API ipu_value *ipu_apply(ipu_graph *graph, const char *op, size_t input_count, ipu_value *const *inputs,
                             size_t attr_count, const ipu_attr *attrs);
/* Sends `value` over the links. An op can read only values that are on its own IPU. */
IPU_API ipu_value *ipu_copy_to_ipu(ipu_graph *graph, ipu_value *value, int ipu);

/* Each execution takes the next item of the named input stream, or appends one to the output stream. */
IPU_API ipu_value *ipu_host_load(ipu_graph *graph, const char *stream, ipu_dtype dtype, int rank,
                                 const int64_t *dims);
IPU_API void ipu_host_store(ipu_graph *graph, const char *stream, ipu_value *value);

/* `entries` tensors in streaming memory, zero at first. An `index` is one int32 or uint32. */
IPU_API ipu_remote_buffer *ipu_module_add_remote_buffer(ipu_module *module, const char *name, int64_t entries,
                                                        ipu_dtype dtype, int rank, const int64_t *dims);
IPU_API ipu_value *ipu_remote_load(ipu_graph *graph, ipu_remote_buffer *buffer, ipu_value *index);
IPU_API void ipu_remote_store(ipu_graph *graph, ipu_remote_buffer *buffer, ipu_value *index,
                              ipu_value *value);

/* In the calls below, `arguments` has one value for each parameter of the graph that is run, and
 * `out_results` has room for each of its results. That graph cannot be changed afterwards. */
IPU_API void ipu_call(ipu_graph *graph, ipu_graph *callee, ipu_value *const *arguments,
                      ipu_value **out_results);
/* Runs `body` `count` times. Its N results are the next pass's first N parameters. */
IPU_API void ipu_repeat(ipu_graph *graph, ipu_graph *body, int64_t count, ipu_value *const *arguments,
                        ipu_value **out_results);
/* As ipu_repeat, but the body's stages overlap: stage s works on pass i while stage s+1 has pass i-1. */
IPU_API void ipu_pipeline(ipu_graph *graph, ipu_graph *body, int64_t count, ipu_value *const *arguments,
                          ipu_value **out_results);
/* Runs one of two graphs of the same signature. `predicate` is one bool. */
IPU_API void ipu_branch(ipu_graph *graph, ipu_value *predicate, ipu_graph *if_true, ipu_graph *if_false,
                        ipu_value *const *arguments, ipu_value **out_results);

#ifdef __cplusplus
}
#endif
#endif
