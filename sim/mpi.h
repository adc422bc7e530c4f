/* Moving bytes between processes with Open MPI, which is loaded when it is first needed. */
#ifndef IPU_SIM_MPI_H
#define IPU_SIM_MPI_H

#include "base/status.h"

#include <stdbool.h>

/* Which of a job's processes this is. */
typedef struct ipu_instance {
    int index, count;
} ipu_instance;

typedef struct ipu_message {
    int peer;
    bool is_outgoing;
    void *data;
    size_t size_bytes;
} ipu_message;

bool ipu_mpi_was_launched(void); /* as one of several processes */
ipu_status *ipu_mpi_open(ipu_instance *out_self);
bool ipu_mpi_is_open(void); /* in this very process, and still usable */
/* Moves them all at once. Those between two processes pair up in order. A failure closes the connection. */
ipu_status *ipu_mpi_trade(const ipu_message *messages, size_t count);
/* For a failure that leaves the others waiting. The launcher will end them when this process exits. */
void ipu_mpi_abandon(void);
void ipu_mpi_close(void);

#endif
