/* ipusim --help. The options' lines come from the library's table. */
#include "tools/commands.h"

#include <string.h>

enum {
    HELP_COLUMN = 28,
    LINE_COLUMNS = 79
};

void print_usage(FILE *file) {
    fputs("Usage: ipusim run MODEL.onnx --input NAME=FILE.npy [--output NAME=FILE.npy]\n"
          "       ipusim run [OPTIONS] SCRIPT.py [ARGUMENTS]\n"
          "       ipusim run [OPTIONS] -m MODULE [ARGUMENTS]\n"
          "       ipusim estimate MODEL.onnx [--shape NAME=1x128]\n"
          "       ipusim estimate [--program N] SCRIPT.py [ARGUMENTS]\n"
          "       ipusim fit [--ipus N] MODEL.onnx | SCRIPT.py [ARGUMENTS]\n"
          "       ipusim export MODEL.onnx OUT.onnx [--shape NAME=1x128]\n"
          "       ipusim report DIR\n"
          "       ipusim diff OLD_DIR NEW_DIR\n"
          "       ipusim devices\n"
          "       ipusim --help | --version\n",
          file);
}

/* Prints `piece` after a space, or on a new line if it would not fit. Returns the new column. */
static int print_piece(int column, const char *piece, int length) {
    if (column + 1 + length > LINE_COLUMNS) {
        putchar('\n');
        column = 0;
    }
    return column + printf("%*s%.*s", column < HELP_COLUMN ? HELP_COLUMN - column : 1, "", length, piece);
}

static int print_flag(const char *prefix, const char *name, const char *argument, const char *help) {
    int column = printf("  --%s%s%s%s", prefix, name, argument ? " " : "", argument ? argument : "");
    while (*help) {
        int length = (int)strcspn(help, " ");
        column = print_piece(column, help, length);
        help += length + (help[length] == ' ');
    }
    return column;
}

static void print_own_flag(const char *name, const char *argument, const char *help) {
    print_flag("", name, argument, help);
    putchar('\n');
}

static void print_option(const ipu_option_info *option) {
    bool is_on = !option->argument && strcmp(option->default_value, "true") == 0;
    int column = print_flag(is_on ? "[no-]" : "", option->name, option->argument, option->help);
    label note;
    if (is_on || (option->argument && *option->default_value))
        column = print_piece(
            column, note.chars,
            snprintf(note.chars, sizeof note.chars, "(default: %s)", is_on ? "on" : option->default_value));
    if (option->variable)
        print_piece(column, note.chars, snprintf(note.chars, sizeof note.chars, "[%s]", option->variable));
    putchar('\n');
}

void print_help(void) {
    puts("Runs PopTorch, PopXL and PopART scripts and ONNX models on simulated Graphcore\n"
         "IPUs, and reports their cycles and tile memory.\n");
    print_usage(stdout);
    puts("\n"
         "  run       Compute the outputs, and report what that would cost on IPUs\n"
         "  estimate  Report the same costs without computing anything\n"
         "  fit       Search for the fastest settings that fit, as lines to paste\n"
         "  export    Write the split model, for the vendor's PopART to run\n"
         "  report    Summarise saved profiles, and write a web page and a trace for each\n"
         "  diff      Show which layers changed between saved profiles\n"
         "  devices   List the devices and the built-in targets\n"
         "\nArrays (leave out NAME= when the model has just one):");
    print_own_flag("input", "NAME=FILE.npy", "One batch to reuse, or all of them. Also .npz or .pb");
    print_own_flag("output", "NAME=FILE.npy", "Where to save an output");
    print_own_flag("shape", "NAME=1x128", "The shape of one batch of an input");
    puts("\nOptions (a script takes only those with a variable):");
    for (size_t i = 0; ipu_option_at(i); i++)
        print_option(ipu_option_at(i));
    print_own_flag("program", "N", "Stop a script at its Nth program, not its first");
    print_own_flag("json", NULL, "Print one JSON object in place of the summary");
    puts("\nExamples:\n"
         "  ipusim run model.onnx --input x.npy --output y.npy\n"
         "  ipusim run model.onnx --input x.npy --ipus 4 --iterations 32\n"
         "  ipusim estimate model.onnx --shape x=1x128 --half --json\n"
         "  ipusim run --target bow --profile out train.py --epochs 2\n"
         "  ipusim report out\n"
         "  ipusim diff old out --max-cycles 2000000\n"
         "  ipusim fit --ipus 4 train.py\n"
         "\nExit status: 0 success, 1 error, 2 usage, 3 the program does not fit its tiles\n"
         "or its budget. A script's own status is passed on.");
}
