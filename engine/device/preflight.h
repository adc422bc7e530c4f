/* The option `preflight`: failing on what the vendor's SDK is known to reject. */
#ifndef IPU_ENGINE_DEVICE_PREFLIGHT_H
#define IPU_ENGINE_DEVICE_PREFLIGHT_H

#include "engine/device/options.h"

/* With the profile of the compiled module. The error lists every objection. */
ipu_status *ipu_preflight(const ipu_module *module, const ipu_options *options, const ipu_profile *profile);

#endif
