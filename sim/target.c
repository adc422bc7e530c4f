/* The built-in targets. "Jia" is Jia et al., "Dissecting the Graphcore IPU Architecture via
 * Microbenchmarking", measured on mk1. "ISA" is Graphcore's Tile Vertex ISA 1.3.1. "Fitted" is to the
 * vendor's model of single layers, as docs/accuracy.md describes. */
#include "sim/target.h"

#include "base/arithmetic.h"

#include <strings.h>

#define MEGA INT64_C(1000000)
#define GIGA INT64_C(1000000000)

/* What all generations share. */
#define ANY_CHIP                                                                                             \
    .workers = 6,                       /* ISA */                                                            \
        .vector_bytes = 8,              /* ISA */                                                            \
        .vertex_call_cycles = 288,      /* ipu-stack: a six-worker copy on C600 */                           \
        .weight_load_cycles = 45,       /* tessellate-ipu: a call with one load takes 333 on Bow */          \
        .worker_restart_cycles = 160,   /* fitted */                                                         \
        .reduce_call_cycles = 900,      /* fitted */                                                         \
        .reduce_bytes_per_cycle = 4,    /* Jia: a float32 in each cycle */                                   \
        .tap_cycles = 3,                /* fitted */                                                         \
        .lookup_cycles = 40,            /* fitted */                                                         \
        .rearrange_call_cycles = 1300,  /* fitted */                                                         \
        .rearrange_bytes_per_cycle = 3, /* fitted */                                                         \
        .exchange_bytes_per_cycle = 4,  /* Jia */                                                            \
        .exchange_latency_cycles = 157, /* Jia: from 59 by position, and the slowest sets the step */        \
        .sync_cycles = 105,             /* Jia: 213 for a sync and one word, which takes 108 on average */   \
        .global_sync_cycles = 600,      /* Poplar's figure for C600 */                                       \
        .link_latency_ns = 145,         /* Jia: 520 for one word, less the global sync */                    \
        .link_hop_ns = 160,             /* Jia */                                                            \
        .link_messages_per_second = 608 * MEGA, /* Jia: a word from every tile adds 2 us */                  \
        .gateway_bytes_per_second = 22 * GIGA,  /* estimate: two of 100 Gb/s, less overheads */              \
        .gateway_latency_ns = 2000,             /* estimate */                                               \
        .host_latency_ns = 8800,                /* Jia */                                                    \
        .step_code_bytes = 16,                  /* estimate */                                               \
        .kernel_code_bytes = 512,               /* fitted */                                                 \
        .vertex_state_bytes = 12,               /* estimate, from Poplar's report on a trivial graph */      \
        .message_code_bytes = 4                 /* estimate: one instruction */

#define MK2_FAMILY                                                                                           \
    ANY_CHIP, .tiles = 1472,                           /* Graphcore's programming guide */                   \
        .tile_bytes = 638976,                          /* the same */                                        \
        .float_macs_per_cycle = 16,                    /* ISA */                                             \
        .mixed_macs_per_cycle = 32,                    /* ISA: one of the two engine sets runs */            \
        .half_macs_per_cycle = 64,                     /* ISA */                                             \
        .link_bytes_per_second = 27200 * MEGA,         /* estimate: 85% of 32 GB/s raw, as on mk1 */         \
        .partner_link_bytes_per_second = 54400 * MEGA, /* estimate: doubled, as on mk1 */                    \
        .temporary_bytes_per_cycle = 10,               /* fitted */                                          \
        .reserved_bytes = 4096                         /* estimate: as mk1's stacks and start-up code */

/* An M2000 or a Bow-2000. */
#define POD_MACHINE                                                                                          \
    .ipus_per_machine = 4,                            /* datasheet */                                        \
        .link_domain_ipus = 64,                       /* datasheet: a Pod64 */                               \
        .host_bytes_per_second = 5500 * MEGA,         /* quoted in Graphcore's examples */                   \
        .machine_host_bytes_per_second = 11 * GIGA,   /* estimate: 100 Gb/s Ethernet, less overheads */      \
        .machine_remote_bytes = 256 * GIGA,           /* datasheet: the larger option */                     \
        .machine_remote_bytes_per_second = 20 * GIGA, /* datasheet */                                        \
        .remote_latency_ns = 2000                     /* estimate */

