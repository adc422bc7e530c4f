/* A route's bytes, against a walk of the elements by their layouts. */
#include "tests/sim/harness.h"

enum {
    MOST_AXES = 4,
    UNTOUCHED = 0xA5
};

typedef struct placed {
    ipu_tensor tensor;
    char **slots;
} placed;

static placed place_at_random(ipu_arena *arena, uint64_t *seed, ipu_dtype dtype, int rank,
                              const int64_t *dims) {
    int64_t blocks[MOST_AXES];
    int order[MOST_AXES] = {0};
    const bool is_shuffled = random_int(seed, 0, 1);
    for (int a = 0; a < rank; a++) {
        blocks[a] = random_int(seed, 0, 1) ? dims[a] : random_int(seed, 1, dims[a]);
        const int64_t other = is_shuffled ? random_int(seed, 0, a) : a;
        order[a] = order[other];
        order[other] = a;
    }
    placed p = {
        .tensor = {IPU_NEW(arena, ipu_buffer, 1), dtype, ipu_layout_blocked(rank, dims, blocks, order)}};
    ipu_buffer *buffer = p.tensor.buffer;
    buffer->slot_count = ipu_layout_slots(&p.tensor.layout);
    buffer->slot_bytes = ipu_layout_slot_elems(&p.tensor.layout) * (int64_t)ipu_dtype_bytes(dtype);
    p.slots = IPU_NEW(arena, char *, buffer->slot_count);
    for (int64_t s = 0; s < buffer->slot_count; s++)
        p.slots[s] = memset(IPU_NEW(arena, char, buffer->slot_bytes), UNTOUCHED, (size_t)buffer->slot_bytes);
    return p;
}

static char *element(const placed *p, int64_t position) {
    const ipu_layout *layout = &p->tensor.layout;
    int64_t index[MOST_AXES] = {0}, slot, elem;
    for (int a = layout->rank - 1; a >= 0; position /= layout->axes[a--].extent)
        index[a] = position % layout->axes[a].extent;
    ipu_layout_locate(layout, index, &slot, &elem);
    return p->slots[slot] + elem * (int64_t)ipu_dtype_bytes(p->tensor.dtype);
}

static void check_copy(uint64_t *seed, ipu_dtype dtype, bool is_push) {
    ipu_arena arena = {0};
    const int rank = (int)random_int(seed, 1, MOST_AXES);
    int64_t dims[MOST_AXES];
    for (int a = 0; a < rank; a++)
        dims[a] = random_int(seed, 1, DIMS(600, 40, 12, 6)[rank - 1]);
    const placed source = place_at_random(&arena, seed, dtype, rank, dims);
    const placed dest = place_at_random(&arena, seed, dtype, rank, dims);
    const placed *from = is_push ? &dest : &source, *to = is_push ? &source : &dest;
    const int64_t elems = ipu_layout_elems(&source.tensor.layout);
    const size_t elem_bytes = ipu_dtype_bytes(dtype);
    for (int64_t i = 0; i < elems; i++)
        memcpy(element(from, i), &(int64_t){random_int(seed, 0, UINT32_MAX)}, elem_bytes);
    const ipu_route *route = ipu_route_copy(&arena, &source.tensor, &dest.tensor);
    for (int64_t r = 0; r < route->receiver_count; r++)
        (is_push ? ipu_route_push : ipu_route_pull)(route, r, source.slots,
                                                    dest.slots[ipu_route_dest_slot(route, r)]);
    for (int64_t i = 0; i < elems; i++) {
        assert_memory_equal(element(to, i), element(from, i), elem_bytes);
        memset(element(to, i), UNTOUCHED, elem_bytes);
    }
    int64_t stray_bytes = 0;
    for (int64_t s = 0; s < to->tensor.buffer->slot_count; s++)
        for (int64_t at = 0; at < to->tensor.buffer->slot_bytes; at++)
            stray_bytes += (uint8_t)to->slots[s][at] != UNTOUCHED;
    assert_int_equal(stray_bytes, 0);
    ipu_arena_release(&arena);
}

TEST(any_layout_reaches_any_other_and_nothing_else_is_written) {
    static const ipu_dtype dtypes[] = {IPU_UINT8, IPU_UINT16, IPU_UINT32};
    uint64_t seed = 1;
    for (int number = 0; number < 3000; number++)
        check_copy(&seed, dtypes[number % 3], number % 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_layout_reaches_any_other_and_nothing_else_is_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
