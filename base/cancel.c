#include "base/cancel.h"

#include <stdint.h>
#include <time.h>

enum {
    PERIOD_MS = 100
};

typedef struct question {
    ipu_go_on_fn go_on;
    void *context;
    int64_t due_ms;
    bool was_refused;
} question;

static _Thread_local question current;

static int64_t now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void ipu_cancel_unless(ipu_go_on_fn go_on, void *context) {
    current = (question){go_on, context, 0, false};
}

bool ipu_should_cancel(void) {
    if (!current.go_on || current.was_refused || now_ms() < current.due_ms)
        return current.was_refused;
    question asked = current;
    current.go_on = NULL; /* it may use the library itself */
    asked.was_refused = !asked.go_on(asked.context);
    asked.due_ms = now_ms() + PERIOD_MS;
    current = asked;
    return current.was_refused;
}

bool ipu_was_cancelled(void) {
    return current.was_refused;
}
