#include "engine/ops/recurrent.h"
#include "engine/ops/scheduled.h"
#include "engine/schedule/cuts.h"
#include "tests/schedule/comparing.h"

typedef struct trial {
    ipu_module *model;
    ipu_graph *g;
    job plain, sliced;
    uint64_t seed;
} trial;

static trial begin(const char *loss) {
    trial t = {.model = new_model(), .plain = new_job(loss), .sliced = new_job(loss), .seed = 1};
    t.g = ipu_module_main(t.model);
    set_int(&t.sliced, "batch-slices", 4);
    return t;
}

static void compare(trial *t, ipu_value *y, const char *anchor) {
    ipu_graph *g = t->g;
    named(OP("reduce_mean", OP("sin", named(y, "y"))), "loss");
    assert_same_results(t->model, &t->plain, &t->sliced, anchor);
}

static void end(const trial *t) {
    end_comparison(t->model, &t->plain, &t->sliced);
}

static void check_memory(const char *loss, bool shares_weights, bool mixes_first) {
    trial t = begin(loss);
    ipu_graph *g = t.g;
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, DIMS(256, 2));
    x = mixes_first ? OP_WITH("softmax", IPU_ATTRS(IPU_INT("axes", 0)), x) : x;
    x = OP("matmul", x, random_weight(g, &t.seed, "first", DIMS(2, 16)));
    ipu_value *w = NULL;
    for (char name[] = "a"; name[0] < 'g'; name[0]++) {
        w = w && shares_weights ? w : random_weight(g, &t.seed, name, DIMS(16, 16));
        x = OP("tanh", OP("matmul", x, w));
    }
    compare(&t, x, "loss");
    assert_int_equal(count_nodes(&t.sliced, "tanh", F32(64, 16)), 4 * 6);
    assert_in_range(data_bytes(&t.sliced), 1, data_bytes(&t.plain) * 6 / 10);
    end(&t);
}

TEST(slices_lower_peak_memory) {
    for (int i = 0; i < 8; i++)
        check_memory(i & 1 ? "loss" : NULL, i & 2, i & 4);
}

TEST(the_axis_follows_a_transpose_and_a_hint) {
    trial t = begin("loss");
    ipu_graph *g = t.g;
    ipu_value *init =
        hinted(ipu_apply(g, "zeros", 0, NULL, IPU_ATTRS(IPU_INTS("shape", 3, ((int64_t[]){4, 4, 8})))),
               (ipu_hints){.batch_axis_plus_one = 3});
    ipu_value *x = ipu_transpose(g, ipu_host_load(g, "x", IPU_FLOAT32, DIMS(8, 4, 4)), (int64_t[]){2, 1, 0});
    compare(&t, OP("add", init, OP("tanh", OP("matmul", random_weight(g, &t.seed, "w", DIMS(4, 4)), x))),
            "y");
    assert_int_equal(count_nodes(&t.sliced, "zeros", F32(4, 4, 2)), 4);
    assert_int_equal(count_nodes(&t.sliced, "tanh", F32(4, 4, 2)), 4);
    end(&t);
}

TEST(an_lstm_implies_the_axis_of_its_inputs) {
    trial t = begin("loss");
    ipu_graph *g = t.g;
    ipu_value *x = OP("erf", ipu_host_load(g, "x", IPU_FLOAT32, DIMS(4, 8, 3)));
    ipu_value *start = ipu_host_load(g, "state", IPU_FLOAT32, DIMS(2, 8, 5));
    ipu_value *w = random_weight(g, &t.seed, "w", DIMS(3, 20));
    ipu_value *r = random_weight(g, &t.seed, "r", DIMS(5, 20));
    compare(&t, UNLISTED_OP(&ipu_op_lstm, x, w, r, random_weight(g, &t.seed, "b", DIMS(20)), start), "y");
    assert_int_equal(count_nodes(&t.sliced, "erf", F32(4, 2, 3)), 4);
    assert_int_equal(count_nodes(&t.sliced, "lstm", F32(4, 2, 5)), 4);
    end(&t);
}

TEST(a_batch_norm_sees_the_whole_batch) {
    trial t = begin("loss");
    ipu_graph *g = t.g;
    ipu_value *x = OP("matmul", ipu_host_load(g, "x", IPU_FLOAT32, DIMS(8, 3)),
                      random_weight(g, &t.seed, "w", DIMS(3, 3)));
    ipu_value *scale = random_weight(g, &t.seed, "scale", DIMS(3));
    ipu_value *ones = ipu_filled(g, F32(3), 1);
    compare(&t, OP("tanh", UNLISTED_OP(&ipu_op_batch_norm_training, x, scale, ones, ones, ones)), "y");
    assert_int_equal(count_nodes(&t.sliced, "batch_norm_training", F32(8, 3)), 1);
    assert_int_equal(count_nodes(&t.sliced, "tanh", F32(2, 3)), 4);
    end(&t);
}

TEST(copies_between_ipus_can_take_the_whole_batch) {
    for (int is_whole = 0; is_whole < 2; is_whole++) {
        trial t = begin("loss");
        ipu_graph *g = t.g;
        set_int(&t.sliced, "sharding", IPU_SHARDING_MANUAL);
        set_int(&t.sliced, "batch-whole-copies", is_whole);
        t.model->site.ipu = 0;
        ipu_value *x = OP("matmul", ipu_host_load(g, "x", IPU_FLOAT32, DIMS(8, 3)),
                          random_weight(g, &t.seed, "w", DIMS(3, 3)));
        t.model->site.ipu = 1;
        compare(&t, OP("tanh", x), "y");
        assert_int_equal(count_nodes(&t.sliced, "copy", NULL), is_whole ? 2 : 8);
        assert_int_equal(count_nodes(&t.sliced, "tanh", F32(2, 3)), 4);
        end(&t);
    }
}

