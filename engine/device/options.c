/* The one table of options. */
#include "engine/device/options.h"

#include "base/arithmetic.h"
#include "engine/device/device.h"

#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    MIN_IO_TILES = 32, /* as in PopART */
    MAX_NUMBER_CHARS = 64,
    MAX_THREADS = 1024,
    MAX_ITERATIONS = 1000000000
};

typedef struct option {
    ipu_option_info info;
    /* Sets the field from `text`, which lasts as long as the options do, or leaves it as it was. */
    ipu_status *(*parse)(const struct option *option, const char *text, void *field);
    size_t field_offset;
    int64_t most; /* of a count; the least is 1 */
} option;

static ipu_status *refuse(const char *accepted, const char *text) {
    return ipu_error(IPU_INVALID, "expected %s, but got '%s'", accepted, text);
}

static ipu_status *parse_switch(const option *row, const char *text, void *field) {
    (void)row;
    bool is_on = strcasecmp(text, "true") == 0 || strcmp(text, "1") == 0;
    if (!is_on && strcasecmp(text, "false") != 0 && strcmp(text, "0") != 0)
        return refuse("true or false", text);
    *(bool *)field = is_on;
    return NULL;
}

/* "auto" is stored as 0, and is accepted where it is the default. */
static ipu_status *parse_int64(const option *row, const char *text, void *field) {
    bool has_auto = strcmp(row->info.default_value, "auto") == 0;
    char *end;
    long long count = strtoll(text, &end, 10);
    if (!(has_auto && strcasecmp(text, "auto") == 0) && (*end || count < 1 || count > row->most))
        return ipu_error(IPU_INVALID, "expected a whole number from 1 to %" PRId64 "%s, but got '%s'",
                         row->most, has_auto ? " or auto" : "", text);
    *(int64_t *)field = count;
    return NULL;
}

/* No text is no limit, which is stored as 0. */
static ipu_status *parse_limit(const option *row, const char *text, void *field) {
    if (*text)
        return parse_int64(row, text, field);
    *(int64_t *)field = 0;
    return NULL;
}

static ipu_status *parse_int(const option *row, const char *text, void *field) {
    int64_t count = 0;
    IPU_TRY(parse_int64(row, text, &count));
    *(int *)field = (int)count;
    return NULL;
}

static ipu_status *parse_index(const option *row, const char *text, void *field) {
    char *end;
    long long index = strtoll(text, &end, 10);
    if (!*text || *end || index < 0 || index > row->most)
        return ipu_error(IPU_INVALID, "expected a whole number from 0 to %" PRId64 ", but got '%s'",
                         row->most, text);
    *(int *)field = (int)index;
    return NULL;
}

static ipu_status *parse_io_tiles(const option *row, const char *text, void *field) {
    char *end;
    long long count = strtoll(text, &end, 10);
    if (!*text || *end || count < 0 || count > row->most)
        return refuse("a number of tiles", text);
    if (count % 2 || (count > 0 && count < MIN_IO_TILES))
        return ipu_error(IPU_INVALID,
                         "%lld is an invalid number of IO tiles: it must be 0, or even and at least %d",
                         count, MIN_IO_TILES);
    *(int *)field = (int)count;
    return NULL;
}

static ipu_status *parse_seed(const option *row, const char *text, void *field) {
    (void)row;
    errno = 0;
    unsigned long long seed = strtoull(text, NULL, 10);
    if (!*text || text[strspn(text, "0123456789")] || errno)
        return refuse("a whole number from 0 to 2^64 - 1", text);
    *(uint64_t *)field = seed;
    return NULL;
}

/* NaN unless all of `text` is a number. */
static ipu_status *read_real(const char *text, double *out_real) {
    /* The caller's locale may want a decimal comma. */
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
    if (!plain)
        return ipu_no_memory();
    locale_t callers = uselocale(plain);
    char *end;
    double real = strtod(text, &end);
    uselocale(callers);
    freelocale(plain);
    *out_real = *text && !*end ? real : NAN;
    return NULL;
}

static ipu_status *parse_real(const option *row, const char *text, void *field) {
    (void)row;
    double real = NAN;
    IPU_TRY(read_real(text, &real));
    if (isnan(real))
        return refuse("a number, such as 1 or -inf", text);
    *(double *)field = real;
    return NULL;
}

