/* Fourier transforms, as products with tables that are made at import, and the windows that go with them. */
#include "base/arithmetic.h"
#include "engine/onnx/convert.h"

#include <inttypes.h>
#include <math.h>

enum {
    MOST_TABLE_ELEMENTS = 1 << 26
};

static const double full_turn = 6.283185307179586;

/* Zeroed. NULL on failure. */
static float *new_table(const ipu_onnx_node *n, int64_t rows, int64_t columns) {
    if (rows < 0 || columns < 0)
        return ipu_onnx_invalid(n, "a length cannot be negative");
    if ((double)rows * (double)columns > MOST_TABLE_ELEMENTS)
        return ipu_onnx_unsupported(
            n, "it needs a table of %" PRId64 " by %" PRId64 ", and the limit is %d elements", rows, columns,
            MOST_TABLE_ELEMENTS);
    return ipu_onnx_failed(n) ? NULL : ipu_onnx_alloc(n, (size_t)(rows * columns), sizeof(float));
}

static int64_t read_count(const ipu_onnx_node *n, const char *name, size_t input, int64_t otherwise) {
    int64_t count;
    ipu_onnx_fill_ints(n, name, input, 1, otherwise, &count);
    return count;
}

/* Exactly 0 at a quarter turn, so that what must cancel does. */
static double cosine_of_turn(int64_t part, int64_t whole) {
    part = (part % whole + whole) % whole;
    return sin(full_turn * (double)(whole - 4 * ipu_min64(part, whole - part)) / (double)(4 * whole));
}

typedef struct transform {
    int64_t length;
    bool is_inverse, is_one_sided;
} transform;

/* What part `from` of input `i` adds to part `to` of output `k`. Parts are real and imaginary. */
static double coefficient(const transform *t, int64_t i, int from, int64_t k, int to) {
    int64_t quarters = (int64_t)from - to; /* multiplying by the imaginary unit turns by one */
    double value = cosine_of_turn(4 * (i * k % t->length) * (t->is_inverse ? 1 : -1) + quarters * t->length,
                                  4 * t->length);
    bool stands_for_two = t->is_one_sided && i > 0 && 2 * i != t->length;
    return t->is_inverse ? value * (1 + stands_for_two) / (double)t->length : value;
}

/* Along the last axis but one. The last has a real part, and perhaps an imaginary one. */
static ipu_value *fourier(const ipu_onnx_node *n, ipu_value *x, transform t) {
    ipu_graph *g = n->g;
    if (!x)
        return NULL;
    int axis = x->type.rank - 2;
    int64_t parts = x->type.dims[axis + 1];
    if (t.length < 1 || parts < 1 || parts > 2 || (t.is_one_sided && parts != 1 + t.is_inverse))
        return ipu_onnx_invalid(
            n, "it needs a positive length, and a last axis of 1 or 2 that suits 'onesided'");
    int64_t bins = t.is_one_sided ? t.length / 2 + 1 : t.length;
    int64_t inputs = ipu_min64(x->type.dims[axis], t.is_inverse ? bins : t.length);
    int64_t outputs = t.is_inverse ? t.length : bins;
    int64_t result_parts = t.is_inverse && t.is_one_sided ? 1 : 2;
    int64_t columns = outputs * result_parts;
    float *table = new_table(n, inputs * parts, columns);
    if (!table)
        return NULL;
    for (int64_t row = 0; row < inputs * parts; row++)
        for (int64_t column = 0; column < columns; column++)
            table[row * columns + column] = (float)coefficient(
                &t, row / parts, (int)(row % parts), column / result_parts, (int)(column % result_parts));
    ipu_value *y = ipu_regroup(g, ipu_slice(g, x, axis, 0, inputs, 1), axis, 2, IPU_DIMS(inputs * parts));
    y = ipu_matmul(g, ipu_widen(g, y),
                   ipu_constant(g, IPU_FLOAT32, IPU_DIMS(inputs * parts, columns), table));
    return ipu_regroup(g, ipu_cast(g, y, x->type.dtype), axis, 1, IPU_DIMS(outputs, result_parts));
}

static ipu_value *convert_dft(ipu_onnx_node *n) {
    enum {
        AXIS_INPUT_OPSET = 20
    };
    const ipu_type *type = &n->in[0]->type;
    int64_t axis = n->opset < AXIS_INPUT_OPSET ? ipu_onnx_int(n, "axis", 1) : read_count(n, "axis", 2, -2);
    axis += axis < 0 ? type->rank : 0;
    if (axis < 0 || axis > type->rank - 2)
        return ipu_onnx_invalid(n, "its axis must come before the last of %s", ipu_type_label(type).chars);
    transform t = {.is_inverse = ipu_onnx_int(n, "inverse", 0),
                   .is_one_sided = ipu_onnx_int(n, "onesided", 0)};
    int64_t extent = type->dims[axis];
    t.length = read_count(n, "dft_length", 1, t.is_inverse && t.is_one_sided ? 2 * (extent - 1) : extent);
    ipu_value *y = fourier(n, ipu_move_axis(n->g, n->in[0], (int)axis, type->rank - 2), t);
    return ipu_move_axis(n->g, y, type->rank - 2, (int)axis);
}

