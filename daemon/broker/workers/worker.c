#include "daemon/broker/workers/worker.h"

#include <inttypes.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "daemon/broker/workers/environment.h"
#include "protocol/memfd.h"

enum {
    MAX_REPORT = 64 << 20,
    /* All that a pipe holds: more would be text that came later. */
    OUTPUT_A_TURN = 64 << 10,
};

/* Signals */

static void note_dying(Worker *worker) {
    if (!worker->dying_since)
        worker->dying_since = worker->link.clock->now;
}

static void kill_process(Worker *worker) {
    /* Once it has been reaped, its pid may be another process's. */
    if (!worker->reaped)
        uv_process_kill(&worker->child, SIGKILL);
}

/* Under MPS, the end of a process is not the end of its kernels. */
static bool needs_halting(const Worker *worker) {
    if (!worker->placement.overlaps || worker->client.is_halted)
        return false;
    return worker->hooks->is_busy(worker);
}

void worker_kill(Worker *worker) {
    if (worker->killed)
        return;
    worker->killed = true;
    note_dying(worker);
    if (worker->reaped)
        return;
    if (!needs_halting(worker) || !mps_halt(&worker->spawner->mps, &worker->client))
        kill_process(worker);
}

void worker_note_crash(Worker *worker) {
    worker->client.is_halted = true;
    /* It may have been waiting to be halted. */
    if (worker->killed)
        kill_process(worker);
}

void worker_condemn(Worker *worker, const char *why) {
    if (!worker->killed)
        error_set(&worker->last_words, GANTRY_E_DRIVER, "the worker was stopped because %s", why);
    worker_kill(worker);
}

void worker_pause(Worker *worker) {
    if (worker->placement.overlaps)
        return;
    if (!worker->paused)
        uv_process_kill(&worker->child, SIGSTOP);
    worker->paused = true;
}

bool worker_is_frozen(const Worker *worker) {
    if (worker->paused || worker->killed)
        return false;
    /* WNOWAIT leaves the state to be seen again, and an exit to libuv. */
    siginfo_t state = {0};
    waitid(P_PID, (id_t)worker->child.pid, &state, WSTOPPED | WNOHANG | WNOWAIT);
    return state.si_pid != 0;
}

Bytes *worker_commands(Worker *worker) {
    if (worker->paused)
        uv_process_kill(&worker->child, SIGCONT);
    worker->paused = false;
    return link_output(&worker->link);
}

void worker_wire_doorbell(Worker *worker, const Link *client) {
    /* A worker that does not spin would be asleep again before the command came. */
    const Config *config = worker->spawner->config;
    if (config->spin == 0)
        return;
    /* A failure costs only speed. The socket leaves the set when it is closed. */
    struct epoll_event rings = {.events = EPOLLIN | EPOLLET};
    epoll_ctl(worker->doorbell, EPOLL_CTL_ADD, client->channel.socket, &rings);
}

void worker_rouse(Worker *worker) {
    if (worker->spawner->config->spin)
        channel_rouse(&worker->link.channel);
}

/* What it prints */

void worker_read_output(Worker *worker) {
    char text[OUTPUT_A_TURN];
    ssize_t length = read(worker->output, text, sizeof text);
    if (length > 0)
        worker->hooks->output(worker, (Text){text, (size_t)length});
    else if (length == 0)
        uv_poll_stop(&worker->output_poll);
}

static void on_output(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    worker_read_output(poll->data);
}

/* What it reports. A kernel can scribble on any of it, so nothing is taken on trust. */

static void hear_last_words(Worker *worker, const LastWords *words) {
    Text message = RECORD_TAIL(words);
    error_set(&worker->last_words, words->code ?: GANTRY_E_DRIVER, "%.*s", (int)message.length,
              message.data);
    note_dying(worker);

    const WorkerHooks *hooks = worker->hooks;
    bool is_alive = !worker->killed && !worker->reaped;
    /* The other overlapping workers run on, and killing them would be unsafe. */
    if (words->is_assertion && worker->placement.overlaps)
        worker_note_crash(worker);
    else if (words->code == GANTRY_E_FAULT && is_alive && hooks->faulted)
        hooks->faulted(worker, &worker->last_words);
    /* A worker does not exit after its last words: the broker chooses the moment. */
    if (worker->hooks == hooks)
        worker_kill(worker);
}

/* False if the report makes no sense. */
static bool hear(Worker *worker, const Record *report) {
    if (report->type == REPORT_FATAL && report->size > sizeof(LastWords)) {
        hear_last_words(worker, (const void *)report);
        return true;
    }
    if (worker_is_halting(worker))
        return true;
    if (worker->ready)
        return worker->hooks->report(worker, report);
    if (report->type != REPORT_READY || report->size != sizeof(Ready))
        return false;
    const Ready *ready = (const void *)report;
    /* A driver that cannot reach the server goes on without it, and says nothing. */
    if (worker->placement.overlaps && !ready->device.is_under_mps) {
        worker_condemn(worker, "its driver did not join the server");
        return true;
    }
    worker->ready = true;
    worker->hooks->ready(worker, ready);
    return true;
}

