/* Random programs that write in place, through views, calls, loops and branches. The oracle is an interpreter
 * in which a tensor is a list of addresses. */
#include "tests/engine/harness.h"

#include <stdlib.h>

enum {
    ROWS = 4,
    COLUMNS = 6,
    ELEMS = ROWS * COLUMNS,
    PARAMETERS = 3,
    MAX_GRAPHS = 4,
    MAX_VALUES = 512,
    MAX_STORED = 1 << 15,
    RUNS = 2
};

typedef struct generator {
    uint64_t seed;
    ipu_module *module;
    ipu_graph *graphs[MAX_GRAPHS];
    int graph_count;
    ipu_graph *g;
    ipu_value *values[MAX_VALUES]; /* each of ROWS x COLUMNS */
    int count;
} generator;

static int64_t pick(generator *gen, int64_t count) {
    return random_int(&gen->seed, 0, count - 1);
}

static ipu_value *any(generator *gen) {
    return gen->values[pick(gen, gen->count)];
}

static ipu_value *maybe_shared(generator *gen, ipu_value *view, const ipu_value *source) {
    return view != source && pick(gen, 4) ? ipu_share_storage(view) : view;
}

static ipu_value *reshaped(generator *gen, ipu_value *x, int64_t rows, int64_t columns) {
    return maybe_shared(gen, ipu_reshape(gen->g, x, DIMS(rows, columns)), x);
}

static ipu_value *sliced(generator *gen, ipu_value *x, int axis, int64_t start, int64_t count, int64_t step) {
    return maybe_shared(gen, ipu_slice(gen->g, x, axis, start, count, step), x);
}

static ipu_value *any_view(generator *gen) {
    ipu_value *x = any(gen);
    int64_t kind = pick(gen, 3);
    if (kind == 0)
        return sliced(gen, x, 1, COLUMNS - 1, COLUMNS, -1);
    if (kind == 1)
        return reshaped(gen, maybe_shared(gen, ipu_transpose(gen->g, x, (int64_t[]){1, 0}), x), ROWS,
                        COLUMNS);
    ipu_value *halves[] = {sliced(gen, x, 0, 2, 2, 1), NULL};
    halves[1] = sliced(gen, any(gen), 0, 0, 2, 1);
    return maybe_shared(gen, ipu_concat(gen->g, 2, halves, 0), NULL);
}

static void write_part(generator *gen) {
    static const int64_t starts[] = {1, 0, 5, 4};
    static const int64_t steps[] = {1, 2, -2, -1};
    int64_t kind = pick(gen, 4);
    ipu_value *part = sliced(gen, any(gen), 1, starts[kind], 3, steps[kind]);
    ipu_write(gen->g, part, ipu_sub(gen->g, part, ipu_slice(gen->g, any(gen), 1, 0, 3, 1)));
}

static void run_graph(generator *gen) {
    ipu_value *arguments[PARAMETERS];
    for (int i = 0; i < PARAMETERS; i++)
        arguments[i] = any(gen);
    ipu_graph *inner = gen->graphs[pick(gen, gen->graph_count)];
    ipu_value **results = gen->values + gen->count;
    int64_t kind = pick(gen, 4);
    if (kind == 0) {
        ipu_repeat(gen->g, inner, pick(gen, 3), arguments, results);
    } else if (kind == 1) {
        ipu_value *corner = ipu_slice(gen->g, ipu_slice(gen->g, any(gen), 0, 0, 1, 1), 1, 0, 1, 1);
        ipu_value *predicate = ipu_binary(gen->g, IPU_LESS, corner, ipu_scalar(gen->g, corner, 0));
        ipu_branch(gen->g, predicate, inner, gen->graphs[pick(gen, gen->graph_count)], arguments, results);
    } else {
        ipu_call(gen->g, inner, arguments, results);
    }
    if (pick(gen, 3) == 0)
        ipu_node_set_by_reference(results[0]->producer, 1 + (size_t)pick(gen, PARAMETERS - 1));
    gen->count += 2;
}

static void add_ops(generator *gen, int count) {
    for (int n = 0; n < count; n++) {
        ipu_graph_begin_op(gen->g, "op");
        ipu_value *x = any(gen);
        ipu_value *made = NULL;
        int64_t kind = pick(gen, gen->graph_count ? 9 : 7);
        if (kind == 0)
            made = ipu_sub(gen->g, x, any(gen));
        else if (kind == 1)
            made = any_view(gen);
        else if (kind <= 3)
            made = ipu_write(gen->g, x, ipu_sub(gen->g, x, any(gen)));
        else if (kind == 4)
            made = ipu_write(gen->g, x, any(gen));
        else if (kind == 5)
            write_part(gen);
        else if (kind == 6)
            ipu_host_store(gen->g, "out", x);
        else
            run_graph(gen);
        if (made)
            gen->values[gen->count++] = made;
    }
}

