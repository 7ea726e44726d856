#include "daemon/broker/device/process.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "daemon/broker/broker.h"
#include "protocol/memfd.h"

enum {
    MAX_REPORT = 64 << 20,
    /* All that a pipe holds: more would be text that came later. */
    OUTPUT_A_TURN = 64 << 10,
};

void process_kill(Process *process) {
    if (!process->killed && !process->reaped) {
        uv_process_kill(&process->child, SIGKILL);
        process->dying_since = process->dying_since ?: process->link.links->now;
    }
    process->killed = true;
}

void process_pause(Process *process) {
    if (!process->paused)
        uv_process_kill(&process->child, SIGSTOP);
    process->paused = true;
}

Bytes *process_commands(Process *process) {
    if (process->paused)
        uv_process_kill(&process->child, SIGCONT);
    process->paused = false;
    return link_output(&process->link);
}

void process_read_output(Process *process) {
    char text[OUTPUT_A_TURN];
    ssize_t length = read(process->output, text, sizeof text);
    if (length > 0)
        process->owner->output(process, (Text){text, (size_t)length});
    else if (length == 0)
        uv_poll_stop(&process->output_poll);
}

static void on_output(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    process_read_output(poll->data);
}

static bool hear(Process *process, const Record *report) {
    if (report->type == REPORT_FATAL && report->size > sizeof(Answer)) {
        const Answer *answer = (const void *)report;
        Text message = RECORD_TAIL(answer);
        error_set(&process->last_words, answer->code ?: GANTRY_E_DRIVER, "%.*s",
                  (int)message.length, message.data);
        const ProcessOwner *owner = process->owner;
        process->dying_since = process->dying_since ?: process->link.links->now;
        if (answer->code == GANTRY_E_FAULT && owner->faulted && !process->killed &&
            !process->reaped)
            owner->faulted(process, &process->last_words);
        if (process->owner == owner)
            process_kill(process);
        return true;
    }
    if (process->ready)
        return process->owner->report(process, report);
    process->ready = report->type == REPORT_READY && report->size == sizeof(Ready);
    if (process->ready)
        process->owner->ready(process, (const void *)report);
    return process->ready;
}

static void condemn(Process *process, const char *why) {
    if (!process->killed)
        error_set(&process->last_words, GANTRY_E_DRIVER, "the worker was stopped because %s", why);
    process_kill(process);
}

static bool serve(Link *link) {
    Process *process = CONTAINER_OF(link, Process, link);
    Bytes *input = &link->channel.input;
    bool heard = false;
    Text reports = bytes_text(input);
    for (const Record *report; (report = record_next(&reports)); heard = true)
        if (!hear(process, report))
            condemn(process, "it sent a report that made no sense");
    bytes_consume(input, bytes_length(input) - reports.length);

    if (reports.length > MAX_REPORT) {
        condemn(process, "it sent too large a report");
        bytes_truncate(input, 0);
    }
    /* A hang-up is a worker that is exiting, and its status will say why. */
    if (link->channel.ended && link->channel.ended != ECONNRESET)
        condemn(process, strerror(link->channel.ended));
    return heard;
}

static bool poll_owner(Link *link) {
    Process *process = CONTAINER_OF(link, Process, link);
    return process->owner->poll && process->owner->poll(process);
}

static void release_handle(Process *process) {
    if (--process->open_handles)
        return;
    channel_deinit(&process->link.channel);
    close_descriptor(&process->output);
    if (process->markers)
        munmap((void *)process->markers, MARKERS_SIZE);
    process->device->broker->devices.processes--;
    free(process);
}

static void on_handle_closed(uv_handle_t *handle) {
    release_handle(handle->data);
}

static void on_link_closed(Link *link) {
    release_handle(CONTAINER_OF(link, Process, link));
}

static void process_close(Process *process) {
    link_close(&process->link);
    if (process->output_poll.data)
        uv_close((uv_handle_t *)&process->output_poll, on_handle_closed);
    if (process->child.data)
        uv_close((uv_handle_t *)&process->child, on_handle_closed);
}

static void on_reaped(uv_process_t *child, int64_t status, int signal) {
    Process *process = child->data;
    process->link.links->now = monotonic_ns();
    process->reaped = true;
    process->dying_since = process->dying_since ?: process->link.links->now;
    channel_receive(&process->link.channel, false);
    serve(&process->link);
    process_read_output(process);

    Error *why = &process->last_words;
    if (!why->code && signal)
        error_set(why, GANTRY_E_DRIVER, "the worker died of signal %d (%s)", signal,
                  strsignal(signal));
    else if (!why->code)
        error_set(why, GANTRY_E_DRIVER, "the worker exited with status %" PRId64, status);
    process->owner->ended(process, why);
    process_close(process);
}

