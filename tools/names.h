/* Matching NAME=VALUE arguments to a model's inputs or outputs. */
#ifndef IPU_TOOLS_NAMES_H
#define IPU_TOOLS_NAMES_H

#include "tools/arguments.h"

#include <ipusim/onnx.h>
#include <stdio.h>

typedef struct name_list {
    const ipu_onnx *model;
    const char *kind; /* "input" or "output" */
    const char *(*name)(const ipu_onnx *model, size_t index);
    size_t count;
} name_list;

name_list names_of_inputs(const ipu_onnx *model);
name_list names_of_outputs(const ipu_onnx *model);

/* (*out_values)[i] is the value that `flag` gave to name i, or NULL. Free the list even after a failure. */
exit_code names_match(name_list names, const char *flag, word_list words, const char ***out_values);

/* As it must be typed to a shell. */
void name_print_quoted(FILE *file, const char *name);

#endif
