/* A hash table from byte strings to pointers, inside an arena. Start from {0}. */
#ifndef IPU_BASE_MAP_H
#define IPU_BASE_MAP_H

#include "base/arena.h"

typedef struct ipu_map {
    struct ipu_map_entry *entries;
    size_t count, capacity;
} ipu_map;

void *ipu_map_get(const ipu_map *map, const void *key, size_t key_bytes); /* NULL if absent */
/* Copies the key, and replaces any earlier value. False if memory ran out. */
bool ipu_map_put(ipu_arena *arena, ipu_map *map, const void *key, size_t key_bytes, void *value);

#endif
