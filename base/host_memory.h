/* Refusing a job that this computer cannot hold, before the system ends the process for it. */
#ifndef IPU_BASE_HOST_MEMORY_H
#define IPU_BASE_HOST_MEMORY_H

#include "base/status.h"

/* The least of the computer's memory, its container's, and the limits that `ulimit` sets. It reads files. */
double ipu_host_memory_bytes(void);

/* `bytes` is a double so that callers can multiply sizes freely. If it passes, it fits a size_t. */
ipu_status *ipu_check_host_memory(double bytes);

#endif
