/* What backward graphs take, give and contain, and the errors of making them. */
#include "engine/ops/storage.h"
#include "tests/autodiff/differences.h"

static size_t count_ops(const ipu_graph *g, const ipu_op *op) {
    size_t count = 0;
    for (size_t n = 0; n < g->nodes.count; n++)
        count += g->nodes.items[n]->op == op;
    return count;
}

static const ipu_node *find_op(const ipu_graph *g, const ipu_op *op) {
    assert_int_equal(count_ops(g, op), 1);
    size_t n = 0;
    while (g->nodes.items[n]->op != op)
        n++;
    return g->nodes.items[n];
}

static ipu_gradient *of_result(ipu_graph *g, ipu_value *y, size_t count, ipu_value *const *required) {
    ipu_graph_add_result(g, y);
    return ipu_differentiate(g, 1, &y, count, required, 0, NULL);
}

static void assert_inputs(const ipu_gradient *gradient, size_t count, ipu_value *const *expected) {
    for (size_t i = 0; i <= count; i++) {
        bool is_gradient;
        assert_ptr_equal(ipu_gradient_input(gradient, i, &is_gradient), i < count ? expected[i] : NULL);
        assert_int_equal(is_gradient, i == 0);
    }
    assert_int_equal(ipu_gradient_backward(gradient)->parameters.count, count);
}

TEST(only_what_is_read_is_kept) {
    ipu_graph *g = new_graph();
    ipu_value *x = parameter(g, DIMS(2, 3));
    ipu_value *w = parameter(g, DIMS(3, 3));
    ipu_value *shifted = ipu_plus(g, x, 1);
    ipu_value *factor = ipu_unary(g, IPU_EXP, ipu_filled(g, &x->type, 2));
    ipu_value *y = ipu_unary(g, IPU_EXP, ipu_mul(g, ipu_matmul(g, shifted, w), factor));
    assert_inputs(of_result(g, y, IPU_INPUTS(x)), IPU_INPUTS(y, y, w));
    assert_int_equal(g->results.count, 1);
    for (int twice = 0; twice < 2; twice++)
        assert_inputs(ipu_differentiate(g, IPU_INPUTS(y), IPU_INPUTS(w), 0, NULL), IPU_INPUTS(y, y, shifted));
    assert_int_equal(g->results.count, 2);
    ipu_module_destroy(g->module);
}

TEST(a_callee_keeps_nothing_for_a_detached_argument) {
    ipu_graph *g = new_graph();
    ipu_graph *inner = ipu_module_add_graph(g->module, "inner");
    ipu_value *a = ipu_plus(inner, parameter(inner, DIMS(3)), 1);
    ipu_graph_add_result(inner, ipu_add(inner, ipu_mul(inner, a, a), parameter(inner, DIMS(3))));
    ipu_value *x = parameter(g, DIMS(3));
    ipu_value *y;
    ipu_call(g, inner, (ipu_value *[]){ipu_apply(g, "detach", IPU_INPUTS(x), IPU_NO_ATTRS), x}, &y);
    assert_inputs(of_result(g, y, IPU_INPUTS(x)), IPU_INPUTS(y));
    assert_int_equal(inner->results.count, 1);
    ipu_module_destroy(g->module);
}

TEST(nothing_flows_through_indices_bools_or_casts_to_integers) {
    ipu_graph *g = new_graph();
    ipu_value *x = parameter(g, DIMS(3));
    ipu_value *index = ipu_graph_add_parameter(g, IPU_INT32, DIMS(3));
    ipu_value *flag = ipu_graph_add_parameter(g, IPU_BOOL, DIMS(3));
    ipu_value *whole = ipu_cast(g, ipu_mul(g, ipu_cast(g, x, IPU_INT32), index), IPU_FLOAT32);
    ipu_value *y = ipu_masked(g, flag, ipu_gather(g, whole, index, 0));
    ipu_gradient *gradient = of_result(g, y, IPU_INPUTS(x, index, flag));
    assert_inputs(gradient, IPU_INPUTS(y));
    for (size_t i = 0; i < 3; i++) {
        double value = 1;
        const ipu_value *dx = ipu_graph_result(ipu_gradient_backward(gradient), i);
        assert_true(ipu_type_equal(&dx->type, &g->parameters.items[i]->type));
        assert_true(ipu_value_scalar(dx->producer->in[0], &value) && value == 0);
    }
    ipu_module_destroy(g->module);
}

