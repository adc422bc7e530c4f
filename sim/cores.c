#include "sim/cores.h"

#include <hwloc.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

struct ipu_cores {
    int count;
    hwloc_bitmap_t allowed;
    hwloc_bitmap_t cpus[]; /* each core's usable hardware threads */
};

/* Loading it takes milliseconds, so it is kept for the life of the process. */
static hwloc_topology_t topology;
static pthread_once_t topology_once = PTHREAD_ONCE_INIT;

static void load_topology(void) {
    hwloc_topology_t loaded;
    if (hwloc_topology_init(&loaded) != 0)
        return;
    hwloc_topology_set_all_types_filter(loaded, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_type_filter(loaded, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
#if HWLOC_API_VERSION >= 0x00020100 && defined(__linux__)
    /* That back end moves the calling thread to each core in turn, to learn nothing that is needed here. */
    hwloc_topology_set_components(loaded, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
#endif
    if (hwloc_topology_load(loaded) == 0)
        topology = loaded;
    else
        hwloc_topology_destroy(loaded);
}

static ipu_cores *cores_within(hwloc_const_bitmap_t allowed) {
    int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
    unsigned total = hwloc_get_nbobjs_by_depth(topology, depth);
    ipu_cores *cores = calloc(1, sizeof *cores + total * sizeof(hwloc_bitmap_t));
    for (unsigned i = 0; cores && i < total; i++) {
        hwloc_bitmap_t cpus = hwloc_bitmap_dup(hwloc_get_obj_by_depth(topology, depth, i)->cpuset);
        if (cpus && hwloc_bitmap_and(cpus, cpus, allowed) == 0 && !hwloc_bitmap_iszero(cpus))
            cores->cpus[cores->count++] = cpus;
        else
            hwloc_bitmap_free(cpus);
    }
    if (cores && cores->count)
        return cores;
    free(cores);
    return NULL;
}

ipu_cores *ipu_cores_find(void) {
    pthread_once(&topology_once, load_topology);
    hwloc_bitmap_t allowed = topology ? hwloc_bitmap_alloc() : NULL;
    if (!allowed)
        return NULL;
    if (hwloc_get_cpubind(topology, allowed, HWLOC_CPUBIND_THREAD) != 0)
        hwloc_bitmap_fill(allowed);
    ipu_cores *cores = cores_within(allowed);
    if (cores)
        cores->allowed = allowed;
    else
        hwloc_bitmap_free(allowed);
    return cores;
}

void ipu_cores_destroy(ipu_cores *cores) {
    for (int i = 0; cores && i < cores->count; i++)
        hwloc_bitmap_free(cores->cpus[i]);
    if (cores)
        hwloc_bitmap_free(cores->allowed);
    free(cores);
}

int ipu_cores_count(const ipu_cores *cores) {
    long count = cores ? cores->count : sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? (int)count : 1;
}

void ipu_cores_bind(const ipu_cores *cores, pthread_t thread, int core) {
    if (cores && core < cores->count)
        (void)hwloc_set_thread_cpubind(topology, thread, cores->cpus[core], 0);
}

void ipu_cores_unbind(const ipu_cores *cores) {
    if (cores)
        (void)hwloc_set_cpubind(topology, cores->allowed, HWLOC_CPUBIND_THREAD);
}

/* hwloc's own way allocates, and this is asked at every barrier. */
int ipu_cores_current(const ipu_cores *cores) {
#ifdef __linux__
    const int cpu = cores ? sched_getcpu() : -1;
    for (int i = 0; cpu >= 0 && i < cores->count; i++)
        if (hwloc_bitmap_isset(cores->cpus[i], (unsigned)cpu))
            return i;
#else
    (void)cores;
#endif
    return -1;
}
