#include "tools/job.h"

#include "tools/array_file.h"
#include "tools/progress.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static exit_code check_device(const ipu_options *options) {
    for (size_t i = 0; ipu_device_name(i); i++)
        if (strcmp(ipu_device_name(i), ipu_options_get(options, "device")) == 0)
            return report(ipu_device_check(i), NULL);
    return EXIT_OK;
}

static bool needs_values(const job *j, size_t index) {
    return j->args->action == ACTION_RUN || ipu_onnx_input_decides_shape(j->model, index);
}

static bool is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

/* A folder of ONNX test data, or an archive, with no NAME= before it. */
static bool is_bundle(const job *j, const char *word) {
    struct stat info;
    bool is_archive = has_ending(word, ".npz") && (!strchr(word, '=') || stat(word, &info) == 0);
    return is_folder(word) || (is_archive && j->inputs.count > 1);
}

/* It gives the inputs that nothing else does: a folder by their places, and an archive by their names. */
static exit_code take_from_bundle(job *j, const char *bundle) {
    for (size_t i = 0; i < j->inputs.count; i++) {
        if (j->input_paths[i] || (j->input_shapes[i] && !needs_values(j, i)))
            continue;
        char *path;
        if ((is_folder(bundle) ? asprintf(&path, "%s/input_%zu.pb", bundle, i)
                               : asprintf(&path, "%s:%s", bundle, ipu_onnx_input_name(j->model, i))) < 0)
            return FAIL_NO_MEMORY();
        j->input_paths[i] = j->arrays[i].made_path = path;
    }
    return EXIT_OK;
}

static exit_code match_inputs(job *j) {
    word_list given = j->args->inputs;
    word_list named = {.items = calloc(given.count + 1, sizeof *named.items)};
    if (!named.items)
        return FAIL_NO_MEMORY();
    const char *bundle = NULL;
    for (size_t i = 0; i < given.count; i++) {
        if (!bundle && is_bundle(j, given.items[i]))
            bundle = given.items[i];
        else
            named.items[named.count++] = given.items[i];
    }
    exit_code code = names_match(j->inputs, "--input", named, &j->input_paths);
    free(named.items);
    TRY(code);
    TRY(names_match(j->inputs, "--shape", j->args->shapes, &j->input_shapes));
    return bundle ? take_from_bundle(j, bundle) : EXIT_OK;
}

/* "-" is a standard stream. A shell may leave the "~" of NAME=~/FILE as it is. */
static exit_code expand_path(const char **path, const char *stream, char **out_made) {
    const char *home = getenv("HOME");
    if (*path && strcmp(*path, "-") == 0)
        *path = stream;
    if (!*path || !home || strncmp(*path, "~/", 2) != 0)
        return EXIT_OK;
    char *expanded;
    if (asprintf(&expanded, "%s%s", home, *path + 1) < 0)
        return FAIL_NO_MEMORY();
    free(*out_made);
    *path = *out_made = expanded;
    return EXIT_OK;
}

static exit_code expand_paths(job *j) {
    j->made_output_paths = calloc(j->outputs.count + 1, sizeof *j->made_output_paths);
    if (!j->made_output_paths)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < j->inputs.count; i++)
        TRY(expand_path(&j->input_paths[i], "/dev/stdin", &j->arrays[i].made_path));
    for (size_t i = 0; i < j->outputs.count; i++)
        TRY(expand_path(&j->output_paths[i], "/dev/stdout", &j->made_output_paths[i]));
    return EXIT_OK;
}

exit_code job_open(const arguments *args, job *out_job) {
    job *j = out_job;
    *j = (job){.args = args};
    TRY(check_device(args->options));
    progress_begin("Loading");
    TRY(report(ipu_onnx_open(args->model_path, &j->model), NULL));
    j->inputs = names_of_inputs(j->model);
    j->outputs = names_of_outputs(j->model);
    j->arrays = calloc(j->inputs.count + 1, sizeof *j->arrays);
    if (!j->arrays)
        return FAIL_NO_MEMORY();
    TRY(match_inputs(j));
    TRY(names_match(j->outputs, "--output", args->outputs, &j->output_paths));
    return expand_paths(j);
}

