/* A choice in the words of each front end. */
#include "engine/fit/fit.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

typedef struct writer {
    const ipu_fit *fit;
    const ipu_outcome *outcome;
    const ipu_choice *choice;
    const char *indent;
    ipu_text *text;
} writer;

static void line(const writer *w, const char *format, ...) IPU_PRINTF(2, 3);

static void line(const writer *w, const char *format, ...) {
    ipu_text_append(w->text, "%s", w->indent);
    va_list args;
    va_start(args, format);
    ipu_text_append_v(w->text, format, args);
    va_end(args);
    ipu_text_append(w->text, "\n");
}

/* In hundredths, since the locale may want a decimal comma. */
static ipu_label proportion_label(const writer *w) {
    long hundredths = lround(100 * w->choice->proportion);
    ipu_label label;
    snprintf(label.chars, sizeof label.chars, hundredths % 10 ? "0.%02ld" : "0.%ld",
             hundredths % 10 ? hundredths : hundredths / 10);
    return label;
}

static void append_python_string(ipu_text *text, const char *string) {
    ipu_text_append(text, "\"");
    for (const unsigned char *c = (const unsigned char *)string; *c; c++)
        ipu_text_append(text, *c < ' ' || *c == '"' || *c == '\\' ? "\\x%02x" : "%c", *c);
    ipu_text_append(text, "\"");
}

static void write_flags(const writer *w) {
    const ipu_choice *c = w->choice;
    ipu_text flags = {0};
    if (c->ipus)
        ipu_text_append(&flags, " --ipus %" PRId64, c->ipus);
    if (c->iterations)
        ipu_text_append(&flags, " --iterations %" PRId64, c->iterations);
    if (c->proportion > 0)
        ipu_text_append(&flags, " --memory-proportion %s", proportion_label(w).chars);
    ipu_text_append(&flags, "%s%s", c->half ? " --half" : "", c->half_partials ? " --partials half" : "");
    if (c->batch)
        ipu_text_append(&flags, " %s", w->outcome->batch_flags);
    w->text->failed |= flags.failed;
    if (flags.length)
        line(w, "%s", flags.chars + 1);
    ipu_text_release(&flags);
}

static void write_keywords(const writer *w) {
    const ipu_choice *c = w->choice;
    if (c->ipus)
        line(w, "ipus=%" PRId64 ",", c->ipus);
    if (c->proportion > 0)
        line(w, "memory_proportion=%s,", proportion_label(w).chars);
    if (c->half)
        line(w, "half=True,");
    if (c->half_partials)
        line(w, "partials=\"half\",");
}

static void write_session_options(const writer *w, const char *options) {
    static const char *const modes[] = {[IPU_RECOMPUTE_NONE] = "NoRecompute",
                                        [IPU_RECOMPUTE_STANDARD] = "Standard",
                                        [IPU_RECOMPUTE_STAGES] = "Pipeline"};
    const ipu_choice *c = w->choice;
    if (c->recompute_plus_one)
        line(w, "%s.autoRecomputation = popart.RecomputationType.%s", options,
             modes[c->recompute_plus_one - 1]);
    if (c->offloads_state)
        line(w, "%s.optimizerStateTensorLocationSettings.location.storage = popart.TensorStorage.OffChip",
             options);
    if (c->batch_slices)
        line(w, "%s.batchSerializationSettings.factor = %" PRId64, options, c->batch_slices);
    if (c->proportion > 0)
        line(w, "%s.matmulOptions |= {\"availableMemoryProportion\": \"%s\"}", options,
             proportion_label(w).chars);
    if (c->half_partials)
        line(w, "%s.partialsTypeMatMuls = \"half\"", options);
}

