/* A module, options and a session for one test, through the public API alone. */
#ifndef IPU_TESTS_DEVICE_FIXTURE_H
#define IPU_TESTS_DEVICE_FIXTURE_H

#include "tests/support/check.h"

#include <ipusim/session.h>

typedef struct fixture {
    ipu_module *module;
    ipu_graph *main;
    ipu_options *options;
    ipu_session *session;
} fixture;

/* *state starts as the name of the device. */
int fixture_setup(void **state);
int fixture_teardown(void **state);
void forget_environment(void);

/* Defines a test whose body has a fixture, `f`; ENTRY lists it. */
#define CASE(name)                                                                                           \
    static void name##_body(fixture *f);                                                                     \
    static void name(void **state) {                                                                         \
        name##_body(*state);                                                                                 \
    }                                                                                                        \
    static void name##_body(fixture *f)
#define ENTRY(name) cmocka_unit_test_setup_teardown(name, fixture_setup, fixture_teardown)

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
/* Each of these stands for a rank and its extents. */
#define DIMS(...) (int)COUNT(((const int64_t[]){__VA_ARGS__})), ((const int64_t[]){__VA_ARGS__})
#define SCALAR 0, NULL
#define FLOATS(...) ((const float[]){__VA_ARGS__})
#define INTS(...) ((const int32_t[]){__VA_ARGS__})

ipu_value *unary(ipu_graph *g, const char *op, ipu_value *x);
ipu_value *binary(ipu_graph *g, const char *op, ipu_value *x, ipu_value *y);
ipu_value *number(ipu_graph *g, float value);
ipu_value *integer(ipu_graph *g, int32_t value);
/* y = x + x, between streams of those names. */
void build_doubler(fixture *f, ipu_dtype dtype, int rank, const int64_t *dims);

void set(fixture *f, const char *option, const char *value);
void start(fixture *f); /* replaces the session with a new one */
void feed(fixture *f, const char *stream, int rank, const int64_t *dims, const float *data);
void run(fixture *f);

/* Asserts an output's dtype and shape, and returns its data. */
const void *output(fixture *f, const char *stream, ipu_dtype dtype, int rank, const int64_t *dims);
void expect_floats(fixture *f, const char *stream, int rank, const int64_t *dims, const float *expected);
void expect_state(fixture *f, const char *name, int replica, size_t count, const float *expected);
void fill_randomly(float *values, size_t count, uint64_t *seed);

#endif