static const struct {
    const char *description;
    ipu_target target;
} built_ins[] = {
    {"Colossus Mk1 (GC2): 1216 tiles of 256 KiB at 1.6 GHz",
     {
         .name = "mk1",
         ANY_CHIP,
         .tiles = 1216,                                   /* Jia */
         .tile_bytes = 262144,                            /* Jia */
         .clock_hz = 1600 * MEGA,                         /* Jia */
         .float_macs_per_cycle = 8,                       /* Jia */
         .mixed_macs_per_cycle = 32,                      /* Jia */
         .half_macs_per_cycle = 32,                       /* Jia */
         .link_bytes_per_second = 27700 * MEGA,           /* Jia: between cards */
         .partner_link_bytes_per_second = 55 * GIGA,      /* Jia: within a card */
         .ipus_per_machine = 4,                           /* Jia: the host's rate grows by fours */
         .host_bytes_per_second = 5860 * MEGA,            /* Jia */
         .machine_host_bytes_per_second = 13800 * MEGA,   /* Jia */
         .machine_remote_bytes = 64 * GIGA,               /* estimate: 16 GB of the host's for each IPU */
         .machine_remote_bytes_per_second = 13800 * MEGA, /* estimate: as the host */
         .remote_latency_ns = 8800,                       /* estimate: as the host */
         .temporary_bytes_per_cycle = 4,                  /* as mk2's, for the same share of a tile */
         .unusable_bytes = 8192,                          /* Jia: 248 KiB are usable */
         .reserved_bytes = 3868,                          /* Poplar's stacks and control code */
     }},
    {"Colossus Mk2 (GC200), as in an M2000: 1472 tiles of 624 KiB at 1.33 GHz",
     {.name = "mk2", MK2_FAMILY, POD_MACHINE, .clock_hz = 1330 * MEGA /* datasheet */}},
    {"Bow, as in a Bow-2000: 1472 tiles of 624 KiB at 1.85 GHz",
     {.name = "bow", MK2_FAMILY, POD_MACHINE, .clock_hz = 1850 * MEGA /* datasheet */}},
    {"C600 PCIe card: 1472 tiles of 624 KiB at 1.5 GHz, no streaming memory",
     {
         .name = "c600",
         MK2_FAMILY,
         .clock_hz = 1500 * MEGA,                      /* datasheet */
         .float8_macs_per_cycle = 128,                 /* ISA */
         .ipus_per_machine = 1,                        /* each card has its own slot */
         .host_bytes_per_second = 12 * GIGA,           /* estimate: 75% of PCIe Gen4 x8 */
         .machine_host_bytes_per_second = 12 * GIGA,   /* the same */
         .machine_remote_bytes = 0,                    /* the card has no DRAM */
         .machine_remote_bytes_per_second = 12 * GIGA, /* for target files that add some: as the host */
         .remote_latency_ns = 8800,                    /* the same */
     }},
};

const char *ipu_target_name(size_t index) {
    return index < IPU_COUNT(built_ins) ? built_ins[index].target.name : NULL;
}

const char *ipu_target_description(size_t index) {
    return index < IPU_COUNT(built_ins) ? built_ins[index].description : NULL;
}

const ipu_target *ipu_target_built_in(const char *name) {
    for (size_t i = 0; i < IPU_COUNT(built_ins); i++)
        if (strcasecmp(name, built_ins[i].target.name) == 0)
            return &built_ins[i].target;
    return NULL;
}

ipu_target ipu_target_host(void) {
    ipu_target target = {.name = "host", .is_host = true, MK2_FAMILY, POD_MACHINE, .clock_hz = 1330 * MEGA};
    target.tiles = 16;
    target.tile_bytes = INT64_C(1) << 35; /* all that a slot's offset can reach */
    target.temporary_bytes_per_cycle = INT64_MAX;
    target.machine_remote_bytes = INT64_MAX / 2;
    return target;
}
