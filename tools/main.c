/* The ipusim command. */
#include "tools/commands.h"
#include "tools/output_file.h"
#include "tools/progress.h"

#include <errno.h>
#include <ipusim/instances.h>
#include <signal.h>
#include <string.h>

/* Tidies up, then dies of the signal, so that a shell's loop stops too. */
static void stop(int number) {
    progress_abort();
    output_file_abort();
    raise(number);
}

static void tidy_up_on(int number) {
    struct sigaction old;
    if (sigaction(number, NULL, &old) == 0 && old.sa_handler != SIG_IGN)
        sigaction(number, &(struct sigaction){.sa_handler = stop, .sa_flags = (int)SA_RESETHAND}, NULL);
}

static exit_code act(const arguments *args) {
    switch (args->action) {
    case ACTION_RUN:
        return args->script ? run_script(args) : run_model(args);
    case ACTION_ESTIMATE:
        return args->script ? run_script(args) : estimate_model(args);
    case ACTION_FIT:
        return args->script ? run_script(args) : fit_model(args);
    case ACTION_REPORT:
        return report_profiles(args);
    case ACTION_DIFF:
        return diff_profiles(args);
    case ACTION_EXPORT:
        return export_model(args);
    case ACTION_DEVICES:
        return list_devices(args->json);
    case ACTION_HELP:
        print_help();
        return EXIT_OK;
    case ACTION_VERSION:
        printf("ipusim %s\n", ipu_version());
        return EXIT_OK;
    default:
        print_usage(stderr);
        return EXIT_USAGE;
    }
}

int main(int argc, char **argv) {
    tidy_up_on(SIGINT);
    tidy_up_on(SIGTERM);
    tidy_up_on(SIGHUP);
    signal(SIGXFSZ, SIG_IGN); /* a file size limit is then an ordinary write error */
    arguments args;
    exit_code code = arguments_parse(argc, argv, &args);
    if (code == EXIT_OK)
        code = act(&args);
    progress_end();
    arguments_release(&args);
    if (code == EXIT_OK && (fflush(stdout) != 0 || ferror(stdout)))
        code = FAIL(EXIT_ERROR, "cannot write to standard output: %s", strerror(errno));
    if (code == EXIT_OK) /* or else mpirun ends the other instances at once */
        ipu_instances_leave();
    return (int)code;
}
