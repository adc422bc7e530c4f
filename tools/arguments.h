/* The command line, parsed. */
#ifndef IPU_TOOLS_ARGUMENTS_H
#define IPU_TOOLS_ARGUMENTS_H

#include "tools/messages.h"

#include <ipusim/session.h>

typedef enum action {
    ACTION_NONE,
    ACTION_HELP,
    ACTION_VERSION,
    ACTION_DEVICES,
    ACTION_REPORT,
    ACTION_DIFF,
    ACTION_FIT,
    ACTION_EXPORT,
    ACTION_RUN,
    ACTION_ESTIMATE
} action;

typedef struct word_list {
    const char **items;
    size_t count;
} word_list;

typedef struct arguments {
    action action;
    const char *command; /* how this program was started */
    const char *verb;    /* such as "run" */
    const char *model_path;
    const char *export_path;
    const char *script; /* in place of a model: a Python file, or a module */
    bool is_module;
    char **script_words;               /* they end with NULL */
    word_list programs;                /* as typed after --program */
    word_list inputs, outputs, shapes; /* as typed: [NAME=]VALUE */
    word_list profiles;                /* what report and diff read */
    bool json;
    /* The library's options. They are set last, so that --help works whatever the environment holds. */
    word_list option_names, option_values;
    ipu_options *options; /* for the commands that take any */
} arguments;

/* Release *out_arguments even after a failure. It borrows from `argv`. */
exit_code arguments_parse(int argc, char **argv, arguments *out_arguments);
void arguments_release(arguments *args);

bool arguments_have_option(const arguments *args, const char *option); /* on the command line */
bool arguments_switch_is_on(const arguments *args, const char *option);

#endif
