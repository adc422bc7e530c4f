#include "engine/device/preflight.h"

#include "engine/device/hardware.h"
#include "engine/profile/profile.h"
#include "engine/profile/wording.h"

enum {
    MOST_IPUS = 64,    /* that one process can attach */
    MARGIN_PERCENT = 5 /* of a tile, for the gaps that memory banks leave and for errors in the model */
};

static void list_ops(const ipu_module *module, ipu_text *text) {
    for (size_t i = 0; i < module->unportable.count; i++)
        ipu_text_append(text, "\n  %s: %s", ipu_origin_label(module->unportable.items[i].origin).chars,
                        module->unportable.items[i].reason);
}

static void list_ipus(const ipu_module *module, int ipus, int replicas, ipu_text *text) {
    int total = ipus * replicas;
    if (total > MOST_IPUS)
        ipu_text_append(text, "\n  it needs %d IPUs, but one process can attach at most %d", total,
                        MOST_IPUS);
    /* A script chooses a device for itself, which may have IPUs to spare. */
    else if (!module->is_editable && (total & (total - 1)))
        ipu_text_append(text, "\n  it needs %d IPUs, but they are attached in powers of two", total);
}

static void list_memory(int64_t used_bytes, int64_t tile_bytes, ipu_text *text) {
    if (used_bytes * 100 > tile_bytes * (100 - MARGIN_PERCENT))
        ipu_text_append(text,
                        "\n  the fullest tile needs %s of its %s bytes, which leaves under %d%% to spare",
                        ipu_grouped(used_bytes).chars, ipu_grouped(tile_bytes).chars, MARGIN_PERCENT);
}

/* A script, whose module is editable, goes to the SDK without the bridge. */
static ipu_status *list_bridge_refusal(const ipu_module *module, const ipu_options *options, ipu_text *text) {
    ipu_status *status = module->is_editable ? NULL : ipu_hardware_check_program(module, options);
    if (ipu_status_code(status) != IPU_UNSUPPORTED)
        return status;
    ipu_text_append(text, "\n  %s", ipu_status_message(status));
    ipu_status_free(status);
    return NULL;
}

ipu_status *ipu_preflight(const ipu_module *module, const ipu_options *options, const ipu_profile *profile) {
    const ipu_needs needs = ipu_profile_needs(profile);
    if (!needs.is_modelled)
        return ipu_error(IPU_INVALID, "preflight needs the device sim, since no other counts tile memory");
    ipu_text text = {0};
    list_ops(module, &text);
    list_ipus(module, needs.ipus, ipu_share_of(options->machine.instance, options->compile.replicas).count,
              &text);
    list_memory(needs.tile_bytes, options->compile.target.tile_bytes, &text);
    ipu_status *status = list_bridge_refusal(module, options, &text);
    if (!status && text.failed)
        status = ipu_no_memory();
    if (!status && text.length)
        status =
            ipu_error(IPU_UNSUPPORTED, "preflight: real IPUs would not take this program:%s", text.chars);
    ipu_text_release(&text);
    return status;
}
