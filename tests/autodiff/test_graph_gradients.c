/* Gradients through calls, loops, branches, writes and copies. */
#include "tests/autodiff/differences.h"

static ipu_value *sine(ipu_graph *g, ipu_value *x) {
    return ipu_unary(g, IPU_SIN, x);
}

static ipu_value *call(ipu_graph *g, ipu_graph *callee, size_t count, ipu_value *const *arguments) {
    assert_int_equal(count, callee->parameters.count);
    return ipu_node_result(ipu_emit_run(g, &ipu_op_call, callee, 1, arguments));
}

/* x, w -> sin(x + 1) * w */
static ipu_graph *layer(ipu_module *module) {
    ipu_graph *g = ipu_module_add_graph(module, "layer");
    ipu_value *x = parameter(g, DIMS(3));
    ipu_graph_add_result(g, ipu_mul(g, sine(g, ipu_plus(g, x, 1)), parameter(g, DIMS(3))));
    return g;
}

static size_t count_inner(const ipu_gradient *gradient) {
    size_t count = 0;
    while (ipu_gradient_inner(gradient, count))
        count++;
    return count;
}

TEST(calls_that_agree_share_a_backward_graph) {
    ipu_graph *g = new_graph();
    ipu_graph *inner = layer(g->module);
    ipu_value *x = parameter(g, DIMS(3));
    ipu_value *w = parameter(g, DIMS(3));
    ipu_value *y = call(g, inner, IPU_INPUTS(call(g, inner, IPU_INPUTS(x, w)), w));
    y = call(g, inner, IPU_INPUTS(y, y));
    ipu_graph_add_result(g, call(g, inner, IPU_INPUTS(y, ipu_filled(g, &y->type, 2))));
    ipu_gradient *gradient = differentiate_all(g, 0, NULL);
    assert_int_equal(count_inner(gradient), 2);
    check_against_differences(gradient, NULL, 1, "shared");
}

TEST(nested_calls_with_repeated_and_unused_results) {
    ipu_graph *g = new_graph();
    ipu_graph *middle = ipu_module_add_graph(g->module, "middle");
    ipu_value *a = parameter(middle, DIMS(3));
    ipu_value *b = call(middle, layer(g->module), IPU_INPUTS(a, parameter(middle, DIMS(3))));
    parameter(middle, DIMS(3));
    ipu_value *results[] = {b, a, b, sine(middle, b)};
    for (size_t i = 0; i < IPU_COUNT(results); i++)
        ipu_graph_add_result(middle, results[i]);
    ipu_value *arguments[] = {parameter(g, DIMS(3)), parameter(g, DIMS(3)), parameter(g, DIMS(3))};
    ipu_call(g, middle, arguments, results);
    ipu_graph_add_result(g, ipu_mul(g, ipu_mul(g, results[0], results[1]), sine(g, results[2])));
    ipu_graph_add_result(g, arguments[0]);
    ipu_gradient *gradient = differentiate_all(g, 0, NULL);
    assert_int_equal(count_inner(gradient), 2);
    check_against_differences(gradient, NULL, 1, "nested");
}

/* The second value starts as a constant, and depends on a parameter only from the second pass on. */
static ipu_graph *looping_graph(int64_t count) {
    ipu_graph *g = new_graph();
    ipu_graph *body = ipu_module_add_graph(g->module, "body");
    ipu_value *x = parameter(body, DIMS(3));
    ipu_value *total = parameter(body, DIMS(3));
    ipu_value *index = ipu_graph_add_parameter(body, IPU_INT32, 0, NULL);
    ipu_value *weights = parameter(body, DIMS(4, 3));
    ipu_graph_add_result(body,
                         call(body, layer(g->module), IPU_INPUTS(x, ipu_gather(body, weights, index, 0))));
    ipu_graph_add_result(body, ipu_add(body, sine(body, total), x));
    ipu_graph_add_result(body, ipu_plus(body, index, 1));
    ipu_value *arguments[] = {parameter(g, DIMS(3)), ipu_filled(g, &x->type, 1), ipu_scalar(g, index, 0),
                              parameter(g, DIMS(4, 3))};
    ipu_value *results[3];
    ipu_repeat(g, body, count, arguments, results);
    ipu_graph_add_result(g, count ? results[1] : results[0]);
    return g;
}

