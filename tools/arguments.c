#include "tools/arguments.h"

#include "tools/usage.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

typedef struct parser {
    arguments *args;
    char **next; /* the words end with NULL */
    action plea; /* for help or the version, which overrides the command */
} parser;

/* "--name" or "--name=value". */
typedef struct flag {
    const char *name;
    size_t length;
    const char *value; /* NULL if none is attached */
} flag;

static const struct {
    const char *name;
    action action;
} commands[] = {{"run", ACTION_RUN},       {"estimate", ACTION_ESTIMATE}, {"fit", ACTION_FIT},
                {"report", ACTION_REPORT}, {"diff", ACTION_DIFF},         {"devices", ACTION_DEVICES},
                {"export", ACTION_EXPORT}, {"help", ACTION_HELP}};
static const char *const own_flags[] = {"input", "output", "shape", "program", "json", "help", "version"};

static void append(word_list *list, const char *word) {
    list->items[list->count++] = word;
}

static bool is_named(flag f, const char *prefix, const char *name) {
    size_t skip = strlen(prefix);
    return f.length == skip + strlen(name) && strncmp(f.name, prefix, skip) == 0 &&
           strncmp(f.name + skip, name, f.length - skip) == 0;
}

static exit_code unknown_flag(const char *word, flag f) {
    size_t skip = f.length > 3 && strncmp(f.name, "no-", 3) == 0 ? 3 : 0;
    const char *nearest = NULL;
    for (size_t i = 0; !skip && i < COUNT(own_flags); i++)
        nearest = ipu_nearer_word(f.name, f.length, nearest, own_flags[i]);
    for (size_t i = 0; ipu_option_at(i); i++)
        if (!skip || !ipu_option_at(i)->argument)
            nearest = ipu_nearer_word(f.name + skip, f.length - skip, nearest, ipu_option_at(i)->name);
    int length = (int)strcspn(word, "=");
    if (nearest)
        return FAIL(EXIT_USAGE, "unknown flag '%.*s'; did you mean --%s%s?", length, word, skip ? "no-" : "",
                    nearest);
    return FAIL(EXIT_USAGE, "unknown flag '%.*s'; see 'ipusim --help'", length, word);
}

static exit_code take_value(parser *p, flag f, const char *expected, word_list *list) {
    if (!f.value && (!*p->next || strncmp(*p->next, "--", 2) == 0))
        return FAIL(EXIT_USAGE, "--%.*s needs a value: %s", (int)f.length, f.name, expected);
    append(list, f.value ? f.value : *p->next++);
    return EXIT_OK;
}

static exit_code take_no_value(flag f) {
    return f.value ? FAIL(EXIT_USAGE, "--%.*s takes no value", (int)f.length, f.name) : EXIT_OK;
}

static exit_code take_option(parser *p, const char *word, flag f) {
    for (size_t i = 0; ipu_option_at(i); i++) {
        const ipu_option_info *option = ipu_option_at(i);
        bool is_negated = !option->argument && is_named(f, "no-", option->name);
        if (!is_negated && !is_named(f, "", option->name))
            continue;
        append(&p->args->option_names, option->name);
        if (option->argument)
            return take_value(p, f, option->argument, &p->args->option_values);
        append(&p->args->option_values, is_negated ? "false" : f.value ? f.value : "true");
        return is_negated ? take_no_value(f) : EXIT_OK;
    }
    return unknown_flag(word, f);
}

static bool takes_job(const arguments *args) {
    return args->action == ACTION_RUN || args->action == ACTION_ESTIMATE || args->action == ACTION_FIT;
}

/* All that follows is the script's. */
static exit_code take_script(parser *p, const char *name, bool is_module) {
    arguments *args = p->args;
    if (!name)
        return FAIL(EXIT_USAGE, "-m needs the name of a Python module");
    if (!takes_job(args) || args->model_path)
        return FAIL(EXIT_USAGE, "a script runs as 'ipusim run [OPTIONS] %s%s [ARGUMENTS]'",
                    is_module ? "-m " : "", name);
    args->script = name;
    args->is_module = is_module;
    args->script_words = p->next + is_module;
    return EXIT_OK;
}

static exit_code take_flag(parser *p, const char *word) {
    if (strcmp(word, "-m") == 0)
        return take_script(p, *p->next, true);
    if (strcmp(word, "-h") == 0)
        word = "--help";
    flag f = {.name = word + strspn(word, "-")};
    f.length = strcspn(f.name, "=");
    f.value = f.name[f.length] ? f.name + f.length + 1 : NULL;
    if (f.name != word + 2)
        return unknown_flag(word, f);
    if (is_named(f, "", "input"))
        return take_value(p, f, "NAME=FILE.npy", &p->args->inputs);
    if (is_named(f, "", "output"))
        return take_value(p, f, "NAME=FILE.npy", &p->args->outputs);
    if (is_named(f, "", "shape"))
        return take_value(p, f, "NAME=1x128", &p->args->shapes);
    if (is_named(f, "", "program"))
        return take_value(p, f, "N", &p->args->programs);
    if (is_named(f, "", "json"))
        p->args->json = true;
    else if (is_named(f, "", "help"))
        p->plea = ACTION_HELP;
    else if (is_named(f, "", "version"))
        p->plea = ACTION_VERSION;
    else
        return take_option(p, word, f);
    return take_no_value(f);
}

