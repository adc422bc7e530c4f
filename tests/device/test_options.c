#include "tests/device/fixture.h"

#include <stdlib.h>

CASE(every_option_starts_at_its_default) {
    size_t count = 0;
    for (; ipu_option_at(count); count++) {
        const ipu_option_info *option = ipu_option_at(count);
        assert_string_equal(ipu_options_get(f->options, option->name), option->default_value);
        assert_true(strlen(option->help) > 0);
    }
    assert_true(count > 0);
    assert_string_equal(ipu_options_get(f->options, "partials"), "float");
    assert_string_equal(ipu_options_get(f->options, "pipeline"), "true");
    assert_int_equal(ipu_options_batches(f->options), 1);
    assert_null(ipu_options_get(f->options, "colour"));
}

CASE(values_are_parsed) {
    set(f, "iterations", "1000000000");
    set(f, "replicas", "16");
    assert_int_equal(ipu_options_batches(f->options), 16000000000);
    set(f, "half", "1");
    assert_string_equal(ipu_options_get(f->options, "half"), "true");
    set(f, "device", "CPU");
    assert_string_equal(ipu_options_get(f->options, "device"), "cpu");
    set(f, "memory-proportion", ".25");
    set(f, "ipus", "auto");
}

CASE(a_bad_value_is_explained_and_changes_nothing) {
    static const struct {
        const char *name, *value, *message;
    } rows[] = {
        {"ipus", "0", "option 'ipus': expected a whole number from 1 to 1024 or auto, but got '0'"},
        {"ipus", "1025", "1 to 1024"},
        {"ipus", "4x", "'4x'"},
        {"replicas", "auto", "from 1 to 1024, but"},
        {"threads", "", "option 'threads'"},
        {"iterations", "-1", "'-1'"},
        {"iterations", "2.5", "'2.5'"},
        {"iterations", "99999999999999999999999", "whole number"},
        {"half", "maybe", "true or false"},
        {"partials", "double", "half or float"},
        {"memory-proportion", "0", "above 0 and at most 1"},
        {"memory-proportion", "60", "above 0 and at most 1"},
        {"memory-proportion", "0.2:", "'0.2:'"},
        {"memory-proportion", "0.2:2:0.3", "above 0 and at most 1"},
        {"memory-proportion", "nan", "'nan'"},
        {"memory-proportion", "0,5", "'0,5'"},
        {"outline-threshold", "nan", "a number"},
        {"outline-threshold", "", "a number"},
        {"sync", "some", "full|each|ladder"},
        {"device", "gpu", "sim|cpu|ipu"},
        {"target", "mk9", "mk2"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        const char *before = ipu_options_get(f->options, rows[i].name);
        assert_fails(ipu_options_set(f->options, rows[i].name, rows[i].value), IPU_INVALID, rows[i].message);
        assert_string_equal(ipu_options_get(f->options, rows[i].name), before);
    }
    assert_int_equal(ipu_options_batches(f->options), 1);
    assert_fails(ipu_options_set(f->options, "colour", "red"), IPU_INVALID, "the options are device, target");
    assert_fails(ipu_options_set(f->options, "ipus", NULL), IPU_INVALID, "needs a value");
}

TEST(the_environment_changes_the_defaults) {
    forget_environment();
    setenv("IPUSIM_DEVICE", "cpu", 1);
    setenv("IPUSIM_TARGET", "bow", 1);
    setenv("IPUSIM_PROFILE", "reports", 1);
    setenv("IPUSIM_THREADS", "", 1);
    ipu_options *options;
    assert_ok(ipu_options_create(&options));
    assert_string_equal(ipu_options_get(options, "device"), "cpu");
    assert_string_equal(ipu_options_get(options, "target"), "bow");
    assert_string_equal(ipu_options_get(options, "profile"), "reports");
    assert_string_equal(ipu_options_get(options, "threads"), "auto");
    ipu_options_destroy(options);

    setenv("IPUSIM_THREADS", "many", 1);
    assert_fails(ipu_options_create(&options), IPU_INVALID, "IPUSIM_THREADS: expected a whole number");
    assert_null(options);
}

CASE(hardware_is_refused_not_simulated) {
    build_doubler(f, IPU_FLOAT32, DIMS(2));
    set(f, "device", "ipu");
    ipu_profile *profile;
    assert_fails(ipu_session_create(f->module, f->options, &f->session), IPU_UNAVAILABLE, "Poplar SDK");
    assert_fails(ipu_estimate(f->module, f->options, &profile), IPU_UNAVAILABLE, "Poplar SDK");
    assert_null(f->session);
    assert_null(profile);
}

CASE(null_options_are_the_defaults) {
    build_doubler(f, IPU_FLOAT32, DIMS(1));
    assert_ok(ipu_session_create(f->module, NULL, &f->session));
    feed(f, "x", DIMS(1), FLOATS(2));
    run(f);
    expect_floats(f, "y", DIMS(1), FLOATS(4));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ENTRY(every_option_starts_at_its_default),
        ENTRY(values_are_parsed),
        ENTRY(a_bad_value_is_explained_and_changes_nothing),
        cmocka_unit_test(the_environment_changes_the_defaults),
        ENTRY(hardware_is_refused_not_simulated),
        ENTRY(null_options_are_the_defaults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
