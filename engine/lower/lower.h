/* From primitives to steps on tiles. */
#ifndef IPU_ENGINE_LOWER_LOWER_H
#define IPU_ENGINE_LOWER_LOWER_H

#include "engine/lower/executable.h"

/* `module` is expanded, fused, placed on options->ipus IPUs, and pruned. A step's `owner` is the position in
 * the main graph of the node that it came from. */
ipu_status *ipu_lower(const ipu_module *module, const ipu_compile_options *options,
                      ipu_executable **out_executable);

#endif
