/* One ordered program for all the IPUs of a replica. Each IPU runs its own steps and skips the others'.
 * Everything in a program lives in its arena. */
#ifndef IPU_SIM_PROGRAM_H
#define IPU_SIM_PROGRAM_H

#include "sim/collective.h"
#include "sim/host_work.h"
#include "sim/route.h"
#include "sim/target.h"
#include "sim/vertex.h"
#include "sim/watch.h"

enum {
    IPU_MAX_IPUS = 1024
}; /* over all replicas */

typedef struct ipu_sequence ipu_sequence;

/* Vertex v has slot v of each operand, so a step's operands all cover the same tiles. */
typedef struct ipu_operand {
    ipu_buffer *buffer;
    /* Fills `buffer` by exchange before the vertices run, for this step alone; NULL if it is resident. */
    const ipu_route *route;
    bool written;
} ipu_operand;

typedef enum ipu_transfer_kind {
    IPU_TRANSFER_LINK,
    IPU_TRANSFER_HOST_LOAD,
    IPU_TRANSFER_HOST_STORE,
    IPU_TRANSFER_REMOTE_LOAD,
    IPU_TRANSFER_REMOTE_STORE
} ipu_transfer_kind;

typedef struct ipu_transfer {
    ipu_transfer_kind kind;
    const char *name;
    const ipu_route *route;  /* from ipu_route_host, unless it is a link copy */
    size_t channel;          /* the stream or remote buffer, by position in the program's lists */
    const ipu_tensor *entry; /* one int32 or uint32: which entry of the remote buffer */
    size_t op;               /* the caller's own tag, to attribute costs */
} ipu_transfer;

typedef enum ipu_step_kind {
    IPU_STEP_COMPUTE,    /* on one IPU: exchange for the operands that need it, then vertices */
    IPU_STEP_EXCHANGE,   /* on one IPU: routes between its tiles */
    IPU_STEP_TRANSFER,   /* a barrier, then copies over links or to and from the host */
    IPU_STEP_COLLECTIVE, /* a barrier over one IPU of every replica, then copies between them */
    IPU_STEP_REPEAT,
    IPU_STEP_BRANCH,
    IPU_STEP_CALL
} ipu_step_kind;

/* Cycles by what they were spent on. `sync` includes waiting for other IPUs, and `io_tiles` is waiting for
 * the I/O tiles. */
typedef struct ipu_clock {
    int64_t compute, exchange, sync, link, host, remote, io_tiles;
} ipu_clock;

enum {
    IPU_PORT_LINK = 1,
    IPU_PORT_HOST = 2,
    IPU_PORT_REMOTE = 4
};

/* Which tiles a step occupies. The I/O tiles do theirs in order, in the background, until a step needs both.
 */
typedef enum ipu_lane {
    IPU_LANE_COMPUTE,
    IPU_LANE_IO,
    IPU_LANE_BOTH
} ipu_lane;

/* How a replica's IPUs are divided into groups. A transfer is a barrier for the groups that it touches. */
typedef enum ipu_sync_pattern {
    IPU_SYNC_FULL,  /* one group */
    IPU_SYNC_EACH,  /* one for each IPU */
    IPU_SYNC_LADDER /* the even IPUs, and the odd ones */
} ipu_sync_pattern;

typedef struct ipu_step {
    ipu_step_kind kind;
    const char *name; /* the user's op, for errors */
    size_t owner;     /* the caller's own tag, to attribute costs */
    int ipu;          /* compute, exchange and collective */

    ipu_kernel kernel; /* compute */
    IPU_VECTOR(ipu_operand) operands;
    const ipu_host_work *host_work;       /* compute: in place of those two; usually NULL */
    IPU_VECTOR(const ipu_route *) routes; /* exchange; none may read bytes that another writes */
    IPU_VECTOR(ipu_transfer) transfers;
    const ipu_collective *collective; /* on `operands` */

    int64_t count;           /* repeat */
    ipu_sequence *body;      /* repeat, call, and a branch that is taken */
    ipu_sequence *otherwise; /* branch */
    bool is_outlined;        /* call: the routine's steps are named after the ops of only one caller */
    /* Branch: one bool on each IPU, which decides for itself. An IPU with NULL skips the step. */
    const ipu_tensor **predicates;

    /* The caller sets cost.compute, for the slowest tile. ipu_program_finish prices the rest. */
    ipu_clock cost;
    /* The links and the host's port work at once, so cost.link is only the part of this that outlasts the
     * host. */
    int64_t link_cycles;
    ipu_lane lane;  /* set by ipu_program_finish */
    size_t index;   /* in the program's list; set by ipu_program_finish */
    uint8_t *ports; /* transfer: for each IPU, the IPU_PORT_ bits that it uses; set by ipu_program_finish */
    /* Transfer: for each IPU, whether it stops there; NULL if all do. Set by ipu_program_finish. */
    const bool *waits;
    /* Buffers that nothing reads after this step, as an allocator found them. Strict mode poisons them. */
    IPU_VECTOR(ipu_buffer *) retired;
} ipu_step;

