/* A worker's start, its loop and its end. Only the broker runs this program. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#include "daemon/worker/share.h"
#include "daemon/worker/worker.h"
#include "protocol/spin.h"

#define SHORTEST_NAP (10 * MICROSECOND)
#define NAP_FRACTION 16

enum {
    /* Reports can wait so long, since a broker that is sending commands sees the markers itself. */
    COMMANDS_A_TURN = 8,
    RINGS_A_READ = 64,
};

/* For commands if it is `reading`, and for room if it has output. True if the doorbell rang. */
static bool wait_for_broker(Worker *worker, bool reading, const struct timespec *timeout) {
    Channel *channel = &worker->channel;
    struct pollfd waits[] = {
        {channel->socket, channel_wants_writable(channel) ? POLLIN | POLLOUT : POLLIN, 0},
        {worker->chores.finished.bell, POLLIN, 0},
        {WORKER_DOORBELL, POLLIN, 0},
    };
    if (!channel_doze(channel, reading))
        return false;
    ppoll(waits, LENGTH(waits), timeout, NULL);
    channel_wake(channel);
    /* Commands come first. Their wake-up is still there for the next wait to read. */
    if (waits[0].revents && !(reading && ring_available(&channel->ring)))
        channel_read_wakeups(channel);
    if (waits[1].revents)
        eventfd_read(waits[1].fd, &(eventfd_t){0});
    if (waits[2].revents)
        epoll_wait(WORKER_DOORBELL, (struct epoll_event[RINGS_A_READ]){0}, RINGS_A_READ, 0);
    return waits[2].revents;
}

void worker_flush(Worker *worker) {
    Channel *channel = &worker->channel;
    for (channel_flush(channel); bytes_length(&channel->output) && !channel->ended;
         channel_flush(channel))
        wait_for_broker(worker, false, NULL);
}

void worker_die(Worker *worker, const Error *error) {
    Channel *channel = &worker->channel;
    slots_report(worker);
    LastWords words = {.code = error->code};
    /* Unlike a query, this makes the driver print what a failed assertion said. */
    if (error->code == GANTRY_E_FAULT)
        words.is_assertion = cu.StreamSynchronize(worker->chore_stream) == CUDA_ERROR_ASSERT;
    fflush(stdout);

    size_t start = RECORD_BEGIN(&channel->output, REPORT_FATAL, &words);
    bytes_append(&channel->output, error->message, strlen(error->message) + 1);
    record_end(&channel->output, start);
    worker_flush(worker);
    /* Exiting holds the driver's locks for a long time, so the broker chooses the moment. */
    while (!channel->ended)
        wait_for_broker(worker, false, NULL);
    _exit(EXIT_FAILURE);
}

static void obey(Worker *worker, const void *command) {
    Error error;
    switch (((const Record *)command)->type) {
    case COMMAND_WORK:
        slots_submit(worker, command);
        break;
    case COMMAND_DEFINE_GRAPH:
        graphs_define(worker, command);
        break;
    case COMMAND_DROP_GRAPH:
        graphs_drop(&worker->graphs, command);
        break;
    case CHORE_LOAD:
        if (((const ImageChore *)command)->asserts)
            slots_expect_assertions(worker);
        chores_begin(worker, command);
        break;
    case CHORE_UNLOAD:
        if (!shuttles_park(&worker->shuttles, &error))
            worker_die(worker, &error);
        chores_begin(worker, command);
        break;
    default:
        chores_begin(worker, command);
    }
}

static const Record *first_command(const Bytes *input) {
    Text commands = bytes_text(input);
    return record_next(&commands);
}

static bool obey_some(Worker *worker) {
    Bytes *input = &worker->channel.input;
    bool active = false;
    for (int i = 0; i < COMMANDS_A_TURN; i++) {
        const Record *command = first_command(input);
        if (!command && channel_receive(&worker->channel, false)) {
            active = true;
            command = first_command(input);
        }
        if (!command) {
            slots_mark(worker);
            return active;
        }
        obey(worker, command);
        bytes_consume(input, record_stride(command));
        active = true;
    }
    return true;
}

/*
 * Nothing wakes a worker when a kernel ends, so it naps. A broker that spins watches the markers
 * itself. Otherwise the worker is the first to know, and naps for only a part of the time so far.
 */
