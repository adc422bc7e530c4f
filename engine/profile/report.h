/* The figures of a profile, and its renderings. */
#ifndef IPU_ENGINE_PROFILE_REPORT_H
#define IPU_ENGINE_PROFILE_REPORT_H

#include "engine/profile/profile.h"

typedef struct ipu_report {
    const ipu_costs *costs;
    const ipu_program *program;
    int64_t batches, cycles; /* cycles are those of the latest clock */
    int slowest_replica;
    double seconds, batches_per_second; /* 0 when there are no cycles */
    bool fits;
} ipu_report;

static inline ipu_clock ipu_costs_clock(const ipu_costs *costs, int replica, int ipu) {
    return costs->clocks ? costs->clocks[replica * costs->replica_stride + ipu] : (ipu_clock){0};
}

/* These append to `text`, whose `failed` says whether memory ran out. */
void ipu_report_summary(const ipu_report *report, ipu_text *text);
void ipu_report_json(const ipu_report *report, ipu_text *text);

enum {
    IPU_PROFILE_APPLICATION_ID = 1230001491,
    IPU_PROFILE_VERSION = 1
};

/* It leaves the old file whole unless the new one is. */
ipu_status *ipu_replace_file(const char *folder, const char *name, const void *bytes, size_t size_bytes);

/* The bytes of a file. */
typedef struct ipu_image {
    void *bytes;
    size_t size_bytes;
} ipu_image;

ipu_status *ipu_report_database(const ipu_report *report, const char *json, const char *summary,
                                ipu_image *out_image);
void ipu_image_release(ipu_image *image);
const ipu_image *ipu_profile_database(const ipu_profile *profile);

#endif
