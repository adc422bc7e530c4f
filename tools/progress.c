/* Loading and compiling have no callback, so a thread of its own draws the line. */
#include "tools/progress.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    TICK_MS = 25,
    QUIET_TICKS = 12,
    TICKS_PER_DRAWING = 4,
    BAR_CHARS = 20
};

static const char wipe[] = "\r\033[K";

static pthread_t painter;
static bool has_painter;
static atomic_bool is_wanted, is_drawn;
static _Atomic(const char *) current_activity;
static atomic_int percent_done; /* negative while unknown */

double wall_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void draw(double seconds) {
    int percent = percent_done;
    int filled = percent * BAR_CHARS / 100;
    is_drawn = true;
    if (percent < 0)
        fprintf(stderr, "%s%s... %.1f s", wipe, current_activity, seconds);
    else
        fprintf(stderr, "%s%s [%.*s%*s] %d%% %.1f s", wipe, current_activity, filled, "####################",
                BAR_CHARS - filled, "", percent, seconds);
}

static void *paint(void *unused) {
    double start = wall_seconds();
    for (unsigned tick = 0; is_wanted; tick++) {
        if (tick >= QUIET_TICKS && tick % TICKS_PER_DRAWING == 0)
            draw(wall_seconds() - start);
        nanosleep(&(struct timespec){.tv_nsec = TICK_MS * 1000000L}, NULL);
    }
    return unused;
}

static bool can_draw(void) {
    const char *terminal = getenv("TERM");
    return isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
}

void progress_begin(const char *activity) {
    percent_done = -1;
    current_activity = activity;
    is_wanted = true;
    if (!has_painter && can_draw())
        has_painter = pthread_create(&painter, NULL, paint, NULL) == 0;
}

bool progress_update(void *context, double fraction_done) {
    (void)context;
    if (fraction_done >= 0 && fraction_done <= 1)
        percent_done = (int)(100 * fraction_done);
    return true;
}

void progress_abort(void) {
    is_wanted = false;
    if (is_drawn)
        is_drawn = write(STDERR_FILENO, wipe, sizeof wipe - 1) < 0;
}

void progress_end(void) {
    is_wanted = false;
    if (has_painter)
        pthread_join(painter, NULL);
    has_painter = false;
    progress_abort();
}
