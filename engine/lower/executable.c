#include "engine/lower/executable.h"

#include <inttypes.h>
#include <stdlib.h>

void ipu_executable_destroy(ipu_executable *executable) {
    if (!executable)
        return;
    ipu_module_destroy(executable->module);
    ipu_program_destroy(executable->program);
    free(executable);
}

int ipu_executable_fullest_ipu(const ipu_executable *executable) {
    int fullest = 0;
    for (int ipu = 1; ipu < executable->program->ipus; ipu++)
        if (executable->memory[ipu].max_tile_bytes > executable->memory[fullest].max_tile_bytes)
            fullest = ipu;
    return fullest;
}

ipu_status *ipu_executable_check_fits(const ipu_executable *executable) {
    const ipu_program *program = executable->program;
    int ipu = ipu_executable_fullest_ipu(executable);
    const ipu_memory_use *use = &executable->memory[ipu];
    if (use->max_tile_bytes <= program->target.tile_bytes)
        return NULL;
    ipu_text details = {0};
    ipu_text_append(&details, "What fills that tile:%s", use->contents ? use->contents : "");
    ipu_text_append(&details, "\n%12" PRId64 " bytes  code, stacks and vertex state (modelled)",
                    program->code_bytes[ipu * program->target.tiles + use->fullest_tile]);
    ipu_status *status = ipu_tile_overflow_error(&program->target, ipu, use->fullest_tile,
                                                 use->max_tile_bytes, details.failed ? NULL : details.chars);
    ipu_text_release(&details);
    return status;
}

ipu_status *ipu_executable_load(ipu_executable *executable, ipu_machine_config config,
                                ipu_machine **out_machine) {
    const int64_t addressable_bytes = (int64_t)UINT32_MAX * IPU_WORD_BYTES;
    int64_t tile_bytes = executable->memory[ipu_executable_fullest_ipu(executable)].max_tile_bytes;
    *out_machine = NULL;
    if (tile_bytes > addressable_bytes)
        return ipu_error(IPU_HOST_MEMORY,
                         "one tile would hold %s, which is too much to run: estimate it instead",
                         ipu_bytes_label(tile_bytes).chars);
    IPU_TRY(ipu_machine_make(executable->program, config, out_machine));
    for (size_t i = 0; i < executable->residents.count; i++) {
        ipu_resident *resident = &executable->residents.items[i];
        for (int replica = 0; resident->initial && replica < executable->program->replicas; replica++) {
            if (!ipu_machine_initialise(*out_machine, replica, resident->load_route, resident->initial)) {
                ipu_machine_destroy(*out_machine);
                *out_machine = NULL;
                return ipu_no_memory();
            }
        }
        resident->initial = NULL;
    }
    ipu_module_destroy(executable->module);
    executable->module = NULL;
    return NULL;
}
