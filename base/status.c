#include "base/status.h"

#include "base/cancel.h"
#include "base/text.h"

#include <stdlib.h>

struct ipu_status {
    ipu_code code;
    char *message;
};

static char no_memory_message[] = "this computer is out of memory";
static ipu_status no_memory = {IPU_HOST_MEMORY, no_memory_message};
static char cancelled_message[] = "the work was cancelled";
static ipu_status cancelled = {IPU_CANCELLED, cancelled_message};

static bool is_static(const ipu_status *status) {
    return status == &no_memory || status == &cancelled;
}

ipu_status *ipu_no_memory(void) {
    return ipu_was_cancelled() ? &cancelled : &no_memory;
}

ipu_status *ipu_error_v(ipu_code code, const char *format, va_list args) {
    ipu_text text = {0};
    ipu_text_append_v(&text, format, args);
    ipu_status *status = text.failed ? NULL : malloc(sizeof *status);
    if (!status) {
        ipu_text_release(&text);
        return &no_memory;
    }
    *status = (ipu_status){code, text.chars};
    return status;
}

ipu_status *ipu_error(ipu_code code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    ipu_status *status = ipu_error_v(code, format, args);
    va_end(args);
    return status;
}

ipu_status *ipu_annotate(ipu_status *status, const char *format, ...) {
    if (!status || is_static(status))
        return status;
    ipu_text text = {0};
    va_list args;
    va_start(args, format);
    ipu_text_append_v(&text, format, args);
    va_end(args);
    ipu_text_append(&text, ": %s", status->message);
    if (text.failed) {
        ipu_text_release(&text); /* the bare message is better than none */
        return status;
    }
    free(status->message);
    status->message = text.chars;
    return status;
}

ipu_status *ipu_status_copy(const ipu_status *status) {
    return status ? ipu_error(status->code, "%s", status->message) : NULL;
}

ipu_code ipu_status_code(const ipu_status *status) {
    return status ? status->code : IPU_OK;
}

const char *ipu_status_message(const ipu_status *status) {
    return status ? status->message : "";
}

void ipu_status_free(ipu_status *status) {
    if (!status || is_static(status))
        return;
    free(status->message);
    free(status);
}

const char *ipu_version(void) {
    return PACKAGE_VERSION;
}
