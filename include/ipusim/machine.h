/* The simulated machine by itself: map tensors to tiles, move data, and run your own vertices.
 *
 * A program keeps the first error that building it meets and ignores later calls, which then return NULL.
 * So the caller checks once: with ipu_sim_program_check, or by creating a machine. Tensors and remote buffers
 * belong to their program, and names are copied. Use a program or a machine from one thread at a time. */
#ifndef IPUSIM_MACHINE_H
#define IPUSIM_MACHINE_H

#include <ipusim/dtype.h>
#include <ipusim/target.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ipu_sim_program ipu_sim_program;
typedef struct ipu_sim_tensor ipu_sim_tensor;
typedef struct ipu_sim_remote_buffer ipu_sim_remote_buffer;
typedef struct ipu_sim_machine ipu_sim_machine;

/* `target` is a built-in name or a JSON file; NULL means mk2. The caller owns *out_program, which is NULL on
 * failure. */
IPU_API ipu_status *ipu_sim_program_create(const char *target, int ipus, ipu_sim_program **out_program);
IPU_API void ipu_sim_program_destroy(ipu_sim_program *program);            /* accepts NULL */
IPU_API ipu_status *ipu_sim_program_check(const ipu_sim_program *program); /* a copy of the first error */
IPU_API int ipu_sim_tiles_per_ipu(const ipu_sim_program *program);
IPU_API int64_t ipu_sim_clock_hz(const ipu_sim_program *program);

/* A tensor of up to 8 axes, zero at first, which keeps its contents from run to run. It is cut into blocks of
 * shape `block` (NULL: one block). They lie in row-major order on successive tiles from `first_tile`,
 * wrapping round. Each is stored row-major at its full shape, even where it overhangs the tensor's end. */
IPU_API ipu_sim_tensor *ipu_sim_add_tensor(ipu_sim_program *program, const char *name, ipu_dtype dtype,
                                           int rank, const int64_t *dims, const int64_t *block, int ipu,
                                           int first_tile);
/* A view of `extent` indices along one axis. */
IPU_API ipu_sim_tensor *ipu_sim_slice(ipu_sim_program *program, const ipu_sim_tensor *tensor, int axis,
                                      int64_t start, int64_t extent);

/* Between tensors of one shape and type: an exchange on one IPU, or a transfer over the links. Adjacent
 * copies that do not depend on each other happen together. */
IPU_API void ipu_sim_copy(ipu_sim_program *program, const ipu_sim_tensor *source, const ipu_sim_tensor *dest);

enum {
    IPU_SIM_WHOLE_AXIS = -1
};

typedef struct ipu_sim_operand {
    const ipu_sim_tensor *tensor;
    bool written; /* a vertex must not write any other operand */
    /* NULL for a resident operand: a whole tensor, with one block on each of the step's tiles.
     * Otherwise the vertex receives, by exchange, a row-major copy of the part that matches its block of the
     * first operand, widened by halo[axis] on both sides, or to IPU_SIM_WHOLE_AXIS. It cannot be written. */
    const int64_t *halo;
    double fill; /* for received elements outside the tensor */
} ipu_sim_operand;

typedef struct ipu_sim_vertex {
    int ipu, tile;
    const int64_t *start, *extent; /* of the first operand's block, without any overhang */
    void *const *data;             /* each operand's block, aligned to 8 bytes */
    void *context;
} ipu_sim_vertex;

/* Called from many threads at once. Returns NULL, or a message that stops the run. */
typedef const char *(*ipu_sim_vertex_fn)(const ipu_sim_vertex *vertex);

/* Runs `vertex` on each block of the first operand, which is resident. `cycles` is your estimate for one
 * block; the target's cost of calling a vertex is added. At most 12 operands, all on one IPU. */
IPU_API void ipu_sim_compute(ipu_sim_program *program, const char *name, ipu_sim_vertex_fn vertex,
                             void *context, int64_t cycles, size_t operand_count,
                             const ipu_sim_operand *operands);

/* Each execution takes the next item of the named input stream, or appends one to the output stream. */
IPU_API void ipu_sim_host_load(ipu_sim_program *program, const char *stream, const ipu_sim_tensor *dest);
IPU_API void ipu_sim_host_store(ipu_sim_program *program, const char *stream, const ipu_sim_tensor *source);

