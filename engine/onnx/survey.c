/* Listing all the ops of a model that have no converter and no stand-in. */
#include "base/arithmetic.h"
#include "engine/onnx/convert.h"
#include "engine/ops/stand_in.h"

#include <stdlib.h>
#include <string.h>

typedef struct tally {
    const char *op;
    size_t count;
} tally;

typedef struct survey {
    const ipu_onnx *model;
    const ipu_pb_function *function; /* that is being visited; may be NULL */
    ipu_custom_op example;           /* the first unsupported op outside ONNX's own domain */
    ipu_arena arena;
    IPU_VECTOR(tally *) tallies;
    IPU_VECTOR(const ipu_pb_function *) called; /* a queue, as chains of calls may be long */
    ipu_map tallies_by_op, called_by_address;
} survey;

static void count_unsupported(survey *s, const ipu_pb_node *node) {
    const char *op = ipu_onnx_is_default_domain(node->domain)
                         ? node->op_type
                         : ipu_arena_format(&s->arena, "%s.%s", node->domain, node->op_type);
    tally *found = op ? ipu_names_find(&s->tallies_by_op, op) : NULL;
    if (!found) {
        found = ipu_arena_copy(&s->arena, &(tally){op, 0}, 1, sizeof *found);
        if (!op || !found || !IPU_PUSH(&s->arena, s->tallies, found))
            return;
        ipu_names_put(&s->arena, &s->tallies_by_op, op, found);
    }
    found->count++;
}

static void note_custom(survey *s, const ipu_pb_node *node) {
    const int64_t version = ipu_onnx_version_of(s->model, s->function, node);
    if (ipu_stand_in_find(node->domain, node->op_type, version).build)
        return;
    count_unsupported(s, node);
    if (!s->example.name && !ipu_onnx_is_default_domain(node->domain))
        s->example = (ipu_custom_op){node->domain, node->op_type, version, .input_count = node->n_input,
                                     .result_count = node->n_output};
}

static void note_call(survey *s, const ipu_pb_function *function) {
    if (!ipu_map_get(&s->called_by_address, &function, sizeof function) &&
        IPU_PUSH(&s->arena, s->called, function))
        ipu_map_put(&s->arena, &s->called_by_address, &function, sizeof function, s);
}

static void visit(survey *s, ipu_pb_node *const *nodes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const ipu_pb_node *node = nodes[i];
        for (size_t k = 0; k < node->n_attribute; k++)
            if (node->attribute[k]->g)
                visit(s, node->attribute[k]->g->node, node->attribute[k]->g->n_node);
        if (ipu_onnx_converter_of(s->model, node))
            continue;
        const ipu_pb_function *function = ipu_onnx_function_of(s->model, &s->arena, node);
        if (function)
            note_call(s, function);
        else
            note_custom(s, node);
    }
}

static int by_op(const void *a, const void *b) {
    return strcmp((*(tally *const *)a)->op, (*(tally *const *)b)->op);
}

static void explain(const survey *s, ipu_text *text) {
    static const struct {
        const char *ops, *reason;
    } kinds[] = {
        {"Compress ImageDecoder NonMaxSuppression Unique", "Shapes cannot depend on data"},
        {"DequantizePacked", "An IPU has no block-quantised types"},
        {"RegexFullMatch StringConcat StringNormalizer StringSplit", "An IPU has no strings"},
        {"Optional OptionalGetElement OptionalHasElement", "An IPU has no optionals"},
    };
    for (size_t k = 0; k < IPU_COUNT(kinds); k++) {
        bool is_first = true;
        for (size_t i = 0; i < s->tallies.count; i++) {
            if (ipu_onnx_find_word(kinds[k].ops, s->tallies.items[i]->op) < 0)
                continue;
            if (is_first)
                ipu_text_append(text, "\n%s:", kinds[k].reason);
            ipu_text_append(text, " %s", s->tallies.items[i]->op);
            is_first = false;
        }
    }
}

static ipu_status *report(survey *s) {
    qsort(s->tallies.items, s->tallies.count, sizeof(tally *), by_op);
    ipu_text list = {0};
    for (size_t i = 0; i < s->tallies.count; i++) {
        const tally *t = s->tallies.items[i];
        ipu_text_append(&list, "%s%s (%zu node%s)", i ? ", " : "", t->op, t->count, t->count == 1 ? "" : "s");
    }
    explain(s, &list);
    if (s->example.name && !strcmp(s->example.domain, IPU_ONNX_RUNTIME_DOMAIN))
        ipu_text_append(&list,
                        "\nONNX Runtime's optimiser and quantiser make the ops of " IPU_ONNX_RUNTIME_DOMAIN
                        ": try the model that they started from.");
    if (s->example.name)
        ipu_stand_in_advise(&list, &s->example);
    ipu_status *status = list.failed
                             ? ipu_no_memory()
                             : ipu_error(IPU_UNSUPPORTED, "the model has unsupported ops: %s", list.chars);
    ipu_text_release(&list);
    return status;
}

ipu_status *ipu_onnx_check_support(const ipu_onnx *model) {
    survey s = {.model = model};
    visit(&s, model->proto->graph->node, model->proto->graph->n_node);
    for (size_t i = 0; i < s.called.count; i++) {
        s.function = s.called.items[i];
        visit(&s, s.function->node, s.function->n_node);
    }
    ipu_status *status = s.arena.failed ? ipu_no_memory() : s.tallies.count ? report(&s) : NULL;
    ipu_arena_release(&s.arena);
    return status;
}