/* Colons separate those of the first IPUs, and the last holds for all the rest. */
static ipu_status *parse_proportions(const option *row, const char *text, void *field) {
    (void)row;
    ipu_compile_options changed = *(ipu_compile_options *)field;
    memset(changed.own_proportions, 0, sizeof changed.own_proportions);
    const char *rest = text;
    for (int ipu = 0;; ipu++) {
        char item[MAX_NUMBER_CHARS] = "";
        size_t length = strcspn(rest, ":");
        memcpy(item, rest, length < sizeof item ? length : 0);
        IPU_TRY(read_real(item, &changed.memory_proportion));
        if (!(changed.memory_proportion > 0 && changed.memory_proportion <= 1))
            return refuse("a number above 0 and at most 1, such as 0.6", text);
        if (!rest[length])
            break;
        if (ipu == IPU_MAX_OWN_PROPORTIONS)
            return ipu_error(IPU_INVALID, "at most %d IPUs can have a proportion of their own", ipu);
        changed.own_proportions[ipu] = changed.memory_proportion;
        rest += length + 1;
    }
    *(ipu_compile_options *)field = changed;
    return NULL;
}

static ipu_status *parse_partials(const option *row, const char *text, void *field) {
    (void)row;
    bool is_half = strcasecmp(text, "half") == 0;
    if (!is_half && strcasecmp(text, "float") != 0)
        return refuse("half or float", text);
    *(bool *)field = is_half;
    return NULL;
}

static ipu_status *parse_reference(const option *row, const char *text, void *field) {
    (void)row;
    if (*text && strcasecmp(text, "float32") != 0)
        return refuse("float32", text);
    *(bool *)field = *text != 0;
    return NULL;
}

static ipu_status *parse_tolerance(const option *row, const char *text, void *field) {
    (void)row;
    double real = NAN;
    IPU_TRY(read_real(text, &real));
    if (!(real > 0))
        return refuse("a number above 0, such as 0.01", text);
    *(double *)field = real;
    return NULL;
}

static ipu_status *parse_sync(const option *row, const char *text, void *field) {
    static const char *const names[] = {
        [IPU_SYNC_FULL] = "full", [IPU_SYNC_EACH] = "each", [IPU_SYNC_LADDER] = "ladder"};
    for (size_t i = 0; i < IPU_COUNT(names); i++) {
        if (strcasecmp(text, names[i]) == 0) {
            *(ipu_sync_pattern *)field = (ipu_sync_pattern)i;
            return NULL;
        }
    }
    return ipu_error(IPU_INVALID, "expected one of %s, but got '%s'", row->info.argument, text);
}

static ipu_status *parse_device(const option *row, const char *text, void *field) {
    for (size_t i = 0; ipu_device_at(i); i++) {
        if (strcasecmp(text, ipu_device_at(i)->name) == 0) {
            *(const ipu_device **)field = ipu_device_at(i);
            return NULL;
        }
    }
    return ipu_error(IPU_INVALID, "expected one of %s, but got '%s'", row->info.argument, text);
}

static ipu_status *parse_target(const option *row, const char *text, void *field) {
    (void)row;
    ipu_target target;
    IPU_TRY(ipu_target_find(text, &target));
    *(ipu_target *)field = target;
    return NULL;
}

static ipu_status *parse_folder(const option *row, const char *text, void *field) {
    (void)row;
    *(const char **)field = *text ? text : NULL;
    return NULL;
}

#define FIELD(name) offsetof(ipu_options, name)

