/* The one table of options. */
#include "engine/device/options.h"

#include "base/arithmetic.h"
#include "engine/device/device.h"
#include "engine/device/option_parsers.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_THREADS = 1024,
    MAX_ITERATIONS = 1000000000
};

#define FIELD(name) offsetof(ipu_options, name)

static const ipu_option table[] = {
    {{"device", "sim|cpu|ipu", "sim", "IPUSIM_DEVICE", "What runs the program"},
     ipu_parse_device,
     FIELD(device),
     0},
    {{"target", "NAME|FILE.json", "mk2", "IPUSIM_TARGET", "The kind of IPU to model"},
     ipu_parse_target,
     FIELD(compile.target),
     0},
    {{"tiles", "N", "auto", NULL, "Tiles on each IPU; auto is as many as the target has"},
     ipu_parse_int64,
     FIELD(tiles),
     IPU_MAX_TILES},
    {{"ipus", "N", "auto", NULL,
      "IPUs in each replica; auto is as many as the program's own placement needs"},
     ipu_parse_int,
     FIELD(compile.ipus),
     IPU_MAX_IPUS},
    {{"replicas", "N", "1", NULL, "Copies of the program, each with its own batches"},
     ipu_parse_int,
     FIELD(compile.replicas),
     IPU_MAX_IPUS},
    {{"instances", "N", "1", NULL, "Processes, started by poprun, that share the replicas equally"},
     ipu_parse_int,
     FIELD(machine.instance.count),
     IPU_MAX_IPUS},
    {{"instance", "N", "0", NULL, "Which of those processes this is"},
     ipu_parse_index,
     FIELD(machine.instance.index),
     IPU_MAX_IPUS - 1},
    {{"link-domain", "N", "auto", NULL,
      "IPUs that reach each other without a gateway; auto is as in the target"},
     ipu_parse_int64,
     FIELD(link_domain_ipus),
     IPU_MAX_IPUS},
    {{"io-tiles", "N", "0", NULL, "Tiles of each IPU set aside for transfers that overlap computing"},
     ipu_parse_io_tiles,
     FIELD(compile.io_tiles),
     INT32_MAX},
    {{"iterations", "N", "1", NULL, "Batches that stream through each replica"},
     ipu_parse_int64,
     FIELD(compile.iterations),
     MAX_ITERATIONS},
    {{"pipeline", NULL, "true", NULL, "Overlap the batches of a model that is split over IPUs"},
     ipu_parse_switch,
     FIELD(compile.pipelined),
     0},
    {{"half", NULL, "false", NULL, "Convert float32 to float16"}, ipu_parse_switch, FIELD(compile.half), 0},
    {{"partials", "half|float", "float", NULL, "The type that float16 products are summed in"},
     ipu_parse_partials,
     FIELD(compile.half_partials),
     0},
    {{"stochastic-rounding", NULL, "false", NULL, "Round to float16 and float8 at random, without bias"},
     ipu_parse_switch,
     FIELD(compile.stochastic_rounding),
     0},
    {{"seed", "N", "0", "IPUSIM_SEED", "The seed of stochastic rounding"},
     ipu_parse_seed,
     FIELD(compile.seed),
     0},
    {{"nan-on-overflow", NULL, "false", NULL,
      "Overflow float16 and float8 to NaN, not to the largest number"},
     ipu_parse_switch,
     FIELD(compile.nan_on_overflow),
     0},
    {{"float-exceptions", NULL, "false", NULL, "Stop at an op that makes a NaN or an infinity"},
     ipu_parse_switch,
     FIELD(compile.float_exceptions),
     0},
    {{"check-numerics", NULL, "false", "IPUSIM_CHECK_NUMERICS",
      "Stop at the first overflow or NaN, and say where it arose"},
     ipu_parse_switch,
     FIELD(compile.check_numerics),
     0},
    {{"check-against", "float32", "", "IPUSIM_CHECK_AGAINST",
      "Also run in float32, and name the first op that drifts"},
     ipu_parse_reference,
     FIELD(compile.is_compared),
     0},
    {{"check-tolerance", "T", "0.01", "IPUSIM_CHECK_TOLERANCE",
      "The relative error that --check-against allows"},
     ipu_parse_tolerance,
     FIELD(check_tolerance),
     0},
    {{"ipu-model-arithmetic", NULL, "false", NULL, "Round as Graphcore's IPU Model does, where it differs"},
     ipu_parse_switch,
     FIELD(compile.ipu_model_arithmetic),
     0},
    {{"check-float8-scale", NULL, "true", NULL, "Stop at a log2 scale outside [-32, 32)"},
     ipu_parse_switch,
     FIELD(compile.check_float8_scale),
     0},
    {{"memory-proportion", "P", "0.6", NULL, "The share of a tile that one op's temporaries may take"},
     ipu_parse_proportions,
     FIELD(compile),
     0},
    {{"outline", NULL, "false", NULL, "Compile repeated sequences of ops once, and call them"},
     ipu_parse_switch,
     FIELD(compile.outline),
     0},
    {{"outline-threshold", "T", "1", NULL, "How many times its copies an outlined sequence must save"},
     ipu_parse_real,
     FIELD(compile.outline_threshold),
     0},
    {{"alias-zero-copy", NULL, "false", NULL, "Let calls share their callers' tensors, and not copy them"},
     ipu_parse_switch,
     FIELD(compile.alias_zero_copy),
     0},
    {{"in-place", NULL, "false", NULL, "Write elementwise results over inputs that nothing else needs"},
     ipu_parse_switch,
     FIELD(compile.in_place),
     0},
    {{"sync", "full|each|ladder", "full", NULL, "Which IPUs wait for a copy that leaves a chip"},
     ipu_parse_sync,
     FIELD(compile.sync),
     0},
    {{"allow-oom", NULL, "false", "IPUSIM_ALLOW_OOM", "Go on even if the program does not fit its tiles"},
     ipu_parse_switch,
     FIELD(allow_oom),
     0},
    {{"preflight", NULL, "false", "IPUSIM_PREFLIGHT", "Fail on what the vendor's SDK is known to reject"},
     ipu_parse_switch,
     FIELD(preflight),
     0},
    {{"threads", "N", "auto", "IPUSIM_THREADS", "Host threads that compute; auto is one for each core"},
     ipu_parse_int,
     FIELD(machine.threads),
     MAX_THREADS},
    {{"strict", NULL, "false", "IPUSIM_STRICT", "Check bounds and poison dead tile memory; slower"},
     ipu_parse_switch,
     FIELD(machine.strict),
     0},
    {{"profile", "DIR", "", "IPUSIM_PROFILE", "Save a profile in this folder, for 'ipusim report'"},
     ipu_parse_folder,
     FIELD(profile_folder),
     0},
    {{"max-cycles", "N", "", "IPUSIM_MAX_CYCLES", "Fail if one run takes more cycles"},
     ipu_parse_limit,
     FIELD(budget.cycles),
     INT64_MAX - 1},
    {{"max-tile-bytes", "N", "", "IPUSIM_MAX_TILE_BYTES", "Fail if any tile needs more bytes"},
     ipu_parse_limit,
     FIELD(budget.tile_bytes),
     INT64_MAX - 1},
};

