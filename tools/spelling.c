#include "tools/spelling.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

enum {
    MAX_LENGTH = 64
};

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

static bool alike(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, changes and swaps of neighbours. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
    size_t edits[MAX_LENGTH + 1][MAX_LENGTH + 1] = {{0}};
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            size_t best = i + j;
            if (i > 0 && j > 0)
                best = least(least(edits[i - 1][j], edits[i][j - 1]) + 1,
                             edits[i - 1][j - 1] + !alike(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && alike(a[i - 1], b[j - 2]) && alike(a[i - 2], b[j - 1]))
                best = least(best, edits[i - 2][j - 2] + 1);
            edits[i][j] = best;
        }
    }
    return edits[a_length][b_length];
}

void guess_offer(guess *g, const char *word) {
    size_t length = strlen(word);
    if (g->typed_length > MAX_LENGTH || length > MAX_LENGTH)
        return;
    size_t distance = edit_distance(g->typed, g->typed_length, word, length);
    bool is_start = g->typed_length >= 2 && strncmp(g->typed, word, g->typed_length) == 0;
    if ((is_start || distance <= (length + 1) / 3) && (!g->nearest || distance < g->distance)) {
        g->nearest = word;
        g->distance = distance;
    }
}
