/* The ladder of links between IPUs, and how long copies take on it. IPUs are numbered across replicas. */
#ifndef IPU_SIM_LINKS_H
#define IPU_SIM_LINKS_H

#include "sim/target.h"

#include <stdbool.h>

/* The copies of one round. */
typedef struct ipu_links {
    int rungs, most_hops;
    struct ipu_link_load *loads;
} ipu_links;

bool ipu_links_make(ipu_links *links, int ipus); /* false if memory ran out */
void ipu_links_release(ipu_links *links);

/* A copy goes along the sender's side of the ladder, then across. */
void ipu_links_add(ipu_links *links, int from_ipu, int to_ipu, double bytes);
int64_t ipu_links_latency_cycles(const ipu_links *links, const ipu_target *target);
/* For the most loaded link, in one direction. */
int64_t ipu_links_busy_cycles(const ipu_links *links, const ipu_target *target);

/* Both are capped so that a step's few terms can be added. The clocks report the overflow. */
int64_t ipu_cycles_at_rate(const ipu_target *target, double amount, int64_t amount_per_second);
int64_t ipu_ns_to_cycles(const ipu_target *target, int64_t ns);

#endif
