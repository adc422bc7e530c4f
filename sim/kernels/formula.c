#include "sim/kernels/formula.h"

#include "base/arithmetic.h"

#include <math.h>

enum {
    /* The longest terms are a cast that rounds at random, and the power -0.75. The store is like a cast. */
    MAX_INSTRUCTIONS = 8 * (IPU_MAX_TERMS + 1),
    MAX_CONSTANTS = 2 * (IPU_MAX_TERMS + 1)
};

/* Until registers are assigned, a value in one has the number of its instruction for an offset. */
typedef struct value {
    ipu_place place;
    unsigned varies;
} value;

typedef struct compiler {
    const ipu_formula_spec *spec;
    const ipu_elementwise_loops *elementwise;
    const ipu_convert_loops *convert;
    const ipu_number_loops *number;
    value terms[IPU_MAX_TERMS], repeated_terms[IPU_MAX_TERMS];
    ipu_instruction instructions[MAX_INSTRUCTIONS];
    uint32_t constants[MAX_CONSTANTS];
    int instruction_count, constant_count;
    bool reads_positions, reads_key;
} compiler;

static value constant(compiler *c, ipu_dtype dtype, double number) {
    int index = c->constant_count++;
    if (ipu_dtype_is_float(dtype)) {
        ipu_element_store(IPU_FLOAT32, c->constants, index, number);
    } else {
        ipu_element_store(dtype, &c->constants[index], 0, number);
        c->constants[index] = (uint32_t)(int64_t)ipu_element_load(dtype, &c->constants[index], 0);
    }
    return (value){{IPU_BASE_CONSTANTS, index * IPU_WORD_BYTES}, 0};
}

static value append(compiler *c, ipu_instruction instruction) {
    instruction.result = (ipu_place){IPU_BASE_REGISTERS, c->instruction_count};
    c->instructions[c->instruction_count++] = instruction;
    return (value){instruction.result, instruction.varies};
}

/* Each operand is a scalar, or varies as the result does. */
static value emit3(compiler *c, ipu_element_loop *loop, value x, value y, value z) {
    unsigned varies = x.varies | y.varies | z.varies;
    unsigned scalars = (x.varies ? 0 : 1U) | (y.varies ? 0 : 2U) | (z.varies ? 0 : 4U);
    return append(c, (ipu_instruction){.loop = loop,
                                       .operands = {x.place, y.place, z.place},
                                       .varies = varies,
                                       .scalars = varies ? scalars : 0});
}

/* A NULL loop does nothing. */
static value emit1(compiler *c, ipu_element_loop *loop, value x) {
    return loop ? emit3(c, loop, x, x, x) : x;
}

static value emit2(compiler *c, ipu_opcode opcode, ipu_word_kind kind, value x, value y) {
    return emit3(c, c->elementwise->by_opcode[opcode][kind], x, y, y);
}

static value fill_patch(compiler *c, value x) {
    if (x.varies == c->spec->patch_varies)
        return x;
    ipu_repeat_loop *repeat =
        x.varies == IPU_ALONG_WIDTH ? c->convert->repeat_row : c->convert->repeat_column;
    return append(c, (ipu_instruction){.repeat = repeat,
                                       .operands = {x.place, x.place, x.place},
                                       .varies = c->spec->patch_varies,
                                       .scalars = !x.varies});
}

/* A term as an operand of an instruction that varies so. */
static value operand(compiler *c, int term, unsigned varies) {
    value x = c->terms[term];
    if (!x.varies || x.varies == varies)
        return x;
    if (!c->repeated_terms[term].varies)
        c->repeated_terms[term] = fill_patch(c, x);
    return c->repeated_terms[term];
}

static value compile_input(compiler *c, int input, ipu_dtype dtype) {
    value x = {{input, 0}, c->spec->input_varies[input]};
    return ipu_dtype_bytes(dtype) == IPU_WORD_BYTES ? x : emit1(c, c->convert->load[dtype], x);
}

