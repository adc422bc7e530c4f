#include "base/map.h"

#include <stdint.h>
#include <string.h>

typedef struct ipu_map_entry {
    const void *key;
    size_t key_bytes;
    uint64_t hash;
    void *value;
} ipu_map_entry;

static uint64_t fnv1a(const void *key, size_t key_bytes) {
    uint64_t hash = 0xCBF29CE484222325U;
    for (size_t i = 0; i < key_bytes; i++)
        hash = (hash ^ ((const unsigned char *)key)[i]) * 0x100000001B3U;
    return hash ^ (hash >> 32);
}

/* The entry that has this key, or the free one where it belongs. */
static ipu_map_entry *find(const ipu_map *map, const void *key, size_t key_bytes, uint64_t hash) {
    for (size_t i = hash;; i++) {
        ipu_map_entry *entry = &map->entries[i & (map->capacity - 1)];
        if (!entry->key ||
            (entry->hash == hash && entry->key_bytes == key_bytes && memcmp(entry->key, key, key_bytes) == 0))
            return entry;
    }
}

static bool grow(ipu_arena *arena, ipu_map *map) {
    ipu_map grown = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 16};
    grown.entries = IPU_NEW(arena, ipu_map_entry, grown.capacity);
    if (!grown.entries)
        return false;
    for (size_t i = 0; i < map->capacity; i++) {
        const ipu_map_entry *entry = &map->entries[i];
        if (entry->key)
            *find(&grown, entry->key, entry->key_bytes, entry->hash) = *entry;
    }
    *map = grown;
    return true;
}

void *ipu_map_get(const ipu_map *map, const void *key, size_t key_bytes) {
    return map->capacity ? find(map, key, key_bytes, fnv1a(key, key_bytes))->value : NULL;
}

bool ipu_map_put(ipu_arena *arena, ipu_map *map, const void *key, size_t key_bytes, void *value) {
    if (2 * map->count >= map->capacity && !grow(arena, map))
        return false;
    uint64_t hash = fnv1a(key, key_bytes);
    ipu_map_entry *entry = find(map, key, key_bytes, hash);
    if (!entry->key) {
        *entry = (ipu_map_entry){ipu_arena_copy(arena, key, key_bytes, 1), key_bytes, hash, NULL};
        if (!entry->key)
            return false;
        map->count++;
    }
    entry->value = value;
    return true;
}