TEST(loops) {
    for (int64_t count = 0; count <= 4; count++)
        check_graph(looping_graph(count));
}

static ipu_graph *repeated(ipu_graph *g, ipu_graph *body, int64_t count) {
    ipu_value *arguments[] = {parameter(g, DIMS(3)), parameter(g, DIMS(3))};
    ipu_graph_add_result(g, ipu_node_result(ipu_emit_run(g, &ipu_op_repeat, body, count, arguments)));
    return g;
}

TEST(nested_loops) {
    ipu_graph *g = new_graph();
    check_graph(repeated(g, repeated(ipu_module_add_graph(g->module, "middle"), layer(g->module), 2), 2));
}

TEST(a_loop_body_that_is_also_called_keeps_its_results) {
    ipu_graph *g = new_graph();
    ipu_graph *body = layer(g->module);
    repeated(g, body, 2);
    ipu_graph_add_result(g, call(g, body, IPU_INPUTS(g->results.items[0], g->results.items[0])));
    ipu_gradient *gradient = differentiate_all(g, 0, NULL);
    assert_int_equal(body->results.count, 1);
    check_against_differences(gradient, NULL, 1, "called and repeated");
}

TEST(branches) {
    for (int is_taken = 0; is_taken < 2; is_taken++) {
        ipu_graph *g = new_graph();
        ipu_graph *other = ipu_module_add_graph(g->module, "other");
        ipu_value *a = parameter(other, DIMS(3));
        parameter(other, DIMS(3));
        ipu_graph_add_result(other, ipu_mul(other, a, a));
        ipu_value *arguments[] = {sine(g, parameter(g, DIMS(3))), parameter(g, DIMS(3))};
        ipu_value *first = ipu_slice(g, arguments[0], 0, 0, 1, 1);
        ipu_value *y;
        ipu_branch(g, ipu_with_scalar(g, IPU_LESS, first, is_taken ? 2 : -2), layer(g->module), other,
                   arguments, &y);
        ipu_graph_add_result(g, y);
        check_graph(g);
    }
}

TEST(writes_to_parameters_and_through_views) {
    ipu_graph *g = new_graph();
    ipu_value *x = parameter(g, DIMS(2, 4));
    ipu_value *w = parameter(g, DIMS(2, 2));
    ipu_value *before = ipu_mul(g, x, x);
    ipu_value *view = ipu_share_storage(ipu_slice(g, x, 1, 3, 2, -2));
    ipu_write(g, view, ipu_mul(g, view, w));
    ipu_value *flipped = ipu_share_storage(ipu_move_axis(g, before, 0, 1));
    ipu_write(g, flipped, sine(g, flipped));
    ipu_graph_add_result(g, ipu_mul(g, before, x));
    ipu_graph_add_result(g, x);
    differentiate_all(g, 0, NULL); /* a second gradient of the same graph must hold too */
    check_graph(g);
}

TEST(writes_by_reference_in_calls_and_loops) {
    ipu_graph *g = new_graph();
    ipu_graph *update = ipu_module_add_graph(g->module, "update");
    ipu_value *total = parameter(update, DIMS(3));
    ipu_parameter_set_by_reference(total);
    ipu_write(update, total, ipu_mul(update, sine(update, total), parameter(update, DIMS(3))));
    ipu_value *arguments[] = {sine(g, parameter(g, DIMS(3))), parameter(g, DIMS(3))};
    ipu_call(g, update, arguments, NULL);
    ipu_repeat(g, update, 2, arguments, NULL);
    ipu_graph_add_result(g, arguments[0]);
    check_graph(g);
}

