/* ipusim report and ipusim diff. */
#include "tools/commands.h"

#include <ipusim/profiles.h>

exit_code report_profiles(const arguments *args) {
    TRY(report(ipu_profiles_report(args->profiles.items[0], stdout), NULL));
    return report(ipu_profiles_check_budget(args->profiles.items[0], args->options), NULL);
}

exit_code diff_profiles(const arguments *args) {
    TRY(report(ipu_profiles_diff(args->profiles.items[0], args->profiles.items[1], stdout), NULL));
    return report(ipu_profiles_check_budget(args->profiles.items[1], args->options), NULL);
}
