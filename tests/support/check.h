/* CMocka, assertions on statuses, and seeded random numbers. */
#ifndef IPU_TESTS_SUPPORT_CHECK_H
#define IPU_TESTS_SUPPORT_CHECK_H

#include <ipusim/status.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifndef HAVE_CMOCKA
#error "The tests need CMocka. Install libcmocka-dev (Debian, Ubuntu) or cmocka, and run configure again."
#endif

/* CMocka's header needs those above. */
#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_ok(call) check_status(call, IPU_OK, "", __FILE__, __LINE__)
/* The call fails with this code, and its message contains `text`. */
#define assert_fails(call, code, text) check_status(call, code, text, __FILE__, __LINE__)

static inline void check_status(ipu_status *status, ipu_code code, const char *text, const char *file,
                                int line) {
    int matches = ipu_status_code(status) == code && strstr(ipu_status_message(status), text);
    if (!matches)
        print_error("expected code %d with \"%s\", got code %d: %s\n", code, text, ipu_status_code(status),
                    ipu_status_message(status));
    ipu_status_free(status);
    if (!matches)
        _fail(file, line);
}

/* From `low` to `high`, both included. */
static inline int64_t random_int(uint64_t *seed, int64_t low, int64_t high) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return low + (int64_t)((*seed >> 24) % (uint64_t)(high - low + 1));
}

/* Between -1 and 1. */
static inline float random_float(uint64_t *seed) {
    return (float)random_int(seed, -(1 << 20), 1 << 20) * 0x1p-20F;
}

#endif
