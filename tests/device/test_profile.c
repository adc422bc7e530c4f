#include "tests/device/fixture.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static ipu_profile *estimate(fixture *f) {
    ipu_profile *profile;
    assert_ok(ipu_estimate(f->module, f->options, &profile));
    return profile;
}

static ipu_profile *last_run(fixture *f) {
    ipu_profile *profile;
    assert_ok(ipu_session_profile(f->session, &profile));
    return profile;
}

/* These two consume the profile. */
static json_t *to_json(ipu_profile *profile) {
    json_t *object = json_loads(ipu_profile_json(profile), 0, NULL);
    assert_non_null(object);
    assert_int_equal(json_integer_value(json_object_get(object, "cycles")), ipu_profile_cycles(profile));
    ipu_profile_destroy(profile);
    return object;
}

static void expect_summary(ipu_profile *profile, const char *text) {
    if (!strstr(ipu_profile_summary(profile), text))
        fail_msg("no \"%s\" in:\n%s", text, ipu_profile_summary(profile));
    ipu_profile_destroy(profile);
}

static int64_t whole(const json_t *object, const char *key) {
    assert_true(json_is_integer(json_object_get(object, key)));
    return json_integer_value(json_object_get(object, key));
}

static void build_two_stages(fixture *f, bool is_pipelined) {
    ipu_graph *body = ipu_module_add_graph(f->module, "body");
    ipu_module_set_placement(f->module, 0, 0);
    ipu_value *x = ipu_host_load(body, "x", IPU_FLOAT32, DIMS(64, 64));
    x = ipu_copy_to_ipu(body, binary(body, "matmul", x, x), 1);
    ipu_module_set_placement(f->module, 1, 1);
    ipu_host_store(body, "y", binary(body, "matmul", x, x));
    ipu_module_set_placement(f->module, 0, -1);
    (is_pipelined ? ipu_pipeline : ipu_repeat)(f->main, body, 6, NULL, NULL);
}

static void run_two_stages(fixture *f) {
    static const float zeros[64 * 64];
    start(f);
    feed(f, "x", DIMS(64, 64), zeros);
    run(f);
}

CASE(an_estimate_equals_a_run) {
    build_two_stages(f, true);
    set(f, "replicas", "2");
    set(f, "iterations", "3");
    run_two_stages(f);
    run(f); /* the clocks start again */
    ipu_profile *ran = last_run(f);
    ipu_profile *estimated = estimate(f);
    assert_true(ipu_profile_cycles(ran) > 0);
    assert_string_equal(ipu_profile_json(ran), ipu_profile_json(estimated));
    assert_string_equal(ipu_profile_summary(ran), ipu_profile_summary(estimated));
    expect_summary(ran, "4 IPUs as 2 replicas of 2, pipelined in 2 stages");
    expect_summary(estimated, "modelled, not measured on hardware");
}

CASE(the_figures_add_up) {
    build_two_stages(f, false);
    set(f, "replicas", "3");
    set(f, "iterations", "5");
    json_t *profile = to_json(estimate(f));
    assert_int_equal(whole(profile, "format_version"), 1);
    assert_int_equal(whole(profile, "ipus"), 6);
    assert_int_equal(whole(profile, "pipeline_stages"), 1);
    assert_int_equal(json_array_size(json_object_get(profile, "memory")), 6);
    int64_t latest = 0;
    for (size_t ipu = 0; ipu < 6; ipu++) {
        json_t *clock = json_array_get(json_object_get(profile, "ipu_cycles"), ipu);
        int64_t total = whole(clock, "compute") + whole(clock, "exchange") + whole(clock, "sync") +
                        whole(clock, "link") + whole(clock, "host") + whole(clock, "remote");
        latest = total > latest ? total : latest;
        json_t *memory = json_array_get(json_object_get(profile, "memory"), ipu);
        assert_in_range(whole(memory, "max_tile_bytes"), 1, whole(profile, "tile_bytes"));
        assert_in_range(whole(memory, "total_bytes"), 64 * 64 * 4,
                        whole(memory, "max_tile_bytes") * whole(profile, "tiles"));
    }
    assert_int_equal(whole(profile, "cycles"), latest);
    double seconds = json_real_value(json_object_get(profile, "simulated_seconds"));
    assert_float_equal(seconds * json_real_value(json_object_get(profile, "batches_per_second")), 15, 1e-4);
    json_decref(profile);
}

CASE(there_are_no_cycles_before_a_run) {
    build_two_stages(f, true);
    start(f);
    ipu_profile *profile = last_run(f);
    assert_int_equal(ipu_profile_cycles(profile), 0);
    expect_summary(profile, "no run has finished");
}

CASE(a_branch_makes_the_estimate_a_bound) {
    ipu_graph *dear = ipu_module_add_graph(f->module, "dear");
    ipu_host_store(dear, "y", number(dear, 1));
    ipu_graph *cheap = ipu_module_add_graph(f->module, "cheap");
    ipu_branch(f->main, ipu_host_load(f->main, "p", IPU_BOOL, SCALAR), dear, cheap, NULL, NULL);
    start(f);
    assert_ok(ipu_session_set_input(f->session, "p", IPU_BOOL, SCALAR, "\0"));
    run(f);
    json_t *ran = to_json(last_run(f));
    json_t *estimated = to_json(estimate(f));
    assert_true(json_is_false(json_object_get(ran, "cycles_are_bound")));
    assert_true(json_is_true(json_object_get(estimated, "cycles_are_bound")));
    assert_true(whole(ran, "cycles") < whole(estimated, "cycles"));
    expect_summary(estimate(f), "upper bound");
    json_decref(ran);
    json_decref(estimated);
}

