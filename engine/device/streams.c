/* A session's inputs and outputs: their checks, conversions and memory. */
#include "base/arithmetic.h"
#include "base/host_memory.h"
#include "engine/device/session.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static ipu_status *unknown_port(const ipu_session *session, const char *name, bool to_host) {
    const char *kind = to_host ? "output" : "input";
    ipu_text names = {0};
    for (size_t i = 0; i < session->port_count; i++)
        if (session->ports[i].stream.to_host == to_host)
            ipu_text_append(&names, "%s'%s'", names.length ? ", " : "", session->ports[i].stream.name);
    ipu_status *status = names.failed
                             ? ipu_no_memory()
                             : ipu_error(IPU_INVALID, "there is no %s '%s'; the program has %s", kind,
                                         name ? name : "", names.length ? names.chars : "none");
    ipu_text_release(&names);
    return status;
}

static ipu_port *find_port(const ipu_session *session, const char *name, bool to_host) {
    return name ? ipu_map_get(&session->port_names[to_host], name, strlen(name)) : NULL;
}

static bool is_bound(const ipu_port *port) {
    return port->is_borrowed || port->callback;
}

static void unbind(ipu_port *port) {
    if (!port->is_borrowed)
        free(port->data);
    *port = (ipu_port){.stream = port->stream,
                       .dtype = port->dtype,
                       .run_items = port->run_items,
                       .seconds = port->seconds,
                       .timed_items = port->timed_items};
}

/* Zeroed, and never NULL on success. */
static ipu_status *allocate_items(const ipu_port *port, int64_t items, ipu_dtype dtype, void **out_data) {
    int64_t elems = ipu_type_elems(&port->stream.type);
    IPU_TRY(ipu_check_host_memory((double)items * (double)elems * (double)ipu_dtype_bytes(dtype)));
    *out_data = calloc((size_t)ipu_max64(items * elems, 1), ipu_dtype_bytes(dtype));
    return *out_data ? NULL : ipu_no_memory();
}

static bool same_dims(int rank, const int64_t *a, const int64_t *b) {
    for (int axis = 0; axis < rank; axis++)
        if (a[axis] != b[axis])
            return false;
    return true;
}

static void stack_dims(const ipu_type *type, int64_t items, int64_t *out_dims) {
    out_dims[0] = items;
    memcpy(out_dims + 1, type->dims, (size_t)type->rank * sizeof *out_dims);
}

static ipu_status *count_given_items(const ipu_port *port, int rank, const int64_t *dims,
                                     int64_t *out_items) {
    const ipu_type *type = &port->stream.type;
    *out_items = 1;
    if (rank == type->rank && same_dims(rank, dims, type->dims))
        return NULL;

    int64_t stacked[IPU_MAX_RANK + 1];
    stack_dims(type, port->run_items, stacked);
    ipu_type joined = *type;
    joined.dims[0] = type->rank ? ipu_count_product(type->dims[0], port->run_items) : 0;
    *out_items = port->run_items;
    if ((rank == type->rank + 1 && same_dims(rank, dims, stacked)) ||
        (rank == type->rank && same_dims(rank, dims, joined.dims)))
        return NULL;

    ipu_label one = ipu_dims_label(type->rank, type->dims);
    ipu_label given = ipu_dims_label(rank, dims);
    if (port->run_items <= 1)
        return ipu_error(IPU_INVALID, "expected shape %s, but got %s", one.chars, given.chars);
    return ipu_error(
        IPU_INVALID, "expected shape %s to reuse, or %s%s%s for all %" PRId64 " items, but got %s", one.chars,
        ipu_dims_label(type->rank + 1, stacked).chars, type->rank ? " or " : "",
        type->rank ? ipu_dims_label(joined.rank, joined.dims).chars : "", port->run_items, given.chars);
}

static ipu_status *fill_input(ipu_port *port, ipu_dtype dtype, int rank, const int64_t *dims,
                              const void *data) {
    if (!ipu_dtype_name(dtype))
        return ipu_error(IPU_INVALID, "%d is not a dtype", (int)dtype);
    if (rank < 0 || (rank > 0 && !dims))
        return ipu_error(IPU_INVALID, "the array has no valid shape");
    if (ipu_dtype_is_float(dtype) && !ipu_dtype_is_float(port->dtype))
        return ipu_error(IPU_INVALID, "expected %s, but got %s, which would lose its fractions",
                         ipu_dtype_name(port->stream.host_dtype), ipu_dtype_name(dtype));
    int64_t items;
    IPU_TRY(count_given_items(port, rank, dims, &items));
    int64_t elems = ipu_count_product(items, ipu_type_elems(&port->stream.type));
    if (!data && elems > 0)
        return ipu_error(IPU_INVALID, "the array is NULL");

    void *converted = NULL;
    IPU_TRY(allocate_items(port, items, port->dtype, &converted));
    ipu_status *status = ipu_convert(dtype, data, port->dtype, converted, elems);
    if (status) {
        free(converted);
        return status;
    }
    unbind(port);
    port->data = converted;
    port->items = items;
    return NULL;
}

