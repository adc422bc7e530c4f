/* Random programs of calls, repeats, branches and copies against an interpreter. They run in strict mode, so
 * they test the allocator's lifetimes too. */
#include "tests/engine/harness.h"

enum {
    WIDTH = 24,
    IPUS = 2,
    MAX_VALUES = 64,
    GRAPHS = 5,
    PARAMETERS = 3,
    RESULTS = 2
};

/* Every graph takes values on IPUs 0, 1, 0 and gives values on IPUs 0, 1. */
typedef struct generator {
    uint64_t seed;
    ipu_module *module;
    ipu_graph *callable[GRAPHS];
    int callable_count;
    ipu_graph *g;
    ipu_value *values[MAX_VALUES];
    int count;
} generator;

static int pick(generator *gen, int low, int high) {
    return (int)random_int(&gen->seed, low, high);
}

static ipu_value *any_on(generator *gen, int ipu) {
    ipu_value *value = gen->values[pick(gen, 0, gen->count - 1)];
    return value->ipu == ipu ? value : ipu_copy_to_ipu(gen->g, value, ipu);
}

static void add_control(generator *gen) {
    ipu_graph *inner = gen->callable[pick(gen, 0, gen->callable_count - 1)];
    ipu_value *arguments[PARAMETERS];
    for (int i = 0; i < PARAMETERS; i++)
        arguments[i] = any_on(gen, i % IPUS);
    ipu_value **results = &gen->values[gen->count];
    int kind = pick(gen, 0, 3);
    if (kind == 0) {
        ipu_repeat(gen->g, inner, pick(gen, 0, 3), arguments, results);
    } else if (kind == 1) {
        ipu_value *first = ipu_slice(gen->g, any_on(gen, gen->module->site.ipu), 0, 0, 1, 1);
        ipu_branch(gen->g, ipu_binary(gen->g, IPU_LESS, first, ipu_scalar(gen->g, first, 0)), inner,
                   gen->callable[pick(gen, 0, gen->callable_count - 1)], arguments, results);
    } else {
        ipu_call(gen->g, inner, arguments, results);
    }
    gen->count += RESULTS;
}

static void add_ops(generator *gen, int count) {
    for (int i = 0; i < count; i++) {
        int ipu = pick(gen, 0, IPUS - 1);
        ipu_module_set_placement(gen->module, ipu, -1);
        int kind = pick(gen, 0, gen->callable_count ? 4 : 2);
        if (kind > 2) {
            add_control(gen);
            continue;
        }
        ipu_value *x = any_on(gen, ipu);
        float weights[WIDTH];
        fill_randomly(&gen->seed, weights, WIDTH);
        ipu_value *y = kind == 0 ? ipu_constant(gen->g, IPU_FLOAT32, DIMS(WIDTH), weights) : any_on(gen, ipu);
        ipu_value *made = kind == 2 ? ipu_slice(gen->g, x, 0, WIDTH - 1, WIDTH, -1) : ipu_sub(gen->g, x, y);
        gen->values[gen->count++] = made;
    }
}

static void add_graph(generator *gen) {
    gen->g = ipu_module_add_graph(gen->module, "inner");
    for (gen->count = 0; gen->count < PARAMETERS; gen->count++) {
        ipu_module_set_placement(gen->module, gen->count % IPUS, -1);
        gen->values[gen->count] = ipu_graph_add_parameter(gen->g, IPU_FLOAT32, DIMS(WIDTH));
    }
    add_ops(gen, pick(gen, 0, 5));
    for (int i = 0; i < RESULTS; i++)
        ipu_graph_add_result(gen->g, any_on(gen, i));
    gen->callable[gen->callable_count++] = gen->g;
}

typedef struct row {
    float at[WIDTH];
} row;

typedef struct interpreter {
    row *rows; /* by value id */
    row input, *next_output;
} interpreter;

static void interpret(interpreter *in, const ipu_graph *graph);

static void interpret_control(interpreter *in, const ipu_node *node) {
    bool is_branch = node->op == &ipu_op_branch;
    const ipu_graph *inner = node->payload.graphs[is_branch && in->rows[node->in[0]->id].at[0] == 0];
    row state[PARAMETERS];
    for (int i = 0; i < PARAMETERS; i++)
        state[i] = in->rows[node->in[i + is_branch]->id];
    for (int64_t pass = 0; pass < ipu_node_int(node, "count", 1); pass++) {
        for (int i = 0; i < PARAMETERS; i++)
            in->rows[inner->parameters.items[i]->id] = state[i];
        interpret(in, inner);
        for (int i = 0; i < RESULTS; i++)
            state[i] = in->rows[inner->results.items[i]->id];
    }
    for (int i = 0; i < RESULTS; i++)
        in->rows[node->out[i]->id] = state[i];
}

static float element(const interpreter *in, const ipu_node *node, int i) {
    const ipu_contents *contents = node->payload.contents;
    if (contents)
        return contents->is_splat ? (float)contents->splat : ((const float *)contents->data)[i];
    if (node->op == &ipu_op_host_load)
        return in->input.at[i];
    const float *x = in->rows[node->in[0]->id].at;
    if (node->input_count == 1)
        return x[ipu_node_int(node, "start", 0) + i * ipu_node_int(node, "step", 1)];
    float y = in->rows[node->in[1]->id].at[i];
    return node->op->opcode == IPU_SUB ? x[i] - y : (float)(x[i] < y);
}

static void interpret(interpreter *in, const ipu_graph *graph) {
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const ipu_node *node = graph->nodes.items[n];
        if (node->payload.graphs[0])
            interpret_control(in, node);
        else if (node->op == &ipu_op_host_store)
            *in->next_output++ = in->rows[node->in[0]->id];
        else
            for (int i = 0; i < ipu_type_elems(&node->out[0]->type); i++)
                in->rows[node->out[0]->id].at[i] = element(in, node, i);
    }
}

static void check_program(uint64_t seed) {
    generator gen = {.seed = seed, .module = new_module()};
    for (int i = 0; i < GRAPHS; i++)
        add_graph(&gen);
    interpreter in;
    fill_randomly(&gen.seed, in.input.at, WIDTH);
    gen.g = ipu_module_main(gen.module);
    gen.values[0] = ipu_host_load(gen.g, "x", IPU_FLOAT32, DIMS(WIDTH));
    gen.values[1] = ipu_variable(gen.g, "v", IPU_FLOAT32, DIMS(WIDTH), in.input.at);
    gen.values[1] =
        pick(&gen, 0, 1) ? gen.values[1] : ipu_constant(gen.g, IPU_FLOAT32, DIMS(WIDTH), in.input.at);
    gen.count = 2;
    add_ops(&gen, 8);
    for (int i = 0; i < gen.count; i++) {
        ipu_module_set_placement(gen.module, gen.values[i]->ipu, -1);
        ipu_host_store(gen.g, "y", gen.values[i]);
    }
    assert_ok(ipu_module_check(gen.module));

    row expected[MAX_VALUES];
    row actual[MAX_VALUES];
    in.rows = IPU_NEW(&gen.module->arena, row, gen.module->value_count);
    in.next_output = expected;
    interpret(&in, gen.g);
    run_strictly(gen.module, tiny_tiles(pick(&gen, 1, 7)),
                 BINDINGS({"x", in.input.at, 1}, {"y", actual, gen.count}));
    assert_memory_equal(actual, expected, (size_t)gen.count * sizeof(row));
    ipu_module_destroy(gen.module);
}

TEST(random_programs_match_an_interpreter) {
    for (uint64_t seed = 1; seed <= 300; seed++)
        check_program(seed);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_programs_match_an_interpreter)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
