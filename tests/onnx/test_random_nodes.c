/* Every converter, given operands and attributes at random, must refuse them or build what compiles. */
#include "base/arithmetic.h"
#include "engine/onnx/convert.h"
#include "tests/onnx/builder.h"

#include <ipusim/session.h>
#include <math.h>

enum {
    TRIES = 600,
    MOST_TRIES = 4000, /* until one is imported */
    MOST_COMPILED = 6
};

#define PICK(seed, choices) ((choices)[random_int(seed, 0, IPU_COUNT(choices) - 1)])

static int64_t random_setting(uint64_t *seed) {
    static const int64_t odd[] = {INT64_MIN, INT64_MAX, -3, -1, -1, 0, 0, 4, 9};
    return random_int(seed, 0, 3) ? random_int(seed, 1, 2) : PICK(seed, odd);
}

static float random_real(uint64_t *seed) {
    static const float choices[] = {0, -1, 0.5F, 1, 1, 1, 2, 2.5F, INFINITY, NAN};
    return PICK(seed, choices);
}

/* Settings mostly have a length that follows from the rank. */
static int64_t random_length(uint64_t *seed, int64_t rank) {
    const int64_t choices[] = {0, 1, 1, rank, rank, 2 * rank, rank - 2, rank - 2, 2 * rank - 4};
    return ipu_max64(PICK(seed, choices), 0);
}

static void add_random_operand(builder *b, uint64_t *seed, const char *name, bool is_static, int64_t rank) {
    static const int data_types[] = {ONNX_FLOAT, ONNX_FLOAT, ONNX_FLOAT, ONNX_INT64, ONNX_BOOL, ONNX_FLOAT16};
    static const int64_t extents[] = {0, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2, 4};
    if (!is_static) {
        int64_t dims[IPU_MAX_RANK];
        if (*name != 'a' && random_int(seed, 0, 1))
            rank = random_int(seed, 0, 2);
        for (int64_t axis = 0; axis < rank; axis++)
            dims[axis] = PICK(seed, extents);
        add_input(b, name, PICK(seed, data_types), (size_t)rank, dims);
        return;
    }
    bool is_real = random_int(seed, 0, 3) == 0;
    ipu_pb_tensor *tensor =
        add_initializer(b, name, is_real ? ONNX_FLOAT : ONNX_INT64, random_length(seed, rank));
    for (int64_t i = 0; i < tensor->dims[0]; i++) {
        APPEND(b, tensor, float_data, random_real(seed));
        APPEND(b, tensor, int64_data, random_setting(seed));
    }
}

static int likely_kind(const char *name) {
    if (ipu_onnx_find_word("axes dilations ends kernel_shape output_padding output_shape pads perm shape "
                           "split starts strides",
                           name) >= 0)
        return IPU_ONNX_KIND(INTS);
    if (strstr(name, "mode") || ipu_onnx_find_word("auto_pad direction equation", name) >= 0)
        return IPU_ONNX_KIND(STRING);
    return ipu_onnx_find_word("alpha beta epsilon max min", name) >= 0 ? IPU_ONNX_KIND(FLOAT)
                                                                       : IPU_ONNX_KIND(INT);
}

static void add_random_attributes(builder *b, uint64_t *seed, ipu_pb_node *node, const char *names,
                                  int64_t rank) {
    static const char *const words[] = {"SAME_LOWER",    "LEFT",      "CRD",        "reflect",
                                        "wrap",          "linear",    "cubic",      "tf_crop_and_resize",
                                        "align_corners", "...i,...i", "i...i->...", "ij,jk->ik"};
    while (names && *names) {
        size_t length = strcspn(names, " ");
        const char *name = ipu_arena_format(&b->arena, "%.*s", (int)length, names);
        names += length + (names[length] == ' ');
        if (random_int(seed, 0, 2))
            continue;
        int kind = random_int(seed, 0, 7) ? likely_kind(name) : (int)random_int(seed, 0, 8);
        ipu_pb_attribute *attribute = add_attribute(b, node, name, kind);
        attribute->i = random_setting(seed);
        attribute->f = random_real(seed);
        attribute->s = copy_name(b, PICK(seed, words));
        for (int64_t i = random_length(seed, rank); i > 0; i--) {
            APPEND(b, attribute, ints, random_setting(seed));
            APPEND(b, attribute, floats, random_real(seed));
        }
    }
}

