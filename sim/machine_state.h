/* The inside of a machine, shared by the files that load and run it. */
#ifndef IPU_SIM_MACHINE_STATE_H
#define IPU_SIM_MACHINE_STATE_H

#include "sim/machine.h"
#include "sim/pages.h"
#include "sim/pool.h"

#include <stdatomic.h>

enum {
    IPU_SPARE_BYTES = 64, /* readable, before and after each tile's arena and each landing block */
    IPU_POISON = 0xFF     /* NaN in both float types */
};

/* Where a received operand lands in a seat's workspace. The bytes with key k go in block k % blocks. */
typedef struct ipu_landing {
    int64_t blocks, block_bytes, offset_bytes;
    int64_t first_tag;
} ipu_landing;

/* How the host runs one compute step. */
typedef struct ipu_step_plan {
    ipu_landing *landings; /* for each operand; NULL unless receiving and computing are fused */
    int64_t tag_count;
    double guess_ns;
} ipu_step_plan;

/* The host memory that goes with one seat of the pool. */
typedef struct ipu_workspace {
    char *scratch, *landing;
    int64_t *tags;   /* the key that each landing block holds, or -1 */
    uint64_t serial; /* of the step execution that the tags describe */
} ipu_workspace;

typedef struct ipu_replica {
    char ***slots;           /* [buffer][slot] */
    ipu_pages *arenas;       /* for each IPU */
    ipu_pages *remote;       /* for each remote buffer */
    ipu_pages *attached;     /* likewise: empty, or for each entry the caller's memory or NULL */
    int64_t *stream_cursors; /* the items moved so far in this run */
    uint64_t *executions;    /* of each compute step, over all runs */
} ipu_replica;

typedef struct ipu_binding {
    char *data;
    int64_t items;
    bool wraps;
    ipu_machine_callback callback;
    void *context;
    ipu_pages staging; /* what a callback sees: an item for each replica */
    double *seconds;
    int64_t timed_items;
} ipu_binding;

struct ipu_machine {
    const ipu_program *program;
    bool strict;
    ipu_instance instance;
    ipu_share share;      /* the replicas that have memory here */
    uint64_t program_key; /* for meeting other instances; 0 until it is needed */
    ipu_arena arena;
    ipu_pool *pool;
    ipu_step_plan *plans; /* by the step's index */
    ipu_pages workspace_pages;
    ipu_workspace *workspaces;
    ipu_replica *replicas;
    ipu_binding *bindings;
    ipu_clock *clocks;
    ipu_tally **tallies; /* by step index; NULL but for a branch */
    ipu_observer observer;
    ipu_host_runner host_runner; /* may be NULL */
    void *observer_context, *host_runner_context;
    atomic_bool is_stopping;
    _Atomic uint64_t last_serial;
};

/* A thread that has a seat, acting for one replica. */
typedef struct ipu_actor {
    ipu_machine *machine;
    int replica, seat;
} ipu_actor;

static inline bool ipu_machine_is_stopping(ipu_machine *machine) {
    return atomic_load_explicit(&machine->is_stopping, memory_order_relaxed);
}

/* Where a replica's next item is, among those of a stream. */
static inline int64_t ipu_machine_next_item(const ipu_machine *machine, int replica, size_t stream) {
    return machine->replicas[replica].stream_cursors[stream] * machine->share.count + replica -
           machine->share.first;
}

static inline char **ipu_machine_slots(const ipu_machine *machine, int replica, const ipu_buffer *buffer) {
    return machine->replicas[replica].slots[buffer->index];
}

/* Loading, in this order. */
ipu_status *ipu_machine_check(const ipu_program *program, bool strict);
ipu_status *ipu_machine_plan(ipu_machine *machine);
ipu_status *ipu_machine_map_memory(ipu_machine *machine);
void ipu_machine_unmap_memory(ipu_machine *machine);

ipu_status *ipu_check_remote_index(const ipu_program *program, size_t remote_buffer, int64_t entry);

/* A tensor's first element. */
const char *ipu_machine_scalar(const ipu_machine *machine, int replica, const ipu_tensor *tensor);
void ipu_machine_fill(const ipu_machine *machine, int replica, const ipu_buffer *buffer, int byte);

/* Roughly how long one thread takes to move a route's bytes. */
double ipu_route_guess_ns(const ipu_route *route);

void ipu_run_exchange(const ipu_actor *actor, const ipu_route *route);
/* Along a route from ipu_route_host. */
void ipu_run_off_chip(const ipu_actor *actor, const ipu_route *route, char *data, bool is_store);
ipu_status *ipu_check_remote_indices(const ipu_actor *actor, const ipu_step *step);
/* After that check. A stream with a callback moves its staged item. */
ipu_status *ipu_run_transfer(const ipu_actor *actor, const ipu_transfer *transfer);
ipu_status *ipu_run_callback(const ipu_machine *machine, int replica, size_t stream);
/* For all the machine's replicas. `sources` has, for each of their partners elsewhere, its slots in a row. */
void ipu_run_collective(const ipu_actor *actor, const ipu_step *step, char *const *sources);
ipu_status *ipu_run_compute(const ipu_actor *actor, const ipu_step *step);
/* Runs one vertex, and checks the bytes on both sides of what it writes. */
ipu_status *ipu_run_guarded(const ipu_step *step, const ipu_vertex *vertex);

#endif
