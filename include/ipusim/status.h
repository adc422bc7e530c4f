/* Errors. A function that can fail returns NULL on success, or a status that the caller owns. */
#ifndef IPUSIM_STATUS_H
#define IPUSIM_STATUS_H

#include <stdbool.h>
#include <stddef.h>

#define IPU_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ipu_status ipu_status;

typedef enum ipu_code {
    IPU_OK = 0,
    IPU_INVALID = 1,      /* the caller's argument, file or program is wrong */
    IPU_UNSUPPORTED = 2,  /* valid, but beyond what ipusim does */
    IPU_DOES_NOT_FIT = 3, /* the program needs more tile memory than the target has */
    IPU_HOST_MEMORY = 4,  /* this computer ran out of memory or threads */
    IPU_IO = 5,           /* a file could not be read or written */
    IPU_DEADLOCK = 6,     /* the IPUs wait for each other */
    IPU_CANCELLED = 7,    /* a progress callback asked to stop */
    IPU_UNAVAILABLE = 8,  /* the device cannot be used on this computer */
    IPU_INTERNAL = 9,     /* a bug in ipusim */
    IPU_OVER_BUDGET = 10  /* the program costs more than an option allows */
} ipu_code;

IPU_API ipu_code ipu_status_code(const ipu_status *status);       /* IPU_OK for NULL */
IPU_API const char *ipu_status_message(const ipu_status *status); /* valid until freed */
IPU_API void ipu_status_free(ipu_status *status);                 /* accepts NULL */

/* For an error about a misspelt name: `word` if it is near what was typed, and nearer than `nearest`; or else
 * `nearest`. Start from NULL, and offer each valid word in turn. */
IPU_API const char *ipu_nearer_word(const char *typed, size_t typed_length, const char *nearest,
                                    const char *word);

/* Called on the running caller's thread about ten times a second. Returning false cancels the run. */
typedef bool (*ipu_progress_fn)(void *context, double fraction_done);

IPU_API const char *ipu_version(void);

#ifdef __cplusplus
}
#endif
#endif