static ipu_onnx *random_model(const ipu_onnx_converter *converter, uint64_t *seed) {
    static const int64_t ranks[] = {0, 1, 2, 2, 3, 3, 4, 4, 5, IPU_MAX_RANK};
    builder b = begin_model(random_int(seed, 6, 24));
    int64_t rank = PICK(seed, ranks);
    char inputs[] = "abcdefghijkl";
    int most = converter->max_inputs < 0 ? converter->min_inputs + 2 : converter->max_inputs;
    inputs[random_int(seed, converter->min_inputs, most)] = '\0';
    unsigned static_inputs = strcmp(converter->op_type, "NonZero") ? converter->static_inputs : 1;
    for (int i = 0; inputs[i]; i++) {
        add_random_operand(&b, seed, (char[]){inputs[i], '\0'}, ipu_onnx_has_bit(static_inputs, (size_t)i),
                           rank);
        if (i >= converter->min_inputs && random_int(seed, 0, 3) == 0)
            inputs[i] = ' ';
    }
    ipu_pb_node *node = add_node(&b, converter->op_type, inputs, random_int(seed, 0, 3) ? "y" : "yz");
    if (strstr(converter->op_type, IPU_MICROSOFT(""))) {
        node->op_type += strlen(IPU_MICROSOFT(""));
        node->domain = IPU_ONNX_RUNTIME_DOMAIN;
    }
    add_random_attributes(&b, seed, node, converter->attributes, rank);
    add_output(&b, "y");
    return finish_model(&b, NULL);
}

/* Huge tensors are valid, but slow. */
static bool is_small(ipu_module *module) {
    const ipu_graph *graph = ipu_module_main(module);
    for (size_t i = 0; i < graph->nodes.count; i++)
        for (int axis = 0; graph->nodes.items[i]->output_count && axis < IPU_MAX_RANK; axis++)
            if (graph->nodes.items[i]->out[0]->type.dims[axis] > 100)
                return false;
    return true;
}

static void expect_no_internal_error(const ipu_onnx_converter *converter, ipu_status *status) {
    if (ipu_status_code(status) > IPU_UNSUPPORTED)
        fail_msg("%s: %s", converter->op_type, ipu_status_message(status));
    ipu_status_free(status);
}

static int count_imports(const ipu_onnx_converter *converter, uint64_t *seed) {
    int imported = 0;
    for (int round = 0; round < (imported ? TRIES : MOST_TRIES); round++) {
        ipu_onnx *model = random_model(converter, seed);
        ipu_module *module;
        expect_no_internal_error(converter, ipu_onnx_import(model, &module));
        if (module)
            assert_ok(ipu_module_verify(module));
        if (module && is_small(module) && ++imported <= MOST_COMPILED) {
            ipu_profile *profile = NULL;
            expect_no_internal_error(converter, ipu_estimate(module, NULL, &profile));
            ipu_profile_destroy(profile);
        }
        ipu_module_destroy(module);
        ipu_onnx_destroy(model);
    }
    return imported;
}

TEST(random_nodes_are_refused_or_compiled) {
    const ipu_onnx_converter *const families[] = {
        ipu_onnx_constants, ipu_onnx_control,    ipu_onnx_elementwise, ipu_onnx_indexing, ipu_onnx_norms,
        ipu_onnx_products,  ipu_onnx_reductions, ipu_onnx_resizing,    ipu_onnx_shapes,   ipu_onnx_windows};
    uint64_t seed = 1;
    int tried = 0;
    int reached = 0;
    for (size_t i = 0; i < IPU_COUNT(families); i++)
        for (const ipu_onnx_converter *converter = families[i]; converter->op_type; converter++, tried++)
            reached += count_imports(converter, &seed) > 0;
    assert_in_range(reached, tried - 5, tried);
}

/* Few random operands suit these, so it is mostly their refusals that are tried. */
TEST(ops_with_many_rules_are_refused_or_compiled) {
    const ipu_onnx_converter *const families[] = {
        ipu_onnx_attention, ipu_onnx_class_losses, ipu_onnx_ngrams,        ipu_onnx_packing,
        ipu_onnx_quantized, ipu_onnx_random,       ipu_onnx_sampling,      ipu_onnx_scatters,
        ipu_onnx_signals,   ipu_onnx_stateful,     ipu_onnx_runtime_fused, ipu_onnx_runtime_quantized,
        ipu_onnx_sequences};
    uint64_t seed = 1;
    int reached = 0;
    for (size_t i = 0; i < IPU_COUNT(families); i++)
        for (const ipu_onnx_converter *converter = families[i]; converter->op_type; converter++)
            reached += count_imports(converter, &seed) > 0;
    assert_in_range(reached, 15, INT32_MAX);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_nodes_are_refused_or_compiled),
                                       cmocka_unit_test(ops_with_many_rules_are_refused_or_compiled)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
