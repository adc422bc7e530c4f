/* Finding the Python that ipusim is installed in. */
#ifndef IPU_TOOLS_PYTHON_H
#define IPU_TOOLS_PYTHON_H

#include "tools/messages.h"

enum {
    PATH_BYTES = 4096
};

typedef struct path {
    char chars[PATH_BYTES];
} path;

/* The one that IPUSIM_PYTHON names, or else the first with the package ipusim: beside `command`, which is how
 * this program was started, then on PATH. */
exit_code python_find(const char *command, path *out_python);

#endif
