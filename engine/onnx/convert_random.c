/* Random numbers and dropout. */
#include "engine/onnx/convert.h"

#include <string.h>

static ipu_value *seed_of(const ipu_onnx_node *n) {
    const ipu_pb_attribute *given = ipu_onnx_find_attribute(n, "seed");
    if (!given)
        return ipu_onnx_next_seed(n);
    if (n->scope->importer->is_forward)
        return ipu_onnx_unsupported(
            n, "Optional seed attribute is not supported. Use session::setRandomSeed instead.");
    uint32_t bits = (uint32_t)given->i;
    if (given->type == IPU_ONNX_KIND(FLOAT))
        memcpy(&bits, &given->f, sizeof bits);
    return ipu_onnx_seed(n, bits);
}

static ipu_value *convert_sample(ipu_onnx_node *n) {
    const ipu_op *op = n->converter->op;
    bool is_like = n->converter->min_inputs > 0;
    ipu_dtype dtype = ipu_onnx_dtype_attribute(n, "dtype", is_like ? n->inputs[0].dtype : IPU_FLOAT32);
    if (!ipu_dtype_is_float(ipu_dtype_narrowed(dtype)))
        return ipu_onnx_invalid(n, "Unsupported data type requested: %s is not a float",
                                ipu_dtype_name(dtype));
    if (dtype == IPU_FLOAT64 && n->scope->importer->is_forward)
        return ipu_onnx_unsupported(
            n, "Unsupported data type requested. The data type DOUBLE is not supported in Poplar");
    if (!is_like && !ipu_onnx_find_attribute(n, "shape"))
        return ipu_onnx_invalid(n, "attribute 'shape' is missing");
    ipu_onnx_ints dims = is_like ? (ipu_onnx_ints){(size_t)n->in[0]->type.rank, n->in[0]->type.dims}
                                 : ipu_onnx_read_ints(n, "shape", IPU_ONNX_NO_INPUT);
    bool is_normal = op == &ipu_op_random_normal;
    const char *first = is_normal ? "mean" : "low";
    n->outputs[0].dtype = dtype;
    return ipu_emit(
        n->g, op, IPU_INPUTS(seed_of(n)),
        IPU_ATTRS(IPU_INTS("dims", dims.count, dims.count ? dims.items : (const int64_t[]){0}),
                  IPU_INT("to", ipu_dtype_narrowed(dtype)), IPU_REAL(first, ipu_onnx_real(n, first, 0)),
                  IPU_REAL(is_normal ? "std" : "high", ipu_onnx_real(n, is_normal ? "scale" : "high", 1))));
}

static ipu_value *uniform(const ipu_onnx_node *n, size_t rank, const int64_t *dims) {
    return ipu_emit(n->g, &ipu_op_random_uniform, IPU_INPUTS(seed_of(n)),
                    IPU_ATTRS(IPU_INTS("dims", rank, dims)));
}

static ipu_value *as_dtype(ipu_onnx_node *n, ipu_value *y, ipu_dtype usual) {
    n->outputs[0].dtype = ipu_onnx_dtype_attribute(n, "dtype", usual);
    return ipu_cast(n->g, y, ipu_dtype_narrowed(n->outputs[0].dtype));
}

static ipu_value *convert_bernoulli(ipu_onnx_node *n) {
    ipu_value *draws = uniform(n, (size_t)n->in[0]->type.rank, n->in[0]->type.dims);
    return as_dtype(n, ipu_binary(n->g, IPU_LESS, draws, ipu_widen(n->g, n->in[0])), n->inputs[0].dtype);
}

/* A sample is the number of classes whose running total of probability it has passed. */
static ipu_value *convert_multinomial(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    if (!ipu_onnx_expect_shape(n, 0, IPU_DIMS(-1, -1)))
        return NULL;
    const int64_t *dims = n->in[0]->type.dims;
    ipu_value *totals = ipu_emit(g, &ipu_op_softmax, IPU_INPUTS(ipu_widen(g, n->in[0])), IPU_NO_ATTRS);
    totals = ipu_emit(g, &ipu_op_cumsum, IPU_INPUTS(totals), IPU_NO_ATTRS);
    ipu_value *draws = ipu_mul(g, uniform(n, IPU_DIMS(dims[0], ipu_onnx_int(n, "sample_size", 1))),
                               ipu_slice(g, totals, 1, dims[1] - 1, 1, 1));
    ipu_value *classes =
        ipu_emit(g, &ipu_op_bucketize, IPU_INPUTS(draws, totals), IPU_ATTRS(IPU_INT("right", 1)));
    return as_dtype(n, ipu_with_scalar(g, IPU_MINIMUM, classes, (double)(dims[1] - 1)), IPU_INT32);
}