static bool serve(Link *link) {
    Worker *worker = CONTAINER_OF(link, Worker, link);
    Channel *channel = &link->channel;
    bool heard = false;
    Text reports = bytes_text(&channel->input);
    for (const Record *report; (report = record_next(&reports)); heard = true)
        if (!hear(worker, report))
            worker_condemn(worker, "it sent a report that made no sense");
    bytes_consume(&channel->input, bytes_length(&channel->input) - reports.length);

    if (reports.length > MAX_REPORT) {
        worker_condemn(worker, "it sent too large a report");
        bytes_truncate(&channel->input, 0);
    }
    /* A hang-up is a worker that is exiting, and its status will say why. */
    if (channel->ended && channel->ended != ECONNRESET)
        worker_condemn(worker, strerror(channel->ended));
    return heard;
}

static bool poll_holder(Link *link) {
    Worker *worker = CONTAINER_OF(link, Worker, link);
    link->is_awaited = false; /* unless the holder says otherwise */
    return worker->hooks->poll ? worker->hooks->poll(worker) : false;
}

/* Ending */

static void release_handle(Worker *worker) {
    worker->open_handles--;
    if (worker->open_handles)
        return;
    channel_deinit(&worker->link.channel);
    close_descriptor(&worker->output);
    close_descriptor(&worker->doorbell);
    if (worker->markers)
        munmap((void *)worker->markers, MARKERS_SIZE);
    worker->spawner->worker_count--;
    free(worker);
}

static void on_handle_closed(uv_handle_t *handle) {
    release_handle(handle->data);
}

static void on_link_closed(Link *link) {
    release_handle(CONTAINER_OF(link, Worker, link));
}

/* A handle has `data` once the loop knows it. */
static void close_handles(Worker *worker) {
    link_close(&worker->link);
    if (worker->output_poll.data)
        uv_close((uv_handle_t *)&worker->output_poll, on_handle_closed);
    if (worker->child.data)
        uv_close((uv_handle_t *)&worker->child, on_handle_closed);
}

static void end(Worker *worker) {
    if (worker->placement.overlaps)
        mps_leave(&worker->spawner->mps, &worker->client, worker->ready);
    worker->hooks->ended(worker, &worker->last_words);
    close_handles(worker);
}

static void on_reaped(uv_process_t *child, int64_t status, int signal) {
    Worker *worker = child->data;
    clock_tick(worker->link.clock);
    worker->reaped = true;
    note_dying(worker);

    /* What it said before it died still counts: work that ended, and why it gave up. */
    channel_receive(&worker->link.channel, false);
    serve(&worker->link);
    worker_read_output(worker);

    Error *why = &worker->last_words;
    if (!why->code && signal)
        error_set(why, GANTRY_E_DRIVER, "the worker died of signal %d (%s)", signal,
                  strsignal(signal));
    else if (!why->code)
        error_set(why, GANTRY_E_DRIVER, "the worker exited with status %" PRId64, status);
    if (!needs_halting(worker)) {
        end(worker);
        return;
    }
    /* Its kernels may run on until the server has gone, and so it ends only then. */
    worker->killed = true;
    mps_replace(&worker->spawner->mps, "a worker died with work on the GPU");
}

/* What the MPS server asks */

static void on_evict(MpsClient *client, const Error *why) {
    Worker *worker = CONTAINER_OF(client, Worker, client);
    if (!worker->killed)
        worker->hooks->evicted(worker, why);
    kill_process(worker);
}

static void on_halted(MpsClient *client) {
    Worker *worker = CONTAINER_OF(client, Worker, client);
    if (worker->reaped)
        end(worker);
    else
        kill_process(worker);
}

const MpsHooks worker_mps_hooks = {on_evict, on_halted};

/* Starting */

