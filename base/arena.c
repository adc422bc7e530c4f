#include "base/arena.h"

#include "base/cancel.h"
#include "base/host_memory.h"
#include "base/text.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    ALIGN_BYTES = 16,
    CHUNK_BYTES = 32 * 1024,
    CHECK_INTERVAL_BYTES = 64 * 1024 * 1024
};

typedef struct ipu_arena_chunk {
    struct ipu_arena_chunk *next;
    size_t size_bytes;
    _Alignas(ALIGN_BYTES) char bytes[];
} ipu_arena_chunk;

/* In all arenas. A system that overcommits would kill the process rather than fail an allocation. */
static atomic_size_t held_bytes;

static bool leaves_room(size_t old_bytes, size_t new_bytes) {
    const double most_share = 0.875;
    return old_bytes / CHECK_INTERVAL_BYTES == new_bytes / CHECK_INTERVAL_BYTES ||
           (double)new_bytes <= most_share * ipu_host_memory_bytes();
}

static char *add_chunk(ipu_arena *arena, size_t size_bytes) {
    size_t old_bytes = atomic_fetch_add(&held_bytes, size_bytes);
    bool may_grow = !ipu_should_cancel() && leaves_room(old_bytes, old_bytes + size_bytes);
    ipu_arena_chunk *chunk = may_grow ? calloc(1, sizeof *chunk + size_bytes) : NULL;
    if (!chunk) {
        held_bytes -= size_bytes;
        arena->failed = true;
        return NULL;
    }
    chunk->next = arena->chunks;
    chunk->size_bytes = size_bytes;
    arena->chunks = chunk;
    return chunk->bytes;
}

void *ipu_arena_alloc(ipu_arena *arena, size_t count, size_t item_bytes) {
    size_t size_bytes;
    if (__builtin_mul_overflow(count, item_bytes, &size_bytes) || size_bytes > SIZE_MAX / 4) {
        arena->failed = true;
        return NULL;
    }
    size_bytes = size_bytes ? (size_bytes + ALIGN_BYTES - 1) / ALIGN_BYTES * ALIGN_BYTES : ALIGN_BYTES;
    if (size_bytes > CHUNK_BYTES / 4)
        return add_chunk(arena, size_bytes);
    if (size_bytes > arena->free_bytes) {
        char *bytes = add_chunk(arena, CHUNK_BYTES);
        if (!bytes)
            return NULL;
        arena->next = bytes;
        arena->free_bytes = CHUNK_BYTES;
    }
    char *result = arena->next;
    arena->next += size_bytes;
    arena->free_bytes -= size_bytes;
    return result;
}

void *ipu_arena_copy(ipu_arena *arena, const void *items, size_t count, size_t item_bytes) {
    void *copy = ipu_arena_alloc(arena, count, item_bytes);
    if (copy && count)
        memcpy(copy, items, count * item_bytes);
    return copy;
}

const char *ipu_arena_string(ipu_arena *arena, const char *string) {
    return string ? ipu_arena_copy(arena, string, strlen(string) + 1, 1) : NULL;
}

const char *ipu_arena_format(ipu_arena *arena, const char *format, ...) {
    ipu_text text = {0};
    va_list args;
    va_start(args, format);
    ipu_text_append_v(&text, format, args);
    va_end(args);
    arena->failed |= text.failed;
    const char *result = ipu_arena_string(arena, text.chars);
    ipu_text_release(&text);
    return result;
}

bool ipu_arena_grow(ipu_arena *arena, void *items_address, size_t count, size_t *capacity,
                    size_t item_bytes) {
    if (count < *capacity)
        return true;
    size_t grown = count ? 2 * count : 4;
    void *items = ipu_arena_alloc(arena, grown, item_bytes);
    if (!items)
        return false;
    void *old;
    memcpy(&old, items_address, sizeof old);
    if (count)
        memcpy(items, old, count * item_bytes);
    memcpy(items_address, &items, sizeof items);
    *capacity = grown;
    return true;
}

void ipu_arena_release(ipu_arena *arena) {
    while (arena->chunks) {
        ipu_arena_chunk *next = arena->chunks->next;
        held_bytes -= arena->chunks->size_bytes;
        free(arena->chunks);
        arena->chunks = next;
    }
    *arena = (ipu_arena){0};
}
