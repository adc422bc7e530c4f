/* Modules for front ends whose tensors change in place, and whose graphs change after they are called.
 *
 * In an editable module, ops run in the order in which they were added, and a value stands for its storage:
 * an op reads what that holds when the op runs. Parameters and variables are on the IPU that uses them.
 * What a later edit could put right, such as a missing argument, is checked by compiling.
 * Nodes belong to their module. Functions that take an index return NULL past the last one. */
#ifndef IPUSIM_EDIT_H
#define IPUSIM_EDIT_H

#include <ipusim/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ipu_node ipu_node; /* one op in a graph */

IPU_API ipu_status *ipu_module_create_editable(ipu_module **out_module);
/* Hands over the module's error, if any, so that building can go on without the call that failed. */
IPU_API ipu_status *ipu_module_take_error(ipu_module *module);

/* The ops added until the matching close are one of the user's: errors call it `kind`, and its elementwise
 * parts fuse. Of nested pairs the outermost counts. */
IPU_API void ipu_module_open_op(ipu_module *module, const char *kind);
IPU_API void ipu_module_close_op(ipu_module *module);
/* Says why the vendor's SDK would reject the op that is open. The option `preflight` gives each reason once.
 */
IPU_API void ipu_module_note_unportable(ipu_module *module, const char *reason);
/* Ops added from now on run on the tiles that the option `io-tiles` sets aside, or on the others. */
IPU_API void ipu_module_use_io_tiles(ipu_module *module, bool is_io);

/* Whether the user asked for the ops added until the matching close to run in sequence. Groups nest, and two
 * ops are in sequence if the innermost group that has both is. */
IPU_API void ipu_module_open_group(ipu_module *module, bool in_sequence);
IPU_API void ipu_module_close_group(ipu_module *module);
/* An error if a result would depend on the order of ops that neither data nor a sequence orders. */
IPU_API ipu_status *ipu_module_check_order(const ipu_module *module);

/* Overwrites `dest` with `source`, which has its type. The result shares the storage of `dest`. */
IPU_API ipu_value *ipu_write(ipu_graph *graph, ipu_value *dest, ipu_value *source);
/* Makes the new result of an identity, detach, reshape, transpose, slice, broadcast or concat share its
 * inputs' storage. Returns `value`. */
IPU_API ipu_value *ipu_share_storage(ipu_value *value);
/* What the graph writes to this parameter reaches the argument: at every call, or at this one. */
IPU_API void ipu_parameter_set_by_reference(ipu_value *parameter);
IPU_API void ipu_node_set_by_reference(ipu_node *node, size_t input);
/* True if its graph, or one that that runs, writes to the parameter. */
IPU_API bool ipu_parameter_is_written(const ipu_value *parameter);

/* Changes how many entries the buffer has, even after ops have used it. */
IPU_API void ipu_remote_buffer_resize(ipu_remote_buffer *buffer, int64_t entries);

/* Passes `value` on unchanged, and appends it to an output stream. So does its gradient. Either stream may be
 * NULL. */
IPU_API ipu_value *ipu_tap(ipu_graph *graph, ipu_value *value, const char *stream,
                           const char *gradient_stream);

/* Brings `value` into `graph` from a graph that runs it, as a parameter of every graph in between. */
IPU_API ipu_value *ipu_graph_capture(ipu_graph *graph, ipu_value *value, bool by_reference);
/* Nothing may run the graph yet. */
IPU_API void ipu_graph_remove_result(ipu_graph *graph, size_t index);
/* These make the nodes from `first_node` on the body of a loop of `count` passes, and return it. Variables
 * stay where they are. A pipeline's stage sees what all stages wrote to outer values before its turn in the
 * cycle. */
IPU_API ipu_graph *ipu_graph_repeat_tail(ipu_graph *graph, size_t first_node, int64_t count);
IPU_API ipu_graph *ipu_graph_pipeline_tail(ipu_graph *graph, size_t first_node, int64_t count);

IPU_API ipu_graph *ipu_module_graph(ipu_module *module, size_t index);
IPU_API const char *ipu_graph_name(const ipu_graph *graph);
IPU_API ipu_value *ipu_graph_parameter(const ipu_graph *graph, size_t index);
IPU_API ipu_value *ipu_graph_result(const ipu_graph *graph, size_t index);
IPU_API ipu_node *ipu_graph_node(const ipu_graph *graph, size_t index);
IPU_API size_t ipu_graph_node_count(const ipu_graph *graph);

IPU_API const char *ipu_node_op(const ipu_node *node); /* as in docs/ops.md, or "call", "host_load"... */
IPU_API int ipu_node_ipu(const ipu_node *node);
IPU_API int ipu_node_stage(const ipu_node *node); /* -1 for none */
IPU_API ipu_value *ipu_node_input(const ipu_node *node, size_t index);
/* A call has one for each result of its graph, including those added later. */
IPU_API ipu_value *ipu_node_output(const ipu_node *node, size_t index);
IPU_API ipu_graph *ipu_node_callee(const ipu_node *node, size_t index);
IPU_API const ipu_attr *ipu_node_attr(const ipu_node *node, const char *name); /* NULL if absent */
/* Adds or replaces an attribute that leaves the results' types as they are. */
IPU_API void ipu_node_set_attr(ipu_node *node, const ipu_attr *attr);

IPU_API ipu_graph *ipu_value_graph(const ipu_value *value);
IPU_API ipu_node *ipu_value_producer(const ipu_value *value); /* NULL for a parameter */
IPU_API const char *ipu_value_name(const ipu_value *value);   /* may be NULL */
IPU_API void ipu_value_set_name(ipu_value *value, const char *name);
/* -1 for a parameter, a variable or a constant that nothing has used. */
IPU_API int ipu_value_ipu(const ipu_value *value);
IPU_API bool ipu_value_is_on_io_tiles(const ipu_value *value);

#ifdef __cplusplus
}
#endif
#endif
