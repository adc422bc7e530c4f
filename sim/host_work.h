/* A function that the host runs on whole tensors, in place of a compute step's vertices. */
#ifndef IPU_SIM_HOST_WORK_H
#define IPU_SIM_HOST_WORK_H

#include "sim/route.h"

typedef struct ipu_host_operand {
    const ipu_route *route; /* from ipu_route_host; NULL if the tensor is empty */
    int64_t bytes;
} ipu_host_operand;

typedef struct ipu_host_work {
    size_t input_count, count;
    const ipu_host_operand *operands; /* the inputs, then the results */
    /* On the thread that called execute, with a row-major copy of each operand. */
    ipu_status *(*run)(const void *params, int replica, char *const *data);
    const void *params;
    uintptr_t identity; /* the same in every program that is compiled from one module */
} ipu_host_work;

/* Does the work in place of its own `run`. */
typedef ipu_status *(*ipu_host_runner)(void *context, const ipu_host_work *work, int replica,
                                       char *const *data);

#endif