static ipu_value *convert_stft(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    ipu_value *signal = n->in[0];
    ipu_value *window = n->in[2];
    if (signal->type.rank == 2)
        signal = ipu_regroup(g, signal, 2, 0, IPU_DIMS(1));
    else if (!ipu_onnx_expect_shape(n, 0, IPU_DIMS(-1, -1, -1)))
        return NULL;
    int64_t samples = n->in[0]->type.dims[1];
    int64_t step = read_count(n, "frame_step", 1, 1);
    int64_t length = read_count(n, "frame_length", 3, window ? window->type.dims[0] : samples);
    if (step < 1 || length < 1 || length > samples)
        return ipu_onnx_invalid(n, "frames need a positive step, and a length from 1 to %" PRId64, samples);
    ipu_value *starts = ipu_times(g, ipu_iota(g, (samples - length) / step + 1), (double)step);
    ipu_value *frames =
        ipu_gather(g, signal, ipu_add(g, ipu_along_axis(g, starts, 0, 2), ipu_iota(g, length)), 1);
    if (window && ipu_onnx_expect_shape(n, 2, 1, &length))
        frames = ipu_mul(g, frames, ipu_along_axis(g, window, 0, 2));
    return fourier(n, frames, (transform){length, .is_one_sided = ipu_onnx_int(n, "onesided", 1)});
}

static ipu_value *as_output(ipu_onnx_node *n, int rank, const int64_t *dims, const float *table) {
    n->outputs[0].dtype = ipu_onnx_dtype_attribute(n, "output_datatype", IPU_FLOAT32);
    return table ? ipu_cast(n->g, ipu_constant(n->g, IPU_FLOAT32, rank, dims, table),
                            ipu_dtype_narrowed(n->outputs[0].dtype))
                 : NULL;
}

static ipu_value *cosine_window(ipu_onnx_node *n, double mean, double first, double second) {
    int64_t size = read_count(n, "size", 0, 0);
    int64_t period = ipu_max64(size - !ipu_onnx_int(n, "periodic", 1), 1);
    float *table = new_table(n, size, 1);
    for (int64_t i = 0; table && i < size; i++)
        table[i] = (float)(mean - first * cosine_of_turn(i, period) + second * cosine_of_turn(2 * i, period));
    return as_output(n, 1, &size, table);
}

static ipu_value *convert_blackman(ipu_onnx_node *n) {
    return cosine_window(n, 0.42, 0.5, 0.08);
}

static ipu_value *convert_hamming(ipu_onnx_node *n) {
    enum {
        COEFFICIENTS_OPSET = 29
    };
    double usual = n->opset < COEFFICIENTS_OPSET ? 25.0 / 46 : 0.54;
    return cosine_window(n, ipu_onnx_real(n, "alpha", usual), ipu_onnx_real(n, "beta", 1 - usual), 0);
}

static ipu_value *convert_hann(ipu_onnx_node *n) {
    return cosine_window(n, 0.5, 0.5, 0);
}

/* A triangle for each band, with corners that are evenly spaced in the logarithm of 1 + hertz / 700. */
static ipu_value *convert_mel_weights(ipu_onnx_node *n) {
    const double knee_hertz = 700;
    int64_t bands = read_count(n, "num_mel_bins", 0, 0);
    int64_t length = read_count(n, "dft_length", 1, 0);
    double bins_per_hertz = (double)(length + 1) / (double)read_count(n, "sample_rate", 2, 1);
    double lowest = log1p(ipu_onnx_read_scalar(n, "lower_edge_hertz", 3, 0) / knee_hertz);
    double step = (log1p(ipu_onnx_read_scalar(n, "upper_edge_hertz", 4, 0) / knee_hertz) - lowest) /
                  (double)(bands + 2);
    int64_t bins = length / 2 + 1;
    float *table = new_table(n, bins, bands);
    for (int64_t band = 0; table && band < bands; band++) {
        double corners[3];
        for (int i = 0; i < 3; i++)
            corners[i] = floor(knee_hertz * expm1(lowest + step * (double)(band + i)) * bins_per_hertz);
        for (int64_t bin = 0; bin < bins; bin++) {
            double offset = (double)bin - corners[1];
            double foot = corners[offset < 0 ? 0 : 2] - corners[1];
            table[bin * bands + band] = offset == 0 ? 1 : foot == 0 ? 0 : (float)fmax(1 - offset / foot, 0);
        }
    }
    return as_output(n, IPU_DIMS(bins, bands), table);
}

#define WINDOW(op_type, convert, attributes)                                                                 \
    { op_type, convert, 1, 1, attributes, .static_inputs = IPU_ONNX_ALL_INPUTS }

const ipu_onnx_converter ipu_onnx_signals[] = {
    WINDOW("BlackmanWindow", convert_blackman, "output_datatype periodic"),
    WINDOW("HammingWindow", convert_hamming, "alpha beta output_datatype periodic"),
    WINDOW("HannWindow", convert_hann, "output_datatype periodic"),
    {"DFT", convert_dft, 1, 3, "axis inverse onesided", .static_inputs = ~IPU_ONNX_BIT(0)},
    {"MelWeightMatrix", convert_mel_weights, 5, 5, "output_datatype", .static_inputs = IPU_ONNX_ALL_INPUTS},
    {"STFT", convert_stft, 2, 4, "onesided", .static_inputs = IPU_ONNX_BIT(1) | IPU_ONNX_BIT(3)},
    {0},
};
