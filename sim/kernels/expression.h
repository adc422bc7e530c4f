/* The elementwise primitive: a short straight-line program, applied to every element. */
#ifndef IPU_SIM_KERNELS_EXPRESSION_H
#define IPU_SIM_KERNELS_EXPRESSION_H

#include "base/dtype.h"

enum {
    IPU_MAX_TERMS = 64,
    IPU_MAX_EXPRESSION_INPUTS = 8
};

/* Floats are computed as float32, and rounded to float16 only by a cast or the final store. Integers wrap at
 * their own width, and dividing one by zero gives zero. A bool is 0 or 1. A float8 is its byte, except to a
 * cast. */
typedef enum ipu_opcode {
    IPU_INPUT,     /* input number operands[0] */
    IPU_IMMEDIATE, /* `immediate`, not rounded to float16 */
    IPU_CAST,      /* float to integer truncates and saturates (NaN gives 0); to bool is x != 0 */
    /* One operand of any numeric type. */
    IPU_NEG,
    IPU_ABS,
    IPU_SIGN,
    /* One float. */
    IPU_FLOOR,
    IPU_CEIL,
    IPU_ROUND, /* ties to even */
    IPU_SQRT,
    IPU_EXP,
    IPU_EXPM1,
    IPU_LOG,
    IPU_LOG1P,
    IPU_TANH,
    IPU_SIGMOID,
    IPU_ERF,
    IPU_SIN,
    IPU_COS,
    IPU_TAN,
    IPU_ASIN,
    IPU_ACOS,
    IPU_ATAN,
    /* Two operands of one numeric type. */
    IPU_ADD,
    IPU_SUB,
    IPU_MUL,
    IPU_DIV,     /* integers truncate */
    IPU_FMOD,    /* the remainder has the sign of the dividend */
    IPU_POW,     /* an integer to a negative power truncates */
    IPU_MAXIMUM, /* these two pass NaN on */
    IPU_MINIMUM,
    /* Integers, bit by bit; or bools. */
    IPU_NOT,
    IPU_AND,
    IPU_OR,
    IPU_XOR,
    /* Integers. A count beyond the width shifts every bit out. */
    IPU_SHIFT_LEFT,
    IPU_SHIFT_RIGHT,
    /* Two operands of any one type, giving a bool. */
    IPU_EQUAL,
    IPU_LESS,
    IPU_LESS_EQUAL,
    IPU_WHERE, /* a bool, then the values for true and for false */
    /* The rest are not ops of the public API. */
    IPU_POSITION,    /* the element's row-major number in the whole tensor, as a uint32 */
    IPU_REINTERPRET, /* the bits of one operand of 32 bits, as another such type */
    /* Three uint32: two words of key, and a counter. */
    IPU_RANDOM_BITS,
    IPU_RANDOM_NORMAL, /* a float */
    IPU_OPCODE_COUNT
} ipu_opcode;

typedef struct ipu_term {
    ipu_opcode opcode;
    ipu_dtype dtype; /* of its result */
    int operands[3]; /* earlier terms */
    double immediate;
} ipu_term;

/* The last term is the result. */
typedef struct ipu_expression {
    int term_count;
    const ipu_term *terms;
} ipu_expression;

/* Whether each term reads only inputs and earlier terms, of types that suit its opcode. */
ipu_status *ipu_expression_check(const ipu_expression *expression, int input_count);

/* How floats become float16 or float8. {0} rounds to nearest even, and saturates. */
typedef struct ipu_narrowing {
    bool half_overflows_to_nan, float8_overflows_to_nan;
    /* The random bits depend on these, on the vertex's replica and execution, and on the element's position.
     */
    bool is_stochastic, ignores_replica;
    uint64_t seed;
    uint32_t op;
} ipu_narrowing;

/* On bools, max is "any" and min is "all". On floats they pass NaN on. */
typedef enum ipu_reduction {
    IPU_REDUCE_SUM,
    IPU_REDUCE_PROD,
    IPU_REDUCE_MAX,
    IPU_REDUCE_MIN
} ipu_reduction;

/* How many earlier terms it reads. */
static inline int ipu_opcode_arity(ipu_opcode opcode) {
    if (opcode <= IPU_IMMEDIATE || opcode == IPU_POSITION)
        return 0;
    if (opcode < IPU_ADD || opcode == IPU_NOT || opcode == IPU_REINTERPRET)
        return 1;
    return opcode >= IPU_WHERE ? 3 : 2;
}

/* Stored with ipu_element_store, which saturates, this is the identity in any type. */
static inline double ipu_reduction_identity(ipu_reduction reduction, ipu_dtype dtype) {
    if (reduction == IPU_REDUCE_SUM || (reduction == IPU_REDUCE_MAX && dtype == IPU_BOOL))
        return 0;
    if (reduction == IPU_REDUCE_PROD)
        return 1;
    return reduction == IPU_REDUCE_MAX ? -__builtin_inf() : __builtin_inf();
}

#endif
