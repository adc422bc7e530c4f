/* A growing string. Start from {0}; check `failed` once, at the end. */
#ifndef IPU_BASE_TEXT_H
#define IPU_BASE_TEXT_H

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct ipu_text {
    char *chars; /* NULL until something is appended */
    size_t length, capacity;
    bool failed;
} ipu_text;

void ipu_text_append(ipu_text *text, const char *format, ...) IPU_PRINTF(2, 3);
void ipu_text_append_v(ipu_text *text, const char *format, va_list args) IPU_PRINTF(2, 0);
void ipu_text_release(ipu_text *text);

/* A short string returned by value, for use inside one printf-like call. */
typedef struct ipu_label {
    char chars[200];
} ipu_label;

ipu_label ipu_dims_label(int rank, const int64_t *dims); /* "[2,3]" */
ipu_label ipu_bytes_label(int64_t bytes);                /* "12.3 KiB" */
ipu_label ipu_suggestion_label(const char *nearest);     /* " (did you mean 'x'?)", or "" for NULL */

#endif