static value positions(compiler *c) {
    c->reads_positions = true;
    return (value){{IPU_BASE_POSITIONS, 0}, c->spec->patch_varies};
}

/* Each `occasion` in one expression draws its own bits. */
static value round_at_random(compiler *c, value x, ipu_dtype to, int occasion) {
    const value key[] = {{{IPU_BASE_KEY, 0}, 0}, {{IPU_BASE_KEY, IPU_WORD_BYTES}, 0}};
    c->reads_key = true;
    value varied = emit2(c, IPU_XOR, IPU_WORD_UNSIGNED, key[1], constant(c, IPU_UINT32, occasion));
    value bits = emit3(c, c->number->random_bits, key[0], varied, positions(c));
    return emit3(c, c->number->round_at_random[to], fill_patch(c, x), bits, bits);
}

/* Applies the modes, so that what remains is to round to nearest and to saturate. */
static value before_narrowing(compiler *c, value x, ipu_dtype to, int occasion) {
    const ipu_narrowing *narrowing = &c->spec->narrowing;
    if (narrowing->is_stochastic && c->number->round_at_random[to])
        x = round_at_random(c, x, to, occasion);
    return narrowing->half_overflows_to_nan && to == IPU_FLOAT16 ? emit1(c, c->number->overflow_to_nan, x)
                                                                 : x;
}

static value compile_cast(compiler *c, value x, ipu_dtype from, ipu_dtype to, int occasion) {
    if (ipu_dtype_is_float8(from))
        return compile_cast(c, emit1(c, c->number->float8[from].decode, x), IPU_FLOAT32, to, occasion);
    ipu_word_kind from_kind = ipu_word_kind_of(from), to_kind = ipu_word_kind_of(to);
    if (to == IPU_BOOL)
        return emit1(c, c->elementwise->is_nonzero[from_kind], x);
    if (to_kind == IPU_WORD_FLOAT || ipu_dtype_is_float8(to)) {
        x = before_narrowing(c, emit1(c, c->elementwise->to_float[from_kind], x), to, occasion);
        x = emit1(c, c->number->float8[to].encode[c->spec->narrowing.float8_overflows_to_nan], x);
    } else if (from_kind == IPU_WORD_FLOAT) {
        x = emit1(c, c->elementwise->from_float[to_kind], x);
        if (ipu_dtype_bytes(to) == IPU_WORD_BYTES)
            return x;
        x = emit2(c, IPU_MAXIMUM, to_kind, x, constant(c, to, -INFINITY));
        return emit2(c, IPU_MINIMUM, to_kind, x, constant(c, to, INFINITY));
    }
    return emit1(c, c->elementwise->confine[to], x);
}

/* Negative powers are taken as reciprocals, which is safe only where the positive one cannot overflow. */
static bool is_simple_exponent(double exponent) {
    double size = fabs(exponent);
    return size == 0.5 || size == 0.75 || size == 1 || exponent == 2 || exponent == 3;
}

static value compile_simple_power(compiler *c, value x, double exponent) {
    ipu_element_loop *square_root = c->elementwise->by_opcode[IPU_SQRT][IPU_WORD_FLOAT];
    double size = fabs(exponent);
    value power = size < 1 ? emit1(c, square_root, x) : x;
    if (size == 0.75)
        power = emit2(c, IPU_MUL, IPU_WORD_FLOAT, power, emit1(c, square_root, power));
    for (int factor = 2; factor <= size; factor++)
        power = emit2(c, IPU_MUL, IPU_WORD_FLOAT, power, x);
    return exponent < 0 ? emit2(c, IPU_DIV, IPU_WORD_FLOAT, constant(c, IPU_FLOAT32, 1), power) : power;
}

static bool may_overflow(ipu_opcode opcode) {
    return opcode <= IPU_POW || opcode == IPU_NOT || opcode == IPU_SHIFT_LEFT;
}

