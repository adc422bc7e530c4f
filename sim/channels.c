/* How much a program's streams carry, and whether its remote buffers fit. */
#include "base/arithmetic.h"
#include "sim/pricing.h"

typedef struct counter {
    const ipu_program *program;
    ipu_arena *scratch;
    const int64_t **routine_items; /* so that a routine is walked once, however often it is called */
    const char *overflowed_stream;
} counter;

static const int64_t *count_items(counter *c, const ipu_sequence *sequence);

static void add_items(counter *c, int64_t *items, size_t stream, int64_t more, int64_t times) {
    if (__builtin_mul_overflow(more, times, &more) ||
        __builtin_add_overflow(items[stream], more, &items[stream]) ||
        items[stream] > INT64_MAX / IPU_MAX_IPUS)
        c->overflowed_stream = c->program->streams.items[stream].name;
}

static void count_step(counter *c, const ipu_step *step, int64_t *items) {
    for (size_t i = 0; i < step->transfers.count; i++)
        if (ipu_transfer_is_host(&step->transfers.items[i]))
            add_items(c, items, step->transfers.items[i].channel, 1, 1);
    int64_t times = step->kind == IPU_STEP_REPEAT ? step->count : 1;
    if (times <= 0 || (!step->body && !step->otherwise))
        return;
    const int64_t *body = count_items(c, step->body);
    const int64_t *otherwise = count_items(c, step->otherwise);
    for (size_t s = 0; s < c->program->streams.count; s++)
        add_items(c, items, s, ipu_max64(body ? body[s] : 0, otherwise ? otherwise[s] : 0), times);
}

/* The most that `sequence` moves on each stream. NULL for no sequence, or no memory. */
static const int64_t *count_items(counter *c, const ipu_sequence *sequence) {
    if (!sequence || c->scratch->failed)
        return NULL;
    if (sequence->routine && c->routine_items[sequence->routine])
        return c->routine_items[sequence->routine];
    int64_t *items = IPU_NEW(c->scratch, int64_t, c->program->streams.count);
    for (size_t i = 0; items && i < sequence->steps.count; i++)
        count_step(c, sequence->steps.items[i], items);
    c->routine_items[sequence->routine] = items;
    return items;
}

static ipu_status *count_stream_items(ipu_program *program, ipu_arena *scratch) {
    counter c = {program, scratch, IPU_NEW(scratch, const int64_t *, program->routine_count + 1), NULL};
    const int64_t *items = count_items(&c, &program->main);
    if (!items || scratch->failed)
        return ipu_no_memory();
    if (c.overflowed_stream)
        return ipu_error(IPU_INVALID, "one run would move too many items on stream '%s' to count",
                         c.overflowed_stream);
    for (size_t s = 0; s < program->streams.count; s++)
        program->streams.items[s].items = items[s];
    return NULL;
}

/* A remote buffer lies in the machine of the IPU that uses it, or of the last such IPU. */
static void survey_remote_buffers(const ipu_program *program, int *home_ipus) {
    for (size_t i = 0; i < program->steps.count; i++) {
        const ipu_step *step = program->steps.items[i];
        for (size_t t = 0; t < step->transfers.count; t++) {
            const ipu_transfer *transfer = &step->transfers.items[t];
            if (!ipu_transfer_is_remote(transfer))
                continue;
            home_ipus[transfer->channel] = transfer->route->dest->ipu;
            program->remote_buffers.items[transfer->channel].to_host |= ipu_transfer_is_store(transfer);
        }
    }
}

static ipu_status *remote_overflow_error(const ipu_target *target, const char *name, double bytes) {
    if (!target->machine_remote_bytes)
        return ipu_error(IPU_DOES_NOT_FIT,
                         "remote buffer '%s' needs streaming memory, and target %s has none", name,
                         target->name);
    return ipu_error(IPU_DOES_NOT_FIT,
                     "remote buffer '%s' does not fit: it brings one machine's remote buffers to %.0f bytes, "
                     "but target %s has %.0f bytes of streaming memory in each",
                     name, bytes, target->name, (double)target->machine_remote_bytes);
}

static ipu_status *check_remote_buffers(const ipu_program *program, ipu_arena *scratch) {
    const ipu_target *target = &program->target;
    int *home_ipus = IPU_NEW(scratch, int, program->remote_buffers.count);
    double *machine_bytes = IPU_NEW(scratch, double, program->ipus * program->replicas);
    if (!home_ipus || !machine_bytes)
        return ipu_no_memory();
    survey_remote_buffers(program, home_ipus);
    for (size_t b = 0; b < program->remote_buffers.count; b++) {
        const ipu_channel *buffer = &program->remote_buffers.items[b];
        for (int replica = 0; replica < program->replicas; replica++) {
            double *bytes =
                &machine_bytes[(replica * program->ipus + home_ipus[b]) / target->ipus_per_machine];
            *bytes += (double)buffer->items * (double)buffer->item_bytes;
            if (*bytes > (double)target->machine_remote_bytes)
                return remote_overflow_error(target, buffer->name, *bytes);
        }
    }
    return NULL;
}

ipu_status *ipu_finish_channels(ipu_program *program, ipu_arena *scratch) {
    IPU_TRY(count_stream_items(program, scratch));
    return check_remote_buffers(program, scratch);
}
