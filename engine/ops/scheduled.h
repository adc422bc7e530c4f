/* Values that a model leaves for its schedule to supply. */
#ifndef IPU_ENGINE_OPS_SCHEDULED_H
#define IPU_ENGINE_OPS_SCHEDULED_H

#include "engine/ops/primitives.h"

extern const ipu_op ipu_op_step_seed, ipu_op_loss_scale;

/* In the main graph: a seed that differs for each micro-batch, each replica and each `number`. Without a
 * schedule, it differs only for each number. */
ipu_value *ipu_step_seed(ipu_graph *g, uint32_t number);

#endif
