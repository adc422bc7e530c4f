/* Random chains of primitives against plain loops. Each op meets the layouts that the one before leaves. */
#include "tests/engine/harness.h"

enum {
    MAX_ELEMS = 4096,
    MAX_TEST_RANK = 5
};

/* A value, and what the loops say that it holds. */
typedef struct known {
    ipu_value *value;
    float *data;
} known;

typedef struct chain {
    uint64_t seed;
    ipu_graph *g;
    ipu_arena arena;
} chain;

static int64_t pick(chain *c, int64_t low, int64_t high) {
    return random_int(&c->seed, low, high);
}

static int64_t elems_of(known x) {
    return ipu_type_elems(&x.value->type);
}

static known result(chain *c, ipu_value *value) {
    assert_ok(ipu_module_check(c->g->module));
    return (known){value, IPU_NEW(&c->arena, float, ipu_type_elems(&value->type))};
}

static known random_constant(chain *c, int rank, const int64_t *dims) {
    ipu_type type;
    assert_ok(ipu_type_make(IPU_FLOAT32, rank, dims, &type));
    float *data = IPU_NEW(&c->arena, float, ipu_type_elems(&type));
    fill_randomly(&c->seed, data, (size_t)ipu_type_elems(&type));
    return (known){ipu_constant_borrowed(c->g, &type, data), data};
}

static void unflatten(known x, int64_t flat, int64_t *index) {
    for (int a = x.value->type.rank - 1; a >= 0; flat /= x.value->type.dims[a--])
        index[a] = flat % x.value->type.dims[a];
}

/* NULL outside the tensor. */
static float *at(known x, const int64_t *index) {
    int64_t flat = 0;
    for (int a = 0; a < x.value->type.rank; a++) {
        if (index[a] < 0 || index[a] >= x.value->type.dims[a])
            return NULL;
        flat = flat * x.value->type.dims[a] + index[a];
    }
    return &x.data[flat];
}

/* `index` has `rank` axes, and x is broadcast to them. */
static float broadcast_at(known x, int rank, const int64_t *index) {
    int64_t own[IPU_MAX_RANK] = {0};
    for (int a = 0; a < x.value->type.rank; a++)
        own[a] = x.value->type.dims[a] == 1 ? 0 : index[a + rank - x.value->type.rank];
    return *at(x, own);
}

#define FOR_EACH_INDEX(x, flat, index)                                                                       \
    for (int64_t flat = 0, (index)[IPU_MAX_RANK] = {0};                                                      \
         (flat) < elems_of(x) && (unflatten(x, flat, index), 1); (flat)++)

static known reshape(chain *c, known x) {
    int rank = (int)pick(c, 1, 4);
    int64_t dims[] = {1, 1, 1, 1};
    int64_t left = elems_of(x);
    for (int64_t factor = 2; left > 1; factor++)
        for (; left % factor == 0; left /= factor)
            dims[pick(c, 0, rank - 1)] *= factor;
    return (known){ipu_reshape(c->g, x.value, rank, dims), x.data};
}

static known transpose(chain *c, known x) {
    int64_t perm[IPU_MAX_RANK] = {0};
    for (int a = 0; a < x.value->type.rank; a++) {
        int64_t other = pick(c, 0, a);
        perm[a] = perm[other];
        perm[other] = a;
    }
    known y = result(c, ipu_transpose(c->g, x.value, perm));
    FOR_EACH_INDEX(y, i, index) {
        int64_t from[IPU_MAX_RANK] = {0};
        for (int a = 0; a < x.value->type.rank; a++)
            from[perm[a]] = index[a];
        y.data[i] = *at(x, from);
    }
    return y;
}

static known slice(chain *c, known x) {
    int axis = (int)pick(c, 0, x.value->type.rank - 1);
    int64_t extent = x.value->type.dims[axis];
    int64_t step = pick(c, 1, 3);
    int64_t start = pick(c, 0, extent / 3);
    int64_t count = ipu_ceil_div(extent - start - pick(c, 0, (extent - 1) / 3), step);
    if (pick(c, 0, 2) == 0) {
        start += (count - 1) * step;
        step = -step;
    }
    known y = result(c, ipu_slice(c->g, x.value, axis, start, count, step));
    FOR_EACH_INDEX(y, i, index) {
        index[axis] = start + index[axis] * step;
        y.data[i] = *at(x, index);
    }
    return y;
}

