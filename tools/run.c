/* ipusim run. */
#include "tools/array_file.h"
#include "tools/commands.h"
#include "tools/output_file.h"
#include "tools/progress.h"

#include <stdlib.h>
#include <string.h>

typedef struct run {
    job job;
    ipu_session *session;
    ipu_profile *profile;
    FILE *notes; /* for people: standard output, unless JSON or an array goes there */
    double preparing_seconds, running_seconds;
} run;

static exit_code check_output(run *r, size_t index) {
    const job *j = &r->job;
    const char *path = j->output_paths[index];
    if (has_ending(path, ".npz") || has_ending(path, ".pb"))
        return FAIL(EXIT_USAGE, "an output is written as a .npy file, so '%s' would be misnamed", path);
    TRY(output_file_check(path));
    if (output_file_same(path, j->args->model_path))
        return FAIL(EXIT_USAGE, "the output '%s' would replace the model", path);
    /* It could be the model's external data, or a target. */
    if (!has_ending(path, ".npy") && !output_file_is_stdout(path) && output_file_holds_other(path))
        return FAIL(EXIT_USAGE, "the output '%s' would replace a file that is not a .npy array", path);
    for (size_t i = 0; i < index; i++)
        if (j->output_paths[i] && output_file_same(path, j->output_paths[i]))
            return FAIL(EXIT_USAGE, "two outputs would both be written to '%s'", path);
    if (!output_file_is_stdout(path))
        return EXIT_OK;
    r->notes = stderr;
    return j->args->json ? FAIL(EXIT_USAGE, "--json and '%s' cannot share standard output", path) : EXIT_OK;
}

static exit_code compile(run *r) {
    const arguments *args = r->job.args;
    progress_begin("Compiling");
    ipu_status *status = ipu_session_create(r->job.module, args->options, &r->session);
    if (ipu_status_code(status) != IPU_DOES_NOT_FIT ||
        strcmp(ipu_options_get(args->options, "device"), "ipu") == 0)
        return report(status, NULL);
    if (!args->json && !*ipu_options_get(args->options, "profile")) {
        bool overflows_tiles = strstr(ipu_status_message(status), "Out of memory on tile") != NULL;
        exit_code code = report(status, NULL);
        if (overflows_tiles)
            advise_job(&r->job);
        return code;
    }
    /* A profile was asked for, and without a session only an estimate has one. */
    ipu_status_free(status);
    TRY(estimate_job(&r->job));
    return EXIT_DOES_NOT_FIT;
}

static void note_conversion(const job *j, size_t index) {
    const char *given = ipu_dtype_name(j->arrays[index].header.dtype);
    const char *declared = ipu_onnx_input_description(j->model, index);
    int length = (int)strcspn(declared, " ");
    if (strncmp(given, declared, (size_t)length) != 0)
        say("note: '%s' holds %s, which is converted to %.*s for input '%s'", j->input_paths[index], given,
            length, declared, ipu_onnx_input_name(j->model, index));
}

/* The session has its own copy of the weights, and will have one of each input. */
static exit_code pass_inputs(run *r) {
    job *j = &r->job;
    ipu_module_destroy(j->module);
    j->module = NULL;
    for (size_t i = 0; i < j->inputs.count; i++) {
        input_array *array = &j->arrays[i];
        if (!array->data)
            continue;
        TRY(report(ipu_session_set_input(r->session, ipu_onnx_input_name(j->model, i), array->header.dtype,
                                         array->header.shape.rank, array->header.shape.dims, array->data),
                   j->input_paths[i]));
        note_conversion(j, i);
        free(array->data);
        array->data = NULL;
    }
    return EXIT_OK;
}

/* With no --output at all, each output is described instead. One that fails does not cost the others. */
static exit_code deliver_outputs(const run *r) {
    const job *j = &r->job;
    bool is_described = j->args->outputs.count == 0;
    exit_code code = EXIT_OK;
    for (size_t i = 0; i < j->outputs.count; i++) {
        if (!j->output_paths[i] && !is_described)
            continue;
        const char *name = ipu_onnx_output_name(j->model, i);
        ipu_dtype dtype;
        int rank;
        const int64_t *dims;
        const void *data;
        TRY(report(ipu_session_output(r->session, name, &dtype, &rank, &dims, &data), NULL));
        if (is_described)
            fprintf(r->notes, "Output %s: %s\n", name, array_label(dtype, rank, dims).chars);
        else if (output_file_write(j->output_paths[i], dtype, rank, dims, data) != EXIT_OK)
            code = EXIT_ERROR;
    }
    if (is_described && !j->args->json)
        fputs("To save an output, add --output NAME=FILE.npy\n\n", r->notes);
    return code;
}

static exit_code conclude(run *r) {
    const arguments *args = r->job.args;
    TRY(deliver_outputs(r));
    TRY(report(ipu_session_profile(r->session, &r->profile), NULL));
    print_profile(args, r->profile, args->json ? stdout : r->notes);
    if (!args->json)
        fprintf(r->notes, "Wall time       %.3f s on this computer (and %.3f s to load and compile)\n",
                r->running_seconds, r->preparing_seconds);
    const char *findings;
    TRY(report(ipu_session_describe_checks(r->session, &findings), NULL));
    fputs(findings, r->notes);
    return check_profile(args, r->profile);
}

static exit_code perform(run *r, const arguments *args) {
    double start = wall_seconds();
    TRY(job_open(args, &r->job));
    for (size_t i = 0; i < r->job.outputs.count; i++)
        if (r->job.output_paths[i])
            TRY(check_output(r, i));
    TRY(job_import(&r->job));
    TRY(compile(r));
    TRY(pass_inputs(r));
    r->preparing_seconds = wall_seconds() - start;

    progress_begin("Running");
    TRY(report(ipu_session_run(r->session, progress_update, NULL), NULL));
    r->running_seconds = wall_seconds() - start - r->preparing_seconds;
    progress_end();
    return conclude(r);
}

exit_code run_model(const arguments *args) {
    run r = {.notes = args->json ? stderr : stdout};
    exit_code code = perform(&r, args);
    ipu_profile_destroy(r.profile);
    ipu_session_destroy(r.session);
    job_release(&r.job);
    return code;
}
