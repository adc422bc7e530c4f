#include "engine/device/host_memory.h"

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* A container may allow less than the computer has. */
static double container_limit_bytes(void) {
    char line[32] = "";
#ifdef __linux__
    FILE *file = fopen("/sys/fs/cgroup/memory.max", "r");
    if (file && !fgets(line, sizeof line, file))
        line[0] = '\0';
    if (file)
        fclose(file);
#endif
    long long bytes = strtoll(line, NULL, 10);
    return bytes > 0 ? (double)bytes : INFINITY;
}

static double host_bytes(void) {
    double bytes = (double)(SIZE_MAX / 4);
#ifdef _SC_PHYS_PAGES
    long pages = sysconf(_SC_PHYS_PAGES);
    if (pages > 0)
        bytes = fmin(bytes, (double)pages * (double)sysconf(_SC_PAGESIZE));
#endif
    return fmin(bytes, container_limit_bytes());
}

ipu_status *ipu_check_host_memory(double bytes) {
    double limit_bytes = host_bytes();
    if (bytes <= limit_bytes)
        return NULL;
    return ipu_error(
        IPU_HOST_MEMORY,
        "running this needs %.1f GiB of memory, but this computer has %.1f GiB; an estimate gives "
        "the cycles and tile memory without running",
        bytes / 0x1p30, limit_bytes / 0x1p30);
}
