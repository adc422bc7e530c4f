#include "tests/device/conformance.h"

#include <stdio.h>
#include <string.h>

static int run_group(const group *g, const char *device) {
    char title[100];
    snprintf(title, sizeof title, "%s on %s", g->name, device);
    print_message("%s\n", title);
    for (size_t i = 0; i < g->count; i++)
        g->cases[i].initial_state = (void *)device;
    return _cmocka_run_group_tests(title, g->cases, g->count, NULL, NULL);
}

/* Arguments name the one device to test, which must then be there, and perhaps one group. */
int main(int argc, char **argv) {
    const group *groups[] = {&op_cases,      &stream_cases,    &state_cases,   &borrowing_cases,
                             &control_cases, &placement_cases, &replica_cases, &error_cases};
    int failures = 0;
    int groups_run = 0;
    for (size_t device = 0; ipu_device_name(device); device++) {
        if (argc > 1 && strcmp(argv[1], ipu_device_name(device)) != 0)
            continue;
        ipu_status *absence = ipu_device_check(device);
        if (absence)
            print_message("[  SKIPPED ] %s\n", ipu_status_message(absence));
        for (size_t i = 0; !absence && i < COUNT(groups); i++) {
            if (argc > 2 && strcmp(argv[2], groups[i]->name) != 0)
                continue;
            failures += run_group(groups[i], ipu_device_name(device));
            groups_run++;
        }
        ipu_status_free(absence);
    }
    return failures != 0 || groups_run == 0;
}
