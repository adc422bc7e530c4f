/* Refusing a job that this computer cannot hold, before the system ends the process for it. */
#ifndef IPU_ENGINE_DEVICE_HOST_MEMORY_H
#define IPU_ENGINE_DEVICE_HOST_MEMORY_H

#include "base/status.h"

/* `bytes` is a double so that callers can multiply sizes freely. If it passes, it fits a size_t. */
ipu_status *ipu_check_host_memory(double bytes);

#endif
