/* The vendor's Poplar SDK, through which real IPUs are reached. */
#ifndef IPUSIM_SDK_H
#define IPUSIM_SDK_H

#include <ipusim/status.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ipu_sdk ipu_sdk;

/* From IPUSIM_SDK or an enabled environment, and IPUSIM_SDK_PYTHON. Nothing is run. The error says what is
 * missing. The caller owns *out_sdk, which is NULL on failure. */
IPU_API ipu_status *ipu_sdk_find(ipu_sdk **out_sdk);
IPU_API void ipu_sdk_destroy(ipu_sdk *sdk); /* accepts NULL */

/* These are valid until destroy. */
IPU_API const char *ipu_sdk_folder(const ipu_sdk *sdk);
IPU_API const char *ipu_sdk_interpreter(const ipu_sdk *sdk);
/* The words, up to a NULL, of a command that enables the SDK, takes ipusim's packages out of PYTHONPATH, and
 * becomes the interpreter. The first is an absolute path. Further words go to the interpreter. */
IPU_API const char *const *ipu_sdk_python(const ipu_sdk *sdk);

#ifdef __cplusplus
}
#endif
#endif