static known broadcast(chain *c, known x) {
    int added = x.value->type.rank < MAX_TEST_RANK - 1;
    int rank = x.value->type.rank + added;
    int64_t dims[IPU_MAX_RANK] = {pick(c, 1, 3)};
    for (int a = added; a < rank; a++)
        dims[a] =
            ipu_max64(x.value->type.dims[a - added], x.value->type.dims[a - added] == 1 ? pick(c, 1, 3) : 0);
    known y = result(c, ipu_broadcast(c->g, x.value, rank, dims));
    FOR_EACH_INDEX(y, i, index) {
        y.data[i] = broadcast_at(x, rank, index);
    }
    return y;
}

static known elementwise(chain *c, known x) {
    ipu_type type = x.value->type;
    for (int a = 0; a < type.rank; a++)
        type.dims[a] = pick(c, 0, 1) ? type.dims[a] : 1;
    int dropped = (int)pick(c, 0, type.rank);
    known w = random_constant(c, type.rank - dropped, type.dims + dropped);
    ipu_value *product = ipu_mul(c->g, x.value, w.value);
    known y = result(c, ipu_sub(c->g, ipu_unary(c->g, IPU_TANH, product), product));
    FOR_EACH_INDEX(y, i, index) {
        float p = x.data[i] * broadcast_at(w, type.rank, index);
        y.data[i] = tanhf(p) - p;
    }
    return y;
}

/* Subtracting the reduction keeps the shape, and reads the result both in place and broadcast. */
static known reduce(chain *c, known x) {
    unsigned axes = (unsigned)pick(c, 0, (1 << x.value->type.rank) - 1);
    bool is_max = pick(c, 0, 1);
    ipu_value *negated = ipu_unary(c->g, IPU_NEG, x.value);
    known r = result(
        c, ipu_reduce(c->g, is_max ? IPU_REDUCE_MAX : IPU_REDUCE_SUM, negated, axes, is_max ? 1 : 0.0625));
    for (int64_t i = 0; is_max && i < elems_of(r); i++)
        r.data[i] = -INFINITY;
    FOR_EACH_INDEX(x, i, index) {
        for (int a = 0; a < x.value->type.rank; a++)
            index[a] = axes >> a & 1 ? 0 : index[a];
        float *total = at(r, index);
        *total = is_max ? fmaxf(*total, -x.data[i]) : *total - x.data[i] * 0.0625F;
    }
    if (pick(c, 0, 3) == 0)
        return r;
    known y = result(c, ipu_sub(c->g, x.value, r.value));
    FOR_EACH_INDEX(y, i, index) {
        y.data[i] = x.data[i] - broadcast_at(r, x.value->type.rank, index);
    }
    return y;
}

static known concat(chain *c, known x) {
    ipu_type type = x.value->type;
    int axis = (int)pick(c, 0, type.rank - 1);
    int64_t lead = type.dims[axis] = pick(c, 0, 3);
    known w = random_constant(c, type.rank, type.dims);
    known y = result(c, ipu_concat(c->g, IPU_INPUTS(w.value, x.value, x.value), axis));
    FOR_EACH_INDEX(y, i, index) {
        bool is_lead = index[axis] < lead;
        index[axis] = is_lead ? index[axis] : (index[axis] - lead) % x.value->type.dims[axis];
        y.data[i] = *at(is_lead ? w : x, index);
    }
    return y;
}

static known pad(chain *c, known x) {
    int64_t before[IPU_MAX_RANK] = {0};
    int64_t after[IPU_MAX_RANK] = {0};
    before[pick(c, 0, x.value->type.rank - 1)] = pick(c, 0, 9);
    after[pick(c, 0, x.value->type.rank - 1)] = pick(c, 0, 3);
    known y = result(c, ipu_pad(c->g, x.value, before, after, 0.25));
    FOR_EACH_INDEX(y, i, index) {
        for (int a = 0; a < x.value->type.rank; a++)
            index[a] -= before[a];
        y.data[i] = at(x, index) ? *at(x, index) : 0.25F;
    }
    return y;
}

