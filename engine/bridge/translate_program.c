/* Transfers, collectives and control flow for the vendor's SDK. */
#include "engine/bridge/translator.h"
#include "engine/ops/collectives.h"

#include <string.h>

static bool has_elements(const ipu_value *value) {
    return ipu_type_elems(&value->type) > 0;
}

int64_t ipu_vendor_state(ipu_translator *t, const char *name, const ipu_type *type, bool is_written) {
    ipu_package *package = t->package;
    if (ipu_dtype_is_float8(type->dtype))
        ipu_vendor_refuse(t, "float8 is not translated");
    if (is_written && (type->dtype == IPU_INT8 || type->dtype == IPU_UINT8))
        ipu_vendor_refuse(t, "'%s' is %s, which the SDK cannot read back", name, ipu_dtype_name(type->dtype));
    size_t *index = ipu_map_get(&t->state_indices, name, strlen(name));
    if (!index) {
        index = ipu_arena_copy(&t->scratch, &package->states.count, 1, sizeof *index);
        ipu_package_state state = {.name = ipu_arena_string(&package->arena, name)};
        if (!index || !IPU_PUSH(&package->arena, package->states, state))
            return 0;
        (void)ipu_map_put(&t->scratch, &t->state_indices, name, strlen(name), index);
    }
    package->states.items[*index].is_written |= is_written;
    return (int64_t)*index;
}

static void stream_transfer(ipu_translator *t, const ipu_node *node) {
    const ipu_stream *stream = node->payload.stream;
    if (!ipu_type_elems(&stream->type))
        return;
    if (ipu_dtype_is_float8(stream->type.dtype))
        ipu_vendor_refuse(t, "float8 is not translated");
    if (stream->to_host)
        ipu_vendor_begin(t, "HostStore", IPU_LIST(const ipu_vendor_tensor, ipu_vendor_read(t, node->in[0])));
    else
        ipu_vendor_bind(t, node->out[0], ipu_vendor_node(t, "HostLoad", 0, NULL));
    ipu_vendor_attr(t, "stream", json_integer((json_int_t)stream->index));
    t->package->uses_stream[stream->index] = true;
}

static void remote_transfer(ipu_translator *t, const ipu_node *node) {
    const ipu_remote_buffer *buffer = node->payload.remote_buffer;
    if (!ipu_type_elems(&buffer->type))
        return;
    bool is_store = node->op == &ipu_op_remote_store;
    size_t known_states = t->package->states.count;
    int64_t state = ipu_vendor_state(t, buffer->name, &buffer->type, is_store);
    if (t->package->states.count > known_states)
        ipu_vendor_push(t, t->package->buffers,
                        json_pack("{sI so so sI si}", "state", (json_int_t)state, "name",
                                  ipu_json_text(buffer->name), "type", ipu_json_type(&buffer->type),
                                  "entries", (json_int_t)buffer->entries, "ipu", t->site.ipu));
    ipu_vendor_tensor index = ipu_vendor_read(t, node->in[0]);
    if (is_store)
        ipu_vendor_begin(t, "RemoteStore",
                         IPU_LIST(const ipu_vendor_tensor, index, ipu_vendor_read(t, node->in[1])));
    else
        ipu_vendor_bind(t, node->out[0], IPU_VENDOR_NODE(t, "RemoteLoad", index));
    ipu_vendor_attr(t, "state", json_integer(state));
}

/* PopART finds the copies itself. */
static ipu_vendor_tensor read_on(ipu_translator *t, const ipu_value *value, int ipu) {
    ipu_site site = t->site;
    t->site.ipu = ipu;
    ipu_vendor_tensor x = ipu_vendor_read(t, value);
    if (t->package->api == IPU_POPXL && !ipu_value_is_floating(value) && value->ipu != ipu) {
        x = IPU_VENDOR_NODE(t, "IpuCopy", x);
        ipu_vendor_attr(t, "source", json_integer(value->ipu));
    }
    t->site = site;
    return x;
}

static void run_graphs(ipu_translator *t, const ipu_node *node) {
    ipu_graph *const *graphs = node->payload.graphs;
    ipu_vendor_tensor *inputs = IPU_NEW(&t->scratch, ipu_vendor_tensor, node->input_count);
    if (!inputs)
        return;
    size_t count = 0;
    size_t first_argument = node->op == &ipu_op_branch;
    if (first_argument)
        inputs[count++] = read_on(t, node->in[0], t->site.ipu);
    for (size_t i = first_argument; i < node->input_count; i++)
        if (has_elements(node->in[i]))
            inputs[count++] = read_on(t, node->in[i], graphs[0]->parameters.items[i - first_argument]->ipu);
    ipu_vendor_begin(t, first_argument ? "If" : node->op == &ipu_op_call ? "Call" : "Repeat", count, inputs);
    for (size_t i = 0; i < node->output_count; i++)
        if (has_elements(node->out[i]))
            ipu_vendor_bind(t, node->out[i], ipu_vendor_result(t));
    const int64_t indices[] = {(int64_t)graphs[0]->index, graphs[1] ? (int64_t)graphs[1]->index : 0};
    ipu_vendor_attr(t, "graphs", ipu_json_ints(graphs[1] ? 2 : 1, indices));
    ipu_vendor_attr(t, "count", json_integer(ipu_node_int(node, "count", 1)));
}

