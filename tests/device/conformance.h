/* What every device must do. The cases never ask which device they are on. */
#ifndef IPU_TESTS_DEVICE_CONFORMANCE_H
#define IPU_TESTS_DEVICE_CONFORMANCE_H

#include "tests/device/fixture.h"

typedef struct group {
    const char *name;
    struct CMUnitTest *cases;
    size_t count;
} group;

extern const group op_cases, stream_cases, state_cases, borrowing_cases, control_cases, placement_cases,
    replica_cases, error_cases;

#endif
