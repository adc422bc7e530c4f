/* Looking for saved profiles in a tree of folders. */
#include "engine/profile/saved.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char *joined(ipu_arena *arena, const char *folder, const char *name) {
    bool needs_slash = *folder && folder[strlen(folder) - 1] != '/';
    return ipu_arena_format(arena, "%s%s%s", folder, needs_slash ? "/" : "", name);
}

static bool is_file(const char *path) {
    struct stat info;
    return path && stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

/* Links to folders are not followed, so the search ends. */
static ipu_status *search(ipu_arena *arena, const char *folder, const char *name, ipu_found *found) {
    const char *file = joined(arena, folder, "profile.pop");
    if (is_file(file))
        (void)IPU_PUSH(arena, found->profiles, (ipu_found_profile){name, folder, file});
    DIR *listing = opendir(folder);
    if (!listing)
        return ipu_error(IPU_IO, "cannot read the folder '%s': %s", folder, strerror(errno));
    ipu_status *status = NULL;
    for (struct dirent *entry; !status && (entry = readdir(listing));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        const char *path = joined(arena, folder, entry->d_name);
        const char *inner_name = joined(arena, name, entry->d_name);
        struct stat info;
        if (arena->failed)
            status = ipu_no_memory();
        else if (lstat(path, &info) == 0 && S_ISDIR(info.st_mode))
            status = search(arena, path, inner_name, found);
    }
    closedir(listing);
    return status;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const ipu_found_profile *)a)->name, ((const ipu_found_profile *)b)->name);
}

ipu_status *ipu_find_profiles(ipu_arena *arena, const char *path, ipu_found *out_found) {
    *out_found = (ipu_found){.root = path};
    if (!path || !*path)
        return ipu_error(IPU_INVALID, "the name of a profile's folder is empty");
    if (is_file(path)) {
        const char *slash = strrchr(path, '/');
        out_found->root = slash ? ipu_arena_format(arena, "%.*s", (int)(slash - path) + 1, path) : ".";
        (void)IPU_PUSH(arena, out_found->profiles, (ipu_found_profile){"", out_found->root, path});
    } else {
        IPU_TRY(search(arena, path, "", out_found));
    }
    if (arena->failed)
        return ipu_no_memory();
    if (!out_found->profiles.count)
        return ipu_error(IPU_INVALID,
                         "there is no profile.pop in '%s' or its subfolders: make one with --profile", path);
    qsort(out_found->profiles.items, out_found->profiles.count, sizeof(ipu_found_profile), by_name);
    return NULL;
}
