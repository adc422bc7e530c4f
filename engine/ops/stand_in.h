/* The stand-ins that are registered, and using them. */
#ifndef IPU_ENGINE_OPS_STAND_IN_H
#define IPU_ENGINE_OPS_STAND_IN_H

#include "engine/ir/ir.h"

#include <ipusim/stand_in.h>

struct ipu_custom_op {
    const char *domain, *name;
    int64_t version; /* 0 if the model does not say, which finds the newest */
    size_t input_count, attr_count, result_count;
    ipu_value *const *inputs;
    const ipu_custom_attr *attrs;
    ipu_value **results;
    ipu_graph *graph;
};

typedef struct ipu_stand_in {
    ipu_stand_in_fn build; /* NULL if there is none */
    void *context;
} ipu_stand_in;

ipu_stand_in ipu_stand_in_find(const char *domain, const char *name, int64_t version);
/* Calls the stand-in as part of the op that has been begun, and checks its results. */
void ipu_stand_in_build(ipu_custom_op *op);
/* Appends lines that show how to register one. It reads only the op's names, version and counts. */
void ipu_stand_in_advise(ipu_text *text, const ipu_custom_op *op);

#endif
