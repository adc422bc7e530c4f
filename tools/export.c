/* ipusim export. */
#include "tools/commands.h"
#include "tools/output_file.h"
#include "tools/progress.h"

#include <ipusim/export.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

/* NAME.onnx has its options in NAME.json. */
static exit_code name_files(const arguments *args, char options_path[PATH_MAX]) {
    const char *path = args->export_path;
    const char *ending = path ? strrchr(path, '.') : NULL;
    if (!ending || strcasecmp(ending, ".onnx") != 0)
        return FAIL(EXIT_USAGE, "name the file to write: ipusim export %s OUT.onnx", args->model_path);
    if (snprintf(options_path, PATH_MAX, "%.*s.json", (int)(ending - path), path) >= PATH_MAX)
        return FAIL(EXIT_ERROR, "cannot write '%s': its name is too long", path);
    if (output_file_same(path, args->model_path) || output_file_same(options_path, args->model_path))
        return FAIL(EXIT_USAGE, "the export '%s' would replace the model", path);
    if (output_file_same(options_path, ipu_options_get(args->options, "target")))
        return FAIL(EXIT_USAGE, "the options '%s' would replace the target's file", options_path);
    TRY(output_file_check(path));
    return output_file_check(options_path);
}

static exit_code write_files(const arguments *args, const ipu_export *exported, const char *options_path) {
    size_t size_bytes;
    const void *model = ipu_export_model(exported, &size_bytes);
    const char *options = ipu_export_options_json(exported);
    TRY(output_file_write_bytes(args->export_path, model, size_bytes));
    TRY(output_file_write_bytes(options_path, options, strlen(options)));
    progress_end();
    if (args->json)
        puts(options);
    else
        printf("Wrote %s, and PopART's options in %s. This is not verified on hardware.\n", args->export_path,
               options_path);
    return EXIT_OK;
}

exit_code export_model(const arguments *args) {
    char options_path[PATH_MAX];
    TRY(name_files(args, options_path));
    job j;
    ipu_export *exported = NULL;
    exit_code code = job_open(args, &j);
    if (code == EXIT_OK)
        code = job_import(&j);
    if (code == EXIT_OK) {
        progress_begin("Compiling");
        code = report(ipu_export_create(j.module, args->options, &exported), NULL);
    }
    if (code == EXIT_OK)
        code = write_files(args, exported, options_path);
    ipu_export_destroy(exported);
    job_release(&j);
    return code;
}