/* Streaming memory, zero at first. An `index` is one int32 or uint32, on the IPU of the tensor that moves. */
IPU_API ipu_sim_remote_buffer *ipu_sim_add_remote_buffer(ipu_sim_program *program, const char *name,
                                                         int64_t entries, int64_t entry_bytes);
IPU_API void ipu_sim_remote_load(ipu_sim_program *program, const ipu_sim_remote_buffer *buffer,
                                 const ipu_sim_tensor *index, const ipu_sim_tensor *dest);
IPU_API void ipu_sim_remote_store(ipu_sim_program *program, const ipu_sim_remote_buffer *buffer,
                                  const ipu_sim_tensor *index, const ipu_sim_tensor *source);

/* The steps added until the matching ipu_sim_end form the body. */
IPU_API void ipu_sim_begin_repeat(ipu_sim_program *program, int64_t count);
/* Each IPU decides by its own predicate, which is one bool; an IPU without one skips the branch. If the
 * branch holds a copy that leaves a chip, all IPUs need one, and a run in which they disagree is a deadlock.
 */
IPU_API void ipu_sim_begin_branch(ipu_sim_program *program, size_t predicate_count,
                                  ipu_sim_tensor *const *predicates);
IPU_API void ipu_sim_otherwise(ipu_sim_program *program);
IPU_API void ipu_sim_end(ipu_sim_program *program);

typedef enum ipu_sim_mode {
    IPU_SIM_FAST = 0,
    /* Gives the same results more slowly, and catches a vertex that writes just outside its blocks. */
    IPU_SIM_STRICT = 1
} ipu_sim_mode;

/* Loads the program, which must outlive the machine and cannot be changed afterwards. At most `threads`
 * compute at once; 0 means one for each core. The error is IPU_DOES_NOT_FIT if a tile is too full. The caller
 * owns *out_machine, which is NULL on failure. */
IPU_API ipu_status *ipu_sim_machine_create(ipu_sim_program *program, int threads, ipu_sim_mode mode,
                                           ipu_sim_machine **out_machine);
IPU_API void ipu_sim_machine_destroy(ipu_sim_machine *machine); /* accepts NULL */

/* A tensor or slice as a row-major array, between runs and free of cycles. */
IPU_API ipu_status *ipu_sim_write(ipu_sim_machine *machine, const ipu_sim_tensor *tensor, const void *data,
                                  size_t size_bytes);
IPU_API ipu_status *ipu_sim_read(ipu_sim_machine *machine, const ipu_sim_tensor *tensor, void *out_data,
                                 size_t size_bytes);
/* All of a remote buffer's entries, to use between runs. NULL if the buffer is not this program's. */
IPU_API void *ipu_sim_remote_data(ipu_sim_machine *machine, const ipu_sim_remote_buffer *buffer);

/* `data` holds whole items, and is borrowed until the stream is bound again. Each run starts at the first
 * item. An input of one item is reused; otherwise running past the end is an error. */
IPU_API ipu_status *ipu_sim_bind_input(ipu_sim_machine *machine, const char *stream, const void *data,
                                       size_t size_bytes);
IPU_API ipu_status *ipu_sim_bind_output(ipu_sim_machine *machine, const char *stream, void *data,
                                        size_t size_bytes);

/* `progress` may be NULL. The machine can run again after an error. */
IPU_API ipu_status *ipu_sim_run(ipu_sim_machine *machine, ipu_progress_fn progress, void *context);

typedef enum ipu_sim_activity {
    IPU_SIM_TOTAL = 0,
    IPU_SIM_COMPUTE = 1,
    IPU_SIM_EXCHANGE = 2,
    IPU_SIM_SYNC = 3, /* includes waiting for other IPUs */
    IPU_SIM_LINK = 4,
    IPU_SIM_HOST = 5,
    IPU_SIM_REMOTE = 6
} ipu_sim_activity;

/* These return -1 for an argument out of range. The first two describe the last run. */
IPU_API int64_t ipu_sim_cycles(const ipu_sim_machine *machine, int ipu, ipu_sim_activity activity);
IPU_API int64_t ipu_sim_stream_items(const ipu_sim_machine *machine, const char *stream);
/* Tensors, room for received operands, and modelled code. */
IPU_API int64_t ipu_sim_tile_bytes(const ipu_sim_machine *machine, int ipu, int tile);

#ifdef __cplusplus
}
#endif
#endif
