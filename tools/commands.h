/* What the command can be asked to do. */
#ifndef IPU_TOOLS_COMMANDS_H
#define IPU_TOOLS_COMMANDS_H

#include "tools/job.h"

void print_usage(FILE *file);
void print_help(void);
exit_code list_devices(bool as_json);
exit_code run_model(const arguments *args);
exit_code run_script(const arguments *args);       /* returns only if it fails */
exit_code hand_over_script(const arguments *args); /* the same, for real IPUs */
/* Replaces this process. The script's own arguments follow the words given. */
exit_code become_python(const arguments *args, size_t first_count, const char *const *first_words);
exit_code estimate_model(const arguments *args);
exit_code fit_model(const arguments *args);
int ipus_to_fit(const arguments *args); /* 0 leaves them to the search */
exit_code export_model(const arguments *args);
exit_code report_profiles(const arguments *args);
exit_code diff_profiles(const arguments *args);

/* Prints the summary, or the JSON that `args` asks for. */
void print_profile(const arguments *args, const ipu_profile *profile, FILE *file);
/* Reports a misfit, and then a broken budget. */
exit_code check_profile(const arguments *args, const ipu_profile *profile);
/* After a misfit of an imported job: says what would make it fit. */
void advise_job(const job *j);
/* Estimates an imported job, and prints the profile and any misfit. */
exit_code estimate_job(const job *j);

#endif
