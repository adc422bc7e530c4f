/* A run on real IPUs. The SDK takes all of a run's inputs at once, and gives all its outputs at the end. So
 * where a stream has a callback, each iteration is a run of its own. */
#include "base/arithmetic.h"
#include "engine/device/hardware.h"

#include <string.h>

static size_t item_bytes(const ipu_port *port) {
    return (size_t)ipu_type_elems(&port->stream.type) * ipu_dtype_bytes(port->dtype);
}

/* Over all replicas, in one of the bridge's runs. */
static int64_t step_items(const ipu_loaded *loaded, size_t port) {
    return loaded->pass_items[port] * loaded->passes * loaded->replicas;
}

static bool is_called(const ipu_loaded *loaded, size_t port) {
    return loaded->ports[port].callback && loaded->pass_items[port];
}

/* Callbacks keep the program's order only if it is: inputs, then outputs. */
static ipu_status *check_callbacks(const ipu_loaded *loaded, bool *out_has_callbacks) {
    const char *start = "on real IPUs, a callback cannot serve the stream";
    const ipu_port *output = NULL;
    for (size_t i = 0; i < loaded->transfers.count; i++) {
        const ipu_port *port = &loaded->ports[loaded->transfers.items[i]];
        if (!is_called(loaded, loaded->transfers.items[i]))
            continue;
        if (output && !port->stream.to_host)
            return ipu_error(IPU_UNSUPPORTED, "%s '%s', which is read after another callback is given '%s'",
                             start, port->stream.name, output->stream.name);
        output = port->stream.to_host ? port : NULL;
    }
    for (size_t port = 0; port < loaded->port_count; port++) {
        if (!is_called(loaded, port))
            continue;
        int64_t own_items = 0;
        for (size_t i = 0; i < loaded->transfers.count; i++)
            own_items += loaded->transfers.items[i] == port;
        if (own_items != loaded->pass_items[port])
            return ipu_error(IPU_UNSUPPORTED, "%s '%s', which moves inside a call, a loop or a branch", start,
                             loaded->ports[port].stream.name);
        *out_has_callbacks = true;
    }
    return NULL;
}

typedef struct step {
    ipu_bytes payload;
    ipu_reply reply;
    size_t *offsets; /* by port: of its next item, in the payload or the reply */
} step;

static ipu_status *call_back(const ipu_loaded *loaded, step *s, bool to_host) {
    char *data = to_host ? s->reply.payload.data : s->payload.data;
    for (size_t i = 0; i < loaded->transfers.count; i++) {
        size_t index = loaded->transfers.items[i];
        const ipu_port *port = &loaded->ports[index];
        if (!is_called(loaded, index) || port->stream.to_host != to_host)
            continue;
        for (int replica = 0; replica < loaded->replicas; replica++, s->offsets[index] += item_bytes(port))
            if (!port->callback(port->context, replica, data + s->offsets[index]))
                return ipu_error(IPU_CANCELLED, "the callback of stream '%s' cancelled the run",
                                 port->stream.name);
    }
    return NULL;
}

static char *ring_item(const ipu_port *port, int64_t item) {
    return (char *)port->data + (size_t)((port->moved_items + item) % port->items) * item_bytes(port);
}

static ipu_status *pack_inputs(const ipu_loaded *loaded, step *s) {
    for (size_t i = 0; i < loaded->port_count; i++) {
        const ipu_port *port = &loaded->ports[i];
        if (port->stream.to_host)
            continue;
        s->offsets[i] = s->payload.size_bytes;
        char *room = ipu_bytes_extend(&s->payload, (size_t)step_items(loaded, i) * item_bytes(port));
        if (!room)
            return ipu_no_memory();
        for (int64_t item = 0; !port->callback && item < step_items(loaded, i); item++)
            memcpy(room + (size_t)item * item_bytes(port), ring_item(port, item), item_bytes(port));
    }
    return call_back(loaded, s, false);
}

