/* An IPU treats a subnormal float32 as zero, as an operand and as a result. The host's processor has a mode
 * for that, which leaves its float16 conversions alone. */
#ifndef IPU_SIM_SUBNORMALS_H
#define IPU_SIM_SUBNORMALS_H

#include <stdint.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

static inline void ipu_set_float_mode(uint64_t mode) {
#if defined(__x86_64__)
    _mm_setcsr((unsigned)mode);
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
#else
    (void)mode;
#endif
}

/* For this thread. Returns the mode to set again afterwards. */
static inline uint64_t ipu_flush_subnormals(void) {
    uint64_t mode = 0;
#if defined(__x86_64__)
    mode = _mm_getcsr();
    ipu_set_float_mode(mode | 0x8040U); /* flush to zero, and denormals are zero */
#elif defined(__aarch64__)
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    ipu_set_float_mode(mode | 1U << 24);
#endif
    return mode;
}

#endif