CASE(a_program_too_big_is_estimated_but_not_run) {
    ipu_variable(f->main, "big \"\xff\" \xc3 \xc3\xa9", IPU_FLOAT32, DIMS(1 << 15, 1 << 15), NULL);
    assert_fails(ipu_session_create(f->module, f->options, &f->session), IPU_DOES_NOT_FIT, "Out of memory");
    ipu_profile *profile = estimate(f);
    assert_fails(ipu_profile_check_fits(profile), IPU_DOES_NOT_FIT, "big");
    assert_non_null(strstr(ipu_profile_json(profile), "big \\\"\\\\xff\\\" \\\\xc3 \\u00E9"));
    json_t *object = to_json(profile);
    assert_true(json_is_false(json_object_get(object, "fits")));
    json_decref(object);
    expect_summary(estimate(f), "too full");

    set(f, "device", "cpu");
    profile = estimate(f);
    assert_ok(ipu_profile_check_fits(profile));
    ipu_profile_destroy(profile);
}

CASE(cpu_has_the_same_keys_and_no_cycles) {
    build_two_stages(f, true);
    json_t *simulated = to_json(estimate(f));
    set(f, "device", "cpu");
    run_two_stages(f);
    json_t *native = to_json(last_run(f));
    const char *key;
    json_t *value;
    json_object_foreach(simulated, key, value) {
        assert_non_null(json_object_get(native, key));
        assert_int_equal(json_typeof(json_object_get(native, key)), json_typeof(value));
    }
    assert_int_equal(whole(native, "cycles"), 0);
    assert_int_equal(whole(native, "ipus"), 2);
    expect_summary(last_run(f), "counts no cycles");
    json_decref(simulated);
    json_decref(native);
}

static void expect_saved(const char *path, ipu_profile *profile) {
    json_t *expected = to_json(profile);
    json_t *saved = json_load_file(path, 0, NULL);
    assert_true(json_equal(saved, expected));
    json_decref(saved);
    json_decref(expected);
}

static void remove_database(const char *folder) {
    char path[128];
    snprintf(path, sizeof path, "%s/profile.pop", folder);
    assert_int_equal(unlink(path), 0);
}

CASE(the_profile_option_saves_a_summary) {
    char root[] = "profile-XXXXXX", folder[64], path[96];
    assert_non_null(mkdtemp(root));
    snprintf(folder, sizeof folder, "%s/new one/", root);
    snprintf(path, sizeof path, "%ssummary.json", folder);
    build_two_stages(f, true);
    set(f, "profile", folder);
    expect_saved(path, estimate(f));
    set(f, "iterations", "2");
    run_two_stages(f);
    expect_saved(path, last_run(f));

    ipu_profile *profile;
    set(f, "profile", path);
    assert_fails(ipu_estimate(f->module, f->options, &profile), IPU_IO, "as the profile folder");
    assert_int_equal(unlink(path), 0);
    remove_database(folder);
    assert_int_equal(rmdir(folder), 0); /* so no draft was left */
    assert_int_equal(rmdir(root), 0);
}

CASE(the_last_of_many_runs_is_saved) {
    char folder[] = "profile-XXXXXX", path[64];
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/summary.json", folder);
    ipu_graph *idle = ipu_module_add_graph(f->module, "idle");
    ipu_graph *busy = ipu_module_add_graph(f->module, "busy");
    ipu_host_store(busy, "y", number(busy, 1));
    ipu_branch(f->main, ipu_host_load(f->main, "is_busy", IPU_BOOL, SCALAR), busy, idle, NULL, NULL);
    set(f, "profile", folder);
    start(f);
    for (int runs = 1; runs <= 4; runs++) {
        assert_ok(ipu_session_set_input(f->session, "is_busy", IPU_BOOL, SCALAR, &(bool){runs % 2}));
        run(f);
        if (runs == 2) {
            assert_ok(ipu_session_flush_profile(f->session));
            expect_saved(path, last_run(f));
            assert_int_equal(unlink(path), 0);
        }
    }
    ipu_profile *last = last_run(f);
    ipu_session_destroy(f->session);
    f->session = NULL;
    expect_saved(path, last);
    assert_int_equal(unlink(path), 0);
    remove_database(folder);
    assert_int_equal(rmdir(folder), 0);
}

CASE(settings_that_are_not_modelled_are_listed_once) {
    build_two_stages(f, false);
    assert_ok(ipu_options_note_unmodelled(f->options, "first"));
    assert_ok(ipu_options_note_unmodelled(f->options, "second"));
    assert_ok(ipu_options_note_unmodelled(f->options, "first"));
    expect_summary(estimate(f), "settings: first, second.\n");
    start(f);
    ipu_options_destroy(f->options);
    f->options = NULL;
    json_t *object = to_json(last_run(f));
    assert_string_equal(json_string_value(json_array_get(json_object_get(object, "not_modelled"), 1)),
                        "second");
    json_decref(object);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ENTRY(an_estimate_equals_a_run),
        ENTRY(the_figures_add_up),
        ENTRY(there_are_no_cycles_before_a_run),
        ENTRY(a_branch_makes_the_estimate_a_bound),
        ENTRY(a_program_too_big_is_estimated_but_not_run),
        ENTRY(cpu_has_the_same_keys_and_no_cycles),
        ENTRY(the_profile_option_saves_a_summary),
        ENTRY(the_last_of_many_runs_is_saved),
        ENTRY(settings_that_are_not_modelled_are_listed_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
