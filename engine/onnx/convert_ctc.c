/* PopART's CTC loss and decoder. */
#include "engine/onnx/convert.h"
#include "engine/ops/ctc.h"

/* A mean is over the batch, of each loss divided by its number of labels. */
static ipu_value *convert_loss(ipu_onnx_node *n) {
    enum {
        MEAN,
        SUM,
        EACH
    };
    ipu_graph *g = n->g;
    int reduction = ipu_onnx_choice(n, "reduction", "Mean Sum None");
    ipu_dtype dtype = n->in[0]->type.dtype;
    if (ipu_onnx_int(n, "outDataType", 0))
        dtype = ipu_onnx_dtype_attribute(n, "outDataType", dtype);
    if (!ipu_dtype_is_float(dtype))
        return ipu_onnx_invalid(n, "its log probabilities and its result must be floats, not %s",
                                ipu_dtype_name(dtype));
    ipu_value *loss = ipu_emit(g, &ipu_op_ctc_loss, 4, n->in,
                               IPU_ATTRS(IPU_INT("blank", ipu_onnx_int(n, "blank", 0)),
                                         IPU_INT("zero_infinity", ipu_onnx_int(n, "zeroInfinity", 0))));
    if (reduction == MEAN)
        loss = ipu_div(g, loss, ipu_with_scalar(g, IPU_MAXIMUM, ipu_cast(g, n->in[3], IPU_FLOAT32), 1));
    if (reduction != EACH)
        loss = ipu_emit(g, reduction == SUM ? &ipu_op_reduce_sum : &ipu_op_reduce_mean, IPU_INPUTS(loss),
                        IPU_NO_ATTRS);
    return ipu_cast(g, loss, ipu_dtype_narrowed(dtype));
}

static ipu_value *convert_decoder(ipu_onnx_node *n) {
    const ipu_node *search = ipu_emit_node(n->g, &ipu_op_ctc_beam_search, 2, n->in,
                                           IPU_ATTRS(IPU_INT("blank", ipu_onnx_int(n, "blank", 0)),
                                                     IPU_INT("width", ipu_onnx_int(n, "beam_width", 100)),
                                                     IPU_INT("paths", ipu_onnx_int(n, "top_paths", 1))),
                                           NULL);
    for (size_t i = 1; search && i < n->output_count && i < search->output_count; i++)
        n->outputs[i].value = search->out[i];
    return ipu_node_result(search);
}

const ipu_onnx_converter ipu_onnx_ctc[] = {
    {IPU_GRAPHCORE("Ctc"), convert_loss, 4, 4,
     .attributes = "blank enableReducedClassesInLabel outDataType reduction zeroInfinity"},
    {IPU_GRAPHCORE("CtcBeamSearchDecoder"), convert_decoder, 2, 2,
     .attributes = "beam_width blank top_paths"},
    {0},
};
