#include "sim/links.h"

#include "base/arithmetic.h"
#include "sim/program.h"

#include <math.h>
#include <stdlib.h>

/* For one IPU. The link that joins it to the next rung carries the sum of the changes on its side so far. */
struct ipu_link_load {
    double to_partner_bytes, change_up_bytes, change_down_bytes;
};

int64_t ipu_cycles_at_rate(const ipu_target *target, double amount, int64_t amount_per_second) {
    return (int64_t)fmin(ceil(amount * (double)target->clock_hz / (double)amount_per_second), 0x1p60);
}

int64_t ipu_ns_to_cycles(const ipu_target *target, int64_t ns) {
    return ipu_cycles_at_rate(target, (double)ns, 1000000000);
}

static int hop_count(int from_ipu, int to_ipu) {
    return abs(from_ipu / 2 - to_ipu / 2) + (from_ipu % 2 != to_ipu % 2);
}

static int64_t latency_cycles(const ipu_target *target, int hops) {
    return ipu_ns_to_cycles(target, target->link_latency_ns + ipu_max64(hops - 1, 0) * target->link_hop_ns);
}

int64_t ipu_link_cycles(const ipu_target *target, int from_ipu, int to_ipu, int64_t bytes) {
    if (from_ipu == to_ipu)
        return 0;
    int64_t rate =
        from_ipu / 2 == to_ipu / 2 ? target->partner_link_bytes_per_second : target->link_bytes_per_second;
    if (from_ipu % 2 != to_ipu % 2)
        rate = ipu_min64(rate, target->partner_link_bytes_per_second);
    return target->global_sync_cycles + latency_cycles(target, hop_count(from_ipu, to_ipu)) +
           ipu_cycles_at_rate(target, (double)bytes, rate);
}

bool ipu_links_make(ipu_links *links, int ipus) {
    /* With an odd number of IPUs, a copy may pass through the last one's partner. */
    *links = (ipu_links){.rungs = (ipus + 1) / 2};
    links->loads = calloc(2 * (size_t)links->rungs, sizeof *links->loads);
    return links->loads != NULL;
}

void ipu_links_release(ipu_links *links) {
    free(links->loads);
}

void ipu_links_add(ipu_links *links, int from_ipu, int to_ipu, double bytes) {
    const int corner = to_ipu / 2 * 2 + from_ipu % 2;
    if (corner > from_ipu) {
        links->loads[from_ipu].change_up_bytes += bytes;
        links->loads[corner].change_up_bytes -= bytes;
    } else if (corner < from_ipu) {
        links->loads[corner].change_down_bytes += bytes;
        links->loads[from_ipu].change_down_bytes -= bytes;
    }
    if (corner != to_ipu)
        links->loads[corner].to_partner_bytes += bytes;
    links->most_hops = (int)ipu_max64(links->most_hops, hop_count(from_ipu, to_ipu));
}

int64_t ipu_links_latency_cycles(const ipu_links *links, const ipu_target *target) {
    return latency_cycles(target, links->most_hops);
}

int64_t ipu_links_busy_cycles(const ipu_links *links, const ipu_target *target) {
    double partner_bytes = 0;
    double ladder_bytes = 0;
    double up_bytes[2] = {0};
    double down_bytes[2] = {0};
    for (int ipu = 0; ipu < 2 * links->rungs; ipu++) {
        up_bytes[ipu % 2] += links->loads[ipu].change_up_bytes;
        down_bytes[ipu % 2] += links->loads[ipu].change_down_bytes;
        partner_bytes = fmax(partner_bytes, links->loads[ipu].to_partner_bytes);
        ladder_bytes = fmax(ladder_bytes, fmax(up_bytes[ipu % 2], down_bytes[ipu % 2]));
    }
    return ipu_max64(ipu_cycles_at_rate(target, partner_bytes, target->partner_link_bytes_per_second),
                     ipu_cycles_at_rate(target, ladder_bytes, target->link_bytes_per_second));
}
