/* Putting text and data into HTML. */
#include "engine/profile/views.h"
#include "engine/profile/wording.h"

#include <string.h>

void ipu_append_html_text(ipu_text *text, const char *words) {
    ipu_arena scratch = {0};
    for (const char *c = ipu_as_printable(&scratch, words); *c; c++) {
        if (strchr("<>&\"'", *c))
            ipu_text_append(text, "&#%d;", *c);
        else
            ipu_text_append(text, "%c", *c);
    }
    text->failed |= scratch.failed;
    ipu_arena_release(&scratch);
}

/* In JSON a '<' can only be in a string, where its escape means the same. */
static int append_chunk(const char *chars, size_t length, void *text) {
    for (const char *bracket; (bracket = memchr(chars, '<', length)); chars = bracket + 1) {
        ipu_text_append(text, "%.*s\\u003c", (int)(bracket - chars), chars);
        length -= (size_t)(bracket + 1 - chars);
    }
    ipu_text_append(text, "%.*s", (int)length, chars);
    return 0;
}

void ipu_append_json(ipu_text *text, const json_t *value) {
    if (json_dump_callback(value ? value : json_null(), append_chunk, text, JSON_COMPACT | JSON_ENCODE_ANY) !=
        0)
        text->failed = true;
}
