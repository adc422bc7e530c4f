#include "tools/output_file.h"

#include "tools/npy.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Where a path leads once links are followed. */
typedef struct destination {
    char path[PATH_MAX], folder[PATH_MAX];
    bool exists;
    bool is_stream; /* a device or a pipe, which cannot be replaced */
    mode_t mode;
} destination;

typedef struct array {
    ipu_dtype dtype;
    int rank;
    const int64_t *dims;
    const void *data;
    size_t plain_bytes; /* if not 0, the file is that much of `data`, and no array */
} array;

static char draft_path[PATH_MAX];
static atomic_bool has_draft;

/* The static functions that return an int return 0, or an errno. */
static int join_path(char out_path[PATH_MAX], const char *folder, const char *name) {
    return snprintf(out_path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX ? 0 : ENAMETOOLONG;
}

/* Hugging Face's cache names the files in `blobs`, or one level below, by their contents. */
static bool is_blob(const char *real_path) {
    const char *end = strrchr(real_path, '/');
    for (const char *blobs = strstr(real_path, "/blobs/"); blobs; blobs = strstr(blobs + 1, "/blobs/")) {
        const char *slash = blobs + strlen("/blobs");
        if (slash == end || strchr(slash + 1, '/') == end)
            return true;
    }
    return false;
}

static int locate(const char *path, destination *out) {
    struct stat info;
    *out = (destination){.exists = stat(path, &info) == 0};
    if (!out->exists && (errno != ENOENT || !*path))
        return errno;
    if (out->exists ? S_ISDIR(info.st_mode) : path[strlen(path) - 1] == '/')
        return EISDIR;
    out->mode = out->exists ? info.st_mode : 0;
    out->is_stream = out->exists && !S_ISREG(info.st_mode);
    if (out->is_stream)
        return 0;
    char whole[PATH_MAX];
    if (out->exists && !realpath(path, whole))
        return errno;
    /* A link into a store is itself replaced. The superuser gets here with a read-only file too. */
    if (!out->exists || is_blob(whole) || !(info.st_mode & S_IWUSR))
        snprintf(whole, sizeof whole, "%s", path);
    char head[PATH_MAX];
    memcpy(head, whole, sizeof head);
    return realpath(dirname(head), out->folder) ? join_path(out->path, out->folder, basename(whole)) : errno;
}

static exit_code refuse(const char *path, int error) {
    return FAIL(EXIT_ERROR, "cannot write '%s': %s", path,
                error == ENOENT && *path ? "its folder does not exist" : strerror(error));
}

bool output_file_is_stdout(const char *path) {
    struct stat file;
    struct stat out;
    return stat(path, &file) == 0 && fstat(STDOUT_FILENO, &out) == 0 && !S_ISCHR(file.st_mode) &&
           file.st_dev == out.st_dev && file.st_ino == out.st_ino;
}

exit_code output_file_check(const char *path) {
    if (output_file_is_stdout(path))
        return EXIT_OK;
    destination place;
    int error = locate(path, &place);
    if (!error && place.exists && access(path, W_OK) != 0)
        error = errno;
    if (!error && !place.is_stream && access(place.folder, W_OK | X_OK) != 0)
        error = errno;
    return error ? refuse(path, error) : EXIT_OK;
}

bool output_file_same(const char *path, const char *other) {
    destination a;
    destination b;
    return locate(path, &a) == 0 && locate(other, &b) == 0 && !a.is_stream && strcmp(a.path, b.path) == 0;
}

bool output_file_holds_other(const char *path) {
    struct stat info;
    FILE *file = stat(path, &info) == 0 && S_ISREG(info.st_mode) ? fopen(path, "rb") : NULL;
    if (!file)
        return false;
    char start[sizeof NPY_MAGIC] = "";
    size_t size_bytes = fread(start, 1, sizeof start - 1, file);
    fclose(file);
    return size_bytes && strcmp(start, NPY_MAGIC) != 0;
}

static int put(FILE *file, const array *a) {
    bool is_written = a->plain_bytes ? fwrite(a->data, a->plain_bytes, 1, file) == 1
                                     : npy_write(file, a->dtype, a->rank, a->dims, a->data);
    return is_written && fflush(file) == 0 ? 0 : errno;
}

static int write_straight(const char *path, const array *a) {
    FILE *file = fopen(path, "wb");
    if (!file)
        return errno;
    int error = put(file, a);
    return fclose(file) != 0 && !error ? errno : error;
}

static mode_t new_file_mode(void) {
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

static int fill_draft(int descriptor, const destination *place, const array *a) {
    /* Some file systems have no modes, which is no reason to lose the result. */
    (void)fchmod(descriptor, place->exists ? place->mode & 0777 : new_file_mode());
    FILE *file = fdopen(descriptor, "wb");
    if (!file) {
        close(descriptor);
        return ENOMEM;
    }
    int error = put(file, a);
    if (!error && fsync(descriptor) != 0)
        error = errno;
    return fclose(file) != 0 && !error ? errno : error;
}

static int replace(const destination *place, const array *a) {
    if (join_path(draft_path, place->folder, ".ipusim-XXXXXX") != 0)
        return ENAMETOOLONG;
    int descriptor = mkstemp(draft_path);
    if (descriptor < 0)
        return errno;
    has_draft = true;
    int error = fill_draft(descriptor, place, a);
    if (!error && rename(draft_path, place->path) != 0)
        error = errno;
    if (error)
        unlink(draft_path);
    has_draft = false;
    return error;
}

static int write_array(const char *path, const array *a) {
    if (output_file_is_stdout(path))
        return put(stdout, a);
    destination place;
    int error = locate(path, &place);
    if (error)
        return error;
    return place.is_stream ? write_straight(path, a) : replace(&place, a);
}

exit_code output_file_write(const char *path, ipu_dtype dtype, int rank, const int64_t *dims,
                            const void *data) {
    int error = write_array(path, &(array){dtype, rank, dims, data, 0});
    return error ? refuse(path, error) : EXIT_OK;
}

exit_code output_file_write_bytes(const char *path, const void *data, size_t size_bytes) {
    int error = write_array(path, &(array){.data = data, .plain_bytes = size_bytes});
    return error ? refuse(path, error) : EXIT_OK;
}

void output_file_abort(void) {
    if (has_draft)
        unlink(draft_path);
}