ipu_status *ipu_session_set_input(ipu_session *session, const char *stream, ipu_dtype dtype, int rank,
                                  const int64_t *dims, const void *data) {
    ipu_port *port = find_port(session, stream, false);
    if (!port)
        return unknown_port(session, stream, false);
    return ipu_annotate(fill_input(port, dtype, rank, dims, data), "input '%s'", stream);
}

static ipu_status *check_ring(const ipu_session *session, const ipu_port *port, const void *data,
                              int64_t items) {
    if (items < 1)
        return ipu_error(IPU_INVALID, "the array has %" PRId64 " items, but needs at least one", items);
    if (!data && ipu_type_elems(&port->stream.type) > 0)
        return ipu_error(IPU_INVALID, "the array is NULL");
    if (port->stream.to_host && items % session->share.count != 0)
        return ipu_error(IPU_INVALID, "%" PRId64 " items cannot be shared among %d replicas", items,
                         session->share.count);
    return NULL;
}

ipu_status *ipu_session_bind_stream(ipu_session *session, const char *stream, bool is_output, void *data,
                                    int64_t items) {
    ipu_port *port = find_port(session, stream, is_output);
    if (!port)
        return unknown_port(session, stream, is_output);
    if (data || items)
        IPU_TRY(ipu_annotate(check_ring(session, port, data, items), "%s '%s'",
                             is_output ? "output" : "input", stream));
    unbind(port);
    port->data = data;
    port->items = items;
    port->is_borrowed = items > 0;
    return NULL;
}

ipu_status *ipu_session_bind_callback(ipu_session *session, const char *stream, bool is_output,
                                      ipu_stream_fn callback, void *context) {
    ipu_port *port = find_port(session, stream, is_output);
    if (!port)
        return unknown_port(session, stream, is_output);
    unbind(port);
    port->callback = callback;
    port->context = context;
    return NULL;
}

ipu_status *ipu_session_time_stream(ipu_session *session, const char *stream, bool is_output, double *seconds,
                                    int64_t items) {
    ipu_port *port = find_port(session, stream, is_output);
    if (!port)
        return unknown_port(session, stream, is_output);
    port->seconds = seconds;
    port->timed_items = seconds ? items : 0;
    return NULL;
}

/* Replicas that branch apart can leave gaps, which must not show an earlier run's items. */
static ipu_status *clear_output(ipu_port *port, ipu_result *result) {
    free(result->converted);
    result->converted = NULL;
    port->items = port->run_items;
    if (!port->data)
        return allocate_items(port, port->items, port->dtype, &port->data);
    memset(port->data, 0,
           (size_t)(port->items * ipu_type_elems(&port->stream.type)) * ipu_dtype_bytes(port->dtype));
    return NULL;
}

ipu_status *ipu_session_ready_ports(ipu_session *session) {
    for (size_t i = 0; i < session->port_count; i++) {
        ipu_port *port = &session->ports[i];
        const ipu_stream *stream = &port->stream;
        if (is_bound(port))
            continue;
        if (stream->to_host)
            IPU_TRY(ipu_annotate(clear_output(port, &session->results[i]), "output '%s'", stream->name));
        else if (!port->data && port->run_items > 0)
            return ipu_error(IPU_INVALID, "input '%s' has not been set: expected %s %s", stream->name,
                             ipu_dtype_name(stream->host_dtype),
                             ipu_dims_label(stream->type.rank, stream->type.dims).chars);
    }
    return NULL;
}

static ipu_status *convert_output(const ipu_port *port, ipu_result *result) {
    ipu_dtype dtype = port->stream.host_dtype;
    if (result->converted || dtype == port->dtype)
        return NULL;
    IPU_TRY(allocate_items(port, port->moved_items, dtype, &result->converted));
    return ipu_convert(port->dtype, port->data, dtype, result->converted,
                       port->moved_items * ipu_type_elems(&port->stream.type));
}

ipu_status *ipu_session_output(ipu_session *session, const char *stream, ipu_dtype *out_dtype, int *out_rank,
                               const int64_t **out_dims, const void **out_data) {
    ipu_port *port = find_port(session, stream, true);
    if (!port)
        return unknown_port(session, stream, true);
    if (is_bound(port))
        return ipu_error(IPU_INVALID, "output '%s' goes to the array or callback that it is bound to",
                         stream);
    if (!session->has_results || !port->data)
        return ipu_error(IPU_INVALID, "output '%s' has no value until a run has finished", stream);
    ipu_result *result = &session->results[port - session->ports];
    IPU_TRY(ipu_annotate(convert_output(port, result), "output '%s'", stream));
    bool is_stacked = port->run_items != 1 || port->moved_items != 1;
    stack_dims(&port->stream.type, port->moved_items, result->dims);
    *out_dtype = port->stream.host_dtype;
    *out_rank = port->stream.type.rank + is_stacked;
    *out_dims = is_stacked ? result->dims : result->dims + 1;
    *out_data = result->converted ? result->converted : port->data;
    return NULL;
}

void ipu_session_release_ports(ipu_session *session) {
    for (size_t i = 0; i < session->port_count; i++) {
        unbind(&session->ports[i]);
        free(session->results[i].converted);
    }
}
