/* A compiled program, with what is needed to load it, feed it and report on it. */
#ifndef IPU_ENGINE_LOWER_EXECUTABLE_H
#define IPU_ENGINE_LOWER_EXECUTABLE_H

#include "engine/ir/ir.h"
#include "sim/machine.h"

enum {
    IPU_MAX_OWN_PROPORTIONS = 64
};

typedef struct ipu_compile_options {
    ipu_target target;
    int ipus; /* in one replica; 0 means as many as the program's own placement uses */
    int replicas;
    int io_tiles;             /* of each IPU */
    bool shares_io_tiles;     /* what is meant for them goes on the others, as on the host */
    int64_t iterations;       /* how many times each replica runs the main graph in one run */
    bool pipelined;           /* overlap the iterations of an implicit module that has several stages */
    bool half;                /* turn float32 into float16 */
    bool half_partials;       /* of float16 products */
    double memory_proportion; /* of a tile, for one product's temporaries */
    bool stochastic_rounding; /* when a map narrows to float16 or float8 */
    uint64_t seed;            /* of stochastic rounding */
    bool nan_on_overflow;     /* in place of saturation */
    bool float_exceptions;
    bool check_numerics;
    bool is_compared, is_reference; /* with its float32 reference; and is that reference */
    bool ipu_model_arithmetic;      /* float8 overflows to NaN, and a tile rounds its half partials once */
    bool check_float8_scale;
    bool outline;             /* make repeated sequences of ops calls of one graph */
    double outline_threshold; /* the code that this must save, for each byte that its copies take */
    bool alias_zero_copy;     /* routines use their callers' tensors where they can */
    bool in_place;            /* maps write over inputs that die there */
    ipu_sync_pattern sync;
    double own_proportions[IPU_MAX_OWN_PROPORTIONS]; /* by IPU; where 0, memory_proportion holds */
    bool estimate_only; /* no tensor data is computed or needed; the result cannot be loaded */
} ipu_compile_options;

static inline bool ipu_has_checks(const ipu_compile_options *options) {
    return (options->check_numerics || options->is_compared) && !options->estimate_only;
}

/* A constant or a variable, and its way in from the host. */
typedef struct ipu_resident {
    const char *variable_name; /* NULL for a constant */
    ipu_type type;
    const ipu_route *route;      /* from ipu_route_host; NULL if it has no elements */
    const ipu_route *load_route; /* the same, unless it starts as one repeated element */
    const void *initial;         /* for load_route; NULL for zeros, and once loaded */
} ipu_resident;

typedef struct ipu_memory_item {
    const char *name;
    int64_t bytes;
    bool always_live;
} ipu_memory_item;

enum {
    IPU_LARGEST_ITEMS = 8
};

/* One IPU's memory. A tile's bytes are its arena's high-water mark plus the modelled code. */
typedef struct ipu_memory_use {
    int64_t total_bytes, always_live_bytes, code_bytes; /* summed over the tiles */
    int64_t fullest_tile, max_tile_bytes;
    size_t largest_count;
    ipu_memory_item largest[IPU_LARGEST_ITEMS]; /* on the fullest tile at its peak, largest first */
    const char *contents;                       /* of that tile, as lines for people; NULL if it fits */
} ipu_memory_use;

/* A tile's tensors, without the gaps between them. */
typedef struct ipu_tile_use {
    int64_t always_live_bytes, peak_live_bytes;
} ipu_tile_use;

typedef struct ipu_executable {
    ipu_program *program;           /* its arena holds the lists below */
    IPU_VECTOR(ipu_stream) streams; /* in the order of the module's list, and of the program's */
    IPU_VECTOR(ipu_resident) residents;
    ipu_memory_use *memory; /* for each IPU of one replica */
    ipu_tile_use *tiles;    /* for each of their tiles */
    int stages;             /* that overlap in a pipeline; 1 if there is none */
    int64_t micro_batches;  /* as in ipu_module */
    ipu_module *module;     /* after the passes; it holds folded constants until they are loaded */
    /* For numerical checks. */
    IPU_VECTOR(struct ipu_probe *) probes;
    bool overflows_to_nan;
    bool has_kinks; /* something depends on which of two floats is larger */
    /* For profiles. */
    struct ipu_sources *sources;
    const struct ipu_liveness *liveness;
} ipu_executable;

void ipu_executable_destroy(ipu_executable *executable); /* accepts NULL */

int ipu_executable_fullest_ipu(const ipu_executable *executable);
/* IPU_DOES_NOT_FIT, with the vendor's wording, the fullest tile and what fills it. */
ipu_status *ipu_executable_check_fits(const ipu_executable *executable);

/* Makes a machine, writes constants and variables into every replica, and lets go of their host data.
 * Call it once. The executable must outlive the machine. */
ipu_status *ipu_executable_load(ipu_executable *executable, ipu_machine_config config,
                                ipu_machine **out_machine);

#endif
