#include "base/half.h"
#include "tests/support/check.h"

#include <float.h>
#include <math.h>

enum {
    HALF_COUNT = 1 << 16,
    SIGN = 0x8000,
    LARGEST = 0x7BFF,
    INFINITE = 0x7C00,
    QUIET = 0x200
};

static float by_definition(unsigned half) {
    int exponent = (int)(half >> 10 & 31);
    float fraction = (float)(half & 1023), size = ldexpf(fraction, -24);
    if (exponent == 31)
        size = fraction > 0 ? NAN : INFINITY;
    else if (exponent)
        size = ldexpf(1024 + fraction, exponent - 25);
    return copysignf(size, half & SIGN ? -1 : 1);
}

static uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* With both signs, alone, and in the vectors and the tail of an array. */
static void assert_narrows_to(float value, unsigned expected) {
    float values[11];
    uint16_t halves[11];
    for (int i = 0; i < 11; i++)
        values[i] = i % 2 ? -value : value;
    ipu_halves_from_floats(halves, values, 11);
    for (int i = 0; i < 11; i++)
        assert_int_equal(halves[i], i % 2 ? expected ^ SIGN : expected);
    assert_int_equal(ipu_half_from_float(value), expected);
}

TEST(every_half_widens_exactly_and_narrows_back) {
    static uint16_t halves[HALF_COUNT];
    static float floats[HALF_COUNT];
    for (unsigned half = 0; half < HALF_COUNT; half++)
        halves[half] = (uint16_t)half;
    ipu_floats_from_halves(floats, halves, 13);
    ipu_floats_from_halves(floats + 13, halves + 13, HALF_COUNT - 13);
    for (unsigned half = 0; half < HALF_COUNT; half++) {
        float expected = by_definition(half);
        assert_int_equal(bits_of(floats[half]), bits_of(ipu_half_to_float(halves[half])));
        assert_true(isnan(expected) ? isnan(floats[half]) : bits_of(floats[half]) == bits_of(expected));
        assert_narrows_to(floats[half], isnan(expected) ? half | QUIET : half);
    }
}

TEST(narrowing_rounds_to_nearest_even) {
    for (unsigned half = 0; half < LARGEST; half++) {
        float middle = (by_definition(half) + by_definition(half + 1)) / 2;
        assert_narrows_to(nextafterf(middle, 0), half);
        assert_narrows_to(middle, half + half % 2);
        assert_narrows_to(nextafterf(middle, INFINITY), half + 1);
    }
    assert_narrows_to(0x1p-149F, 0);
}

TEST(finite_values_saturate) {
    assert_narrows_to(65519, LARGEST);
    assert_narrows_to(65520, LARGEST);
    assert_narrows_to(FLT_MAX, LARGEST);
    assert_narrows_to(INFINITY, INFINITE);
}

TEST(a_nan_with_only_low_bits_stays_one) {
    const uint32_t bits = 0x7F800001;
    float value;
    memcpy(&value, &bits, sizeof value);
    assert_narrows_to(value, INFINITE | QUIET);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_half_widens_exactly_and_narrows_back),
        cmocka_unit_test(narrowing_rounds_to_nearest_even),
        cmocka_unit_test(finite_values_saturate),
        cmocka_unit_test(a_nan_with_only_low_bits_stays_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
