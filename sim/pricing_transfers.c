/* The cycles of copies that leave the chip: over links, and to the host or streaming memory. */
#include "base/arithmetic.h"
#include "sim/pricing.h"

#include <math.h>
#include <stdlib.h>

/* The ways out of an IPU. The first three are the ladder's links. */
typedef enum path {
    TO_PARTNER,
    UP_LADDER,
    DOWN_LADDER,
    HOST_LOAD,
    HOST_STORE,
    REMOTE_LOAD,
    REMOTE_STORE,
    PATH_COUNT
} path;

typedef struct path_loads {
    double bytes[PATH_COUNT];
} path_loads;

/* Capped so that a step's few terms can be added. The clocks report the overflow. */
static int64_t whole_cycles(const ipu_target *target, double amount, int64_t amount_per_second) {
    return (int64_t)fmin(ceil(amount * (double)target->clock_hz / (double)amount_per_second), 0x1p60);
}

static int64_t ns_to_cycles(const ipu_target *target, int64_t ns) {
    return whole_cycles(target, (double)ns, 1000000000);
}

static int hop_count(int from_ipu, int to_ipu) {
    return abs(from_ipu / 2 - to_ipu / 2) + (from_ipu % 2 != to_ipu % 2);
}

static int64_t link_latency_cycles(const ipu_target *target, int hops) {
    return ns_to_cycles(target, target->link_latency_ns + ipu_max64(hops - 1, 0) * target->link_hop_ns);
}

int64_t ipu_link_cycles(const ipu_target *target, int from_ipu, int to_ipu, int64_t bytes) {
    if (from_ipu == to_ipu)
        return 0;
    int64_t rate =
        from_ipu / 2 == to_ipu / 2 ? target->partner_link_bytes_per_second : target->link_bytes_per_second;
    if (from_ipu % 2 != to_ipu % 2)
        rate = ipu_min64(rate, target->partner_link_bytes_per_second);
    return target->global_sync_cycles + link_latency_cycles(target, hop_count(from_ipu, to_ipu)) +
           whole_cycles(target, (double)bytes, rate);
}

/* Along the sender's side of the ladder, then across. */
static void load_ladder(path_loads *loads, int from_ipu, int to_ipu, double bytes) {
    int at = from_ipu;
    for (; at / 2 < to_ipu / 2; at += 2)
        loads[at].bytes[UP_LADDER] += bytes;
    for (; at / 2 > to_ipu / 2; at -= 2)
        loads[at].bytes[DOWN_LADDER] += bytes;
    if (at != to_ipu)
        loads[at].bytes[TO_PARTNER] += bytes;
}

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

/* Fills in `loads` and step->ports, and returns the most hops that a copy takes. */
static int load_paths(ipu_step *step, path_loads *loads) {
    int hops = 0;
    for (size_t i = 0; i < step->transfers.count; i++) {
        const ipu_transfer *transfer = &step->transfers.items[i];
        const ipu_route *route = transfer->route;
        int ipu = route->dest->ipu;
        step->ports[ipu] |= port_of(transfer);
        if (transfer->kind == IPU_TRANSFER_LINK) {
            load_ladder(loads, route->source->ipu, ipu, wire_bytes(route));
            hops = (int)ipu_max64(hops, hop_count(route->source->ipu, ipu));
            step->ports[route->source->ipu] |= IPU_PORT_LINK;
        } else {
            loads[ipu].bytes[path_of(transfer)] += wire_bytes(route);
        }
    }
    return hops;
}

static void tally_transfer(ipu_tally *tally, const ipu_transfer *transfer, int ipu) {
    const ipu_route *route = transfer->route;
    int64_t tiles = tally->program->target.tiles;
    if (route->source && route->source->ipu == ipu)
        ipu_route_tally_sent(route, tiles, tally->sent);
    if (route->dest->ipu == ipu) /* a store runs its route backwards */
        ipu_route_tally_received(route, tiles,
                                 ipu_transfer_is_store(transfer) ? tally->sent : tally->received);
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
        cycles = ipu_max64(cycles, ipu_tally_settle(tally, ipu));
    }
    return cycles;
}

static int64_t busiest_link_cycles(const ipu_program *program, const path_loads *loads) {
    const ipu_target *target = &program->target;
    double partner_bytes = 0;
    double ladder_bytes = 0;
    for (int ipu = 0; ipu <= program->ipus; ipu++) {
        partner_bytes = fmax(partner_bytes, loads[ipu].bytes[TO_PARTNER]);
        ladder_bytes = fmax(ladder_bytes, fmax(loads[ipu].bytes[UP_LADDER], loads[ipu].bytes[DOWN_LADDER]));
    }
    return ipu_max64(whole_cycles(target, partner_bytes, target->partner_link_bytes_per_second),
                     whole_cycles(target, ladder_bytes, target->link_bytes_per_second));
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
    return ipu_max64(whole_cycles(target, most_for_ipu, target->host_bytes_per_second),
                     whole_cycles(target, most_for_machine, machine_bytes_per_second));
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
    return ns_to_cycles(target, is_host ? target->host_latency_ns : target->remote_latency_ns) +
           ipu_max64(tile_cycles, ipu_max64(load_cycles, store_cycles));
}

ipu_status *ipu_price_transfers(ipu_tally *tally, ipu_step *step) {
    ipu_program *program = tally->program;
    step->ports = IPU_NEW(&program->arena, uint8_t, program->ipus);
    /* With an odd number of IPUs, a copy may pass through the last one's partner. */
    path_loads *loads = calloc((size_t)program->ipus + 1, sizeof *loads);
    if (!step->ports || !loads) {
        free(loads);
        return ipu_no_memory();
    }
    int hops = load_paths(step, loads);
    int64_t tile_cycles = busiest_tile_cycles(tally, step, IPU_PORT_LINK);
    step->cost.sync = program->target.global_sync_cycles;
    if (tile_cycles >= 0)
        step->link_cycles = link_latency_cycles(&program->target, hops) +
                            ipu_max64(tile_cycles, busiest_link_cycles(program, loads));
    step->cost.host = port_cycles(tally, step, loads, IPU_PORT_HOST);
    step->cost.remote = port_cycles(tally, step, loads, IPU_PORT_REMOTE);
    step->cost.link = ipu_max64(step->link_cycles - step->cost.host - step->cost.remote, 0);
    free(loads);
    return NULL;
}
