/* Loops for the IPU's own number formats, and for random numbers. */
#include "sim/kernels/simd/apply.h"

enum {
    FRACTION_BITS = 23,
    EXPONENT_BIAS = 127,
    EXPONENT_MASK = 0x7F800000,
    FLOAT8_LARGEST = 0x7F,
    FLOAT8_NAN = 0x80
};

static inline floats power_of_two(int exponent) {
    return (floats)splat_word((uint32_t)(exponent + EXPONENT_BIAS) << FRACTION_BITS);
}

static inline ints is_finite(floats x) {
    return magnitude(x) < INFINITY;
}

static inline floats to_floats(words small) {
    return __builtin_convertvector((ints)small, floats);
}

/* What a normal float8's magnitude falls short of the float32's top bits by. */
static inline uint32_t code_offset(ipu_float8_format f) {
    return (uint32_t)(EXPONENT_BIAS - 1 + f.lowest_exponent + f.fraction_bits) << f.fraction_bits;
}

static inline words encode(floats x, ipu_dtype dtype, bool overflows_to_nan) {
    const ipu_float8_format f = ipu_float8_format_of(dtype);
    const int dropped = FRACTION_BITS - f.fraction_bits;
    floats size = magnitude(x);
    words bits = (words)size;
    words normal = ((bits + ((1U << (dropped - 1)) - 1) + (bits >> dropped & 1)) >> dropped) - code_offset(f);
    floats anchor =
        power_of_two(f.lowest_exponent + FRACTION_BITS); /* its last place is the smallest float8 */
    words subnormal = (words)(size + anchor) - (words)anchor;
    words code = choose_words(size < power_of_two(f.lowest_exponent + f.fraction_bits), subnormal, normal);
    ints fits = (ints)code <= FLOAT8_LARGEST;
    code = choose_words(fits, code, splat_word(FLOAT8_LARGEST));
    code |= (words)x >> 24 & FLOAT8_NAN & (words)(code != 0);
    return choose_words(overflows_to_nan ? fits : is_finite(x), code, splat_word(FLOAT8_NAN));
}

static inline floats decode(words byte, ipu_dtype dtype) {
    const ipu_float8_format f = ipu_float8_format_of(dtype);
    words code = byte & FLOAT8_LARGEST;
    floats normal = (floats)((code + code_offset(f)) << (FRACTION_BITS - f.fraction_bits));
    floats size =
        choose(code >> f.fraction_bits == 0, to_floats(code) * power_of_two(f.lowest_exponent), normal);
    return choose(byte == FLOAT8_NAN, (floats)splat_word(IPU_NAN_BITS),
                  with_sign_of(size, (floats)(byte << 24)));
}

/* The chance of going away from zero is the part of a last place that would be lost. As on the IPU, what is
 * below half the smallest number always becomes zero. */
static inline floats round_at_random(floats x, words random, int fraction_bits, int lowest_exponent) {
    floats size =
        choose(is_finite(x) & (magnitude(x) >= power_of_two(lowest_exponent - 1)), magnitude(x), splat(0));
    floats unit = at_least((floats)((words)size & EXPONENT_MASK) * power_of_two(-fraction_bits),
                           power_of_two(lowest_exponent));
    floats units = size / unit;
    floats whole = to_floats((words) __builtin_convertvector(units, ints));
    whole += choose(to_floats(random >> 8) * 0x1p-24F < units - whole, splat(1), splat(0));
    return choose(is_finite(x), with_sign_of(at_most(whole * unit, splat(0x1p127F)), x), x);
}

