/* Putting an array in a file, so that a failure leaves the old file whole. */
#ifndef IPU_TOOLS_OUTPUT_FILE_H
#define IPU_TOOLS_OUTPUT_FILE_H

#include "tools/messages.h"

#include <stdbool.h>

/* Whether `path` could be written, without touching it. */
exit_code output_file_check(const char *path);
/* Whether an array written to `path` would land in standard output. */
bool output_file_is_stdout(const char *path);
/* Whether writing one path would replace the other. */
bool output_file_same(const char *path, const char *other);
/* Whether a file is there that holds something, and not an array. */
bool output_file_holds_other(const char *path);

exit_code output_file_write(const char *path, ipu_dtype dtype, int rank, const int64_t *dims,
                            const void *data);
exit_code output_file_write_bytes(const char *path, const void *data, size_t size_bytes);
/* Removes a half-written file, from a signal handler. */
void output_file_abort(void);

#endif
