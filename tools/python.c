#include "tools/python.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Neither the current folder nor a folder that is merely called ipusim counts. */
static const char probe[] = "import importlib.util, sys\n"
                            "sys.path[:] = filter(None, sys.path)\n"
                            "spec = importlib.util.find_spec('ipusim')\n"
                            "sys.exit(not (spec and spec.origin))";

/* False unless that makes the path of a program. */
static bool join(const char *folder, size_t folder_length, const char *name, path *out_path) {
    int length = snprintf(out_path->chars, PATH_BYTES, "%.*s%s/%s", (int)folder_length, folder,
                          folder_length ? "" : ".", name);
    struct stat info;
    return length > 0 && length < PATH_BYTES && stat(out_path->chars, &info) == 0 && S_ISREG(info.st_mode) &&
           access(out_path->chars, X_OK) == 0;
}

static bool has_ipusim(const path *python) {
    pid_t child = fork();
    if (child == 0) {
        int nothing = open("/dev/null", O_RDWR);
        for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
            dup2(nothing, stream);
        execl(python->chars, python->chars, "-c", probe, (char *)NULL);
        _exit(1);
    }
    int status = 0;
    while (child > 0 && waitpid(child, &status, 0) < 0)
        if (errno != EINTR)
            return errno == ECHILD; /* the caller ignores SIGCHLD, which hides the answer */
    return child > 0 && WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

static bool is_any_program(const path *program) {
    (void)program;
    return true;
}

/* As a shell would look for `name`, but for the first that `suits`. */
static bool look_up(const char *name, bool (*suits)(const path *), path *out_path) {
    const char *slash = strrchr(name, '/');
    if (slash)
        return join(name, slash == name ? 1 : (size_t)(slash - name), slash + 1, out_path) && suits(out_path);
    for (const char *folder = getenv("PATH"); folder; folder = strchr(folder, ':')) {
        folder += *folder == ':';
        if (join(folder, strcspn(folder, ":"), name, out_path) && suits(out_path))
            return true;
    }
    return false;
}

/* Links are followed for the command, as installers make those, but not for Python, which would then miss its
 * virtual environment. */
static bool look_beside(const char *command, const char *name, path *out_python) {
    char *self = look_up(command, is_any_program, out_python) ? realpath(out_python->chars, NULL) : NULL;
    bool is_found =
        self && join(self, (size_t)(strrchr(self, '/') - self), name, out_python) && has_ipusim(out_python);
    free(self);
    return is_found;
}

static exit_code take_chosen(const char *chosen, path *out_python) {
    if (!look_up(chosen, is_any_program, out_python))
        return FAIL(EXIT_ERROR, "IPUSIM_PYTHON is '%s', but there is no such program", chosen);
    if (!has_ipusim(out_python))
        return FAIL(EXIT_ERROR, "IPUSIM_PYTHON is '%s', which is not a Python with the package ipusim",
                    chosen);
    return EXIT_OK;
}

exit_code python_find(const char *command, path *out_python) {
    const char *chosen = getenv("IPUSIM_PYTHON");
    if (chosen && *chosen)
        return take_chosen(chosen, out_python);
    if (look_beside(command, "python3", out_python) || look_beside(command, "python", out_python) ||
        look_up("python3", has_ipusim, out_python) || look_up("python", has_ipusim, out_python))
        return EXIT_OK;
    return FAIL(EXIT_ERROR,
                "no Python beside this command or on PATH has the package ipusim: install it with pip, "
                "or name the right Python in IPUSIM_PYTHON");
}