/* x on IPU 0 and w on IPU 1 -> a value on IPU 0 */
static ipu_graph *there_and_back(ipu_graph *g) {
    ipu_value *x = ipu_copy_to_ipu(g, sine(g, parameter(g, DIMS(3))), 1);
    ipu_module_set_placement(g->module, 1, -1);
    ipu_value *y = call(g, layer(g->module), IPU_INPUTS(x, parameter(g, DIMS(3))));
    y = ipu_copy_to_ipu(g, ipu_mul(g, x, y), 0);
    ipu_module_set_placement(g->module, 0, -1);
    ipu_graph_add_result(g, ipu_mul(g, y, g->parameters.items[0]));
    return g;
}

TEST(gradients_go_back_over_links) {
    ipu_gradient *gradient = differentiate_all(there_and_back(new_graph()), 0, NULL);
    const ipu_graph *backward = ipu_gradient_backward(gradient);
    for (size_t i = 0; i < backward->parameters.count; i++)
        assert_int_equal(backward->parameters.items[i]->ipu, ipu_gradient_input(gradient, i, NULL)->ipu);
    assert_int_equal(backward->results.items[1]->ipu, 1);
    check_against_differences(gradient, NULL, 1, "links");
}

TEST(a_loop_over_two_ipus) {
    ipu_graph *g = new_graph();
    ipu_graph *body = there_and_back(ipu_module_add_graph(g->module, "body"));
    ipu_module_set_placement(g->module, 1, -1);
    ipu_graph_add_result(body, sine(body, body->parameters.items[1]));
    ipu_module_set_placement(g->module, 0, -1);
    check_graph(repeated(g, body, 3));
}

TEST(gradients_go_back_between_tile_sets) {
    ipu_graph *g = new_graph();
    ipu_value *x = sine(g, parameter(g, DIMS(3)));
    for (int is_io = 1; is_io >= 0; is_io--) {
        ipu_module_use_io_tiles(g->module, is_io);
        x = ipu_apply(g, "io_tile_copy", IPU_INPUTS(x), IPU_NO_ATTRS);
        x = ipu_mul(g, x, x);
    }
    ipu_graph_add_result(g, x);
    check_graph(g);
}

/* Its parameters are w, x and the gradient, in that order. */
static ipu_gradient *handwritten(ipu_graph *forward) {
    ipu_graph *g = ipu_module_add_graph(forward->module, "handwritten");
    ipu_value *w = parameter(g, DIMS(3));
    ipu_value *angle = ipu_plus(g, parameter(g, DIMS(3)), 1);
    ipu_value *dy = parameter(g, DIMS(3));
    ipu_graph_add_result(g, ipu_mul(g, dy, sine(g, angle)));
    ipu_graph_add_result(g, ipu_mul(g, ipu_mul(g, dy, w), ipu_unary(g, IPU_COS, angle)));
    ipu_value *const *p = forward->parameters.items;
    return ipu_gradient_describe(forward, g, IPU_INPUTS(p[1], p[0], forward->results.items[0]),
                                 (bool[]){false, false, true}, IPU_INPUTS(p[1], p[0]));
}

TEST(a_known_gradient_is_used_at_any_depth) {
    ipu_graph *g = new_graph();
    ipu_graph *inner = layer(g->module);
    ipu_graph_require_known_gradient(inner);
    ipu_gradient *known = handwritten(inner);
    ipu_graph *middle = repeated(ipu_module_add_graph(g->module, "middle"), inner, 2);
    ipu_value *x = parameter(g, DIMS(3));
    ipu_value *y = call(g, inner, IPU_INPUTS(x, parameter(g, DIMS(3))));
    ipu_write(g, y, call(g, middle, IPU_INPUTS(y, x)));
    ipu_graph_add_result(g,
                         ipu_node_result(ipu_emit_run(g, &ipu_op_repeat, inner, 2, (ipu_value *[]){y, x})));
    ipu_gradient *gradient = differentiate_all(g, 1, &known);
    assert_int_equal(inner->results.count, 1);
    assert_int_equal(count_inner(gradient), 3); /* with those of `middle`, and of `g` without its write */
    check_against_differences(gradient, NULL, 1, "known");
}

/* Each node reads random earlier values, which are all 4 x 4. */
static ipu_value *random_node(ipu_graph *g, ipu_value *x, ipu_value *y, int depth, uint64_t *seed);