TEST(backward_ops_are_named_and_placed_after_forward_ones) {
    ipu_graph *g = new_graph();
    ipu_value *x = parameter(g, DIMS(5, 2, 3));
    ipu_value *w = parameter(g, DIMS(3, 4));
    ipu_value_set_name(w, "w");
    ipu_module_set_placement(g->module, 2, 1);
    ipu_module_set_source(g->module, "dense", "net.py", 12);
    ipu_value *y = ipu_apply(g, "matmul", IPU_INPUTS(x, w), IPU_ATTRS(IPU_REAL("memory_proportion", 0.25)));
    ipu_module_set_source(g->module, NULL, NULL, 0);
    ipu_module_set_placement(g->module, 0, -1);
    const ipu_graph *backward = ipu_gradient_backward(of_result(g, y, IPU_INPUTS(w)));
    const ipu_node *product = find_op(backward, &ipu_op_matmul);
    assert_string_equal(ipu_origin_label(product->site.origin).chars, "matmul gradient 'dense' (net.py:12)");
    assert_true(product->site.ipu == 2 && product->site.stage == 1 && backward->results.items[0]->ipu == 2);
    assert_true(ipu_node_real(product, "memory_proportion", 1) == 0.25);
    assert_true(ipu_type_equal(&product->out[0]->type, &w->type)); /* the batch is summed by the product */
    assert_string_equal(backward->results.items[0]->name, "Gradient___w");
    assert_int_equal(g->module->site.ipu, 0);
    ipu_module_destroy(g->module);
}

TEST(the_gradient_of_a_split_is_one_concat) {
    ipu_graph *g = new_graph();
    ipu_value *x = parameter(g, DIMS(2, 8));
    for (int64_t i = 0; i < 4; i++)
        ipu_graph_add_result(g, ipu_slice(g, x, 1, 2 * i, 2, 1));
    ipu_gradient *gradient = differentiate_all(g, 0, NULL);
    assert_int_equal(find_op(ipu_gradient_backward(gradient), &ipu_op_concat)->input_count, 4);
    assert_int_equal(count_ops(ipu_gradient_backward(gradient), &ipu_op_pad), 0);
    check_against_differences(gradient, NULL, 1, "split");
}

static ipu_gradient *of_loop(ipu_graph *g, ipu_graph *body) {
    ipu_value *x = parameter(g, DIMS(3));
    ipu_value *y;
    ipu_module_set_source(g->module, NULL, "net.py", 20);
    ipu_repeat(g, body, 3, &x, &y);
    return of_result(g, y, IPU_INPUTS(x));
}

TEST(a_linear_loop_needs_no_stash_and_repeats_no_effect) {
    ipu_graph *g = new_graph();
    ipu_graph *body = ipu_module_add_graph(g->module, "body");
    ipu_value *x = ipu_tap(body, parameter(body, DIMS(3)), "value", NULL);
    ipu_host_store(body, "out", x);
    ipu_graph_add_result(
        body, ipu_add(body, ipu_times(body, x, 2), ipu_host_load(body, "in", IPU_FLOAT32, DIMS(3))));
    ipu_gradient *gradient = of_loop(g, body);
    assert_int_equal(count_ops(ipu_gradient_backward(gradient), &ipu_op_repeat), 1);
    assert_false(ipu_gradient_backward(gradient)->has_effects);
    assert_inputs(gradient, 1, g->results.items);
    ipu_module_destroy(g->module);
}

TEST(a_loop_that_would_load_again_is_refused) {
    ipu_graph *g = new_graph();
    ipu_graph *body = ipu_module_add_graph(g->module, "body");
    ipu_module_set_source(g->module, NULL, "net.py", 7);
    ipu_value *factor = ipu_host_load(body, "in", IPU_FLOAT32, DIMS(3));
    ipu_graph_add_result(body, ipu_mul(body, parameter(body, DIMS(3)), factor));
    assert_null(of_loop(g, body));
    assert_fails(ipu_module_check(g->module), IPU_UNSUPPORTED, "repeat gradient (net.py:20)");
    assert_fails(ipu_module_check(g->module), IPU_UNSUPPORTED, "the effect of host_load (net.py:7)");
    ipu_module_destroy(g->module);
}

TEST(an_op_without_a_gradient_is_an_error_only_where_it_is_needed) {
    ipu_graph *g = new_graph();
    ipu_value *x = parameter(g, DIMS(3));
    ipu_value *w = parameter(g, DIMS(3));
    ipu_module_begin_op(g->module, "odd", NULL, "net.py", 3);
    ipu_value *y = ipu_add(g, ipu_emit(g, &ipu_op_duplicate, IPU_INPUTS(x), IPU_NO_ATTRS), w);
    assert_non_null(of_result(g, y, IPU_INPUTS(w)));
    assert_null(ipu_differentiate(g, IPU_INPUTS(y), IPU_INPUTS(x), 0, NULL));
    assert_fails(ipu_module_check(g->module), IPU_UNSUPPORTED,
                 "odd gradient (net.py:3): duplicate cannot be differentiated");
    ipu_module_destroy(g->module);
}

TEST(a_gradient_is_never_rounded_to_float8) {
    ipu_graph *g = new_graph();
    ipu_value *x = parameter(g, DIMS(3));
    assert_null(of_result(g, ipu_cast(g, ipu_cast(g, x, IPU_FLOAT8_143), IPU_FLOAT32), IPU_INPUTS(x)));
    assert_fails(ipu_module_check(g->module), IPU_UNSUPPORTED, "cannot pass through float8");
    ipu_module_destroy(g->module);
}

