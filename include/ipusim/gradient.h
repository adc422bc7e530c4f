/* Reverse-mode differentiation of the graphs of an editable module. Errors are kept by the module. */
#ifndef IPUSIM_GRADIENT_H
#define IPUSIM_GRADIENT_H

#include <ipusim/edit.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A backward graph, and what its parameters and results mean. It belongs to the module. */
typedef struct ipu_gradient ipu_gradient;

/* The backward graph takes the gradients of the `provided` results, then the forward values that it reads.
 * Those of them that are neither parameters nor results of `forward` are added to its results. It gives the
 * gradients of the `required` parameters, in order: zeros for one that no provided result depends on.
 * Graphs that `forward` runs are differentiated too, unless one of `known` is theirs. */
IPU_API ipu_gradient *ipu_differentiate(ipu_graph *forward, size_t provided_count, ipu_value *const *provided,
                                        size_t required_count, ipu_value *const *required, size_t known_count,
                                        ipu_gradient *const *known);

/* Describes a backward graph that the user wrote. Its parameter i is the forward value inputs[i], or the
 * gradient of that if is_gradient[i]. Its result i is the gradient of the forward parameter outputs[i]. */
IPU_API ipu_gradient *ipu_gradient_describe(ipu_graph *forward, ipu_graph *backward, size_t input_count,
                                            ipu_value *const *inputs, const bool *is_gradient,
                                            size_t output_count, ipu_value *const *outputs);
/* Differentiating a graph that runs this one is then an error, unless its gradient is given as known. */
IPU_API void ipu_graph_require_known_gradient(ipu_graph *graph);

IPU_API ipu_graph *ipu_gradient_forward(const ipu_gradient *gradient);
IPU_API ipu_graph *ipu_gradient_backward(const ipu_gradient *gradient);
/* These return NULL past the last index. The values are the forward graph's. */
IPU_API ipu_value *ipu_gradient_input(const ipu_gradient *gradient, size_t index, bool *out_is_gradient);
IPU_API ipu_value *ipu_gradient_output(const ipu_gradient *gradient, size_t index);
/* The gradients of other graphs that this one calls, at any depth. */
IPU_API ipu_gradient *ipu_gradient_inner(const ipu_gradient *gradient, size_t index);

#ifdef __cplusplus
}
#endif
#endif
