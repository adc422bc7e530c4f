/* The tensors that numerical checks look at while a program runs. */
#ifndef IPU_ENGINE_LOWER_PROBES_H
#define IPU_ENGINE_LOWER_PROBES_H

#include "engine/lower/executable.h"

typedef struct ipu_probe_input {
    const char *name;
    ipu_type type;
    ipu_tensor tensor;
    const struct ipu_probe *maker; /* whose latest result has the same elements; may be NULL */
    bool is_fleeting;              /* it may be gone once the op has run, so it needs an early watch */
} ipu_probe_input;

/* One result of one primitive. It is the subject of a watch after the primitive, and perhaps an early one. */
typedef struct ipu_probe {
    size_t index;          /* in the executable's list */
    const char *op, *name; /* the user's; `name` may be NULL */
    ipu_type type;
    ipu_tensor tensor;
    size_t input_count;
    ipu_probe_input *inputs; /* those that are floats */

    /* For check-numerics. */
    bool is_examined;
    bool is_from_host;
    bool is_product;   /* it overflows to NaN, so that a partial sum cannot hide it */
    bool only_selects; /* no element is larger than an operand */
    bool only_scales;  /* an element is zero only if an operand is, or if it underflowed */
    ipu_range literals;

    /* For check-against. */
    size_t counterpart; /* the value's; 0 if it is not compared */
    bool is_gradient;
    double noise_gain; /* of a plain sum: its size over its input's, if signs were random; else 0 */
} ipu_probe;

struct ipu_lowering;

void ipu_name_probed_values(struct ipu_lowering *l); /* before any probe is added */
/* Once `node` has been lowered, into the steps of the current sequence from `position` on. */
void ipu_add_probes(struct ipu_lowering *l, const ipu_node *node, size_t position);

#endif
