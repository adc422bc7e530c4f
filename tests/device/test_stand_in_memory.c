/* Fails allocation 1, 2, 3... on the way from registering a stand-in to running an ONNX model that uses it.
 * The linker sends calloc here, which arenas and handles use; LIBXSMM keeps malloc from being wrapped.
 * A sanitised build also finds what a failure leaks. */
#include "tests/onnx/builder.h"

#include <ipusim/session.h>
#include <ipusim/stand_in.h>
#include <stdatomic.h>

static atomic_long allocations_left; /* the one that takes this to 0 fails */

IPU_API void *real_calloc(size_t count, size_t item_bytes) __asm__("__real_calloc");
void *failing_calloc(size_t count, size_t item_bytes) __asm__("__wrap_calloc");

void *failing_calloc(size_t count, size_t item_bytes) {
    return atomic_fetch_sub(&allocations_left, 1) == 1 ? NULL : real_calloc(count, item_bytes);
}

static const char *scale(const void *factor, int replica, size_t input_count, const ipu_host_array *inputs,
                         size_t result_count, const ipu_host_array *results) {
    (void)replica, (void)input_count, (void)result_count;
    *(float *)results->data = (float)*(const double *)factor * *(float *)inputs->data;
    return NULL;
}

static const char *build(void *context, ipu_graph *g, ipu_custom_op *op) {
    (void)context;
    ipu_value *x = ipu_custom_op_input(op, 0);
    const ipu_host_function *function = ipu_module_add_host_function(
        ipu_graph_module(g), scale, NULL, ipu_custom_op_attr(op, 0)->reals, sizeof(double));
    ipu_call_host(g, function, 1, &x, 1, &(ipu_attr){.name = "cycles", .real = 9}, 1,
                  &(ipu_host_array){.dtype = IPU_FLOAT32}, &x);
    ipu_custom_op_set_result(op, 0, ipu_apply(g, "neg", 1, &x, 0, NULL));
    return NULL;
}

typedef struct job {
    const uint8_t *bytes;
    size_t size_bytes;
    ipu_stand_in_fn stand_in;
    ipu_onnx *model;
    ipu_module *module;
    ipu_session *session;
} job;

static ipu_status *attempt(job *j, const ipu_options *options) {
    IPU_TRY(ipu_stand_in_register("com.acme", "Scale", 1, j->stand_in, NULL));
    IPU_TRY(ipu_onnx_parse(j->bytes, j->size_bytes, NULL, &j->model));
    IPU_TRY(ipu_onnx_import(j->model, &j->module));
    IPU_TRY(ipu_session_create(j->module, options, &j->session));
    IPU_TRY(ipu_session_set_input(j->session, "x", IPU_FLOAT32, 0, NULL, &(float){3}));
    IPU_TRY(ipu_session_run(j->session, NULL, NULL));
    const int64_t *dims;
    const void *y;
    IPU_TRY(ipu_session_output(j->session, "z", &(ipu_dtype){IPU_FLOAT32}, &(int){0}, &dims, &y));
    assert_float_equal(*(const float *)y, 12, 0);
    return NULL;
}

/* Returns the status of the first attempt in which no allocation failed. */
static ipu_status *sweep(ipu_stand_in_fn stand_in) {
    builder b = begin_model(21);
    add_input(&b, "x", ONNX_FLOAT, 0, NULL);
    for (int i = 0; i < 2; i++) {
        ipu_pb_node *node = add_node(&b, "Scale", i ? "y" : "x", i ? "z" : "y");
        node->domain = copy_name(&b, "com.acme");
        add_attribute(&b, node, "factor", IPU_PB__ATTRIBUTE__KIND__FLOAT)->f = 2;
    }
    add_output(&b, "z");
    job plan = {.stand_in = stand_in};
    plan.bytes = serialise(&b, &plan.size_bytes);
    ipu_options *options;
    assert_ok(ipu_options_create(&options));
    ipu_status *status = NULL;
    long failing = 0;
    for (bool has_failed = true; has_failed;) {
        job j = plan;
        ipu_status_free(status);
        allocations_left = ++failing;
        status = attempt(&j, options);
        has_failed = atomic_exchange(&allocations_left, 0) <= 0;
        if (has_failed && status && ipu_status_code(status) != IPU_HOST_MEMORY)
            fail_msg("when allocation %ld fails: %s", failing, ipu_status_message(status));
        ipu_session_destroy(j.session);
        ipu_module_destroy(j.module);
        ipu_onnx_destroy(j.model);
    }
    assert_true(failing > 3);
    ipu_options_destroy(options);
    ipu_arena_release(&b.arena);
    return status;
}

TEST(any_allocation_of_a_run_may_fail) {
    assert_ok(sweep(build));
}

TEST(any_allocation_of_the_advice_may_fail) {
    assert_fails(sweep(NULL), IPU_UNSUPPORTED, "def stand_in(ops, x0, **attributes):");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_allocation_of_a_run_may_fail),
        cmocka_unit_test(any_allocation_of_the_advice_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
