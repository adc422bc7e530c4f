/* What runs a program. A device receives the module as built, before any pass.
 * The session has checked names, sizes and replica numbers before it calls one. */
#ifndef IPU_ENGINE_DEVICE_DEVICE_H
#define IPU_ENGINE_DEVICE_DEVICE_H

#include "engine/device/options.h"
#include "engine/profile/profile.h"

typedef struct ipu_loaded ipu_loaded; /* a device's own record of a program that is ready to run */

/* The host's end of a stream. A session has one for each of its module's streams, in the same order. */
typedef struct ipu_port {
    ipu_stream stream; /* as the module declares it */
    ipu_dtype dtype;   /* of `data`; the device sets it when it loads */
    int64_t run_items; /* the most that a run moves, over all replicas; the device may correct it */
    void *data;        /* NULL for an input that has not been set */
    bool is_borrowed;  /* `data` is the caller's, and transfers wrap at its end; else it is the session's */
    ipu_stream_fn callback; /* in place of `data`; may be NULL */
    void *context;
    int64_t items;       /* in `data` */
    int64_t moved_items; /* by the last run, over all replicas; the device sets it */
    double *seconds;     /* the start and end of each of `timed_items` transfers */
    int64_t timed_items;
} ipu_port;

/* A remote buffer, or a variable, which has one entry. */
typedef struct ipu_state {
    const char *name;
    ipu_dtype dtype;
    bool is_remote;
    int64_t entries, entry_bytes;
} ipu_state;

/* One replica's copy of one entry. */
typedef struct ipu_place {
    const ipu_state *state;
    int64_t entry;
    int replica;
} ipu_place;

typedef struct ipu_device {
    const char *name, *description;
    bool is_hardware; /* so a host function cannot stand in for work on its tiles */
    /* NULL, as a field or a result, if the device can be used. No other function is called unless it can. */
    ipu_status *(*check)(void);
    ipu_status *(*estimate)(const ipu_module *module, const ipu_options *options, ipu_profile **out_profile);
    /* Compiles and loads. `ports` outlives the result, which needs no other argument afterwards. */
    ipu_status *(*load)(const ipu_module *module, const ipu_options *options, ipu_port *ports,
                        ipu_loaded **out_loaded);
    void (*unload)(ipu_loaded *loaded);
    ipu_status *(*run)(ipu_loaded *loaded, ipu_progress_fn progress, void *context);
    ipu_status *(*write)(ipu_loaded *loaded, ipu_place place, const void *data);
    ipu_status *(*read)(ipu_loaded *loaded, ipu_place place, void *out_data);
    /* Offers the caller's memory as a remote entry, in place of any earlier offer. Unless runs `may_write` to
     * it, the device takes it only if they never would. Writing an entry from where it lies does nothing. */
    ipu_status *(*lend)(ipu_loaded *loaded, ipu_place place, void *data, bool may_write);
    void (*seed_rounding)(ipu_loaded *loaded, uint64_t seed);
    int64_t (*cycles)(const ipu_loaded *loaded); /* of the last run */
    /* `details` is NULL unless the profile will be saved. */
    ipu_status *(*profile)(const ipu_loaded *loaded, const ipu_details *details, ipu_profile **out_profile);
    void (*describe_checks)(const ipu_loaded *loaded, ipu_text *text); /* NULL if it cannot make them */
} ipu_device;

extern const ipu_device ipu_device_sim, ipu_device_cpu, ipu_device_hardware;

const ipu_device *ipu_device_at(size_t index); /* NULL past the last one */
ipu_status *ipu_device_available(const ipu_device *device);

#endif
