/* Numbers and names as text, for people. */
#ifndef IPU_ENGINE_PROFILE_WORDING_H
#define IPU_ENGINE_PROFILE_WORDING_H

#include "base/arena.h"
#include "base/text.h"

#include <stdio.h>

static inline const char *ipu_plural(int64_t count, const char *ending) {
    return count == 1 ? "" : ending;
}

ipu_label ipu_grouped(int64_t count);         /* "1,234,567" */
ipu_label ipu_rounded(double value);          /* at least three significant digits */
ipu_label ipu_duration_label(double seconds); /* "1.23 ms" */

/* These return `name` itself, or a copy with some bytes spelt as "\xff": those that are not UTF-8, and for a
 * terminal, control characters too. NULL stays NULL, and if the arena fails the result is "". */
const char *ipu_as_unicode(ipu_arena *arena, const char *name);
const char *ipu_as_printable(ipu_arena *arena, const char *name);

ipu_status *ipu_print_text(const ipu_text *text, FILE *file);

#endif
