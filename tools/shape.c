#include "tools/shape.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

bool shape_take_extent(shape *s, const char **cursor) {
    if (!isdigit((unsigned char)**cursor) || s->rank == SHAPE_MAX_RANK)
        return false;
    char *end;
    errno = 0;
    s->dims[s->rank++] = strtoll(*cursor, &end, 10);
    *cursor = end;
    return errno == 0;
}

exit_code shape_parse(const char *text, shape *out_shape) {
    out_shape->rank = 0;
    if (!*text)
        return EXIT_OK;
    for (const char *cursor = text; shape_take_extent(out_shape, &cursor); cursor++) {
        if (!*cursor)
            return EXIT_OK;
        if (!strchr("xX,", *cursor))
            break;
    }
    return FAIL(EXIT_USAGE, "--shape: expected extents such as 1x128, but got '%s'", text);
}
