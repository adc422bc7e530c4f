/* The insides of the device `ipu`. */
#ifndef IPU_ENGINE_DEVICE_HARDWARE_H
#define IPU_ENGINE_DEVICE_HARDWARE_H

#include "engine/bridge/package.h"
#include "engine/bridge/process.h"
#include "engine/device/device.h"

#include <ipusim/sdk.h>

/* The host's copy of a variable or a remote buffer. A piece is one replica's copy of one entry. */
typedef struct ipu_mirror {
    const char *name;
    int64_t entries, pieces, piece_bytes;
    char *data;
    char **lent;   /* by piece: the caller's memory, or NULL */
    bool *is_lost; /* by piece: its only copy went with a bridge that ended */
    int64_t lent_count, lost_count;
    int64_t index;   /* in the package; -1 if the program never uses it */
    bool is_written; /* by runs */
    bool host_is_ahead, device_is_ahead;
} ipu_mirror;

struct ipu_loaded {
    ipu_arena arena;
    ipu_sdk *sdk;
    ipu_package package;
    ipu_bridge bridge;
    int64_t passes; /* of the main graph, in each run of the program that the bridge has loaded */
    int64_t iterations;
    int replicas;
    ipu_port *ports;
    size_t port_count;
    int64_t *pass_items;          /* by port: the most that one replica moves in one pass */
    IPU_VECTOR(size_t) transfers; /* the ports of the main graph's own transfers, in order */
    IPU_VECTOR(ipu_mirror *) mirrors;
    ipu_map mirrors_by_name;
    bool has_new_seed;
    uint64_t seed;
    ipu_executable *estimate; /* for the placement, and the shape of the program in profiles */
    int64_t cycles;
};

/* hardware.c. Compiles without data, which checks the program and finds its split. */
ipu_status *ipu_hardware_estimate(const ipu_module *module, const ipu_options *options,
                                  ipu_executable **out_estimate);
/* What the bridge would refuse. It needs no SDK. */
ipu_status *ipu_hardware_check_program(const ipu_module *module, const ipu_options *options);
/* Replaces any bridge by one whose runs have that many passes. */
ipu_status *ipu_hardware_connect(ipu_loaded *loaded, int64_t passes);
/* As ipu_bridge_ask, but it notes what is lost if the bridge ends. */
ipu_status *ipu_hardware_ask(ipu_loaded *loaded, json_t *request, const ipu_bytes *payload,
                             ipu_reply *out_reply);

/* hardware_run.c. */
ipu_status *ipu_hardware_run(ipu_loaded *loaded, ipu_progress_fn progress, void *context);

/* hardware_state.c. */
ipu_status *ipu_mirrors_make(ipu_loaded *loaded, const ipu_module *module);
void ipu_mirrors_release(ipu_loaded *loaded);
ipu_status *ipu_mirrors_fetch(ipu_loaded *loaded); /* all that the device is ahead in */
void ipu_mirrors_forget_device(ipu_loaded *loaded);
/* Adds what the device lacks to a run's payload, and their indices to `states`. */
ipu_status *ipu_mirrors_before_run(ipu_loaded *loaded, json_t *states, ipu_bytes *payload);
ipu_status *ipu_mirrors_after_run(ipu_loaded *loaded);
ipu_status *ipu_hardware_write(ipu_loaded *loaded, ipu_place place, const void *data);
ipu_status *ipu_hardware_read(ipu_loaded *loaded, ipu_place place, void *out_data);
ipu_status *ipu_hardware_lend(ipu_loaded *loaded, ipu_place place, void *data, bool may_write);

#endif
