#include "engine/bridge/process.h"

#include "base/arithmetic.h"
#include "base/cancel.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef MSG_NOSIGNAL
#define MSG_NOSIGNAL 0
#endif

extern char **environ; /* NOLINT(readability-redundant-declaration): not every system declares it */

enum {
    PROTOCOL_VERSION = 1,
    CHANNEL_DESCRIPTOR = 3,
    LIFELINE_DESCRIPTOR = 4,
    TICK_MS = 100,
    DETACH_MS = 10000,
    DEATH_MS = 1000,
    MAX_WORDS = 32,
    MAX_HEADER_BYTES = 1 << 26
};

/* The library carries the bridge's Python, since a C program has no packages of ours. */
static const char *const modules[][2] = {
#include "engine/bridge/modules.inc"
};

/* The working folder leaves the path, so that no file of the user's is taken for one of the SDK's. */
static const char bootstrap[] =
    "import sys; sys.path[:] = filter(None, sys.path)\n"
    "import importlib.machinery, json\n"
    "channel = open(3, 'rb', closefd=False)\n"
    "texts = dict(json.loads(channel.readline())['modules'])\n"
    "class Importer:\n"
    "    def find_spec(self, name, *_):\n"
    "        return importlib.machinery.ModuleSpec(name, self) if name in texts else None\n"
    "    def create_module(self, spec): pass\n"
    "    def exec_module(self, m): exec(compile(texts[m.__name__], m.__name__, 'exec'), vars(m))\n"
    "sys.meta_path.insert(0, Importer())\n"
    "import bridge_main; bridge_main.main(channel)";

static bool has_ended(const ipu_bridge *bridge) {
    siginfo_t info = {0};
    /* It is not reaped yet, so its number cannot pass to another group. */
    int result = waitid(P_PID, (id_t)bridge->pid, &info, WEXITED | WNOHANG | WNOWAIT);
    return result == 0 ? info.si_pid != 0 : errno != EINTR;
}

/* Returns its wait status, or -1 if it had to be killed or the program reaps children itself. */
static int end_process(ipu_bridge *bridge, int patience_ms) {
    const int nap_ms = 2;
    shutdown(bridge->channel, SHUT_RDWR); /* forked workers may hold it open too */
    close(bridge->channel);
    for (int waited_ms = 0; waited_ms < patience_ms && !has_ended(bridge); waited_ms += nap_ms)
        (void)poll(NULL, 0, nap_ms);
    bool ended_itself = has_ended(bridge);
    kill(-bridge->pid, SIGKILL);
    int status = -1;
    while (waitpid(bridge->pid, &status, 0) < 0 && errno == EINTR) {
    }
    close(bridge->lifeline);
    bridge->pid = 0;
    return ended_itself ? status : -1;
}

void ipu_bridge_stop(ipu_bridge *bridge) {
    if (bridge->pid && bridge->owner == getpid())
        end_process(bridge, DETACH_MS);
}

static ipu_status *report_death(ipu_bridge *bridge) {
    int status = end_process(bridge, DEATH_MS);
    const char *who = "the bridge to the Poplar SDK";
    if (status != -1 && WIFSIGNALED(status))
        return ipu_error(IPU_UNAVAILABLE, "%s died of signal %d (%s)", who, WTERMSIG(status),
                         strsignal(WTERMSIG(status))); /* NOLINT(concurrency-mt-unsafe) */
    if (status != -1 && WIFEXITED(status))
        return ipu_error(IPU_UNAVAILABLE, "%s ended early, with exit status %d", who, WEXITSTATUS(status));
    return ipu_error(IPU_UNAVAILABLE, "%s stopped answering", who);
}

/* One of its own children could keep the channel open, so the process is watched too. */
static ipu_status *await(ipu_bridge *bridge, short event) {
    struct pollfd channel = {.fd = bridge->channel, .events = event};
    while (poll(&channel, 1, TICK_MS) <= 0) {
        if (has_ended(bridge) && poll(&channel, 1, 0) <= 0)
            return report_death(bridge);
        if (bridge->progress ? !bridge->progress(bridge->context, bridge->fraction_done)
                             : ipu_should_cancel()) {
            end_process(bridge, 0);
            return ipu_error(IPU_CANCELLED, "the run was cancelled");
        }
    }
    return NULL;
}

