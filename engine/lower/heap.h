/* One tile's address space while the allocator walks through the program. */
#ifndef IPU_ENGINE_LOWER_HEAP_H
#define IPU_ENGINE_LOWER_HEAP_H

#include <stddef.h>
#include <stdint.h>

typedef struct ipu_hole {
    int64_t start, end;
} ipu_hole;

/* Everything from `top` up is free, and so are the holes, which are in address order. The caller provides
 * room for one hole for each block. */
typedef struct ipu_heap {
    int64_t top;
    ipu_hole *holes;
    size_t hole_count;
} ipu_heap;

int64_t ipu_heap_take(ipu_heap *heap, int64_t size_bytes); /* the tightest hole, or else the top */
/* At or above an address: the end of the first hole that will do, or else the top. */
int64_t ipu_heap_take_above(ipu_heap *heap, int64_t size_bytes, int64_t floor_bytes);
void ipu_heap_give_back(ipu_heap *heap, int64_t offset_bytes, int64_t size_bytes);

#endif
