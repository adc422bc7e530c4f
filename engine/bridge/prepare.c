/* The passes that a module goes through on its way to the vendor's SDK. Nothing is fused, and ops that the
 * SDK has stay whole, so that its own kernels and planners see them. */
#include "engine/alias/alias.h"
#include "engine/bridge/translator.h"
#include "engine/passes/passes.h"

static bool popart_keeps(const ipu_node *node) {
    return ipu_vendor_has_whole(node, IPU_POPART);
}

static bool popxl_keeps(const ipu_node *node) {
    return ipu_vendor_has_whole(node, IPU_POPXL);
}

/* A pipeline's stash has the origin of the op that fills it, but lies on a later IPU. */
static void note_site(ipu_arena *scratch, ipu_map *sites, ipu_node *node) {
    if (ipu_node_is_floating(node) || node->op == &ipu_op_copy)
        return;
    const uintptr_t key = (uintptr_t)node->site.origin;
    const ipu_site *known = ipu_map_get(sites, &key, sizeof key);
    if (!known || node->site.ipu < known->ipu)
        (void)ipu_map_put(scratch, sites, &key, sizeof key, &node->site);
}

/* The split is made between the user's ops, so it carries over to another expansion of them. */
static ipu_status *copy_placement(ipu_compilation *c, const ipu_module *compiled) {
    ipu_map sites = {0};
    for (size_t g = 0; g < compiled->graphs.count; g++)
        for (size_t n = 0; n < compiled->graphs.items[g]->nodes.count; n++)
            note_site(&c->scratch, &sites, compiled->graphs.items[g]->nodes.items[n]);
    const ipu_graph *graph = ipu_module_main(c->module);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        ipu_node *node = graph->nodes.items[n];
        const uintptr_t key = (uintptr_t)node->site.origin;
        const ipu_site *site = ipu_map_get(&sites, &key, sizeof key);
        if (site && node->site.ipu == IPU_UNPLACED && !ipu_node_is_floating(node)) {
            node->site.ipu = site->ipu;
            node->site.stage = site->stage;
        }
    }
    return c->scratch.failed ? ipu_no_memory() : NULL;
}

static ipu_status *simplify(ipu_compilation *c) {
    return ipu_simplify_for_vendor(c->module, c->keeps == popart_keeps ? IPU_POPART : IPU_POPXL);
}

static bool expand_unpool(ipu_node *node, void *context) {
    (void)context;
    return node->op == &ipu_op_unpool && ipu_replace(node->out[0], ipu_pool_by_axes(node));
}

static ipu_status *expand_unpools(ipu_compilation *c) {
    return ipu_rewrite_module(c->module, expand_unpool, NULL);
}

static const ipu_pass before_placement[] = {
    {"prune", ipu_pass_prune},
    {"unpool", expand_unpools},
    {"half", ipu_pass_half},
    {"expand", ipu_pass_expand},
    {"prune", ipu_pass_prune},
    {"fold", ipu_pass_fold},
    {NULL, NULL},
};

static const ipu_pass from_placement[] = {
    {"place", ipu_pass_place},   {"pipeline", ipu_pass_pipeline},
    {"prune", ipu_pass_prune},   {"simplify", simplify},
    {"expand", ipu_pass_expand}, {"prune", ipu_pass_prune},
    {"fold", ipu_pass_fold},     {NULL, NULL},
};

ipu_status *ipu_prepare_for_vendor(const ipu_module *module, const ipu_compile_options *options,
                                   const ipu_executable *estimate, ipu_vendor_api api,
                                   ipu_module **out_prepared) {
    IPU_TRY(ipu_module_resolve(module, out_prepared));
    ipu_compilation c = {.module = *out_prepared,
                         .options = *options,
                         .split_fill = 1,
                         .stages = 1,
                         .keeps = api == IPU_POPART ? popart_keeps : popxl_keeps};
    c.options.estimate_only = false;
    c.options.ipus = 0; /* so that it is not split again */
    ipu_status *status = ipu_run_passes(&c, before_placement);
    if (!status && c.module->is_implicit)
        status = copy_placement(&c, estimate->module);
    if (!status)
        status = ipu_run_passes(&c, from_placement);
    ipu_arena_release(&c.scratch);
    return status;
}
