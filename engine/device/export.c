/* A model as PopART takes it. The device `ipu` sends the same file and options. */
#include "engine/device/hardware.h"

#include <ipusim/export.h>
#include <stdlib.h>

struct ipu_export {
    ipu_package package;
    char *options_json;
};

static ipu_status *fill(ipu_export *made, const ipu_module *module, const ipu_options *options) {
    IPU_TRY(ipu_module_check(module));
    if (!module->is_implicit)
        return ipu_error(IPU_UNSUPPORTED, "only a model that was imported from ONNX can be exported");
    ipu_executable *estimate;
    IPU_TRY(ipu_hardware_estimate(module, options, &estimate));
    ipu_status *status = options->allow_oom ? NULL : ipu_executable_check_fits(estimate);
    if (!status)
        status = ipu_package_make(module, &options->compile, estimate, IPU_POPART, &made->package);
    ipu_executable_destroy(estimate);
    IPU_TRY(status);
    made->options_json = json_dumps(made->package.settings, JSON_INDENT(2));
    return made->options_json ? NULL : ipu_no_memory();
}

ipu_status *ipu_export_create(const ipu_module *module, const ipu_options *options, ipu_export **out_export) {
    *out_export = NULL;
    ipu_options *defaults = NULL;
    if (!options)
        IPU_TRY(ipu_options_create(&defaults));
    ipu_export *made = calloc(1, sizeof *made);
    ipu_status *status = made ? fill(made, module, options ? options : defaults) : ipu_no_memory();
    ipu_options_destroy(defaults);
    if (status)
        ipu_export_destroy(made);
    else
        *out_export = made;
    return status;
}

void ipu_export_destroy(ipu_export *exported) {
    if (!exported)
        return;
    ipu_package_release(&exported->package);
    free(exported->options_json);
    free(exported);
}

const void *ipu_export_model(const ipu_export *exported, size_t *out_size_bytes) {
    *out_size_bytes = exported->package.payload.size_bytes;
    return exported->package.payload.data;
}

const char *ipu_export_options_json(const ipu_export *exported) {
    return exported->options_json;
}
