#include "base/host_memory.h"

#include "base/arithmetic.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static double limit_in_file(const char *path) {
    char line[32] = "";
    FILE *file = fopen(path, "r");
    if (file && !fgets(line, sizeof line, file))
        line[0] = '\0';
    if (file)
        fclose(file);
    long long bytes = strtoll(line, NULL, 10);
    return bytes > 0 ? (double)bytes : INFINITY;
}

double ipu_host_memory_bytes(void) {
    static const int resources[] = {RLIMIT_AS, RLIMIT_DATA, RLIMIT_RSS};
    double bytes = (double)(SIZE_MAX / 4);
#ifdef _SC_PHYS_PAGES
    long pages = sysconf(_SC_PHYS_PAGES);
    if (pages > 0)
        bytes = fmin(bytes, (double)pages * (double)sysconf(_SC_PAGESIZE));
#endif
    for (size_t i = 0; i < IPU_COUNT(resources); i++) {
        struct rlimit limit;
        if (getrlimit(resources[i], &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
            bytes = fmin(bytes, (double)limit.rlim_cur);
    }
    bytes = fmin(bytes, limit_in_file("/sys/fs/cgroup/memory.max"));
    return fmin(bytes, limit_in_file("/sys/fs/cgroup/memory/memory.limit_in_bytes"));
}

ipu_status *ipu_check_host_memory(double bytes) {
    const double surely_fits_bytes = 0x1p26; /* small requests come often, so spare them the system calls */
    double limit_bytes = bytes > surely_fits_bytes ? ipu_host_memory_bytes() : surely_fits_bytes;
    if (bytes <= limit_bytes)
        return NULL;
    return ipu_error(IPU_HOST_MEMORY,
                     "running this needs %.1f GiB of memory, but this computer allows %.1f GiB; 'ipusim "
                     "estimate' gives the cycles and tile memory without running",
                     bytes / 0x1p30, limit_bytes / 0x1p30);
}
