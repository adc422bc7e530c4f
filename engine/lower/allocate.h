/* The tile allocator. */
#ifndef IPU_ENGINE_LOWER_ALLOCATE_H
#define IPU_ENGINE_LOWER_ALLOCATE_H

#include "engine/lower/executable.h"

/* Gives every slot an offset on its tile, so that buffers never live together share addresses, and fills in
 * executable->memory. `frames` is as for ipu_find_liveness. An estimate need not keep the offsets. */
ipu_status *ipu_allocate(ipu_executable *executable, size_t frame_count, ipu_sequence *const *frames,
                         bool keeps_offsets);

#endif
