/* Which repeats to outline. Everything is weighed in bytes of an IPU's memory, estimated from the nodes. */
#include "base/arithmetic.h"
#include "engine/ops/storage.h"
#include "engine/passes/repeats.h"

#include <math.h>

enum {
    GRAIN_BYTES = 256,      /* of a tensor, on each tile that has any */
    PRODUCT_MESSAGES = 32,  /* that a tile sends and receives for a product */
    TILES_PER_MESSAGE = 16, /* where a tensor changes its layout, a tile has a message for every so many */
    STEPS_PER_CALL = 3,     /* copies in, the call, and copies out */
    STEPS_PER_ROUTINE = 12, /* a smaller saving is not worth the cycles of any copies */
    MAX_TRIES = 8,
    LEAST_SHARED_PART = 1024, /* of an IPU's memory, for the frames of routines */
    MOST_SHARED_PART = 16
};

typedef struct price {
    double code_bytes, routine_bytes,
        call_bytes;        /* the last two are what outlining adds, once and for each call */
    double boundary_bytes; /* of its parameters and results */
    size_t steps;
    bool is_ruled_out;
    /* For one stretch, with the best choice among it and its parts. */
    double gain_bytes;
    size_t steps_left;
} price;

typedef struct chooser {
    ipu_repeats *r;
    const ipu_target *target;
    double threshold;
    price *prices; /* by the pattern's number */
} chooser;

static double tiles_of(const chooser *c, const ipu_value *value) {
    return (double)ipu_min64(ipu_ceil_div(ipu_type_bytes(&value->type), GRAIN_BYTES), c->target->tiles);
}

/* The code of an exchange that lays a tensor out anew. */
static double shuffle_bytes(const chooser *c, double tiles) {
    return tiles * tiles / TILES_PER_MESSAGE * (double)c->target->message_code_bytes;
}

static double code_bytes_of(const chooser *c, const ipu_node *node) {
    const ipu_target *target = c->target;
    double tiles = node->output_count ? tiles_of(c, node->out[0]) : 0;
    for (size_t i = 0; i < node->input_count; i++)
        tiles = fmax(tiles, tiles_of(c, node->in[i]));
    int64_t tile_bytes = (int64_t)(node->input_count + 1) * target->vertex_state_bytes;
    if (node->op == &ipu_op_product)
        tile_bytes += PRODUCT_MESSAGES * target->message_code_bytes;
    return (double)(target->step_code_bytes * target->tiles) + tiles * (double)tile_bytes +
           (node->op == &ipu_op_map || node->op == &ipu_op_reduce ? 0 : shuffle_bytes(c, tiles));
}

static void add_to_boundary(const chooser *c, price *p, const ipu_value *value) {
    p->boundary_bytes += (double)ipu_type_bytes(&value->type);
    p->call_bytes += 2 * tiles_of(c, value) * (double)c->target->message_code_bytes;
}

static price price_of(const chooser *c, const ipu_stretch *stretch) {
    const double step_bytes = (double)(c->target->step_code_bytes * c->target->tiles);
    price p = {.call_bytes = STEPS_PER_CALL * step_bytes};
    for (size_t i = 0; i < stretch->inputs.count; i++)
        add_to_boundary(c, &p, stretch->inputs.items[i]);
    for (size_t position = stretch->first; position < stretch->end; position++) {
        const ipu_node *node = c->r->nodes.items[position];
        for (size_t i = 0; i < node->output_count; i++) {
            if (!ipu_escapes(c->r, stretch, node->out[i]))
                continue;
            add_to_boundary(c, &p, node->out[i]);
            if (node->op->flags & IPU_OP_VIEW)
                p.call_bytes += shuffle_bytes(c, tiles_of(c, node->out[i]));
        }
        if (node->op == &ipu_op_reshape)
            p.code_bytes += shuffle_bytes(c, tiles_of(c, node->out[0]));
        if ((node->op->flags & IPU_OP_VIEW) || node->op == &ipu_op_update)
            continue;
        p.code_bytes += code_bytes_of(c, node);
        p.steps++;
    }
    return p;
}

static double saved_bytes(const price *p, size_t calls) {
    return p->code_bytes * (double)(calls - 1);
}

static double spent_bytes(const price *p, size_t calls) {
    return p->routine_bytes + p->call_bytes * (double)calls;
}

static bool pays(const chooser *c, const price *p, size_t calls) {
    return calls > 1 && p->steps && !p->is_ruled_out &&
           (c->threshold < 0 || saved_bytes(p, calls) > c->threshold * spent_bytes(p, calls));
}

/* Sets each pattern's count to its stretches that no chosen one contains. */
static void count_stretches(const ipu_repeats *r) {
    for (size_t i = 0; i < r->patterns.count; i++)
        r->patterns.items[i]->count = 0;
    for (size_t i = 0; i < r->longest.count; i++)
        r->longest.items[i]->pattern->count++;
    for (size_t i = r->patterns.count; i-- > 0;) {
        const ipu_pattern *pattern = r->patterns.items[i];
        for (int side = 0; side < 2 && !pattern->is_chosen && pattern->example->parts[side]; side++)
            pattern->example->parts[side]->pattern->count += pattern->count;
    }
}