static double checked_ratio(const ipu_onnx_node *n, double ratio) {
    if (!(ratio >= 0 && ratio < 1))
        ipu_onnx_invalid(n, "ratio value %g is not valid. Please use a value in the interval [0,1)", ratio);
    return ratio;
}

/* Before opset 12 the session decides, and in one for inference nothing is dropped. */
static double dropped_share(const ipu_onnx_node *n) {
    enum {
        RATIO_INPUT_OPSET = 12
    };
    if (n->opset >= RATIO_INPUT_OPSET)
        return ipu_onnx_read_scalar(n, "training_mode", 2, 0) != 0
                   ? checked_ratio(n, ipu_onnx_read_scalar(n, "ratio", 1, 0.5))
                   : 0;
    if (!n->scope->importer->is_forward)
        return 0;
    double ratio = checked_ratio(n, ipu_onnx_real(n, "ratio", 0.5));
    return ipu_onnx_is_training(n) ? ratio : 0;
}

static ipu_value *convert_dropout(ipu_onnx_node *n) {
    enum {
        BOOL_MASK_OPSET = 10
    };
    ipu_graph *g = n->g;
    const ipu_attr ratio = IPU_REAL("ratio", dropped_share(n));
    ipu_value *seed = ratio.real > 0 ? seed_of(n) : NULL;
    if (ipu_onnx_wants(n, 1)) {
        ipu_type type = n->in[0]->type;
        ipu_dtype dtype =
            n->opset >= BOOL_MASK_OPSET || n->scope->importer->is_forward ? IPU_BOOL : type.dtype;
        type.dtype = seed ? IPU_FLOAT32 : dtype;
        ipu_value *mask = ipu_filled(g, &type, 1);
        if (seed)
            mask = ipu_cast(g, ipu_emit(g, &ipu_op_dropout, IPU_INPUTS(mask, seed), 1, &ratio), IPU_BOOL);
        n->outputs[1].value = ipu_cast(g, mask, dtype);
    }
    return seed ? ipu_emit(g, &ipu_op_dropout, IPU_INPUTS(n->in[0], seed), 1, &ratio) : n->in[0];
}

static ipu_value *convert_shaped_dropout(ipu_onnx_node *n) {
    const ipu_type *type = &n->in[0]->type;
    double ratio = checked_ratio(n, ipu_onnx_real(n, "ratio", 0.5));
    ipu_onnx_ints dims = ipu_onnx_read_ints(n, "shape", IPU_ONNX_NO_INPUT);
    bool suits = dims.count <= (size_t)type->rank;
    for (size_t a = 0; suits && a < dims.count; a++)
        suits = dims.items[a] == 1 || dims.items[a] == type->dims[(size_t)type->rank - dims.count + a];
    if (!suits)
        return ipu_onnx_refuse_verbatim(n, ipu_error(IPU_INVALID,
                                                     "ShapedDropout: incompatible input tensor and dropout "
                                                     "shape. The mask of %s does not broadcast to %s",
                                                     ipu_origin_label(n->g->module->site.origin).chars,
                                                     ipu_type_label(type).chars));
    if (!ipu_onnx_is_training(n) || ratio == 0)
        return n->in[0];
    return ipu_emit(n->g, &ipu_op_dropout, IPU_INPUTS(n->in[0], ipu_onnx_next_seed(n)),
                    IPU_ATTRS(IPU_REAL("ratio", ratio),
                              IPU_INTS("dims", dims.count, dims.count ? dims.items : (const int64_t[]){0})));
}

#define NORMAL "dtype mean scale seed"
#define UNIFORM "dtype high low seed"

const ipu_onnx_converter ipu_onnx_random[] = {
    {"Bernoulli", convert_bernoulli, 1, 1, .attributes = "dtype seed"},
    {"Multinomial", convert_multinomial, 1, 1, .attributes = "dtype sample_size seed"},
    {"Dropout", convert_dropout, 1, 3, "is_test ratio seed",
     .static_inputs = IPU_ONNX_BIT(1) | IPU_ONNX_BIT(2)},
    {"RandomNormal", convert_sample, 0, 0, NORMAL " shape", .op = &ipu_op_random_normal},
    {"RandomNormalLike", convert_sample, 1, 1, NORMAL, .op = &ipu_op_random_normal,
     .type_inputs = IPU_ONNX_BIT(0)},
    {"RandomUniform", convert_sample, 0, 0, UNIFORM " shape", .op = &ipu_op_random_uniform},
    {"RandomUniformLike", convert_sample, 1, 1, UNIFORM, .op = &ipu_op_random_uniform,
     .type_inputs = IPU_ONNX_BIT(0)},
    {IPU_GRAPHCORE("ShapedDropout"), convert_shaped_dropout, 1, 1, .attributes = "ratio shape"},
    {0},
};
