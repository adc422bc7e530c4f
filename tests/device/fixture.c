#include "tests/device/fixture.h"

#include <math.h>
#include <stdlib.h>

void forget_environment(void) {
    for (size_t i = 0; ipu_option_at(i); i++)
        if (ipu_option_at(i)->variable)
            unsetenv(ipu_option_at(i)->variable);
}

int fixture_setup(void **state) {
    const char *device = *state;
    fixture *f = *state = calloc(1, sizeof *f);
    if (!f)
        return -1;
    forget_environment();
    assert_ok(ipu_module_create(&f->module));
    f->main = ipu_module_main(f->module);
    assert_ok(ipu_options_create(&f->options));
    if (device)
        set(f, "device", device);
    return 0;
}

int fixture_teardown(void **state) {
    fixture *f = *state;
    ipu_session_destroy(f->session);
    ipu_options_destroy(f->options);
    ipu_module_destroy(f->module);
    free(f);
    return 0;
}

ipu_value *unary(ipu_graph *g, const char *op, ipu_value *x) {
    return ipu_apply(g, op, 1, &x, 0, NULL);
}

ipu_value *binary(ipu_graph *g, const char *op, ipu_value *x, ipu_value *y) {
    return ipu_apply(g, op, 2, (ipu_value *[]){x, y}, 0, NULL);
}

ipu_value *number(ipu_graph *g, float value) {
    return ipu_constant(g, IPU_FLOAT32, SCALAR, &value);
}

ipu_value *integer(ipu_graph *g, int32_t value) {
    return ipu_constant(g, IPU_INT32, SCALAR, &value);
}

void build_doubler(fixture *f, ipu_dtype dtype, int rank, const int64_t *dims) {
    ipu_value *x = ipu_host_load(f->main, "x", dtype, rank, dims);
    ipu_host_store(f->main, "y", binary(f->main, "add", x, x));
}

void set(fixture *f, const char *option, const char *value) {
    assert_ok(ipu_options_set(f->options, option, value));
}

void start(fixture *f) {
    ipu_session_destroy(f->session);
    assert_ok(ipu_session_create(f->module, f->options, &f->session));
}

void feed(fixture *f, const char *stream, int rank, const int64_t *dims, const float *data) {
    assert_ok(ipu_session_set_input(f->session, stream, IPU_FLOAT32, rank, dims, data));
}

void run(fixture *f) {
    assert_ok(ipu_session_run(f->session, NULL, NULL));
}

const void *output(fixture *f, const char *stream, ipu_dtype dtype, int rank, const int64_t *dims) {
    ipu_dtype found_dtype;
    int found_rank;
    const int64_t *found_dims;
    const void *data;
    assert_ok(ipu_session_output(f->session, stream, &found_dtype, &found_rank, &found_dims, &data));
    assert_int_equal(found_dtype, dtype);
    assert_int_equal(found_rank, rank);
    for (int axis = 0; axis < rank; axis++)
        assert_int_equal(found_dims[axis], dims[axis]);
    assert_non_null(data);
    return data;
}

static void expect_close(const char *name, const float *found, const float *expected, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!(fabsf(found[i] - expected[i]) <= 1e-5F * (1 + fabsf(expected[i]))))
            fail_msg("element %zu of '%s' is %g, not %g", i, name, found[i], expected[i]);
}

void expect_floats(fixture *f, const char *stream, int rank, const int64_t *dims, const float *expected) {
    size_t count = 1;
    for (int axis = 0; axis < rank; axis++)
        count *= (size_t)dims[axis];
    expect_close(stream, output(f, stream, IPU_FLOAT32, rank, dims), expected, count);
}

void expect_state(fixture *f, const char *name, int replica, size_t count, const float *expected) {
    float *found = test_calloc(count, sizeof *found);
    assert_ok(ipu_session_read(f->session, name, replica, found, count * sizeof *found));
    expect_close(name, found, expected, count);
    test_free(found);
}

void fill_randomly(float *values, size_t count, uint64_t *seed) {
    for (size_t i = 0; i < count; i++)
        values[i] = random_float(seed);
}
