#include "engine/lower/heap.h"

#include <string.h>

static void remove_hole(ipu_heap *heap, size_t i) {
    if (i < --heap->hole_count)
        memmove(&heap->holes[i], &heap->holes[i + 1], (heap->hole_count - i) * sizeof *heap->holes);
}

int64_t ipu_heap_take(ipu_heap *heap, int64_t size_bytes) {
    ipu_hole *best = NULL;
    for (ipu_hole *hole = heap->holes; hole < heap->holes + heap->hole_count; hole++)
        if (hole->end - hole->start >= size_bytes &&
            (!best || hole->end - hole->start < best->end - best->start))
            best = hole;
    int64_t *next = best ? &best->start : &heap->top;
    int64_t offset_bytes = *next;
    *next += size_bytes;
    if (best && best->start == best->end)
        remove_hole(heap, (size_t)(best - heap->holes));
    return offset_bytes;
}

int64_t ipu_heap_take_above(ipu_heap *heap, int64_t size_bytes, int64_t floor_bytes) {
    for (size_t i = 0; i < heap->hole_count; i++) {
        ipu_hole *hole = &heap->holes[i];
        int64_t offset_bytes = hole->end - size_bytes;
        if (offset_bytes < hole->start || offset_bytes < floor_bytes)
            continue;
        hole->end = offset_bytes;
        if (hole->start == hole->end)
            remove_hole(heap, i);
        return offset_bytes;
    }
    if (heap->top < floor_bytes) {
        heap->holes[heap->hole_count++] = (ipu_hole){heap->top, floor_bytes};
        heap->top = floor_bytes;
    }
    heap->top += size_bytes;
    return heap->top - size_bytes;
}

void ipu_heap_give_back(ipu_heap *heap, int64_t offset_bytes, int64_t size_bytes) {
    ipu_hole freed = {offset_bytes, offset_bytes + size_bytes};
    size_t i = 0;
    while (i < heap->hole_count && heap->holes[i].end < freed.start)
        i++;
    while (i < heap->hole_count && heap->holes[i].start <= freed.end) {
        if (heap->holes[i].end == freed.start)
            freed.start = heap->holes[i].start;
        else
            freed.end = heap->holes[i].end;
        remove_hole(heap, i);
    }
    if (freed.end == heap->top) {
        heap->top = freed.start;
        return;
    }
    memmove(&heap->holes[i + 1], &heap->holes[i], (heap->hole_count++ - i) * sizeof *heap->holes);
    heap->holes[i] = freed;
}
