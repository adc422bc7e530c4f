#include "engine/onnx/convert.h"
#include "tests/onnx/builder.h"

#include <stdlib.h>

/* y = identity(reshape(x * w, s)), and nothing reads u. */
static builder begin_weighted(void) {
    builder b = begin_model(11);
    add_input(&b, "x", ONNX_FLOAT, IPU_DIMS(2));
    ipu_pb_tensor *w = add_initializer(&b, "w", ONNX_FLOAT, 2);
    APPEND(&b, w, float_data, 3);
    APPEND(&b, w, float_data, 4);
    ipu_pb_tensor *s = add_initializer(&b, "s", ONNX_INT64, 1);
    APPEND(&b, s, int64_data, -1);
    ipu_pb_tensor *u = add_initializer(&b, "u", ONNX_INT64, 1);
    APPEND(&b, u, int64_data, 7);
    add_node(&b, "Mul", "xw", "p");
    add_node(&b, "Reshape", "ps", "r");
    add_node(&b, "Identity", "r", "y");
    add_output(&b, "y");
    return b;
}

static const ipu_node *producer(ipu_module *module, const char *name) {
    const ipu_graph *g = ipu_module_main(module);
    for (size_t i = 0; i < g->nodes.count; i++) {
        const ipu_node *node = g->nodes.items[i];
        if (node->output_count && node->out[0]->name && !strcmp(node->out[0]->name, name))
            return node;
    }
    fail_msg("no value is named '%s'", name);
    abort();
}

static ipu_module *import_forward(ipu_onnx *model, ipu_onnx_purpose purpose) {
    ipu_module *module;
    assert_ok(ipu_onnx_import_forward(model, purpose, &module));
    assert_ok(ipu_module_verify(module));
    return module;
}

TEST(initializers_are_variables_unless_frozen_or_a_shape) {
    builder b = begin_weighted();
    ipu_onnx *model = finish_model(&b, NULL);
    ipu_module *module = import_forward(model, IPU_ONNX_TRAINING);
    assert_string_equal(producer(module, "w")->op->name, "variable");
    assert_string_equal(producer(module, "s")->op->name, "constant");
    assert_string_equal(producer(module, "y")->op->name, "identity");
    const ipu_node *unused = producer(module, "u");
    assert_string_equal(unused->op->name, "variable");
    assert_int_equal(unused->out[0]->type.dtype, IPU_INT32);
    assert_int_equal(*(const int32_t *)unused->payload.contents->data, 7);
    ipu_module_destroy(module);
    module = import_forward(model, IPU_ONNX_FROZEN);
    assert_string_equal(producer(module, "w")->op->name, "constant");
    ipu_module_destroy(module);
    ipu_onnx_destroy(model);
}

TEST(a_grouped_variable_lacks_the_first_axis) {
    builder b = begin_weighted();
    ipu_onnx *model = finish_model(&b, NULL);
    assert_fails(ipu_onnx_group_initializer(model, "v", 2), IPU_INVALID, "no initializer 'v'");
    assert_fails(ipu_onnx_group_initializer(model, "w", 4), IPU_INVALID, "first axis of 4");
    assert_ok(ipu_onnx_group_initializer(model, "w", 2));
    ipu_module *module = import_forward(model, IPU_ONNX_INFERENCE);
    assert_int_equal(producer(module, "w")->out[0]->type.rank, 0);
    ipu_module_destroy(module);
    ipu_onnx_destroy(model);
}

TEST(attributes_become_hints_and_tuning) {
    builder b = begin_model(11);
    add_input(&b, "x", ONNX_FLOAT16, IPU_DIMS(4, 4));
    ipu_pb_node *node = add_node(&b, "MatMul", "xx", "y");
    node->doc_string = copy_name(&b, "Added at C:/net.py:12");
    add_attribute(&b, node, "__recompute_output_in_backward_pass", IPU_ONNX_KIND(INT))->i = 2;
    add_attribute(&b, node, "__serialize_matmul_mode", IPU_ONNX_KIND(STRING))->s =
        copy_name(&b, "reducing_dim");
    add_attribute(&b, node, "__serialize_matmul_factor", IPU_ONNX_KIND(INT))->i = 2;
    add_attribute(&b, node, "__available_memory", IPU_ONNX_KIND(FLOAT))->f = 0.25F;
    add_attribute(&b, node, "__partials_type", IPU_ONNX_KIND(STRING))->s = copy_name(&b, "HALF");
    ipu_onnx *model = finish_model(&b, NULL);
    ipu_module *module = import_forward(model, IPU_ONNX_TRAINING);
    const ipu_node *matmul = producer(module, "y");
    const ipu_origin *origin = matmul->site.origin;
    assert_string_equal(origin->file, "C:/net.py");
    assert_int_equal(origin->line, 12);
    assert_int_equal(origin->hints->recomputation, IPU_HINT_RECOMPUTE);
    assert_int_equal(origin->hints->serial_axis, IPU_SERIAL_DEPTH);
    assert_int_equal(origin->hints->serial_factor, 2);
    assert_true(ipu_node_real(matmul, "memory_proportion", 1) == 0.25);
    assert_int_equal(ipu_node_int(matmul, "half_partials", 0), 1);
    ipu_module_destroy(module);
    ipu_onnx_destroy(model);
}

/* Releases the builder. */
static ipu_status *add_to_draft(ipu_onnx_draft *draft, builder *b) {
    size_t size_bytes;
    const uint8_t *bytes = serialise(b, &size_bytes);
    ipu_status *status = ipu_onnx_draft_add(draft, bytes, size_bytes);
    ipu_arena_release(&b->arena);
    return status;
}

static ipu_status *add_one_node(ipu_onnx_draft *draft, const char *op_type, const char *inputs) {
    builder b = begin_model(11);
    add_node(&b, op_type, inputs, "z");
    return add_to_draft(draft, &b);
}

TEST(a_draft_sees_the_one_around_it_and_outlives_errors) {
    ipu_onnx_draft *outer;
    ipu_onnx_draft *inner;
    assert_ok(ipu_onnx_draft_create(NULL, &outer));
    assert_ok(ipu_onnx_draft_create(outer, &inner));
    builder b = begin_weighted();
    assert_ok(add_to_draft(outer, &b));
    assert_fails(add_one_node(inner, "Mystery", "y"), IPU_UNSUPPORTED, "Mystery");
    assert_fails(add_one_node(inner, "Exp", "q"), IPU_INVALID, "'q'");
    assert_fails(ipu_onnx_draft_add(inner, "junk", 4), IPU_INVALID, "not an ONNX model");
    assert_ok(add_one_node(inner, "Shape", "y"));
    ipu_dtype dtype = IPU_BOOL;
    int rank = 0;
    const int64_t *dims = NULL;
    assert_false(ipu_onnx_draft_tensor(outer, "z", &dtype, &rank, &dims));
    assert_true(ipu_onnx_draft_tensor(inner, "z", &dtype, &rank, &dims));
    assert_true(dtype == IPU_INT64 && rank == 1 && dims[0] == 1);
    ipu_onnx_draft_destroy(outer);
    ipu_onnx_draft_destroy(inner);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(initializers_are_variables_unless_frozen_or_a_shape),
        cmocka_unit_test(a_grouped_variable_lacks_the_first_axis),
        cmocka_unit_test(attributes_become_hints_and_tuning),
        cmocka_unit_test(a_draft_sees_the_one_around_it_and_outlives_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
