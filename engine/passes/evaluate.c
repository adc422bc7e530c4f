/* Static values are computed like any others: as a program, on the host's target. */
#include "base/cancel.h"
#include "base/host_memory.h"
#include "engine/lower/lower.h"
#include "engine/passes/compile.h"
#include "engine/passes/passes.h"

#include <stdio.h>

enum {
    MOST_SETTING_CYCLES = 1 << 25 /* on the host's 16 tiles */
};

typedef struct evaluation {
    bool is_setting;
    ipu_compilation c;
    ipu_arena arena;
    ipu_map copies; /* from an original's id to its copy */
    IPU_VECTOR(const ipu_value *) pending;
    IPU_VECTOR(ipu_value *) stored; /* the original behind each stream */
} evaluation;

static ipu_value *copy_of(const evaluation *e, const ipu_value *value) {
    return ipu_map_get(&e->copies, &value->id, sizeof value->id);
}

/* Copies `value` if all its inputs have been, or else queues them and returns false. */
static bool try_copy(evaluation *e, const ipu_value *value) {
    ipu_graph *graph = ipu_module_main(e->c.module);
    ipu_node node = *value->producer;
    node.site = (ipu_site){.origin = node.site.origin, .stage = IPU_UNPLACED, .phase = IPU_UNPLACED};
    e->c.module->site = node.site;
    size_t waiting = e->pending.count;
    for (size_t i = 0; !value->contents && i < node.input_count; i++)
        if (!copy_of(e, node.in[i]))
            (void)IPU_PUSH(&e->arena, e->pending, node.in[i]);
    if (e->pending.count > waiting)
        return false;
    ipu_value **inputs = IPU_NEW(&e->arena, ipu_value *, node.input_count);
    for (size_t i = 0; inputs && i < node.input_count; i++)
        inputs[i] = copy_of(e, node.in[i]);
    ipu_value *copy = value->contents ? ipu_constant_sharing(graph, &value->type, value->contents)
                                      : ipu_node_result(ipu_clone_node(graph, &node, inputs, NULL));
    ipu_map_put(&e->arena, &e->copies, &value->id, sizeof value->id, copy);
    return true;
}

static ipu_status *add_output(evaluation *e, ipu_value *value) {
    if (!value->is_static)
        return ipu_error(IPU_INVALID, "%s is not known until the program runs", ipu_value_label(value).chars);
    (void)IPU_PUSH(&e->arena, e->pending, value);
    while (e->pending.count && !e->arena.failed && !ipu_module_failed(e->c.module)) {
        const ipu_value *next = e->pending.items[e->pending.count - 1];
        if (copy_of(e, next) || try_copy(e, next))
            e->pending.count--;
    }
    char stream[32];
    snprintf(stream, sizeof stream, "%zu", e->stored.count);
    ipu_host_store_as(ipu_module_main(e->c.module), stream, copy_of(e, value), value->type.dtype);
    return IPU_PUSH(&e->arena, e->stored, value) && !e->arena.failed ? ipu_module_check(e->c.module)
                                                                     : ipu_no_memory();
}

static bool goes_on(void *context, double fraction_done) {
    (void)context;
    (void)fraction_done;
    return !ipu_should_cancel();
}

static ipu_status *run(evaluation *e, ipu_module *module, ipu_machine *machine) {
    ipu_contents *contents = IPU_NEW(&module->arena, ipu_contents, e->stored.count);
    for (size_t i = 0; contents && i < e->stored.count; i++) {
        void *data = ipu_arena_alloc(&module->arena, (size_t)ipu_type_bytes(&e->stored.items[i]->type), 1);
        contents[i].data = data;
        ipu_machine_bind_stream(machine, i, data, 1);
    }
    if (!contents || module->arena.failed)
        return ipu_no_memory();
    IPU_TRY(ipu_machine_execute(machine, goes_on, NULL));
    for (size_t i = 0; i < e->stored.count; i++)
        e->stored.items[i]->contents = &contents[i];
    return NULL;
}

static ipu_status *check_room(const evaluation *e, const ipu_executable *executable) {
    double bytes = (double)executable->memory->total_bytes;
    for (size_t i = 0; i < e->stored.count; i++)
        bytes += (double)ipu_type_bytes(&e->stored.items[i]->type);
    ipu_status *status = ipu_check_host_memory(bytes);
    if (!status || ipu_type_elems(&e->stored.items[0]->type) > 1)
        return status;
    ipu_status_free(status); /* its advice is wrong here: an estimate computes scalars too */
    return ipu_error(IPU_HOST_MEMORY, "%s follows from constants, but computing it needs %.1f GiB of memory",
                     ipu_value_label(e->stored.items[0]).chars, bytes / 0x1p30);
}

static ipu_status *check_time(const evaluation *e, const ipu_program *program) {
    ipu_clock clock;
    bool is_bound;
    if (!e->is_setting)
        return NULL;
    IPU_TRY(ipu_program_estimate(program, &clock, &is_bound));
    if (clock.compute + clock.exchange <= MOST_SETTING_CYCLES)
        return NULL;
    return ipu_error(IPU_UNSUPPORTED,
                     "%s is needed as a shape or a setting, but the work of computing it from constants is "
                     "over the limit: store it in the model instead",
                     ipu_value_label(e->stored.items[0]).chars);
}

static ipu_status *compile_and_run(evaluation *e, ipu_module *module, size_t count,
                                   ipu_value *const *values) {
    static const ipu_pass passes[] = {{"expand", ipu_pass_expand}, {"prune", ipu_pass_prune},
                                      {"fuse", ipu_pass_fuse},     {"prune", ipu_pass_prune},
                                      {"reuse", ipu_pass_reuse},   {NULL, NULL}};
    for (size_t i = 0; i < count; i++)
        if (!values[i]->contents)
            IPU_TRY(add_output(e, values[i]));
    if (!e->stored.count)
        return NULL;
    IPU_TRY(ipu_run_passes(&e->c, passes));
    ipu_executable *executable;
    IPU_TRY(ipu_lower(e->c.module, &e->c.options, &executable));
    ipu_machine *machine = NULL;
    ipu_status *status = check_time(e, executable->program);
    if (!status)
        status = check_room(e, executable);
    if (!status)
        status = ipu_executable_load(executable, (ipu_machine_config){.threads = 1}, &machine);
    if (!status)
        status = run(e, module, machine);
    ipu_machine_destroy(machine);
    ipu_executable_destroy(executable);
    return status;
}

static ipu_status *evaluate(ipu_module *module, size_t count, ipu_value *const *values, bool is_setting) {
    IPU_TRY(ipu_module_check(module));
    evaluation e = {
        .is_setting = is_setting,
        .c.options = {.target = ipu_target_host(), .ipus = 1, .replicas = 1, .memory_proportion = 1}};
    IPU_TRY(ipu_module_create(&e.c.module));
    ipu_status *status = compile_and_run(&e, module, count, values);
    ipu_module_destroy(e.c.module);
    ipu_arena_release(&e.arena);
    return status;
}

ipu_status *ipu_evaluate(ipu_module *module, size_t count, ipu_value *const *values) {
    return evaluate(module, count, values, false);
}

ipu_status *ipu_evaluate_setting(ipu_module *module, ipu_value *value) {
    return evaluate(module, 1, &value, true);
}
