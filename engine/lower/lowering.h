/* What the files of this folder share while they lower one module.
 *
 * Like the graph builder, a lowering keeps its first error. A tensor without a buffer is either empty or
 * follows an error, and whatever is asked of it is skipped. */
#ifndef IPU_ENGINE_LOWER_LOWERING_H
#define IPU_ENGINE_LOWER_LOWERING_H

#include "base/arithmetic.h"
#include "engine/lower/executable.h"
#include "engine/ops/storage.h"
#include "sim/kernels/kernels.h"

typedef struct ipu_lowered_value {
    ipu_tensor *tensor;
    const ipu_layout *preferred; /* by its first consumer; NULL if that has no preference */
    /* The variable or constant that every caller passes for this parameter, which then needs no copy. */
    const ipu_value *shared;
    const ipu_tensor *visitor; /* a copy for the node being lowered, which is on the other set of tiles */
    bool is_free_to_place;     /* a parameter of an outlined graph, all of whose arguments are */
    const ipu_value *updated;  /* the variable whose new value this one goes into, element for element */
    bool follows;              /* a variable that waits to be laid out like what a map combines it with */
    /* With numerical checks. */
    const struct ipu_probe *probe; /* that examines it; may be NULL */
    const char *result_name;       /* of the op's result that it is on the way to, if it has no name itself */
    /* With alias_zero_copy. */
    bool is_unread, stays_in_routine;
    const struct ipu_routine *lender; /* in which of whose parameters it may be made */
    size_t parameter;
} ipu_lowered_value;

/* A graph with several callers, compiled once. */
typedef struct ipu_routine {
    size_t callers;
    ipu_sequence *sequence; /* NULL until its first call is lowered */
    ipu_tensor *parameters, *results;
} ipu_routine;

typedef struct ipu_move {
    ipu_tensor source, dest;
} ipu_move;

enum {
    IPU_LEND_PARAMETERS = 1,
    IPU_LEND_RESULTS = 2
};

typedef struct ipu_lowering {
    const ipu_compile_options *options;
    const ipu_target *target; /* the current one of `tile_sets` */
    ipu_target tile_sets[2];  /* the compute tiles and the I/O tiles, each as if it were all */
    const ipu_module *module;
    ipu_executable *executable;
    ipu_program *program;
    ipu_arena scratch;
    ipu_status *error;

    ipu_lowered_value *values;           /* by id */
    ipu_routine *routines;               /* by graph index */
    bool has_chosen_layouts;             /* from here on, only values without a preference get one */
    unsigned loans;                      /* what routines may lend to their callers: IPU_LEND_ bits */
    ipu_map plans[2], constants, copies; /* plans are for one set of tiles */
    const bool *is_update;               /* by value id, for stochastic rounding */
    uint32_t stochastic_maps;
    IPU_VECTOR(ipu_sequence *) frames; /* each routine after those that it calls, then the main program */
    IPU_VECTOR(const ipu_node *) assignments;
    /* For each IPU and set of tiles: where the next passing and the next lasting buffer start. */
    int64_t (*next_tile)[2][2];

    /* Where steps are going, and on whose behalf. */
    ipu_sequence *sequence, *frame;
    const ipu_tensor *destination; /* for the result of the next compute step; may be NULL */
    const char *name;
    size_t owner;
    int ipu;
    bool on_io_tiles;
} ipu_lowering;

/* lowering.c: buffers and steps. */
bool ipu_lowering_failed(const ipu_lowering *l);
void ipu_lowering_keep(ipu_lowering *l, ipu_status *status); /* accepts NULL */
/* What one op's temporaries may take of a tile. */
int64_t ipu_temporary_limit_bytes(const ipu_lowering *l, const ipu_node *node);
/* The fewest elements worth giving a tile. */
int64_t ipu_grain_elems(const ipu_lowering *l, ipu_dtype dtype);
/* An even layout in this local order (NULL: row-major). */
ipu_layout ipu_even_layout(const ipu_lowering *l, ipu_dtype dtype, int rank, const int64_t *dims,
                           const int *order);
