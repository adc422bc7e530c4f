/* An expression compiled into calls of inner loops, which evaluate it over a patch: a small dense matrix.
 * A term is computed only along the axes on which it varies, and repeated when it meets one that varies more.
 */
#ifndef IPU_SIM_KERNELS_FORMULA_H
#define IPU_SIM_KERNELS_FORMULA_H

#include "base/arena.h"
#include "sim/kernels/loops.h"

/* The axes of a patch along which a value varies. */
enum {
    IPU_ALONG_WIDTH = 1,
    IPU_ALONG_ROWS = 2
};

/* Where values lie: the inputs by number, then these. */
enum {
    IPU_BASE_OUTPUT = IPU_MAX_EXPRESSION_INPUTS,
    IPU_BASE_REGISTERS,
    IPU_BASE_CONSTANTS,
    IPU_BASE_KEY,       /* two words, for stochastic rounding */
    IPU_BASE_POSITIONS, /* of the patch's elements */
    IPU_BASE_COUNT
};

typedef struct ipu_place {
    int base, offset_bytes;
} ipu_place;

typedef struct ipu_instruction {
    ipu_element_loop *loop;
    ipu_repeat_loop *repeat; /* if there is no `loop` */
    ipu_place result, operands[3];
    unsigned varies, scalars;
} ipu_instruction;

typedef struct ipu_formula_spec {
    ipu_expression expression; /* checked */
    unsigned input_varies[IPU_MAX_EXPRESSION_INPUTS], patch_varies;
    int64_t patch_elems;
    /* Whether the result is scaled and stored as the output. Otherwise it is left somewhere, as words. */
    bool stores;
    double scale;
    ipu_dtype output_dtype;
    ipu_narrowing narrowing;
} ipu_formula_spec;

typedef struct ipu_formula {
    const ipu_instruction *instructions;
    int instruction_count;
    ipu_place result;
    void *constants;
    bool reads_positions, reads_key;
    size_t register_bytes; /* in all; a multiple of 64 */
} ipu_formula;

ipu_status *ipu_formula_compile(ipu_arena *arena, const ipu_loops *loops, const ipu_formula_spec *spec,
                                ipu_formula *out_formula);

static inline char *ipu_place_address(ipu_place place, char *const *bases) {
    return bases[place.base] + place.offset_bytes;
}

static inline void ipu_formula_run(const ipu_formula *formula, char *const *bases, int64_t rows,
                                   int64_t width) {
    const int64_t counts[] = {1, width, rows, rows * width};
    const ipu_instruction *step = formula->instructions, *end = step + formula->instruction_count;
    for (; step < end; step++) {
        char *result = ipu_place_address(step->result, bases),
             *a = ipu_place_address(step->operands[0], bases);
        if (step->loop)
            step->loop(result, a, ipu_place_address(step->operands[1], bases),
                       ipu_place_address(step->operands[2], bases), counts[step->varies], step->scalars);
        else if (step->scalars)
            step->repeat(result, a, 1, rows * width);
        else
            step->repeat(result, a, rows, width);
    }
}

#endif
