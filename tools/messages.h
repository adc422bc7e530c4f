/* Errors and exit codes. A function of the command that returns an exit_code has said why it failed. */
#ifndef IPU_TOOLS_MESSAGES_H
#define IPU_TOOLS_MESSAGES_H

#include <ipusim/dtype.h>
#include <stdint.h>

typedef enum exit_code {
    EXIT_OK = 0,
    EXIT_ERROR = 1,
    EXIT_USAGE = 2,
    EXIT_DOES_NOT_FIT = 3 /* in its tiles, or in a budget */
} exit_code;

#define TRY(call)                                                                                            \
    do {                                                                                                     \
        exit_code try_code = (call);                                                                         \
        if (try_code != EXIT_OK)                                                                             \
            return try_code;                                                                                 \
    } while (0)

/* One line on standard error, after the command's name. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Says it, and is `code`. A macro lets the static analyser see that. */
#define FAIL(code, ...) (say(__VA_ARGS__), (code))
#define FAIL_NO_MEMORY() FAIL(EXIT_ERROR, "this computer is out of memory")

/* Consumes `status`, and says it unless it is NULL. `file`, which may be NULL, is what it is about. */
exit_code report(ipu_status *status, const char *file);

typedef struct label {
    char chars[256];
} label;

label array_label(ipu_dtype dtype, int rank, const int64_t *dims); /* "float32 [2,3]" */

#endif
