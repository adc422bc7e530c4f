#include "engine/lower/sources.h"

#include "engine/lower/cost.h"
#include "engine/lower/lowering.h"

#include <string.h>

static size_t number_of(ipu_lowering *l, const ipu_origin *origin) {
    ipu_sources *sources = l->executable->sources;
    ipu_arena *arena = &l->program->arena;
    const char *key =
        ipu_arena_format(&l->scratch, "%s\n%s\n%s\n%d", origin->kind ? origin->kind : "",
                         origin->name ? origin->name : "", origin->file ? origin->file : "", origin->line);
    const size_t *known = key ? ipu_map_get(&sources->op_numbers, key, strlen(key)) : NULL;
    if (known || !key)
        return known ? *known : 0;
    size_t number = sources->ops.count;
    ipu_map_put(arena, &sources->op_numbers, key, strlen(key),
                ipu_arena_copy(arena, &number, 1, sizeof number));
    (void)IPU_PUSH(arena, sources->ops,
                   (ipu_origin){.kind = ipu_arena_string(arena, origin->kind ? origin->kind : "op"),
                                .name = ipu_arena_string(arena, origin->name),
                                .file = ipu_arena_string(arena, origin->file),
                                .line = origin->line});
    return number;
}

static void begin(ipu_lowering *l, ipu_source source) {
    ipu_sources *sources = l->executable->sources;
    source.first_step = l->program->steps.count;
    source.first_buffer = l->program->buffers.count;
    const ipu_source *last = sources->list.count ? &sources->list.items[sources->list.count - 1] : NULL;
    if (last && last->first_step == source.first_step && last->first_buffer == source.first_buffer)
        sources->list.count--; /* it made nothing */
    (void)IPU_PUSH(&l->program->arena, sources->list, source);
}

/* Each element of the result meets one column of the right operand. */
static void count_arithmetic(const ipu_lowering *l, const ipu_node *product, ipu_source *source) {
    const ipu_type *result = &product->out[0]->type;
    const ipu_type *right = &product->in[1]->type;
    double macs = (double)ipu_type_elems(result);
    for (int a = (int)ipu_node_int(product, "group_rank", 0); a < right->rank - 1; a++)
        macs *= (double)right->dims[a];
    bool has_half_partials = ipu_dtype_is_float8(right->dtype) ||
                             ipu_node_int(product, "half_partials", l->options->half_partials);
    ipu_matrix_unit unit = ipu_matrix_unit_of(&l->program->target, right->dtype,
                                              has_half_partials ? result->dtype : IPU_FLOAT32);
    source->flops = 2 * macs;
    source->ideal_cycles = macs / (double)unit.macs_per_cycle / (double)l->program->target.tiles;
}

void ipu_begin_source(ipu_lowering *l, const ipu_node *node) {
    const ipu_origin *origin = node->site.origin;
    ipu_source source = {.op = number_of(l, origin ? origin : &(ipu_origin){.kind = node->op->name}),
                         .stage = node->site.stage,
                         .is_variable = node->op == &ipu_op_variable};
    if (node->op == &ipu_op_product)
        count_arithmetic(l, node, &source);
    begin(l, source);
}

void ipu_begin_own_source(ipu_lowering *l, const char *kind) {
    begin(l, (ipu_source){.op = number_of(l, &(ipu_origin){.kind = kind}), .stage = IPU_UNPLACED});
}

void ipu_resume_source(ipu_lowering *l, ipu_source earlier) {
    begin(l, earlier);
}

ipu_source ipu_current_source(const ipu_lowering *l) {
    const ipu_sources *sources = l->executable->sources;
    return sources->list.count ? sources->list.items[sources->list.count - 1] : (ipu_source){0};
}

static const ipu_source *find(const ipu_sources *sources, size_t position, bool of_step) {
    size_t low = 0;
    for (size_t high = sources->list.count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        const ipu_source *source = &sources->list.items[middle];
        *((of_step ? source->first_step : source->first_buffer) <= position ? &low : &high) = middle;
    }
    return &sources->list.items[low];
}

const ipu_source *ipu_source_of_step(const ipu_executable *executable, const ipu_step *step) {
    return find(executable->sources, step->index, true);
}

const ipu_source *ipu_source_of_buffer(const ipu_executable *executable, const ipu_buffer *buffer) {
    return find(executable->sources, buffer->index, false);
}
