/* One loop for each opcode and kind of word. */
#include "sim/kernels/simd/apply.h"
#include "sim/kernels/simd/functions.h"

/* As LOOP, for what has no vector form: the formula is in single elements a and b. */
#define SCALAR_LOOP(name, arity, type, formula)                                                              \
    static void name(void *out, const void *x, const void *y, const void *z, int64_t count,                  \
                     unsigned scalars) {                                                                     \
        (void)z;                                                                                             \
        for (int64_t i = 0; i < count; i++) {                                                                \
            const type a = ((const type *)x)[scalars & 1 ? 0 : i];                                           \
            __attribute__((unused)) const type b = (arity) > 1 ? ((const type *)y)[scalars & 2 ? 0 : i] : 0; \
            ((type *)out)[i] = (type)(formula);                                                              \
        }                                                                                                    \
    }

static uint32_t unsigned_power(uint32_t base, uint32_t exponent) {
    uint32_t result = 1;
    for (; exponent; exponent /= 2, base *= base)
        if (exponent % 2)
            result *= base;
    return result;
}

static int32_t signed_power(int32_t base, int32_t exponent) {
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    return (int32_t)unsigned_power((uint32_t)base, (uint32_t)exponent);
}

static inline words truncate_to_signed(floats x) {
    words inside = (words) __builtin_convertvector(choose(magnitude(x) < 0x1p31F, x, splat(0)), ints);
    return inside | ((words)(x >= 0x1p31F) & ~SIGN_BIT) | ((words)(x <= -0x1p31F) & SIGN_BIT);
}

static inline words truncate_to_unsigned(floats x) {
    return __builtin_convertvector(choose((x > 0) & (x < 0x1p32F), x, splat(0)), words) |
           (words)(x >= 0x1p32F);
}

LOOP(float_neg, 1, floats, -a)
LOOP(float_abs, 1, floats, magnitude(a))
LOOP(float_sign, 1, floats, choose(magnitude(a) > 0, with_sign_of(splat(1), a), magnitude(a)))
LOOP(float_floor, 1, floats, round_down(a))
LOOP(float_ceil, 1, floats, -round_down(-a))
LOOP(float_round, 1, floats, round_to_even(a))
LOOP(float_sqrt, 1, floats, square_root(a))
LOOP(float_exp, 1, floats, vector_exp(a))
LOOP(float_expm1, 1, floats, vector_expm1(a))
LOOP(float_log, 1, floats, vector_log(a))
LOOP(float_log1p, 1, floats, vector_log1p(a))
LOOP(float_tanh, 1, floats, vector_tanh(a))
LOOP(float_sigmoid, 1, floats, vector_sigmoid(a))
LOOP(float_erf, 1, floats, vector_erf(a))
SCALAR_LOOP(float_sin, 1, float, sinf(a))
SCALAR_LOOP(float_cos, 1, float, cosf(a))
SCALAR_LOOP(float_tan, 1, float, tanf(a))
SCALAR_LOOP(float_asin, 1, float, asinf(a))
SCALAR_LOOP(float_acos, 1, float, acosf(a))
SCALAR_LOOP(float_atan, 1, float, atanf(a))
LOOP(float_add, 2, floats, a + b)
LOOP(float_sub, 2, floats, a - b)
LOOP(float_mul, 2, floats, (a * b))
LOOP(float_div, 2, floats, a / b)
SCALAR_LOOP(float_fmod, 2, float, fmodf(a, b))
SCALAR_LOOP(float_pow, 2, float, powf(a, b))
LOOP(float_maximum, 2, floats, maximum(a, b))
LOOP(float_minimum, 2, floats, minimum(a, b))
LOOP(float_equal, 2, floats, (a == b) & 1)
LOOP(float_less, 2, floats, (a < b) & 1)
LOOP(float_less_equal, 2, floats, (a <= b) & 1)
LOOP(float_nonzero, 1, floats, (a != 0) & 1)
LOOP(float_to_signed, 1, floats, truncate_to_signed(a))
LOOP(float_to_unsigned, 1, floats, truncate_to_unsigned(a))

LOOP(word_neg, 1, words, -a)
LOOP(word_add, 2, words, a + b)
LOOP(word_sub, 2, words, a - b)
LOOP(word_mul, 2, words, (a * b))
LOOP(word_not, 1, words, ~a)
LOOP(word_and, 2, words, (a & b))
LOOP(word_or, 2, words, a | b)
LOOP(word_xor, 2, words, a ^ b)
LOOP(word_shift_left, 2, words, (a << (b & 31)) & (words)(b < 32))
LOOP(word_equal, 2, words, (a == b) & 1)
LOOP(word_nonzero, 1, words, (a != 0) & 1)
LOOP(word_where, 3, words, choose_words(a != 0, b, c))

