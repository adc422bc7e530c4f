/* Running a compute step's vertices. */
#include "sim/machine_state.h"
#include "sim/prefetch.h"
#include "sim/subnormals.h"

#include <pthread.h>
#include <string.h>

typedef struct computation {
    ipu_machine *machine;
    const ipu_step *step;
    const ipu_step_plan *plan;
    int replica;
    uint64_t serial, execution;
    /* Each operand's own slots, or those of its source if it lands in a workspace. */
    char **slots[IPU_MAX_OPERANDS];
    /* The lowest vertex that failed. Those below it still run, so the error is the same on any schedule. */
    _Atomic int64_t failed_vertex;
    ipu_status *failure;
    pthread_mutex_t failure_lock;
} computation;

static void record_failure(computation *c, const ipu_vertex *vertex, ipu_status *status) {
    status = ipu_annotate(status, "in %s, on tile %d of IPU %d", c->step->name, vertex->tile, vertex->ipu);
    pthread_mutex_lock(&c->failure_lock);
    if (vertex->index < c->failed_vertex) {
        ipu_status_free(c->failure);
        c->failure = status;
        c->failed_vertex = vertex->index;
    } else {
        ipu_status_free(status);
    }
    pthread_mutex_unlock(&c->failure_lock);
}

/* A block that this thread has already received in this step is not moved again: that is the multicast. */
static char *receive(const computation *c, const ipu_workspace *workspace, size_t operand, int64_t vertex) {
    const ipu_route *route = c->step->operands.items[operand].route;
    const ipu_landing *landing = &c->plan->landings[operand];
    int64_t key = ipu_route_key(route, vertex);
    int64_t block = landing->blocks == 1 ? 0 : (uint32_t)key % (uint32_t)landing->blocks;
    char *bytes = workspace->landing + landing->offset_bytes + block * landing->block_bytes;
    int64_t *tag = &workspace->tags[landing->first_tag + block];
    if (*tag != key) {
        ipu_route_pull(route, vertex, c->slots[operand], bytes);
        *tag = key;
    }
    return bytes;
}

static void run_vertices(void *context, int seat, int64_t begin, int64_t end) {
    computation *c = context;
    const ipu_step *step = c->step;
    const ipu_operand *operands = step->operands.items;
    const bool is_fused = c->plan->landings != NULL;
    ipu_workspace *workspace = &c->machine->workspaces[seat];
    if (is_fused && workspace->serial != c->serial) {
        memset(workspace->tags, -1, (size_t)c->plan->tag_count * sizeof *workspace->tags);
        workspace->serial = c->serial;
    }
    ipu_vertex vertex = {.replica = c->replica,
                         .execution = c->execution,
                         .ipu = step->ipu,
                         .params = step->kernel.params,
                         .scratch = workspace->scratch,
                         .is_stopping = &c->machine->is_stopping};
    const uint64_t float_mode = ipu_flush_subnormals();
    for (int64_t v = begin; v < end; v++) {
        if (v > atomic_load_explicit(&c->failed_vertex, memory_order_relaxed) ||
            ipu_machine_is_stopping(c->machine))
            break;
        vertex.index = v;
        vertex.tile = (int)ipu_buffer_tile(operands[0].buffer, v);
        for (size_t i = 0; i < step->operands.count; i++) {
            const bool lands = is_fused && operands[i].route;
            vertex.data[i] = lands ? receive(c, workspace, i, v) : c->slots[i][v];
            if (!lands && v + 1 < operands[i].buffer->slot_count)
                ipu_prefetch(c->slots[i][v + 1], operands[i].buffer->slot_bytes);
        }
        ipu_status *status = c->machine->strict ? ipu_run_guarded(step, &vertex) : step->kernel.run(&vertex);
        if (status)
            record_failure(c, &vertex, status);
    }
    ipu_set_float_mode(float_mode);
}

ipu_status *ipu_run_compute(const ipu_actor *actor, const ipu_step *step) {
    ipu_machine *machine = actor->machine;
    computation c = {.machine = machine,
                     .step = step,
                     .plan = &machine->plans[step->index],
                     .replica = actor->replica,
                     .serial = atomic_fetch_add_explicit(&machine->last_serial, 1, memory_order_relaxed) + 1,
                     .execution = machine->replicas[actor->replica].executions[step->index]++,
                     .failed_vertex = INT64_MAX,
                     .failure_lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < step->operands.count; i++) {
        const ipu_operand *operand = &step->operands.items[i];
        bool lands = operand->route && c.plan->landings;
        if (operand->route && !lands)
            ipu_run_exchange(actor, operand->route);
        c.slots[i] =
            ipu_machine_slots(machine, actor->replica, lands ? operand->route->source : operand->buffer);
    }
    int64_t vertices = ipu_step_vertices(step);
    if (vertices)
        ipu_pool_run(machine->pool, actor->seat, run_vertices, &c, vertices, c.plan->guess_ns);
    pthread_mutex_destroy(&c.failure_lock);
    return c.failure;
}
