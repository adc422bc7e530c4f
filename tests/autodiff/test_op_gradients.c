/* The gradient of every op, against finite differences. */
#include "tests/autodiff/differences.h"
#include "tests/autodiff/op_cases.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_ITEMS = 8,
    MAX_CONSTANT_ELEMS = 64
};

/* Reads integers with one character between each two, and moves past them. */
static int read_ints(const char **text, char separator, int64_t *out_ints) {
    for (int count = 0;; (*text)++) {
        char *end;
        out_ints[count++] = strtol(*text, &end, 10);
        *text = end;
        if (*end != separator)
            return count;
    }
}

static ipu_value *random_constant(ipu_graph *g, ipu_type type, int64_t limit, uint64_t *seed) {
    int32_t values[MAX_CONSTANT_ELEMS];
    for (size_t i = 0; i < MAX_CONSTANT_ELEMS; i++)
        values[i] = (int32_t)random_int(seed, 0, limit - 1);
    return ipu_constant(g, IPU_INT32, type.rank, type.dims, values);
}

static ipu_value *read_input(ipu_graph *g, const char **text, range *ranges, uint64_t *seed) {
    ipu_type type = {0};
    if (**text == 's')
        (*text)++;
    else
        type.rank = read_ints(text, 'x', type.dims);
    const char *kind = *text;
    *text += strcspn(*text, " ");
    *text += **text == ' ';
    if (*kind == 'i' || *kind == 'w' || *kind == 'h')
        return ipu_cast(g, random_constant(g, type, strtol(kind + 1, NULL, 10), seed),
                        *kind == 'i' ? IPU_INT32 : (*kind == 'w' ? IPU_UINT32 : IPU_UINT16));
    if (*kind == 'b')
        return ipu_cast(g, random_constant(g, type, 2, seed), IPU_BOOL);
    range *r = &ranges[g->parameters.count];
    *r = (range){-2, 2};
    if (*kind == '+' || *kind == '>')
        r->low = *kind == '+' ? 0.4F : 1.2F;
    if (*kind == 'u' || *kind == 'p')
        *r = (range){*kind == 'u' ? -0.8F : 0.2F, 0.8F};
    return parameter(g, type.rank, type.dims);
}

static ipu_attr read_attr(ipu_arena *arena, const char **text) {
    int length = (int)strcspn(*text, "=");
    ipu_attr attr = {.name = ipu_arena_format(arena, "%.*s", length, *text)};
    *text += length + 1;
    if ((*text)[strcspn(*text, ". ")] == '.') {
        attr.real = strtod(*text, NULL);
    } else {
        int64_t *ints = IPU_NEW(arena, int64_t, MAX_ITEMS);
        attr.count = (size_t)read_ints(text, ',', ints);
        attr.ints = ints;
    }
    *text += strcspn(*text, " ");
    *text += **text == ' ';
    return attr;
}

static ipu_graph *graph_of(const op_case *c, ipu_dtype dtype, range *out_ranges, uint64_t *seed) {
    ipu_graph *g = new_graph();
    ipu_value *inputs[MAX_ITEMS];
    ipu_attr attrs[MAX_ITEMS];
    size_t input_count = 0;
    size_t attr_count = 0;
    for (const char *text = c->inputs; *text;) {
        ipu_value *input = read_input(g, &text, out_ranges, seed);
        inputs[input_count++] = input->producer ? input : ipu_cast(g, input, dtype);
    }
    for (const char *text = c->attrs; *text;)
        attrs[attr_count++] = read_attr(&g->module->arena, &text);
    const ipu_node *node = ipu_value_producer(ipu_apply(g, c->op, input_count, inputs, attr_count, attrs));
    assert_ok(ipu_module_check(g->module));
    for (size_t i = 0; i < node->output_count; i++)
        ipu_graph_add_result(g, node->out[i]->type.dtype == dtype ? ipu_cast(g, node->out[i], IPU_FLOAT32)
                                                                  : node->out[i]);
    return g;
}

static void check_case(const op_case *c) {
    uint64_t seed = 7;
    range ranges[MAX_ITEMS];
    ipu_graph *g = graph_of(c, IPU_FLOAT32, ranges, &seed);
    const char *label = ipu_arena_format(&g->module->arena, "%s(%s; %s)", c->op, c->inputs, c->attrs);
    check_against_differences(differentiate_all(g, 0, NULL), ranges, seed, label);
}

