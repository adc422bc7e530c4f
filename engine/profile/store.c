/* Writing a profile into its folder. */
#include "engine/profile/report.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* These return 0, or an errno. */
static int make_folder(const char *path) {
    int error = mkdir(path, 0777) == 0 ? 0 : errno;
    struct stat info;
    if (stat(path, &info) != 0)
        return error;
    return S_ISDIR(info.st_mode) ? 0 : ENOTDIR;
}

static int make_folders(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        int error = make_folder(path);
        *slash = '/';
        if (error)
            return error;
    }
    return make_folder(path);
}

static int write_file(const char *path, const void *bytes, size_t size_bytes) {
    FILE *file = fopen(path, "wx");
    if (!file)
        return errno;
    int error =
        fwrite(bytes, 1, size_bytes, file) != size_bytes || fflush(file) != 0 || fsync(fileno(file)) != 0
            ? errno
            : 0;
    return fclose(file) != 0 && !error ? errno : error;
}

ipu_status *ipu_profile_prepare_folder(const char *folder) {
    char *path = strdup(folder);
    if (!path)
        return ipu_no_memory();
    int error = make_folders(path);
    free(path);
    if (!error && access(folder, W_OK | X_OK) != 0)
        error = errno;
    return error ? ipu_error(IPU_IO, "cannot use '%s' as the profile folder: %s", folder, strerror(error))
                 : NULL;
}

ipu_status *ipu_replace_file(const char *folder, const char *name, const void *bytes, size_t size_bytes) {
    static atomic_uint drafts; /* sessions on several threads may share a folder */
    ipu_arena scratch = {0};
    const char *path = ipu_arena_format(&scratch, "%s/%s", folder, name);
    const char *draft = NULL;
    int error = EEXIST;
    while (error == EEXIST) { /* in a container, a process that was killed had the same id */
        draft = ipu_arena_format(&scratch, "%s/.%s-%ld-%u.tmp", folder, name, (long)getpid(),
                                 atomic_fetch_add(&drafts, 1));
        error = scratch.failed ? ENOMEM : write_file(draft, bytes, size_bytes);
    }
    if (!error && rename(draft, path) != 0)
        error = errno;
    if (error && draft)
        unlink(draft);
    ipu_arena_release(&scratch);
    return error ? ipu_error(IPU_IO, "cannot write the profile '%s/%s': %s", folder, name, strerror(error))
                 : NULL;
}

ipu_status *ipu_profile_save(const ipu_profile *profile, const char *folder) {
    const ipu_image *database = ipu_profile_database(profile);
    const char *json = ipu_profile_json(profile);
    IPU_TRY(ipu_profile_prepare_folder(folder));
    IPU_TRY(ipu_replace_file(folder, "summary.json", json, strlen(json)));
    return ipu_replace_file(folder, "profile.pop", database->bytes, database->size_bytes);
}
