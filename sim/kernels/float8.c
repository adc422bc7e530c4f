/* Float8 scales on a tile, and float8 arrays on the host, which use the tiles' own loops. */
#include "base/arithmetic.h"
#include "sim/kernels/kernels.h"
#include "sim/kernels/loops.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    LIMIT = IPU_FLOAT8_SCALE_LIMIT,
    BLOCK_ELEMS = 1024,
    LOWEST_EXPONENT = FLT_MIN_EXP - FLT_MANT_DIG, /* of a float32 */
    EXPONENT_COUNT = FLT_MAX_EXP - LOWEST_EXPONENT
};

static ipu_status *check_scale(int log2_scale) {
    if (log2_scale >= -LIMIT && log2_scale < LIMIT)
        return NULL;
    return ipu_error(IPU_INVALID, "Log2 scale is not in the range [%d, %d). It is %d", -LIMIT, LIMIT,
                     log2_scale);
}

static ipu_status *run_wrapping(const ipu_vertex *vertex) {
    uint32_t bits;
    memcpy(&bits, vertex->data[0], sizeof bits);
    float factor = ldexpf(1, (int)((bits + LIMIT) % (2 * LIMIT)) - LIMIT);
    memcpy(vertex->data[1], &factor, sizeof factor);
    return NULL;
}

static ipu_status *run_checked(const ipu_vertex *vertex) {
    IPU_TRY(check_scale((int)ipu_element_load(IPU_INT32, vertex->data[0], 0)));
    return run_wrapping(vertex);
}

ipu_kernel ipu_float8_factor_kernel(bool checks_range) {
    return (ipu_kernel){.kind = "float8 scale", .run = checks_range ? run_checked : run_wrapping};
}

/* An inexact result is made odd, so that rounding it again gives what rounding `x` once would. */
static float narrow_to_odd(double x) {
    float nearest = isfinite(x) ? (float)fmin(fmax(x, -FLT_MAX), FLT_MAX) : (float)x;
    if (!isfinite(x) || nearest == x)
        return nearest;
    uint32_t bits;
    memcpy(&bits, &nearest, sizeof bits);
    bits = (bits - (fabsf(nearest) > fabs(x))) | 1;
    memcpy(&nearest, &bits, sizeof bits);
    return nearest;
}

static void load_block(ipu_dtype from, const void *source, size_t first, int64_t count, float *block) {
    const void *items = (const char *)source + first * ipu_dtype_bytes(from);
    if (from == IPU_FLOAT64) {
        for (int64_t i = 0; i < count; i++)
            block[i] = narrow_to_odd(((const double *)items)[i]);
        return;
    }
    const ipu_loops *loops = ipu_best_loops();
    loops->convert->load[from](block, items, NULL, NULL, count, 0);
    if (ipu_dtype_is_float8(from))
        loops->number->float8[from].decode(block, block, NULL, NULL, count, 0);
}

static void store_block(ipu_dtype to, void *dest, size_t first, int64_t count, float *block,
                        bool nan_on_overflow) {
    void *items = (char *)dest + first * ipu_dtype_bytes(to);
    if (to == IPU_FLOAT64) {
        for (int64_t i = 0; i < count; i++)
            ((double *)items)[i] = block[i];
        return;
    }
    const ipu_loops *loops = ipu_best_loops();
    if (ipu_dtype_is_float8(to))
        loops->number->float8[to].encode[nan_on_overflow](block, block, NULL, NULL, count, 0);
    else if (to == IPU_FLOAT16 && nan_on_overflow)
        loops->number->overflow_to_nan(block, block, NULL, NULL, count, 0);
    loops->convert->store[to](items, block, NULL, NULL, count, 0);
}

static int64_t block_elems(size_t first, size_t count) {
    return count - first < BLOCK_ELEMS ? (int64_t)(count - first) : BLOCK_ELEMS;
}

static ipu_status *cannot_convert(ipu_dtype from, ipu_dtype to) {
    return ipu_error(IPU_INVALID, "cannot convert %s to %s: one must be a float type, and the other float8",
                     ipu_dtype_short_name(from), ipu_dtype_short_name(to));
}

