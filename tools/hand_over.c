/* On real IPUs a script runs under the vendor's own Python and packages, and the command becomes that Python.
 */
#include "tools/commands.h"

#include <ipusim/sdk.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

static const char engine_options[] = "POPLAR_ENGINE_OPTIONS";

/* The vendor's own profile, beside whatever else the user asks of its engine. */
static exit_code request_profile(const char *folder) {
    const char *given = getenv(engine_options);
    json_t *options = json_loads(given && *given ? given : "{}", 0, NULL);
    int failed = json_object_set_new(options, "autoReport.all", json_string("true")) |
                 json_object_set_new(options, "autoReport.directory", json_string(folder));
    char *text = failed ? NULL : json_dumps(options, 0);
    json_decref(options);
    failed = !text || setenv(engine_options, text, 1) != 0;
    free(text);
    return failed ? FAIL(EXIT_ERROR,
                         "--profile needs a folder whose name is UTF-8, and a JSON object or nothing in %s",
                         engine_options)
                  : EXIT_OK;
}

static exit_code pass_on_options(const arguments *args) {
    for (size_t i = 0; ipu_option_at(i); i++) {
        const char *name = ipu_option_at(i)->name;
        if (arguments_have_option(args, name) && strcmp(name, "device") != 0 && strcmp(name, "profile") != 0)
            say("--%s is for the simulator, and has no effect on real IPUs", name);
    }
    const char *folder = ipu_options_get(args->options, "profile");
    return *folder ? request_profile(folder) : EXIT_OK;
}

static exit_code start(const arguments *args, const char *const *python) {
    size_t count = 0;
    while (python[count])
        count++;
    const char **words = calloc(count + 2, sizeof *words);
    if (!words)
        return FAIL_NO_MEMORY();
    memcpy(words, python, count * sizeof *words);
    words[count] = args->is_module ? "-m" : "--";
    words[count + 1] = args->script;
    exit_code code = become_python(args, count + 2, words);
    free(words);
    return code;
}

exit_code hand_over_script(const arguments *args) {
    if (args->action != ACTION_RUN)
        return FAIL(EXIT_USAGE, "only `ipusim run` can give a script to real IPUs: use --device sim");
    ipu_sdk *sdk;
    TRY(report(ipu_sdk_find(&sdk), NULL));
    exit_code code = pass_on_options(args);
    if (code == EXIT_OK)
        code = start(args, ipu_sdk_python(sdk));
    ipu_sdk_destroy(sdk);
    return code;
}
