#include "tests/device/conformance.h"

#include <stdio.h>

static int run_group(const group *g, const char *device) {
    char title[100];
    snprintf(title, sizeof title, "%s on %s", g->name, device);
    print_message("%s\n", title);
    for (size_t i = 0; i < g->count; i++)
        g->cases[i].initial_state = (void *)device;
    return _cmocka_run_group_tests(title, g->cases, g->count, NULL, NULL);
}

int main(void) {
    const group *groups[] = {&op_cases,      &stream_cases,    &state_cases, &borrowing_cases,
                             &control_cases, &placement_cases, &error_cases};
    int failures = 0;
    for (size_t device = 0; ipu_device_name(device); device++) {
        ipu_status *absence = ipu_device_check(device);
        if (absence)
            print_message("[  SKIPPED ] %s\n", ipu_status_message(absence));
        for (size_t i = 0; !absence && i < COUNT(groups); i++)
            failures += run_group(groups[i], ipu_device_name(device));
        ipu_status_free(absence);
    }
    return failures != 0;
}
