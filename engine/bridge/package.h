/* A program in the terms of the vendor's SDK. docs/bridge.md describes its JSON. */
#ifndef IPU_ENGINE_BRIDGE_PACKAGE_H
#define IPU_ENGINE_BRIDGE_PACKAGE_H

#include "engine/bridge/bytes.h"
#include "engine/lower/executable.h"

#include <jansson.h>

typedef enum ipu_vendor_api {
    IPU_POPART = 1 << 0, /* as annotated ONNX */
    IPU_POPXL = 1 << 1   /* replayed op by op */
} ipu_vendor_api;

typedef struct ipu_package_state {
    const char *name;
    bool is_written;
} ipu_package_state;

typedef struct ipu_package {
    ipu_arena arena;
    ipu_vendor_api api;
    bool needs_popxl;  /* that is why it was refused */
    int ipus, stages;  /* of one replica */
    json_t *settings;  /* what to attach to, and PopART's options */
    json_t *streams;   /* in the module's order */
    json_t *graphs;    /* the main one is first */
    json_t *buffers;   /* the remote ones that the program uses */
    ipu_bytes payload; /* the ONNX file, or else the constants */
    bool *uses_stream;
    IPU_VECTOR(ipu_package_state) states; /* those that the program uses; the JSON refers to them by index */
} ipu_package;

/* `estimate` is the module compiled with the same options: its split is kept. An error names what cannot go
 * over. Release *out_package even after one. */
ipu_status *ipu_package_make(const ipu_module *module, const ipu_compile_options *options,
                             const ipu_executable *estimate, ipu_vendor_api api, ipu_package *out_package);
void ipu_package_release(ipu_package *package);

/* Writes a tensor's elements. Contents that are NULL or hold nothing are zeros. */
void ipu_contents_write(const ipu_contents *contents, const ipu_type *type, void *out_data);

/* The steps of ipu_package_make. */

/* prepare.c. A placed copy with only the ops that can be translated, or refused. Destroy it even after an
 * error. */
ipu_status *ipu_prepare_for_vendor(const ipu_module *module, const ipu_compile_options *options,
                                   const ipu_executable *estimate, ipu_vendor_api api,
                                   ipu_module **out_prepared);
/* translate.c. Fills in all but the settings. */
ipu_status *ipu_translate(const ipu_module *prepared, const ipu_compile_options *options,
                          ipu_package *package);
/* onnx_writer.c. Replaces the constants in the payload by the whole ONNX file. */
ipu_status *ipu_package_write_onnx(ipu_package *package);

#endif
