/* One direction of a recurrent layer. Gates are in ONNX's order, side by side along the last axis.
 * The results are h at each step [steps, batch, hidden], the last h, and an LSTM's last c. */
#ifndef IPU_ENGINE_OPS_RECURRENT_H
#define IPU_ENGINE_OPS_RECURRENT_H

#include "engine/ops/formula.h"

extern const ipu_op ipu_op_lstm, ipu_op_gru, ipu_op_rnn;

typedef enum ipu_recurrent_input {
    IPU_RECURRENT_X,             /* [steps, batch, inputs] */
    IPU_RECURRENT_INPUT_WEIGHTS, /* [inputs, gates x hidden] */
    IPU_RECURRENT_STATE_WEIGHTS, /* [hidden, gates x hidden] */
    IPU_RECURRENT_BIAS,      /* [gates x hidden], then for a GRU that of its candidate's recurrent product */
    IPU_RECURRENT_STATE,     /* [states, batch, hidden]: h, then an LSTM's c */
    IPU_RECURRENT_LENGTHS,   /* optional: int32 [batch] */
    IPU_RECURRENT_PEEPHOLES, /* optional, for an LSTM: [3 x hidden] */
    IPU_RECURRENT_INPUT_COUNT
} ipu_recurrent_input;

typedef enum ipu_activation {
    IPU_ACTIVATION_SIGMOID,
    IPU_ACTIVATION_TANH,
    IPU_ACTIVATION_RELU,
    IPU_ACTIVATION_GELU,
    IPU_ACTIVATION_SWISH,
    IPU_ACTIVATION_SOFTMAX,
    IPU_ACTIVATION_SOFTSIGN,
    IPU_ACTIVATION_SOFTPLUS,
    /* These take alpha. */
    IPU_ACTIVATION_LEAKY_RELU,
    IPU_ACTIVATION_THRESHOLDED_RELU,
    IPU_ACTIVATION_ELU,
    /* These take alpha and beta. */
    IPU_ACTIVATION_HARD_SIGMOID,
    IPU_ACTIVATION_AFFINE,
    IPU_ACTIVATION_SCALED_TANH,
    IPU_ACTIVATION_COUNT
} ipu_activation;

/* The attributes that give the activations f, g and h of ONNX's formulas. */
typedef struct ipu_activation_attrs {
    const char *kind, *alpha, *beta;
} ipu_activation_attrs;

extern const ipu_activation_attrs ipu_recurrent_activations[3];

/* What an op has several of. */
typedef struct ipu_cell_counts {
    int gates, biases, states, activations;
} ipu_cell_counts;

ipu_cell_counts ipu_cell_counts_of(const ipu_op *op);
ipu_activation ipu_default_activation(const ipu_op *op, int index);

#endif
