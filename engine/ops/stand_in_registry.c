/* The process's list of stand-ins, and what to say of one that it lacks. */
#include "engine/ops/stand_in.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct entry {
    struct entry *next;
    ipu_stand_in stand_in;
    int64_t version;
    char names[]; /* the domain and then the name, each with its terminator */
} entry;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static entry *entries;

/* ONNX's own domain has two spellings. */
static const char *spelled_out(const char *domain) {
    return *domain ? domain : "ai.onnx";
}

static bool is_for(const entry *e, const char *domain, const char *name) {
    return !strcmp(e->names, spelled_out(domain)) && !strcmp(e->names + strlen(e->names) + 1, name);
}

static entry *new_entry(const char *domain, const char *name, int64_t version, ipu_stand_in stand_in) {
    const size_t domain_bytes = strlen(domain) + 1;
    const size_t name_bytes = strlen(name) + 1;
    entry *e = calloc(1, sizeof *e + domain_bytes + name_bytes);
    if (!e)
        return NULL;
    e->stand_in = stand_in;
    e->version = version;
    memcpy(e->names, domain, domain_bytes);
    memcpy(e->names + domain_bytes, name, name_bytes);
    return e;
}

ipu_status *ipu_stand_in_register(const char *domain, const char *name, int64_t version,
                                  ipu_stand_in_fn build, void *context) {
    if (!domain || !name || !*name)
        return ipu_error(IPU_INVALID, "a stand-in needs a domain and a name");
    if (version < 1)
        return ipu_error(IPU_INVALID, "the version of %s must be at least 1, not %" PRId64, name, version);
    entry *added =
        build ? new_entry(spelled_out(domain), name, version, (ipu_stand_in){build, context}) : NULL;
    if (build && !added)
        return ipu_no_memory();
    pthread_mutex_lock(&lock);
    entry **link = &entries;
    while (*link && !((*link)->version == version && is_for(*link, domain, name)))
        link = &(*link)->next;
    entry *old = *link;
    entry *rest = old ? old->next : NULL;
    if (added)
        added->next = rest;
    *link = added ? added : rest;
    pthread_mutex_unlock(&lock);
    free(old);
    return NULL;
}

ipu_stand_in ipu_stand_in_find(const char *domain, const char *name, int64_t version) {
    const entry *best = NULL;
    pthread_mutex_lock(&lock);
    for (const entry *e = entries; e; e = e->next)
        if (is_for(e, domain, name) && (!version || e->version <= version) &&
            (!best || e->version > best->version))
            best = e;
    ipu_stand_in found = best ? best->stand_in : (ipu_stand_in){0};
    pthread_mutex_unlock(&lock);
    return found;
}

static void append_inputs(ipu_text *text, const ipu_custom_op *op, const char *first_separator) {
    for (size_t i = 0; i < op->input_count; i++)
        ipu_text_append(text, "%sx%zu", i ? ", " : first_separator, i);
}

void ipu_stand_in_advise(ipu_text *text, const ipu_custom_op *op) {
    if (ipu_stand_in_find(op->domain, op->name, 0).build)
        ipu_text_append(text, "\n%s has a stand-in, but only for versions after %" PRId64 ".", op->name,
                        op->version);
    ipu_text_append(
        text,
        "\nA compiled custom op cannot run here, but a stand-in for it can. Complete these lines, and "
        "put them in your\nPython program, or in a file that IPUSIM_STAND_INS names when you run it "
        "(see docs/custom-ops.md):\n\n"
        "import ipusim\n\n"
        "@ipusim.stand_in(\"%s\", \"%s\", %" PRId64 ")\n"
        "def stand_in(ops",
        spelled_out(op->domain), op->name, op->version ? op->version : 1);
    append_inputs(text, op, ", ");
    ipu_text_append(text, ", **attributes):\n    def compute(");
    append_inputs(text, op, "");
    ipu_text_append(text, "):  # NumPy arrays\n        return ...\n    return ops.call(compute");
    append_inputs(text, op, ", ");
    ipu_text_append(text, ", results=[");
    for (size_t i = 0; i < op->result_count; i++)
        ipu_text_append(text, "%s%s", i ? ", " : "", op->input_count ? "x0" : "([1], \"float32\")");
    ipu_text_append(text, "], cycles=1000)");
}
