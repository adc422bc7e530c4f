#include "sim/kernels/loops.h"

extern const ipu_loops ipu_loops_baseline, ipu_loops_avx2, ipu_loops_avx512;

static ipu_isa widest_allowed = IPU_ISA_AVX512;

/* NULL if this processor cannot run them. */
static const ipu_loops *loops_for(ipu_isa isa) {
#ifdef __x86_64__
    if (isa == IPU_ISA_AVX512 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
        return &ipu_loops_avx512;
    if (isa == IPU_ISA_AVX2 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &ipu_loops_avx2;
#endif
    return isa == IPU_ISA_BASELINE ? &ipu_loops_baseline : NULL;
}

const ipu_loops *ipu_best_loops(void) {
    ipu_isa isa = widest_allowed;
    while (!loops_for(isa))
        isa--;
    return loops_for(isa);
}

ipu_survey_loop *ipu_survey_loop_for(ipu_dtype dtype) {
    return ipu_best_loops()->number->survey[dtype];
}

bool ipu_limit_loops(ipu_isa isa) {
    widest_allowed = isa;
    return loops_for(isa) != NULL;
}
