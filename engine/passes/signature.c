/* Telling whether nodes do the same thing. */
#include "engine/passes/repeats.h"

#include <string.h>

static void add(ipu_arena *arena, ipu_signature *signature, int64_t number) {
    (void)IPU_PUSH(arena, *signature, number);
}

static void add_real(ipu_arena *arena, ipu_signature *signature, double real) {
    int64_t bits;
    memcpy(&bits, &real, sizeof bits);
    add(arena, signature, bits);
}

static void add_list(ipu_arena *arena, ipu_signature *signature, size_t count, const int64_t *numbers) {
    add(arena, signature, (int64_t)count);
    for (size_t i = 0; i < count; i++)
        add(arena, signature, numbers[i]);
}

static void add_type(ipu_arena *arena, ipu_signature *signature, const ipu_type *type) {
    add(arena, signature, type->dtype);
    add_list(arena, signature, (size_t)type->rank, type->dims);
}

static void add_attr(ipu_arena *arena, ipu_signature *signature, const ipu_attr *attr) {
    for (const char *letter = attr->name; *letter; letter++)
        add(arena, signature, *letter);
    add(arena, signature, 0);
    add(arena, signature, attr->ints != NULL);
    if (attr->ints)
        add_list(arena, signature, attr->count, attr->ints);
    else
        add_real(arena, signature, attr->real);
}

static void add_payload(ipu_arena *arena, ipu_signature *signature, const ipu_payload *payload) {
    add(arena, signature, (intptr_t)payload->stream);
    add(arena, signature, (intptr_t)payload->remote_buffer);
    add(arena, signature, (intptr_t)payload->name);
    add(arena, signature, (intptr_t)payload->host_call);
    add_type(arena, signature, &payload->type);
    add(arena, signature, payload->expression.term_count);
    for (int t = 0; t < payload->expression.term_count; t++) {
        const ipu_term *term = &payload->expression.terms[t];
        add_list(arena, signature,
                 IPU_LIST(int64_t, term->opcode, term->dtype, term->operands[0], term->operands[1],
                          term->operands[2]));
        add_real(arena, signature, term->immediate);
    }
    bool is_splat = payload->contents && payload->contents->is_splat;
    add(arena, signature, is_splat ? -1 : (intptr_t)payload->contents);
    add_real(arena, signature, is_splat ? payload->contents->splat : 0);
}

void ipu_sign_node(ipu_arena *arena, ipu_signature *signature, const ipu_node *node) {
    add_list(arena, signature,
             IPU_LIST(int64_t, (intptr_t)node->op, (int64_t)node->input_count, (int64_t)node->attr_count));
    for (size_t i = 0; i < node->input_count; i++)
        add_type(arena, signature, &node->in[i]->type);
    for (size_t i = 0; i < node->attr_count; i++)
        add_attr(arena, signature, &node->attrs[i]);
    add_payload(arena, signature, &node->payload);
}

static ipu_signature signature_of_floating(ipu_arena *arena, const ipu_value *value) {
    ipu_signature signature = {0};
    for (; value; value = value->producer->input_count ? value->producer->in[0] : NULL)
        ipu_sign_node(arena, &signature, value->producer);
    return signature;
}

bool ipu_same_floating(ipu_arena *arena, const ipu_value *a, const ipu_value *b) {
    if (!ipu_value_is_floating(a) || !ipu_value_is_floating(b))
        return false;
    if (a == b)
        return true;
    ipu_signature x = signature_of_floating(arena, a);
    ipu_signature y = signature_of_floating(arena, b);
    return x.items && y.items && x.count == y.count &&
           memcmp(x.items, y.items, x.count * sizeof *x.items) == 0;
}
