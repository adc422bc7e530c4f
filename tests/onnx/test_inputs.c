#include "engine/onnx/convert.h"
#include "tests/onnx/builder.h"

/* y = a + b, both int64 [batch, 3] */
static ipu_onnx *sum_model(void) {
    builder b = begin_model(13);
    add_input(&b, "a", ONNX_INT64, IPU_DIMS(-1, 3));
    add_input(&b, "b", ONNX_INT64, IPU_DIMS(-1, 3));
    add_attribute(&b, add_node(&b, "Add", "ab", "y"), "__ipu_number", IPU_ONNX_KIND(INT))->i = 1;
    add_output(&b, "y");
    return finish_model(&b, NULL);
}

/* Also destroys the model. */
static void assert_last_stream(ipu_onnx *model, const char *type, ipu_dtype host_dtype) {
    ipu_module *module;
    assert_ok(ipu_onnx_import(model, &module));
    const ipu_stream *stream = module->streams.items[module->streams.count - 1];
    ipu_label label = ipu_type_label(&stream->type);
    assert_string_equal(label.chars, type);
    assert_int_equal(stream->host_dtype, host_dtype);
    ipu_module_destroy(module);
    ipu_onnx_destroy(model);
}

TEST(one_input_binds_a_symbol_for_the_others) {
    ipu_onnx *model = sum_model();
    assert_int_equal(ipu_onnx_input_count(model), 2);
    assert_null(ipu_onnx_input_name(model, 2));
    assert_string_equal(ipu_onnx_input_description(model, 0), "int64 [batch,3]");
    assert_null(ipu_onnx_input_description(model, 2));
    assert_string_equal(ipu_onnx_output_name(model, 0), "y");
    assert_fails(try_import(model), IPU_INVALID, "input 'a': dimension 'batch'");
    assert_fails(ipu_onnx_set_shape(model, "c", IPU_DIMS(5, 3)), IPU_INVALID,
                 "no input 'c': it has 'a', 'b'");
    assert_fails(ipu_onnx_set_shape(model, "b", IPU_DIMS(5, 4)), IPU_INVALID, "expects [batch,3]");
    assert_fails(ipu_onnx_set_shape(model, "b", IPU_DIMS(-5, 3)), IPU_INVALID, "negative");
    assert_ok(ipu_onnx_set_shape(model, "b", IPU_DIMS(5, 3)));
    assert_last_stream(model, "i32[5,3]", IPU_INT64);
}

TEST(arrays_hold_one_batch_or_all) {
    ipu_onnx *model = sum_model();
    assert_fails(ipu_onnx_match_array(model, "a", 4, IPU_DIMS(5, 2, 3)), IPU_INVALID, "or 4 batches");
    assert_ok(ipu_onnx_match_array(model, "a", 4, IPU_DIMS(4, 2, 3)));
    assert_ok(ipu_onnx_match_array(model, "b", 4, IPU_DIMS(8, 3)));
    assert_fails(ipu_onnx_match_array(model, "b", 4, IPU_DIMS(6, 3)), IPU_INVALID, "expects [2,3]");
    assert_last_stream(model, "i32[2,3]", IPU_INT64);

    model = sum_model();
    assert_ok(ipu_onnx_match_array(model, "a", 4, IPU_DIMS(8, 3)));
    assert_last_stream(model, "i32[8,3]", IPU_INT64);
}

TEST(only_placed_nodes_have_a_place) {
    ipu_onnx *model = sum_model();
    assert_ok(ipu_onnx_set_shape(model, "a", IPU_DIMS(1, 3)));
    ipu_module *module;
    assert_ok(ipu_onnx_import(model, &module));
    assert_true(module->is_implicit);
    const ipu_graph *graph = ipu_module_main(module);
    assert_int_equal(graph->nodes.count, 4);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        assert_int_equal(graph->nodes.items[i]->site.ipu, i == 2 ? 1 : IPU_UNPLACED);
        assert_int_equal(graph->nodes.items[i]->site.stage, IPU_UNPLACED);
    }
    assert_string_equal(graph->nodes.items[2]->site.origin->kind, "Add");
    assert_string_equal(graph->nodes.items[2]->site.origin->name, "y");
    ipu_module_destroy(module);
    ipu_onnx_destroy(model);
}

TEST(an_input_that_decides_a_shape_must_be_fixed) {
    builder b = begin_model(13);
    add_input(&b, "x", ONNX_FLOAT, IPU_DIMS(2, 6));
    add_input(&b, "d", ONNX_INT64, IPU_DIMS(2));
    add_node(&b, "Shape", "x", "s");
    add_node(&b, "Add", "sd", "t");
    add_node(&b, "Reshape", "xt", "y");
    add_output(&b, "y");
    ipu_onnx *model = finish_model(&b, NULL);
    assert_false(ipu_onnx_input_decides_shape(model, 0));
    assert_true(ipu_onnx_input_decides_shape(model, 1));
    assert_fails(try_import(model), IPU_UNSUPPORTED, "data-dependent shapes");
    assert_fails(ipu_onnx_fix_input(model, "d", IPU_FLOAT32, IPU_DIMS(2), (float[]){1, -2}), IPU_INVALID,
                 "expects int64");
    assert_ok(ipu_onnx_fix_input(model, "d", IPU_INT32, IPU_DIMS(2), (int32_t[]){1, -2}));
    assert_last_stream(model, "f32[3,4]", IPU_FLOAT32);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_input_binds_a_symbol_for_the_others),
        cmocka_unit_test(arrays_hold_one_batch_or_all),
        cmocka_unit_test(only_placed_nodes_have_a_place),
        cmocka_unit_test(an_input_that_decides_a_shape_must_be_fixed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