/* `tensor`'s own layout, or an even one in the same order if it is a view or is on the other set of tiles. */
ipu_layout ipu_layout_like(const ipu_lowering *l, const ipu_tensor *tensor);
/* Takes the next tiles in rotation, so that they fill evenly. */
int64_t ipu_take_tiles(ipu_lowering *l, int ipu, int64_t count, bool always_live);
ipu_tensor ipu_tensor_at(ipu_lowering *l, int ipu, int64_t first_tile, ipu_dtype dtype,
                         const ipu_layout *layout);
ipu_tensor ipu_tensor_on(ipu_lowering *l, int ipu, ipu_dtype dtype, const ipu_layout *layout);
/* For a result that is computed in serial slices along `axis`. */
ipu_tensor ipu_tensor_for_slices(ipu_lowering *l, const ipu_type *type, int axis, const int *order);
ipu_step *ipu_add_step(ipu_lowering *l, ipu_step_kind kind);
/* As ipu_route_copy, but copies between the same layouts share their tables. */
const ipu_route *ipu_copy_route(ipu_lowering *l, const ipu_tensor *source, const ipu_tensor *dest);
void ipu_add_exchange(ipu_lowering *l, const ipu_route *route);
/* Copies within IPUs, all at once: a source may be another move's destination. */
void ipu_add_moves(ipu_lowering *l, size_t count, ipu_move *moves);
/* `tensor` itself, or if it is a view a copy on the same set of tiles. */
ipu_tensor ipu_without_view(ipu_lowering *l, const ipu_tensor *tensor);
ipu_tensor ipu_rearranged(ipu_lowering *l, const ipu_tensor *source, const ipu_layout *layout);

/* tile_sets.c: the compute tiles and the I/O tiles. */
ipu_status *ipu_divide_tiles(ipu_lowering *l);
bool ipu_use_tile_set(ipu_lowering *l,
                      bool on_io_tiles); /* for new layouts and buffers; returns the old set */
/* Around the lowering of a node: uses its set, and brings over the inputs that it cannot read elsewhere. */
void ipu_enter_tiles(ipu_lowering *l, const ipu_node *node);
void ipu_leave_tiles(ipu_lowering *l, const ipu_node *node);

/* operand.c: how vertices get their inputs. */
typedef struct ipu_input {
    ipu_tensor tensor;
    ipu_window window;
} ipu_input;

/* The input positions that a sweep's blocks need, starting from `origin`. */
ipu_window_axis ipu_window_axis_of(const ipu_sweep *sweep, int64_t origin);
/* Makes the window's first `rank` axes dense in this order (NULL: row-major). */
void ipu_window_pack(ipu_window *window, int rank, const int *order);
/* The layout in which a tensor of this type best serves the window. */
ipu_layout ipu_window_source_layout(const ipu_lowering *l, const ipu_window *window, const ipu_type *type,
                                    const int *order);
/* One vertex for each slot of the result, which has `layout`. They run where an input already lies, if any.
 */
ipu_tensor ipu_add_compute(ipu_lowering *l, const ipu_kernel *kernel, int64_t cycles, size_t input_count,
                           const ipu_input *inputs, ipu_dtype dtype, const ipu_layout *layout);
/* Memory that the vertices which have just made `result` would work in. Their kernel does not use it. */
void ipu_add_scratch(ipu_lowering *l, const ipu_tensor *result, int64_t slot_bytes);
/* One vertex for each slot of `target`, which follows their inputs, and which they change in place. */
void ipu_add_update(ipu_lowering *l, const ipu_kernel *kernel, int64_t cycles, size_t input_count,
                    const ipu_input *inputs, const ipu_tensor *target);

/* value.c: the tensors that values are in. */
ipu_tensor ipu_tensor_of(ipu_lowering *l, const ipu_value *value, int ipu); /* places a constant on `ipu` */
void ipu_bind(ipu_lowering *l, const ipu_value *value, ipu_tensor tensor);
/* A new tensor for a value that arrives from elsewhere: as its consumer prefers, or else like `source`. */
ipu_tensor ipu_tensor_for(ipu_lowering *l, const ipu_value *value, int ipu, const ipu_tensor *source);
void ipu_lower_variable(ipu_lowering *l, const ipu_node *node);
/* Places the variables among the node's inputs that have waited for it. */
void ipu_place_followers(ipu_lowering *l, const ipu_node *node);