TEST(a_stated_axis_survives_being_merged_and_dropout_keeps_its_mask) {
    trial t = begin("loss");
    ipu_graph *g = t.g;
    assert_ok(ipu_schedule_set(t.sliced.schedule, "x", &(ipu_attr)IPU_INT("batch-axis", 1)));
    ipu_value *x = ipu_reshape(g, ipu_host_load(g, "x", IPU_FLOAT32, DIMS(3, 8, 5)), DIMS(24, 5));
    x = OP("dropout", OP("matmul", x, random_weight(g, &t.seed, "w", DIMS(5, 5))), ipu_step_seed(g, 0));
    x = ipu_reshape(g, named(x, "merged"), DIMS(3, 8, 5));
    x = OP_WITH("dropout", IPU_ATTRS(IPU_INTS("dims", 2, ((int64_t[]){8, 1}))), x, ipu_step_seed(g, 1));
    x = OP_WITH("dropout", IPU_ATTRS(IPU_INT("dims", 5)), x, ipu_step_seed(g, 2));
    compare(&t, OP("tanh", x), "Gradient___merged");
    assert_int_equal(count_nodes(&t.sliced, "tanh", F32(3, 2, 5)), 4);
    end(&t);
}

TEST(a_loss_counts_the_labels_of_the_whole_batch) {
    for (int reduction = 0; reduction < 3; reduction++) {
        trial t = begin("loss");
        ipu_graph *g = t.g;
        ipu_value *ids = ipu_host_load(g, "ids", IPU_INT32, DIMS(8, 3));
        ipu_value *labels = ipu_host_load(g, "labels", IPU_INT32, DIMS(24));
        ipu_value *x = OP("softmax", OP("gather", random_weight(g, &t.seed, "table", DIMS(4, 5)), ids));
        compare(&t,
                OP_WITH("nll_loss", IPU_ATTRS(IPU_INT("reduction", reduction), IPU_INT("ignore_index", 1)), x,
                        labels),
                "y");
        assert_int_equal(count_nodes(&t.sliced, "nll_loss", NULL), 4);
        end(&t);
    }
}

/* Any op that takes these inputs with its default attributes, cut along each axis in turn. */
static bool check_op(const char *name, size_t input_count, int axis, const ipu_attr *attr) {
    trial t = begin(NULL);
    ipu_graph *g = t.g;
    set_int(&t.sliced, "batch-axis", axis);
    ipu_value *x = OP("exp", ipu_host_load(g, "x", IPU_FLOAT32, DIMS(4, 4, 4)));
    ipu_value *y = ipu_apply(g, name, input_count, (ipu_value *[]){x, OP("sqrt", x), x}, attr != NULL, attr);
    ipu_axis_cut cuts[8];
    bool has_rule = y && y->producer->output_count < 3 &&
                    ipu_spread_cut(y->producer, 0, (ipu_axis_cut){axis, 1, 4}, cuts);
    if (has_rule) {
        y = ipu_cast(g, y, IPU_FLOAT32);
        compare(&t, ipu_where(g, OP("is_nan", y), ipu_scalar(g, y, 0), y), "y");
    }
    end(&t);
    return has_rule;
}

TEST(every_rule_leaves_results_alone) {
    const ipu_attr attrs[] = {IPU_INT("axis", 1), IPU_INT("axes", 1), IPU_INT("keepdims", 1),
                              IPU_INT("taps", 2)};
    int checked = 0;
    for (size_t i = 0; ipu_op_at(i); i++) {
        const ipu_op *op = ipu_op_at(i);
        for (int axis = 0; axis < 3 && op->min_inputs <= 3; axis++) {
            checked += check_op(op->name, (size_t)op->min_inputs, axis, NULL);
            for (size_t a = 0; op->attrs && a < IPU_COUNT(attrs); a++)
                checked += check_op(op->name, (size_t)op->min_inputs, axis, &attrs[a]);
        }
    }
    assert_true(checked > 250);
}

TEST(a_batch_that_cannot_be_sliced_is_refused) {
    static const struct {
        int64_t rows, axis;
        const char *message;
    } cases[] = {
        {6, 0, "Batch size 6 is not divisible"}, {1, 0, "more than one sample"}, {8, 2, "the batch axis of"}};
    for (size_t i = 0; i < IPU_COUNT(cases); i++) {
        trial t = begin("loss");
        ipu_graph *g = t.g;
        set_int(&t.sliced, "batch-axis", cases[i].axis);
        named(OP("reduce_sum", ipu_host_load(g, "x", IPU_FLOAT32, DIMS(cases[i].rows, 4))), "loss");
        assert_fails(load_job(&t.sliced, t.model), IPU_INVALID, cases[i].message);
        end(&t);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slices_lower_peak_memory),
        cmocka_unit_test(the_axis_follows_a_transpose_and_a_hint),
        cmocka_unit_test(an_lstm_implies_the_axis_of_its_inputs),
        cmocka_unit_test(a_batch_norm_sees_the_whole_batch),
        cmocka_unit_test(copies_between_ipus_can_take_the_whole_batch),
        cmocka_unit_test(a_stated_axis_survives_being_merged_and_dropout_keeps_its_mask),
        cmocka_unit_test(a_loss_counts_the_labels_of_the_whole_batch),
        cmocka_unit_test(every_rule_leaves_results_alone),
        cmocka_unit_test(a_batch_that_cannot_be_sliced_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
