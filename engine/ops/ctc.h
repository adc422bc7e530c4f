/* Connectionist temporal classification. Log probabilities are [steps, batch, classes], lengths are [batch],
 * and the attribute `blank` = 0 is the class that stands for no label. */
#ifndef IPU_ENGINE_OPS_CTC_H
#define IPU_ENGINE_OPS_CTC_H

#include "engine/ops/inner.h"

/* Log probabilities, labels [batch, longest], the lengths of both. Gives each sequence's float32 loss, which
 * for one that no path can produce is infinite, or 0 with the flag `zero_infinity`. */
extern const ipu_op ipu_op_ctc_loss;
/* Log probabilities and their lengths. Keeps `width` prefixes, and gives the best `paths`: their log
 * probabilities and uint32 lengths [batch, paths], and their uint32 labels [batch, paths, steps]. */
extern const ipu_op ipu_op_ctc_beam_search;

/* Stands for the logarithm of 0. It is finite, so that differences and gradients are too. */
#define IPU_LOG_ZERO (-1e30)

/* Checks the first input, the blank, and that this input has a length for each sequence. */
ipu_status *ipu_ctc_check(const ipu_node *n, size_t lengths);
/* log(exp(a) + exp(b)) */
ipu_value *ipu_log_add(ipu_graph *g, ipu_value *a, ipu_value *b);
ipu_value *ipu_or_log_zero(ipu_graph *g, ipu_value *is_possible, ipu_value *x);
/* Whether each sequence reaches this pass of the loop, as [batch, 1...] of this rank. */
ipu_value *ipu_ctc_is_running(ipu_inner *loop, ipu_value *lengths, int rank);
/* For each sequence, the entries of its own table [batch, entries, ...]. */
ipu_value *ipu_ctc_pick(ipu_graph *g, ipu_value *tables, ipu_value *indices);

#endif
