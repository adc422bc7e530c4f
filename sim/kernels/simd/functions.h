/* The elementary functions that networks use most, within 3 ulp. The polynomials are minimax fits, with the
 * highest power first. */
#ifndef IPU_SIM_KERNELS_SIMD_FUNCTIONS_H
#define IPU_SIM_KERNELS_SIMD_FUNCTIONS_H

#include "base/arithmetic.h"
#include "sim/kernels/simd/vector.h"

/* ln 2 in two parts. The first is short enough that its product with an exponent is exact. */
#define LN2_HIGH 0x1.62e4p-1F
#define LN2_LOW 0x1.7f7d1cp-20F

enum {
    FRACTION_BITS = 23,
    EXPONENT_BIAS = 127
};

static inline floats polynomial(floats x, const float *coefficients, size_t count) {
    floats sum = splat(coefficients[0]);
#pragma GCC unroll 8
    for (size_t i = 1; i < count; i++)
        sum = multiply_add(sum, x, splat(coefficients[i]));
    return sum;
}

static inline floats round_to_even(floats x) {
    floats size = magnitude(x);
    return choose(size < 0x1p23F, with_sign_of((size + 0x1p23F) - 0x1p23F, x), x);
}

static inline floats round_down(floats x) {
    floats nearest = round_to_even(x);
    return choose(nearest > x, nearest - 1, nearest);
}

static inline floats power_of_two(words exponent) {
    return (floats)((exponent + EXPONENT_BIAS) << FRACTION_BITS);
}

/* Returns p and n such that exp(x) = (1 + p) * 2^n, with p between -0.3 and 0.42. */
static inline floats split_exp(floats x, words *out_exponent) {
    static const float series[] = {0.00138824701F, 0.00836678781F, 0.0416672081F, 0.16666542F, 0.49999997F};
    const floats rounder = splat(0x1.8p23F); /* adding it leaves an integer in the low bits */
    floats shifted = multiply_add(x, splat((float)M_LOG2E), rounder), n = shifted - rounder;
    floats r = multiply_add(n, splat(-LN2_LOW), multiply_add(n, splat(-LN2_HIGH), x));
    *out_exponent = (words)shifted - (words)rounder;
    return multiply_add(r * r, polynomial(r, series, IPU_COUNT(series)), r);
}

static inline floats vector_exp(floats x) {
    /* Masked attention scores vanish in bulk, and some processors underflow very slowly. */
    ints vanishes = x < -104.0F;
    words n;
    floats p = split_exp(choose(vanishes, splat(0), at_most(x, splat(89))), &n);
    words half = (words)((ints)n >> 1); /* 2^n itself may be out of range */
    return choose(vanishes, splat(0), (p + 1) * power_of_two(half) * power_of_two(n - half));
}

/* For x between -80 and 88. */
static inline floats moderate_expm1(floats x) {
    words n;
    floats p = split_exp(x, &n), scale = power_of_two(n);
    return multiply_add(scale, p, scale - 1);
}

static inline floats vector_expm1(floats x) {
    floats result =
        choose(x > 80.0F, vector_exp(x), moderate_expm1(at_most(at_least(x, splat(-80)), splat(80))));
    return choose(x == 0, x, result);
}

static inline floats vector_tanh(floats x) {
    floats grown = moderate_expm1(2 * at_most(magnitude(x), splat(10)));
    return with_sign_of(grown / (grown + 2), x);
}

static inline floats vector_sigmoid(floats x) {
    floats decay = vector_exp(-magnitude(x));
    return choose(x < 0, decay, splat(1)) / (1 + decay);
}

static inline floats vector_erf(floats x) {
    /* erf(x) / x - 1 in x^2 up to 1, and ln erfc(x) in x - 1 from there to 4. */
    static const float near[] = {7.85386073e-05F, -0.000801019371F, 0.00518832775F, -0.0268538129F,
                                 0.112835854F,    -0.37612626F,     0.128379166F};
    static const float far[] = {0.00018557407F, -0.0018261635F, 0.00989089254F, -0.0415006876F,
                                -0.84311831F,   -2.6389668F,    -1.84960556F};
    floats size = at_most(magnitude(x), splat(4));
    floats small = multiply_add(size, polynomial(size * size, near, IPU_COUNT(near)), size);
    words n;
    floats p = split_exp(polynomial(size - 1, far, IPU_COUNT(far)), &n);
    floats large = multiply_add(-1 - p, power_of_two(n), splat(1));
    return with_sign_of(choose(size > 1, large, small), x);
}

static inline floats vector_log(floats x) {
    /* (ln(1 + f) - f + f^2 / 2) / f^3, for 1 + f between sqrt(1/2) and sqrt(2). */
    static const float series[] = {-0.0763631761F, 0.127636582F, -0.131605014F, 0.14201504F,
                                   -0.166233003F,  0.200012356F, -0.250008225F, 0.333333313F};
    ints is_subnormal = x < 0x1p-126F;
    words bits = (words)choose(is_subnormal, x * 0x1p23F, x);
    ints exponent = (ints)(bits - (words)splat((float)M_SQRT1_2)) >> FRACTION_BITS;
    floats f = (floats)(bits - ((words)exponent << FRACTION_BITS)) - 1;
    floats n = __builtin_convertvector(exponent - (is_subnormal & FRACTION_BITS), floats);
    floats curve = multiply_add(f, polynomial(f, series, IPU_COUNT(series)), splat(-0.5F));
    floats result = multiply_add(n, splat(LN2_HIGH), f + multiply_add(f * f, curve, n * LN2_LOW));
    result = choose(x < INFINITY, result, x);
    return choose(x <= 0, choose(x == 0, splat(-INFINITY), splat(NAN)), result);
}

static inline floats vector_log1p(floats x) {
    floats sum = 1 + x, lost = x - (sum - 1);
    floats correction = choose((sum > 0) & (sum < 0x1p24F), lost / sum, splat(0));
    return choose(x == 0, x, vector_log(sum) + correction);
}

#endif
