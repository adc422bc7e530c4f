/* The chips that ipusim models. docs/targets.md lists their figures, and how a JSON file describes others. */
#ifndef IPUSIM_TARGET_H
#define IPUSIM_TARGET_H

#include <ipusim/status.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The built-in targets, by index. These return NULL past the last one. */
IPU_API const char *ipu_target_name(size_t index);
IPU_API const char *ipu_target_description(size_t index);

#ifdef __cplusplus
}
#endif
#endif
