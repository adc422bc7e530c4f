/* Limits that a user sets on what a program may cost. */
#ifndef IPU_ENGINE_PROFILE_BUDGET_H
#define IPU_ENGINE_PROFILE_BUDGET_H

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>

/* As a budget, 0 is no limit. */
typedef struct ipu_spending {
    int64_t cycles, tile_bytes;
} ipu_spending;

ipu_status *ipu_check_spending(ipu_spending spent, bool is_modelled, ipu_spending budget);
ipu_status *ipu_check_saved_spending(const char *path, ipu_spending budget);

#endif
