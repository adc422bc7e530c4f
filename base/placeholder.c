#include "base/placeholder.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static const char lfs_start[] = "version https://git-lfs";

ipu_status *ipu_refuse_placeholder(const void *bytes, size_t size_bytes, const char *expected) {
    if (size_bytes == 0)
        return ipu_error(IPU_INVALID, "this is empty, not %s", expected);
    if (size_bytes >= strlen(lfs_start) && memcmp(bytes, lfs_start, strlen(lfs_start)) == 0)
        return ipu_error(IPU_INVALID, "this is a Git LFS pointer, not %s: fetch it with 'git lfs pull'",
                         expected);
    return NULL;
}

ipu_status *ipu_refuse_placeholder_file(const char *path, const char *expected) {
    FILE *file = fopen(path, "rb");
    if (!file)
        return NULL;
    char start[sizeof lfs_start];
    size_t size_bytes = fread(start, 1, sizeof start, file);
    bool is_read = !ferror(file);
    (void)fclose(file);
    return is_read ? ipu_annotate(ipu_refuse_placeholder(start, size_bytes, expected), "'%s'", path) : NULL;
}
