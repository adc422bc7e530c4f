/* Reading the structure of a module through its public handles. */
#include "engine/ir/op.h"

ipu_graph *ipu_module_graph(ipu_module *module, size_t index) {
    return module && index < module->graphs.count ? module->graphs.items[index] : NULL;
}

const char *ipu_graph_name(const ipu_graph *graph) {
    return graph ? graph->name : NULL;
}

ipu_value *ipu_graph_parameter(const ipu_graph *graph, size_t index) {
    return graph && index < graph->parameters.count ? graph->parameters.items[index] : NULL;
}

ipu_value *ipu_graph_result(const ipu_graph *graph, size_t index) {
    return graph && index < graph->results.count ? graph->results.items[index] : NULL;
}

ipu_node *ipu_graph_node(const ipu_graph *graph, size_t index) {
    return graph && index < graph->nodes.count ? graph->nodes.items[index] : NULL;
}

size_t ipu_graph_node_count(const ipu_graph *graph) {
    return graph ? graph->nodes.count : 0;
}

const char *ipu_node_op(const ipu_node *node) {
    return node ? node->op->name : NULL;
}

int ipu_node_ipu(const ipu_node *node) {
    return node ? node->site.ipu : IPU_UNPLACED;
}

int ipu_node_stage(const ipu_node *node) {
    return node ? node->site.stage : IPU_UNPLACED;
}

ipu_value *ipu_node_input(const ipu_node *node, size_t index) {
    return node && index < node->input_count ? node->in[index] : NULL;
}

ipu_value *ipu_node_output(const ipu_node *node, size_t index) {
    return node && index < node->output_count ? node->out[index] : NULL;
}

ipu_graph *ipu_node_callee(const ipu_node *node, size_t index) {
    return node && index < 2 ? node->payload.graphs[index] : NULL;
}

ipu_graph *ipu_value_graph(const ipu_value *value) {
    return value ? value->graph : NULL;
}

ipu_node *ipu_value_producer(const ipu_value *value) {
    return value ? value->producer : NULL;
}

const char *ipu_value_name(const ipu_value *value) {
    return value ? value->name : NULL;
}

void ipu_value_set_name(ipu_value *value, const char *name) {
    if (value)
        value->name = ipu_arena_string(&value->graph->module->arena, name);
}

int ipu_value_ipu(const ipu_value *value) {
    return value ? value->ipu : IPU_UNPLACED;
}

bool ipu_value_is_on_io_tiles(const ipu_value *value) {
    return value && value->on_io_tiles;
}
