#include "tools/messages.h"

#include "tools/progress.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

void say(const char *format, ...) {
    progress_end();
    fflush(stdout);
    va_list args;
    va_start(args, format);
    fputs("ipusim: ", stderr);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
}

exit_code report(ipu_status *status, const char *file) {
    if (!status)
        return EXIT_OK;
    ipu_code cause = ipu_status_code(status);
    exit_code code = cause == IPU_DOES_NOT_FIT || cause == IPU_OVER_BUDGET ? EXIT_DOES_NOT_FIT : EXIT_ERROR;
    say("%s%s%s", file ? file : "", file ? ": " : "", ipu_status_message(status));
    ipu_status_free(status);
    return code;
}

label array_label(ipu_dtype dtype, int rank, const int64_t *dims) {
    enum {
        ROOM_FOR_ONE = 28
    };
    label text;
    size_t used = (size_t)snprintf(text.chars, sizeof text.chars, "%s [", ipu_dtype_name(dtype));
    int axis = 0;
    for (; axis < rank && used + ROOM_FOR_ONE < sizeof text.chars; axis++)
        used += (size_t)snprintf(text.chars + used, ROOM_FOR_ONE, "%s%" PRId64, axis ? "," : "", dims[axis]);
    snprintf(text.chars + used, sizeof text.chars - used, "%s", axis < rank ? ",...]" : "]");
    return text;
}
