#include "tests/kernels/harness.h"

#include <float.h>

enum {
    FLOAT8_NAN = 0x80
};

static const ipu_dtype formats[] = {IPU_FLOAT8_143, IPU_FLOAT8_152};

/* From the definition. Code 128 is the number that would follow the largest. */
static double size_of(ipu_dtype dtype, int code) {
    int steps = dtype == IPU_FLOAT8_143 ? 8 : 4, bias = dtype == IPU_FLOAT8_143 ? 8 : 16;
    double fraction = (double)(code % steps) / steps;
    return code < steps ? ldexp(fraction, 1 - bias) : ldexp(1 + fraction, code / steps - bias);
}

static uint8_t nearest(ipu_dtype dtype, double x, bool nan_on_overflow) {
    int code = 0;
    for (int stride = 128; stride; stride /= 2) {
        int next = code + stride;
        double middle = (size_of(dtype, next - 1) + size_of(dtype, next)) / 2;
        if (next <= 128 && (fabs(x) > middle || (fabs(x) == middle && next % 2 == 0)))
            code = next;
    }
    if (!isfinite(x) || (code == 128 && nan_on_overflow))
        return FLOAT8_NAN;
    return (uint8_t)(ipu_min64(code, 127) | (x < 0 && code ? 0x80 : 0));
}

static void check_narrowing(ipu_dtype from, const void *source, size_t count, ipu_dtype to, int log2_scale) {
    uint8_t *out = (uint8_t *)poisoned(to, (int64_t)count);
    for (int nan_on_overflow = 0; nan_on_overflow < 2; nan_on_overflow++) {
        assert_ok(ipu_float8_convert(from, source, to, out, count, log2_scale, nan_on_overflow));
        for (size_t i = 0; i < count; i++) {
            double x = ldexp(ipu_element_load(from, source, (int64_t)i), log2_scale);
            if (out[i] != nearest(to, x, nan_on_overflow))
                fail_msg("%a became %#x, not %#x", x, out[i], nearest(to, x, nan_on_overflow));
        }
    }
    free(out);
}

TEST(every_float8_widens_exactly) {
    uint8_t codes[256];
    double wide[256];
    for (int code = 0; code < 256; code++)
        codes[code] = (uint8_t)code;
    for (size_t f = 0; f < 2; f++) {
        for (int scale = -32; scale < 32; scale += 9) {
            assert_ok(ipu_float8_convert(formats[f], codes, IPU_FLOAT64, wide, 256, scale, false));
            for (int code = 0; code < 256; code++) {
                double expected = ldexp(size_of(formats[f], code % 128), scale) * (code < 128 ? 1 : -1);
                assert_true(is_close(wide[code], code == FLOAT8_NAN ? NAN : expected, 0));
            }
        }
    }
}

TEST(every_float16_narrows_to_the_nearest_float8) {
    static uint16_t halves[1 << 16];
    for (unsigned bits = 0; bits < IPU_COUNT(halves); bits++)
        halves[bits] = (uint16_t)bits;
    check_narrowing(IPU_FLOAT16, halves, IPU_COUNT(halves), IPU_FLOAT8_143, 0);
    check_narrowing(IPU_FLOAT16, halves, IPU_COUNT(halves), IPU_FLOAT8_152, 1);
}

TEST(wide_floats_round_once_on_both_sides_of_every_tie) {
    for (size_t f = 0; f < 2; f++) {
        for (int code = 0; code < 128; code++) {
            double tie = ldexp(size_of(formats[f], code) + size_of(formats[f], code + 1), 4);
            const double doubles[] = {nextafter(tie, 0), -tie, nextafter(tie, INFINITY)};
            const float floats[] = {nextafterf((float)tie, 0), (float)tie, -nextafterf((float)tie, INFINITY)};
            check_narrowing(IPU_FLOAT64, doubles, 3, formats[f], -5);
            check_narrowing(IPU_FLOAT32, floats, 3, formats[f], -5);
        }
        check_narrowing(IPU_FLOAT64, (double[]){1e200, -FLT_MAX, 1e-200, -0.0, INFINITY, NAN}, 6, formats[f],
                        31);
    }
}

TEST(host_conversions_check_their_arguments) {
    float x = 1;
    uint8_t y;
    assert_fails(ipu_float8_convert(IPU_FLOAT32, &x, IPU_FLOAT8_143, &y, 1, 32, false), IPU_INVALID,
                 "[-32, 32)");
    assert_fails(ipu_float8_convert(IPU_INT32, &x, IPU_FLOAT8_143, &y, 1, 0, false), IPU_INVALID, "i32");
    assert_fails(ipu_float8_convert(IPU_FLOAT32, NULL, IPU_FLOAT8_143, &y, 1, 0, false), IPU_INVALID, "NULL");
}

/* The answer that the generator's authors publish for a zero key and counter. */
TEST(the_generator_is_threefry) {
    const uint32_t zero = 0;
    uint32_t bits;
    float normal;
    ipu_best_loops()->number->random_bits(&bits, &zero, &zero, &zero, 1, 0);
    ipu_best_loops()->number->random_normal(&normal, &zero, &zero, &zero, 1, 0);
    assert_int_equal(bits, 0x6B200159);
    int sum = 0;
    for (int shift = 0; shift < 30; shift += 5)
        sum += (int)((0x6B200159U >> shift & 31) + (0x99BA4EFEU >> shift & 31));
    assert_true(normal == (float)(sum - 186) / 32);
}

TEST(random_rounding_goes_up_for_the_share_of_bits_that_it_should) {
    enum {
        DRAWS = 16
    };
    static const struct {
        ipu_dtype dtype;
        float x, nearer_zero, further;
        int times_further;
    } cases[] = {
        {IPU_FLOAT16, 1 + 0x1p-12F, 1, 1 + 0x1p-10F, 4},
        {IPU_FLOAT16, -2047.75F, -2047, -2048, 12},
        {IPU_FLOAT16, 0x1.4p-24F, 0x1p-24F, 0x1p-23F, 4},
        {IPU_FLOAT16, 0x1.fp-26F, 0, 1, 0},
        {IPU_FLOAT16, 3, 3, 4, 0},
        {IPU_FLOAT16, -INFINITY, -INFINITY, 0, 0},
        {IPU_FLOAT8_143, 17.5F, 16, 18, 12},
        {IPU_FLOAT8_152, 0x1.8p-17F, 0x1p-17F, 0x1p-16F, 8},
    };
    uint32_t bits[DRAWS];
    float out[DRAWS];
    for (uint32_t i = 0; i < DRAWS; i++)
        bits[i] = i << 28;
    for (size_t c = 0; c < IPU_COUNT(cases); c++) {
        ipu_best_loops()->number->round_at_random[cases[c].dtype](out, &cases[c].x, bits, NULL, DRAWS, 1);
        for (int i = 0; i < DRAWS; i++)
            assert_true(out[i] == (i < cases[c].times_further ? cases[c].further : cases[c].nearer_zero));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_float8_widens_exactly),
        cmocka_unit_test(every_float16_narrows_to_the_nearest_float8),
        cmocka_unit_test(wide_floats_round_once_on_both_sides_of_every_tie),
        cmocka_unit_test(host_conversions_check_their_arguments),
        cmocka_unit_test(the_generator_is_threefry),
        cmocka_unit_test(random_rounding_goes_up_for_the_share_of_bits_that_it_should),
    };
    RUN_ON_EACH_ISA(tests);
}
