/* What the libFuzzer targets share. scripts/fuzz builds them, and runs each in a scratch folder. */
#ifndef IPU_TESTS_FUZZ_FUZZ_H
#define IPU_TESTS_FUZZ_FUZZ_H

#include "base/arithmetic.h"

#include <ipusim/status.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size_bytes, size_t most_bytes, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size_bytes, size_t most_bytes);

static inline void require(bool condition, const char *complaint) {
    if (condition)
        return;
    fprintf(stderr, "%s\n", complaint);
    abort();
}

/* Frees it. Bad input may be refused, but with a reason, and not as a bug of ours. */
static inline bool succeeds(ipu_status *status) {
    if (!status)
        return true;
    require(ipu_status_code(status) != IPU_INTERNAL, ipu_status_message(status));
    require(*ipu_status_message(status), "an error has no message");
    ipu_status_free(status);
    return false;
}

static inline const char *as_file(const char *name, const uint8_t *data, size_t size_bytes) {
    remove(name); /* some file systems flush a file that was truncated */
    FILE *file = fopen(name, "wb");
    require(file && fwrite(data, 1, size_bytes, file) == size_bytes && fclose(file) == 0, "cannot write");
    return name;
}

/* Below `count`. */
static inline size_t pick(uint64_t *seed, size_t count) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(*seed >> 33) % count;
}

/* A small number, or one beside a power of two, of either sign. */
static inline int64_t awkward_number(uint64_t *seed) {
    static const int powers[] = {4, 8, 16, 31, 32, 40, 62, 63, 63};
    if (pick(seed, 2))
        return (int64_t)pick(seed, 12) - 3;
    uint64_t number = ((uint64_t)1 << powers[pick(seed, IPU_COUNT(powers))]) + pick(seed, 3) - 1;
    return (int64_t)(pick(seed, 4) ? number : -number);
}

#endif
