/* Summing up what an array of floats holds. */
#ifndef IPU_SIM_KERNELS_SURVEY_H
#define IPU_SIM_KERNELS_SURVEY_H

#include "base/dtype.h"

enum {
    IPU_SURVEY_LANES = 16
};

/* Running figures, one for each lane of a vector, so that short rows cost no reduction. */
typedef struct ipu_survey_lanes {
    float lowest[IPU_SURVEY_LANES], highest[IPU_SURVEY_LANES]; /* of the finite elements */
    int32_t nans[IPU_SURVEY_LANES], infinities[IPU_SURVEY_LANES];
    int32_t zeros[IPU_SURVEY_LANES], subnormals[IPU_SURVEY_LANES];
} ipu_survey_lanes;

typedef void ipu_survey_loop(ipu_survey_lanes *lanes, const void *source, int64_t total);

ipu_survey_loop *ipu_survey_loop_for(ipu_dtype dtype); /* NULL unless it is a float or a float8 */

#endif
