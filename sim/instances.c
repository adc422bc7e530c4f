#include "sim/instances.h"

#include "base/arena.h"

#include <ipusim/instances.h>
#include <stdio.h>
#include <string.h>

typedef struct greeting {
    char purpose[120];
    uint64_t key;
} greeting;

static const char leaving[] = "exiting";

/* With a negative `root`, each instance has a row to send. Otherwise there is one row, which the root sends.
 */
static ipu_status *trade_rows(ipu_instance self, int root, char *rows, size_t row_bytes) {
    ipu_arena scratch = {0};
    ipu_message *messages = IPU_NEW(&scratch, ipu_message, 2 * self.count);
    if (!messages) {
        ipu_mpi_abandon();
        return ipu_no_memory();
    }
    const size_t stride = root < 0 ? row_bytes : 0;
    size_t count = 0;
    for (int peer = 0; peer < self.count; peer++) {
        if (peer != self.index && (root < 0 || root == peer))
            messages[count++] = (ipu_message){peer, false, rows + (size_t)peer * stride, row_bytes};
        if (peer != self.index && (root < 0 || root == self.index))
            messages[count++] = (ipu_message){peer, true, rows + (size_t)self.index * stride, row_bytes};
    }
    ipu_status *status = ipu_mpi_trade(messages, count);
    ipu_arena_release(&scratch);
    return status;
}

ipu_status *ipu_instances_pool(ipu_instance self, void *rows, size_t row_bytes) {
    return trade_rows(self, -1, rows, row_bytes);
}

ipu_status *ipu_instances_spread(ipu_instance self, int root, void *data, size_t size_bytes) {
    return size_bytes ? trade_rows(self, root, data, size_bytes) : NULL;
}

static ipu_status *compare(const greeting *all, int count) {
    for (int i = 1; i < count; i++)
        if (strcmp(all[i].purpose, all[0].purpose) != 0)
            return ipu_error(IPU_DEADLOCK,
                             "the instances are out of step: instance 0 is %s, but instance %d is %s. "
                             "All of them must take part",
                             all[0].purpose, i, all[i].purpose);
    for (int i = 1; i < count; i++)
        if (all[i].key != all[0].key)
            return ipu_error(IPU_DEADLOCK,
                             "instances 0 and %d are both %s, but not the same one: its shapes or settings "
                             "differ",
                             i, all[0].purpose);
    return NULL;
}

static ipu_status *greet(ipu_instance self, const char *purpose, uint64_t key) {
    ipu_arena scratch = {0};
    greeting *all = IPU_NEW(&scratch, greeting, self.count);
    if (!all) {
        ipu_mpi_abandon();
        return ipu_no_memory();
    }
    snprintf(all[self.index].purpose, sizeof all->purpose, "%s", purpose);
    all[self.index].key = key;
    ipu_status *status = ipu_instances_pool(self, all, sizeof *all);
    if (!status)
        status = compare(all, self.count);
    ipu_arena_release(&scratch);
    return status;
}

static ipu_status *find_self(ipu_instance *out_self) {
    *out_self = (ipu_instance){0, 1};
    return ipu_mpi_was_launched() ? ipu_mpi_open(out_self) : NULL;
}

ipu_status *ipu_instances_meet(ipu_instance self, const char *purpose, uint64_t key) {
    ipu_instance actual;
    IPU_TRY(find_self(&actual));
    if (actual.count == 1)
        return ipu_error(IPU_INVALID,
                         "the program is for %d instances, but this process was started alone: "
                         "use `poprun --num-instances %d`",
                         self.count, self.count);
    if (actual.index != self.index || actual.count != self.count)
        return ipu_error(IPU_INVALID, "the program is for instance %d of %d, but this process is %d of %d",
                         self.index, self.count, actual.index, actual.count);
    return greet(self, purpose, key);
}

ipu_status *ipu_instances_join(void) {
    ipu_instance self;
    return find_self(&self);
}

ipu_status *ipu_instances_synchronize(void) {
    ipu_instance self;
    IPU_TRY(find_self(&self));
    return self.count > 1 ? greet(self, "synchronizing", 0) : NULL;
}

ipu_status *ipu_instances_broadcast(int root, void *data, size_t size_bytes) {
    ipu_instance self;
    IPU_TRY(find_self(&self));
    if (root < 0 || root >= self.count)
        return ipu_error(IPU_INVALID, "cannot broadcast from instance %d: the instances are 0 to %d", root,
                         self.count - 1);
    if (!data && size_bytes)
        return ipu_error(IPU_INVALID, "the array to broadcast is NULL");
    if (self.count == 1)
        return NULL;
    IPU_TRY(greet(self, "broadcasting an array", ipu_key_with(ipu_key_with(1, root), (int64_t)size_bytes)));
    return ipu_instances_spread(self, root, data, size_bytes);
}

/* It attends every meeting until all have come to leave, so that whoever still needs this instance is told.
 */
void ipu_instances_leave(void) {
    while (ipu_mpi_is_open()) {
        ipu_instance self;
        ipu_status *status = ipu_mpi_open(&self);
        if (!status)
            status = greet(self, leaving, 0);
        if (!status)
            ipu_mpi_close();
        ipu_status_free(status);
    }
}
