/* ipusim devices. */
#include "tools/commands.h"

#include <ipusim/sdk.h>
#include <jansson.h>

/* NULL if there is none. The device `ipu` says why. */
static ipu_sdk *found_sdk(void) {
    ipu_sdk *sdk;
    ipu_status_free(ipu_sdk_find(&sdk));
    return sdk;
}

static void print_lists(void) {
    puts("Devices (--device):");
    for (size_t i = 0; ipu_device_name(i); i++) {
        printf("  %-6s%s\n", ipu_device_name(i), ipu_device_description(i));
        ipu_status *status = ipu_device_check(i);
        if (status)
            printf("  %-6s(%s)\n", "", ipu_status_message(status));
        ipu_status_free(status);
    }
    ipu_sdk *sdk = found_sdk();
    if (sdk)
        printf("\nPoplar SDK: %s\nIts Python: %s\n", ipu_sdk_folder(sdk), ipu_sdk_interpreter(sdk));
    ipu_sdk_destroy(sdk);
    puts("\nTargets (--target, which also takes a JSON file):");
    for (size_t i = 0; ipu_target_name(i); i++)
        printf("  %-6s%s\n", ipu_target_name(i), ipu_target_description(i));
}

static json_t *device_json(size_t index) {
    ipu_status *status = ipu_device_check(index);
    json_t *device =
        json_pack("{ss ss sb ss}", "name", ipu_device_name(index), "description",
                  ipu_device_description(index), "available", !status, "reason", ipu_status_message(status));
    ipu_status_free(status);
    return device;
}

static json_t *sdk_json(void) {
    ipu_sdk *sdk = found_sdk();
    json_t *found =
        sdk ? json_pack("{ss ss}", "folder", ipu_sdk_folder(sdk), "python", ipu_sdk_interpreter(sdk))
            : json_null();
    ipu_sdk_destroy(sdk);
    return found;
}

static exit_code print_json(void) {
    json_t *lists =
        json_pack("{si s[] so s[]}", "format_version", 1, "devices", "sdk", sdk_json(), "targets");
    int failed = !lists;
    for (size_t i = 0; ipu_device_name(i); i++)
        failed |= json_array_append_new(json_object_get(lists, "devices"), device_json(i));
    for (size_t i = 0; ipu_target_name(i); i++)
        failed |= json_array_append_new(
            json_object_get(lists, "targets"),
            json_pack("{ss ss}", "name", ipu_target_name(i), "description", ipu_target_description(i)));
    failed = failed || json_dumpf(lists, stdout, JSON_INDENT(2)) != 0 || putchar('\n') == EOF;
    json_decref(lists);
    return failed ? FAIL(EXIT_ERROR, "cannot write the list of devices") : EXIT_OK;
}

exit_code list_devices(bool as_json) {
    if (as_json)
        return print_json();
    print_lists();
    return EXIT_OK;
}
