/* The optimizer's part in assembly. Each function appends at the current stage and phase. */
#ifndef IPU_ENGINE_SCHEDULE_UPDATE_H
#define IPU_ENGINE_SCHEDULE_UPDATE_H

#include "engine/schedule/scheduler.h"

/* Before the loops, once every weight has its `kept`. */
void ipu_update_start(ipu_scheduler *s);
/* The loss's gradient: one element of this type, on the current IPU. */
ipu_value *ipu_update_loss_scale(ipu_scheduler *s, const ipu_type *type);
/* In each micro-batch, as soon as `weight->gradient` is ready and nothing else in it reads the weight. It
 * adds the gradient to an accumulator, or updates the weight, or leaves that to one of the next two. */
void ipu_update_weight(ipu_scheduler *s, ipu_weight *weight);
/* At the end of each micro-batch, and after the last micro-batch of each batch. */
void ipu_update_end_micro_batch(ipu_scheduler *s);
void ipu_update_end_batch(ipu_scheduler *s);

#endif