static bool is_broken(ssize_t moved) {
    return moved == 0 || (moved < 0 && errno != EINTR && errno != EAGAIN);
}

static ipu_status *send_all(ipu_bridge *bridge, const char *data, size_t size_bytes) {
    for (size_t done = 0; done < size_bytes;) {
        IPU_TRY(await(bridge, POLLOUT));
        ssize_t moved = send(bridge->channel, data + done, size_bytes - done, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (is_broken(moved))
            return report_death(bridge);
        done += (size_t)ipu_max64(moved, 0);
    }
    return NULL;
}

static ipu_status *receive_some(ipu_bridge *bridge, ipu_bytes *bytes, size_t most_bytes) {
    char *room = ipu_bytes_extend(bytes, most_bytes);
    if (!room)
        return ipu_no_memory();
    bytes->size_bytes -= most_bytes;
    IPU_TRY(await(bridge, POLLIN));
    ssize_t moved = recv(bridge->channel, room, most_bytes, MSG_DONTWAIT);
    if (is_broken(moved))
        return report_death(bridge);
    bytes->size_bytes += (size_t)ipu_max64(moved, 0);
    return NULL;
}

static ipu_status *receive(ipu_bridge *bridge, ipu_reply *reply) {
    ipu_bytes *bytes = &reply->payload;
    const char *end = NULL;
    while (!end && bytes->size_bytes < MAX_HEADER_BYTES) {
        size_t searched = bytes->size_bytes;
        IPU_TRY(receive_some(bridge, bytes, 4096));
        end = memchr(bytes->data + searched, '\n', bytes->size_bytes - searched);
    }
    size_t header_bytes = end ? (size_t)(end - bytes->data) + 1 : 0;
    reply->header = json_loadb(bytes->data, header_bytes, 0, NULL);
    bytes->size_bytes -= header_bytes;
    const json_t *size = json_object_get(reply->header, "bytes");
    if (!json_is_integer(size) || json_integer_value(size) < (json_int_t)bytes->size_bytes)
        return ipu_error(IPU_UNAVAILABLE, "the bridge to the Poplar SDK sent something that is no reply");
    memmove(bytes->data, bytes->data + header_bytes, bytes->size_bytes);
    for (size_t total = (size_t)json_integer_value(size); bytes->size_bytes < total;)
        IPU_TRY(receive_some(bridge, bytes, total - bytes->size_bytes));
    return NULL;
}

static ipu_status *reported_error(const json_t *header) {
    static const struct {
        const char *kind;
        ipu_code code;
    } kinds[] = {{"invalid", IPU_INVALID}, {"refused", IPU_UNSUPPORTED}, {"does_not_fit", IPU_DOES_NOT_FIT}};
    const char *kind = json_string_value(json_object_get(header, "error"));
    const char *message = json_string_value(json_object_get(header, "message"));
    if (!kind)
        return NULL;
    ipu_code code = IPU_UNAVAILABLE;
    for (size_t i = 0; i < IPU_COUNT(kinds); i++)
        code = strcmp(kind, kinds[i].kind) == 0 ? kinds[i].code : code;
    return ipu_error(code, "%s", message && *message ? message : "the Poplar SDK failed, and gave no reason");
}

static int append_chunk(const char *chars, size_t length, void *bytes) {
    ipu_bytes_append(bytes, chars, length);
    return 0;
}

ipu_status *ipu_bridge_ask(ipu_bridge *bridge, json_t *request, const ipu_bytes *payload,
                           ipu_reply *out_reply) {
    *out_reply = (ipu_reply){0};
    if (bridge->pid && bridge->owner != getpid()) {
        json_decref(request);
        return ipu_error(IPU_INVALID, "a forked process cannot use its parent's real IPUs");
    }
    size_t size_bytes = payload ? payload->size_bytes : 0;
    ipu_bytes line = {0};
    bool failed = json_object_set_new(request, "bytes", json_integer((json_int_t)size_bytes)) != 0 ||
                  json_dump_callback(request, append_chunk, &line, JSON_COMPACT) != 0;
    json_decref(request);
    ipu_bytes_append(&line, "\n", 1);
    ipu_status *status = failed || line.failed || (payload && payload->failed)
                             ? ipu_no_memory()
                             : send_all(bridge, line.data, line.size_bytes);
    ipu_bytes_release(&line);
    if (!status && size_bytes)
        status = send_all(bridge, payload->data, size_bytes);
    if (!status)
        status = receive(bridge, out_reply);
    if (!status)
        status = reported_error(out_reply->header);
    if (status && ipu_status_code(status) != IPU_INVALID)
        ipu_bridge_stop(bridge);
    return status;
}

void ipu_reply_release(ipu_reply *message) {
    json_decref(message->header);
    ipu_bytes_release(&message->payload);
    message->header = NULL;
}

/* Clear of the descriptors that the child gets, and closed in any other program that is started. */
static int connect_pair(int *ends) {
    int made[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, made) != 0)
        return errno;
    int error = 0;
    for (int i = 0; i < 2; i++) {
        ends[i] = fcntl(made[i], F_DUPFD_CLOEXEC, LIFELINE_DESCRIPTOR + 1);
        error = ends[i] < 0 ? errno : error;
    }
    close(made[0]);
    close(made[1]);
    return error;
}

