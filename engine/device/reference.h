/* A program's float32 reference, which repeats each of its runs from the same state and inputs. */
#ifndef IPU_ENGINE_DEVICE_REFERENCE_H
#define IPU_ENGINE_DEVICE_REFERENCE_H

#include "engine/device/device.h"
#include "engine/device/replay.h"

typedef struct ipu_reference {
    ipu_executable *executable;
    ipu_machine *machine;
    ipu_share share; /* the replicas that are in this process */
    ipu_replay replay;
    struct ipu_recording *recordings; /* for each stream */
} ipu_reference;

/* `settings` are those of the program itself. Release *out_reference even after a failure. */
ipu_status *ipu_reference_load(const ipu_module *module, ipu_compile_options settings,
                               ipu_machine_config config, ipu_reference *out_reference);
void ipu_reference_release(ipu_reference *reference);

/* Just before `machine` runs, once its streams are bound to `ports`. */
ipu_status *ipu_reference_follow(ipu_reference *reference, const ipu_executable *executable,
                                 ipu_machine *machine, const ipu_port *ports);
/* Once that run has finished. */
ipu_status *ipu_reference_run(ipu_reference *reference, const ipu_port *ports, ipu_progress_fn progress,
                              void *context);

#endif