const ipu_option_info *ipu_option_at(size_t index) {
    return index < IPU_COUNT(table) ? &table[index].info : NULL;
}

static const ipu_option *find(const char *name) {
    for (size_t i = 0; name && i < IPU_COUNT(table); i++)
        if (strcmp(name, table[i].info.name) == 0)
            return &table[i];
    return NULL;
}

static ipu_status *set(ipu_options *options, const ipu_option *row, const char *value) {
    const char *text = ipu_arena_string(&options->arena, value);
    if (!text)
        return ipu_no_memory();
    void *field = (char *)options + row->field_offset;
    IPU_TRY(row->parse(row, text, field));
    if (row->parse == ipu_parse_switch)
        text = *(bool *)field ? "true" : "false";
    else if (row->parse == ipu_parse_device)
        text = options->device->name;
    options->texts[row - table] = text;
    return NULL;
}

static ipu_status *set_defaults(ipu_options *options) {
    options->texts = IPU_NEW(&options->arena, const char *, IPU_COUNT(table));
    if (!options->texts)
        return ipu_no_memory();
    for (const ipu_option *row = table; row < table + IPU_COUNT(table); row++) {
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
    const ipu_option *row = find(name);
    if (!row)
        return unknown_option(name);
    if (!value)
        return ipu_error(IPU_INVALID, "option '%s' needs a value", name);
    return ipu_annotate(set(options, row, value), "option '%s'", name);
}

const char *ipu_options_get(const ipu_options *options, const char *name) {
    const ipu_option *row = find(name);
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
