/* ipusim fit for an ONNX model, and the advice that follows an out-of-memory error. */
#include "tools/commands.h"
#include "tools/progress.h"

#include <inttypes.h>
#include <ipusim/fit.h>
#include <stdlib.h>
#include <string.h>

/* Imports the model again for each batch size. */
typedef struct batcher {
    const job *job;
    shape *shapes; /* for each input; of rank 0 if it is left as it is */
    int64_t batch; /* as given; 0 if it is not free */
    ipu_module *module;
    char *flags;
} batcher;

/* From a description such as "float32 [batch,3]", with 0 for what the model leaves open. */
static shape declared_shape(const job *j, size_t input) {
    shape s = {0};
    const char *cursor = strchr(ipu_onnx_input_description(j->model, input), '[');
    for (; cursor && cursor[1] != ']' && s.rank < SHAPE_MAX_RANK; cursor = strchr(cursor, ',')) {
        char *end;
        long long extent = strtoll(++cursor, &end, 10);
        s.dims[s.rank++] = *end == ',' || *end == ']' ? extent : 0;
    }
    return s;
}

static bool is_settled(const shape *s) {
    for (int axis = 1; axis < s->rank; axis++)
        if (s->dims[axis] < 1)
            return false;
    return true;
}

/* The batch size is free if it is the open first axis of inputs, and no array fixes it. */
static exit_code find_batch(batcher *b) {
    const job *j = b->job;
    b->shapes = calloc(j->inputs.count + 1, sizeof *b->shapes);
    if (!b->shapes)
        return FAIL_NO_MEMORY();
    int64_t given = 0;
    bool is_open = false;
    for (size_t i = 0; !j->args->inputs.count && i < j->inputs.count; i++) {
        shape s = declared_shape(j, i);
        if (!s.rank || s.dims[0] > 0)
            continue;
        if (j->input_shapes[i])
            TRY(shape_parse(j->input_shapes[i], &s));
        if (given && s.dims[0] && s.dims[0] != given)
            return EXIT_OK;
        given = s.dims[0] ? s.dims[0] : given;
        if (s.rank && is_settled(&s)) {
            b->shapes[i] = s;
            is_open = true;
        }
    }
    b->batch = is_open ? (given ? given : 1) : 0;
    return EXIT_OK;
}

static ipu_status *set_shapes(const batcher *b, int64_t batch, FILE *flags) {
    const job *j = b->job;
    ipu_status *status = NULL;
    for (size_t i = 0; !status && i < j->inputs.count; i++) {
        const char *name = ipu_onnx_input_name(j->model, i);
        shape s = b->shapes[i];
        if (s.rank)
            s.dims[0] = batch;
        else if (!j->input_shapes[i] || shape_parse(j->input_shapes[i], &s) != EXIT_OK)
            continue;
        status = ipu_onnx_set_shape(j->model, name, s.rank, s.dims);
        if (!flags)
            continue;
        fputs(ftell(flags) ? " --shape " : "--shape ", flags);
        name_print_quoted(flags, name);
        fputc('=', flags);
        for (int axis = 0; axis < s.rank; axis++)
            fprintf(flags, "%s%" PRId64, axis ? "x" : "", s.dims[axis]);
    }
    return status;
}

static void forget_module(batcher *b) {
    ipu_module_destroy(b->module);
    free(b->flags);
    b->module = NULL;
    b->flags = NULL;
}

static bool import_batch(void *context, int64_t batch, const ipu_module **out_model, const char **out_flags) {
    batcher *b = context;
    forget_module(b);
    size_t length;
    FILE *flags = open_memstream(&b->flags, &length);
    if (!flags)
        return false;
    ipu_status *status = set_shapes(b, batch, flags);
    if (!status)
        status = ipu_onnx_import(b->job->model, &b->module);
    bool is_imported = fclose(flags) == 0 && !status;
    ipu_status_free(status);
    *out_model = b->module;
    *out_flags = b->flags;
    return is_imported;
}

static exit_code start(batcher *b, ipu_fit **out_fit) {
    progress_begin("Searching");
    TRY(report(ipu_fit_create(IPU_FRONT_END_COMMAND, b->job->module, NULL, b->job->args->options, out_fit),
               NULL));
    ipu_fit_vary_batch(*out_fit, b->batch, import_batch, b);
    return EXIT_OK;
}

static void release(batcher *b, ipu_fit *fit) {
    ipu_fit_destroy(fit);
    forget_module(b);
    free(b->shapes);
}

void advise_job(const job *j) {
    batcher b = {.job = j};
    ipu_fit *fit = NULL;
    if (find_batch(&b) == EXIT_OK && start(&b, &fit) == EXIT_OK &&
        report(ipu_fit_advise(fit), NULL) == EXIT_OK) {
        progress_end();
        fprintf(stderr, "%s\n", ipu_fit_summary(fit));
    }
    fputs("--allow-oom goes on regardless.\n", stderr);
    release(&b, fit);
}

int ipus_to_fit(const arguments *args) {
    return (int)strtol(ipu_options_get(args->options, "ipus"), NULL, 10);
}

static exit_code search(job *j, batcher *b, ipu_fit **out_fit) {
    TRY(find_batch(b));
    if (b->batch)
        TRY(report(set_shapes(b, b->batch, NULL), "--shape"));
    TRY(job_import(j));
    TRY(start(b, out_fit));
    TRY(report(ipu_fit_search(*out_fit, ipus_to_fit(j->args)), NULL));
    progress_end();
    fputs(j->args->json ? ipu_fit_json(*out_fit) : ipu_fit_summary(*out_fit), stdout);
    return ipu_fit_count(*out_fit) ? EXIT_OK : EXIT_DOES_NOT_FIT;
}

exit_code fit_model(const arguments *args) {
    job j;
    batcher b = {.job = &j};
    ipu_fit *fit = NULL;
    exit_code code = job_open(args, &j);
    if (code == EXIT_OK)
        code = search(&j, &b, &fit);
    release(&b, fit);
    job_release(&j);
    return code;
}
