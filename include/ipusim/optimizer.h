/* How a schedule updates the weights. docs/schedules.md lists the kinds of optimizer and their settings. */
#ifndef IPUSIM_OPTIMIZER_H
#define IPUSIM_OPTIMIZER_H

#include <ipusim/schedule.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ipu_optimizer ipu_optimizer; /* use from one thread at a time */

/* `kind` is such as "sgd" or "lamb". The caller owns *out_optimizer, which is NULL on failure. */
IPU_API ipu_status *ipu_optimizer_create(const char *kind, ipu_optimizer **out_optimizer);
IPU_API void ipu_optimizer_destroy(ipu_optimizer *optimizer); /* accepts NULL */

/* For one weight, or for all if `weight` is NULL. A constant is compiled into the program. Any other value is
 * kept on the IPU, and a later optimizer may change it. */
IPU_API ipu_status *ipu_optimizer_set(ipu_optimizer *optimizer, const char *weight, const char *name,
                                      double value, bool is_constant);
/* Scales the gradients of these weights, or of all if `weights` is NULL, so that their joint norm is at most
 * `max_norm`. */
IPU_API ipu_status *ipu_optimizer_clip(ipu_optimizer *optimizer, size_t count, const char *const *weights,
                                       double max_norm);

/* Copies the optimizer; the default is "sgd". Once the schedule is built, it may differ from the last only in
 * values that are not constant. It then changes the homes of IPU_ROLE_HYPERPARAMETER, for the caller to
 * upload. A failure changes nothing. */
IPU_API ipu_status *ipu_schedule_set_optimizer(ipu_schedule *schedule, const ipu_optimizer *optimizer);

#ifdef __cplusplus
}
#endif
#endif
