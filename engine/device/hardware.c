/* The device `ipu`. It has a name so that asking for hardware is refused, and never simulated instead. */
#include "engine/device/device.h"

#include <ipusim/sdk.h>

static ipu_status *check(void) {
    ipu_sdk *sdk;
    IPU_TRY(ipu_annotate(ipu_sdk_find(&sdk), "the device 'ipu' is unavailable"));
    ipu_sdk_destroy(sdk);
    return ipu_error(IPU_UNAVAILABLE,
                     "the device 'ipu' is unavailable: this version gives only scripts to real IPUs");
}

const ipu_device ipu_device_hardware = {.name = "ipu",
                                        .description = "real IPUs, through the vendor's Poplar SDK",
                                        .is_hardware = true,
                                        .check = check};