static ipu_graph *random_graph(ipu_graph *g, int depth, uint64_t *seed) {
    enum {
        COUNT = 7
    };
    ipu_value *values[COUNT] = {parameter(g, DIMS(4, 4)), parameter(g, DIMS(4, 4))};
    for (int i = 2; i < COUNT; i++) {
        ipu_value *x = values[random_int(seed, i - 2, i - 1)];
        values[i] = random_node(g, x, values[random_int(seed, 0, i - 1)], depth, seed);
    }
    ipu_graph_add_result(g, ipu_unary(g, IPU_TANH, ipu_add(g, values[COUNT - 1], values[COUNT - 2])));
    return g;
}

static ipu_value *random_run(ipu_graph *g, ipu_value *x, ipu_value *y, int depth, uint64_t *seed) {
    ipu_graph *inner = random_graph(ipu_module_add_graph(g->module, "inner"), depth - 1, seed);
    int64_t kind = random_int(seed, 0, 2);
    if (kind < 2)
        return ipu_node_result(
            ipu_emit_run(g, kind ? &ipu_op_call : &ipu_op_repeat, inner, 2, (ipu_value *[]){x, y}));
    ipu_graph *other = random_graph(ipu_module_add_graph(g->module, "other"), 0, seed);
    ipu_value *predicate = ipu_splat(g, &(ipu_type){.dtype = IPU_BOOL}, (double)random_int(seed, 0, 1));
    ipu_value *result;
    ipu_branch(g, predicate, inner, other, (ipu_value *[]){x, y}, &result);
    return result;
}

static ipu_value *random_node(ipu_graph *g, ipu_value *x, ipu_value *y, int depth, uint64_t *seed) {
    int axis = (int)random_int(seed, 0, 1);
    int64_t cut = random_int(seed, 1, 3);
    switch (random_int(seed, 0, depth ? 10 : 7)) {
    case 0:
        return ipu_mul(g, x, sine(g, y));
    case 1:
        return ipu_sub(g, x, ipu_mean(g, y, (unsigned)cut));
    case 2:
        return ipu_times(g, ipu_matmul(g, x, y), 0.25);
    case 3:
        return ipu_apply(g, axis ? "softmax" : "gelu", IPU_INPUTS(x), IPU_NO_ATTRS);
    case 4: {
        ipu_value *head = ipu_slice(g, x, axis, 0, cut, 1);
        return ipu_concat(g, IPU_INPUTS(ipu_slice(g, x, axis, cut, 4 - cut, 1), sine(g, head)), axis);
    }
    case 5:
        return ipu_share_storage(ipu_move_axis(g, x, 0, 1));
    case 6:
        return ipu_write(g, x, sine(g, ipu_add(g, x, y)));
    case 7:
        ipu_write(g, ipu_share_storage(ipu_slice(g, x, axis, 0, cut, 1)),
                  sine(g, ipu_slice(g, y, axis, 1, cut, 1)));
        return x;
    default:
        return random_run(g, x, y, depth, seed);
    }
}

TEST(random_graphs) {
    for (uint64_t i = 0; i < 30; i++) {
        uint64_t seed = i;
        ipu_graph *g = random_graph(new_graph(), 1 + (i % 5 == 0), &seed);
        const char *label = ipu_arena_format(&g->module->arena, "seed %d", (int)i);
        check_against_differences(differentiate_all(g, 0, NULL), NULL, seed, label);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_that_agree_share_a_backward_graph),
        cmocka_unit_test(nested_calls_with_repeated_and_unused_results),
        cmocka_unit_test(loops),
        cmocka_unit_test(nested_loops),
        cmocka_unit_test(a_loop_body_that_is_also_called_keeps_its_results),
        cmocka_unit_test(branches),
        cmocka_unit_test(writes_to_parameters_and_through_views),
        cmocka_unit_test(writes_by_reference_in_calls_and_loops),
        cmocka_unit_test(gradients_go_back_over_links),
        cmocka_unit_test(a_loop_over_two_ipus),
        cmocka_unit_test(gradients_go_back_between_tile_sets),
        cmocka_unit_test(a_known_gradient_is_used_at_any_depth),
        cmocka_unit_test(random_graphs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
