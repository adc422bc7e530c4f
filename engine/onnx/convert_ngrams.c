/* Counting n-grams of integers. */
#include "base/arithmetic.h"
#include "engine/onnx/convert.h"

enum {
    TERM_FREQUENCY,
    INVERSE_DOCUMENT_FREQUENCY
};

enum {
    MOST_POSITIONS = 1 << 24 /* each distance between a gram's items has a table of them */
};

/* How often each of `grams` [count, length] occurs in each of `rows`, with up to `most_skipped` items between
 * its own. The result is float32 [rows, count]. */
static ipu_value *count_grams(ipu_graph *g, ipu_value *rows, ipu_value *grams, int64_t most_skipped) {
    int64_t length = grams->type.dims[1];
    int64_t items = rows->type.dims[1];
    ipu_value *counts =
        ipu_filled(g, &(ipu_type){IPU_FLOAT32, 2, {rows->type.dims[0], grams->type.dims[0]}}, 0);
    int64_t steps = length > 1
                        ? ipu_min64(ipu_count_sum(ipu_max64(most_skipped, -1), 1), (items - 1) / (length - 1))
                        : items > 0;
    if (steps > 1 && ipu_count_product(steps, items) > MOST_POSITIONS)
        return ipu_module_fail(g->module,
                               ipu_error(IPU_UNSUPPORTED,
                                         "'max_skip_count' times a row's length is over the limit of %d",
                                         MOST_POSITIONS));
    for (int64_t step = 1; counts && step <= steps; step++) {
        ipu_value *starts = ipu_along_axis(g, ipu_iota(g, items - (length - 1) * step), 0, 3);
        ipu_value *places = ipu_add(g, starts, ipu_times(g, ipu_iota(g, length), (double)step));
        ipu_value *matches =
            ipu_cast(g, ipu_binary(g, IPU_EQUAL, ipu_gather(g, rows, places, 1), grams), IPU_FLOAT32);
        matches = ipu_reduce(g, IPU_REDUCE_MIN, matches, 1U << 3, 1);
        counts = ipu_add(g, counts,
                         ipu_emit(g, &ipu_op_reduce_sum, IPU_INPUTS(matches),
                                  IPU_ATTRS(IPU_INTS("axes", 2, ((int64_t[]){1, 3})))));
    }
    return counts;
}

static ipu_value *int32_constant(const ipu_onnx_node *n, const int64_t *items, int64_t rows,
                                 int64_t columns) {
    int32_t *narrow = ipu_onnx_alloc(n, (size_t)(rows * columns), sizeof *narrow);
    for (int64_t i = 0; narrow && i < rows * columns; i++)
        narrow[i] = (int32_t)items[i];
    return narrow ? ipu_constant(n->g, IPU_INT32, IPU_DIMS(rows, columns), narrow) : NULL;
}

static ipu_value *weigh(const ipu_onnx_node *n, ipu_value *counts, int64_t width) {
    int mode = ipu_onnx_choice(n, "mode", "TF IDF TFIDF");
    ipu_onnx_reals weights = ipu_onnx_read_reals(n, "weights", IPU_ONNX_NO_INPUT);
    if (mode == INVERSE_DOCUMENT_FREQUENCY)
        counts = ipu_with_scalar(n->g, IPU_MINIMUM, counts, 1);
    if (mode == TERM_FREQUENCY || !weights.count)
        return counts;
    if ((int64_t)weights.count < width)
        return ipu_onnx_invalid(n, "'weights' needs a value for each output");
    float *narrow = ipu_onnx_alloc(n, (size_t)width, sizeof *narrow);
    for (int64_t i = 0; narrow && i < width; i++)
        narrow[i] = (float)weights.items[i];
    return narrow ? ipu_mul(n->g, counts, ipu_constant(n->g, IPU_FLOAT32, 1, &width, narrow)) : NULL;
}

static ipu_value *convert_tf_idf(ipu_onnx_node *n) {
    ipu_graph *g = n->g;
    const ipu_type *type = &n->in[0]->type;
    ipu_onnx_ints pool = ipu_onnx_read_ints(n, "pool_int64s", IPU_ONNX_NO_INPUT);
    ipu_onnx_ints starts = ipu_onnx_read_ints(n, "ngram_counts", IPU_ONNX_NO_INPUT);
    ipu_onnx_ints columns = ipu_onnx_read_ints(n, "ngram_indexes", IPU_ONNX_NO_INPUT);
    int64_t shortest = ipu_onnx_required_int(n, "min_gram_length");
    int64_t longest = ipu_onnx_required_int(n, "max_gram_length");
    int64_t most_skipped = ipu_onnx_required_int(n, "max_skip_count");
    if (type->rank < 1 || type->rank > 2 || type->dtype != IPU_INT32)
        return ipu_onnx_invalid(n, "its input is %s, but must be one or more rows of integers",
                                ipu_type_label(type).chars);
    int64_t width = 0;
    for (size_t i = 0; i < columns.count; i++)
        width = ipu_max64(width, ipu_count_sum(ipu_max64(columns.items[i], -1), 1));
    int64_t row_count = type->rank == 2 ? type->dims[0] : 1;
    ipu_value *rows = ipu_reshape(g, n->in[0], IPU_DIMS(row_count, type->dims[type->rank - 1]));
    ipu_value *counts = ipu_filled(g, &(ipu_type){IPU_FLOAT32, 2, {row_count, width}}, 0);
    int64_t earlier = 0;
    for (int64_t length = 1; rows && length <= (int64_t)starts.count; length++) {
        int64_t start = starts.items[length - 1];
        int64_t end = length < (int64_t)starts.count ? starts.items[length] : (int64_t)pool.count;
        int64_t count = start >= 0 && end >= start ? (end - start) / length : 0;
        if (start < 0 || end < start || end > (int64_t)pool.count || (end - start) % length ||
            earlier + count > (int64_t)columns.count)
            return ipu_onnx_invalid(n, "'ngram_counts' and 'ngram_indexes' do not suit 'pool_int64s'");
        ipu_value *grams = count && length >= shortest && length <= longest
                               ? int32_constant(n, pool.items + start, count, length)
                               : NULL;
        if (grams)
            counts = ipu_scatter(
                g, counts, ipu_reshape(g, int32_constant(n, columns.items + earlier, 1, count), 1, &count),
                count_grams(g, rows, grams, most_skipped), 1, IPU_SCATTER_ADD);
        earlier += count;
    }
    counts = weigh(n, counts, width);
    return type->rank == 2 ? counts : ipu_reshape(g, counts, 1, &width);
}

const ipu_onnx_converter ipu_onnx_ngrams[] = {
    {"TfIdfVectorizer", convert_tf_idf, 1, 1,
     .attributes = "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes "
                   "pool_int64s weights"},
    {0},
};
