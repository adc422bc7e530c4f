/* Shorthand for building small programs. */
#ifndef IPU_TESTS_SIM_HARNESS_H
#define IPU_TESTS_SIM_HARNESS_H

#include "base/arithmetic.h"
#include "sim/api/handles.h"
#include "sim/machine.h"
#include "tests/support/check.h"

#define DIMS(...) ((const int64_t[]){__VA_ARGS__})
#define OPERANDS(...)                                                                                        \
    IPU_COUNT(((ipu_sim_operand[]){__VA_ARGS__})), (ipu_sim_operand[]) {                                     \
        __VA_ARGS__                                                                                          \
    }

/* Every way of running a program that must give the same bits. */
static const ipu_machine_config all_configs[] = {
    {.threads = 1, .strict = false}, {.threads = 2, .strict = false}, {.threads = 8, .strict = false},
    {.threads = 0, .strict = false}, {.threads = 1, .strict = true},  {.threads = 8, .strict = true}};

/* Through the public API. */

static inline ipu_sim_program *sim_program(int ipus) {
    ipu_sim_program *program;
    assert_ok(ipu_sim_program_create(NULL, ipus, &program));
    return program;
}

static inline ipu_sim_machine *sim_machine(ipu_sim_program *program, ipu_machine_config config) {
    ipu_sim_machine *machine;
    assert_ok(ipu_sim_machine_create(program, config.threads, config.strict ? IPU_SIM_STRICT : IPU_SIM_FAST,
                                     &machine));
    return machine;
}

/* int32, from tile 0. */
static inline ipu_sim_tensor *sim_vector(ipu_sim_program *program, const char *name, int ipu, int64_t length,
                                         int64_t block) {
    return ipu_sim_add_tensor(program, name, IPU_INT32, 1, &length, &block, ipu, 0);
}

static inline const char *increment(const ipu_sim_vertex *vertex) {
    int32_t *values = vertex->data[0];
    for (int64_t i = 0; i < vertex->extent[0]; i++)
        values[i]++;
    return NULL;
}

/* Through the internal one. */

/* Round figures, so that costs can be worked out by eye: a cycle is a nanosecond. */
static inline ipu_target round_target(void) {
    ipu_target target = *ipu_target_built_in("mk2");
    target.tiles = 16;
    target.clock_hz = 1000000000;
    target.sync_cycles = 100;
    target.exchange_latency_cycles = 50;
    target.link_latency_ns = 200;
    target.link_hop_ns = 30;
    target.link_bytes_per_second = 8000000000;
    target.partner_link_bytes_per_second = 16000000000;
    target.host_latency_ns = 5000;
    target.host_bytes_per_second = 2000000000;
    target.machine_host_bytes_per_second = 4000000000;
    target.remote_latency_ns = 1000;
    target.machine_remote_bytes_per_second = 1000000000;
    return target;
}

static inline ipu_program *new_program(int ipus, int replicas) {
    ipu_target target = round_target();
    ipu_program *program;
    assert_ok(ipu_program_make(&target, ipus, replicas, &program));
    return program;
}

/* An always-live vector, from tile 0. */
static inline ipu_tensor *new_tensor(ipu_program *program, ipu_dtype dtype, int ipu, int64_t slots,
                                     int64_t block) {
    ipu_tensor *tensor = IPU_NEW(&program->arena, ipu_tensor, 1);
    ipu_buffer *buffer =
        ipu_program_add_buffer(program, "tensor", ipu, 0, slots, block * (int64_t)ipu_dtype_bytes(dtype));
    buffer->always_live = true;
    *tensor = (ipu_tensor){buffer, dtype, ipu_layout_blocked(1, DIMS(slots * block), &block, NULL)};
    return tensor;
}

static inline ipu_status *do_nothing(const ipu_vertex *vertex) {
    (void)vertex;
    return NULL;
}

static inline ipu_step *add_compute(ipu_program *program, ipu_sequence *sequence, const ipu_tensor *written,
                                    int64_t cycles) {
    ipu_step *step = ipu_program_add_step(program, sequence, IPU_STEP_COMPUTE, "compute");
    step->ipu = written->buffer->ipu;
    step->kernel = (ipu_kernel){.kind = "test", .run = do_nothing};
    step->cost.compute = cycles;
    assert_true(IPU_PUSH(&program->arena, step->operands, (ipu_operand){written->buffer, NULL, true}));
    return step;
}

static inline ipu_step *add_exchange(ipu_program *program, ipu_sequence *sequence, const ipu_tensor *source,
                                     const ipu_tensor *dest) {
    ipu_step *step = ipu_program_add_step(program, sequence, IPU_STEP_EXCHANGE, "exchange");
    step->ipu = dest->buffer->ipu;
    assert_true(IPU_PUSH(&program->arena, step->routes, ipu_route_copy(&program->arena, source, dest)));
    return step;
}

static inline ipu_step *add_link(ipu_program *program, ipu_sequence *sequence, const ipu_tensor *source,
                                 const ipu_tensor *dest) {
    ipu_transfer transfer = {
        .kind = IPU_TRANSFER_LINK, .name = "link", .route = ipu_route_copy(&program->arena, source, dest)};
    return ipu_program_add_transfer(program, sequence, transfer);
}

/* On a new stream, or a new remote buffer of 4 entries if there is an `entry`. */
static inline ipu_step *add_off_chip(ipu_program *program, ipu_sequence *sequence, ipu_transfer_kind kind,
                                     const ipu_tensor *tensor, const ipu_tensor *entry) {
    ipu_channel channel = {"channel",
                           ipu_layout_elems(&tensor->layout) * (int64_t)ipu_dtype_bytes(tensor->dtype),
                           kind == IPU_TRANSFER_HOST_STORE, entry ? 4 : 0};
    ipu_transfer transfer = {.kind = kind,
                             .name = "off chip",
                             .route = ipu_route_host(&program->arena, tensor),
                             .channel = entry ? program->remote_buffers.count : program->streams.count,
                             .entry = entry};
    if (entry)
        assert_true(IPU_PUSH(&program->arena, program->remote_buffers, channel));
    else
        assert_true(IPU_PUSH(&program->arena, program->streams, channel));
    return ipu_program_add_transfer(program, sequence, transfer);
}

/* A repeat, a call or a branch, with an empty body. */
static inline ipu_step *add_control(ipu_program *program, ipu_sequence *sequence, ipu_step_kind kind,
                                    int64_t count) {
    ipu_step *step = ipu_program_add_step(program, sequence, kind, "control");
    step->count = count;
    step->body = IPU_NEW(&program->arena, ipu_sequence, 1);
    return step;
}

static inline void finish(ipu_program *program) {
    assert_ok(ipu_program_finish(program));
    assert_ok(ipu_sim_allocate(program));
}

static inline ipu_machine *new_machine(const ipu_program *program, ipu_machine_config config) {
    ipu_machine *machine;
    assert_ok(ipu_machine_make(program, config, &machine));
    return machine;
}

#endif