/* What the SDK prints goes to standard error, since standard output may hold results. */
static int arrange_files(posix_spawn_file_actions_t *files, int channel, int lifeline) {
    int error = posix_spawn_file_actions_addopen(files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!error)
        error = posix_spawn_file_actions_adddup2(files, STDERR_FILENO, STDOUT_FILENO);
    if (!error)
        error = posix_spawn_file_actions_adddup2(files, channel, CHANNEL_DESCRIPTOR);
    return error ? error : posix_spawn_file_actions_adddup2(files, lifeline, LIFELINE_DESCRIPTOR);
}

static int spawn(pid_t *out_pid, const char *const *words, int channel, int lifeline) {
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    int error = posix_spawn_file_actions_init(&files);
    if (error)
        return error;
    error = posix_spawnattr_init(&attributes);
    if (!error) {
        sigset_t none;
        sigemptyset(&none);
        posix_spawnattr_setsigmask(&attributes, &none);
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
        error = arrange_files(&files, channel, lifeline);
        if (!error)
            error = posix_spawn(out_pid, words[0], &files, &attributes, (char *const *)words, environ);
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&files);
    return error;
}

static ipu_status *launch(ipu_bridge *bridge, const char *const *python) {
    const char *words[MAX_WORDS + 4] = {0};
    size_t count = 0;
    for (; python[count] && count < MAX_WORDS; count++)
        words[count] = python[count];
    words[count++] = "-c";
    words[count++] = bootstrap;
    words[count] = "ipusim-bridge"; /* for lists of processes */
    int channel[2] = {-1, -1};
    int lifeline[2] = {-1, -1};
    pid_t pid = 0;
    int error = connect_pair(channel);
    if (!error)
        error = connect_pair(lifeline);
    if (!error)
        error = spawn(&pid, words, channel[1], lifeline[1]);
    for (int i = error ? 0 : 1; i < 2; i++) {
        if (channel[i] >= 0)
            close(channel[i]);
        if (lifeline[i] >= 0)
            close(lifeline[i]);
    }
    if (error)
        return ipu_error(IPU_UNAVAILABLE, "cannot start the bridge to the Poplar SDK: %s", strerror(error));
    bridge->pid = pid;
    bridge->owner = getpid();
    bridge->channel = channel[0];
    bridge->lifeline = lifeline[0];
    return NULL;
}

static json_t *greeting(void) {
    json_t *list = json_array();
    for (size_t i = 0; i < IPU_COUNT(modules); i++) {
        if (json_array_append_new(list, json_pack("[ss]", modules[i][0], modules[i][1])) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return json_pack("{so}", "modules", list);
}

ipu_status *ipu_bridge_start(ipu_bridge *bridge, const char *const *python) {
    IPU_TRY(launch(bridge, python));
    ipu_reply reply;
    ipu_status *status = ipu_bridge_ask(bridge, greeting(), NULL, &reply);
    json_int_t version = json_integer_value(json_object_get(reply.header, "protocol"));
    ipu_reply_release(&reply);
    if (!status && version != PROTOCOL_VERSION)
        status = ipu_error(IPU_UNAVAILABLE,
                           "the bridge to the Poplar SDK speaks version %d of the protocol, not %d",
                           (int)version, PROTOCOL_VERSION);
    if (status)
        ipu_bridge_stop(bridge);
    return status;
}