/* The body of a repeat or a branch belongs to that step. That of a call is a routine, and may be shared. */
struct ipu_sequence {
    IPU_VECTOR(ipu_step *) steps;
    IPU_VECTOR(ipu_watch) watches; /* in the order of their positions */
    size_t routine;                /* ipu_program_finish numbers the routines from 1 */
    int only_ipu; /* of a routine, likewise: the IPU that has all its steps; negative if there is none */
};

typedef struct ipu_channel {
    const char *name;
    int64_t item_bytes;
    bool to_host;  /* an output stream; ipu_program_finish sets it for a remote buffer that is stored to */
    int64_t items; /* a remote buffer's entries; for a stream, the most that one replica moves in a run */
} ipu_channel;

typedef struct ipu_program {
    ipu_arena arena;
    ipu_target target;
    int ipus, replicas;        /* IPUs in one replica */
    int64_t io_tiles;          /* the last tiles of each IPU; set it before adding a buffer */
    ipu_sync_pattern sync;     /* set it before adding a transfer */
    bool has_partial_barriers; /* some step has `waits` */
    ipu_sequence main;
    IPU_VECTOR(ipu_buffer *) buffers;
    IPU_VECTOR(ipu_step *) steps; /* each one once, whichever sequence holds it */
    size_t routine_count;
    IPU_VECTOR(ipu_channel) streams;
    IPU_VECTOR(ipu_channel) remote_buffers;
    /* For tile t of IPU i, at [i * tiles + t]. Both start as zeros.
     * An allocator fills in the first, and ipu_program_finish the second. */
    int64_t *arena_bytes; /* high-water mark */
    int64_t *code_bytes;  /* modelled: stacks, control and vertex code, vertex state, exchange code */
} ipu_program;

ipu_status *ipu_program_make(const ipu_target *target, int ipus, int replicas, ipu_program **out_program);
void ipu_program_destroy(ipu_program *program); /* accepts NULL */

/* These return NULL when the arena fails. `name` is borrowed: keep it in the program's arena. */
ipu_buffer *ipu_program_add_buffer(ipu_program *program, const char *name, int ipu, int64_t first_tile,
                                   int64_t slot_count, int64_t slot_bytes); /* rounds slot_bytes up */
ipu_step *ipu_program_add_step(ipu_program *program, ipu_sequence *sequence, ipu_step_kind kind,
                               const char *name);
/* Joins the sequence's last step if that is a transfer too, stops the same IPUs, and neither depends on the
 * other. Returns the step that holds the transfer. */
ipu_step *ipu_program_add_transfer(ipu_program *program, ipu_sequence *sequence, ipu_transfer transfer);

/* The tile memory that a transfer reads, and that it writes. NULL where that side is off the chip. */
const ipu_buffer *ipu_transfer_source(const ipu_transfer *transfer);
const ipu_buffer *ipu_transfer_dest(const ipu_transfer *transfer);

static inline bool ipu_transfer_is_host(const ipu_transfer *transfer) {
    return transfer->kind == IPU_TRANSFER_HOST_LOAD || transfer->kind == IPU_TRANSFER_HOST_STORE;
}

static inline bool ipu_transfer_is_remote(const ipu_transfer *transfer) {
    return transfer->kind == IPU_TRANSFER_REMOTE_LOAD || transfer->kind == IPU_TRANSFER_REMOTE_STORE;
}

static inline bool ipu_transfer_is_store(const ipu_transfer *transfer) {
    return transfer->kind == IPU_TRANSFER_HOST_STORE || transfer->kind == IPU_TRANSFER_REMOTE_STORE;
}

static inline bool ipu_transfer_is_background(const ipu_transfer *transfer) {
    return transfer->kind != IPU_TRANSFER_LINK && ipu_buffer_is_on_io_tiles(transfer->route->dest) &&
           (!transfer->entry || ipu_buffer_is_on_io_tiles(transfer->entry->buffer));
}

static inline bool ipu_step_is_on_one_ipu(const ipu_step *step) {
    return step->kind == IPU_STEP_COMPUTE || step->kind == IPU_STEP_EXCHANGE ||
           step->kind == IPU_STEP_COLLECTIVE;
}

static inline bool ipu_step_stops(const ipu_step *transfer, int ipu) {
    return !transfer->waits || transfer->waits[ipu];
}

static inline int64_t ipu_step_vertices(const ipu_step *step) {
    return step->operands.count ? step->operands.items[0].buffer->slot_count : 0;
}

/* Call once, after the last step: prices the steps, models code memory, and counts the streams' items. */
ipu_status *ipu_program_finish(ipu_program *program);

/* The cycles that `bytes` take between two IPUs of a replica when the links are otherwise idle. */
int64_t ipu_link_cycles(const ipu_target *target, int from_ipu, int to_ipu, int64_t bytes);

/* IPU_DOES_NOT_FIT, in the vendor's wording. `details` may be NULL, and follow on further lines. */
ipu_status *ipu_tile_overflow_error(const ipu_target *target, int ipu, int64_t tile, int64_t used_bytes,
                                    const char *details);

int64_t ipu_clock_total(const ipu_clock *clock);
/* The clocks of one replica's IPUs after a run, without running. *out_is_bound is set when control flow
 * depends on data, and the dearer branch was taken. */
ipu_status *ipu_program_estimate(const ipu_program *program, ipu_clock *out_clocks, bool *out_is_bound);

#endif
