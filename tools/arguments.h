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
    ACTION_RUN,
    ACTION_ESTIMATE
} action;

typedef struct word_list {
    const char **items;
    size_t count;
} word_list;

typedef struct arguments {
    action action;
    const char *model_path;
    word_list inputs, outputs, shapes; /* as typed: [NAME=]VALUE */
    bool json;
    ipu_options *options; /* for run and estimate */
} arguments;

/* Release *out_arguments even after a failure. It borrows from `argv`. */
exit_code arguments_parse(int argc, char **argv, arguments *out_arguments);
void arguments_release(arguments *args);

bool arguments_switch_is_on(const arguments *args, const char *option);

#endif
