#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static bool reserve(ipu_text *text, size_t extra) {
    size_t needed = text->length + extra + 1;
    if (needed <= text->capacity)
        return true;
    char *chars = realloc(text->chars, 2 * needed);
    if (!chars)
        return false;
    text->chars = chars;
    text->capacity = 2 * needed;
    return true;
}

void ipu_text_append_v(ipu_text *text, const char *format, va_list args) {
    va_list measured;
    va_copy(measured, args);
    int length = vsnprintf(NULL, 0, format, measured);
    va_end(measured);
    if (text->failed || length < 0 || !reserve(text, (size_t)length)) {
        text->failed = true;
        return;
    }
    vsnprintf(text->chars + text->length, (size_t)length + 1, format, args);
    text->length += (size_t)length;
}

void ipu_text_append(ipu_text *text, const char *format, ...) {
    va_list args;
    va_start(args, format);
    ipu_text_append_v(text, format, args);
    va_end(args);
}

void ipu_text_release(ipu_text *text) {
    free(text->chars);
    *text = (ipu_text){0};
}

ipu_label ipu_dims_label(int rank, const int64_t *dims) {
    enum {
        ROOM_FOR_ONE = 28
    };
    ipu_label label = {"["};
    size_t used = 1;
    int axis = 0;
    for (; axis < rank && used + ROOM_FOR_ONE < sizeof label.chars; axis++)
        used += (size_t)snprintf(label.chars + used, ROOM_FOR_ONE, "%s%" PRId64, axis ? "," : "", dims[axis]);
    snprintf(label.chars + used, sizeof label.chars - used, "%s", axis < rank ? ",...]" : "]");
    return label;
}

ipu_label ipu_bytes_label(int64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double size = (double)bytes;
    int unit = 0;
    for (; size >= 1024; unit++)
        size /= 1024;
    ipu_label label;
    snprintf(label.chars, sizeof label.chars, "%.*f %s", unit > 0, size, units[unit]);
    return label;
}
