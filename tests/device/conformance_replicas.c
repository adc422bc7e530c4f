/* Collectives between replicas. */
#include "tests/device/conformance.h"

static void store_collective(fixture *f, const char *op, ipu_value *x, const int64_t *groups) {
    ipu_host_store(f->main, op, ipu_apply(f->main, op, 1, &x, 1, &(ipu_attr){"groups", groups, 4, 0}));
}

CASE(collectives_stay_within_their_groups) {
    static const int64_t groups[] = {0, 1, 0, 1};
    static const char *const ops[] = {"all_reduce", "all_gather", "reduce_scatter", "all_to_all",
                                      "replicated_slice"};
    ipu_value *x = ipu_host_load(f->main, "x", IPU_FLOAT32, DIMS(2));
    for (size_t i = 0; i < COUNT(ops); i++)
        store_collective(f, ops[i], x, groups);
    set(f, "replicas", "4");
    start(f);
    feed(f, "x", DIMS(4, 2), FLOATS(1, 2, 3, 4, 10, 20, 30, 40));
    run(f);
    expect_floats(f, "all_reduce", DIMS(4, 2), FLOATS(11, 22, 33, 44, 11, 22, 33, 44));
    expect_floats(f, "all_gather", DIMS(4, 2, 2),
                  FLOATS(1, 2, 10, 20, 3, 4, 30, 40, 1, 2, 10, 20, 3, 4, 30, 40));
    expect_floats(f, "reduce_scatter", DIMS(4, 1), FLOATS(11, 33, 22, 44));
    expect_floats(f, "all_to_all", DIMS(4, 2), FLOATS(1, 10, 3, 30, 2, 20, 4, 40));
    expect_floats(f, "replicated_slice", DIMS(4, 1), FLOATS(1, 3, 20, 40));
}

CASE(a_replica_knows_its_number) {
    ipu_host_store(f->main, "number", ipu_apply(f->main, "replica_index", 0, NULL, 0, NULL));
    set(f, "replicas", "2");
    start(f);
    run(f);
    assert_memory_equal(output(f, "number", IPU_UINT32, DIMS(2)), INTS(0, 1), 8);
}

static struct CMUnitTest cases[] = {
    ENTRY(collectives_stay_within_their_groups),
    ENTRY(a_replica_knows_its_number),
};
const group replica_cases = {"replicas", cases, COUNT(cases)};
