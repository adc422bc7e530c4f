/* The worker pool. It has one seat for each thread that may compute at once. An IPU's thread takes a seat to
 * run its steps, and workers sit in the seats left over and help with them. */
#ifndef IPU_SIM_POOL_H
#define IPU_SIM_POOL_H

#include "base/status.h"

#include <stdint.h>

typedef struct ipu_pool ipu_pool;

/* Does items begin .. end - 1. No two threads have the same `seat` at once. */
typedef void (*ipu_task)(void *context, int seat, int64_t begin, int64_t end);

/* 0 seats means one for each core. No thread starts until there is work for it. */
ipu_status *ipu_pool_make(int seats, ipu_pool **out_pool);
void ipu_pool_destroy(ipu_pool *pool); /* accepts NULL */
int ipu_pool_seats(const ipu_pool *pool);

int ipu_pool_take_seat(ipu_pool *pool); /* waits for one; workers give theirs up */
void ipu_pool_leave_seat(ipu_pool *pool, int seat);

/* Does `count` items, from the caller's seat. `guess_ns` is roughly how long one thread would take. */
void ipu_pool_run(ipu_pool *pool, int seat, ipu_task task, void *context, int64_t count, double guess_ns);

/* Ends the workers' threads, once no seat is taken. They start again when they are next needed. */
void ipu_pool_dismiss(ipu_pool *pool);

#endif
