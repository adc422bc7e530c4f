/* Finding the word that a misspelt one was meant to be. */
#ifndef IPU_TOOLS_SPELLING_H
#define IPU_TOOLS_SPELLING_H

#include <stddef.h>

/* Start from the first two fields, and offer each word in turn. */
typedef struct guess {
    const char *typed;
    size_t typed_length;
    const char *nearest; /* NULL while nothing is near enough */
    size_t distance;
} guess;

void guess_offer(guess *g, const char *word);

#endif
