/* Searching for settings under which a model fits its IPUs, and runs fastest. Every figure comes from an
 * estimate of the whole program. docs/fitting.md describes the search, and its JSON. */
#ifndef IPUSIM_FIT_H
#define IPUSIM_FIT_H

#include <ipusim/schedule.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ipu_fit ipu_fit; /* use from one thread at a time */

/* Whose words the answer is in. That also decides what may change. */
typedef enum ipu_front_end {
    IPU_FRONT_END_COMMAND = 0,      /* an imported ONNX model */
    IPU_FRONT_END_ONNX_BACKEND = 1, /* the same */
    IPU_FRONT_END_POPXL = 2,        /* a program that places its own ops */
    IPU_FRONT_END_POPART = 3,       /* a model with a schedule */
    IPU_FRONT_END_POPTORCH = 4      /* the same */
} ipu_front_end;

/* `schedule` is NULL, or the one that `model` is for, built or not. All three must outlive the search, and
 * none is changed. The caller owns *out_fit, which is NULL on failure. */
IPU_API ipu_status *ipu_fit_create(ipu_front_end front_end, const ipu_module *model,
                                   const ipu_schedule *schedule, const ipu_options *options,
                                   ipu_fit **out_fit);
IPU_API void ipu_fit_destroy(ipu_fit *fit); /* accepts NULL */

/* For PopTorch, in the order of the calls: a layer at which a stage can begin, and how many nodes the model's
 * main graph had when it was called. A layer that is called twice begins no stage. */
IPU_API ipu_status *ipu_fit_add_layer(ipu_fit *fit, const char *name, size_t first_node);

/* Gives the model for this batch size, and the flags that ask for it. Both must last until the next call.
 * False if there is no such model. */
typedef bool (*ipu_batch_fn)(void *context, int64_t batch, const ipu_module **out_model,
                             const char **out_flags);
/* For the command: lets the batch size change. `batch` is that of the model that was given. */
IPU_API void ipu_fit_vary_batch(ipu_fit *fit, int64_t batch, ipu_batch_fn import, void *context);

/* Finds the fastest configuration for `ipus` in each replica, or with 0, for each of a few counts. */
IPU_API ipu_status *ipu_fit_search(ipu_fit *fit, int ipus);
/* For a program that does not fit: finds a few small changes with which it does. */
IPU_API ipu_status *ipu_fit_advise(ipu_fit *fit);

/* What the last of those two found. The strings are valid until the next, or destroy. */
IPU_API size_t ipu_fit_count(const ipu_fit *fit); /* of configurations that fit */
IPU_API const char *ipu_fit_summary(const ipu_fit *fit);
IPU_API const char *ipu_fit_json(const ipu_fit *fit);

#ifdef __cplusplus
}
#endif
#endif
