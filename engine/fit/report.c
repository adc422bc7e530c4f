/* What a search found, for people and for programs. */
#include "engine/fit/fit.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

enum {
    FORMAT_VERSION = 1
};

static const char *const destinations[] = {
    [IPU_FRONT_END_COMMAND] =
        "The flags are for 'ipusim run' and 'ipusim estimate'. Keep any others that were given.",
    [IPU_FRONT_END_ONNX_BACKEND] = "The keywords are for onnx_backend.prepare.",
    [IPU_FRONT_END_POPXL] = "The lines go before the Session is made, and `ir` is its Ir.",
    [IPU_FRONT_END_POPART] = "The lines go before the session is made, and `opts` are its SessionOptions.",
    [IPU_FRONT_END_POPTORCH] =
        ("The lines go before the model is wrapped, and `opts` are its Options. Where they place "
         "layers,\nforward must have no poptorch.Block of its own.")};

static const char *unit_of(const ipu_fit *fit) {
    if (fit->import)
        return "samples";
    if (fit->schedule)
        return "micro-batches";
    return fit->front_end == IPU_FRONT_END_POPXL ? "runs" : "batches";
}

static int percent_full(const ipu_fit *fit, const ipu_outcome *o) {
    const int64_t tile_bytes = fit->options->compile.target.tile_bytes;
    return (int)((100 * o->max_tile_bytes + (o->fits ? 0 : tile_bytes - 1)) / tile_bytes);
}

static void describe(ipu_fit *fit, const ipu_outcome *o) {
    ipu_text_append(&fit->summary, "%d IPU%s, ", o->ipus, o->ipus == 1 ? "" : "s");
    if (fit->options->compile.replicas > 1)
        ipu_text_append(&fit->summary, "times %d replicas, ", fit->options->compile.replicas);
    if (o->fits)
        ipu_text_append(&fit->summary, o->per_second < 1000 ? "%.4g %s/s, " : "%.0f %s/s, ", o->per_second,
                        unit_of(fit));
    ipu_text_append(&fit->summary, "fullest tile %d%%", percent_full(fit, o));
    if (o->fits)
        ipu_text_append(&fit->summary, ", %" PRId64 " cycles a run", o->cycles);
}

static void list_found(ipu_fit *fit, const char *gap) {
    for (size_t i = 0; i < fit->found.count; i++) {
        const ipu_outcome *o = fit->found.items[i];
        ipu_text_append(&fit->summary, "%s%zu. ", gap, i + 1);
        describe(fit, o);
        ipu_text_append(&fit->summary, "\n%s", o == fit->given ? "     Keep it as it is.\n" : "");
        ipu_fit_write_lines(fit, o, "     ", &fit->summary);
    }
    if (fit->found.count > 1 || fit->found.items[0] != fit->given)
        ipu_text_append(&fit->summary, "%s%s\n", gap, destinations[fit->front_end]);
}

static void admit_defeat(ipu_fit *fit) {
    ipu_text_append(&fit->summary, "Nothing that was tried fits.");
    if (fit->nearest && fit->nearest != fit->given) {
        ipu_text_append(&fit->summary, " The nearest was ");
        describe(fit, fit->nearest);
        ipu_text_append(&fit->summary, ".");
    }
    ipu_text_append(
        &fit->summary, "\n%s",
        fit->front_end == IPU_FRONT_END_POPXL
            ? "Try a smaller batch, float16, remote variables, or spreading the program over more IPUs."
            : "Try a smaller batch, or a smaller model.");
    if (ipu_fit_trains(fit))
        ipu_text_append(&fit->summary, " Recomputation saves more with a checkpoint after each layer.");
    ipu_text_append(&fit->summary, "\n");
}

void ipu_fit_report_search(ipu_fit *fit) {
    ipu_text_append(&fit->summary,
                    "Target %s: %zu configurations were estimated.\nThese figures are modelled, not measured "
                    "on hardware.\n\nAs given: ",
                    fit->options->compile.target.name, fit->estimates);
    if (fit->given->is_valid)
        describe(fit, fit->given);
    ipu_text_append(&fit->summary, "%s%s\n", fit->given->is_valid && !fit->given->fits ? ", so " : "",
                    fit->given->fits ? "" : "it does not fit");
    if (fit->found.count) {
        list_found(fit, "\n");
    } else {
        ipu_text_append(&fit->summary, "\n");
        admit_defeat(fit);
    }
}

void ipu_fit_report_advice(ipu_fit *fit) {
    if (fit->given->fits) {
        ipu_text_append(&fit->summary, "The program fits as it is.");
        return;
    }
    if (fit->found.count) {
        ipu_text_append(&fit->summary, "It was estimated again, and fits with %s:\n",
                        fit->found.count > 1 ? "any one of these" : "this");
        list_found(fit, "");
    } else {
        admit_defeat(fit);
    }
    ipu_text_append(&fit->summary, "'ipusim fit' searches further.");
}

static json_t *outcome_json(const ipu_fit *fit, const ipu_outcome *o) {
    ipu_text lines = {0};
    ipu_fit_write_lines(fit, o, "", &lines);
    json_t *object = lines.failed
                         ? NULL
                         : json_pack("{s:i,s:b,s:I,s:f,s:I,s:s}", "ipus",
                                     o->ipus * fit->options->compile.replicas, "fits", o->fits, "cycles",
                                     (json_int_t)o->cycles, "per_second", o->per_second, "max_tile_bytes",
                                     (json_int_t)o->max_tile_bytes, "lines", lines.chars ? lines.chars : "");
    ipu_text_release(&lines);
    return object;
}

void ipu_fit_report_json(ipu_fit *fit) {
    json_t *found = json_array();
    for (size_t i = 0; i < fit->found.count; i++)
        fit->json.failed |= json_array_append_new(found, outcome_json(fit, fit->found.items[i])) != 0;
    json_t *object = json_pack("{s:i,s:s,s:s,s:I,s:o,s:o}", "format_version", FORMAT_VERSION, "target",
                               fit->options->compile.target.name, "unit", unit_of(fit), "estimates",
                               (json_int_t)fit->estimates, "given", outcome_json(fit, fit->given),
                               "configurations", found);
    char *text = json_dumps(object, JSON_INDENT(2));
    fit->json.failed |= !text;
    ipu_text_append(&fit->json, "%s\n", text ? text : "");
    free(text);
    json_decref(object);
}