static bool spawn(Worker *worker, const int descriptors[WORKER_DESCRIPTORS], Error *error) {
    const Spawner *spawner = worker->spawner;
    uv_stdio_container_t inherited[WORKER_DESCRIPTORS] = {{.flags = UV_IGNORE}};
    for (size_t i = STDOUT_FILENO; i < WORKER_DESCRIPTORS; i++)
        if (descriptors[i] >= 0)
            inherited[i] = (uv_stdio_container_t){UV_INHERIT_FD, {.fd = descriptors[i]}};

    /* By descriptor, so that after an upgrade this broker still starts workers of its version. */
    char program[32], device[16], spin[32], share[48];
    char library[32] = "libcuda.so.1", compiler[32] = "libnvidia-ptxjitcompiler.so.1";
    snprintf(program, sizeof program, "/proc/self/fd/%d", WORKER_PROGRAM);
    if (descriptors[WORKER_LIBRARY] >= 0)
        snprintf(library, sizeof library, "/proc/self/fd/%d", WORKER_LIBRARY);
    if (descriptors[WORKER_COMPILER] >= 0)
        snprintf(compiler, sizeof compiler, "/proc/self/fd/%d", WORKER_COMPILER);
    else if (spawner->on_cpu)
        *compiler = '\0';
    snprintf(device, sizeof device, "%" PRIu32, spawner_ordinal(spawner, worker->device));
    snprintf(spin, sizeof spin, "%" PRIu64, spawner->config->spin);
    Placement placement = worker->placement;
    snprintf(share, sizeof share, SHARE_FORMAT, placement.share.group_size, placement.share.first,
             placement.share.count);
    CLEANUP(environment_deinit) Environment environment;
    environment_init(&environment, placement.overlaps ? spawner->mps.folder : NULL);
    if (environment.entries.failed)
        return refuse_no_memory(error);
    uv_process_options_t options = {
        .exit_cb = on_reaped,
        .file = program,
        .args = (char *[]){"gantry-worker", library, compiler, device, spin, share, NULL},
        .env = (char **)bytes_data(&environment.entries),
        .flags = UV_PROCESS_DETACHED, /* out of reach of a Ctrl-C that is meant for the broker */
        .stdio_count = WORKER_DESCRIPTORS,
        .stdio = inherited,
    };

    /* The handle has to be closed even if this fails. */
    int status = uv_spawn(worker->link.clock->loop, &worker->child, &options);
    worker->child.data = worker;
    worker->open_handles++;
    if (status < 0)
        return refuse(error, DRIVER, "cannot start a worker: %s", uv_strerror(status));
    return true;
}

static bool watch_output(Worker *worker, int *writing_end, Error *error) {
    uv_file ends[2];
    int status = uv_pipe(ends, UV_NONBLOCK_PIPE, 0);
    if (status == 0) {
        worker->output = ends[0];
        *writing_end = ends[1];
        status = uv_poll_init(worker->link.clock->loop, &worker->output_poll, worker->output);
    }
    if (status < 0)
        return refuse(error, OUT_OF_MEMORY, "cannot make a worker's pipe: %s", uv_strerror(status));
    worker->output_poll.data = worker;
    worker->open_handles++;
    uv_poll_start(&worker->output_poll, UV_READABLE, on_output);
    return true;
}

/* Makes the memory and the pipe that the two processes share, and starts the other. */
static bool equip_and_spawn(Worker *worker, int socket, Error *error) {
    CLEANUP(close_descriptor) int ring = memfd_new("gantry-ring", RING_MAPPING_SIZE, error);
    if (ring < 0)
        return false;
    if (!channel_attach_ring(&worker->link.channel, ring, RING_CALLER, error))
        return false;

    CLEANUP(close_descriptor) int markers = memfd_new("gantry-markers", MARKERS_SIZE, error);
    if (markers < 0)
        return false;
    worker->markers = memfd_map(markers, MARKERS_SIZE, error);
    if (!worker->markers)
        return false;

    worker->doorbell = epoll_create1(EPOLL_CLOEXEC);
    if (worker->doorbell < 0)
        return refuse(error, OUT_OF_MEMORY, "cannot make a worker's doorbell: %m");

    CLEANUP(close_descriptor) int output = -1;
    if (!watch_output(worker, &output, error))
        return false;
    const Spawner *spawner = worker->spawner;
    const int descriptors[WORKER_DESCRIPTORS] = {
        [STDOUT_FILENO] = output,
        [STDERR_FILENO] = output,
        [WORKER_SOCKET] = socket,
        [WORKER_RING] = ring,
        [WORKER_MARKERS] = markers,
        [WORKER_DOORBELL] = worker->doorbell,
        [WORKER_PROGRAM] = spawner->executable,
        [WORKER_LIBRARY] = spawner->on_cpu ? spawner->cpu_library : spawner->driver,
        [WORKER_COMPILER] = spawner->compiler,
    };
    return spawn(worker, descriptors, error);
}

Worker *worker_start(Spawner *spawner, uint32_t device, Placement placement,
                     const WorkerHooks *hooks, void *holder, Error *error) {
    static const LinkClass link_class = {serve, on_link_closed, poll_holder};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        error_set(error, GANTRY_E_OUT_OF_MEMORY, "cannot make a worker's socket: %m");
        return NULL;
    }
    CLEANUP(close_descriptor) int ours = ends[0];
    CLEANUP(close_descriptor) int theirs = ends[1];
    Worker *worker = allocate(sizeof *worker, error);
    if (!worker)
        return NULL;
    if (!link_open(&worker->link, spawner->links, &link_class, ours, error)) {
        free(worker);
        return NULL;
    }
    take_descriptor(&ours);

    worker_hand_to(worker, hooks, holder);
    worker->spawner = spawner;
    worker->device = device;
    worker->output = worker->doorbell = -1;
    worker->placement = placement;
    worker->open_handles = 1;
    spawner->worker_count++;
    if (!equip_and_spawn(worker, theirs, error)) {
        close_handles(worker);
        return NULL;
    }
    if (placement.overlaps)
        mps_join(&spawner->mps, &worker->client, worker->child.pid);
    return worker;
}