static void add_graph(generator *gen) {
    gen->g = ipu_module_add_graph(gen->module, "inner");
    for (gen->count = 0; gen->count < PARAMETERS; gen->count++) {
        gen->values[gen->count] = ipu_graph_add_parameter(gen->g, IPU_INT32, DIMS(ROWS, COLUMNS));
        if (pick(gen, 2))
            ipu_parameter_set_by_reference(gen->values[gen->count]);
    }
    add_ops(gen, (int)pick(gen, 5));
    ipu_graph_add_result(gen->g, any(gen));
    ipu_graph_add_result(gen->g, any(gen));
    gen->graphs[gen->graph_count++] = gen->g;
}

static ipu_module *random_module(uint64_t seed) {
    static const char *const names[] = {"a", "b", "c"};
    generator gen = {.seed = seed};
    assert_ok(ipu_module_create_editable(&gen.module));
    for (int64_t graphs = pick(&gen, MAX_GRAPHS + 1); graphs > 0; graphs--)
        add_graph(&gen);
    gen.g = ipu_module_main(gen.module);
    for (gen.count = 0; gen.count < (int)IPU_COUNT(names); gen.count++) {
        int32_t data[ELEMS];
        for (int i = 0; i < ELEMS; i++)
            data[i] = (int32_t)pick(&gen, 200) - 100;
        gen.values[gen.count] = ipu_variable(gen.g, names[gen.count], IPU_INT32, DIMS(ROWS, COLUMNS), data);
    }
    add_ops(&gen, 1 + (int)pick(&gen, 10));
    for (int i = 0; i < 3; i++)
        ipu_host_store(gen.g, "out", pick(&gen, 2) ? gen.values[i] : any(&gen));
    assert_ok(ipu_module_check(gen.module));
    return gen.module;
}

typedef struct tensor {
    uint32_t *at[ELEMS];
    int count;
} tensor;

typedef struct interpreter {
    ipu_arena arena;
    tensor *tensors; /* by value id */
    uint32_t stored[MAX_STORED];
    size_t stored_count;
} interpreter;

static tensor fresh(interpreter *it, int count) {
    tensor t = {.count = count};
    uint32_t *memory = IPU_NEW(&it->arena, uint32_t, count);
    for (int i = 0; i < count; i++)
        t.at[i] = memory + i;
    return t;
}

static tensor copy_of(interpreter *it, const tensor *source) {
    tensor t = fresh(it, source->count);
    for (int i = 0; i < t.count && t.at[i] && source->at[i]; i++)
        *t.at[i] = *source->at[i];
    return t;
}

static void overwrite(interpreter *it, const tensor *dest, const tensor *source) {
    tensor contents = copy_of(it, source);
    for (int i = 0; i < contents.count; i++)
        *dest->at[i] = *contents.at[i];
}

/* Points the elements of `t` at those that the node shows. */
static tensor view_of(const interpreter *it, const ipu_node *node, tensor t) {
    const tensor *x = &it->tensors[node->in[0]->id];
    const int64_t *from = node->in[0]->type.dims;
    int64_t width = node->out[0]->type.dims[1];
    for (int i = 0; i < t.count; i++) {
        int64_t index[] = {i / width, i % width};
        if (node->op == &ipu_op_slice) {
            int axis = ipu_node_axis(node, 2);
            index[axis] = ipu_node_int(node, "start", 0) + index[axis] * ipu_node_int(node, "step", 1);
            t.at[i] = x->at[index[0] * from[1] + index[1]];
        } else if (node->op == &ipu_op_transpose) {
            t.at[i] = x->at[index[1] * from[1] + index[0]];
        } else {
            t.at[i] = i < x->count ? x->at[i] : it->tensors[node->in[1]->id].at[i - x->count];
        }
    }
    return t;
}

static void interpret(interpreter *it, const ipu_graph *graph);

static bool is_by_reference(const ipu_node *node, size_t input, size_t first) {
    bool is_marked = node->by_reference.count && node->by_reference.items[0] == input;
    for (int side = 0; side < 2 && node->payload.graphs[side]; side++) {
        const ipu_value *parameter = node->payload.graphs[side]->parameters.items[input - first];
        if ((is_marked || parameter->is_by_reference) && ipu_parameter_is_written(parameter))
            return true;
    }
    return false;
}

