/* Memory with one owner and one lifetime, and arrays that grow inside it. */
#ifndef IPU_BASE_ARENA_H
#define IPU_BASE_ARENA_H

#include "base/status.h"

#include <stdbool.h>

/* Start from {0}. `failed` stays set once an allocation has failed, so a run of them is checked once. */
typedef struct ipu_arena {
    struct ipu_arena_chunk *chunks;
    char *next;
    size_t free_bytes;
    bool failed;
} ipu_arena;

/* Zeroed and aligned for any type. NULL only on failure, even for a count of 0. */
void *ipu_arena_alloc(ipu_arena *arena, size_t count, size_t item_bytes);
void *ipu_arena_copy(ipu_arena *arena, const void *items, size_t count, size_t item_bytes);
const char *ipu_arena_string(ipu_arena *arena, const char *string); /* NULL stays NULL */
const char *ipu_arena_format(ipu_arena *arena, const char *format, ...) IPU_PRINTF(2, 3);
void ipu_arena_release(ipu_arena *arena);

#define IPU_NEW(arena, type, count) ((type *)ipu_arena_alloc(arena, (size_t)(count), sizeof(type)))

#define IPU_VECTOR(type)                                                                                     \
    struct {                                                                                                 \
        type *items;                                                                                         \
        size_t count, capacity;                                                                              \
    }

/* Appends the last argument; false if memory ran out. Pointers into the vector do not survive it. */
#define IPU_PUSH(arena, vector, ...)                                                                         \
    (ipu_arena_grow(arena, (void *)&(vector).items, (vector).count, &(vector).capacity,                      \
                    sizeof(__typeof__(*(vector).items))) &&                                                  \
     ((vector).items[(vector).count] = (__VA_ARGS__), ++(vector).count))

bool ipu_arena_grow(ipu_arena *arena, void *items_address, size_t count, size_t *capacity, size_t item_bytes);

#endif