static const option table[] = {
    {{"device", "sim|cpu|ipu", "sim", "IPUSIM_DEVICE", "What runs the program"},
     parse_device,
     FIELD(device),
     0},
    {{"target", "NAME|FILE.json", "mk2", "IPUSIM_TARGET", "The kind of IPU to model"},
     parse_target,
     FIELD(compile.target),
     0},
    {{"tiles", "N", "auto", NULL, "Tiles on each IPU; auto is as many as the target has"},
     parse_int64,
     FIELD(tiles),
     IPU_MAX_TILES},
    {{"ipus", "N", "auto", NULL,
      "IPUs in each replica; auto is as many as the program's own placement needs"},
     parse_int,
     FIELD(compile.ipus),
     IPU_MAX_IPUS},
    {{"replicas", "N", "1", NULL, "Copies of the program, each with its own batches"},
     parse_int,
     FIELD(compile.replicas),
     IPU_MAX_IPUS},
    {{"instances", "N", "1", NULL, "Processes, started by poprun, that share the replicas equally"},
     parse_int,
     FIELD(machine.instance.count),
     IPU_MAX_IPUS},
    {{"instance", "N", "0", NULL, "Which of those processes this is"},
     parse_index,
     FIELD(machine.instance.index),
     IPU_MAX_IPUS - 1},
    {{"link-domain", "N", "auto", NULL,
      "IPUs that reach each other without a gateway; auto is as in the target"},
     parse_int64,
     FIELD(link_domain_ipus),
     IPU_MAX_IPUS},
    {{"io-tiles", "N", "0", NULL, "Tiles of each IPU set aside for transfers that overlap computing"},
     parse_io_tiles,
     FIELD(compile.io_tiles),
     INT32_MAX},
    {{"iterations", "N", "1", NULL, "Batches that stream through each replica"},
     parse_int64,
     FIELD(compile.iterations),
     MAX_ITERATIONS},
    {{"pipeline", NULL, "true", NULL, "Overlap the batches of a model that is split over IPUs"},
     parse_switch,
     FIELD(compile.pipelined),
     0},
    {{"half", NULL, "false", NULL, "Convert float32 to float16"}, parse_switch, FIELD(compile.half), 0},
    {{"partials", "half|float", "float", NULL, "The type that float16 products are summed in"},
     parse_partials,
     FIELD(compile.half_partials),
     0},
    {{"stochastic-rounding", NULL, "false", NULL, "Round to float16 and float8 at random, without bias"},
     parse_switch,
     FIELD(compile.stochastic_rounding),
     0},
    {{"seed", "N", "0", "IPUSIM_SEED", "The seed of stochastic rounding"},
     parse_seed,
     FIELD(compile.seed),
     0},
    {{"nan-on-overflow", NULL, "false", NULL,
      "Overflow float16 and float8 to NaN, not to the largest number"},
     parse_switch,
     FIELD(compile.nan_on_overflow),
     0},
    {{"float-exceptions", NULL, "false", NULL, "Stop at an op that makes a NaN or an infinity"},
     parse_switch,
     FIELD(compile.float_exceptions),
     0},
    {{"check-numerics", NULL, "false", "IPUSIM_CHECK_NUMERICS",
      "Stop at the first overflow or NaN, and say where it arose"},
     parse_switch,
     FIELD(compile.check_numerics),
     0},
    {{"check-against", "float32", "", "IPUSIM_CHECK_AGAINST",
      "Also run in float32, and name the first op that drifts"},
     parse_reference,
     FIELD(compile.is_compared),
     0},
    {{"check-tolerance", "T", "0.01", "IPUSIM_CHECK_TOLERANCE",
      "The relative error that --check-against allows"},
     parse_tolerance,
     FIELD(check_tolerance),
     0},
    {{"ipu-model-arithmetic", NULL, "false", NULL, "Round as Graphcore's IPU Model does, where it differs"},
     parse_switch,
     FIELD(compile.ipu_model_arithmetic),
     0},
    {{"check-float8-scale", NULL, "true", NULL, "Stop at a log2 scale outside [-32, 32)"},
     parse_switch,
     FIELD(compile.check_float8_scale),
     0},
    {{"memory-proportion", "P", "0.6", NULL, "The share of a tile that one op's temporaries may take"},
     parse_proportions,
     FIELD(compile),
     0},
    {{"outline", NULL, "false", NULL, "Compile repeated sequences of ops once, and call them"},
     parse_switch,
     FIELD(compile.outline),
     0},
    {{"outline-threshold", "T", "1", NULL, "How many times its copies an outlined sequence must save"},
     parse_real,
     FIELD(compile.outline_threshold),
     0},
    {{"alias-zero-copy", NULL, "false", NULL, "Let calls share their callers' tensors, and not copy them"},
     parse_switch,
     FIELD(compile.alias_zero_copy),
     0},
    {{"in-place", NULL, "false", NULL, "Write elementwise results over inputs that nothing else needs"},
     parse_switch,
     FIELD(compile.in_place),
     0},
    {{"sync", "full|each|ladder", "full", NULL, "Which IPUs wait for a copy that leaves a chip"},
     parse_sync,
     FIELD(compile.sync),
     0},
    {{"allow-oom", NULL, "false", "IPUSIM_ALLOW_OOM", "Go on even if the program does not fit its tiles"},
     parse_switch,
     FIELD(allow_oom),
     0},
    {{"preflight", NULL, "false", "IPUSIM_PREFLIGHT", "Fail on what the vendor's SDK is known to reject"},
     parse_switch,
     FIELD(preflight),
     0},
    {{"threads", "N", "auto", "IPUSIM_THREADS", "Host threads that compute; auto is one for each core"},
     parse_int,
     FIELD(machine.threads),
     MAX_THREADS},
    {{"strict", NULL, "false", "IPUSIM_STRICT", "Check bounds and poison dead tile memory; slower"},
     parse_switch,
     FIELD(machine.strict),
     0},
    {{"profile", "DIR", "", "IPUSIM_PROFILE", "Save a profile in this folder, for 'ipusim report'"},
     parse_folder,
     FIELD(profile_folder),
     0},
    {{"max-cycles", "N", "", "IPUSIM_MAX_CYCLES", "Fail if one run takes more cycles"},
     parse_limit,
     FIELD(budget.cycles),
     INT64_MAX - 1},
    {{"max-tile-bytes", "N", "", "IPUSIM_MAX_TILE_BYTES", "Fail if any tile needs more bytes"},
     parse_limit,
     FIELD(budget.tile_bytes),
     INT64_MAX - 1},
};

