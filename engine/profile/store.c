/* Writing a profile into its folder. */
#include "engine/profile/profile.h"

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

static int write_file(const char *path, const char *contents) {
    FILE *file = fopen(path, "wx");
    if (!file)
        return errno;
    int error = fputs(contents, file) < 0 || fflush(file) != 0 || fsync(fileno(file)) != 0 ? errno : 0;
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

static ipu_status *replace_file(const char *path, const char *draft, const char *contents) {
    int error = write_file(draft, contents);
    if (!error && rename(draft, path) != 0)
        error = errno;
    if (!error)
        return NULL;
    unlink(draft);
    return ipu_error(IPU_IO, "cannot write the profile '%s': %s", path, strerror(error));
}

ipu_status *ipu_profile_save(const ipu_profile *profile, const char *folder) {
    static atomic_uint drafts; /* sessions on several threads may share a folder */
    IPU_TRY(ipu_profile_prepare_folder(folder));
    ipu_arena scratch = {0};
    const char *path = ipu_arena_format(&scratch, "%s/summary.json", folder);
    const char *draft = ipu_arena_format(&scratch, "%s/.summary-%ld-%u.tmp", folder, (long)getpid(),
                                         atomic_fetch_add(&drafts, 1));
    ipu_status *status =
        scratch.failed ? ipu_no_memory() : replace_file(path, draft, ipu_profile_json(profile));
    ipu_arena_release(&scratch);
    return status;
}
