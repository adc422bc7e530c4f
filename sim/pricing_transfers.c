/* The cycles of copies that leave the chip: over links, and to the host or streaming memory. */
#include "base/arithmetic.h"
#include "sim/links.h"
#include "sim/pricing.h"

#include <math.h>
#include <stdlib.h>

/* The ways out of an IPU, other than its links. */
typedef enum path {
    HOST_LOAD,
    HOST_STORE,
    REMOTE_LOAD,
    REMOTE_STORE,
    PATH_COUNT
} path;

typedef struct path_loads {
    double bytes[PATH_COUNT];
} path_loads;

/* What crosses the wire: an element that several tiles receive crosses once. */
static double wire_bytes(const ipu_route *route) {
    double bytes = (double)route->elem_bytes;
    for (int a = 0; a < route->rank; a++) {
        int64_t elems = 0;
        for (int64_t i = 0; i < route->axes[a].sender_count; i++)
            elems += route->axes[a].sent[i].bytes;
        bytes *= (double)elems;
    }
    return bytes;
}

static uint8_t port_of(const ipu_transfer *transfer) {
    if (transfer->kind == IPU_TRANSFER_LINK)
        return IPU_PORT_LINK;
    return ipu_transfer_is_host(transfer) ? IPU_PORT_HOST : IPU_PORT_REMOTE;
}

static path path_of(const ipu_transfer *transfer) {
    if (ipu_transfer_is_host(transfer))
        return ipu_transfer_is_store(transfer) ? HOST_STORE : HOST_LOAD;
    return ipu_transfer_is_store(transfer) ? REMOTE_STORE : REMOTE_LOAD;
}

/* Fills in `loads`, `links` and step->ports. */
static void load_paths(ipu_step *step, path_loads *loads, ipu_links *links) {
    for (size_t i = 0; i < step->transfers.count; i++) {
        const ipu_transfer *transfer = &step->transfers.items[i];
        const ipu_route *route = transfer->route;
        int ipu = route->dest->ipu;
        step->ports[ipu] |= port_of(transfer);
        if (transfer->kind == IPU_TRANSFER_LINK) {
            ipu_links_add(links, route->source->ipu, ipu, wire_bytes(route));
            step->ports[route->source->ipu] |= IPU_PORT_LINK;
        } else {
            loads[ipu].bytes[path_of(transfer)] += wire_bytes(route);
        }
    }
}

static void tally_transfer(ipu_tally *tally, const ipu_transfer *transfer, int ipu) {
    const ipu_route *route = transfer->route;
    if (route->source && route->source->ipu == ipu)
        ipu_route_tally_sent(route, tally->sent);
    if (route->dest->ipu == ipu) /* a store runs its route backwards */
        ipu_route_tally_received(route, ipu_transfer_is_store(transfer) ? tally->sent : tally->received);
}

/* Short messages leave the links idle, because an IPU handles only so many in a second. */
static int64_t message_cycles(const ipu_tally *tally) {
    const ipu_target *target = &tally->program->target;
    int64_t sent = 0, received = 0;
    for (int64_t t = 0; t < target->tiles; t++) {
        sent += tally->sent[t].messages;
        received += tally->received[t].messages;
    }
    return ipu_cycles_at_rate(target, (double)ipu_max64(sent, received), target->link_messages_per_second);
}

/* -1 if no IPU uses the port. */
static int64_t busiest_tile_cycles(ipu_tally *tally, const ipu_step *step, int port) {
    int64_t cycles = -1;
    for (int ipu = 0; ipu < tally->program->ipus; ipu++) {
        if (!(step->ports[ipu] & port))
            continue;
        for (size_t i = 0; i < step->transfers.count; i++)
            if (port_of(&step->transfers.items[i]) == port)
                tally_transfer(tally, &step->transfers.items[i], ipu);
        if (port == IPU_PORT_LINK)
            cycles = ipu_max64(cycles, message_cycles(tally));
        cycles = ipu_max64(cycles, ipu_tally_settle(tally, ipu));
    }
    return cycles;
}

/* The slowest IPU or machine on one path, with all replicas making the same copies at once. */
static int64_t shared_path_cycles(const ipu_program *program, const path_loads *loads, path way,
                                  int64_t machine_bytes_per_second) {
    const ipu_target *target = &program->target;
    double most_for_ipu = 0;
    double most_for_machine = 0;
    double machine_bytes = 0;
    for (int i = 0; i < program->ipus * program->replicas; i++) {
        double bytes = loads[i % program->ipus].bytes[way];
        machine_bytes = (i % target->ipus_per_machine ? machine_bytes : 0) + bytes;
        most_for_ipu = fmax(most_for_ipu, bytes);
        most_for_machine = fmax(most_for_machine, machine_bytes);
    }
    return ipu_max64(ipu_cycles_at_rate(target, most_for_ipu, target->host_bytes_per_second),
                     ipu_cycles_at_rate(target, most_for_machine, machine_bytes_per_second));
}

static int64_t port_cycles(ipu_tally *tally, const ipu_step *step, const path_loads *loads, int port) {
    int64_t tile_cycles = busiest_tile_cycles(tally, step, port);
    if (tile_cycles < 0)
        return 0;
    const ipu_program *program = tally->program;
    const ipu_target *target = &program->target;
    bool is_host = port == IPU_PORT_HOST;
    int64_t rate = is_host ? target->machine_host_bytes_per_second : target->machine_remote_bytes_per_second;
    int64_t load_cycles = shared_path_cycles(program, loads, is_host ? HOST_LOAD : REMOTE_LOAD, rate);
    int64_t store_cycles = shared_path_cycles(program, loads, is_host ? HOST_STORE : REMOTE_STORE, rate);
    return ipu_ns_to_cycles(target, is_host ? target->host_latency_ns : target->remote_latency_ns) +
           ipu_max64(tile_cycles, ipu_max64(load_cycles, store_cycles));
}

ipu_status *ipu_price_transfers(ipu_tally *tally, ipu_step *step) {
    ipu_program *program = tally->program;
    step->ports = IPU_NEW(&program->arena, uint8_t, program->ipus);
    ipu_links links;
    path_loads *loads = calloc((size_t)program->ipus, sizeof *loads);
    if (!step->ports || !loads || !ipu_links_make(&links, program->ipus)) {
        free(loads);
        return ipu_no_memory();
    }
    load_paths(step, loads, &links);
    int64_t tile_cycles = busiest_tile_cycles(tally, step, IPU_PORT_LINK);
    step->cost.sync = program->target.global_sync_cycles;
    if (tile_cycles >= 0)
        step->link_cycles = ipu_links_latency_cycles(&links, &program->target) +
                            ipu_max64(tile_cycles, ipu_links_busy_cycles(&links, &program->target));
    step->cost.host = port_cycles(tally, step, loads, IPU_PORT_HOST);
    step->cost.remote = port_cycles(tally, step, loads, IPU_PORT_REMOTE);
    step->cost.link = ipu_max64(step->link_cycles - step->cost.host - step->cost.remote, 0);
    ipu_links_release(&links);
    free(loads);
    return NULL;
}
