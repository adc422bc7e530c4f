#include "tests/autodiff/differences.h"

#include <stdio.h>

enum {
    MAX_VALUES = 256,
    MAX_STREAMS = 32,
    MAX_PROBES = 24 /* of each argument */
};

ipu_graph *new_graph(void) {
    ipu_module *module;
    assert_ok(ipu_module_create_editable(&module));
    return ipu_module_add_graph(module, "f");
}

ipu_value *parameter(ipu_graph *g, int rank, const int64_t *dims) {
    return ipu_graph_add_parameter(g, IPU_FLOAT32, rank, dims);
}

ipu_gradient *differentiate_all(ipu_graph *g, size_t known_count, ipu_gradient *const *known) {
    ipu_value *provided[MAX_VALUES];
    size_t count = 0;
    for (size_t i = 0; i < g->results.count; i++)
        if (g->results.items[i]->type.dtype == IPU_FLOAT32)
            provided[count++] = g->results.items[i];
    ipu_gradient *gradient =
        ipu_differentiate(g, count, provided, g->parameters.count, g->parameters.items, known_count, known);
    assert_ok(ipu_module_check(g->module));
    return gradient;
}

typedef struct array {
    const char *stream;
    float *values;
    size_t count;
} array;

typedef struct bench {
    ipu_module *module;
    ipu_executable *executable;
    ipu_machine *machine;
    array arrays[MAX_STREAMS];
    size_t replicas, array_count, result_count;
    array *x[MAX_STREAMS], *dx[MAX_STREAMS], *y[MAX_STREAMS], *dy[MAX_STREAMS];
} bench;

static array *add_array(bench *b, const ipu_value *like) {
    assert_true(b->array_count < MAX_STREAMS);
    array *a = &b->arrays[b->array_count];
    a->stream = ipu_arena_format(&b->module->arena, "s%zu", b->array_count++);
    a->count = b->replicas * (size_t)ipu_type_elems(&like->type);
    a->values = IPU_NEW(&b->module->arena, float, a->count);
    ipu_module_set_placement(b->module, like->ipu < 0 ? 0 : like->ipu, -1);
    return a;
}

static ipu_value *load(bench *b, const ipu_value *like, array **out_array) {
    *out_array = add_array(b, like);
    return ipu_host_load(ipu_module_main(b->module), (*out_array)->stream, IPU_FLOAT32, like->type.rank,
                         like->type.dims);
}

static array *store(bench *b, ipu_value *value) {
    array *a = add_array(b, value);
    ipu_host_store(value->graph, a->stream, value);
    return a;
}

static ipu_value *at_call_site(const ipu_value *value, ipu_value **arguments, ipu_value **results) {
    for (size_t i = 0; i < value->graph->parameters.count; i++)
        if (value->graph->parameters.items[i] == value)
            return arguments[i];
    for (size_t i = 0; i < value->graph->results.count; i++)
        if (value->graph->results.items[i] == value)
            return results[i];
    fail_msg("a value that the backward graph reads is neither a parameter nor a result");
    return NULL;
}

static void write_main_graph(bench *b, const ipu_gradient *gradient) {
    ipu_graph *forward = ipu_gradient_forward(gradient);
    ipu_graph *backward = ipu_gradient_backward(gradient);
    ipu_value *arguments[MAX_VALUES];
    ipu_value *results[MAX_VALUES];
    ipu_value *inputs[MAX_VALUES];
    assert_true(forward->results.count < MAX_VALUES && backward->parameters.count < MAX_VALUES);
    for (size_t i = 0; i < forward->parameters.count; i++)
        arguments[i] = load(b, forward->parameters.items[i], &b->x[i]);
    ipu_call(ipu_module_main(b->module), forward, arguments, results);
    assert_ok(ipu_module_check(b->module));
    for (size_t i = 0; i < backward->parameters.count; i++) {
        bool is_gradient;
        inputs[i] = at_call_site(ipu_gradient_input(gradient, i, &is_gradient), arguments, results);
        if (is_gradient) {
            b->y[b->result_count] = store(b, inputs[i]);
            inputs[i] = load(b, backward->parameters.items[i], &b->dy[b->result_count++]);
        }
    }
    ipu_call(ipu_module_main(b->module), backward, inputs, results);
    assert_ok(ipu_module_check(b->module));
    for (size_t i = 0; i < backward->results.count; i++)
        b->dx[i] = store(b, results[i]);
}