static uint64_t time_to_next_look(const Spin *spin) {
    uint64_t waited = monotonic_ns() - spin->since;
    if (waited >= LONG_WAIT)
        return MILLISECOND;
    if (spin->budget)
        return LONGEST_NAP;
    return MIN(MAX(waited / NAP_FRACTION, SHORTEST_NAP), LONGEST_NAP);
}

/* After a sleep, a launch takes many times as long. The broker's own waking leaves time for one. */
static void warm_up(Worker *worker) {
    /* A load would block it. Under MPS, the broker must know of every kernel that it may kill. */
    if (worker->chores.unanswered || worker->device.ready.device.is_under_mps)
        return;
    if (!ring_available(&worker->channel.ring))
        slots_warm_up(worker);
}

/* True if the doorbell rang. */
static bool rest(Worker *worker, const Spin *spin) {
    if (worker->slots.busy_count) {
        slots_check_health(worker);
        return wait_for_broker(worker, true, &(struct timespec){0, (long)time_to_next_look(spin)});
    }
    if (spin_may_nap(spin))
        return wait_for_broker(worker, true, &(struct timespec){0, LONGEST_NAP});
    bool has_rung = wait_for_broker(worker, true, NULL);
    if (has_rung)
        warm_up(worker);
    return has_rung;
}

/* Waiting for the next command and waiting for work to end each have a patience of their own. */
static _Noreturn void serve(Worker *worker, uint64_t spin_budget) {
    Spin for_commands = spin_new(spin_budget), for_work = spin_new(spin_work_budget(spin_budget));
    Spin *spin = &for_commands;
    while (!worker->channel.ended) {
        bool active = obey_some(worker);
        active |= slots_report(worker);
        active |= chores_answer(worker);
        channel_flush(&worker->channel);
        if (worker->slots.busy_count == 0)
            shuttles_build(&worker->shuttles);
        if (!active && spin_again(spin))
            continue;
        bool work_is_coming = !active && rest(worker, spin);
        if (!active && !work_is_coming)
            continue;

        spin_renew(spin);
        Spin *next = worker->slots.busy_count || work_is_coming ? &for_work : &for_commands;
        if (next != spin)
            spin_begin(next);
        spin = next;
    }
    _exit(EXIT_SUCCESS);
}

/* What chores use too is made in the primary context, before this thread enters its share. */
static bool open_device(Worker *worker, char **argv, Error *error) {
    Device *device = &worker->device;
    if (!driver_open(argv[1], argv[2], &device->ready.files, error))
        return false;
    if (!device_open(device, (int)strtol(argv[3], NULL, 10), error))
        return false;
    if (!device_new_stream(device, MAX_PRIORITY, &worker->chore_stream, error))
        return false;
    if (!modules_init(&worker->modules, device, error))
        return false;
    return share_enter(device, argv[5], error);
}

static bool prepare_for_work(Worker *worker, uint64_t spin_budget, Error *error) {
    /* A share has no shuttles: a node that is given a function runs on the whole device. */
    CUfunction nothing = modules_find(&worker->modules, BUILTIN_MODULE)->kernels[BUILTIN_NOTHING];
    bool is_share = worker->device.ready.device.is_share;
    if (!is_share && !shuttles_init(&worker->shuttles, nothing, error))
        return false;
    if (!slots_init(worker, error))
        return false;
    return chores_start(worker, spin_budget, error);
}

int main(int argc, char **argv) {
    static Worker worker = {.chores.finished.bell = -1};
    Error error;
    channel_init(&worker.channel, WORKER_SOCKET);
    if (argc != 6 || !channel_attach_ring(&worker.channel, WORKER_RING, RING_SERVER, &error)) {
        fputs("gantry-worker: this program is started by gantryd\n", stderr);
        return EXIT_FAILURE;
    }

    /* It ends when the broker says or dies, and so outlasts a SIGTERM that is meant for both. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGTERM, SIG_IGN);
    prctl(PR_SET_NAME, "gantry-worker");
    prctl(PR_SET_TIMERSLACK, MICROSECOND);

    uint64_t spin_budget = strtoull(argv[4], NULL, 10);
    if (!open_device(&worker, argv, &error) || !prepare_for_work(&worker, spin_budget, &error))
        worker_die(&worker, &error);

    RECORD_APPEND(&worker.channel.output, REPORT_READY, &worker.device.ready);
    serve(&worker, spin_budget);
}
