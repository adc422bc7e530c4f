#include "sim/kernels/expression.h"

#include "sim/kernels/loops.h"

static bool is_comparison(ipu_opcode opcode) {
    return opcode == IPU_EQUAL || opcode == IPU_LESS || opcode == IPU_LESS_EQUAL;
}

static ipu_status *check_counter_term(const ipu_term *terms, const ipu_term *term) {
    bool matches = term->dtype == (term->opcode == IPU_RANDOM_NORMAL ? IPU_FLOAT32 : IPU_UINT32);
    for (int i = 0; i < ipu_opcode_arity(term->opcode); i++)
        matches &= terms[term->operands[i]].dtype == IPU_UINT32;
    return matches ? NULL : ipu_error(IPU_INVALID, "opcode %d works on uint32", (int)term->opcode);
}

static ipu_status *check_operands(const ipu_term *terms, int index) {
    const ipu_term *term = &terms[index];
    int arity = ipu_opcode_arity(term->opcode);
    for (int i = 0; i < arity; i++)
        if (term->operands[i] < 0 || term->operands[i] >= index)
            return ipu_error(IPU_INVALID, "it reads term %d, which does not come before it",
                             term->operands[i]);
    if (term->opcode <= IPU_CAST)
        return NULL;
    if (term->opcode == IPU_REINTERPRET)
        return ipu_dtype_bytes(term->dtype) == sizeof(uint32_t) &&
                       ipu_dtype_bytes(terms[term->operands[0]].dtype) == sizeof(uint32_t)
                   ? NULL
                   : ipu_error(IPU_INVALID, "only 32 bits can be reinterpreted");
    if (term->opcode >= IPU_POSITION)
        return check_counter_term(terms, term);
    /* The two float types are both computed as float32, so they may meet. */
    ipu_word_kind kind = ipu_word_kind_of(terms[term->operands[arity - 1]].dtype);
    bool matches =
        is_comparison(term->opcode) ? term->dtype == IPU_BOOL : ipu_word_kind_of(term->dtype) == kind;
    for (int i = 0; i < arity; i++) {
        ipu_dtype dtype = terms[term->operands[i]].dtype;
        matches &= term->opcode == IPU_WHERE && i == 0 ? dtype == IPU_BOOL : ipu_word_kind_of(dtype) == kind;
    }
    if (!matches || !ipu_best_loops()->elementwise->by_opcode[term->opcode][kind])
        return ipu_error(IPU_INVALID, "opcode %d cannot give %s from these operands", (int)term->opcode,
                         ipu_dtype_name(term->dtype));
    return NULL;
}

static ipu_status *check_term(const ipu_term *terms, int index, int input_count) {
    const ipu_term *term = &terms[index];
    if ((unsigned)term->opcode >= IPU_OPCODE_COUNT)
        return ipu_error(IPU_INVALID, "there is no opcode %d", (int)term->opcode);
    if (!ipu_dtype_is_native(term->dtype))
        return ipu_error(IPU_INVALID, "an IPU cannot hold its dtype");
    if (term->opcode == IPU_INPUT && (term->operands[0] < 0 || term->operands[0] >= input_count))
        return ipu_error(IPU_INVALID, "it reads input %d of %d", term->operands[0], input_count);
    return check_operands(terms, index);
}

ipu_status *ipu_expression_check(const ipu_expression *expression, int input_count) {
    if (expression->term_count < 1 || expression->term_count > IPU_MAX_TERMS || input_count < 0 ||
        input_count > IPU_MAX_EXPRESSION_INPUTS)
        return ipu_error(IPU_INVALID, "an expression cannot have %d terms and %d inputs",
                         expression->term_count, input_count);
    for (int index = 0; index < expression->term_count; index++)
        IPU_TRY(ipu_annotate(check_term(expression->terms, index, input_count), "term %d", index));
    return NULL;
}