/* Arguments are copied in, and those passed by reference are copied back in order. */
static void interpret_run(interpreter *it, const ipu_node *node) {
    size_t first = node->op == &ipu_op_branch;
    const ipu_graph *inner = node->payload.graphs[first && !*it->tensors[node->in[0]->id].at[0]];
    bool is_loop = node->op == &ipu_op_repeat;
    tensor arguments[PARAMETERS];
    tensor results[2];
    for (size_t i = 0; i < PARAMETERS; i++)
        arguments[i] = copy_of(it, &it->tensors[node->in[first + i]->id]);
    for (int64_t pass = ipu_node_int(node, "count", 1); pass > 0; pass--) {
        for (size_t i = 0; i < PARAMETERS; i++)
            it->tensors[inner->parameters.items[i]->id] =
                is_by_reference(node, first + i, first) ? arguments[i] : copy_of(it, &arguments[i]);
        interpret(it, inner);
        for (size_t i = 0; i < 2; i++)
            results[i] = copy_of(it, &it->tensors[inner->results.items[i]->id]);
        for (size_t i = 0; is_loop && i < 2; i++)
            arguments[i] = results[i];
    }
    for (size_t i = 0; i < 2; i++)
        it->tensors[node->out[i]->id] = is_loop ? arguments[i] : results[i];
    for (size_t i = 0; i < PARAMETERS; i++)
        if (is_by_reference(node, first + i, first))
            overwrite(it, &it->tensors[node->in[first + i]->id], &arguments[i]);
}

static tensor evaluate(interpreter *it, const ipu_node *node) {
    tensor result = fresh(it, (int)ipu_type_elems(&node->out[0]->type));
    if (node->op == &ipu_op_constant)
        return result;
    if (node->op == &ipu_op_variable) {
        for (int i = 0; i < result.count; i++)
            *result.at[i] = ((const uint32_t *)node->payload.contents->data)[i];
        return it->tensors[node->out[0]->id].count ? it->tensors[node->out[0]->id] : result;
    }
    const tensor *x = &it->tensors[node->in[0]->id];
    if (node->op == &ipu_op_concat || (node->op->flags & IPU_OP_VIEW)) {
        tensor view = view_of(it, node, result);
        return node->shares_storage ? view : copy_of(it, &view);
    }
    const tensor *y = &it->tensors[node->in[1]->id];
    if (!(node->op->flags & IPU_OP_ELEMENTWISE)) {
        overwrite(it, x, y);
        return *x;
    }
    for (int i = 0; i < result.count; i++)
        *result.at[i] = node->op->opcode == IPU_SUB ? *x->at[i] - *y->at[i] : *x->at[i] >> 31;
    return result;
}

static void interpret(interpreter *it, const ipu_graph *graph) {
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const ipu_node *node = graph->nodes.items[n];
        if (node->payload.graphs[0])
            interpret_run(it, node);
        else if (node->op != &ipu_op_host_store)
            it->tensors[node->out[0]->id] = evaluate(it, node);
        for (int i = 0; node->op == &ipu_op_host_store && i < ELEMS; i++) {
            assert_true(it->stored_count < MAX_STORED);
            it->stored[it->stored_count++] = *it->tensors[node->in[0]->id].at[i];
        }
    }
}

static void check_program(uint64_t seed) {
    ipu_module *module = random_module(seed);
    interpreter *it = calloc(1, sizeof *it);
    uint32_t *stored = calloc(MAX_STORED, sizeof *stored);
    assert_true(it && stored);
    it->tensors = IPU_NEW(&it->arena, tensor, module->value_count);
    ipu_compile_options options = with_random_passes(tiny_tiles(5), seed);
    options.iterations = 1 + (int64_t)(seed % 2);
    ipu_executable *executable = compiled(module, &options);
    ipu_machine *machine;
    assert_ok(ipu_executable_load(executable, (ipu_machine_config){.threads = 1, .strict = true}, &machine));
    ipu_machine_bind_stream(machine, 0, stored, MAX_STORED / ELEMS);
    for (int run = 0; run < RUNS; run++) {
        it->stored_count = 0;
        for (int64_t i = 0; i < options.iterations; i++)
            interpret(it, ipu_module_main(module));
        assert_ok(ipu_machine_execute(machine, NULL, NULL));
        if (memcmp(stored, it->stored, it->stored_count * sizeof *stored) != 0)
            fail_msg("run %d of the program of seed %d differs", run, (int)seed);
    }
    ipu_machine_destroy(machine);
    ipu_executable_destroy(executable);
    ipu_module_destroy(module);
    ipu_arena_release(&it->arena);
    free(stored);
    free(it);
}

TEST(random_programs_match_the_interpreter) {
    const char *count = getenv("IPUSIM_TEST_PROGRAMS");
    for (uint64_t seed = 1; seed <= (count ? strtoull(count, NULL, 10) : 600); seed++)
        check_program(seed);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_programs_match_the_interpreter)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
