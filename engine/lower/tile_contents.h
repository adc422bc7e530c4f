/* What fills a tile, for the out-of-memory error. */
#ifndef IPU_ENGINE_LOWER_TILE_CONTENTS_H
#define IPU_ENGINE_LOWER_TILE_CONTENTS_H

#include "engine/lower/executable.h"

/* The buffer's name, and the user's line if that is known. NULL if memory ran out. */
const char *ipu_name_with_line(ipu_arena *arena, const ipu_executable *executable, const ipu_buffer *buffer);

/* Lines that add up to `arena_bytes`, from all the tensors that are live at the tile's peak. Those whose
 * names differ only in their numbers, as a model's layers do, share a line. The text belongs to `arena`. */
const char *ipu_describe_tile(ipu_arena *arena, size_t count, const ipu_memory_item *live,
                              int64_t arena_bytes);

#endif
