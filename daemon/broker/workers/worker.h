/*
 * A worker as the broker sees it: a child process, a link to it, and a pipe with what it prints.
 *
 * It starts, says that it is ready, obeys commands, and at some point dies: by itself, with or
 * without last words, or because the broker kills it. Only when it has been reaped is it certain
 * that none of its kernels runs any more, and only then is its holder told that it has ended.
 */
#pragma once

#include "daemon/broker/base/link.h"
#include "daemon/broker/workers/mps.h"
#include "daemon/worker/command.h"

/* What all workers are started with. */
typedef struct {
    Links *links;
    const Config *config;
    int executable, cpu_library; /* descriptors */
    int driver, compiler;        /* NVIDIA's libraries; -1 until a worker has found them by name */
    bool on_cpu;
    DeviceChoice choice; /* as the config was at the start */
    size_t worker_count;
    Mps mps;
} Spawner;

/* What a worker is fixed to for its life. All zeros is a context of its own on the whole device. */
typedef struct {
    bool overlaps; /* it is a client of the daemon's MPS server */
    DeviceShare share;
} Placement;

static inline bool share_equals(DeviceShare a, DeviceShare b) {
    return a.group_size == b.group_size && a.first == b.first && a.count == b.count;
}

static inline bool placement_equals(Placement a, Placement b) {
    return a.overlaps == b.overlaps && share_equals(a.share, b.share);
}

/* The driver's number for one of the daemon's devices. */
static inline uint32_t spawner_ordinal(const Spawner *spawner, uint32_t device) {
    return spawner->choice.count ? spawner->choice.ordinals[device] : device;
}

typedef struct Worker Worker;

/* How to tell whoever holds the worker: its device while it is a spare, and then a seat. */
typedef struct {
    void (*ready)(Worker *worker, const Ready *ready);
    /* Any other report but its last words. False if it makes no sense. */
    bool (*report)(Worker *worker, const Record *report);
    /* Called on each turn while it is hot; says whether it found anything. May be NULL. */
    bool (*poll)(Worker *worker);
    /* A kernel crashed. The worker is then killed, unless this hands it on. May be NULL. */
    void (*faulted)(Worker *worker, const Error *why);
    void (*output)(Worker *worker, Text text);
    /* It can touch no memory any more. The holder must forget it. */
    void (*ended)(Worker *worker, const Error *why);

    /* Only an overlapping worker's holder needs these two. Whether it may have work on the GPU: */
    bool (*is_busy)(const Worker *worker);
    /* It is being killed, for the sake of the MPS server. */
    void (*evicted)(Worker *worker, const Error *why);
} WorkerHooks;

extern const MpsHooks worker_mps_hooks;

struct Worker {
    const WorkerHooks *hooks;
    void *holder;
    uint32_t device;
    Placement placement;
    MpsClient client; /* if it overlaps */
    bool ready;
    const Marker *markers;

    bool paused; /* by the broker */
    bool killed, reaped;
    uint64_t dying_since;
    Error last_words; /* or the broker's account of its death */

    Spawner *spawner;
    Link link;
    uv_process_t child;
    uv_poll_t output_poll;
    int output;
    int doorbell;
    unsigned open_handles; /* of the three above; it is freed when the loop has closed them all */
};

enum {
    /* What the broker keeps open for each: its socket, its pipe and its doorbell. */
    DESCRIPTORS_A_WORKER = 3
};

Worker *worker_start(Spawner *spawner, uint32_t device, Placement placement,
                     const WorkerHooks *hooks, void *holder, Error *error);

static inline void worker_hand_to(Worker *worker, const WorkerHooks *hooks, void *holder) {
    worker->hooks = hooks;
    worker->holder = holder;
}

/* What is appended here is sent at the end of this turn. */
Bytes *worker_commands(Worker *worker);

/*
 * The driver's threads never quite sleep, so an idle worker is paused until its next command. One
 * that overlaps is left running: NVIDIA does not say that an MPS client may be stopped.
 */
void worker_pause(Worker *worker);

/* Whether someone other than the broker has stopped it with a signal. A debugger does not count. */
bool worker_is_frozen(const Worker *worker);

/* Its end comes later, from the loop. */
void worker_kill(Worker *worker);

/* A crash has ended all the kernels of this overlapping worker, so it can simply be killed. */
void worker_note_crash(Worker *worker);

/* The same as worker_kill, for a worker that has done something wrong. `why` ends "was stopped
 * because". */
void worker_condemn(Worker *worker, const char *why);

/* Whether all that it has said so far has been heard. */
static inline bool worker_is_heard(const Worker *worker) {
    const Channel *channel = &worker->link.channel;
    return !bytes_length(&channel->input) && !ring_available(&channel->ring);
}

/* Its markers and reports prove nothing then: streams go on after kernels that MPS cuts short. */
static inline bool worker_is_halting(const Worker *worker) {
    return worker->client.halting_since != 0;
}

static inline bool worker_is_dying(const Worker *worker) {
    return worker->killed || worker->link.channel.ended;
}

/*
 * From now on, a request that wakes the broker through this client's socket wakes the worker too,
 * so that the two wake-ups take the time of one. The doorbell is an epoll descriptor, from which
 * the worker learns only that something has come.
 */
void worker_wire_doorbell(Worker *worker, const Link *client);

/* Ends its nap, unless workers do not spin. */
void worker_rouse(Worker *worker);

/* Hands its holder what it has printed so far. */
void worker_read_output(Worker *worker);
