/*
 * The place of one domain's worker on one device. Workers come and go, and the seat stays.
 *
 *   EMPTY      There is no worker. The first attempt that needs one takes the spare.
 *   STARTING   The worker has yet to say that it is ready.
 *   RESTORING  It is mapping the memory that its domain has. It takes chores, but no work.
 *   SERVING    It takes work too.
 *
 * From any of the last three the seat falls EMPTY when its worker has ended, and its `generation`
 * goes up. Whatever was put in a worker (a mapping, a module, a graph) notes the generation, and so
 * knows that it has to be put there again.
 *
 * A worker cannot change its placement. When the seat's changes, it *moves*: new requests wait, the
 * worker is dismissed once it has finished what it has, and the next starts in the new place.
 */
#pragma once

#include "daemon/broker/workers/chore.h"
#include "daemon/broker/workers/placement.h"

typedef enum {
    SEAT_EMPTY,
    SEAT_STARTING,
    SEAT_RESTORING,
    SEAT_SERVING,
} SeatState;

typedef struct Seat Seat;

/* What the seat needs of the layers above it. */
typedef struct {
    /* Starts the quick chores that bring a new worker up to date. */
    void (*restore)(Seat *seat);
    /* A report about work. False if it makes no sense. */
    bool (*report)(Seat *seat, const WorkReport *report);
    /* Looks for work that has ended, and says whether there was any. */
    bool (*poll)(Seat *seat);
    /* Whether a copy may be under way beside whichever kernel has just crashed. */
    bool (*may_be_copying)(const Seat *seat);
    /* Whether the worker holds variables that kernels may have written. */
    bool (*has_state)(const Seat *seat);
    /* Its worker overlaps, and is the first to tell of a crash. */
    void (*crashed)(Seat *seat, const Error *fault);
    void (*output)(Seat *seat, Text text);
    /* The worker is gone, and the seat is empty. `stopped` says that the broker chose that. */
    void (*lost)(Seat *seat, const Error *why, bool stopped);
} SeatHooks;

struct Seat {
    Tenant *tenant;
    Device *device;
    Clock *clock;
    const SeatHooks *hooks;

    SeatState state;
    bool is_moving;
    Worker *worker;
    uint64_t generation;
    Waiters serving;
    Chores chores;
    uint64_t last_id;
    uint64_t touched_at;

    /*
     * The broker has killed the worker. A reason without a code is that it was not needed. ABORTED
     * is that the domain was not to blame, and MAYBE_FAULT that it may not have been.
     */
    bool stopped;
    Error stopped_for;
    uint64_t frozen_since; /* 0 unless someone else has stopped the worker */

    unsigned failed_starts; /* in a row */
    Failure *start_failure;
    uint64_t start_failed_at;

    /* For a context. They outlast the worker, so that an idle domain can always come back. */
    Charge account_charge, device_charge, descriptor_charge;

    Placement placement; /* where its next work is to run */
    Admission admission;
    uint64_t silent_since; /* 0 unless an overlapping worker owes an answer that should be quick */
    bool is_stalled;       /* it has been stopped for that */
    DeviceFacts facts;     /* the device's, as they are in that place; plans go by these */
};

void seat_init(Seat *seat, Tenant *tenant, Device *device, const SeatHooks *hooks);
/* It must be empty. */
void seat_deinit(Seat *seat);

static inline uint64_t seat_now(const Seat *seat) {
    return seat->clock->now;
}

/* Names a module or a graph in the seat's workers. Never 0. */
static inline uint64_t seat_new_id(Seat *seat) {
    return ++seat->last_id;
}

/* Notes that it is in use, and has it reviewed. */
static inline void seat_touch(Seat *seat) {
    seat->touched_at = seat_now(seat);
    clock_review_soon(seat->clock);
}

static inline bool seat_is_serving(const Seat *seat) {
    return seat->state == SEAT_SERVING && !worker_is_dying(seat->worker);
}

static inline bool seat_has_work_on_device(const Seat *seat) {
    return seat->chores.has_work || !list_is_empty(&seat->chores.sent);
}

/* Chooses its placement again. Each review does, and so must whoever changes quotas. */
void seat_place(Seat *seat);

/* Why it takes turns although its account may overlap, or NULL. */
const char *seat_obstacle(const Seat *seat);

/* Whether a worker serves it; if not, sees to that. */
bool seat_ready(Seat *seat, Setback *setback);

/* It must have a worker that has been ready. */
void seat_start_chore(Seat *seat, Chore *chore, const ChoreOrder *order);

/* Whether `size` more bytes fit both the account and the device; if not, sees to that. */
bool seat_room_ready(Seat *seat, uint64_t size, Setback *setback);

/* Kills the worker. What it was doing fails later, once it is dead. */
void seat_stop(Seat *seat, const Error *why);

/* The same for a worker that is not needed, which is nobody's fault. */
void seat_dismiss(Seat *seat);

/* Charges for a context, if there is room for one; if not, sees to that. */
bool seat_pay(Seat *seat, Setback *setback);

/* The same without asking. */
void seat_keep_room(Seat *seat);

/* For a context that holds no memory: refunds it, or marks that it will be once the worker ends. */
void seat_give_up_room(Seat *seat);

/* Whether it is doing anything, or anything waits for it. */
bool seat_is_busy(const Seat *seat);

/* Sends chores that are due, and stops a worker that hangs. */
void seat_review(Seat *seat);

/* Why it cannot take work for now, or NULL. */
const char *seat_problem(const Seat *seat);
