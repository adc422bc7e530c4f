/* Which IPUs wait at each transfer. */
#include "sim/pricing.h"

static int group_of(const ipu_program *program, int ipu) {
    if (program->sync == IPU_SYNC_FULL)
        return 0;
    return program->sync == IPU_SYNC_LADDER ? ipu % 2 : ipu;
}

static int far_ipu(const ipu_transfer *transfer) {
    return (transfer->kind == IPU_TRANSFER_LINK ? transfer->route->source : transfer->route->dest)->ipu;
}

bool ipu_transfers_stop_same_ipus(const ipu_program *program, const ipu_transfer *a, const ipu_transfer *b) {
    const int x[] = {group_of(program, a->route->dest->ipu), group_of(program, far_ipu(a))};
    const int y[] = {group_of(program, b->route->dest->ipu), group_of(program, far_ipu(b))};
    return (x[0] == y[0] && x[1] == y[1]) || (x[0] == y[1] && x[1] == y[0]);
}

/* For each group, whether it uses the transfer's stream or remote buffer. */
static bool *users_of(const ipu_program *program, bool *users, const ipu_transfer *transfer) {
    size_t channel = transfer->channel + (ipu_transfer_is_remote(transfer) ? program->streams.count : 0);
    return users + channel * (size_t)program->ipus;
}

/* Groups that share a stream or a remote buffer all wait, which keeps their turns at it in order. */
static void find_waiters(const ipu_program *program, const ipu_step *step, bool *users, bool *out_waits) {
    for (size_t t = 0; t < step->transfers.count; t++) {
        const ipu_transfer *transfer = &step->transfers.items[t];
        for (int ipu = 0; ipu < program->ipus; ipu++) {
            int group = group_of(program, ipu);
            if (transfer->kind == IPU_TRANSFER_LINK)
                out_waits[ipu] |= group == group_of(program, transfer->route->dest->ipu) ||
                                  group == group_of(program, far_ipu(transfer));
            else
                out_waits[ipu] |= users_of(program, users, transfer)[group];
        }
    }
}

ipu_status *ipu_finish_sync_groups(ipu_program *program, ipu_arena *scratch) {
    if (program->sync == IPU_SYNC_FULL)
        return NULL;
    const size_t channels = program->streams.count + program->remote_buffers.count;
    bool *users = ipu_arena_alloc(scratch, channels, (size_t)program->ipus * sizeof *users);
    if (!users)
        return ipu_no_memory();
    for (size_t i = 0; i < program->steps.count; i++) {
        const ipu_step *step = program->steps.items[i];
        for (size_t t = 0; t < step->transfers.count; t++) {
            const ipu_transfer *transfer = &step->transfers.items[t];
            if (transfer->kind != IPU_TRANSFER_LINK)
                users_of(program, users, transfer)[group_of(program, far_ipu(transfer))] = true;
        }
    }
    for (size_t i = 0; i < program->steps.count; i++) {
        ipu_step *step = program->steps.items[i];
        if (!step->transfers.count)
            continue;
        bool *waits = IPU_NEW(&program->arena, bool, program->ipus);
        if (!waits)
            return ipu_no_memory();
        find_waiters(program, step, users, waits);
        for (int ipu = 0; ipu < program->ipus; ipu++)
            step->waits = waits[ipu] ? step->waits : waits;
        program->has_partial_barriers |= step->waits != NULL;
    }
    return NULL;
}