static ipu_vendor_tensor across(ipu_translator *t, const char *op, ipu_vendor_tensor x, ipu_groups groups) {
    ipu_vendor_tensor y = IPU_VENDOR_NODE(t, op, x);
    ipu_vendor_attr(t, "groups", ipu_json_ints(groups.replicas, groups.numbers));
    return y;
}

static ipu_vendor_tensor own_row(ipu_translator *t, ipu_vendor_tensor x, ipu_groups groups) {
    return across(t, "ReplicatedSlice", x, groups);
}

/* The SDK gathers along an axis, which a scalar lacks. */
static ipu_vendor_tensor all_gather(ipu_translator *t, const ipu_node *node, ipu_vendor_tensor x) {
    const ipu_type flat = {node->in[0]->type.dtype, 1, {ipu_type_elems(&node->in[0]->type)}};
    return across(t, "AllGather", ipu_vendor_reshape(t, x, &flat), ipu_node_groups(node));
}

static ipu_vendor_tensor all_to_all(ipu_translator *t, const ipu_node *node, ipu_vendor_tensor x) {
    const ipu_type *type = &node->in[0]->type;
    const int64_t members = type->dims[0];
    const ipu_type by_sender = {type->dtype, 3, {members, members, ipu_type_elems(type) / members}};
    ipu_vendor_tensor by_receiver =
        IPU_VENDOR_NODE(t, "Transpose", ipu_vendor_reshape(t, all_gather(t, node, x), &by_sender));
    ipu_vendor_attr(t, "perm", ipu_json_ints(IPU_LIST(const int64_t, 1, 0, 2)));
    return own_row(t, by_receiver, ipu_node_groups(node));
}

static ipu_vendor_tensor replica_index(ipu_translator *t) {
    int replicas = t->options->replicas;
    int64_t *zeros = IPU_NEW(&t->scratch, int64_t, replicas);
    uint32_t *numbers = IPU_NEW(&t->scratch, uint32_t, replicas);
    if (!zeros || !numbers)
        return 0;
    for (int i = 0; i < replicas; i++)
        numbers[i] = (uint32_t)i;
    ipu_vendor_tensor all =
        ipu_vendor_constant(t, &(ipu_type){IPU_UINT32, 1, {replicas}}, &(ipu_contents){.data = numbers});
    return replicas == 1 ? all : own_row(t, all, (ipu_groups){(size_t)replicas, zeros});
}

static ipu_vendor_tensor collective(ipu_translator *t, const ipu_node *node) {
    /* In the order of ipu_operator. */
    static const char *const operators[] = {"add", "mean", "mul", "min", "max", "and", "or", "square_add"};
    if (node->op == &ipu_op_replica_index)
        return replica_index(t);
    ipu_groups groups = ipu_node_groups(node);
    ipu_vendor_tensor x = ipu_vendor_read(t, node->in[0]);
    if (node->op == &ipu_op_all_gather)
        return all_gather(t, node, x);
    if (node->op == &ipu_op_all_to_all)
        return all_to_all(t, node, x);
    bool is_split = node->op == &ipu_op_reduce_split;
    if (ipu_node_operator(node) == IPU_OPERATOR_LOCAL)
        return is_split ? own_row(t, x, groups) : x;
    ipu_vendor_tensor y = across(t, is_split ? "ReduceScatter" : "AllReduce", x, groups);
    ipu_vendor_attr(t, "reduction", json_string(operators[ipu_node_operator(node)]));
    return y;
}

bool ipu_translate_program_op(ipu_translator *t, const ipu_node *node) {
    const ipu_op *op = node->op;
    if (op == &ipu_op_host_load || op == &ipu_op_host_store) {
        stream_transfer(t, node);
    } else if (op == &ipu_op_copy) {
        ipu_vendor_bind(t, node->out[0], read_on(t, node->in[0], node->out[0]->ipu));
    } else if (op == &ipu_op_remote_load || op == &ipu_op_remote_store) {
        ipu_vendor_expect_popxl(t, "a remote buffer");
        remote_transfer(t, node);
    } else if (op == &ipu_op_call || op == &ipu_op_repeat || op == &ipu_op_branch) {
        ipu_vendor_expect_popxl(t, "control flow");
        run_graphs(t, node);
    } else if (op == &ipu_op_all_reduce || op == &ipu_op_all_gather || op == &ipu_op_reduce_split ||
               op == &ipu_op_all_to_all || op == &ipu_op_replica_index) {
        ipu_vendor_expect_popxl(t, "a collective");
        ipu_vendor_bind(t, node->out[0], ipu_vendor_reshape(t, collective(t, node), &node->out[0]->type));
    } else {
        return false;
    }
    return true;
}
