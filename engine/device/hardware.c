/* The device `ipu`. It has a name so that asking for hardware is refused, and never simulated instead. */
#include "engine/device/device.h"

static ipu_status *check(void) {
    return ipu_error(IPU_UNAVAILABLE, "the device 'ipu' is unavailable: this version cannot drive real IPUs");
}

const ipu_device ipu_device_hardware = {.name = "ipu",
                                        .description = "real IPUs, through the vendor's Poplar SDK",
                                        .is_hardware = true,
                                        .check = check};