static known gather(chain *c, known x) {
    int rank = x.value->type.rank;
    int axis = (int)pick(c, 0, rank - 1);
    int64_t extent = x.value->type.dims[axis];
    ipu_type type = {IPU_INT32, rank < MAX_TEST_RANK ? (int)pick(c, 1, 2) : 1, {pick(c, 1, 19), 2}};
    int32_t *rows = IPU_NEW(&c->arena, int32_t, ipu_type_elems(&type));
    for (int64_t i = 0; i < ipu_type_elems(&type); i++)
        rows[i] = (int32_t)pick(c, -extent, extent - 1);
    known y = result(c, ipu_gather(c->g, x.value, ipu_constant_borrowed(c->g, &type, rows), axis));
    FOR_EACH_INDEX(y, i, index) {
        int64_t row = rows[type.rank == 1 ? index[axis] : 2 * index[axis] + index[axis + 1]];
        index[axis] = (row + extent) % extent;
        for (int a = axis + 1; a < rank; a++)
            index[a] = index[a + type.rank - 1];
        y.data[i] = *at(x, index);
    }
    return y;
}

static known matmul(chain *c, known x) {
    ipu_type type = x.value->type;
    int rank = type.rank;
    if (rank < 2)
        return x;
    bool x_is_left = pick(c, 0, 2) > 0;
    int64_t depth = type.dims[rank - (x_is_left ? 1 : 2)];
    for (int a = 0; a < rank - 2; a++)
        type.dims[a] = pick(c, 0, 1) ? type.dims[a] : 1;
    type.dims[rank - (x_is_left ? 2 : 1)] = depth;
    type.dims[rank - (x_is_left ? 1 : 2)] = pick(c, 1, 40);
    int dropped = (int)pick(c, 0, rank - 2);
    known w = random_constant(c, rank - dropped, type.dims + dropped);
    known left = x_is_left ? x : w;
    known right = x_is_left ? w : x;
    known y = result(c, ipu_matmul(c->g, left.value, right.value));
    FOR_EACH_INDEX(y, i, index) {
        int64_t row = index[rank - 2];
        int64_t column = index[rank - 1];
        double sum = 0;
        for (int64_t k = 0; k < depth; k++) {
            index[rank - 2] = row;
            index[rank - 1] = k;
            double a = broadcast_at(left, rank, index);
            index[rank - 2] = k;
            index[rank - 1] = column;
            sum += a * broadcast_at(right, rank, index);
        }
        y.data[i] = (float)sum;
    }
    return y;
}

static ipu_filter random_filter(chain *c, const ipu_type *type, int rank) {
    ipu_filter f = {.rank = rank};
    for (int a = 0; a < rank; a++) {
        f.before[a] = pick(c, 0, 1) * pick(c, 0, 2);
        f.after[a] = pick(c, 0, 1) * pick(c, 0, 2);
        f.strides[a] = pick(c, 1, 2);
        f.dilations[a] = pick(c, 1, 2);
        int64_t padded = type->dims[type->rank - rank + a] + f.before[a] + f.after[a];
        f.taps[a] = pick(c, 1, ipu_min64(3, (padded - 1) / f.dilations[a] + 1));
    }
    return f;
}

/* The input under tap number `tap` of the window for `index`; NULL in the padding. */
static const float *under_tap(known x, const ipu_filter *f, const int64_t *index, int64_t tap) {
    int64_t from[IPU_MAX_RANK];
    memcpy(from, index, sizeof from);
    for (int a = f->rank - 1; a >= 0; tap /= f->taps[a--]) {
        int64_t *position = &from[x.value->type.rank - f->rank + a];
        *position = *position * f->strides[a] + tap % f->taps[a] * f->dilations[a] - f->before[a];
    }
    return at(x, from);
}

static int64_t tap_count(const ipu_filter *f) {
    int64_t taps = 1;
    for (int a = 0; a < f->rank; a++)
        taps *= f->taps[a];
    return taps;
}