static bool spawn(Process *process, int socket, int ring, int output, Error *error) {
    Broker *broker = process->device->broker;
    CLEANUP(close_descriptor) int markers = memfd_new("gantry-markers", MARKERS_SIZE, error);
    if (markers < 0 || !(process->markers = memfd_map(markers, MARKERS_SIZE, error)))
        return false;
    const int descriptors[WORKER_DESCRIPTORS] = {
        [STDOUT_FILENO] = output,
        [STDERR_FILENO] = output,
        [WORKER_SOCKET] = socket,
        [WORKER_RING] = ring,
        [WORKER_MARKERS] = markers,
        [WORKER_PROGRAM] = broker->devices.worker_program,
        [WORKER_CPU_LIBRARY] = broker->devices.cpu_library,
    };
    uv_stdio_container_t inherited[WORKER_DESCRIPTORS] = {{.flags = UV_IGNORE}};
    for (size_t i = STDOUT_FILENO; i < WORKER_DESCRIPTORS; i++)
        inherited[i] = (uv_stdio_container_t){UV_INHERIT_FD, {.fd = descriptors[i]}};

    /* By descriptor, so that after an upgrade this broker still starts workers of its own version.
     */
    char program[32], library[32] = "libcuda.so.1", device[16], spin[32];
    snprintf(program, sizeof program, "/proc/self/fd/%d", WORKER_PROGRAM);
    if (broker->devices.on_cpu)
        snprintf(library, sizeof library, "/proc/self/fd/%d", WORKER_CPU_LIBRARY);
    snprintf(device, sizeof device, "%" PRIu32, process->device->index);
    snprintf(spin, sizeof spin, "%" PRIu64, broker->config.spin);
    uv_process_options_t options = {
        .exit_cb = on_reaped,
        .file = program,
        .args = (char *[]){"gantry-worker", library, device, spin, NULL},
        .flags = UV_PROCESS_DETACHED, /* out of reach of a Ctrl-C that is meant for the broker */
        .stdio_count = WORKER_DESCRIPTORS,
        .stdio = inherited,
    };
    int status = uv_spawn(&broker->loop, &process->child, &options);
    process->child.data = process;
    process->open_handles++;
    return status == 0 || refuse(error, DRIVER, "cannot start a worker: %s", uv_strerror(status));
}

static bool watch_output(Process *process, int *writing_end, Error *error) {
    uv_file ends[2];
    int status = uv_pipe(ends, UV_NONBLOCK_PIPE, 0);
    if (status == 0) {
        process->output = ends[0];
        *writing_end = ends[1];
        status = uv_poll_init(process->link.links->loop, &process->output_poll, process->output);
    }
    if (status < 0)
        return refuse(error, OUT_OF_MEMORY, "cannot make a worker's pipe: %s", uv_strerror(status));
    process->output_poll.data = process;
    process->open_handles++;
    uv_poll_start(&process->output_poll, UV_READABLE, on_output);
    return true;
}

Process *process_start(Device *device, const ProcessOwner *owner, Error *error) {
    static const LinkClass link_class = {serve, on_link_closed, poll_owner};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        error_set(error, GANTRY_E_OUT_OF_MEMORY, "cannot make a worker's socket: %m");
        return NULL;
    }
    CLEANUP(close_descriptor) int theirs = ends[1];
    Process *process = calloc(1, sizeof *process);
    if (!(process || refuse_no_memory(error)) ||
        !link_open(&process->link, &device->broker->links, &link_class, ends[0], error)) {
        close(ends[0]);
        free(process);
        return NULL;
    }
    process->device = device;
    process->owner = owner;
    process->output = -1;
    process->open_handles = 1;
    device->broker->devices.processes++;

    CLEANUP(close_descriptor) int ring = memfd_new("gantry-ring", RING_MAPPING_SIZE, error);
    CLEANUP(close_descriptor) int output = -1;
    if (ring >= 0 && channel_attach_ring(&process->link.channel, ring, RING_CALLER, error) &&
        watch_output(process, &output, error) && spawn(process, theirs, ring, output, error))
        return process;
    process_close(process);
    return NULL;
}
