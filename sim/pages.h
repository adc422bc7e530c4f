/* Large blocks of zeros, which cost the host nothing until they are touched. */
#ifndef IPU_SIM_PAGES_H
#define IPU_SIM_PAGES_H

#include <stdbool.h>
#include <stddef.h>

enum {
    IPU_PAGES_ALIGN_BYTES = 64
};

typedef struct ipu_pages {
    char *bytes;
    size_t size_bytes;
} ipu_pages;

/* False on failure. Only a block that will mostly be touched should be called dense: it gets huge pages. */
bool ipu_pages_map(ipu_pages *pages, size_t size_bytes, bool is_dense);
/* Makes it zeros again, at the same address, and gives the host back what it can. */
void ipu_pages_clear(const ipu_pages *pages);
void ipu_pages_unmap(ipu_pages *pages); /* accepts zeros */

#endif
