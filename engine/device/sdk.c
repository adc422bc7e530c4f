/* Finding the vendor's SDK, and the command that starts its Python. */
#include "base/arena.h"
#include "base/arithmetic.h"

#include <ipusim/sdk.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct ipu_sdk {
    ipu_arena arena;
    const char *folder, *interpreter;
    const char *enable; /* the script to source; "" if the environment is enabled already */
    const char *const *words;
};

/* The vendor's script is for bash. It must not see our arguments, take the program's input or add to its
 * output. */
static const char launcher[] =
    "ipusim_enable=$1; shift; ipusim_words=(\"$@\"); set --\n"
    "if [ -n \"$ipusim_enable\" ] && ! source \"$ipusim_enable\" </dev/null >&2; then\n"
    "    echo \"ipusim: the Poplar SDK's script '$ipusim_enable' failed\" >&2; exit 1\n"
    "fi\n"
    "exec \"${ipusim_words[@]}\"";

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool is_kind(const char *path, mode_t kind) {
    struct stat info;
    return path && stat(path, &info) == 0 && (info.st_mode & S_IFMT) == kind;
}

static bool is_program(const char *path) {
    return is_kind(path, S_IFREG) && access(path, X_OK) == 0;
}

/* NULL unless it is a folder. */
static const char *resolved_folder(ipu_arena *arena, const char *path) {
    char *real = is_kind(path, S_IFDIR) ? realpath(path, NULL) : NULL;
    const char *kept = ipu_arena_string(arena, real);
    free(real);
    return kept;
}

static ipu_status *find_folder(ipu_sdk *sdk) {
    const char *named = variable("IPUSIM_SDK");
    const char *poplar = variable("POPLAR_SDK_ENABLED"); /* a folder inside the SDK's */
    if (!named && !poplar)
        return ipu_error(IPU_UNAVAILABLE, "no Poplar SDK was found: source its `enable` script, or name its "
                                          "folder in IPUSIM_SDK");
    const char *chosen = resolved_folder(&sdk->arena, named);
    if (named && !chosen)
        return ipu_error(IPU_UNAVAILABLE, "IPUSIM_SDK is '%s', but there is no such folder", named);
    if (!poplar) {
        sdk->folder = chosen;
        sdk->enable = ipu_arena_format(&sdk->arena, "%s/enable", chosen);
        if (!is_kind(sdk->enable, S_IFREG))
            return ipu_error(IPU_UNAVAILABLE,
                             "IPUSIM_SDK is '%s', which has no script `enable`: name the folder that the "
                             "Poplar SDK's archive unpacks to",
                             named);
        return NULL;
    }
    sdk->folder = resolved_folder(&sdk->arena, ipu_arena_format(&sdk->arena, "%s/..", poplar));
    sdk->enable = "";
    if (!sdk->folder)
        return ipu_error(IPU_UNAVAILABLE, "POPLAR_SDK_ENABLED is '%s', but there is no such folder", poplar);
    if (chosen && strcmp(chosen, sdk->folder) != 0)
        return ipu_error(IPU_UNAVAILABLE,
                         "IPUSIM_SDK is '%s', but the Poplar SDK in '%s' is enabled already: unset "
                         "IPUSIM_SDK, or start from a shell in which no SDK is enabled",
                         named, sdk->folder);
    return NULL;
}

/* Takes the next folder off a list with colons. NULL at its end. */
static const char *next_folder(ipu_arena *arena, const char **list) {
    const char *start = *list;
    if (!start)
        return NULL;
    size_t length = strcspn(start, ":");
    *list = start[length] ? start + length + 1 : NULL;
    return length ? ipu_arena_format(arena, "%.*s", (int)length, start) : ".";
}

static bool can_start(ipu_arena *arena, const char *name) {
    if (strchr(name, '/'))
        return is_program(name);
    const char *rest = variable("PATH");
    for (const char *folder = next_folder(arena, &rest); folder; folder = next_folder(arena, &rest))
        if (is_program(ipu_arena_format(arena, "%s/%s", folder, name)))
            return true;
    return false;
}

static ipu_status *find_interpreter(ipu_sdk *sdk) {
    const char *named = variable("IPUSIM_SDK_PYTHON");
    sdk->interpreter = named ? ipu_arena_string(&sdk->arena, named) : "python3";
    if (named && !can_start(&sdk->arena, named))
        return ipu_error(IPU_UNAVAILABLE, "IPUSIM_SDK_PYTHON is '%s', but there is no such program", named);
    if (!can_start(&sdk->arena, "bash"))
        return ipu_error(IPU_UNAVAILABLE, "the Poplar SDK needs bash, which is not on PATH");
    return NULL;
}

static const char *python_path_without_ours(ipu_arena *arena) {
    const char *kept = "";
    const char *rest = variable("PYTHONPATH");
    for (const char *folder = next_folder(arena, &rest); kept && folder; folder = next_folder(arena, &rest))
        if (!is_kind(ipu_arena_format(arena, "%s/ipusim/__init__.py", folder), S_IFREG))
            kept = ipu_arena_format(arena, "%s%s%s", kept, *kept ? ":" : "", folder);
    return kept ? ipu_arena_format(arena, "PYTHONPATH=%s", kept) : NULL;
}

static ipu_status *find(ipu_sdk *sdk) {
    IPU_TRY(find_folder(sdk));
    IPU_TRY(find_interpreter(sdk));
    /* If that interpreter finds our packages after all, the device makes them refuse, and not simulate. */
    const char *words[] = {"/usr/bin/env",
                           "IPUSIM_DEVICE=ipu",
                           python_path_without_ours(&sdk->arena),
                           "bash",
                           "-c",
                           launcher,
                           "ipusim",
                           sdk->enable,
                           sdk->interpreter,
                           NULL};
    sdk->words = ipu_arena_copy(&sdk->arena, words, IPU_COUNT(words), sizeof *words);
    return NULL;
}

ipu_status *ipu_sdk_find(ipu_sdk **out_sdk) {
    *out_sdk = NULL;
    ipu_sdk *sdk = calloc(1, sizeof *sdk);
    if (!sdk)
        return ipu_no_memory();
    ipu_status *status = find(sdk);
    if (sdk->arena.failed) {
        ipu_status_free(status);
        status = ipu_no_memory();
    }
    if (status)
        ipu_sdk_destroy(sdk);
    else
        *out_sdk = sdk;
    return status;
}

void ipu_sdk_destroy(ipu_sdk *sdk) {
    if (sdk)
        ipu_arena_release(&sdk->arena);
    free(sdk);
}

const char *ipu_sdk_folder(const ipu_sdk *sdk) {
    return sdk->folder;
}

const char *ipu_sdk_interpreter(const ipu_sdk *sdk) {
    return sdk->interpreter;
}

const char *const *ipu_sdk_python(const ipu_sdk *sdk) {
    return sdk->words;
}
