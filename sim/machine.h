/* The running machine: tile arenas, streaming memory, one thread per IPU and the worker pool. */
#ifndef IPU_SIM_MACHINE_H
#define IPU_SIM_MACHINE_H

#include "sim/instances.h"
#include "sim/program.h"

typedef struct ipu_machine ipu_machine;

typedef struct ipu_machine_config {
    int threads; /* how many may compute at once; 0 means one for each core */
    bool strict; /* no fused receives; bounds are checked and dead memory is poisoned */
    /* Of several, a machine holds only its share of the replicas. Their numbers are the program's, except
     * that streams and their callbacks see only the share, from 0. Uploading to another's replica does
     * nothing. */
    ipu_instance instance;
} ipu_machine_config;

/* Called on the thread that called run, about ten times a second. Returning false cancels the run. */
typedef bool (*ipu_machine_monitor)(void *context, double fraction_done);

/* `program` is finished and allocated, and outlives the machine. Memory starts as zeros in always-live and
 * remote buffers. */
ipu_status *ipu_machine_make(const ipu_program *program, ipu_machine_config config,
                             ipu_machine **out_machine);
void ipu_machine_destroy(ipu_machine *machine); /* accepts NULL */

/* Between runs, and free of cycles: along a route whose source is off the chip. */
void ipu_machine_upload(ipu_machine *machine, int replica, const ipu_route *route, const void *data);
/* Likewise, for memory that will not be used if the caller is cancelled. Returns false then. */
bool ipu_machine_initialise(ipu_machine *machine, int replica, const ipu_route *route, const void *data);
void ipu_machine_download(ipu_machine *machine, int replica, const ipu_route *route, void *out_data);

/* The machine's own memory for a remote buffer, which attached entries do not use. */
char *ipu_machine_remote_memory(ipu_machine *machine, int replica, size_t remote_buffer);
/* Where an entry lies, whether it is attached or not. `entry` is in range. */
char *ipu_machine_remote_entry(const ipu_machine *machine, int replica, size_t remote_buffer, int64_t entry);
/* Loads and stores of the entry use `data` from now on, and nothing is copied. NULL undoes that. Replicas may
 * share memory, and it may be read-only, only if the program never stores to the buffer. */
ipu_status *ipu_machine_attach_remote(ipu_machine *machine, int replica, size_t remote_buffer, int64_t entry,
                                      void *data);
bool ipu_machine_stores_to(const ipu_machine *machine, size_t remote_buffer);
/* Makes every step count its executions, on which stochastic rounding depends, from this number. */
void ipu_machine_count_from(ipu_machine *machine, uint64_t executions);

/* Each of the three ways to bind a stream replaces the others, and borrows its arguments until then.
 * A replica's nth transfer of a run uses item n * replicas + replica, except that an input of one item is
 * reused. Running past the end is an error. */
void ipu_machine_bind_stream(ipu_machine *machine, size_t stream, void *data, int64_t items);
/* Likewise, modulo `items`. For an output, that is a multiple of the replicas, so no two write one item. */
ipu_status *ipu_machine_bind_ring(ipu_machine *machine, size_t stream, void *data, int64_t items);
/* Fills an input's item or reads an output's, on the thread that called execute. Calls come in program order,
 * and for one transfer in the order of the replicas. Returning false cancels the run. */
typedef bool (*ipu_machine_callback)(void *context, int replica, void *item);
ipu_status *ipu_machine_bind_callback(ipu_machine *machine, size_t stream, ipu_machine_callback callback,
                                      void *context);
/* Runs write when the transfer of each of the first `items` items starts and ends. */
void ipu_machine_time_stream(ipu_machine *machine, size_t stream, double *seconds, int64_t items);
/* How many items the last run moved, for the replica that moved most. */
int64_t ipu_machine_stream_items(const ipu_machine *machine, size_t stream);

void ipu_machine_set_host_runner(ipu_machine *machine, ipu_host_runner runner, void *context);
/* A program that has watches needs an observer before it runs. */
void ipu_machine_observe(ipu_machine *machine, ipu_observer observer, void *context);

ipu_status *ipu_machine_execute(ipu_machine *machine, ipu_machine_monitor monitor, void *context);
/* The last run's clocks, of every instance: that of IPU i of replica r is at [r * ipus + i]. */
const ipu_clock *ipu_machine_clocks(const ipu_machine *machine);

/* How often an IPU took each side of a branch. */
typedef struct ipu_tally {
    int64_t body, otherwise;
} ipu_tally;

/* The last run's: by the branch's step index, and then in the order of the clocks. */
ipu_tally *const *ipu_machine_tallies(const ipu_machine *machine);

#endif
