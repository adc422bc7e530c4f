#include "tools/job.h"

#include "tools/progress.h"

#include <stdlib.h>
#include <string.h>

static exit_code check_device(const ipu_options *options) {
    for (size_t i = 0; ipu_device_name(i); i++)
        if (strcmp(ipu_device_name(i), ipu_options_get(options, "device")) == 0)
            return report(ipu_device_check(i), NULL);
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
    TRY(names_match(j->inputs, "--input", args->inputs, &j->input_paths));
    TRY(names_match(j->inputs, "--shape", args->shapes, &j->input_shapes));
    TRY(names_match(j->outputs, "--output", args->outputs, &j->output_paths));
    j->arrays = calloc(j->inputs.count + 1, sizeof *j->arrays);
    return j->arrays ? EXIT_OK : FAIL_NO_MEMORY();
}

static bool needs_values(const job *j, size_t index) {
    return j->args->action == ACTION_RUN || ipu_onnx_input_decides_shape(j->model, index);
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
        fprintf(stderr, "  --input %s=FILE.npy  holding %s\n", ipu_onnx_input_name(j->model, i),
                ipu_onnx_input_description(j->model, i));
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
    if (!npy_read(path, &array->header, needs_values(j, index) ? &array->data : NULL, &fault))
        return FAIL(EXIT_ERROR, "'%s' %s; input '%s' expected a .npy file of %s", path, fault.chars, name,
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
    return report(status, path);
}

static exit_code import(job *j) {
    ipu_status *status = ipu_onnx_import(j->model, &j->module);
    bool may_lack_shapes = ipu_status_code(status) == IPU_INVALID;
    exit_code code = report(status, j->args->model_path);
    for (size_t i = 0; may_lack_shapes && i < j->inputs.count; i++)
        if (ipu_onnx_input_needs_shape(j->model, i))
            fprintf(stderr, "  Add --shape %s=EXTENTS (joined by x, as in 1x128) for its %s\n",
                    ipu_onnx_input_name(j->model, i), ipu_onnx_input_description(j->model, i));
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
    for (size_t i = 0; j->arrays && i < j->inputs.count; i++)
        free(j->arrays[i].data);
    free(j->arrays);
    free(j->input_paths);
    free(j->input_shapes);
    free(j->output_paths);
    ipu_module_destroy(j->module);
    ipu_onnx_destroy(j->model);
}
