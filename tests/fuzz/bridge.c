/* Runs a program on the device `ipu`, with the input as all that the bridge replies. The linker sends the
 * system calls here, so no process is started. */
#include "tests/fuzz/fuzz.h"

#include <ipusim/session.h>
#include <limits.h>
#include <string.h>
#include <sys/types.h>

static const uint8_t *next, *end;

int pretend_spawn(pid_t *out_pid) __asm__("__wrap_posix_spawn");
int pretend_kill(void) __asm__("__wrap_kill");
ssize_t discard(int channel, const void *data, size_t size_bytes) __asm__("__wrap_send");
ssize_t reply(int channel, void *out_data, size_t most_bytes) __asm__("__wrap_recv");

int pretend_spawn(pid_t *out_pid) {
    *out_pid = INT_MAX;
    return 0;
}

int pretend_kill(void) {
    return 0;
}

ssize_t discard(int channel, const void *data, size_t size_bytes) {
    (void)channel;
    (void)data;
    return (ssize_t)size_bytes;
}

/* Stops before a brace, since a reply does not arrive before its request. */
ssize_t reply(int channel, void *out_data, size_t most_bytes) {
    (void)channel;
    size_t count = 0;
    while (count < most_bytes && next + count < end && (count == 0 || next[count] != '{'))
        count++;
    memcpy(out_data, next, count);
    next += count;
    return (ssize_t)count;
}

static const int64_t dims[] = {2};

static ipu_module *accumulator(void) {
    ipu_module *module;
    require(succeeds(ipu_module_create(&module)), "cannot start");
    ipu_graph *g = ipu_module_main(module);
    ipu_value *terms[] = {ipu_variable(g, "w", IPU_FLOAT32, 1, dims, NULL),
                          ipu_host_load(g, "x", IPU_FLOAT32, 1, dims)};
    ipu_value *sum = ipu_apply(g, "add", 2, terms, 0, NULL);
    ipu_assign(g, terms[0], sum);
    ipu_host_store(g, "y", sum);
    return module;
}

static bool take_item(void *copy, int replica, void *item) {
    (void)replica;
    memcpy(copy, item, 2 * sizeof(float));
    return true;
}

/* A session outlives most errors, so each step is tried whatever came before. */
static void use(ipu_session *session) {
    float values[2] = {0};
    succeeds(ipu_session_set_input(session, "x", IPU_FLOAT32, 1, dims, values));
    for (int run = 0; run < 2; run++) {
        succeeds(ipu_session_run(session, NULL, NULL));
        succeeds(ipu_session_read(session, "w", 1, values, sizeof values));
        ipu_profile *profile = NULL;
        succeeds(ipu_session_profile(session, &profile));
        ipu_profile_destroy(profile);
        succeeds(ipu_session_bind_callback(session, "y", true, take_item, values));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    static const char *const settings[][2] = {
        {"device", "ipu"}, {"tiles", "4"}, {"replicas", "2"}, {"iterations", "2"}};
    next = data;
    end = data + size_bytes;
    setenv("POPLAR_SDK_ENABLED", ".", 0);
    ipu_options *options;
    require(succeeds(ipu_options_create(&options)), "cannot start");
    for (size_t i = 0; i < IPU_COUNT(settings); i++)
        require(succeeds(ipu_options_set(options, settings[i][0], settings[i][1])), settings[i][0]);
    ipu_module *module = accumulator();
    ipu_session *session;
    if (succeeds(ipu_session_create(module, options, &session)))
        use(session);
    ipu_session_destroy(session);
    ipu_module_destroy(module);
    ipu_options_destroy(options);
    return 0;
}
