/* Cancelled work unwinds as if memory had run out, which every step already copes with: arenas stop growing,
 * and ipu_no_memory() gives the real cause. */
#ifndef IPU_BASE_CANCEL_H
#define IPU_BASE_CANCEL_H

#include <ipusim/cancel.h>

/* Asks the user, if it is time to. Only a long loop that allocates nothing need call it. */
bool ipu_should_cancel(void);
bool ipu_was_cancelled(void); /* without asking */

#endif