LOOP(signed_abs, 1, ints, choose_words(a < 0, -(words)a, (words)a))
LOOP(signed_sign, 1, ints, (a < 0) - (a > 0))
SCALAR_LOOP(signed_div, 2, int32_t, b ? (int64_t)a / b : 0)
SCALAR_LOOP(signed_fmod, 2, int32_t, b ? (int64_t)a % b : 0)
SCALAR_LOOP(signed_pow, 2, int32_t, signed_power(a, b))
LOOP(signed_maximum, 2, ints, choose_words(a > b, (words)a, (words)b))
LOOP(signed_minimum, 2, ints, choose_words(a < b, (words)a, (words)b))
LOOP(signed_shift_right, 2, ints, a >> ((b | ((words)b > 31)) & 31))
LOOP(signed_less, 2, ints, (a < b) & 1)
LOOP(signed_less_equal, 2, ints, (a <= b) & 1)
LOOP(signed_to_float, 1, ints, __builtin_convertvector(a, floats))

LOOP(unsigned_abs, 1, words, a)
SCALAR_LOOP(unsigned_div, 2, uint32_t, b ? a / b : 0)
SCALAR_LOOP(unsigned_fmod, 2, uint32_t, b ? a % b : 0)
SCALAR_LOOP(unsigned_pow, 2, uint32_t, unsigned_power(a, b))
LOOP(unsigned_maximum, 2, words, choose_words(a > b, a, b))
LOOP(unsigned_minimum, 2, words, choose_words(a < b, a, b))
LOOP(unsigned_shift_right, 2, words, (a >> (b & 31)) & (words)(b < 32))
LOOP(unsigned_less, 2, words, (a < b) & 1)
LOOP(unsigned_less_equal, 2, words, (a <= b) & 1)
LOOP(unsigned_to_float, 1, words, __builtin_convertvector(a, floats))

LOOP(round_to_half, 1, floats, widen_halves(narrow_to_halves(a)))
LOOP(wrap_int8, 1, words, (ints)(a << 24) >> 24)
LOOP(wrap_uint8, 1, words, (a & 0xFF))
LOOP(wrap_int16, 1, words, (ints)(a << 16) >> 16)
LOOP(wrap_uint16, 1, words, (a & 0xFFFF))

const ipu_elementwise_loops VERSIONED(ipu_elementwise) = {
    .by_opcode =
        {
            [IPU_NEG] = {float_neg, word_neg, word_neg},
            [IPU_ABS] = {float_abs, signed_abs, unsigned_abs},
            [IPU_SIGN] = {float_sign, signed_sign, word_nonzero},
            [IPU_FLOOR] = {float_floor},
            [IPU_CEIL] = {float_ceil},
            [IPU_ROUND] = {float_round},
            [IPU_SQRT] = {float_sqrt},
            [IPU_EXP] = {float_exp},
            [IPU_EXPM1] = {float_expm1},
            [IPU_LOG] = {float_log},
            [IPU_LOG1P] = {float_log1p},
            [IPU_TANH] = {float_tanh},
            [IPU_SIGMOID] = {float_sigmoid},
            [IPU_ERF] = {float_erf},
            [IPU_SIN] = {float_sin},
            [IPU_COS] = {float_cos},
            [IPU_TAN] = {float_tan},
            [IPU_ASIN] = {float_asin},
            [IPU_ACOS] = {float_acos},
            [IPU_ATAN] = {float_atan},
            [IPU_ADD] = {float_add, word_add, word_add},
            [IPU_SUB] = {float_sub, word_sub, word_sub},
            [IPU_MUL] = {float_mul, word_mul, word_mul},
            [IPU_DIV] = {float_div, signed_div, unsigned_div},
            [IPU_FMOD] = {float_fmod, signed_fmod, unsigned_fmod},
            [IPU_POW] = {float_pow, signed_pow, unsigned_pow},
            [IPU_MAXIMUM] = {float_maximum, signed_maximum, unsigned_maximum},
            [IPU_MINIMUM] = {float_minimum, signed_minimum, unsigned_minimum},
            [IPU_NOT] = {NULL, word_not, word_not},
            [IPU_AND] = {NULL, word_and, word_and},
            [IPU_OR] = {NULL, word_or, word_or},
            [IPU_XOR] = {NULL, word_xor, word_xor},
            [IPU_SHIFT_LEFT] = {NULL, word_shift_left, word_shift_left},
            [IPU_SHIFT_RIGHT] = {NULL, signed_shift_right, unsigned_shift_right},
            [IPU_EQUAL] = {float_equal, word_equal, word_equal},
            [IPU_LESS] = {float_less, signed_less, unsigned_less},
            [IPU_LESS_EQUAL] = {float_less_equal, signed_less_equal, unsigned_less_equal},
            [IPU_WHERE] = {word_where, word_where, word_where},
        },
    .to_float = {NULL, signed_to_float, unsigned_to_float},
    .from_float = {NULL, float_to_signed, float_to_unsigned},
    .is_nonzero = {float_nonzero, word_nonzero, word_nonzero},
    .confine =
        {
            [IPU_FLOAT16] = round_to_half,
            [IPU_BOOL] = word_nonzero,
            [IPU_INT8] = wrap_int8,
            [IPU_UINT8] = wrap_uint8,
            [IPU_INT16] = wrap_int16,
            [IPU_UINT16] = wrap_uint16,
        },
};
