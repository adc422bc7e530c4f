/* What the files of this folder share while they write editable graphs again with pure values.
 *
 * Each piece of storage has a current value. A write gives it a new one, through the inverse of any views in
 * between, and a view is made again whenever what it shows has changed. */
#ifndef IPU_ENGINE_ALIAS_RESOLVER_H
#define IPU_ENGINE_ALIAS_RESOLVER_H

#include "engine/alias/writes.h"

typedef IPU_VECTOR(ipu_value *) ipu_pure_values;

/* What one stage of a pipeline has of storage that the stages share. */
typedef struct ipu_stage_share {
    const ipu_value *storage;
    ipu_value *parameter, *current;
} ipu_stage_share;

/* One translation of one graph. The body of a loop or a branch has one for each node that runs it. */
typedef struct ipu_translation {
    size_t number;
    ipu_graph *pure;
    int stage;
    ipu_map shares_by_stage;
    IPU_VECTOR(ipu_stage_share *) shares;
} ipu_translation;

typedef struct ipu_binding {
    size_t translation; /* the rest is stale unless this is the current one's number */
    ipu_value *current;
    ipu_value *first;         /* before any write */
    ipu_value *written_input; /* a detach whose `current` was written to it: its input just after that */
    size_t writes_seen;       /* a view: when `current` was last checked */
    bool is_started;          /* its node is being translated, or has been */
    bool is_tied;             /* writes must land in the same tensor */
    bool is_shared_by_stages;
} ipu_binding;

typedef struct ipu_resolver {
    ipu_module *pure;
    ipu_arena scratch;
    ipu_writes writes;
    ipu_binding *bindings; /* by the original's id */
    ipu_graph **callees;   /* by the original's index */
    ipu_translation *translation;
    size_t translation_count, write_count;
    int depth;
} ipu_resolver;

/* storage.c */
ipu_binding *ipu_binding_of(ipu_resolver *r, const ipu_value *value);
/* What the value's storage holds now. NULL after an error, which both functions accept. */
ipu_value *ipu_resolve_read(ipu_resolver *r, const ipu_value *value);
void ipu_resolve_write(ipu_resolver *r, const ipu_value *value, ipu_value *contents);
ipu_value **ipu_resolve_inputs(ipu_resolver *r, const ipu_node *node);

/* resolve.c. `pure` may be the original's own module. Release `scratch` afterwards, even on failure. */
bool ipu_resolver_start(ipu_resolver *r, const ipu_module *original, ipu_module *pure);
void ipu_resolve_node(ipu_resolver *r, const ipu_node *node);
void ipu_resolve_nodes(ipu_resolver *r, const ipu_graph *graph);
/* Appends the node with these inputs, and binds the results that the original has. */
ipu_node *ipu_resolve_emit(ipu_resolver *r, const ipu_node *node, ipu_node *changed,
                           ipu_value *const *inputs);

/* control.c */
void ipu_resolve_control(ipu_resolver *r, const ipu_node *node);
/* The graph's results, then the last value of each parameter for which `gives_back` is set. `arguments` place
 * the parameters that nothing else has; it may be NULL. */
ipu_graph *ipu_resolve_graph(ipu_resolver *r, const ipu_graph *graph, size_t result_count,
                             const bool *gives_back, ipu_value *const *arguments);

#endif
