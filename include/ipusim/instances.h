/* Jobs of several processes, or instances, which poprun or Open MPI's mpirun starts. Each runs its own share
 * of a program's replicas: see the options `instances` and `instance`. Use these from one thread at a time.
 *
 * Every instance must make the same calls in the same order, or else each gets an IPU_DEADLOCK that says who
 * was doing what. In a process that was started alone they succeed at once, and MPI is not even loaded. */
#ifndef IPUSIM_INSTANCES_H
#define IPUSIM_INSTANCES_H

#include <ipusim/status.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Connects to the other instances, unless that has been done. Whatever needs them does this itself. */
IPU_API ipu_status *ipu_instances_join(void);
IPU_API ipu_status *ipu_instances_synchronize(void); /* returns once all have called it */
/* Copies instance `root`'s bytes over those of the others. */
IPU_API ipu_status *ipu_instances_broadcast(int root, void *data, size_t size_bytes);
/* Waits for the others to leave too, for good. If a process that has joined exits without it, the job fails.
 */
IPU_API void ipu_instances_leave(void);

#ifdef __cplusplus
}
#endif
#endif