/* A threshold below 1 asks for outlining even at a loss. */
static void choose_whole_or_parts(const chooser *c, ipu_pattern *pattern) {
    price *p = &c->prices[pattern->number];
    const ipu_stretch *const *parts = pattern->example->parts;
    p->gain_bytes = 0;
    p->steps_left = parts[0] ? 0 : p->steps;
    for (int side = 0; side < 2 && parts[side]; side++) {
        p->gain_bytes += c->prices[parts[side]->pattern->number].gain_bytes;
        p->steps_left += c->prices[parts[side]->pattern->number].steps_left;
    }
    size_t calls = pattern->count;
    if (!pays(c, p, calls))
        return;
    double forgiven_bytes = p->routine_bytes * (1 - fmin(fmax(c->threshold, 0), 1));
    double gain_bytes = (saved_bytes(p, calls) - spent_bytes(p, calls) + forgiven_bytes) / (double)calls;
    pattern->is_chosen = gain_bytes >= p->gain_bytes || (c->threshold < 1 && p->steps_left);
    if (pattern->is_chosen) {
        p->gain_bytes = gain_bytes;
        p->steps_left = 0;
    }
}

/* A pattern may not pay after all, because longer ones have taken most of its stretches. */
static bool rule_out_losers(const chooser *c) {
    bool has_found = false;
    count_stretches(c->r);
    for (size_t i = 0; i < c->r->patterns.count; i++) {
        ipu_pattern *pattern = c->r->patterns.items[i];
        price *p = &c->prices[pattern->number];
        if (pattern->is_chosen && pattern->count && !pays(c, p, pattern->count)) {
            pattern->is_chosen = false;
            has_found = p->is_ruled_out = true;
        }
    }
    return has_found;
}

static void list_uses(const ipu_repeats *r, const ipu_stretch *stretch) {
    if (stretch->pattern->is_chosen)
        (void)IPU_PUSH(r->scratch, stretch->pattern->uses, stretch);
    for (int side = 0; side < 2 && !stretch->pattern->is_chosen && stretch->parts[side]; side++)
        list_uses(r, stretch->parts[side]);
}

/* The frames of routines lie over one another, so each IPU pays only once for `shared_bytes` of boundary.
 * Returns the bytes that the choice gains. */
static double choose_sharing(chooser *c, double shared_bytes) {
    const ipu_repeats *r = c->r;
    const double steps_bytes = (double)(STEPS_PER_ROUTINE * c->target->step_code_bytes * c->target->tiles);
    for (size_t i = 0; i < r->patterns.count; i++) {
        price *p = &c->prices[r->patterns.items[i]->number];
        p->routine_bytes = steps_bytes + fmax(p->boundary_bytes - shared_bytes, 0);
        p->is_ruled_out = false;
    }
    for (int tries = 0; tries < MAX_TRIES; tries++) {
        for (size_t i = 0; i < r->patterns.count; i++)
            r->patterns.items[i]->is_chosen = false;
        count_stretches(r);
        for (size_t i = 0; i < r->patterns.count; i++)
            choose_whole_or_parts(c, r->patterns.items[i]);
        if (!rule_out_losers(c))
            break;
    }
    bool has_routines[IPU_MAX_IPUS] = {false};
    double gain_bytes = 0;
    for (size_t i = 0; i < r->patterns.count; i++) {
        const ipu_pattern *pattern = r->patterns.items[i];
        const price *p = &c->prices[pattern->number];
        if (!pattern->is_chosen || !pays(c, p, pattern->count))
            continue;
        bool *has_paid = &has_routines[ipu_max64(r->nodes.items[pattern->example->first]->site.ipu, 0)];
        gain_bytes += saved_bytes(p, pattern->count) -
                      c->threshold * (spent_bytes(p, pattern->count) + (*has_paid ? 0 : shared_bytes));
        *has_paid = true;
    }
    return gain_bytes;
}

static double best_shared_bytes(chooser *c) {
    const int64_t ipu_bytes = c->target->tiles * c->target->tile_bytes;
    double best_bytes = 0;
    double best_gain_bytes = choose_sharing(c, 0);
    for (int64_t bytes = ipu_bytes / LEAST_SHARED_PART; bytes <= ipu_bytes / MOST_SHARED_PART && bytes > 0;
         bytes *= 2) {
        double gain_bytes = choose_sharing(c, (double)bytes);
        if (gain_bytes > best_gain_bytes) {
            best_gain_bytes = gain_bytes;
            best_bytes = (double)bytes;
        }
    }
    return best_bytes;
}

void ipu_choose_patterns(ipu_repeats *r, const ipu_compile_options *options) {
    size_t numbers = 0;
    for (size_t i = 0; i < r->patterns.count; i++)
        numbers = r->patterns.items[i]->number < numbers ? numbers : r->patterns.items[i]->number + 1;
    chooser c = {r, &options->target, options->outline_threshold, IPU_NEW(r->scratch, price, numbers)};
    if (r->scratch->failed)
        return;
    for (size_t i = 0; i < r->patterns.count; i++)
        c.prices[r->patterns.items[i]->number] = price_of(&c, r->patterns.items[i]->example);
    choose_sharing(&c, c.threshold > 0 ? best_shared_bytes(&c) : 0);
    for (size_t i = 0; i < r->longest.count; i++)
        list_uses(r, r->longest.items[i]);
    for (size_t i = 0; i < r->patterns.count; i++) {
        ipu_pattern *pattern = r->patterns.items[i];
        pattern->is_chosen = pays(&c, &c.prices[pattern->number], pattern->uses.count);
    }
}
