/* The host's cores, as far as the calling thread may use them. */
#ifndef IPU_SIM_CORES_H
#define IPU_SIM_CORES_H

#include <pthread.h>

typedef struct ipu_cores ipu_cores;

/* NULL if they cannot be found out. The functions below accept that, and do what they can. */
ipu_cores *ipu_cores_find(void);
void ipu_cores_destroy(ipu_cores *cores);

int ipu_cores_count(const ipu_cores *cores); /* at least 1 */

void ipu_cores_bind(const ipu_cores *cores, pthread_t thread, int core);
void ipu_cores_unbind(const ipu_cores *cores); /* the calling thread */
int ipu_cores_current(const ipu_cores *cores); /* the calling thread's; -1 if unknown */

#endif
