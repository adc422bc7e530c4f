/* Tile memory: buffers, and tensors that lie in them. */
#ifndef IPU_SIM_BUFFER_H
#define IPU_SIM_BUFFER_H

#include "base/dtype.h"
#include "sim/layout.h"

/* Slots are sized and placed in these units. */
enum {
    IPU_WORD_BYTES = 8
};

typedef struct ipu_buffer {
    const char *name;
    size_t index; /* in the program's list */
    int ipu;
    int64_t first_tile, slot_count; /* slot s is on tile (first_tile + s) % tiles */
    int64_t slot_bytes;             /* a multiple of IPU_WORD_BYTES */
    bool always_live;               /* it keeps its contents from run to run */
    /* Otherwise, the routine whose memory it shares. */
    const struct ipu_sequence *frame;
    /* Where each slot starts in its tile's arena. An allocator fills this in; an estimate leaves it NULL. */
    uint32_t *offset_words;
} ipu_buffer;

typedef struct ipu_tensor {
    ipu_buffer *buffer; /* NULL for memory off the chip, which is one slot */
    ipu_dtype dtype;
    ipu_layout layout;
} ipu_tensor;

#endif