/* Where float32 gives an infinity from finite operands, float16 on an IPU overflows instead. Logarithms
 * keep theirs, which ONNX requires. */
static value keep_half_finite(compiler *c, const ipu_term *term, value result, value x, value y) {
    ipu_opcode opcode = term->opcode;
    bool may_be_infinite = opcode == IPU_EXP || opcode == IPU_EXPM1 || opcode == IPU_DIV || opcode == IPU_POW;
    return term->dtype == IPU_FLOAT16 && may_be_infinite ? emit3(c, c->number->keep_finite, result, x, y)
                                                         : result;
}

static ipu_element_loop *loop_of(const compiler *c, ipu_opcode opcode, ipu_word_kind kind) {
    if (opcode == IPU_RANDOM_BITS)
        return c->number->random_bits;
    return opcode == IPU_RANDOM_NORMAL ? c->number->random_normal : c->elementwise->by_opcode[opcode][kind];
}

static value compile_operation(compiler *c, const ipu_term *term) {
    int arity = ipu_opcode_arity(term->opcode);
    const ipu_term *last = &c->spec->expression.terms[term->operands[arity - 1]];
    ipu_word_kind kind = ipu_word_kind_of(last->dtype);
    value first = c->terms[term->operands[0]];
    if (term->opcode == IPU_CAST)
        return compile_cast(c, first, last->dtype, term->dtype, (int)(term - c->spec->expression.terms));
    if (term->opcode == IPU_REINTERPRET)
        return first;
    if (term->opcode == IPU_NOT && term->dtype == IPU_BOOL)
        return emit2(c, IPU_XOR, kind, first, constant(c, IPU_BOOL, 1));
    if (term->opcode == IPU_POW && kind == IPU_WORD_FLOAT && last->opcode == IPU_IMMEDIATE &&
        is_simple_exponent(last->immediate))
        return keep_half_finite(c, term, compile_simple_power(c, first, last->immediate), first, first);

    unsigned varies = 0;
    for (int i = 0; i < arity; i++)
        varies |= c->terms[term->operands[i]].varies;
    value operands[3];
    for (int i = 0; i < 3; i++)
        operands[i] = operand(c, term->operands[i < arity ? i : 0], varies);
    value result = emit3(c, loop_of(c, term->opcode, kind), operands[0], operands[1], operands[2]);
    if (kind != IPU_WORD_FLOAT && may_overflow(term->opcode))
        return emit1(c, c->elementwise->confine[term->dtype], result);
    return keep_half_finite(c, term, result, operands[0], operands[1]);
}

static value compile_terms(compiler *c) {
    const ipu_term *terms = c->spec->expression.terms;
    int last = c->spec->expression.term_count - 1;
    bool is_needed[IPU_MAX_TERMS] = {false};
    is_needed[last] = true;
    for (int index = last; index > 0; index--)
        for (int i = 0; is_needed[index] && i < ipu_opcode_arity(terms[index].opcode); i++)
            is_needed[terms[index].operands[i]] = true;
    for (int index = 0; index <= last; index++) {
        const ipu_term *term = &terms[index];
        if (!is_needed[index])
            continue;
        if (term->opcode == IPU_INPUT)
            c->terms[index] = compile_input(c, term->operands[0], term->dtype);
        else if (term->opcode == IPU_IMMEDIATE)
            c->terms[index] = constant(c, term->dtype, term->immediate);
        else if (term->opcode == IPU_POSITION)
            c->terms[index] = positions(c);
        else
            c->terms[index] = compile_operation(c, term);
    }
    return c->terms[last];
}

/* The last instruction, if it computes `x` element by element. */
static const ipu_instruction *final_producer(const compiler *c, value x) {
    bool is_last = x.place.base == IPU_BASE_REGISTERS && x.place.offset_bytes == c->instruction_count - 1;
    return is_last && c->instructions[x.place.offset_bytes].loop ? &c->instructions[x.place.offset_bytes]
                                                                 : NULL;
}

