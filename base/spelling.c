/* Finding the word that a misspelt one was meant to be. */
#include "base/text.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_LENGTH = 127
};

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

static bool alike(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, changes and swaps of neighbours. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
    uint8_t edits[MAX_LENGTH + 1][MAX_LENGTH + 1] = {{0}};
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            size_t best = i + j;
            if (i > 0 && j > 0)
                best = least(least(edits[i - 1][j], edits[i][j - 1]) + 1,
                             edits[i - 1][j - 1] + !alike(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && alike(a[i - 1], b[j - 2]) && alike(a[i - 2], b[j - 1]))
                best = least(best, edits[i - 2][j - 2] + 1);
            edits[i][j] = (uint8_t)best;
        }
    }
    return edits[a_length][b_length];
}

/* SIZE_MAX if it is too far to have been meant. */
static size_t distance_to(const char *typed, size_t typed_length, const char *word) {
    size_t length = word ? strlen(word) : SIZE_MAX;
    if (!typed || typed_length > MAX_LENGTH || length > MAX_LENGTH)
        return SIZE_MAX;
    size_t distance = edit_distance(typed, typed_length, word, length);
    bool is_start = typed_length >= 2 && strncmp(typed, word, typed_length) == 0;
    /* Only letters are missing, as in "outlining" for "enableOutlining". */
    bool is_abridged =
        distance + typed_length == length && typed_length >= 4 && 5 * typed_length >= 2 * length;
    return is_start || is_abridged || distance <= (length + 1) / 3 ? distance : SIZE_MAX;
}

const char *ipu_nearer_word(const char *typed, size_t typed_length, const char *nearest, const char *word) {
    return distance_to(typed, typed_length, word) < distance_to(typed, typed_length, nearest) ? word
                                                                                              : nearest;
}

ipu_label ipu_suggestion_label(const char *nearest) {
    ipu_label label = {""};
    if (nearest)
        (void)snprintf(label.chars, sizeof label.chars, " (did you mean '%s'?)", nearest);
    return label;
}