static void write_popart_stages(const writer *w) {
    const ipu_choice *c = w->choice;
    if (c->ipus > 1) {
        ipu_text_append(w->text, "%sstage, starts = 0, {", w->indent);
        for (int64_t stage = 1; stage < c->stages; stage++) {
            append_python_string(w->text, w->fit->segments[c->starts[stage]].name);
            ipu_text_append(w->text, stage + 1 < c->stages ? ", " : "}\n");
        }
        line(w, "for node in onnx.load_from_string(builder.getModelProto()).graph.node:");
        line(w, "    outputs = set(node.output)");
        line(w, "    stage += bool(starts & outputs)");
        line(w,
             "    for name, number in ((\"__pipeline_stage\", stage), (\"__ipu_number\", stage %% %" PRId64
             ")):",
             c->ipus);
        line(w, "        if builder.nodeHasAttribute(name, outputs):");
        line(w, "            builder.removeNodeAttribute(name, outputs)");
        line(w, "        builder.addNodeAttribute(name, number, outputs)");
    }
    line(w, "opts.virtualGraphMode = popart.VirtualGraphMode.%s", c->ipus > 1 ? "Manual" : "Off");
    line(w, "opts.enablePipelining = %s", c->ipus > 1 ? "True" : "False");
    line(w, "device = popart.DeviceManager().acquireAvailableDevice(%" PRId64 ")",
         c->ipus * w->fit->options->compile.replicas);
    if (w->outcome->depth && ipu_fit_overlaps_accumulation(w->fit))
        line(w, "opts.accumulationFactor = %" PRId64 "  # the least for this pipeline", w->outcome->depth);
    else if (w->outcome->depth)
        line(w, "batches_per_step = %" PRId64 "  # for the DataFlow: the least for this pipeline",
             w->outcome->depth);
}

static void write_poptorch_stages(const writer *w) {
    const ipu_choice *c = w->choice;
    line(w, "poptorch.removeBlocks(model)");
    for (int64_t stage = 1; stage < c->stages; stage++) {
        ipu_text_append(w->text, "%spoptorch.BeginBlock(model.get_submodule(", w->indent);
        append_python_string(w->text, w->fit->segments[c->starts[stage]].name);
        ipu_text_append(w->text, "), ipu_id=%" PRId64 ")\n", stage % c->ipus);
    }
    line(w, "opts.setExecutionStrategy(poptorch.PipelinedExecution(poptorch.AutoStage.AutoIncrement))");
    int64_t all = c->ipus * w->fit->options->compile.replicas;
    if (all & (all - 1))
        line(w, "opts.autoRoundNumIPUs(True)");
    if (w->outcome->depth)
        line(w, "opts.%s(%" PRId64 ")  # the least for this pipeline, so each call takes more samples",
             ipu_fit_trains(w->fit) ? "Training.gradientAccumulation" : "deviceIterations",
             w->outcome->depth);
}

static void write_poptorch_options(const writer *w) {
    const ipu_choice *c = w->choice;
    if (c->recompute_plus_one)
        line(w, "opts._Popart.set(\"autoRecomputation\", %" PRId64 ")", c->recompute_plus_one - 1);
    if (c->offloads_state)
        line(w,
             "opts.TensorLocations.setOptimizerLocation(poptorch.TensorLocationSettings().useOnChipStorage("
             "False)%s)",
             ipu_fit_setting(w->fit, "state-sharded", 0) ? ".useReplicatedTensorSharding(True)" : "");
    if (c->batch_slices)
        line(w, "opts._Popart.set(\"batchSerializationSettings.factor\", %" PRId64 ")", c->batch_slices);
    if (c->proportion > 0)
        line(w, "opts.setAvailableMemoryProportion({f\"IPU{i}\": %s for i in range(%d)})",
             proportion_label(w).chars, w->outcome->ipus);
    if (c->half_partials)
        line(w, "opts.Precision.setPartialsType(torch.half)");
}

void ipu_fit_write_lines(const ipu_fit *fit, const ipu_outcome *outcome, const char *indent, ipu_text *text) {
    const writer w = {fit, outcome, &outcome->choice, indent, text};
    switch (fit->front_end) {
    case IPU_FRONT_END_COMMAND:
        write_flags(&w);
        break;
    case IPU_FRONT_END_ONNX_BACKEND:
        write_keywords(&w);
        break;
    case IPU_FRONT_END_POPXL:
        write_session_options(&w, "ir._pb_ir.getSessionOptions()");
        break;
    case IPU_FRONT_END_POPART:
        if (outcome->choice.stages)
            write_popart_stages(&w);
        write_session_options(&w, "opts");
        break;
    case IPU_FRONT_END_POPTORCH:
        if (outcome->choice.stages)
            write_poptorch_stages(&w);
        write_poptorch_options(&w);
        break;
    }
}
