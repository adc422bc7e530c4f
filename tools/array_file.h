/* Reading an array from a .npy file, a .npz archive or an ONNX tensor. */
#ifndef IPU_TOOLS_ARRAY_FILE_H
#define IPU_TOOLS_ARRAY_FILE_H

#include "tools/npy.h"

#include <ipusim/onnx.h>

/* `path` may be a pipe, or "FILE.npz:NAME" for one array of an archive. Without NAME, an archive gives its
 * only array, or else that named `input`. The rest is as for npy_decode. */
bool array_file_read(ipu_onnx *model, const char *path, const char *input, npy_header *out_header,
                     void **out_data, npy_fault *fault);

bool has_ending(const char *path, const char *ending); /* in any letter case */

#endif
