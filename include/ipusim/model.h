/* Models for ipu_schedule_build that are written op by op, with the functions of graph.h and edit.h. */
#ifndef IPUSIM_MODEL_H
#define IPUSIM_MODEL_H

#include <ipusim/edit.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An editable module for one micro-batch's forward pass. Its ops may read values on any IPU, and have none
 * themselves until ipu_module_set_placement, which here takes -1 for no IPU. A variable that it writes to is
 * not trained. */
IPU_API ipu_status *ipu_module_create_model(ipu_module **out_module);
/* Ops added from now on belong to this execution phase (-1 for none). */
IPU_API void ipu_module_set_phase(ipu_module *module, int phase);

/* A constant of rank 0. A fused float16 formula reads it at the precision of float32. */
IPU_API ipu_value *ipu_scalar_constant(ipu_graph *graph, ipu_dtype dtype, double value);

/* The backward pass keeps this result, whatever else it makes again. */
IPU_API void ipu_value_mark_checkpoint(ipu_value *value);

typedef enum ipu_serial_axis { /* of a [rows, depth] x [depth, columns] product */
    IPU_SERIAL_ROWS = 1,
    IPU_SERIAL_DEPTH = 2,
    IPU_SERIAL_COLUMNS = 3
} ipu_serial_axis;

/* The matmul that gave `product` runs in `factor` slices. `keeps_precision` adds them up in float32. */
IPU_API void ipu_value_serialize(ipu_value *product, ipu_serial_axis axis, int64_t factor,
                                 bool keeps_precision);

/* Copies out, row-major, what a value of the main graph holds after the ops added so far. If that depends on
 * more than constants, *out_is_known is false and nothing is copied. */
IPU_API ipu_status *ipu_value_evaluate(const ipu_value *value, void *out_data, size_t size_bytes,
                                       bool *out_is_known);

#ifdef __cplusplus
}
#endif
#endif