static void compile_store(compiler *c, value x) {
    ipu_dtype dtype = c->spec->output_dtype;
    if (ipu_dtype_is_float(dtype) && c->spec->scale != 1)
        x = emit2(c, IPU_MUL, IPU_WORD_FLOAT, x, constant(c, IPU_FLOAT32, c->spec->scale));
    const ipu_instruction *producer = final_producer(c, x);
    if (producer && dtype != IPU_BOOL && producer->loop == c->elementwise->confine[dtype]) {
        x.place = producer->operands[0]; /* the store rounds or wraps in the same way */
        c->instruction_count--;
    } else if (dtype == IPU_FLOAT16) {
        x = before_narrowing(c, x, dtype, IPU_MAX_TERMS);
    }
    x = fill_patch(c, x);
    if (ipu_dtype_bytes(dtype) < IPU_WORD_BYTES || !final_producer(c, x))
        emit1(c, c->convert->store[dtype], x);
    c->instructions[c->instruction_count - 1].result = (ipu_place){IPU_BASE_OUTPUT, 0};
}

/* Reuses a register after its last reader, so that a long expression stays in the first-level cache. */
static void assign_registers(compiler *c, ipu_formula *formula) {
    const int bytes_each =
        (int)(ipu_round_up(c->spec->patch_elems, IPU_MAX_LANES) + IPU_MAX_LANES) * IPU_WORD_BYTES;
    int last_reader[MAX_INSTRUCTIONS] = {0}, busy_until[MAX_INSTRUCTIONS], register_count = 0;
    for (int index = 0; index < c->instruction_count; index++)
        for (int i = 0; i < 3; i++)
            if (c->instructions[index].operands[i].base == IPU_BASE_REGISTERS)
                last_reader[c->instructions[index].operands[i].offset_bytes] = index;
    if (formula->result.base == IPU_BASE_REGISTERS)
        last_reader[formula->result.offset_bytes] = c->instruction_count;
    for (int index = 0; index < c->instruction_count; index++) {
        ipu_instruction *instruction = &c->instructions[index];
        for (int i = 0; i < 3; i++)
            if (instruction->operands[i].base == IPU_BASE_REGISTERS)
                instruction->operands[i] = c->instructions[instruction->operands[i].offset_bytes].result;
        if (instruction->result.base != IPU_BASE_REGISTERS)
            continue;
        int chosen = 0;
        while (chosen < register_count && busy_until[chosen] >= index)
            chosen++;
        register_count += chosen == register_count;
        busy_until[chosen] = last_reader[index];
        instruction->result.offset_bytes = chosen * bytes_each;
    }
    if (formula->result.base == IPU_BASE_REGISTERS)
        formula->result = c->instructions[formula->result.offset_bytes].result;
    formula->register_bytes = (size_t)register_count * (size_t)bytes_each;
}

ipu_status *ipu_formula_compile(ipu_arena *arena, const ipu_loops *loops, const ipu_formula_spec *spec,
                                ipu_formula *out_formula) {
    compiler c = {
        .spec = spec, .elementwise = loops->elementwise, .convert = loops->convert, .number = loops->number};
    ipu_formula formula = {.result = {IPU_BASE_OUTPUT, 0}};
    value result = compile_terms(&c);
    if (spec->stores)
        compile_store(&c, result);
    else
        formula.result = fill_patch(&c, result).place;
    assign_registers(&c, &formula);
    formula.reads_positions = c.reads_positions;
    formula.reads_key = c.reads_key;
    formula.instruction_count = c.instruction_count;
    formula.instructions =
        ipu_arena_copy(arena, c.instructions, (size_t)c.instruction_count, sizeof *c.instructions);
    formula.constants = ipu_arena_copy(arena, c.constants, (size_t)c.constant_count, sizeof *c.constants);
    *out_formula = formula;
    return formula.instructions && formula.constants ? NULL : ipu_no_memory();
}
