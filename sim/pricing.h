/* The parts of ipu_program_finish. */
#ifndef IPU_SIM_PRICING_H
#define IPU_SIM_PRICING_H

#include "sim/program.h"

/* What each tile of one IPU moves in the step being priced. All zeros between steps. */
typedef struct ipu_tally {
    ipu_program *program;
    ipu_traffic *sent, *received;
} ipu_tally;

/* Adds the exchange code for the tallied traffic to `ipu`, clears the tally, and returns the cycles that the
 * busiest tile needs. */
int64_t ipu_tally_settle(ipu_tally *tally, int ipu);

ipu_status *ipu_price_transfers(ipu_tally *tally, ipu_step *step);

/* At [a * ipus + b], whether IPUs a and b can be in collectives at once. NULL if memory ran out. */
const bool *ipu_find_rivals(const ipu_program *program, ipu_arena *scratch);
/* Each IPU that `is_rival` is taken to load the links as this one does. */
ipu_status *ipu_price_collective(ipu_tally *tally, ipu_step *step, const bool *is_rival);
/* The same, with the gateways between link domains. */
ipu_status *ipu_price_collective_over_domains(ipu_tally *tally, ipu_step *step, const bool *is_rival);

/* Counts the streams' items, and checks that the remote buffers fit. */
ipu_status *ipu_finish_channels(ipu_program *program, ipu_arena *scratch);

/* sync_groups.c */
bool ipu_transfers_stop_same_ipus(const ipu_program *program, const ipu_transfer *a, const ipu_transfer *b);
ipu_status *ipu_finish_sync_groups(ipu_program *program, ipu_arena *scratch);

#endif
