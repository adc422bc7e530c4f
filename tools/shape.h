/* Shapes, and how they are typed on the command line. */
#ifndef IPU_TOOLS_SHAPE_H
#define IPU_TOOLS_SHAPE_H

#include "tools/messages.h"

#include <stdbool.h>

enum {
    SHAPE_MAX_RANK = 64 /* NumPy's limit; the library has its own */
};

typedef struct shape {
    int rank;
    int64_t dims[SHAPE_MAX_RANK];
} shape;

/* Reads the digits at *cursor as one more extent, and moves past them. False if there are none, or no room.
 */
bool shape_take_extent(shape *s, const char **cursor);
/* "1x128" or "1,128"; "" is a scalar. */
exit_code shape_parse(const char *text, shape *out_shape);

#endif
