/* Linking Open MPI would slow every start and tie each build to it. So this declares the little that it uses
 * of that library's binary interface, version 40, in which handles are pointers and predefined ones are
 * symbols. */
#include "sim/mpi.h"

#include "base/arithmetic.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef __APPLE__
#define LIBRARY "libmpi.40.dylib"
#else
#define LIBRARY "libmpi.so.40"
#endif

enum {
    THREAD_SERIALIZED = 2,
    PART_BYTES = 1 << 30, /* MPI counts in an int */
    EAGER_POLLS = 200,
    LONGEST_NAP_NS = 1000000
};

typedef void *handle;

typedef struct mpi_symbols {
    int (*initialized)(int *out_flag);
    int (*finalized)(int *out_flag);
    int (*init_thread)(int *argc, char ***argv, int wanted, int *out_given);
    int (*finalize)(void);
    int (*comm_dup)(handle comm, handle *out_comm);
    int (*comm_set_errhandler)(handle comm, handle handler);
    int (*comm_rank)(handle comm, int *out_rank);
    int (*comm_size)(handle comm, int *out_size);
    int (*isend)(void *data, int count, handle type, int peer, int tag, handle comm, handle *out_request);
    int (*irecv)(void *data, int count, handle type, int peer, int tag, handle comm, handle *out_request);
    int (*testall)(int count, handle *requests, int *out_flag, void *out_statuses);
    handle world, byte, errors_return;
} mpi_symbols;

static const struct {
    const char *name;
    size_t offset_bytes;
} symbols[] = {
    {"MPI_Initialized", offsetof(mpi_symbols, initialized)},
    {"MPI_Finalized", offsetof(mpi_symbols, finalized)},
    {"MPI_Init_thread", offsetof(mpi_symbols, init_thread)},
    {"MPI_Finalize", offsetof(mpi_symbols, finalize)},
    {"MPI_Comm_dup", offsetof(mpi_symbols, comm_dup)},
    {"MPI_Comm_set_errhandler", offsetof(mpi_symbols, comm_set_errhandler)},
    {"MPI_Comm_rank", offsetof(mpi_symbols, comm_rank)},
    {"MPI_Comm_size", offsetof(mpi_symbols, comm_size)},
    {"MPI_Isend", offsetof(mpi_symbols, isend)},
    {"MPI_Irecv", offsetof(mpi_symbols, irecv)},
    {"MPI_Testall", offsetof(mpi_symbols, testall)},
    {"ompi_mpi_comm_world", offsetof(mpi_symbols, world)},
    {"ompi_mpi_byte", offsetof(mpi_symbols, byte)},
    {"ompi_mpi_errors_return", offsetof(mpi_symbols, errors_return)},
};

/* MPI starts once in a process's life, so this cannot belong to a session. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static mpi_symbols mpi;
static handle comm; /* our own, so that the program may use MPI too */
static ipu_instance self;
static pid_t opener;
static bool has_initialised;
static _Atomic bool is_closed;

bool ipu_mpi_was_launched(void) {
    const char *size = getenv("OMPI_COMM_WORLD_SIZE");
    return size && strtol(size, NULL, 10) > 1;
}

static ipu_status *load(void) {
    const char *path = getenv("IPUSIM_MPI_LIBRARY");
    /* Global, since its plug-ins need its symbols. */
    void *library = dlopen(path && *path ? path : LIBRARY, RTLD_NOW | RTLD_GLOBAL);
    for (size_t i = 0; library && i < IPU_COUNT(symbols); i++) {
        /* A program that links MPI has its own copies of the predefined handles, and those count. */
        void *address = dlsym(RTLD_DEFAULT, symbols[i].name);
        memcpy((char *)&mpi + symbols[i].offset_bytes, &address, sizeof address);
        if (!address)
            return ipu_error(IPU_UNAVAILABLE, "several instances need Open MPI, but the library has no %s",
                             symbols[i].name);
    }
    return library ? NULL
                   : ipu_error(IPU_UNAVAILABLE,
                               "several instances need Open MPI (%s). Install it, or give the path of its "
                               "library in IPUSIM_MPI_LIBRARY",
                               dlerror());
}

static ipu_status *start(void) {
    IPU_TRY(load());
    int was_initialised = 0;
    int given = 0;
    mpi.initialized(&was_initialised);
    has_initialised = !was_initialised;
    opener = getpid();
    is_closed = (has_initialised && mpi.init_thread(NULL, NULL, THREAD_SERIALIZED, &given)) ||
                mpi.comm_dup(mpi.world, &comm) || mpi.comm_set_errhandler(comm, mpi.errors_return) ||
                mpi.comm_rank(comm, &self.index) || mpi.comm_size(comm, &self.count);
    return is_closed ? ipu_error(IPU_UNAVAILABLE, "Open MPI could not start") : NULL;
}

bool ipu_mpi_is_open(void) {
    int is_finalized = 0;
    if (opener != getpid() || is_closed)
        return false;
    mpi.finalized(&is_finalized);
    return !is_finalized;
}

ipu_status *ipu_mpi_open(ipu_instance *out_self) {
    if (opener && opener != getpid())
        return ipu_error(IPU_INVALID, "a forked process cannot reach the other instances");
    pthread_mutex_lock(&lock);
    ipu_status *status = opener ? NULL : start();
    pthread_mutex_unlock(&lock);
    *out_self = self;
    return status || ipu_mpi_is_open()
               ? status
               : ipu_error(IPU_UNAVAILABLE, "this instance is no longer connected to the others");
}

/* MPI's own waits spin, which would take cores from the instances that are being waited for. */
static int wait_for(handle *requests, int count) {
    for (int64_t polls = 0;; polls++) {
        int is_done = 0;
        int error = mpi.testall(count, requests, &is_done, NULL);
        if (error || is_done)
            return error;
        if (polls < EAGER_POLLS)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = ipu_min64(1000 * (polls - EAGER_POLLS), LONGEST_NAP_NS)},
                      NULL);
    }
}

static int move(const ipu_message *messages, size_t count, handle *requests) {
    int posted = 0;
    for (const ipu_message *m = messages; m < messages + count; m++) {
        for (size_t done = 0; done < m->size_bytes; done += PART_BYTES) {
            int bytes = (int)ipu_min64((int64_t)(m->size_bytes - done), PART_BYTES);
            int error = (m->is_outgoing ? mpi.isend : mpi.irecv)((char *)m->data + done, bytes, mpi.byte,
                                                                 m->peer, 0, comm, &requests[posted++]);
            if (error)
                return error;
        }
    }
    return wait_for(requests, posted);
}

ipu_status *ipu_mpi_trade(const ipu_message *messages, size_t count) {
    size_t parts = 1;
    for (size_t i = 0; i < count; i++)
        parts += messages[i].size_bytes / PART_BYTES + 1;
    handle *requests = calloc(parts, sizeof *requests);
    if (!requests) {
        ipu_mpi_abandon();
        return ipu_no_memory();
    }
    pthread_mutex_lock(&lock);
    int error = move(messages, count, requests);
    pthread_mutex_unlock(&lock);
    free(requests);
    if (!error)
        return NULL;
    ipu_mpi_abandon();
    return ipu_error(IPU_IO, "the connection to the other instances failed, with MPI error %d", error);
}

void ipu_mpi_abandon(void) {
    is_closed = true;
}

void ipu_mpi_close(void) {
    if (ipu_mpi_is_open() && has_initialised)
        mpi.finalize();
    is_closed = true;
}
