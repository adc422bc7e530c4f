/* The bridge: a process under the SDK's interpreter. docs/bridge.md describes its protocol. */
#ifndef IPU_ENGINE_BRIDGE_PROCESS_H
#define IPU_ENGINE_BRIDGE_PROCESS_H

#include "base/status.h"
#include "engine/bridge/bytes.h"

#include <ipusim/session.h>
#include <jansson.h>
#include <sys/types.h>

/* Start from {0}. */
typedef struct ipu_bridge {
    pid_t pid;   /* and its process group; 0 unless it is running */
    pid_t owner; /* this process, unless it was forked since */
    int channel, lifeline;
    /* While they are set, waiting reports this fraction, and can be cancelled. */
    ipu_progress_fn progress;
    void *context;
    double fraction_done;
} ipu_bridge;

typedef struct ipu_reply {
    json_t *header;
    ipu_bytes payload;
} ipu_reply;

/* `python` is a command, up to a NULL, that starts the interpreter. */
ipu_status *ipu_bridge_start(ipu_bridge *bridge, const char *const *python);
/* Consumes `request`, which may be NULL because memory ran out. `payload` may be NULL. Release *out_reply
 * even after an error. Any error but IPU_INVALID has stopped the bridge. */
ipu_status *ipu_bridge_ask(ipu_bridge *bridge, json_t *request, const ipu_bytes *payload,
                           ipu_reply *out_reply);
/* Lets it detach from its IPUs, then ends whatever is left of its process group. */
void ipu_bridge_stop(ipu_bridge *bridge);
void ipu_reply_release(ipu_reply *message);

#endif
