#include "tools/usage.h"

#include "tools/shape.h"

#include <string.h>

typedef bool (*option_test)(const arguments *args, const ipu_option_info *option);

/* These three give the name of such a flag on the command line, or NULL. */
static const char *array_flag(const arguments *args) {
    return args->inputs.count    ? "input"
           : args->outputs.count ? "output"
           : args->shapes.count  ? "shape"
                                 : NULL;
}

static const char *stray_option(const arguments *args, option_test applies) {
    for (size_t i = 0; ipu_option_at(i); i++)
        if (arguments_have_option(args, ipu_option_at(i)->name) && !applies(args, ipu_option_at(i)))
            return ipu_option_at(i)->name;
    return NULL;
}

static const char *job_flag(const arguments *args) {
    return args->programs.count ? "program" : array_flag(args);
}

static bool is_budget(const arguments *args, const ipu_option_info *option) {
    (void)args;
    return strcmp(option->name, "max-cycles") == 0 || strcmp(option->name, "max-tile-bytes") == 0;
}

static bool needs_no_profile(const arguments *args, const ipu_option_info *option) {
    return !is_budget(args, option) && strcmp(option->name, "profile") != 0;
}

/* Options reach a script through the environment, so only those with a variable can. */
static bool reaches_script(const arguments *args, const ipu_option_info *option) {
    return option->variable || (args->action == ACTION_FIT && strcmp(option->name, "ipus") == 0);
}

static exit_code check_script(const arguments *args) {
    const char *stray = array_flag(args) ? array_flag(args) : stray_option(args, reaches_script);
    if (stray)
        return FAIL(
            EXIT_USAGE,
            "--%s is for ONNX models: a script decides that itself, and its own arguments go after '%s'",
            stray, args->script);
    if (args->json && args->action == ACTION_RUN)
        return FAIL(EXIT_USAGE,
                    "standard output is the script's, so --json is not available: use --profile DIR");
    return EXIT_OK;
}

static exit_code check_job(const arguments *args) {
    if (args->script)
        TRY(check_script(args));
    else if (!args->model_path)
        return FAIL(EXIT_USAGE, "no model was given: ipusim %s MODEL.onnx; see 'ipusim --help'", args->verb);
    if (args->programs.count && (!args->script || args->action == ACTION_RUN))
        return FAIL(EXIT_USAGE,
                    "--program says where to stop a script: ipusim estimate --program N SCRIPT.py");
    if (args->action != ACTION_RUN && args->outputs.count > 0)
        return FAIL(EXIT_USAGE, "'%s' computes no values, so --output needs 'ipusim run'", args->verb);
    bool makes_profile = args->action == ACTION_RUN || args->action == ACTION_ESTIMATE;
    const char *stray = makes_profile ? NULL : stray_option(args, needs_no_profile);
    if (stray)
        return FAIL(EXIT_USAGE, "'%s' makes no profile, so --%s needs 'ipusim run' or 'ipusim estimate'",
                    args->verb, stray);
    for (size_t i = 0; i < args->shapes.count; i++) {
        const char *equals = strrchr(args->shapes.items[i], '=');
        shape unused;
        TRY(shape_parse(equals ? equals + 1 : args->shapes.items[i], &unused));
    }
    return EXIT_OK;
}

static exit_code check_profiles(const arguments *args, size_t count, const char *operands) {
    const char *stray = args->json ? "json" : job_flag(args) ? job_flag(args) : stray_option(args, is_budget);
    if (stray)
        return FAIL(EXIT_USAGE,
                    "--%s does not apply to saved profiles: only --max-cycles and --max-tile-bytes do",
                    stray);
    if (args->profiles.count != count)
        return FAIL(EXIT_USAGE, "expected 'ipusim %s %s', with what --profile wrote", args->verb, operands);
    return EXIT_OK;
}

static exit_code check_devices(const arguments *args) {
    const char *stray = args->option_names.count ? args->option_names.items[0] : job_flag(args);
    return stray ? FAIL(EXIT_USAGE, "--%s does not apply to 'devices': only --json does", stray) : EXIT_OK;
}

exit_code check_usage(const arguments *args) {
    switch (args->action) {
    case ACTION_RUN:
    case ACTION_ESTIMATE:
    case ACTION_FIT:
    case ACTION_EXPORT:
        return check_job(args);
    case ACTION_REPORT:
        return check_profiles(args, 1, "DIR");
    case ACTION_DIFF:
        return check_profiles(args, 2, "OLD_DIR NEW_DIR");
    case ACTION_DEVICES:
        return check_devices(args);
    default:
        return EXIT_OK;
    }
}
