/* Which flags and operands each command takes. */
#ifndef IPU_TOOLS_USAGE_H
#define IPU_TOOLS_USAGE_H

#include "tools/arguments.h"

exit_code check_usage(const arguments *args);

#endif
