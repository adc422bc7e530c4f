/* A session's insides. */
#ifndef IPU_ENGINE_DEVICE_SESSION_H
#define IPU_ENGINE_DEVICE_SESSION_H

#include "engine/device/device.h"

/* An output as the caller sees it. */
typedef struct ipu_result {
    int64_t dims[IPU_MAX_RANK + 1];
    void *converted; /* the port's data in the declared dtype, made when first asked for; may be NULL */
} ipu_result;

/* Where a variable or a remote entry lives in the caller's memory. */
typedef struct ipu_home {
    const ipu_state *state;
    int64_t entry;
    char *data;
    bool is_writable;
    int32_t *pieces;  /* for each replica */
    bool *owns_piece; /* for each replica: no earlier one has its piece */
} ipu_home;

/* Over all the runs that finished. */
typedef struct ipu_times {
    int64_t runs, least_cycles, most_cycles;
    double cycles, wall_seconds;
    ipu_target target;
    ipu_text text;
} ipu_times;

struct ipu_session {
    long process; /* that made it */
    ipu_arena arena;
    const ipu_device *device;
    ipu_loaded *loaded;
    int replicas; /* of all the instances */
    ipu_instance instance;
    ipu_share share;            /* the replicas that are here: a device is asked about no others */
    const char *profile_folder; /* NULL for none */
    double profile_due_seconds; /* when the folder may next be written, on the monotonic clock */
    bool has_unsaved_profile;
    IPU_VECTOR(ipu_run_record) runs;
    ipu_times times;
    ipu_text checks_text;
    const char *run_name; /* of the next one; may be NULL */
    bool has_results;     /* the last run finished */
    size_t port_count;
    ipu_port *ports;
    ipu_result *results;   /* one for each port */
    ipu_map port_names[2]; /* inputs, outputs */
    ipu_map states;        /* by name */
    IPU_VECTOR(const ipu_state *) tallies;
    bool has_stale_tallies;
    IPU_VECTOR(ipu_home *) homes;
    ipu_map entry_homes; /* by state and entry */
};

/* These copy what the session needs from the module. */
ipu_status *ipu_session_list_ports(ipu_session *session, const ipu_module *module, int64_t batches);
ipu_status *ipu_session_list_states(ipu_session *session, const ipu_module *module);

const ipu_state *ipu_session_find_state(const ipu_session *session, const char *name); /* NULL if absent */
ipu_status *ipu_unknown_state(const char *name);
/* A tally holds work in progress, such as a sum of gradients. It is zeroed after a run that stops early. */
ipu_status *ipu_session_add_tally(ipu_session *session, const char *name);
ipu_status *ipu_session_clear_stale_tallies(ipu_session *session);
/* Every instance calls this, and gets the entry from the one that has the replica. */
ipu_status *ipu_session_read_everywhere(ipu_session *session, ipu_place place, void *out_data);
/* An error if some of the state is attached to memory that is not writable. */
ipu_status *ipu_session_check_writable(const ipu_session *session, const ipu_state *state);

/* After a run that finished. It writes the profile if that is due. */
ipu_status *ipu_session_record_run(ipu_session *session, double wall_seconds);

/* Checks that every input is set, and makes room for the outputs. */
ipu_status *ipu_session_ready_ports(ipu_session *session);
void ipu_session_release_ports(ipu_session *session);

#endif
