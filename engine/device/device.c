/* The list of devices. */
#include "engine/device/device.h"

#include "base/arithmetic.h"

static const ipu_device *const devices[] = {&ipu_device_sim, &ipu_device_cpu, &ipu_device_hardware};

const ipu_device *ipu_device_at(size_t index) {
    return index < IPU_COUNT(devices) ? devices[index] : NULL;
}

ipu_status *ipu_device_available(const ipu_device *device) {
    return device->check ? device->check() : NULL;
}

const char *ipu_device_name(size_t index) {
    return index < IPU_COUNT(devices) ? devices[index]->name : NULL;
}

const char *ipu_device_description(size_t index) {
    return index < IPU_COUNT(devices) ? devices[index]->description : NULL;
}

ipu_status *ipu_device_check(size_t index) {
    if (index >= IPU_COUNT(devices))
        return ipu_error(IPU_INVALID, "there is no device number %zu", index);
    return ipu_device_available(devices[index]);
}
