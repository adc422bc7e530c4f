/* Calls of host functions. */
#ifndef IPU_ENGINE_OPS_HOST_CALL_H
#define IPU_ENGINE_OPS_HOST_CALL_H

#include "engine/ir/op.h"

#include <ipusim/stand_in.h>

/* The first stands for work on tiles, so it is pure. The second is a real trip to the host, and an effect. */
extern const ipu_op ipu_op_host_call, ipu_op_host_trip;

struct ipu_host_function {
    const ipu_module *module;
    ipu_host_fn run;
    const void *params;
    size_t params_bytes;
    const ipu_host_function *gradient; /* may be NULL */
};

/* The same call, on inputs that a pass has narrowed, which are widened again: the function gets the types
 * that it was promised. */
ipu_node *ipu_call_host_again(const ipu_node *node);

#endif
