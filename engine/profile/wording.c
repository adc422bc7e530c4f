#include "engine/profile/wording.h"

#include "base/arithmetic.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

ipu_label ipu_grouped(int64_t count) {
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRId64, count);
    ipu_label label = {""};
    char *next = label.chars;
    for (int i = 0; i < length; i++) {
        if (i > (count < 0) && (length - i) % 3 == 0)
            *next++ = ',';
        *next++ = digits[i];
    }
    return label;
}

ipu_label ipu_rounded(double value) {
    if (value >= 100 && value < 0x1p62)
        return ipu_grouped(llround(value));
    ipu_label label;
    snprintf(label.chars, sizeof label.chars, "%.3g", value);
    return label;
}

ipu_label ipu_duration_label(double seconds) {
    static const char *const units[] = {"s", "ms", "us", "ns"};
    size_t unit = 0;
    for (; seconds < 1 && unit + 1 < IPU_COUNT(units); unit++)
        seconds *= 1000;
    ipu_label label;
    snprintf(label.chars, sizeof label.chars, "%.40s %s", ipu_rounded(seconds).chars, units[unit]);
    return label;
}

/* The bytes of the character at `chars`, or 0 if it is malformed or unwanted. */
static size_t character_bytes(const char *chars, bool wants_controls) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    uint32_t code = (unsigned char)chars[0];
    size_t length = code < 0x80   ? 1
                    : code < 0xC0 ? 0
                    : code < 0xE0 ? 2
                    : code < 0xF0 ? 3
                    : code < 0xF8 ? 4
                                  : 0;
    if (length > 1)
        code &= 0x7FU >> length;
    for (size_t i = 1; i < length; i++) {
        if (((unsigned char)chars[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | ((unsigned char)chars[i] & 0x3F);
    }
    bool is_valid = code >= least[length] && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
    bool is_control = code < 0x20 || (code >= 0x7F && code < 0xA0);
    return is_valid && (wants_controls || !is_control) ? length : 0;
}

static const char *spelt_out(ipu_arena *arena, const char *name, bool wants_controls) {
    const char *rest = name;
    while (rest && *rest && character_bytes(rest, wants_controls))
        rest += character_bytes(rest, wants_controls);
    if (!rest || !*rest)
        return name;
    char *copy = ipu_arena_alloc(arena, strlen(name) + 1, strlen("\\xff"));
    if (!copy)
        return "";
    for (char *next = copy; *name;) {
        size_t length = character_bytes(name, wants_controls);
        memcpy(next, name, length);
        next += length ? length : (size_t)snprintf(next, sizeof "\\xff", "\\x%02x", (unsigned char)*name);
        name += length ? length : 1;
    }
    return copy;
}

const char *ipu_as_unicode(ipu_arena *arena, const char *name) {
    return spelt_out(arena, name, true);
}

const char *ipu_as_printable(ipu_arena *arena, const char *name) {
    return spelt_out(arena, name, false);
}

ipu_status *ipu_print_text(const ipu_text *text, FILE *file) {
    if (text->failed)
        return ipu_no_memory();
    if (text->length && (fputs(text->chars, file) == EOF || fflush(file) != 0))
        return ipu_error(IPU_IO, "cannot print: %s", strerror(errno));
    return NULL;
}
