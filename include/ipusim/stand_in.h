/* Stand-ins for compiled custom ops, and calling a host function in the middle of a program.
 *
 * The callbacks here return NULL, or a message that says why they failed, which is copied at once. */
#ifndef IPUSIM_STAND_IN_H
#define IPUSIM_STAND_IN_H

#include <ipusim/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ipu_custom_op ipu_custom_op;         /* one use of a custom op, while its stand-in is called */
typedef struct ipu_host_function ipu_host_function; /* belongs to its module */

/* A custom op's setting: `count` items, in the one of the three lists that is not NULL. */
typedef struct ipu_custom_attr {
    const char *name;
    bool is_list; /* otherwise `count` is 1 */
    size_t count;
    const int64_t *ints;
    const double *reals;
    const char *const *strings;
} ipu_custom_attr;

/* Adds ops to `graph` in place of `op`, and sets each of its results. It may be called more than once for one
 * use, and on any thread that builds a module. */
typedef const char *(*ipu_stand_in_fn)(void *context, ipu_graph *graph, ipu_custom_op *op);

/* For the whole process, from this version of the domain until the next that has a stand-in. It replaces an
 * earlier one of the same version, and a NULL `build` only removes that. The strings are copied. */
IPU_API ipu_status *ipu_stand_in_register(const char *domain, const char *name, int64_t version,
                                          ipu_stand_in_fn build, void *context);

IPU_API size_t ipu_custom_op_input_count(const ipu_custom_op *op);
IPU_API ipu_value *ipu_custom_op_input(const ipu_custom_op *op, size_t index); /* NULL if it is left out */
/* NULL past the last one. */
IPU_API const ipu_custom_attr *ipu_custom_op_attr(const ipu_custom_op *op, size_t index);
IPU_API size_t ipu_custom_op_result_count(const ipu_custom_op *op);
IPU_API void ipu_custom_op_set_result(ipu_custom_op *op, size_t index, ipu_value *value);

/* Adds a custom op, by calling its stand-in. On failure the results are NULL. */
IPU_API void ipu_apply_custom(ipu_graph *graph, const char *domain, const char *name, int64_t version,
                              size_t input_count, ipu_value *const *inputs, size_t attr_count,
                              const ipu_custom_attr *attrs, size_t result_count, ipu_value **out_results);

typedef struct ipu_host_array {
    ipu_dtype dtype;
    int rank;
    const int64_t *dims;
    void *data; /* row-major and aligned; valid during the call */
} ipu_host_array;

/* Fills `results`, which start as zeros. Calls come one at a time, on the thread that runs the session. */
typedef const char *(*ipu_host_fn)(const void *params, int replica, size_t input_count,
                                   const ipu_host_array *inputs, size_t result_count,
                                   const ipu_host_array *results);

/* `gradient` may be NULL. Its inputs are those of `run` and then the gradient of each result, and its results
 * are the gradient of each input. Both get a copy of `params`. */
IPU_API ipu_host_function *ipu_module_add_host_function(ipu_module *module, ipu_host_fn run,
                                                        ipu_host_fn gradient, const void *params,
                                                        size_t params_bytes);
/* Adds a call, whose results have `result_types`: their `data` is ignored. docs/custom-ops.md has the
 * attributes: cycles, gradient_cycles and on_host. On failure the results are NULL. */
IPU_API void ipu_call_host(ipu_graph *graph, const ipu_host_function *function, size_t input_count,
                           ipu_value *const *inputs, size_t attr_count, const ipu_attr *attrs,
                           size_t result_count, const ipu_host_array *result_types, ipu_value **out_results);

#ifdef __cplusplus
}
#endif
#endif
