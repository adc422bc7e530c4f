/* ipusim estimate, and how any profile is reported. */
#include "tools/commands.h"
#include "tools/progress.h"

void print_profile(const arguments *args, const ipu_profile *profile, FILE *file) {
    progress_end();
    fputs(args->json ? ipu_profile_json(profile) : ipu_profile_summary(profile), file);
}

/* Consumes what ipu_profile_check_fits gave: an error, or only a warning under --allow-oom. */
static exit_code report_misfit(const arguments *args, ipu_status *misfit) {
    if (ipu_status_code(misfit) != IPU_DOES_NOT_FIT)
        return report(misfit, NULL);
    bool is_allowed = arguments_switch_is_on(args, "allow-oom");
    say("%s%s", is_allowed ? "warning: " : "", ipu_status_message(misfit));
    ipu_status_free(misfit);
    return is_allowed ? EXIT_OK : EXIT_DOES_NOT_FIT;
}

exit_code check_profile(const arguments *args, const ipu_profile *profile) {
    TRY(report_misfit(args, ipu_profile_check_fits(profile)));
    return report(ipu_profile_check_budget(profile, args->options), NULL);
}

exit_code estimate_job(const job *j) {
    progress_begin("Compiling");
    ipu_profile *profile;
    TRY(report(ipu_estimate(j->module, j->args->options, &profile), NULL));
    print_profile(j->args, profile, stdout);
    exit_code code = check_profile(j->args, profile);
    ipu_status *misfit = ipu_profile_check_fits(profile);
    ipu_profile_destroy(profile);
    if (misfit && !arguments_switch_is_on(j->args, "allow-oom"))
        advise_job(j);
    ipu_status_free(misfit);
    return code;
}

exit_code estimate_model(const arguments *args) {
    job j;
    exit_code code = job_open(args, &j);
    if (code == EXIT_OK)
        code = job_import(&j);
    if (code == EXIT_OK)
        code = estimate_job(&j);
    job_release(&j);
    return code;
}
