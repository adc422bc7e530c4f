/* A target is data: every figure that a cost rule uses. All of them are per IPU unless named otherwise. */
#ifndef IPU_SIM_TARGET_H
#define IPU_SIM_TARGET_H

#include "base/status.h"

#include <ipusim/target.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    IPU_MAX_TILES = 16384
};

typedef struct ipu_target {
    char name[64];
    int64_t tiles, tile_bytes, clock_hz;
    bool is_host; /* so memory that is only modelled is left out */

    /* One tile's arithmetic. */
    int64_t workers;                /* threads that share the tile's issue slots */
    int64_t vector_bytes;           /* what the vector unit, or one load or store, handles per cycle */
    int64_t float_macs_per_cycle;   /* multiply-adds on float32 */
    int64_t mixed_macs_per_cycle;   /* on float16 with float32 partials */
    int64_t half_macs_per_cycle;    /* on float16 with float16 partials */
    int64_t float8_macs_per_cycle;  /* 0 where float8 has to be widened to float16 */
    int64_t vertex_call_cycles;     /* starting and joining the workers */
    int64_t weight_load_cycles;     /* giving the matrix unit a block of weights */
    int64_t worker_restart_cycles;  /* stopping the workers for the next block, and starting them again */
    int64_t reduce_call_cycles;     /* starting a reduction, and gathering the workers' sums */
    int64_t reduce_bytes_per_cycle; /* of neighbouring elements that go into one sum */
    int64_t tap_cycles;             /* stepping to the next position of a window, to pool or to unroll it */
    int64_t lookup_cycles;          /* loading an index, testing it and finding its row */

    /* Putting a tensor's elements in another order, as a step of its own. */
    int64_t rearrange_call_cycles, rearrange_bytes_per_cycle;
    /* The temporaries on a tile that a product's planner gives up a cycle to save. */
    int64_t temporary_bytes_per_cycle;

    /* Between the tiles of one IPU. */
    int64_t exchange_bytes_per_cycle; /* for one tile, which sends and receives at once */
    int64_t exchange_latency_cycles;
    int64_t sync_cycles;

    /* Off the chip. IPUs 2k and 2k+1 are partners, and IPU i also links to i-2 and i+2. */
    int64_t global_sync_cycles;
    int64_t partner_link_bytes_per_second, link_bytes_per_second; /* each way */
    int64_t link_latency_ns, link_hop_ns;                         /* the first hop, and each further one */
    int64_t link_messages_per_second; /* that one IPU sends or receives, however short */
    int64_t ipus_per_machine;         /* these share the two resources below */
    int64_t host_bytes_per_second, machine_host_bytes_per_second, host_latency_ns;
    int64_t machine_remote_bytes, machine_remote_bytes_per_second, remote_latency_ns;

    /* IPU-Links reach only within a domain, and the machines' gateways join the domains. */
    int64_t link_domain_ipus;                             /* 0 for no limit */
    int64_t gateway_bytes_per_second, gateway_latency_ns; /* each way, for one machine */

    /* Tile memory that holds no tensor. */
    int64_t unusable_bytes;     /* that no program can reach */
    int64_t reserved_bytes;     /* stacks and start-up code, on every tile */
    int64_t step_code_bytes;    /* control code for one step */
    int64_t kernel_code_bytes;  /* one kind of vertex, on each tile that runs it */
    int64_t vertex_state_bytes; /* for each operand of a vertex */
    int64_t message_code_bytes; /* exchange code for one message sent or received */
} ipu_target;

/* A built-in target by name, in any letter case, or the one that a JSON file describes. */
ipu_status *ipu_target_find(const char *name_or_path, ipu_target *out_target);

/* NULL if there is no built-in target of that name. */
const ipu_target *ipu_target_built_in(const char *name);

/* The host as a target: a few unlimited tiles, which are the chunks that the worker pool shares out. */
ipu_target ipu_target_host(void);

#endif
