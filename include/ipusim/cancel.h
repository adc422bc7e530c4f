/* Cancelling long work that has no progress callback: importing, scheduling, compiling, estimating and
 * fitting. */
#ifndef IPUSIM_CANCEL_H
#define IPUSIM_CANCEL_H

#include <ipusim/status.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef bool (*ipu_go_on_fn)(void *context);

/* Until this thread calls it again, perhaps with NULL, the library asks `go_on` about ten times a second
 * while it works on this thread. From the first false, that work fails with IPU_CANCELLED. Destroy whatever
 * it was changing, such as a schedule or an ipu_onnx; const arguments stay usable. A run has a callback of
 * its own. */
IPU_API void ipu_cancel_unless(ipu_go_on_fn go_on, void *context);

#ifdef __cplusplus
}
#endif
#endif