ipu_status *ipu_float8_convert(ipu_dtype from, const void *source, ipu_dtype to, void *dest, size_t count,
                               int log2_scale, bool nan_on_overflow) {
    if (!(ipu_dtype_is_float(from) && ipu_dtype_is_float8(to)) &&
        !(ipu_dtype_is_float8(from) && ipu_dtype_is_float(to)))
        return cannot_convert(from, to);
    if (count && (!source || !dest))
        return ipu_error(IPU_INVALID, "an array is NULL");
    IPU_TRY(check_scale(log2_scale));
    const ipu_loops *loops = ipu_best_loops();
    const float factor = ldexpf(1, log2_scale);
    float given[BLOCK_ELEMS], scaled[BLOCK_ELEMS];
    for (size_t first = 0; first < count; first += BLOCK_ELEMS) {
        int64_t elems = block_elems(first, count);
        load_block(from, source, first, elems, given);
        loops->elementwise->by_opcode[IPU_MUL][IPU_WORD_FLOAT](scaled, given, &factor, NULL, elems, 2);
        loops->number->keep_finite(scaled, scaled, given, given, elems, 0);
        store_block(to, dest, first, elems, scaled, nan_on_overflow);
    }
    return NULL;
}

/* Counts each element as the power of two at or below it. */
static void sum_energies(ipu_dtype from, const void *source, size_t count, double *out_energies) {
    float block[BLOCK_ELEMS];
    for (size_t first = 0; first < count; first += BLOCK_ELEMS) {
        int64_t elems = block_elems(first, count);
        load_block(from, source, first, elems, block);
        for (int64_t i = 0; i < elems; i++)
            if (block[i] != 0 && isfinite(block[i]))
                out_energies[ilogbf(block[i]) - LOWEST_EXPONENT]++;
    }
    for (int bin = 0; bin < EXPONENT_COUNT; bin++)
        out_energies[bin] = ldexp(out_energies[bin], 2 * (bin + LOWEST_EXPONENT));
}

static double energy_between(const double *energies, int lowest, int highest) {
    double sum = 0;
    for (int exponent = lowest; exponent <= highest; exponent++)
        sum += energies[exponent - LOWEST_EXPONENT];
    return sum;
}

/* What no scale could bring into range is left out, so that it cannot hide the rest. */
static double avoidable_loss(const double *energies, ipu_float8_format f, int log2_scale) {
    return energy_between(energies, f.lowest_exponent - (LIMIT - 1), f.lowest_exponent - log2_scale - 1) +
           energy_between(energies, f.highest_exponent - log2_scale + 1, f.highest_exponent + LIMIT - 1);
}

ipu_status *ipu_float8_find_scale(ipu_dtype from, const void *source, ipu_dtype to, size_t count,
                                  int *out_log2_scale, double *out_error) {
    if (!ipu_dtype_is_float(from) || !ipu_dtype_is_float8(to))
        return cannot_convert(from, to);
    if (count && !source)
        return ipu_error(IPU_INVALID, "the array is NULL");
    const ipu_float8_format f = ipu_float8_format_of(to);
    double energies[EXPONENT_COUNT] = {0}, least = INFINITY;
    sum_energies(from, source, count, energies);
    int best[2 * LIMIT] = {0}, ties = 0;
    for (int scale = LIMIT - 1; scale > -LIMIT; scale--) {
        double loss = avoidable_loss(energies, f, scale);
        ties = loss < least ? 0 : ties;
        least = fmin(least, loss);
        if (loss == least)
            best[ties++] = scale;
    }
    *out_log2_scale = best[ties / 2];
    int lowest = f.lowest_exponent - *out_log2_scale, highest = f.highest_exponent - *out_log2_scale;
    double lost = energy_between(energies, LOWEST_EXPONENT, lowest - 1) +
                  energy_between(energies, highest + 1, FLT_MAX_EXP - 1);
    double rounding = ldexp(energy_between(energies, lowest, highest), -2 * f.fraction_bits) / 12;
    *out_error = count ? (lost + rounding) / (double)count : 0;
    return NULL;
}
