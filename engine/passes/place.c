#include "engine/passes/passes.h"

static int larger(int a, int b) {
    return a > b ? a : b;
}

/* The site of the input that is made last in the pipeline, if any input is placed. */
static const ipu_site *latest_input_site(const ipu_node *node) {
    const ipu_site *latest = NULL;
    for (size_t i = 0; i < node->input_count; i++) {
        const ipu_node *producer = node->in[i]->producer;
        if (!ipu_node_is_floating(producer) && producer->site.ipu != IPU_UNPLACED &&
            (!latest || producer->site.stage > latest->stage))
            latest = &producer->site;
    }
    return latest;
}

/* Without a stated stage, an op's is its IPU's number, or later if data reaches it later than that. */
static int default_stage(const ipu_node *node) {
    int stage = node->site.ipu;
    for (size_t i = 0; i < node->input_count; i++) {
        const ipu_site *from = &node->in[i]->producer->site;
        if (!ipu_value_is_floating(node->in[i]) && from->ipu != IPU_UNPLACED)
            stage = larger(stage, from->stage + (from->ipu != node->site.ipu));
    }
    return stage;
}

static void follow_inputs(const ipu_graph *graph, int ipus) {
    for (size_t n = 0; n < graph->nodes.count; n++) {
        ipu_node *node = graph->nodes.items[n];
        ipu_site *site = &node->site;
        const ipu_site *latest = latest_input_site(node);
        if (site->ipu == IPU_UNPLACED && site->stage != IPU_UNPLACED)
            site->ipu = site->stage % larger(ipus, 1);
        else if (site->ipu == IPU_UNPLACED && latest)
            *site = (ipu_site){site->origin, latest->ipu, latest->stage, site->phase};
        else if (site->ipu != IPU_UNPLACED && site->stage == IPU_UNPLACED)
            site->stage = default_stage(node);
    }
}

/* What is still unplaced, such as a load, goes to its earliest reader. */
static ipu_status *follow_readers(ipu_compilation *c, const ipu_graph *graph) {
    const ipu_site **earliest = IPU_NEW(&c->scratch, const ipu_site *, c->module->value_count);
    if (!earliest)
        return ipu_no_memory();
    for (size_t n = graph->nodes.count; n-- > 0;) {
        ipu_node *node = graph->nodes.items[n];
        if (node->site.ipu == IPU_UNPLACED) {
            const ipu_site *reader = node->output_count ? earliest[node->out[0]->id] : NULL;
            node->site.ipu = reader ? reader->ipu : 0;
            node->site.stage = reader ? reader->stage : 0;
        }
        for (size_t i = 0; i < node->input_count; i++) {
            const ipu_site **site = &earliest[node->in[i]->id];
            if (!*site || node->site.stage <= (*site)->stage)
                *site = &node->site;
        }
    }
    return NULL;
}

typedef struct copier {
    ipu_arena *scratch;
    ipu_map copies; /* by value id and IPU */
} copier;

static bool copy_inputs(ipu_node *node, void *context) {
    copier *c = context;
    for (size_t i = 0; i < node->input_count; i++) {
        ipu_value *input = node->in[i];
        if (input->is_static || input->ipu == node->site.ipu)
            continue;
        const size_t key[] = {input->id, (size_t)node->site.ipu};
        ipu_value *copy = ipu_map_get(&c->copies, key, sizeof key);
        if (!copy) {
            node->graph->module->site = input->producer->site;
            copy = ipu_copy(node->graph, input, node->site.ipu);
            ipu_map_put(c->scratch, &c->copies, key, sizeof key, copy);
        }
        node->in[i] = copy ? copy : input;
    }
    return false;
}

static ipu_status *place_implicit(ipu_compilation *c) {
    ipu_graph *graph = ipu_module_main(c->module);
    if (c->module->graphs.count > 1)
        return ipu_error(IPU_UNSUPPORTED, "a model with loops or calls cannot be placed automatically");
    bool has_placement = false;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const ipu_node *node = graph->nodes.items[n];
        has_placement |= !ipu_node_is_floating(node) &&
                         (node->site.ipu != IPU_UNPLACED || node->site.stage != IPU_UNPLACED);
    }
    if (!has_placement && c->options.ipus > 1)
        IPU_TRY(ipu_split_into_stages(c));
    follow_inputs(graph, c->options.ipus);
    IPU_TRY(follow_readers(c, graph));
    return ipu_rewrite_graph(graph, copy_inputs, &(copier){.scratch = &c->scratch});
}

static int highest_ipu(size_t count, ipu_value *const *values) {
    int highest = 0;
    for (size_t i = 0; i < count; i++)
        highest = larger(highest, values[i]->ipu);
    return highest;
}

static int ipus_used(const ipu_module *module) {
    int highest = 0;
    for (size_t g = 0; g < module->graphs.count; g++) {
        const ipu_graph *graph = module->graphs.items[g];
        highest = larger(highest, highest_ipu(graph->parameters.count, graph->parameters.items));
        for (size_t n = 0; n < graph->nodes.count; n++) {
            const ipu_node *node = graph->nodes.items[n];
            highest = larger(highest, larger(node->site.ipu, highest_ipu(node->output_count, node->out)));
        }
    }
    return highest + 1;
}

ipu_status *ipu_pass_place(ipu_compilation *c) {
    if (c->module->is_implicit)
        IPU_TRY(place_implicit(c));
    int used = ipus_used(c->module);
    if (!c->module->is_implicit && c->options.ipus > 0 && used > c->options.ipus)
        return ipu_error(IPU_INVALID, "the program uses %d IPUs, but the option ipus is %d", used,
                         c->options.ipus);
    c->options.ipus = larger(used, c->options.ipus);
    return NULL;
}
