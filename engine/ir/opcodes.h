/* The name of each elementwise op, for tables that are indexed by opcode. */
#ifndef IPU_ENGINE_IR_OPCODES_H
#define IPU_ENGINE_IR_OPCODES_H

/* clang-format off */
#define IPU_FOR_EACH_OPCODE(X) \
    X(IPU_NEG, "neg") X(IPU_ABS, "abs") X(IPU_SIGN, "sign") X(IPU_FLOOR, "floor") \
    X(IPU_CEIL, "ceil") X(IPU_ROUND, "round") X(IPU_SQRT, "sqrt") X(IPU_EXP, "exp") \
    X(IPU_EXPM1, "expm1") X(IPU_LOG, "log") X(IPU_LOG1P, "log1p") X(IPU_TANH, "tanh") \
    X(IPU_SIGMOID, "sigmoid") X(IPU_ERF, "erf") X(IPU_SIN, "sin") X(IPU_COS, "cos") \
    X(IPU_TAN, "tan") X(IPU_ASIN, "asin") X(IPU_ACOS, "acos") X(IPU_ATAN, "atan") \
    X(IPU_ADD, "add") X(IPU_SUB, "sub") X(IPU_MUL, "mul") X(IPU_DIV, "div") \
    X(IPU_FMOD, "fmod") X(IPU_POW, "pow") X(IPU_MAXIMUM, "maximum") X(IPU_MINIMUM, "minimum") \
    X(IPU_NOT, "not") X(IPU_AND, "and") X(IPU_OR, "or") X(IPU_XOR, "xor") \
    X(IPU_SHIFT_LEFT, "shift_left") X(IPU_SHIFT_RIGHT, "shift_right") X(IPU_EQUAL, "equal") X(IPU_LESS, "less") \
    X(IPU_LESS_EQUAL, "less_equal") X(IPU_WHERE, "where")
/* clang-format on */

#endif
