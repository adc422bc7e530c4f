/* A session's insides. */
#ifndef IPU_ENGINE_DEVICE_SESSION_H
#define IPU_ENGINE_DEVICE_SESSION_H

#include "engine/device/device.h"

/* An output as the caller sees it. */
typedef struct ipu_result {
    int64_t dims[IPU_MAX_RANK + 1];
    void *converted; /* the port's data in the declared dtype, made when first asked for; may be NULL */
} ipu_result;

struct ipu_session {
    ipu_arena arena;
    const ipu_device *device;
    ipu_loaded *loaded;
    int replicas;
    const char *profile_folder; /* NULL for none */
    bool has_results;           /* the last run finished */
    size_t port_count;
    ipu_port *ports;
    ipu_result *results; /* one for each port */
    IPU_VECTOR(ipu_state) states;
};

/* These copy what the session needs from the module. */
ipu_status *ipu_session_list_ports(ipu_session *session, const ipu_module *module, int64_t batches);
ipu_status *ipu_session_list_states(ipu_session *session, const ipu_module *module);

/* Checks that every input is set, and makes room for the outputs. */
ipu_status *ipu_session_ready_ports(ipu_session *session);
void ipu_session_release_ports(ipu_session *session);

#endif
