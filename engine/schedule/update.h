/* The optimizer's part in assembly. Each function appends at the current stage and phase. */
#ifndef IPU_ENGINE_SCHEDULE_UPDATE_H
#define IPU_ENGINE_SCHEDULE_UPDATE_H

#include "engine/schedule/scheduler.h"

/* Steps. The first follows the reading of the model, and the second comes just before assembly. */
void ipu_prepare_optimizer(ipu_scheduler *s);
void ipu_choose_tracked_gradients(ipu_scheduler *s);

/* Before the loops, once every weight has its `kept`. */
void ipu_update_start(ipu_scheduler *s);
/* The loss's gradient: one element of this type, on the current IPU. */
ipu_value *ipu_update_loss_scale(ipu_scheduler *s, const ipu_type *type);
/* For each value of the flat graph, once it has been made. */
void ipu_track_gradient(ipu_scheduler *s, const ipu_value *flat, ipu_value *made);
/* In each micro-batch, as soon as `weight->gradient` is ready and nothing else in it reads the weight. It
 * adds the gradient to an accumulator, or updates the weight, or leaves that to one of the next two. */
void ipu_update_weight(ipu_scheduler *s, ipu_weight *weight);
/* Whether that may instead be called for each term of the gradient, in the stage that makes it. */
bool ipu_update_takes_terms(const ipu_weight *weight);
/* At the end of each micro-batch, and after the last micro-batch of each batch. */
void ipu_update_end_micro_batch(ipu_scheduler *s);
void ipu_update_end_batch(ipu_scheduler *s);

#endif
