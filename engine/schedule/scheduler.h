/* What the steps of building a schedule share. build.c lists them.
 *
 * They work on a copy of the model. Its main graph stays flat and pure until assembly, the last step: one
 * micro-batch, with variables that hold the values from before it. Assembly writes that out again with the
 * loops, transfers and writes. Errors go to the module, and name the op of its current site. */
#ifndef IPU_ENGINE_SCHEDULE_SCHEDULER_H
#define IPU_ENGINE_SCHEDULE_SCHEDULER_H

#include "engine/device/options.h"
#include "engine/ir/rewrite.h"
#include "engine/ops/storage.h"
#include "engine/schedule/schedule.h"

/* One of the model's variables. */
typedef struct ipu_weight {
    const char *name;
    ipu_value *variable;
    ipu_value *assigned;    /* the model's own new value for it, such as a running mean; may be NULL */
    ipu_value *gradient;    /* NULL unless it is trained; during assembly, this micro-batch's */
    bool has_several_terms; /* in its gradient, which stages accumulate apart */
    ipu_kept *kept;         /* from assembly on */
    struct ipu_weight_update *update; /* the optimizer's own */
} ipu_weight;

typedef struct ipu_held_store {
    ipu_remote_buffer *buffer;
    ipu_value *value;
    ipu_site site;
} ipu_held_store;

typedef struct ipu_scheduler {
    ipu_schedule *schedule;
    const ipu_compile_options *options;
    ipu_module *module;
    ipu_graph *g; /* its main graph */
    ipu_arena scratch;

    int64_t batches, accumulation;
    ipu_sharding sharding;
    bool is_pipelined;
    int stages, phases; /* of the forward pass; 1 when they are not in use */

    ipu_value *loss;       /* NULL for inference */
    ipu_value *loss_scale; /* an ipu_op_loss_scale, which is the loss's gradient */
    IPU_VECTOR(ipu_weight) weights;
    struct ipu_updater *updater;
    /* Changes whenever what was loaded from streaming memory is let go: at each phase, stage and loop. */
    size_t segment;
    bool holds_stores; /* of kept tensors that are not large, until ipu_release_stores */
    IPU_VECTOR(ipu_held_store) held_stores;
    ipu_map cursors; /* of the rings */
} ipu_scheduler;

/* build.c */
bool ipu_scheduler_failed(ipu_scheduler *s);
/* Starts one of our own ops, so that its elementwise parts fuse. It keeps the current stage and phase. */
void ipu_scheduler_begin_op(ipu_scheduler *s, const char *kind, const char *name, int ipu);
/* Drops the nodes that no anchor, gradient, assignment or effect needs. */
void ipu_scheduler_prune(ipu_scheduler *s);
/* The value whose elements this one shows, through any views and identities; or else itself. */
const ipu_value *ipu_viewed_value(const ipu_value *value);

bool ipu_placement_is_strict(const ipu_scheduler *s);

/* The steps. */
void ipu_read_model(ipu_scheduler *s);
void ipu_check_request(ipu_scheduler *s);
void ipu_check_placement(ipu_scheduler *s);
/* Gives each node an IPU, a stage and a phase, and copies values between IPUs. */
void ipu_place_model(ipu_scheduler *s);
/* Gives site.slice to the ops that can run on a slice of the batch, and repeats them for each. */
void ipu_slice_batch(ipu_scheduler *s);
/* Appends the backward pass, whose nodes have site.is_backward. It takes later stages and phases. */
void ipu_add_backward_pass(ipu_scheduler *s);
/* Sorts by stage or phase, then from the highest site.slice to the lowest; slice 0 is as early as it can be.
 */
void ipu_order_nodes(ipu_scheduler *s);
/* These two keep that order. */
void ipu_serialise_matmuls(ipu_scheduler *s);
void ipu_recompute(ipu_scheduler *s);
void ipu_assemble(ipu_scheduler *s);

/* The node's stage, its phase, or 0 if neither is in use. */
int ipu_turn_of(const ipu_scheduler *s, const ipu_site *site);

/* kept.c */
typedef struct ipu_kept_spec {
    const char *name;
    ipu_type type;
    int ipu;
    ipu_role role;
    bool is_private;      /* the host never sees it; it starts as zeros on the chip */
    const char *location; /* the prefix of its settings, such as "state-"; NULL for whole and on the chip */
    const char *weight;   /* whose groups of replicas it has; may be NULL */
    bool differs_by_replica; /* so it is never sharded */
    /* Shard it exactly as that is, whatever the settings say; may be NULL. */
    const ipu_kept *sharded_like;
} ipu_kept_spec;

/* Its home is zeros until the caller fills it. NULL after an error, which the functions below accept. */
ipu_kept *ipu_keep(ipu_scheduler *s, ipu_kept_spec spec);
ipu_type ipu_kept_part_type(const ipu_kept *kept);
/* These work on this replica's part, which is flat if it is a shard. What a read gives never changes. */
ipu_value *ipu_kept_read(ipu_scheduler *s, ipu_kept *kept);
void ipu_kept_write(ipu_scheduler *s, ipu_kept *kept, ipu_value *part);
void ipu_release_stores(ipu_scheduler *s);
/* Gathers the shards. It may give the variable itself, which later writes change. */
ipu_value *ipu_kept_read_whole(ipu_scheduler *s, ipu_kept *kept);
/* Whether the settings put such a tensor in streaming memory. */
bool ipu_is_off_chip(const ipu_scheduler *s, const char *location, const char *name, const ipu_type *type);
/* A remote buffer of one entry, which is loaded and stored at the current site. */
ipu_remote_buffer *ipu_add_spill(ipu_scheduler *s, const char *name, const ipu_type *type);
ipu_value *ipu_spill_load(ipu_scheduler *s, ipu_remote_buffer *buffer);
void ipu_spill_store(ipu_scheduler *s, ipu_remote_buffer *buffer, ipu_value *x);

/* rings.c. Before the loops, a ring is added and told of each later stage that will read it. */
ipu_kept *ipu_add_ring(ipu_scheduler *s, const ipu_value *value, int first_stage, int last_stage);
void ipu_ring_expect(ipu_scheduler *s, const ipu_kept *ring, int stage);
/* The current stage's micro-batch. A stage that was not expected reads NULL. */
void ipu_ring_write(ipu_scheduler *s, ipu_kept *ring, ipu_value *x);
ipu_value *ipu_ring_read(ipu_scheduler *s, ipu_kept *ring, const char *name);

/* anchors.c */
/* Records that the program has this tensor, and stores it now if it is an anchor that has no value yet. */
void ipu_offer_tensor(ipu_scheduler *s, const char *name, ipu_value *value);
ipu_label ipu_tensor_suggestion(const ipu_schedule *schedule, const char *typed);
void ipu_note_tensor(ipu_scheduler *s, const char *name, const ipu_type *type);
void ipu_store_anchor(ipu_scheduler *s, ipu_anchor *anchor, ipu_value *value);
void ipu_store_kept_anchors(ipu_scheduler *s); /* at the end of a micro-batch */
void ipu_finish_anchors(ipu_scheduler *s);     /* after the loops */
/* With the setting `synthetic-data`, what takes the place of a load from the host. Else NULL. */
ipu_value *ipu_synthetic_input(ipu_scheduler *s, const ipu_node *load);

/* seeds.c: the value of an ipu_op_step_seed. */
ipu_value *ipu_seed_for(ipu_scheduler *s, const ipu_node *node);

#endif