#define FLOAT8_LOOPS(name, dtype)                                                                            \
    LOOP(saturate_##name, 1, floats, encode(a, dtype, false))                                                \
    LOOP(encode_##name, 1, floats, encode(a, dtype, true))                                                   \
    LOOP(decode_##name, 1, words, decode(a, dtype))                                                          \
    LOOP(round_##name, 2, floats,                                                                            \
         round_at_random(a, (words)b, ipu_float8_format_of(dtype).fraction_bits,                             \
                         ipu_float8_format_of(dtype).lowest_exponent))                                       \
    static SPECIALISED void pack_##name(float *out, int64_t out_stride, const void *source,                  \
                                        const int64_t *offsets, int64_t rows, int64_t width) {               \
        for (int64_t row = 0; row < rows; row++, out += out_stride) {                                        \
            const char *first = (const char *)source + offsets[row];                                         \
            EACH_VECTOR(width,                                                                               \
                        store_floats(out, at, decode(load_bytes(first + at, count), dtype), count, false));  \
        }                                                                                                    \
    }

FLOAT8_LOOPS(143, IPU_FLOAT8_143)
FLOAT8_LOOPS(152, IPU_FLOAT8_152)
LOOP(round_half, 2, floats, round_at_random(a, (words)b, 10, -24))
LOOP(overflow_to_nan, 1, floats,
     choose((magnitude(a) >= (float)IPU_HALF_OVERFLOW) & is_finite(a), (floats)splat_word(IPU_NAN_BITS), a))
LOOP(keep_finite, 3, floats,
     choose((magnitude(a) == INFINITY) & is_finite(b) & is_finite(c), with_sign_of(splat(0x1p40F), a), a))

typedef struct word_pairs {
    words first, second;
} word_pairs;

/* Threefry-2x32 with 20 rounds (Salmon et al., "Parallel Random Numbers: As Easy as 1, 2, 3"). The counter's
 * second word is 0. */
static inline word_pairs threefry(words key0, words key1, words counter) {
    static const int rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
    const words keys[] = {key0, key1, key0 ^ key1 ^ 0x1BD11BDA};
    word_pairs x = {counter + key0, key1};
#pragma GCC unroll 20
    for (unsigned round = 1; round <= 20; round++) {
        int rotation = rotations[(round - 1) % 8];
        x.first += x.second;
        x.second = (x.second << rotation | x.second >> (32 - rotation)) ^ x.first;
        if (round % 4 == 0) {
            x.first += keys[round / 4 % 3];
            x.second += keys[(round / 4 + 1) % 3] + round / 4;
        }
    }
    return x;
}

/* As on the IPU: the sum of twelve uniform numbers of five bits, centred. */
static inline floats normal(word_pairs x) {
    words sum = {0};
#pragma GCC unroll 6
    for (int shift = 0; shift < 30; shift += 5)
        sum += (x.first >> shift & 31) + (x.second >> shift & 31);
    return (to_floats(sum) - 6 * 31) * 0x1p-5F;
}

LOOP(random_bits, 3, words, threefry(a, b, c).first)
LOOP(random_normal, 3, words, normal(threefry(a, b, c)))

typedef struct tally {
    floats lowest, highest;
    ints nans, infinities, zeros, subnormals;
} tally;

/* A comparison that holds gives -1. */
static inline void tally_up(tally *t, floats x, int64_t count, float least_normal) {
    const ints is_there = count >= LANES ? ~(ints){0} : lane_numbers() < (int32_t)count;
    const floats size = magnitude(x);
    const ints is_ordinary = is_finite(x), is_infinite = size == INFINITY, is_zero = size == 0;
    t->lowest = at_most(t->lowest, choose(is_there & is_ordinary, x, splat(INFINITY)));
    t->highest = at_least(t->highest, choose(is_there & is_ordinary, x, splat(-INFINITY)));
    t->nans -= ~(is_ordinary | is_infinite);
    t->infinities -= is_infinite;
    t->zeros -= is_there & is_zero;
    t->subnormals -= (size < least_normal) & ~is_zero;
}

static inline floats load_any(ipu_dtype dtype, const void *source, int64_t at, int64_t count) {
    if (dtype == IPU_FLOAT32 || dtype == IPU_FLOAT16)
        return load_floats(source, at, count, dtype == IPU_FLOAT16);
    return decode(load_bytes((const char *)source + at, count), dtype);
}

static inline void survey(ipu_survey_lanes *lanes, const void *source, int64_t total, ipu_dtype dtype,
                          float least_normal) {
    tally t = {(floats)load_words(lanes->lowest, LANES), (floats)load_words(lanes->highest, LANES),
               (ints)load_words(lanes->nans, LANES),     (ints)load_words(lanes->infinities, LANES),
               (ints)load_words(lanes->zeros, LANES),    (ints)load_words(lanes->subnormals, LANES)};
    EACH_VECTOR(total, tally_up(&t, load_any(dtype, source, at, count), count, least_normal));
    store_words(lanes->lowest, (words)t.lowest, LANES);
    store_words(lanes->highest, (words)t.highest, LANES);
    store_words(lanes->nans, (words)t.nans, LANES);
    store_words(lanes->infinities, (words)t.infinities, LANES);
    store_words(lanes->zeros, (words)t.zeros, LANES);
    store_words(lanes->subnormals, (words)t.subnormals, LANES);
}

#define SURVEY(name, dtype, least_normal)                                                                    \
    static SPECIALISED void name(ipu_survey_lanes *lanes, const void *source, int64_t total) {               \
        survey(lanes, source, total, dtype, least_normal);                                                   \
    }

SURVEY(survey_floats, IPU_FLOAT32, 0x1p-126F)
SURVEY(survey_halves, IPU_FLOAT16, 0x1p-14F)
SURVEY(survey_143, IPU_FLOAT8_143, 0x1p-7F)
SURVEY(survey_152, IPU_FLOAT8_152, 0x1p-15F)

const ipu_number_loops VERSIONED(ipu_number) = {
    .float8 = {[IPU_FLOAT8_143] = {{saturate_143, encode_143}, decode_143, pack_143},
               [IPU_FLOAT8_152] = {{saturate_152, encode_152}, decode_152, pack_152}},
    .round_at_random =
        {[IPU_FLOAT16] = round_half, [IPU_FLOAT8_143] = round_143, [IPU_FLOAT8_152] = round_152},
    .overflow_to_nan = overflow_to_nan,
    .keep_finite = keep_finite,
    .random_bits = random_bits,
    .random_normal = random_normal,
    .survey = {[IPU_FLOAT32] = survey_floats,
               [IPU_FLOAT16] = survey_halves,
               [IPU_FLOAT8_143] = survey_143,
               [IPU_FLOAT8_152] = survey_152},
};
