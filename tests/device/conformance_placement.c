/* Programs on several IPUs: copies and pipelines. */
#include "tests/device/conformance.h"

CASE(a_copy_goes_there_and_back) {
    ipu_graph *g = f->main;
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(2));
    ipu_value *there = ipu_copy_to_ipu(g, x, 3);
    ipu_module_set_placement(f->module, 3, -1);
    ipu_value *scale = ipu_variable(g, "scale", IPU_FLOAT32, DIMS(2), FLOATS(10, 100));
    ipu_value *back = ipu_copy_to_ipu(g, binary(g, "mul", there, scale), 0);
    ipu_module_set_placement(f->module, 0, -1);
    ipu_host_store(g, "y", binary(g, "add", back, x));
    set(f, "replicas", "2");
    start(f);
    feed(f, "x", DIMS(2, 2), FLOATS(1, 2, 3, 4));
    run(f);
    expect_floats(f, "y", DIMS(2, 2), FLOATS(11, 202, 33, 404));
    expect_state(f, "scale", 1, 2, FLOATS(10, 100));
}

CASE(a_predicate_reaches_another_ipu) {
    ipu_value *predicate = ipu_host_load(f->main, "p", IPU_BOOL, SCALAR);
    ipu_module_set_placement(f->module, 1, -1);
    ipu_graph *sides[2];
    for (int i = 0; i < 2; i++) {
        sides[i] = ipu_module_add_graph(f->module, i ? "negate" : "magnitude");
        ipu_graph_add_result(sides[i], unary(sides[i], i ? "neg" : "abs",
                                             ipu_graph_add_parameter(sides[i], IPU_FLOAT32, SCALAR)));
    }
    ipu_value *x = ipu_host_load(f->main, "x", IPU_FLOAT32, SCALAR);
    ipu_branch(f->main, predicate, sides[0], sides[1], &x, &x);
    ipu_host_store(f->main, "y", x);
    set(f, "iterations", "2");
    start(f);
    feed(f, "x", SCALAR, FLOATS(5));
    assert_ok(ipu_session_set_input(f->session, "p", IPU_BOOL, DIMS(2), "\0\1"));
    run(f);
    expect_floats(f, "y", DIMS(2), FLOATS(-5, 5));
}

/* Stage s doubles and adds s. The last also adds the input, which skips the stages between, and keeps a sum.
 */
static void build_pipeline(fixture *f, int stages, int ipus, int64_t count) {
    ipu_graph *body = ipu_module_add_graph(f->module, "body");
    int last_ipu = (stages - 1) % ipus;
    ipu_module_set_placement(f->module, last_ipu, stages - 1);
    ipu_value *sum = ipu_graph_add_parameter(body, IPU_FLOAT32, SCALAR);
    ipu_module_set_placement(f->module, 0, 0);
    ipu_value *x = ipu_host_load(body, "x", IPU_FLOAT32, SCALAR);
    ipu_value *skipped = ipu_copy_to_ipu(body, x, last_ipu);
    for (int stage = 0; stage < stages; stage++) {
        x = stage ? ipu_copy_to_ipu(body, x, stage % ipus) : x;
        ipu_module_set_placement(f->module, stage % ipus, stage);
        x = binary(body, "add", binary(body, "add", x, x), number(body, (float)stage));
    }
    x = binary(body, "add", x, skipped);
    ipu_host_store(body, "y", x);
    ipu_graph_add_result(body, binary(body, "add", sum, x));

    ipu_module_set_placement(f->module, last_ipu, -1);
    sum = number(f->main, 0);
    ipu_pipeline(f->main, body, count, &sum, &sum);
    ipu_host_store(f->main, "sum", sum);
}

static void check_pipeline(fixture *f, int stages, int ipus, int64_t count) {
    float x[16], y[16], sum = 0;
    for (int64_t i = 0; i < count; i++) {
        y[i] = x[i] = (float)(i + 1);
        for (int stage = 0; stage < stages; stage++)
            y[i] = 2 * y[i] + (float)stage;
        y[i] += x[i];
        sum += y[i];
    }
    ipu_module_destroy(f->module);
    assert_ok(ipu_module_create(&f->module));
    f->main = ipu_module_main(f->module);
    build_pipeline(f, stages, ipus, count);
    start(f);
    feed(f, "x", DIMS(count), x);
    run(f);
    expect_floats(f, "y", count > 1, &count, y);
    expect_floats(f, "sum", SCALAR, &sum);
}

CASE(a_pipeline_equals_its_loop) {
    static const int64_t counts[] = {1, 2, 3, 4, 9}; /* some never fill it */
    for (int stages = 1; stages <= 4; stages++)
        for (size_t i = 0; i < COUNT(counts); i++)
            check_pipeline(f, stages, stages, counts[i]);
}

CASE(stages_may_share_an_ipu) {
    set(f, "strict", "true");
    check_pipeline(f, 3, 2, 7);
    check_pipeline(f, 4, 2, 16);
    check_pipeline(f, 3, 1, 5);
}

static struct CMUnitTest cases[] = {
    ENTRY(a_copy_goes_there_and_back),
    ENTRY(a_predicate_reaches_another_ipu),
    ENTRY(a_pipeline_equals_its_loop),
    ENTRY(stages_may_share_an_ipu),
};
const group placement_cases = {"placement", cases, COUNT(cases)};
