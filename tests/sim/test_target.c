#include "base/arithmetic.h"
#include "sim/target.h"
#include "tests/support/check.h"

#include <stdlib.h>
#include <unistd.h>

static ipu_status *parse(const char *json, ipu_target *out_target) {
    char path[] = "target-XXXXXX";
    int file = mkstemp(path);
    assert_int_equal(write(file, json, strlen(json)), strlen(json));
    close(file);
    ipu_status *status = ipu_target_find(path, out_target);
    unlink(path);
    return status;
}

TEST(built_in_targets_reach_their_published_peaks) {
    static const struct {
        const char *name;
        double float_tflops, half_tflops;
    } chips[] = {{"mk1", 31.1, 124.5}, {"MK2", 62.4, 250}, {"Bow", 87, 349}, {"c600", 70, 280}};
    for (size_t i = 0; i < IPU_COUNT(chips); i++) {
        ipu_target target;
        assert_ok(ipu_target_find(chips[i].name, &target));
        assert_string_equal(target.name, ipu_target_name(i));
        assert_non_null(ipu_target_description(i));
        double tflops_per_mac = 2e-12 * (double)(target.tiles * target.clock_hz);
        assert_float_equal(tflops_per_mac * target.float_macs_per_cycle / chips[i].float_tflops, 1, 0.011);
        assert_float_equal(tflops_per_mac * target.half_macs_per_cycle / chips[i].half_tflops, 1, 0.011);
    }
    assert_null(ipu_target_name(IPU_COUNT(chips)));
    assert_null(ipu_target_description(IPU_COUNT(chips)));
}

TEST(a_file_changes_only_the_keys_that_it_gives) {
    ipu_target target;
    assert_ok(parse(
        "{\"tiles\": 4, \"clock_hz\": 1.5e9, \"base\": \"mk1\", \"name\": \"tiny\", \"format_version\": 1}",
        &target));
    assert_string_equal(target.name, "tiny");
    assert_int_equal(target.tiles, 4);
    assert_int_equal(target.clock_hz, 1500000000);
    assert_int_equal(target.tile_bytes, 262144);
    assert_ok(parse("{}", &target));
    assert_string_equal(target.name, "custom");
    assert_int_equal(target.tile_bytes, 638976);
}

TEST(bad_files_are_explained) {
    static const char *const cases[][2] = {
        {"", "this is empty"},
        {"{\n\"tiles\": ", "line 2"},
        {"[1]", "JSON object"},
        {"{\"tile\": 4}", "unknown key \"tile\" (did you mean 'tiles'?)"},
        {"{\"Base\": \"mk1\"}", "did you mean 'base'?"},
        {"{\"base\": \"bwo\"}", "did you mean 'bow'?"},
        {"{\"tiles\": 4, \"tiles\": 5}", "duplicate"},
        {"{\"tiles\": 0}", "\"tiles\" must be a whole number from 1 to 16384"},
        {"{\"tiles\": 1.5}", "whole number"},
        {"{\"tiles\": \"4\"}", "whole number"},
        {"{\"clock_hz\": 1e300}", "\"clock_hz\""},
        {"{\"link_bytes_per_second\": 0}", "\"link_bytes_per_second\""},
        {"{\"sync_cycles\": null}", "\"sync_cycles\""},
        {"{\"tile_bytes\": 2048}", "more than \"reserved_bytes\""},
        {"{\"base\": \"mk3\"}", "mk1, mk2, bow, c600"},
        {"{\"base\": 2}", "\"base\""},
        {"{\"name\": \"\"}", "\"name\""},
        {"{\"format_version\": \"1\"}", "\"format_version\""},
    };
    ipu_target target;
    for (size_t i = 0; i < IPU_COUNT(cases); i++)
        assert_fails(parse(cases[i][0], &target), IPU_INVALID, cases[i][1]);
    assert_fails(parse("{\"novelty\": 1, \"format_version\": 2}", &target), IPU_UNSUPPORTED,
                 "\"format_version\" is 2");
    assert_fails(ipu_target_find("mk3", &target), IPU_INVALID, "unknown target 'mk3'");
    assert_fails(ipu_target_find("missing.json", &target), IPU_IO, "missing.json");
    assert_fails(ipu_target_find(".", &target), IPU_IO, "'.'");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(built_in_targets_reach_their_published_peaks),
        cmocka_unit_test(a_file_changes_only_the_keys_that_it_gives),
        cmocka_unit_test(bad_files_are_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