#define assert_refused(call, text)                                                                           \
    do {                                                                                                     \
        assert_null(call);                                                                                   \
        assert_fails(ipu_module_take_error(g->module), IPU_INVALID, text);                                   \
    } while (0)

TEST(bad_arguments_are_refused) {
    ipu_graph *g = new_graph();
    ipu_value *x = parameter(g, DIMS(3));
    ipu_value *y = ipu_times(g, x, 2);
    ipu_value *z = ipu_mean(g, y, 1);
    ipu_graph_add_result(g, z);
    assert_refused(ipu_differentiate(g, IPU_INPUTS(y), IPU_INPUTS(x), 0, NULL),
                   "is not an output of graph 'f'");
    assert_refused(ipu_differentiate(g, IPU_INPUTS(z), IPU_INPUTS(y), 0, NULL),
                   "is not an input of graph 'f'");
    assert_refused(ipu_differentiate(g, 1, NULL, 0, NULL, 0, NULL), "NULL is not an output");
    assert_refused(ipu_differentiate(g, 0, NULL, 0, NULL, 1, NULL), "known gradient 0");
    assert_refused(ipu_differentiate(ipu_module_main(g->module), 0, NULL, 0, NULL, 0, NULL),
                   "the main graph");
    const bool yes = true;
    assert_refused(ipu_gradient_describe(g, NULL, 0, NULL, NULL, 0, NULL), "the backward graph");
    assert_refused(ipu_gradient_describe(g, g, IPU_INPUTS(z), &yes, 0, NULL),
                   "input 0 of graph 'f' is f32[3]");
    assert_refused(ipu_gradient_describe(g, g, 0, NULL, NULL, IPU_INPUTS(x, x)), "has 1 outputs, not 2");
    assert_null(ipu_differentiate(NULL, 0, NULL, 0, NULL, 0, NULL));
    ipu_module_destroy(g->module);
}

TEST(a_known_gradient_must_be_given_and_must_still_fit) {
    ipu_graph *g = new_graph();
    ipu_graph *inner = ipu_module_add_graph(g->module, "inner");
    ipu_graph_add_result(inner, ipu_times(inner, parameter(inner, DIMS(3)), 2));
    ipu_graph_require_known_gradient(inner);
    ipu_gradient *known = differentiate_all(inner, 0, NULL);
    ipu_value *x = parameter(g, DIMS(3));
    ipu_value *y;
    ipu_call(g, inner, &x, &y);
    assert_refused(of_result(g, y, IPU_INPUTS(x)), "graph 'inner' has been marked as unsafe to autodiff");
    parameter(ipu_gradient_backward(known), DIMS(3));
    assert_refused(ipu_differentiate(g, IPU_INPUTS(y), IPU_INPUTS(x), 1, &known),
                   "'inner_bwd' now has 2 and 1");
    ipu_module_destroy(g->module);
}

TEST(a_known_gradient_is_not_passed_over_when_its_graph_writes) {
    ipu_graph *g = new_graph();
    ipu_graph *inner = ipu_module_add_graph(g->module, "inner");
    ipu_value *total = parameter(inner, DIMS(3));
    ipu_parameter_set_by_reference(total);
    ipu_graph_add_result(inner, ipu_write(inner, total, ipu_times(inner, total, 2)));
    ipu_gradient *known = differentiate_all(inner, 0, NULL);
    ipu_value *x = parameter(g, DIMS(3));
    ipu_call(g, inner, &x, NULL);
    ipu_graph_add_result(g, x);
    assert_null(ipu_differentiate(g, IPU_INPUTS(x), IPU_INPUTS(x), 1, &known));
    assert_fails(ipu_module_check(g->module), IPU_UNSUPPORTED, "graph 'inner' writes to an argument");
    ipu_module_destroy(g->module);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_is_read_is_kept),
        cmocka_unit_test(a_callee_keeps_nothing_for_a_detached_argument),
        cmocka_unit_test(nothing_flows_through_indices_bools_or_casts_to_integers),
        cmocka_unit_test(backward_ops_are_named_and_placed_after_forward_ones),
        cmocka_unit_test(the_gradient_of_a_split_is_one_concat),
        cmocka_unit_test(a_linear_loop_needs_no_stash_and_repeats_no_effect),
        cmocka_unit_test(a_loop_that_would_load_again_is_refused),
        cmocka_unit_test(an_op_without_a_gradient_is_an_error_only_where_it_is_needed),
        cmocka_unit_test(a_gradient_is_never_rounded_to_float8),
        cmocka_unit_test(bad_arguments_are_refused),
        cmocka_unit_test(a_known_gradient_must_be_given_and_must_still_fit),
        cmocka_unit_test(a_known_gradient_is_not_passed_over_when_its_graph_writes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
