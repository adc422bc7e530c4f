/* Hash tables whose keys are names. */
#ifndef IPU_ENGINE_ONNX_NAMES_H
#define IPU_ENGINE_ONNX_NAMES_H

#include "base/map.h"

#include <string.h>

static inline void *ipu_names_find(const ipu_map *names, const char *name) {
    return ipu_map_get(names, name, strlen(name));
}

static inline bool ipu_names_put(ipu_arena *arena, ipu_map *names, const char *name, const void *item) {
    return ipu_map_put(arena, names, name, strlen(name), (void *)item);
}

#endif
