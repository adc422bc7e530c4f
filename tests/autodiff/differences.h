/* Comparing a graph's gradient with finite differences of the graph. */
#ifndef IPU_TESTS_AUTODIFF_DIFFERENCES_H
#define IPU_TESTS_AUTODIFF_DIFFERENCES_H

#include "engine/ops/backward.h"
#include "tests/engine/harness.h"

#include <ipusim/gradient.h>

typedef struct range {
    float low, high;
} range;

/* A graph for `ipu_differentiate`, in a new editable module. */
ipu_graph *new_graph(void);
/* A float32 parameter. */
ipu_value *parameter(ipu_graph *g, int rank, const int64_t *dims);
/* Of all its float32 results, with respect to all its parameters. */
ipu_gradient *differentiate_all(ipu_graph *g, size_t known_count, ipu_gradient *const *known);

/* Runs both graphs on random arguments: in these ranges, or from -2 to 2 if that is NULL. Failures mention
 * `label`. Destroys the module. */
void check_against_differences(const ipu_gradient *gradient, const range *ranges, uint64_t seed,
                               const char *label);

static inline void check_graph(ipu_graph *g) {
    check_against_differences(differentiate_all(g, 0, NULL), NULL, 1, g->name);
}

#endif