const ipu_option_info *ipu_option_at(size_t index) {
    return index < IPU_COUNT(table) ? &table[index].info : NULL;
}

static const option *find(const char *name) {
    for (size_t i = 0; name && i < IPU_COUNT(table); i++)
        if (strcmp(name, table[i].info.name) == 0)
            return &table[i];
    return NULL;
}

static ipu_status *set(ipu_options *options, const option *row, const char *value) {
    const char *text = ipu_arena_string(&options->arena, value);
    if (!text)
        return ipu_no_memory();
    void *field = (char *)options + row->field_offset;
    IPU_TRY(row->parse(row, text, field));
    if (row->parse == parse_switch)
        text = *(bool *)field ? "true" : "false";
    else if (row->parse == parse_device)
        text = options->device->name;
    options->texts[row - table] = text;
    return NULL;
}

static ipu_status *set_defaults(ipu_options *options) {
    options->texts = IPU_NEW(&options->arena, const char *, IPU_COUNT(table));
    if (!options->texts)
        return ipu_no_memory();
    for (const option *row = table; row < table + IPU_COUNT(table); row++) {
        const char *value = row->info.variable ? getenv(row->info.variable) : NULL;
        if (value && *value)
            IPU_TRY(ipu_annotate(set(options, row, value), "environment variable %s", row->info.variable));
        else
            IPU_TRY(set(options, row, row->info.default_value));
    }
    return NULL;
}

ipu_status *ipu_options_create(ipu_options **out_options) {
    *out_options = NULL;
    ipu_options *options = calloc(1, sizeof *options);
    ipu_status *status = options ? set_defaults(options) : ipu_no_memory();
    if (status)
        ipu_options_destroy(options);
    else
        *out_options = options;
    return status;
}

void ipu_options_destroy(ipu_options *options) {
    if (options)
        ipu_arena_release(&options->arena);
    free(options);
}

static ipu_status *unknown_option(const char *name) {
    ipu_text names = {0};
    const char *nearest = NULL;
    name = name ? name : "";
    for (size_t i = 0; i < IPU_COUNT(table); i++) {
        ipu_text_append(&names, "%s%s", i ? ", " : "", table[i].info.name);
        nearest = ipu_nearer_word(name, strlen(name), nearest, table[i].info.name);
    }
    ipu_status *status = names.failed
                             ? ipu_no_memory()
                             : ipu_error(IPU_INVALID, "there is no option '%s'%s; the options are %s", name,
                                         ipu_suggestion_label(nearest).chars, names.chars);
    ipu_text_release(&names);
    return status;
}

ipu_status *ipu_options_set(ipu_options *options, const char *name, const char *value) {
    const option *row = find(name);
    if (!row)
        return unknown_option(name);
    if (!value)
        return ipu_error(IPU_INVALID, "option '%s' needs a value", name);
    return ipu_annotate(set(options, row, value), "option '%s'", name);
}

const char *ipu_options_get(const ipu_options *options, const char *name) {
    const option *row = find(name);
    return row ? options->texts[row - table] : NULL;
}

int64_t ipu_options_batches(const ipu_options *options) {
    return options->compile.iterations *
           ipu_share_of(options->machine.instance, options->compile.replicas).count;
}

int64_t ipu_options_tiles(const ipu_options *options) {
    return options->tiles ? options->tiles : options->compile.target.tiles;
}

int64_t ipu_options_clock_hz(const ipu_options *options) {
    return options->compile.target.clock_hz;
}

ipu_status *ipu_options_note_unmodelled(ipu_options *options, const char *setting) {
    if (!setting || !*setting)
        return ipu_error(IPU_INVALID, "a setting that is not modelled needs a name");
    for (size_t i = 0; i < options->unmodelled.count; i++)
        if (strcmp(options->unmodelled.items[i], setting) == 0)
            return NULL;
    const char *kept = ipu_arena_string(&options->arena, setting);
    return kept && IPU_PUSH(&options->arena, options->unmodelled, kept) ? NULL : ipu_no_memory();
}
