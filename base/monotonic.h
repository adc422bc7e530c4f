/* The host's time, for measuring intervals. */
#ifndef IPU_BASE_MONOTONIC_H
#define IPU_BASE_MONOTONIC_H

#include <stdint.h>
#include <time.h>

static inline int64_t ipu_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline double ipu_now_seconds(void) {
    return (double)ipu_now_ns() / 1e9;
}

#endif