static exit_code take_command(arguments *args, const char *word) {
    const char *nearest = NULL;
    for (size_t i = 0; i < COUNT(commands); i++) {
        if (strcmp(word, commands[i].name) == 0) {
            args->action = commands[i].action;
            args->verb = word;
            return EXIT_OK;
        }
        nearest = ipu_nearer_word(word, strlen(word), nearest, commands[i].name);
    }
    if (strchr(word, '.'))
        return FAIL(EXIT_USAGE, "a command comes first: 'ipusim run %s' or 'ipusim estimate %s'", word, word);
    if (nearest)
        return FAIL(EXIT_USAGE, "unknown command '%s'; did you mean '%s'?", word, nearest);
    return FAIL(EXIT_USAGE,
                "unknown command '%s'; the commands are run, estimate, fit, export, report, diff and devices",
                word);
}

static bool reads_profiles(const arguments *args) {
    return args->action == ACTION_REPORT || args->action == ACTION_DIFF;
}

static exit_code take_operand(parser *p, const char *word) {
    arguments *args = p->args;
    if (args->action == ACTION_HELP) /* one page covers every command */
        return EXIT_OK;
    if (reads_profiles(args)) {
        append(&args->profiles, word);
        return EXIT_OK;
    }
    const char *ending = strrchr(word, '.');
    if (ending && strcasecmp(ending, ".py") == 0)
        return take_script(p, word, false);
    if (args->action == ACTION_NONE)
        return take_command(args, word);
    if (args->action == ACTION_DEVICES)
        return FAIL(EXIT_USAGE, "unexpected argument '%s': 'devices' takes none", word);
    if (args->action == ACTION_EXPORT && args->model_path && !args->export_path) {
        args->export_path = word;
        return EXIT_OK;
    }
    if (args->model_path)
        return FAIL(
            EXIT_USAGE,
            "unexpected argument '%s' after the model '%s'; each array needs its own --input or --output",
            word, args->model_path);
    args->model_path = word;
    return EXIT_OK;
}

static exit_code take_words(parser *p) {
    bool flags_ended = false;
    while (*p->next && !p->args->script) {
        const char *word = *p->next++;
        if (flags_ended || word[0] != '-' || !word[1])
            TRY(take_operand(p, word));
        else if (strcmp(word, "--") == 0)
            flags_ended = true;
        else
            TRY(take_flag(p, word));
    }
    return EXIT_OK;
}

/* A value that an option refuses is a usage error, but a file that cannot be read is not. */
static exit_code report_option(ipu_status *status) {
    bool is_usage = ipu_status_code(status) == IPU_INVALID;
    exit_code code = report(status, NULL);
    return is_usage ? EXIT_USAGE : code;
}

static exit_code make_options(arguments *args) {
    TRY(report_option(ipu_options_create(&args->options)));
    for (size_t i = 0; i < args->option_names.count; i++)
        TRY(report_option(
            ipu_options_set(args->options, args->option_names.items[i], args->option_values.items[i])));
    return EXIT_OK;
}

static exit_code parse(parser *p, size_t word_count) {
    arguments *args = p->args;
    word_list *lists[] = {&args->inputs,       &args->outputs,       &args->shapes,  &args->programs,
                          &args->option_names, &args->option_values, &args->profiles};
    for (size_t i = 0; i < COUNT(lists); i++) {
        lists[i]->items = calloc(word_count + 1, sizeof *lists[i]->items);
        if (!lists[i]->items)
            return FAIL_NO_MEMORY();
    }
    TRY(take_words(p));
    if (p->plea != ACTION_NONE)
        args->action = p->plea;
    TRY(check_usage(args));
    bool takes_options = takes_job(args) || reads_profiles(args) || args->action == ACTION_EXPORT;
    return takes_options ? make_options(args) : EXIT_OK;
}

exit_code arguments_parse(int argc, char **argv, arguments *out_arguments) {
    *out_arguments = (arguments){.command = argc > 0 ? argv[0] : "ipusim"};
    parser p = {.args = out_arguments, .next = argc > 0 ? argv + 1 : argv};
    return parse(&p, (size_t)argc);
}

void arguments_release(arguments *args) {
    free(args->inputs.items);
    free(args->outputs.items);
    free(args->shapes.items);
    free(args->programs.items);
    free(args->profiles.items);
    free(args->option_names.items);
    free(args->option_values.items);
    ipu_options_destroy(args->options);
}

bool arguments_have_option(const arguments *args, const char *option) {
    for (size_t i = 0; i < args->option_names.count; i++)
        if (strcmp(args->option_names.items[i], option) == 0)
            return true;
    return false;
}

bool arguments_switch_is_on(const arguments *args, const char *option) {
    return strcmp(ipu_options_get(args->options, option), "true") == 0;
}