TEST(gradients_match_finite_differences) {
    for (size_t i = 0; i < IPU_COUNT(cases); i++)
        check_case(&cases[i]);
}

static int pick(uint64_t *seed, int low, int high) {
    return (int)random_int(seed, low, high);
}

/* The padding is less than the window, so that every window has something in it. */
TEST(random_windows) {
    uint64_t seed = 1;
    ipu_arena arena = {0};
    for (int i = 0; i < 15; i++) {
        int taps = pick(&seed, 1, 4);
        int dilation = pick(&seed, 1, 3);
        int stride = pick(&seed, 1, 5);
        int extent = taps * dilation + pick(&seed, 0, 1) * pick(&seed, 0, 60);
        int before = pick(&seed, 0, taps - 1);
        const char *window = ipu_arena_format(&arena, "strides=%d,1 dilations=%d,1 before=%d,1 after=%d,0",
                                              stride, dilation, before, pick(&seed, 0, taps - 1));
        const char *x = ipu_arena_format(&arena, "2x2x%dx2", extent);
        const char *grouped = ipu_arena_format(&arena, "%s groups=2", window);
        const char *with_weights = ipu_arena_format(&arena, "%s 2x1x%dx2", x, taps);
        const char *pooled = ipu_arena_format(&arena, "%s taps=%d,2", window, taps);
        check_case(&(op_case){"conv", with_weights, grouped});
        check_case(&(op_case){"conv_transpose", with_weights, window});
        check_case(&(op_case){i % 2 ? "max_pool" : "average_pool", x, pooled});
    }
    ipu_arena_release(&arena);
}

TEST(the_gradient_of_a_pool_has_a_gradient) {
    for (size_t inputs = 1; inputs <= 2; inputs++) {
        ipu_graph *g = new_graph();
        ipu_value *operands[] = {parameter(g, DIMS(2, 3, 5)), parameter(g, DIMS(2, 6, 5))};
        const ipu_attr attrs[] = {
            IPU_INTS("shape", 3, ((int64_t[]){2, 6, 5})), IPU_INTS("taps", 2, ((int64_t[]){3, 2})),
            IPU_INTS("strides", 2, ((int64_t[]){2, 1})), IPU_INTS("before", 2, ((int64_t[]){1, 1}))};
        ipu_value *dx = ipu_emit(g, &ipu_op_unpool, inputs, operands, IPU_COUNT(attrs), attrs);
        ipu_graph_add_result(g, ipu_add(g, dx, operands[1]));
        check_graph(g);
    }
}

/* A rule that widens its operands must narrow each gradient again, which differentiating checks. */
TEST(rules_accept_float16) {
    for (size_t i = 0; i < IPU_COUNT(cases); i++) {
        uint64_t seed = 7;
        range ranges[MAX_ITEMS];
        ipu_graph *g = graph_of(&cases[i], IPU_FLOAT16, ranges, &seed);
        assert_non_null(differentiate_all(g, 0, NULL));
        ipu_module_destroy(g->module);
    }
}

static bool is_covered(const char *op) {
    for (size_t i = 0; i < IPU_COUNT(cases); i++)
        if (strcmp(cases[i].op, op) == 0)
            return true;
    for (size_t i = 0; i < IPU_COUNT(without_gradient); i++)
        if (strcmp(without_gradient[i], op) == 0)
            return true;
    for (size_t i = 0; i < IPU_COUNT(checked_elsewhere); i++)
        if (strcmp(checked_elsewhere[i], op) == 0)
            return true;
    return false;
}

TEST(every_op_has_a_case) {
    size_t missing = 0;
    for (size_t i = 0; ipu_op_at(i); i++) {
        if (!is_covered(ipu_op_at(i)->name)) {
            print_error("%s is not in tests/autodiff/op_cases.h\n", ipu_op_at(i)->name);
            missing++;
        }
    }
    assert_int_equal(missing, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_match_finite_differences),
        cmocka_unit_test(random_windows),
        cmocka_unit_test(the_gradient_of_a_pool_has_a_gradient),
        cmocka_unit_test(rules_accept_float16),
        cmocka_unit_test(every_op_has_a_case),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