static void suggest(const job *j, size_t index, const char *before, const char *after) {
    fprintf(stderr, "  %s ", before);
    name_print_quoted(stderr, ipu_onnx_input_name(j->model, index));
    fprintf(stderr, "=%s %s\n", after, ipu_onnx_input_description(j->model, index));
}

static exit_code check_all_given(const job *j) {
    bool is_complete = true;
    for (size_t i = 0; i < j->inputs.count; i++) {
        if (j->input_paths[i] || !needs_values(j, i))
            continue;
        if (is_complete)
            say("%s",
                j->args->action == ACTION_RUN
                    ? "a run needs every input (for cycles and memory alone, use 'ipusim estimate'). Add:"
                    : "shapes in the model depend on the values of some inputs. Add:");
        is_complete = false;
        suggest(j, i, "--input", "FILE.npy  holding");
    }
    return is_complete ? EXIT_OK : EXIT_ERROR;
}

static exit_code bind_shape(job *j, size_t index) {
    shape s;
    TRY(shape_parse(j->input_shapes[index], &s));
    return report(ipu_onnx_set_shape(j->model, ipu_onnx_input_name(j->model, index), s.rank, s.dims),
                  "--shape");
}

static exit_code bind_array(job *j, size_t index) {
    const char *name = ipu_onnx_input_name(j->model, index);
    const char *path = j->input_paths[index];
    input_array *array = &j->arrays[index];
    npy_fault fault;
    if (!array_file_read(j->model, path, name, &array->header, needs_values(j, index) ? &array->data : NULL,
                         &fault))
        return FAIL(EXIT_ERROR, "'%s' %s; input '%s' expected %s", path, fault.chars, name,
                    ipu_onnx_input_description(j->model, index));
    const shape *s = &array->header.shape;
    if (!ipu_onnx_input_decides_shape(j->model, index))
        return report(
            ipu_onnx_match_array(j->model, name, ipu_options_batches(j->args->options), s->rank, s->dims),
            path);
    ipu_status *status =
        ipu_onnx_fix_input(j->model, name, array->header.dtype, s->rank, s->dims, array->data);
    free(array->data);
    array->data = NULL;
    TRY(report(status, path));
    say("note: shapes depend on the values of input '%s', so it is compiled in: what follows from it alone "
        "costs no cycles",
        name);
    return EXIT_OK;
}

static exit_code import(job *j) {
    ipu_status *status = ipu_onnx_import(j->model, &j->module);
    bool may_lack_shapes = ipu_status_code(status) == IPU_INVALID;
    exit_code code = report(status, j->args->model_path);
    for (size_t i = 0; may_lack_shapes && i < j->inputs.count; i++)
        if (ipu_onnx_input_needs_shape(j->model, i))
            suggest(j, i, "Add --shape", "EXTENTS (joined by x, as in 1x128) for its");
    return code;
}

exit_code job_import(job *j) {
    TRY(check_all_given(j));
    /* Shapes go first: they tell how an array divides into batches. */
    for (size_t i = 0; i < j->inputs.count; i++)
        if (j->input_shapes[i])
            TRY(bind_shape(j, i));
    for (size_t i = 0; i < j->inputs.count; i++)
        if (j->input_paths[i])
            TRY(bind_array(j, i));
    return import(j);
}

void job_release(job *j) {
    for (size_t i = 0; j->arrays && i < j->inputs.count; i++) {
        free(j->arrays[i].data);
        free(j->arrays[i].made_path);
    }
    for (size_t i = 0; j->made_output_paths && i < j->outputs.count; i++)
        free(j->made_output_paths[i]);
    free(j->made_output_paths);
    free(j->arrays);
    free(j->input_paths);
    free(j->input_shapes);
    free(j->output_paths);
    ipu_module_destroy(j->module);
    ipu_onnx_destroy(j->model);
}
