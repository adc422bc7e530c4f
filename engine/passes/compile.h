/* From a module as built to a program for the machine. */
#ifndef IPU_ENGINE_PASSES_COMPILE_H
#define IPU_ENGINE_PASSES_COMPILE_H

#include "engine/lower/executable.h"

/* `module` is not changed, and must last until ipu_executable_load has returned. A program that does not fit
 * compiles: see ipu_executable_check_fits. */
ipu_status *ipu_compile(const ipu_module *module, const ipu_compile_options *options,
                        ipu_executable **out_executable);

/* Computes static values with the engine's own kernels, and sets their `contents`. */
ipu_status *ipu_evaluate(ipu_module *module, size_t count, ipu_value *const *values);
/* Likewise, for a shape or a setting. Reading a model must be quick, so one that would take long is
 * IPU_UNSUPPORTED. */
ipu_status *ipu_evaluate_setting(ipu_module *module, ipu_value *value);

#endif
