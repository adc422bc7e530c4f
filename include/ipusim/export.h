/* A model as the vendor's PopART takes it, to be deployed without ipusim. docs/bridge.md describes it. */
#ifndef IPUSIM_EXPORT_H
#define IPUSIM_EXPORT_H

#include <ipusim/session.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ipu_export ipu_export;

/* For a module from ipu_onnx_import, split as these options would split it. NULL options are the defaults. An
 * error names what PopART cannot take. The caller owns *out_export, which is NULL on failure. */
IPU_API ipu_status *ipu_export_create(const ipu_module *module, const ipu_options *options,
                                      ipu_export **out_export);
IPU_API void ipu_export_destroy(ipu_export *exported); /* accepts NULL */

/* The annotated ONNX file, and its session's options. Both are valid until destroy. */
IPU_API const void *ipu_export_model(const ipu_export *exported, size_t *out_size_bytes);
IPU_API const char *ipu_export_options_json(const ipu_export *exported);

#ifdef __cplusplus
}
#endif
#endif
