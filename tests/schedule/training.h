/* Building a model as an importer would, and running it under a schedule. */
#ifndef IPU_TESTS_SCHEDULE_TRAINING_H
#define IPU_TESTS_SCHEDULE_TRAINING_H

#include "engine/ops/composites.h"
#include "tests/engine/harness.h"

#include <ipusim/schedule.h>

static inline ipu_module *new_model(void) {
    ipu_module *model = new_module();
    model->is_implicit = true;
    model->site.ipu = IPU_UNPLACED;
    return model;
}

static inline ipu_value *named(ipu_value *value, const char *name) {
    ipu_value_set_name(value, name);
    return value;
}

static inline ipu_value *random_weight(ipu_graph *g, uint64_t *seed, const char *name, int rank,
                                       const int64_t *dims) {
    ipu_type type;
    assert_ok(ipu_type_make(IPU_FLOAT32, rank, dims, &type));
    float *data = IPU_NEW(&g->module->arena, float, ipu_type_elems(&type));
    for (int64_t i = 0; i < ipu_type_elems(&type); i++)
        data[i] = random_float(seed) / sqrtf((float)dims[0]);
    ipu_site site = g->module->site;
    g->module->site = (ipu_site){.ipu = IPU_UNPLACED, .stage = IPU_UNPLACED, .phase = IPU_UNPLACED};
    ipu_value *weight = ipu_variable(g, name, IPU_FLOAT32, rank, dims, data);
    g->module->site = site;
    return weight;
}

typedef struct job {
    ipu_schedule *schedule;
    ipu_options *options;
    ipu_session *session;
} job;

static inline job new_job(const char *loss) {
    job j = {0};
    assert_ok(ipu_schedule_create(&j.schedule));
    assert_ok(ipu_options_create(&j.options));
    assert_ok(ipu_options_set(j.options, "tiles", "4"));
    assert_ok(ipu_options_set(j.options, "strict", "true"));
    if (loss)
        assert_ok(ipu_schedule_set_loss(j.schedule, loss));
    return j;
}

static inline void set_int(const job *j, const char *name, int64_t value) {
    assert_ok(ipu_schedule_set(j->schedule, NULL, &(ipu_attr)IPU_INT(name, value)));
}

static inline ipu_status *load_job(job *j, const ipu_module *model) {
    const ipu_module *program;
    IPU_TRY(ipu_schedule_build(j->schedule, model, j->options, &program));
    IPU_TRY(ipu_session_create(program, j->options, &j->session));
    IPU_TRY(ipu_schedule_attach(j->schedule, j->session));
    return ipu_session_upload(j->session, NULL, -1);
}

static inline const float *trained(const job *j, const char *name) {
    for (size_t i = 0; ipu_schedule_kept(j->schedule, i); i++) {
        const ipu_kept_info *kept = ipu_schedule_kept(j->schedule, i);
        if (strcmp(kept->name, name) == 0) {
            assert_ok(ipu_session_download(j->session, name, kept->entry));
            return kept->data;
        }
    }
    fail_msg("nothing is kept under the name %s", name);
    return NULL;
}

static inline void end_job(const job *j) {
    ipu_session_destroy(j->session);
    ipu_schedule_destroy(j->schedule);
    ipu_options_destroy(j->options);
}

#endif
