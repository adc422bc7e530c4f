/* Making and passing on errors. */
#ifndef IPU_BASE_STATUS_H
#define IPU_BASE_STATUS_H

#include <ipusim/status.h>
#include <stdarg.h>
#include <stddef.h>

#define IPU_PRINTF(format_index, first_index) __attribute__((format(printf, format_index, first_index)))

/* These never return NULL: without memory for the message they return ipu_no_memory(). */
ipu_status *ipu_error(ipu_code code, const char *format, ...) IPU_PRINTF(2, 3)
    __attribute__((returns_nonnull));
ipu_status *ipu_error_v(ipu_code code, const char *format, va_list args) IPU_PRINTF(2, 0)
    __attribute__((returns_nonnull));
/* Static, so reporting it cannot fail. Freeing it does nothing. */
ipu_status *ipu_no_memory(void) __attribute__((returns_nonnull));

/* Consumes `status` and returns it as "context: message". NULL stays NULL. */
ipu_status *ipu_annotate(ipu_status *status, const char *format, ...) IPU_PRINTF(2, 3);
ipu_status *ipu_status_copy(const ipu_status *status);

#define IPU_TRY(call)                                                                                        \
    do {                                                                                                     \
        ipu_status *try_status = (call);                                                                     \
        if (try_status)                                                                                      \
            return try_status;                                                                               \
    } while (0)

#endif
