/* The registry, and the composites' defaults as callers of ipu_apply see them. */
#include "engine/ops/formula.h"
#include "engine/passes/compile.h"
#include "tests/support/check.h"

#include <stdio.h>
#include <stdlib.h>

static ipu_value *matrix(ipu_graph *g) {
    return ipu_constant(g, IPU_FLOAT32, IPU_DIMS(2, 2), (float[]){1, 3, -2, -2});
}

static void assert_gives(const char *op, size_t attr_count, const ipu_attr *attrs, size_t count,
                         const double *expected) {
    ipu_module *module;
    assert_ok(ipu_module_create(&module));
    ipu_graph *g = ipu_module_main(module);
    ipu_value *y = ipu_apply(g, op, IPU_INPUTS(matrix(g)), attr_count, attrs);
    assert_ok(ipu_module_check(module));
    assert_ok(ipu_evaluate(module, 1, &y));
    assert_int_equal(ipu_type_elems(&y->type), count);
    for (size_t i = 0; i < count; i++)
        assert_float_equal(ipu_element_load(y->type.dtype, y->contents->data, (int64_t)i), expected[i], 1e-5);
    ipu_module_destroy(module);
}

#define VALUES(...) IPU_LIST(const double, __VA_ARGS__)

TEST(defaults_are_as_documented) {
    assert_gives("relu", IPU_NO_ATTRS, VALUES(1, 3, 0, 0));
    assert_gives("softmax", IPU_NO_ATTRS, VALUES(0.119203, 0.880797, 0.5, 0.5));
    assert_gives("layer_norm", IPU_NO_ATTRS, VALUES(-1, 1, 0, 0));
    assert_gives("reduce_prod", IPU_NO_ATTRS, VALUES(12));
    assert_gives("argmax", IPU_NO_ATTRS, VALUES(1, 0));
    assert_gives("cumsum", IPU_NO_ATTRS, VALUES(1, 4, -2, -4));
    assert_gives("resize_linear", IPU_ATTRS(IPU_INT("size", 4)), VALUES(1, 1.5, 2.5, 3, -2, -2, -2, -2));
    assert_gives("average_pool", IPU_ATTRS(IPU_INT("taps", 2), IPU_INT("before", 1)), VALUES(1, 2, -2, -2));
}

TEST(an_unknown_op_is_named_with_its_source) {
    ipu_module *module;
    assert_ok(ipu_module_create(&module));
    ipu_graph *g = ipu_module_main(module);
    ipu_module_set_source(module, "act", "net.c", 12);
    assert_null(ipu_apply(g, "host_load", IPU_INPUTS(matrix(g)), IPU_NO_ATTRS));
    assert_fails(ipu_module_check(module), IPU_INVALID, "(net.c:12): there is no op named 'host_load'");
    ipu_module_destroy(module);
}

TEST(the_manual_names_every_op) {
    static char manual[1 << 16];
    char text[4096];
    const char *root = getenv("srcdir");
    snprintf(text, sizeof text, "%s/docs/ops.md", root ? root : ".");
    FILE *file = fopen(text, "r");
    assert_non_null(file);
    assert_in_range(fread(manual, 1, sizeof manual - 1, file), 1, sizeof manual - 2);
    fclose(file);
    for (size_t i = 0; ipu_op_at(i); i++) {
        const ipu_op *op = ipu_op_at(i);
        assert_ptr_equal(ipu_op_find(op->name), op);
        assert_false(op->flags & IPU_OP_PAYLOAD);
        snprintf(text, sizeof text, "`%s`", op->name);
        if (!strstr(manual, text))
            fail_msg("docs/ops.md lacks %s", text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_are_as_documented),
        cmocka_unit_test(an_unknown_op_is_named_with_its_source),
        cmocka_unit_test(the_manual_names_every_op),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
