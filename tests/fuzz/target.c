/* Reads a target file, and prices a small program on what it describes. */
#include "tests/fuzz/fuzz.h"

#include <ipusim/session.h>

static ipu_module *product_on_two_ipus(void) {
    static const int64_t dims[] = {8, 8};
    ipu_module *module;
    require(succeeds(ipu_module_create(&module)), "cannot start");
    ipu_graph *g = ipu_module_main(module);
    ipu_value *x = ipu_host_load(g, "x", IPU_FLOAT32, 2, dims);
    x = ipu_copy_to_ipu(g, ipu_apply(g, "matmul", 2, (ipu_value *[]){x, x}, 0, NULL), 1);
    ipu_module_set_placement(module, 1, -1);
    ipu_host_store(g, "y", ipu_apply(g, "reduce_sum", 1, &x, 0, NULL));
    return module;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    ipu_options *options;
    require(succeeds(ipu_options_create(&options)), "cannot start");
    if (succeeds(ipu_options_set(options, "target", as_file("target.json", data, size_bytes)))) {
        ipu_module *module = product_on_two_ipus();
        ipu_profile *profile = NULL;
        succeeds(ipu_estimate(module, options, &profile));
        ipu_profile_destroy(profile);
        ipu_module_destroy(module);
    }
    ipu_options_destroy(options);
    return 0;
}
