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
    int64_t first_tile, slot_count; /* on consecutive tiles, which wrap round within their set */
    int64_t set_start, set_tiles;   /* the compute tiles come first, then any I/O tiles */
    int64_t slot_bytes;             /* a multiple of IPU_WORD_BYTES */
    bool always_live;               /* it keeps its contents from run to run */
    /* Otherwise, the routine whose memory it shares. */
    const struct ipu_sequence *frame;
    /* Where each slot starts in its tile's arena. An allocator fills this in; an estimate leaves it NULL. */
    uint32_t *offset_words;
} ipu_buffer;

static inline int64_t ipu_buffer_tile(const ipu_buffer *buffer, int64_t slot) {
    int64_t tile = buffer->first_tile + slot;
    return tile < buffer->set_start + buffer->set_tiles ? tile : tile - buffer->set_tiles;
}

/* -1 if the buffer has no slot there. */
static inline int64_t ipu_buffer_slot_on(const ipu_buffer *buffer, int64_t tile) {
    if (tile < buffer->set_start || tile >= buffer->set_start + buffer->set_tiles)
        return -1;
    int64_t slot = tile - buffer->first_tile + (tile < buffer->first_tile ? buffer->set_tiles : 0);
    return slot < buffer->slot_count ? slot : -1;
}

static inline bool ipu_buffer_is_on_io_tiles(const ipu_buffer *buffer) {
    return buffer && buffer->set_start > 0;
}

typedef struct ipu_tensor {
    ipu_buffer *buffer; /* NULL for memory off the chip, which is one slot */
    ipu_dtype dtype;
    ipu_layout layout;
} ipu_tensor;

#endif
