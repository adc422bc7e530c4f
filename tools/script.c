/* For a script, the command becomes Python, so streams, signals and the exit status are the script's. */
#include "tools/commands.h"
#include "tools/python.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static exit_code set_variable(const char *name, const char *value) {
    return setenv(name, value, 1) == 0 ? EXIT_OK : FAIL_NO_MEMORY();
}

static bool is_relative_path(const ipu_option_info *option, const char *value) {
    bool names_file = strcmp(option->name, "target") == 0 && strpbrk(value, "./");
    return *value && *value != '/' && (names_file || strcmp(option->name, "profile") == 0);
}

/* Paths are made absolute, because the script may change its folder. */
static exit_code export_option(const ipu_option_info *option, const char *value) {
    if (!is_relative_path(option, value))
        return set_variable(option->variable, value);
    path whole;
    if (!getcwd(whole.chars, PATH_BYTES))
        return FAIL(EXIT_ERROR, "cannot find the current folder: %s", strerror(errno));
    size_t length = strlen(whole.chars);
    if ((size_t)snprintf(whole.chars + length, PATH_BYTES - length, "/%s", value) >= PATH_BYTES - length)
        return FAIL(EXIT_ERROR, "the path for --%s is too long", option->name);
    return set_variable(option->variable, whole.chars);
}

static exit_code export_options(const arguments *args) {
    for (size_t i = 0; ipu_option_at(i); i++) {
        const ipu_option_info *option = ipu_option_at(i);
        if (option->variable && arguments_have_option(args, option->name))
            TRY(export_option(option, ipu_options_get(args->options, option->name)));
    }
    /* This tells the package that an uncaught out-of-memory error is to end this very process with status 3.
     */
    label pid;
    snprintf(pid.chars, sizeof pid.chars, "%ld", (long)getpid());
    return set_variable("IPUSIM_COMMAND_PID", pid.chars);
}

exit_code become_python(const arguments *args, size_t first_count, const char *const *first_words) {
    size_t count = 0;
    while (args->script_words[count])
        count++;
    char **words = calloc(first_count + count + 1, sizeof *words);
    if (!words)
        return FAIL_NO_MEMORY();
    memcpy(words, first_words, first_count * sizeof *words);
    memcpy(words + first_count, args->script_words, count * sizeof *words);
    execv(first_words[0], words);
    int error = errno;
    free(words);
    return FAIL(EXIT_ERROR, "cannot start '%s': %s", first_words[0], strerror(error));
}

/* The package runs the script, and ends it at the chosen program. The current folder must not hide the
 * package. */
static exit_code run_until_program(const arguments *args, const path *python) {
    static const char start[] = "import sys; sys.path[:] = filter(None, sys.path)\n"
                                "from ipusim._stop import main; main()";
    const char *program = args->programs.count ? args->programs.items[args->programs.count - 1] : "1";
    if (program[strspn(program, "0123456789")] || !program[strspn(program, "0")])
        return FAIL(EXIT_USAGE, "--program: expected a whole number from 1, but got '%s'", program);
    label ipus;
    snprintf(ipus.chars, sizeof ipus.chars, "%d", ipus_to_fit(args));
    const char *words[] = {python->chars, "-c",
                           start,         args->action == ACTION_FIT ? "fit" : "estimate",
                           program,       args->json ? "json" : "text",
                           ipus.chars,    args->is_module ? "module" : "file",
                           args->script};
    return become_python(args, sizeof words / sizeof *words, words);
}

exit_code run_script(const arguments *args) {
    if (!args->is_module && access(args->script, R_OK) != 0)
        return FAIL(EXIT_ERROR, "cannot read the script '%s': %s", args->script, strerror(errno));
    if (strcmp(ipu_options_get(args->options, "device"), "ipu") == 0)
        return hand_over_script(args);
    path python;
    TRY(python_find(args->command, &python));
    TRY(export_options(args));
    if (args->action != ACTION_RUN)
        return run_until_program(args, &python);
    static const char launch[] = "import sys; sys.path[:] = filter(None, sys.path); del sys\n"
                                 "__import__('_ipusim_launch').main()";
    const char *words[] = {python.chars, "-c", launch, args->is_module ? "module" : "file", args->script};
    return become_python(args, sizeof words / sizeof *words, words);
}
