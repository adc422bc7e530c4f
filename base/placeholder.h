/* What often stands in place of a file: nothing at all, or a Git LFS pointer. */
#ifndef IPU_BASE_PLACEHOLDER_H
#define IPU_BASE_PLACEHOLDER_H

#include "base/status.h"

/* An error that says which it is, or NULL. `expected` is such as "a profile". */
ipu_status *ipu_refuse_placeholder(const void *bytes, size_t size_bytes, const char *expected);
/* A file that cannot be read passes, for its reader to say why. */
ipu_status *ipu_refuse_placeholder_file(const char *path, const char *expected);

#endif
