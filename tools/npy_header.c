/* The text of a .npy header: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), } */
#include "tools/npy.h"

#include <ctype.h>
#include <string.h>

enum {
    SEEN_DESCR = 1,
    SEEN_ORDER = 2,
    SEEN_SHAPE = 4,
    STRING_CHARS = 32
};

static void skip_spaces(const char **cursor) {
    while (isspace((unsigned char)**cursor))
        ++*cursor;
}

static bool take(const char **cursor, const char *token) {
    skip_spaces(cursor);
    bool is_there = strncmp(*cursor, token, strlen(token)) == 0;
    *cursor += is_there ? strlen(token) : 0;
    return is_there;
}

static bool take_string(const char **cursor, char out_string[STRING_CHARS]) {
    if (!take(cursor, "'") && !take(cursor, "\""))
        return false;
    char quote = (*cursor)[-1];
    size_t length = 0;
    for (; **cursor != quote; ++*cursor) {
        if (!isprint((unsigned char)**cursor) || length + 1 == STRING_CHARS)
            return false;
        out_string[length++] = **cursor;
    }
    ++*cursor;
    out_string[length] = '\0';
    return true;
}

static bool take_shape(const char **cursor, shape *out_shape) {
    out_shape->rank = 0;
    if (!take(cursor, "("))
        return false;
    while (!take(cursor, ")")) {
        if (!shape_take_extent(out_shape, cursor))
            return false;
        take(cursor, "L"); /* Python 2's long integers */
        if (!take(cursor, ","))
            return take(cursor, ")");
    }
    return true;
}

char npy_kind(ipu_dtype dtype) {
    return ipu_dtype_name(dtype)[0];
}

static const char *foreign_contents(char kind) {
    switch (kind) {
    case 'O':
        return "Python objects";
    case 'U':
    case 'S':
    case 'a':
        return "strings";
    case 'c':
        return "complex numbers";
    case 'M':
    case 'm':
        return "dates or times";
    default:
        return "a type that ipusim lacks";
    }
}

static bool parse_descr(const char *descr, npy_header *header, npy_fault *fault) {
    const char *type = descr + strspn(descr, "<>|=");
    header->is_byte_swapped = (descr[0] == '<' || descr[0] == '>') && descr[0] != NPY_HOST_ORDER;
    for (ipu_dtype dtype = 0; dtype <= IPU_FLOAT64; dtype++) {
        char known[STRING_CHARS];
        snprintf(known, sizeof known, "%c%zu", npy_kind(dtype), ipu_dtype_bytes(dtype));
        if (strcmp(type, known) == 0) {
            header->dtype = dtype;
            return true;
        }
    }
    return NPY_REFUSE(fault, "holds %s (dtype '%s')", foreign_contents(type[0]), descr);
}

/* Which entry it read; 0 if it could not. */
static unsigned take_entry(const char **cursor, npy_header *header, npy_fault *fault) {
    char key[STRING_CHARS];
    char descr[STRING_CHARS] = "";
    if (!take_string(cursor, key) || !take(cursor, ":"))
        return 0;
    if (strcmp(key, "shape") == 0)
        return take_shape(cursor, &header->shape) ? SEEN_SHAPE : 0;
    if (strcmp(key, "fortran_order") == 0) {
        header->is_fortran_order = take(cursor, "True");
        return header->is_fortran_order || take(cursor, "False") ? SEEN_ORDER : 0;
    }
    if (strcmp(key, "descr") != 0)
        return 0;
    if (take(cursor, "["))
        return NPY_REFUSE(fault, "holds records with named fields");
    return take_string(cursor, descr) && parse_descr(descr, header, fault) ? SEEN_DESCR : 0;
}

bool npy_parse_header(const char *text, npy_header *out_header, npy_fault *fault) {
    snprintf(fault->chars, sizeof fault->chars, "has a damaged .npy header"); /* unless more is known */
    unsigned seen = 0;
    if (!take(&text, "{"))
        return false;
    for (bool has_comma = true; !take(&text, "}"); has_comma = take(&text, ",")) {
        unsigned entry = has_comma ? take_entry(&text, out_header, fault) : 0;
        if (!entry)
            return false;
        seen |= entry;
    }
    return seen == (SEEN_DESCR | SEEN_ORDER | SEEN_SHAPE);
}
