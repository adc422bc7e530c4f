#include "tools/names.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

name_list names_of_inputs(const ipu_onnx *model) {
    return (name_list){model, "input", ipu_onnx_input_name, ipu_onnx_input_count(model)};
}

name_list names_of_outputs(const ipu_onnx *model) {
    return (name_list){model, "output", ipu_onnx_output_name, ipu_onnx_output_count(model)};
}

static exit_code refuse(name_list names, const char *flag, const char *word) {
    size_t length = strcspn(word, "=");
    const char *nearest = NULL;
    for (size_t i = 0; i < names.count; i++)
        nearest = ipu_nearer_word(word, length, nearest, names.name(names.model, i));
    if (!word[length])
        say("%s %s: say which %s this is, as NAME=%s", flag, word, names.kind, word);
    else if (nearest)
        say("the model has no %s '%.*s'; did you mean '%s'?", names.kind, (int)length, word, nearest);
    else
        say("the model has no %s '%.*s'", names.kind, (int)length, word);
    fprintf(stderr, "Its %ss are:%s\n", names.kind, names.count ? "" : " none");
    for (size_t i = 0; i < names.count; i++)
        fprintf(stderr, "  %s\n", names.name(names.model, i));
    return word[length] ? EXIT_ERROR : EXIT_USAGE;
}

/* Names and paths may both hold '=', so the longest name that fits decides where the value starts. */
static const char *find_value(name_list names, const char *word, size_t *out_index) {
    const char *value = NULL;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.name(names.model, i);
        size_t length = strlen(name);
        if (strncmp(word, name, length) == 0 && word[length] == '=' && (!value || word + length >= value)) {
            value = word + length + 1;
            *out_index = i;
        }
    }
    bool is_bare = !value && names.count == 1 && (!strchr(word, '=') || access(word, F_OK) == 0);
    return is_bare ? word : value;
}

exit_code names_match(name_list names, const char *flag, word_list words, const char ***out_values) {
    const char **values = *out_values = calloc(names.count + 1, sizeof *values);
    if (!values)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < words.count; i++) {
        size_t index = 0;
        const char *value = find_value(names, words.items[i], &index);
        if (!value)
            return refuse(names, flag, words.items[i]);
        if (values[index])
            return FAIL(EXIT_USAGE, "%s is given twice for '%s'", flag, names.name(names.model, index));
        values[index] = value;
    }
    return EXIT_OK;
}

void name_print_quoted(FILE *file, const char *name) {
    if (!name[strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./:-")]) {
        fputs(name, file);
        return;
    }
    fputc('\'', file);
    for (; *name; name++)
        fprintf(file, *name == '\'' ? "'\\'%c" : "%c", *name);
    fputc('\'', file);
}
