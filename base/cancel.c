#include "base/cancel.h"

#include "base/monotonic.h"

enum {
    PERIOD_NS = 100000000
};

typedef struct question {
    ipu_go_on_fn go_on;
    void *context;
    int64_t due_ns;
    bool was_refused;
} question;

static _Thread_local question current;

void ipu_cancel_unless(ipu_go_on_fn go_on, void *context) {
    current = (question){go_on, context, 0, false};
}

bool ipu_should_cancel(void) {
    if (!current.go_on || current.was_refused || ipu_now_ns() < current.due_ns)
        return current.was_refused;
    question asked = current;
    current.go_on = NULL; /* it may use the library itself */
    asked.was_refused = !asked.go_on(asked.context);
    asked.due_ns = ipu_now_ns() + PERIOD_NS;
    current = asked;
    return current.was_refused;
}

bool ipu_was_cancelled(void) {
    return current.was_refused;
}
