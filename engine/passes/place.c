#include "engine/ops/inner.h"
#include "engine/passes/passes.h"

#include <limits.h>

static int smaller(int a, int b) {
    return a < b ? a : b;
}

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

/* By stage: the IPU of an op that states only its stage. It joins the ops of that stage which state an IPU.
 * Failing that, the stages in use take the IPUs in turn. */
static int *ipus_of_stages(ipu_compilation *c, const ipu_graph *graph) {
    int *ipus = IPU_NEW(&c->scratch, int, IPU_MAX_STAGES);
    bool *is_used = IPU_NEW(&c->scratch, bool, IPU_MAX_STAGES);
    if (!ipus || !is_used)
        return NULL;
    int stated_ipus = 0;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const ipu_site *site = &graph->nodes.items[n]->site;
        if (ipu_node_is_floating(graph->nodes.items[n]))
            continue;
        stated_ipus = larger(stated_ipus, site->ipu + 1);
        if (site->stage != IPU_UNPLACED && (!is_used[site->stage] || ipus[site->stage] == IPU_UNPLACED)) {
            is_used[site->stage] = true;
            ipus[site->stage] = site->ipu;
        }
    }
    int count = larger(c->options.ipus, stated_ipus);
    for (int stage = 0, turn = 0; stage < IPU_MAX_STAGES; turn += is_used[stage++])
        if (is_used[stage] && ipus[stage] == IPU_UNPLACED)
            ipus[stage] = count ? turn % count : turn;
    return ipus;
}

/* By position: the earliest stated stage that needs the node's results. */
static int *deadlines_of_nodes(ipu_compilation *c, const ipu_graph *graph) {
    int *deadlines = IPU_NEW(&c->scratch, int, graph->nodes.count);
    const int **needed_by = IPU_NEW(&c->scratch, const int *, c->module->value_count);
    if (c->scratch.failed)
        return NULL;
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const ipu_node *node = graph->nodes.items[n];
        deadlines[n] = node->site.stage == IPU_UNPLACED ? INT_MAX : node->site.stage;
        for (size_t i = 0; i < node->output_count; i++)
            if (needed_by[node->out[i]->id])
                deadlines[n] = smaller(deadlines[n], *needed_by[node->out[i]->id]);
        for (size_t i = 0; i < node->input_count; i++)
            if (!needed_by[node->in[i]->id] || deadlines[n] < *needed_by[node->in[i]->id])
                needed_by[node->in[i]->id] = &deadlines[n];
    }
    return deadlines;
}

static void follow(ipu_site *site, const ipu_site *leader) {
    site->ipu = leader->ipu;
    site->stage = leader->stage;
}

static ipu_status *follow_inputs(ipu_compilation *c, const ipu_graph *graph) {
    const int *stage_ipus = ipus_of_stages(c, graph);
    const int *deadlines = deadlines_of_nodes(c, graph);
    if (!stage_ipus || !deadlines)
        return ipu_no_memory();
    for (size_t n = 0; n < graph->nodes.count; n++) {
        ipu_node *node = graph->nodes.items[n];
        ipu_site *site = &node->site;
        const ipu_site *latest = latest_input_site(node);
        if (site->ipu == IPU_UNPLACED && site->stage != IPU_UNPLACED)
            site->ipu = stage_ipus[site->stage];
        else if (site->ipu == IPU_UNPLACED && latest)
            follow(site, latest);
        else if (site->ipu != IPU_UNPLACED && site->stage == IPU_UNPLACED)
            site->stage = smaller(default_stage(node), deadlines[n]);
    }
    return NULL;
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

ipu_status *ipu_complete_placement(ipu_compilation *c) {
    ipu_graph *graph = ipu_module_main(c->module);
    IPU_TRY(follow_inputs(c, graph));
    IPU_TRY(follow_readers(c, graph));
    for (size_t n = 0; n < graph->nodes.count; n++)
        ipu_place_inner_graphs(graph->nodes.items[n], graph->nodes.items[n]->site.ipu);
    return ipu_rewrite_graph(graph, copy_inputs, &(copier){.scratch = &c->scratch});
}

static ipu_status *place_implicit(ipu_compilation *c) {
    ipu_graph *graph = ipu_module_main(c->module);
    bool has_placement = false;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const ipu_node *node = graph->nodes.items[n];
        has_placement |= !ipu_node_is_floating(node) &&
                         (node->site.ipu != IPU_UNPLACED || node->site.stage != IPU_UNPLACED);
    }
    if (!has_placement && c->options.ipus > 1)
        IPU_TRY(ipu_split_into_stages(c));
    return ipu_complete_placement(c);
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

/* The first op on the IPU that is more than a load or a variable. */
static ipu_label first_op_on(const ipu_module *module, int ipu) {
    for (size_t g = 0; g < module->graphs.count; g++) {
        const ipu_graph *graph = module->graphs.items[g];
        for (size_t n = 0; n < graph->nodes.count; n++) {
            const ipu_node *node = graph->nodes.items[n];
            if (node->site.ipu == ipu && node->site.origin && node->input_count &&
                !ipu_node_is_floating(node))
                return ipu_origin_label(node->site.origin);
        }
    }
    return (ipu_label){"an op"};
}

ipu_status *ipu_pass_place(ipu_compilation *c) {
    if (c->module->is_implicit)
        IPU_TRY(place_implicit(c));
    int used = ipus_used(c->module);
    if (!c->module->is_implicit && c->options.ipus > 0 && used > c->options.ipus)
        return ipu_error(IPU_INVALID,
                         "the program uses %d IPUs, but the option ipus is %d: "
                         "%s has been assigned to an invalid virtual graph %d",
                         used, c->options.ipus, first_op_on(c->module, used - 1).chars, used - 1);
    c->options.ipus = larger(used, c->options.ipus);
    return NULL;
}