static known pool(chain *c, known x) {
    ipu_filter f = random_filter(c, &x.value->type, (int)pick(c, 1, ipu_min64(x.value->type.rank, 3)));
    known y = result(c, ipu_pool(c->g, IPU_REDUCE_SUM, x.value, &f, 0.5));
    FOR_EACH_INDEX(y, i, index) {
        for (int64_t tap = 0; tap < tap_count(&f); tap++)
            y.data[i] += under_tap(x, &f, index, tap) ? 0.5F * *under_tap(x, &f, index, tap) : 0;
    }
    return y;
}

static known conv(chain *c, known x) {
    const ipu_type *type = &x.value->type;
    if (type->rank < 3)
        return x;
    ipu_filter f = random_filter(c, type, type->rank - 2);
    int64_t groups = pick(c, 0, 1) ? 1 : pick(c, 1, 2 * type->dims[1]);
    while (type->dims[1] % groups)
        groups--;
    int64_t depth = type->dims[1] / groups;
    int64_t columns = pick(c, 1, groups > 1 ? 3 : 20);
    known w =
        random_constant(c, type->rank, (int64_t[]){groups * columns, depth, f.taps[0], f.taps[1], f.taps[2]});
    known y = result(c, ipu_conv(c->g, x.value, w.value, &f, groups));
    FOR_EACH_INDEX(y, i, index) {
        int64_t output = index[1];
        const float *weight = &w.data[output * depth * tap_count(&f)];
        for (int64_t k = 0; k < depth; k++) {
            index[1] = output / columns * depth + k;
            for (int64_t tap = 0; tap < tap_count(&f); tap++, weight++)
                y.data[i] += under_tap(x, &f, index, tap) ? *weight * *under_tap(x, &f, index, tap) : 0;
        }
    }
    return y;
}

static void check_chain(uint64_t seed) {
    static known (*const ops[])(chain *, known) = {reshape,     reshape, transpose, slice, broadcast,
                                                   elementwise, reduce,  concat,    pad,   gather,
                                                   matmul,      pool,    conv};
    static const int64_t tile_counts[] = {1, 3, 8, 61, 300};
    ipu_module *module = new_module();
    chain c = {seed, ipu_module_main(module), {0}};
    int rank = (int)pick(&c, 2, 4);
    int64_t dims[] = {pick(&c, 1, rank == 2 ? 40 : 3), pick(&c, 1, 24), pick(&c, 1, 9), pick(&c, 1, 7)};
    known input = random_constant(&c, rank, dims);
    known x = input;
    if (pick(&c, 0, 7) > 0) /* otherwise the whole chain is folded */
        x.value = ipu_host_load(c.g, "x", IPU_FLOAT32, rank, dims);
    for (int step = 0; step < 6 && elems_of(x) <= MAX_ELEMS; step++) {
        ipu_module_begin_op(module, "step", NULL, NULL, 0);
        x = ops[pick(&c, 0, IPU_COUNT(ops) - 1)](&c, x);
    }
    ipu_host_store(c.g, "y", x.value);

    ipu_compile_options options = tiny_tiles(tile_counts[pick(&c, 0, IPU_COUNT(tile_counts) - 1)]);
    options.memory_proportion = pick(&c, 0, 2) ? 100 : 0.6;
    size_t count = (size_t)elems_of(x);
    float *strict = IPU_NEW(&c.arena, float, count);
    float *fused = IPU_NEW(&c.arena, float, count);
    int64_t cycles = run_strictly(module, options, BINDINGS({"x", input.data, 1}, {"y", strict, 1}));
    assert_int_equal(cycles, run_executable(compiled(module, &options), (ipu_machine_config){.threads = 1},
                                            BINDINGS({"x", input.data, 1}, {"y", fused, 1})));
    assert_close(strict, x.data, count, 1e-3F);
    assert_memory_equal(strict, fused, count * sizeof(float));
    ipu_module_destroy(module);
    ipu_arena_release(&c.arena);
}

TEST(random_chains_match_plain_loops) {
    for (uint64_t seed = 1; seed <= 400; seed++)
        check_chain(seed);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_chains_match_plain_loops)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
