/* A model with its inputs bound and imported: what `run` and `estimate` start from. */
#ifndef IPU_TOOLS_JOB_H
#define IPU_TOOLS_JOB_H

#include "tools/names.h"
#include "tools/npy.h"

typedef struct input_array {
    npy_header header;
    void *data;      /* NULL unless it is waiting to be streamed */
    char *made_path; /* owned, if the path is not as it was typed */
} input_array;

typedef struct job {
    const arguments *args;
    ipu_onnx *model;
    ipu_module *module;
    name_list inputs, outputs;
    /* One for each input or output; a string is NULL if it was not given. */
    const char **input_paths, **input_shapes, **output_paths;
    input_array *arrays;
    char **made_output_paths; /* owned: those that are not as they were typed */
} job;

/* Opens the model and matches the arguments' names to it. Release *out_job even after a failure. */
exit_code job_open(const arguments *args, job *out_job);
/* Reads the inputs (for an estimate, their headers), and builds the module. */
exit_code job_import(job *j);
void job_release(job *j);

#endif
