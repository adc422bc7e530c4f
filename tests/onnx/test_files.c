#include "engine/onnx/convert.h"
#include "tests/onnx/builder.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static char folder[] = "onnx-files-XXXXXX";
static char path[sizeof folder + 16];

static int make_folder(void **state) {
    (void)state;
    return !mkdtemp(folder) || snprintf(path, sizeof path, "%s/file", folder) < 0;
}

static int remove_folder(void **state) {
    (void)state;
    unlink(path);
    return rmdir(folder);
}

static void write_file(const void *bytes, size_t size_bytes) {
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size_bytes, file), size_bytes);
    assert_int_equal(fclose(file), 0);
}

static void assert_refused(const char *file, ipu_code code, const char *reason) {
    ipu_onnx *model;
    ipu_status *status = ipu_onnx_open(file, &model);
    assert_null(model);
    assert_non_null(strstr(ipu_status_message(status), file));
    assert_fails(status, code, reason);
}

static builder small_model(void) {
    builder b = begin_model(13);
    add_input(&b, "x", ONNX_FLOAT, IPU_DIMS(3, 2));
    ipu_pb_tensor *weights = add_initializer(&b, "w", ONNX_FLOAT, 2);
    APPEND(&b, weights, float_data, 1);
    APPEND(&b, weights, float_data, 2);
    add_node(&b, "Mul", "xw", "p");
    add_attribute(&b, add_node(&b, "Softmax", "p", "y"), "axis", IPU_ONNX_KIND(INT))->i = 1;
    add_output(&b, "y");
    return b;
}

TEST(files_that_are_not_models_are_called_what_they_are) {
    static const char *const cases[][2] = {
        {"", "empty"},
        {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
        {"<!DOCTYPE html><html>", "not an ONNX model, but a web page"},
        {"\x93NUMPY\x01", "a NumPy array"},
        {"PK\x03\x04", "torch.onnx.export"}};
    assert_refused(path, IPU_IO, "No such file");
    assert_refused(folder, IPU_IO, "a directory");
    assert_int_equal(mkfifo(path, 0600), 0);
    assert_refused(path, IPU_IO, "not a regular file");
    unlink(path);
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        write_file(cases[i][0], strlen(cases[i][0]));
        assert_refused(path, IPU_INVALID, cases[i][1]);
    }
}

TEST(every_truncation_is_recognised) {
    builder b = small_model();
    size_t size_bytes;
    const uint8_t *bytes = serialise(&b, &size_bytes);
    for (size_t kept = 1; kept < size_bytes; kept++) {
        write_file(bytes, kept);
        assert_refused(path, IPU_INVALID, "truncated");
    }
    ipu_arena_release(&b.arena);
}

TEST(damaged_bytes_give_errors_or_sound_modules) {
    builder b = small_model();
    uint64_t seed = 1;
    int imported = 0;
    for (int round = 0; round < 3000; round++) {
        size_t size_bytes;
        uint8_t *bytes = serialise(&b, &size_bytes);
        bytes[random_int(&seed, 0, (int64_t)size_bytes - 1)] =
            (uint8_t)random_int(&seed, 0, round % 2 ? 255 : 20);
        ipu_onnx *model;
        ipu_status *status = ipu_onnx_parse(bytes, size_bytes, NULL, &model);
        if (!status)
            status = try_import(model);
        imported += !status;
        assert_in_range(ipu_status_code(status), IPU_OK, IPU_UNSUPPORTED);
        ipu_status_free(status);
        ipu_onnx_destroy(model);
    }
    assert_in_range(imported, 100, 2000);
    ipu_arena_release(&b.arena);
}

TEST(deep_nesting_is_refused_before_decoding) {
    builder b = begin_model(13);
    for (int depth = 0; depth < 200; depth++) {
        ipu_pb_attribute *branch =
            add_attribute(&b, add_node(&b, "If", "c", "y"), "then_branch", IPU_ONNX_KIND(GRAPH));
        b.graph = branch->g = MESSAGE(&b, graph);
    }
    size_t size_bytes;
    const uint8_t *bytes = serialise(&b, &size_bytes);
    ipu_onnx *model;
    assert_fails(ipu_onnx_parse(bytes, size_bytes, NULL, &model), IPU_INVALID, "nested too deeply");
    ipu_arena_release(&b.arena);
}

TEST(tensors_must_hold_what_their_shapes_say) {
    builder b = small_model();
    b.graph->initializer[0]->n_float_data = 1;
    ipu_onnx *model = finish_model(&b, NULL);
    assert_fails(try_import(model), IPU_INVALID,
                 "initializer 'w': it has 1 elements, but its shape [2] needs 2");
    ipu_onnx_destroy(model);
}

TEST(external_data_is_found_in_the_given_folder) {
    static const float weights[] = {3, 4};
    write_file(weights, sizeof weights);
    builder b = small_model();
    ipu_pb_tensor *tensor = b.graph->initializer[0];
    tensor->has_data_location = tensor->data_location = 1;
    IpuPb__Entry *entry = APPEND(&b, tensor, external_data, MESSAGE(&b, entry));
    entry->key = "location";
    entry->value = "file";
    ipu_onnx *model = finish_model(&b, folder);
    ipu_module *module;
    assert_ok(ipu_onnx_import(model, &module));
    const ipu_value *constant = ipu_module_main(module)->nodes.items[1]->out[0];
    assert_string_equal(constant->name, "w");
    assert_memory_equal(constant->contents->data, weights, sizeof weights);
    ipu_module_destroy(module);
    ipu_onnx_destroy(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_that_are_not_models_are_called_what_they_are),
        cmocka_unit_test(every_truncation_is_recognised),
        cmocka_unit_test(damaged_bytes_give_errors_or_sound_modules),
        cmocka_unit_test(deep_nesting_is_refused_before_decoding),
        cmocka_unit_test(tensors_must_hold_what_their_shapes_say),
        cmocka_unit_test(external_data_is_found_in_the_given_folder),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
