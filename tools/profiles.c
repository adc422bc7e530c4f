/* ipusim report and ipusim diff. */
#include "tools/commands.h"

#include <ipusim/profiles.h>
#include <string.h>

static exit_code check_words(const arguments *args, size_t count, const char *usage) {
    const char *stray = args->json             ? "json"
                        : args->inputs.count   ? "input"
                        : args->outputs.count  ? "output"
                        : args->shapes.count   ? "shape"
                        : args->programs.count ? "program"
                                               : NULL;
    for (size_t i = 0; i < args->option_names.count; i++) {
        const char *name = args->option_names.items[i];
        if (strcmp(name, "max-cycles") != 0 && strcmp(name, "max-tile-bytes") != 0)
            stray = name;
    }
    if (stray)
        return FAIL(EXIT_USAGE,
                    "--%s does not apply to saved profiles: only --max-cycles and --max-tile-bytes do",
                    stray);
    if (args->profiles.count != count)
        return FAIL(EXIT_USAGE, "expected 'ipusim %s', with what --profile wrote", usage);
    return EXIT_OK;
}

exit_code report_profiles(const arguments *args) {
    TRY(check_words(args, 1, "report DIR"));
    TRY(report(ipu_profiles_report(args->profiles.items[0], stdout), NULL));
    return report(ipu_profiles_check_budget(args->profiles.items[0], args->options), NULL);
}

exit_code diff_profiles(const arguments *args) {
    TRY(check_words(args, 2, "diff OLD_DIR NEW_DIR"));
    TRY(report(ipu_profiles_diff(args->profiles.items[0], args->profiles.items[1], stdout), NULL));
    return report(ipu_profiles_check_budget(args->profiles.items[1], args->options), NULL);
}