/* The sum of y * dy. Its gradient is what the backward graph gives. */
static double run(bench *b, double *out_magnitude) {
    for (size_t s = 0; s < b->executable->streams.count; s++)
        for (size_t a = 0; a < b->array_count; a++)
            if (strcmp(b->executable->streams.items[s].name, b->arrays[a].stream) == 0)
                ipu_machine_bind_stream(b->machine, s, b->arrays[a].values, (int64_t)b->replicas);
    assert_ok(ipu_machine_execute(b->machine, NULL, NULL));
    double sum = 0;
    for (size_t r = 0; r < b->result_count; r++) {
        for (size_t i = 0; i < b->y[r]->count; i++) {
            sum += (double)b->y[r]->values[i] * b->dy[r]->values[i];
            *out_magnitude = fmax(*out_magnitude, fabsf(b->y[r]->values[i]));
        }
    }
    return sum;
}

/* Near a kink the slopes on the two sides differ, and the gradient is one of them or in between. */
static void probe(bench *b, size_t argument, size_t element, double middle, double dx, const char *label) {
    const float step = 0x1p-9F;
    float *x = &b->x[argument]->values[element];
    float centre = *x;
    double magnitude = 1;
    *x = centre + step;
    double above = run(b, &magnitude);
    *x = centre - step;
    double below = run(b, &magnitude);
    *x = centre;
    double right = (above - middle) / step;
    double left = (middle - below) / step;
    double slack = 1e-3 * (magnitude + fabs(dx));
    if (!(dx >= fmin(left, right) - slack && dx <= fmax(left, right) + slack))
        fail_msg("%s: element %zu of gradient %zu is %g, but the slope is from %g to %g", label, element,
                 argument, dx, left, right);
}

/* Those of a collective's `groups`. A convolution's are one number. */
static size_t count_replicas(const ipu_graph *g) {
    for (size_t n = 0; n < g->nodes.count; n++)
        if (ipu_node_attr(g->nodes.items[n], "groups"))
            return ipu_node_attr(g->nodes.items[n], "groups")->count;
    return 1;
}

void check_against_differences(const ipu_gradient *gradient, const range *ranges, uint64_t seed,
                               const char *label) {
    const ipu_graph *forward = ipu_gradient_forward(gradient);
    bench b = {.module = forward->module, .replicas = count_replicas(forward)};
    write_main_graph(&b, gradient);
    ipu_compile_options options = tiny_tiles(6);
    options.io_tiles = 2;
    options.replicas = (int)b.replicas;
    options.target.tile_bytes = 1 << 20;
    ipu_status *status = ipu_compile(b.module, &options, &b.executable);
    assert_ok(ipu_annotate(status, "%s", label));
    assert_ok(
        ipu_executable_load(b.executable, (ipu_machine_config){.threads = 1, .strict = true}, &b.machine));
    for (size_t r = 0; r < b.result_count; r++)
        fill_randomly(&seed, b.dy[r]->values, b.dy[r]->count);
    for (size_t a = 0; a < forward->parameters.count; a++) {
        range r = ranges ? ranges[a] : (range){-2, 2};
        for (size_t i = 0; i < b.x[a]->count; i++)
            b.x[a]->values[i] = r.low + (r.high - r.low) * (random_float(&seed) + 1) / 2;
    }
    for (size_t a = 0; a < forward->parameters.count; a++) {
        size_t count = b.x[a]->count;
        double middle = run(&b, &(double){0});
        const float *dx = ipu_arena_copy(&b.module->arena, b.dx[a]->values, count, sizeof(float));
        for (size_t i = 0; i < count && i < MAX_PROBES; i++) {
            size_t element = count <= MAX_PROBES ? i : (size_t)random_int(&seed, 0, (int64_t)count - 1);
            probe(&b, a, element, middle, dx[element], label);
        }
    }
    ipu_machine_destroy(b.machine);
    ipu_executable_destroy(b.executable);
    ipu_module_destroy(b.module);
}