/* in_place.c: values that take over another's tensor. */
ipu_tensor ipu_writable_tensor_of(ipu_lowering *l, const ipu_value *value);
/* The tensor that the node must make this result in; NULL if it is free to choose. */
const ipu_tensor *ipu_destination_of(ipu_lowering *l, const ipu_value *value);
/* A tensor in this layout that a map may write its result to, instead of a new one; else NULL. */
const ipu_tensor *ipu_spare_tensor_for(ipu_lowering *l, const ipu_value *value, const ipu_layout *layout);
static inline bool ipu_is_carried_in_place(const ipu_node *repeat, size_t index) {
    return repeat->out[index]->storage != NULL;
}
void ipu_lower_update(ipu_lowering *l, const ipu_node *node);
void ipu_lower_duplicate(ipu_lowering *l, const ipu_node *node);
/* Copies any result that a primitive left in an input's buffer, when the passes counted on it having its own.
 */
void ipu_separate_results(ipu_lowering *l, const ipu_node *node);

/* zero_copy.c */
void ipu_plan_loans(ipu_lowering *l);
/* The parameter that the value may be made in; NULL if there is none, or none yet. */
const ipu_tensor *ipu_loan_for(const ipu_lowering *l, const ipu_value *value);

/* layout_pass.c */
void ipu_choose_layouts(ipu_lowering *l);
/* The value holds data that nothing has laid out yet, so its consumer's choice costs nothing. */
bool ipu_value_is_free_to_place(const ipu_lowering *l, const ipu_value *value);

/* One file for each family of primitives. */
void ipu_lower_graph(ipu_lowering *l, const ipu_graph *graph);
ipu_tensor ipu_view_of(ipu_lowering *l, const ipu_node *node, const ipu_tensor *source);
void ipu_lower_view(ipu_lowering *l, const ipu_node *node);
void ipu_lower_concat(ipu_lowering *l, const ipu_node *node);
void ipu_lower_pad(ipu_lowering *l, const ipu_node *node);
void ipu_lower_map(ipu_lowering *l, const ipu_node *node); /* and reduce */
/* Reduces `axes` of a tensor of partial results, each of which is a block of its own. */
ipu_tensor ipu_combine_partials(ipu_lowering *l, const ipu_tensor *partials, unsigned axes,
                                ipu_reduction reduction, double scale, ipu_dtype dtype);
void ipu_lower_product(ipu_lowering *l, const ipu_node *node);
bool ipu_product_prefers(ipu_lowering *l, const ipu_node *node, size_t input, ipu_layout *out_layout);
/* Call it once for each node. Without a node, as for a sum, it rounds to nearest. */
ipu_narrowing ipu_narrowing_of(ipu_lowering *l, const ipu_node *node);
void ipu_lower_abort(ipu_lowering *l, const ipu_node *node);
void ipu_lower_host_call(ipu_lowering *l, const ipu_node *node);
void ipu_lower_float8_factor(ipu_lowering *l, const ipu_node *node);
void ipu_lower_sparse_product(ipu_lowering *l, const ipu_node *node);
void ipu_lower_spread(ipu_lowering *l, const ipu_node *node);
void ipu_lower_pool(ipu_lowering *l, const ipu_node *node);
void ipu_lower_unpool(ipu_lowering *l, const ipu_node *node);
void ipu_lower_gather(ipu_lowering *l, const ipu_node *node);
void ipu_lower_sort(ipu_lowering *l, const ipu_node *node);
void ipu_lower_scatter(ipu_lowering *l, const ipu_node *node);
bool ipu_lookup_prefers(ipu_lowering *l, const ipu_node *node, ipu_layout *out_table_layout);
ipu_tensor ipu_sent_to(ipu_lowering *l, const ipu_tensor *source, ipu_tensor dest);
void ipu_lower_copy(ipu_lowering *l, const ipu_node *node);
void ipu_lower_load(ipu_lowering *l, const ipu_node *node);
void ipu_lower_store(ipu_lowering *l, const ipu_node *node);
void ipu_lower_collective(ipu_lowering *l, const ipu_node *node);
void ipu_lower_replica_index(ipu_lowering *l, const ipu_node *node);
void ipu_lower_call(ipu_lowering *l, const ipu_node *node);
void ipu_lower_repeat(ipu_lowering *l, const ipu_node *node);
void ipu_lower_branch(ipu_lowering *l, const ipu_node *node);

#endif
