/* What is made of saved profiles for people to read. Failures are kept in `saved` and `text`. */
#ifndef IPU_ENGINE_PROFILE_VIEWS_H
#define IPU_ENGINE_PROFILE_VIEWS_H

#include "engine/profile/saved.h"

/* Our files start so. One that does not is the user's, and is never replaced. */
#define IPU_HTML_START                                                                                       \
    "<!DOCTYPE html>\n<meta charset=\"utf-8\">\n<meta name=\"generator\" content=\"ipusim\">\n"
#define IPU_TRACE_START "{\"otherData\": {\"generator\": \"ipusim\""

typedef enum ipu_group_by {
    IPU_BY_LAYER,
    IPU_BY_LINE,
    IPU_BY_KIND,
    IPU_BY_OP
} ipu_group_by;

/* The cells of a group's row. page/costs.js has the same list. */
enum {
    IPU_GROUP_NAME,
    IPU_GROUP_KINDS,
    IPU_GROUP_SOURCE,
    IPU_GROUP_IPUS,
    IPU_GROUP_CYCLES,
    IPU_GROUP_COMPUTE,
    IPU_GROUP_EXCHANGE,
    IPU_GROUP_SYNC,
    IPU_GROUP_TRANSFERS,
    IPU_GROUP_FLOPS,
    IPU_GROUP_IDEAL_CYCLES,
    IPU_GROUP_ALWAYS_LIVE,
    IPU_GROUP_AT_PEAK,
    IPU_GROUP_LARGEST
};

/* Costs over all the IPUs, dearest first. After `most` rows, one more holds the rest. */
json_t *ipu_saved_groups(ipu_saved *saved, ipu_group_by grouping, int most);

/* A query for what is live when each IPU is fullest (where `tile` is NULL), and when its fullest tile is. The
 * columns are ipu, tile, name, category, op, bytes, and n, which counts from the largest. */
extern const char ipu_tensors_at_peaks[];

/* A line of the index. */
typedef struct ipu_index_entry {
    ipu_found_profile found;
    const char *failure; /* NULL if it could be read */
    bool is_modelled, fits;
    int64_t ipus, cycles, max_tile_bytes;
    double seconds;
} ipu_index_entry;

void ipu_append_digest(ipu_saved *saved, ipu_text *text);
void ipu_append_trace(ipu_saved *saved, ipu_text *text);
void ipu_append_page(ipu_saved *saved, const char *title, ipu_text *text);
void ipu_append_index_page(size_t count, const ipu_index_entry *entries, const char *title, ipu_text *text);
void ipu_append_index_lines(size_t count, const ipu_index_entry *entries, ipu_text *text);

/* For the two pages. */
void ipu_append_html_head(ipu_text *text, const char *title);
void ipu_append_html_text(ipu_text *text, const char *words);
void ipu_append_json(ipu_text *text, const json_t *value); /* it is safe inside a script element */

#endif
