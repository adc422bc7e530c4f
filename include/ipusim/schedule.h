/* From a model's forward pass to the whole program that trains or runs it: the backward pass, the optimizer,
 * and the loops, copies and transfers that the settings ask for. docs/schedules.md lists the settings.
 * Tensors are named as in the model. Gradients and optimizer state have PopART's names, such as
 * "Gradient___w". */
#ifndef IPUSIM_SCHEDULE_H
#define IPUSIM_SCHEDULE_H

#include <ipusim/session.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ipu_schedule ipu_schedule; /* use from one thread at a time */

/* The caller owns *out_schedule, which is NULL on failure. */
IPU_API ipu_status *ipu_schedule_create(ipu_schedule **out_schedule);
IPU_API void ipu_schedule_destroy(ipu_schedule *schedule); /* accepts NULL */

/* For one tensor, or for all if `tensor` is NULL. */
IPU_API ipu_status *ipu_schedule_set(ipu_schedule *schedule, const char *tensor, const ipu_attr *setting);
/* Makes the program train: it minimises this tensor, which has one element. NULL means the last of
 * the model's identity ops with the flag `loss`, to which all the others must lead. */
IPU_API ipu_status *ipu_schedule_set_loss(ipu_schedule *schedule, const char *tensor);

/* Which of a run's values of a tensor go to the output stream of its name. */
typedef enum ipu_anchor_kind {
    IPU_ANCHOR_ALL = 0,
    IPU_ANCHOR_FINAL = 1,
    IPU_ANCHOR_EVERY_N = 2, /* that of the last micro-batch in each `period` of them */
    IPU_ANCHOR_SUM = 3
} ipu_anchor_kind;

IPU_API ipu_status *ipu_schedule_add_anchor(ipu_schedule *schedule, const char *tensor, ipu_anchor_kind kind,
                                            int64_t period);

/* Call it once. `options` are those that the program's session will have. *out_program belongs to the
 * schedule, and `model` must outlive both. The model's own output streams are left out. */
IPU_API ipu_status *ipu_schedule_build(ipu_schedule *schedule, const ipu_module *model,
                                       const ipu_options *options, const ipu_module **out_program);

/* The rest is for a schedule that has been built. Pointers last until destroy. */

/* False if the program has no such tensor. */
IPU_API bool ipu_schedule_tensor(const ipu_schedule *schedule, const char *name, ipu_dtype *out_dtype,
                                 int *out_rank, const int64_t **out_dims);
/* Those that it has, by index. NULL past the last. */
IPU_API const char *ipu_schedule_tensor_name(const ipu_schedule *schedule, size_t index);

typedef enum ipu_role {
    IPU_ROLE_WEIGHT = 0, /* any variable of the model */
    IPU_ROLE_OPTIMIZER_STATE = 1,
    IPU_ROLE_ACCUMULATOR = 2,
    IPU_ROLE_HYPERPARAMETER = 3,
    IPU_ROLE_SEED = 4,
    IPU_ROLE_INPUT = 5 /* in place of a stream, with the setting `synthetic-data` */
} ipu_role;

/* A tensor that lasts from run to run, and its home on the host, which starts with its initial value. */
typedef struct ipu_kept_info {
    const char *name;
    int64_t entry; /* with the name, for ipu_session_upload and ipu_session_download */
    ipu_role role;
    ipu_dtype dtype;
    int rank;
    const int64_t *dims;
    int64_t groups;      /* of replicas, each with a value of its own */
    int64_t group_bytes; /* from one group's row-major value to the next */
    void *data;
    bool is_sharded; /* each replica has only a part of its group's value */
} ipu_kept_info;

IPU_API const ipu_kept_info *ipu_schedule_kept(const ipu_schedule *schedule,
                                               size_t index); /* NULL past the last */
/* Zeros that home, which then costs the host next to nothing until it is written. */
IPU_API void ipu_schedule_clear_home(ipu_schedule *schedule, size_t index);
/* As ipu_session_attach for each of those homes, so upload them before a run. The session must be of the
 * program, and the schedule must outlive it. From then on, a run that stops early drops its partial sums. */
IPU_API ipu_status *ipu_schedule_attach(ipu_schedule *schedule, ipu_session *session);

#ifdef __cplusplus
}
#endif
#endif
