#include "sim/pages.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    SMALL_BYTES = 64 * 1024, /* below this, clearing a block of the heap is quicker than mapping one */
    HUGE_BYTES = 4 * 1024 * 1024
};

static void advise(const ipu_pages *pages, bool is_dense) {
#ifdef MADV_HUGEPAGE
    if (pages->size_bytes >= HUGE_BYTES)
        (void)madvise(pages->bytes, pages->size_bytes, is_dense ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
#else
    (void)pages;
    (void)is_dense;
#endif
}

bool ipu_pages_map(ipu_pages *pages, size_t size_bytes, bool is_dense) {
    *pages = (ipu_pages){NULL, size_bytes};
    if (size_bytes < SMALL_BYTES) {
        size_t padded_bytes = (size_bytes / IPU_PAGES_ALIGN_BYTES + 1) * IPU_PAGES_ALIGN_BYTES;
        pages->bytes = aligned_alloc(IPU_PAGES_ALIGN_BYTES, padded_bytes);
        if (pages->bytes)
            memset(pages->bytes, 0, padded_bytes);
        return pages->bytes != NULL;
    }
    int flags = MAP_PRIVATE | MAP_ANON;
#ifdef MAP_NORESERVE
    flags |= is_dense ? 0 : MAP_NORESERVE;
#endif
    void *bytes = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (bytes == MAP_FAILED)
        return false;
    pages->bytes = bytes;
    advise(pages, is_dense);
    return true;
}

void ipu_pages_clear(const ipu_pages *pages) {
#ifdef __linux__ /* elsewhere, this advice does not promise zeros */
    if (pages->size_bytes >= SMALL_BYTES && madvise(pages->bytes, pages->size_bytes, MADV_DONTNEED) == 0)
        return;
#endif
    memset(pages->bytes, 0, pages->size_bytes);
}

void ipu_pages_unmap(ipu_pages *pages) {
    if (pages->size_bytes < SMALL_BYTES)
        free(pages->bytes);
    else if (pages->bytes)
        (void)munmap(pages->bytes, pages->size_bytes);
    *pages = (ipu_pages){0};
}
