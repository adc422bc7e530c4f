#include "engine/device/replay.h"

#include <string.h>

typedef struct queue {
    IPU_VECTOR(const void *) results;
    size_t next;
} queue;

/* NULL if memory ran out. */
static queue *queue_of(ipu_replay *replay, const ipu_host_work *work, int replica) {
    const uintptr_t key[] = {work->identity, (uintptr_t)replica};
    queue *q = ipu_map_get(&replay->queues, key, sizeof key);
    if (q)
        return q;
    q = IPU_NEW(&replay->arena, queue, 1);
    return q && ipu_map_put(&replay->arena, &replay->queues, key, sizeof key, q) ? q : NULL;
}

ipu_status *ipu_replay_record(void *replay, const ipu_host_work *work, int replica, char *const *data) {
    ipu_arena *arena = &((ipu_replay *)replay)->arena;
    IPU_TRY(work->run(work->params, replica, data));
    queue *q = queue_of(replay, work, replica);
    for (size_t i = work->input_count; q && i < work->count; i++)
        (void)IPU_PUSH(arena, q->results, ipu_arena_copy(arena, data[i], (size_t)work->operands[i].bytes, 1));
    return arena->failed ? ipu_no_memory() : NULL;
}

/* A reference that has branched another way may make calls that the program did not. */
ipu_status *ipu_replay_repeat(void *replay, const ipu_host_work *work, int replica, char *const *data) {
    queue *q = queue_of(replay, work, replica);
    if (!q)
        return ipu_no_memory();
    if (q->next + work->count - work->input_count > q->results.count)
        return work->run(work->params, replica, data);
    for (size_t i = work->input_count; i < work->count; i++)
        memcpy(data[i], q->results.items[q->next++], (size_t)work->operands[i].bytes);
    return NULL;
}

void ipu_replay_clear(ipu_replay *replay) {
    ipu_arena_release(&replay->arena);
    *replay = (ipu_replay){0};
}
