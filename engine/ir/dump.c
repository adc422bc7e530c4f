/* The IR as text: labels for messages, and the dump. Neither depends on addresses. */
#include "engine/ir/op.h"
#include "engine/ir/opcodes.h"

#include <inttypes.h>
#include <stdio.h>

ipu_label ipu_origin_label(const ipu_origin *origin) {
    ipu_label label = {"an op"};
    if (!origin)
        return label;
    size_t used =
        (size_t)snprintf(label.chars, sizeof label.chars, "%.30s", origin->kind ? origin->kind : "op");
    if (origin->name)
        used += (size_t)snprintf(label.chars + used, sizeof label.chars - used, " '%.100s'", origin->name);
    if (origin->file) {
        const char *file = origin->file; /* the end of a long path says most */
        for (const char *c = file; *c; c++)
            if (c - file >= 50)
                file++;
        snprintf(label.chars + used, sizeof label.chars - used, " (%s:%d)", file, origin->line);
    }
    return label;
}

ipu_label ipu_value_label(const ipu_value *value) {
    ipu_label label;
    if (value->name)
        snprintf(label.chars, sizeof label.chars, "'%.190s'", value->name);
    else if (value->producer)
        snprintf(label.chars, sizeof label.chars, "a result of %.187s",
                 ipu_origin_label(value->producer->site.origin).chars);
    else
        snprintf(label.chars, sizeof label.chars, "a parameter of '%.180s'", value->graph->name);
    return label;
}

#define NAME(opcode, name) [opcode] = (name),
static const char *const opcode_names[IPU_OPCODE_COUNT] = {[IPU_POSITION] = "position",
                                                           [IPU_REINTERPRET] = "reinterpret",
                                                           [IPU_RANDOM_BITS] = "bits",
                                                           [IPU_RANDOM_NORMAL] = "normal",
                                                           IPU_FOR_EACH_OPCODE(NAME)};

typedef struct printer {
    ipu_text *text;
    size_t *numbers; /* by value id, counting from 0 in each graph */
    size_t next_number;
} printer;

static void print_values(printer *p, size_t count, ipu_value *const *values, bool defines) {
    for (size_t i = 0; i < count; i++) {
        if (defines)
            p->numbers[values[i]->id] = p->next_number++;
        ipu_text_append(p->text, "%s%%%zu", i ? ", " : "", p->numbers[values[i]->id]);
    }
}

static void print_types(printer *p, size_t count, ipu_value *const *values) {
    for (size_t i = 0; i < count; i++)
        ipu_text_append(p->text, "%s%s", i ? ", " : " : ", ipu_type_label(&values[i]->type).chars);
}

static void print_expression(printer *p, const ipu_expression *expression) {
    for (int t = 0; t < expression->term_count; t++) {
        const ipu_term *term = &expression->terms[t];
        ipu_text_append(p->text, t ? "; " : " {");
        if (term->opcode == IPU_INPUT)
            ipu_text_append(p->text, "in%d", term->operands[0]);
        else if (term->opcode == IPU_IMMEDIATE)
            ipu_text_append(p->text, "%g", term->immediate);
        else
            ipu_text_append(p->text, "%s",
                            term->opcode == IPU_CAST ? ipu_dtype_short_name(term->dtype)
                                                     : opcode_names[term->opcode]);
        for (int i = 0; i < ipu_opcode_arity(term->opcode); i++)
            ipu_text_append(p->text, " #%d", term->operands[i]);
    }
    if (expression->term_count)
        ipu_text_append(p->text, "}");
}

static void print_payload(printer *p, const ipu_payload *payload) {
    const char *name = payload->stream ? payload->stream->name : payload->name;
    if (payload->remote_buffer)
        name = payload->remote_buffer->name;
    if (name)
        ipu_text_append(p->text, " \"%s\"", name);
    else if (payload->contents && payload->contents->is_splat)
        ipu_text_append(p->text, " %g", payload->contents->splat);
    for (int i = 0; i < 2 && payload->graphs[i]; i++)
        ipu_text_append(p->text, " @%s", payload->graphs[i]->name);
    print_expression(p, &payload->expression);
}

static void print_attr(printer *p, const ipu_attr *attr) {
    if (!attr->ints)
        ipu_text_append(p->text, " %s=%g", attr->name, attr->real);
    else if (attr->count == 1)
        ipu_text_append(p->text, " %s=%" PRId64, attr->name, attr->ints[0]);
    else if (attr->count > 1)
        ipu_text_append(p->text, " %s=%s", attr->name, ipu_dims_label((int)attr->count, attr->ints).chars);
}

static void print_node(printer *p, const ipu_node *node) {
    ipu_text_append(p->text, "  ");
    print_values(p, node->output_count, node->out, true);
    ipu_text_append(p->text, "%s%s", node->output_count ? " = " : "", node->op->name);
    print_payload(p, &node->payload);
    ipu_text_append(p->text, "%s", node->input_count ? " " : "");
    print_values(p, node->input_count, node->in, false);
    for (size_t i = 0; i < node->attr_count; i++)
        print_attr(p, &node->attrs[i]);
    print_types(p, node->output_count, node->out);
    if (node->site.ipu > 0)
        ipu_text_append(p->text, " ipu %d", node->site.ipu);
    if (node->site.stage != IPU_UNPLACED)
        ipu_text_append(p->text, " stage %d", node->site.stage);
    if (node->site.phase != IPU_UNPLACED)
        ipu_text_append(p->text, " phase %d", node->site.phase);
    ipu_text_append(p->text, "\n");
}

static void print_graph(printer *p, const ipu_graph *graph) {
    p->next_number = 0;
    ipu_text_append(p->text, "@%s(", graph->name);
    print_values(p, graph->parameters.count, graph->parameters.items, true);
    print_types(p, graph->parameters.count, graph->parameters.items);
    ipu_text_append(p->text, ")\n");
    for (size_t i = 0; i < graph->nodes.count; i++)
        print_node(p, graph->nodes.items[i]);
    if (graph->results.count) {
        ipu_text_append(p->text, "  return ");
        print_values(p, graph->results.count, graph->results.items, false);
        ipu_text_append(p->text, "\n");
    }
}

ipu_status *ipu_module_dump(ipu_module *module, const char **out_text) {
    *out_text = NULL;
    IPU_TRY(ipu_module_check(module));
    ipu_text_release(&module->dump);
    ipu_arena scratch = {0};
    printer p = {&module->dump, IPU_NEW(&scratch, size_t, module->value_count), 0};
    for (size_t i = 0; p.numbers && i < module->graphs.count; i++)
        print_graph(&p, module->graphs.items[i]);
    bool failed = scratch.failed || module->dump.failed;
    ipu_arena_release(&scratch);
    *out_text = failed ? NULL : module->dump.chars;
    return failed ? ipu_no_memory() : NULL;
}