/* The reply says how far each output, or an input inside a branch, has moved. */
static ipu_status *unpack_outputs(ipu_loaded *loaded, step *s) {
    const json_t *moved = json_object_get(s->reply.header, "moved");
    size_t offset = 0;
    for (size_t i = 0; i < loaded->port_count; i++) {
        ipu_port *port = &loaded->ports[i];
        if (!loaded->pass_items[i])
            continue;
        int64_t transfers = json_integer_value(json_array_get(moved, i));
        int64_t items = transfers < 0 ? -1 : ipu_count_product(transfers, loaded->replicas);
        size_t size_bytes = port->stream.to_host ? (size_t)items * item_bytes(port) : 0;
        if (items < 0 || items > step_items(loaded, i) || size_bytes > s->reply.payload.size_bytes - offset)
            return ipu_error(IPU_UNAVAILABLE, "the Poplar SDK moved the wrong amount of '%s'",
                             port->stream.name);
        s->offsets[i] = offset;
        for (int64_t item = 0; port->stream.to_host && !port->callback && item < items; item++)
            memcpy(ring_item(port, item), s->reply.payload.data + offset + (size_t)item * item_bytes(port),
                   item_bytes(port));
        offset += size_bytes;
        port->moved_items += items;
    }
    return call_back(loaded, s, true);
}

static ipu_status *take_step(ipu_loaded *loaded, step *s, int64_t *cycles) {
    json_t *request =
        json_pack("{ss s[] so}", "request", "run", "states", "seed",
                  loaded->has_new_seed ? json_integer((json_int_t)(loaded->seed & INT64_MAX)) : json_null());
    ipu_status *status = ipu_mirrors_before_run(loaded, json_object_get(request, "states"), &s->payload);
    if (!status)
        status = pack_inputs(loaded, s);
    if (status) {
        json_decref(request);
        return status;
    }
    status = ipu_hardware_ask(loaded, request, &s->payload, &s->reply);
    if (!loaded->bridge.pid)
        return status;
    loaded->has_new_seed = false;
    ipu_status *fetching = ipu_mirrors_after_run(loaded);
    if (status) {
        ipu_status_free(fetching);
        return status;
    }
    IPU_TRY(fetching);
    int64_t counted = json_integer_value(json_object_get(s->reply.header, "cycles"));
    *cycles = ipu_count_sum(*cycles, ipu_max64(counted, 0));
    return unpack_outputs(loaded, s);
}

static ipu_status *take_steps(ipu_loaded *loaded, size_t *offsets) {
    bool has_callbacks = false;
    IPU_TRY(check_callbacks(loaded, &has_callbacks));
    int64_t passes = has_callbacks ? 1 : loaded->iterations;
    if (!loaded->bridge.pid || loaded->passes != passes)
        IPU_TRY(ipu_hardware_connect(loaded, passes));
    for (size_t i = 0; i < loaded->port_count; i++)
        loaded->ports[i].moved_items = loaded->pass_items[i] ? 0 : loaded->ports[i].run_items;
    int64_t cycles = 0;
    for (int64_t done = 0; done < loaded->iterations; done += passes) {
        loaded->bridge.fraction_done = (double)done / (double)loaded->iterations;
        step s = {.offsets = offsets};
        ipu_status *status = take_step(loaded, &s, &cycles);
        ipu_bytes_release(&s.payload);
        ipu_reply_release(&s.reply);
        IPU_TRY(status);
    }
    loaded->cycles = cycles;
    return NULL;
}

ipu_status *ipu_hardware_run(ipu_loaded *loaded, ipu_progress_fn progress, void *context) {
    ipu_arena scratch = {0};
    size_t *offsets = IPU_NEW(&scratch, size_t, loaded->port_count);
    loaded->cycles = 0;
    loaded->bridge.progress = progress;
    loaded->bridge.context = context;
    loaded->bridge.fraction_done = 0;
    ipu_status *status = offsets ? take_steps(loaded, offsets) : ipu_no_memory();
    loaded->bridge.progress = NULL;
    ipu_arena_release(&scratch);
    return status;
}
