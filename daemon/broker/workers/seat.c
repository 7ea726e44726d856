#include "daemon/broker/workers/seat.h"

#include <assert.h>
#include <inttypes.h>

#include "daemon/broker/base/log.h"
#include "daemon/broker/workers/seat_placement.h"

/* Until then, a worker that failed to start answers for the next, which would fail as slowly. */
#define START_RETRY SECOND
/* Long enough for whoever stopped a worker for a moment to let it go on. */
#define FROZEN_LIMIT (4 * SECOND)

enum {
    MAX_FAILED_STARTS = 4
};

void seat_init(Seat *seat, Tenant *tenant, Device *device, const SeatHooks *hooks) {
    *seat = (Seat){tenant, device, tenant->clock, hooks, .generation = 1};
    list_init(&seat->serving);
    chores_init(&seat->chores, seat->clock);
    seat->facts = device->facts;
    tenant->account->seats++;
    /* A refusal comes again when it needs a worker. */
    shares_claim(device->devices, tenant->account, &(Error){0});
    seat_place(seat);
}

void seat_deinit(Seat *seat) {
    assert(seat->state == SEAT_EMPTY);
    seat_give_up_room(seat);
    failure_unref(&seat->start_failure);
    Account *account = seat->tenant->account;
    if (--account->seats == 0)
        shares_release(account);
}

void seat_start_chore(Seat *seat, Chore *chore, const ChoreOrder *order) {
    seat_touch(seat);
    chores_add(&seat->chores, chore, order);
}

/* Losing a worker */

void seat_stop(Seat *seat, const Error *why) {
    if (seat->state == SEAT_EMPTY || seat->stopped)
        return;
    seat->stopped = true;
    seat->stopped_for = *why;
    worker_kill(seat->worker);
}

void seat_dismiss(Seat *seat) {
    seat_stop(seat, &(Error){.message = "the domain was idle"});
}

static void record_fault(Seat *seat, const Error *why) {
    Tenant *tenant = seat->tenant;
    Fault fault = {
        .time = time(NULL), .noticed_at = seat->worker->dying_since, .device = seat->device->index};
    snprintf(fault.domain, sizeof fault.domain, "%s", tenant->name);
    snprintf(fault.message, sizeof fault.message, "%.*s", (int)sizeof fault.message - 1,
             why->message);
    tenant->faults++;
    account_note_fault(tenant->account, &fault);
    log_event(LOG_WARNING, "%s lost its worker on device %" PRIu32 ": %s", tenant->name,
              fault.device, why->message);
}

/* Whether those who wait for the worker should be told of its death, and not just try again. */
static bool has_failed_to_start(const Seat *seat) {
    /* One that was killed or frozen from outside deserves more tries than one that gave up. */
    bool gave_up = seat->worker->killed && !seat->frozen_since;
    return gave_up || seat->failed_starts >= MAX_FAILED_STARTS;
}

static Failure *record_start_failure(Seat *seat, const Error *why) {
    Error error = *why;
    if (error.code != GANTRY_E_OUT_OF_MEMORY)
        error.code = GANTRY_E_DRIVER;
    error_prefix(&error, "cannot start a worker on device %" PRIu32 ": ", seat->device->index);
    failure_unref(&seat->start_failure);
    seat->start_failure = failure_new(&error);
    seat->start_failed_at = seat_now(seat);
    if (!seat->worker->ready && !seat->facts.is_share)
        seat->device->problem = *why;
    return seat->start_failure;
}

/* Whether a module that was being compiled or loaded may be why the worker has gone. */
static bool suspects_module(const Seat *seat, const Error *why) {
    if (seat->stopped)
        return why->code == GANTRY_E_BAD_MODULE;
    bool kernel_crashed = why->code == GANTRY_E_FAULT && seat->chores.has_work;
    return !kernel_crashed;
}

/* Returns what those who wait for the worker are to be told, if anything. */
static Failure *account_for_loss(Seat *seat, const Error *why) {
    const Worker *worker = seat->worker;
    if (why->code == GANTRY_OK || why->code == GANTRY_E_DISCONNECTED)
        return NULL;
    if (worker->placement.overlaps && !worker->ready) {
        if (!seat->stopped)
            seat_note_turned_away(seat, why);
        return NULL;
    }
    record_fault(seat, why);
    if (seat->stopped && (why->code == GANTRY_E_ABORTED || why->code == GANTRY_E_MAYBE_FAULT))
        return NULL;

    Account *account = seat->tenant->account;
    account_strike(account, seat->device->index, seat_now(seat));
    if (seat->state == SEAT_SERVING) {
        account_note_offence(account, seat->device->index, true, seat_now(seat));
        return NULL;
    }
    seat->failed_starts++;
    return has_failed_to_start(seat) ? record_start_failure(seat, why) : NULL;
}

static void lose_worker(Seat *seat, const Error *death) {
    bool stopped = seat->stopped;
    const Error *why = stopped ? &seat->stopped_for : death;
    const Error *module_suspicion = suspects_module(seat, why) ? why : NULL;
    if (seat->state == SEAT_SERVING)
        seat->failed_starts = 0;
    Failure *start_failure = account_for_loss(seat, why);

    seat->state = SEAT_EMPTY;
    seat->worker = NULL;
    seat->stopped = seat->is_moving = seat->is_stalled = false;
    seat->frozen_since = seat->silent_since = 0;
    seat->generation++;
    chores_abort(&seat->chores, module_suspicion);
    seat->hooks->lost(seat, why, stopped);
    waiters_wake(&seat->serving, start_failure);
    clock_review_soon(seat->clock);
}

/* What the worker says */

static void serve_if_restored(Seat *seat) {
    if (seat->state != SEAT_RESTORING || seat->worker->killed)
        return;
    if (seat->chores.sent_count[LANE_QUICK])
        return;
    seat->state = SEAT_SERVING;
    waiters_wake(&seat->serving, NULL);
}

static void restore(Seat *seat) {
    seat->device->problem.code = GANTRY_OK;
    failure_unref(&seat->start_failure);
    seat->admission.deferred_since = seat->silent_since = 0;
    seat->state = SEAT_RESTORING;
    seat->chores.worker = seat->worker;
    seat->hooks->restore(seat);
    serve_if_restored(seat);
}

static void on_ready(Worker *worker, const Ready *ready) {
    Seat *seat = worker->holder;
    share_correct(worker->placement.share, seat->device, ready->device.multiprocessors);
    seat_place(seat);
    if (!seat->stopped)
        restore(seat);
}

static bool on_report(Worker *worker, const Record *report) {
    Seat *seat = worker->holder;
    if (report->size < (report->type == REPORT_ANSWER ? sizeof(Answer) : sizeof(WorkReport)))
        return false;
    if (report->type != REPORT_ANSWER)
        return seat->hooks->report(seat, (const void *)report);
    seat->silent_since = 0;
    if (!chores_answer(&seat->chores, worker, (const void *)report))
        return false;
    serve_if_restored(seat);
    return true;
}

static bool on_poll(Worker *worker) {
    Seat *seat = worker->holder;
    return seat->hooks->poll(seat);
}

/*
 * The death of a process takes a third of a second, but a fault has already ended every kernel of
 * its context. Only copies can outlive it, so without those the spare can take over at once.
 */
static void on_faulted(Worker *worker, const Error *why) {
    Seat *seat = worker->holder;
    if (worker->placement.overlaps) {
        seat->hooks->crashed(seat, why);
        return;
    }
    if (seat->state != SEAT_SERVING || !device_can_bury(seat->device))
        return;
    if (seat->chores.sent_count[LANE_QUICK] || seat->hooks->may_be_copying(seat))
        return;
    worker_read_output(worker);
    lose_worker(seat, why);
    device_bury(seat->device, worker);
    /* Now, while the driver's locks are free. */
    seat_ready(seat, &(Setback){0});
}

static void on_output(Worker *worker, Text text) {
    Seat *seat = worker->holder;
    seat->hooks->output(seat, text);
}

static void on_ended(Worker *worker, const Error *why) {
    Seat *seat = worker->holder;
    device_vacate(seat->device);
    lose_worker(seat, why);
}

static bool is_busy(const Worker *worker) {
    const Seat *seat = worker->holder;
    return seat_has_work_on_device(seat) || seat->is_stalled;
}

static void on_evicted(Worker *worker, const Error *why) {
    seat_stop(worker->holder, why);
}

/* Getting a worker */

static bool has_just_failed(const Seat *seat) {
    return seat->start_failure && clock_since(seat->clock, seat->start_failed_at) < START_RETRY;
}

/* An account backs off after repeated faults. */
static bool must_wait_to_start(const Seat *seat) {
    const Account *account = seat->tenant->account;
    if (seat->placement.overlaps && admission_must_wait(&seat->admission, device_mps(seat->device)))
        return true;
    return seat_now(seat) < account->resumes_at || device_is_being_vacated(seat->device);
}

static bool start(Seat *seat, Setback *setback) {
    static const WorkerHooks hooks = {on_ready,  on_report, on_poll, on_faulted,
                                      on_output, on_ended,  is_busy, on_evicted};
    Device *device = seat->device;
    Error *error = &setback->error;
    if (device->devices->phase == PHASE_STOPPING)
        return refuse(error, DISCONNECTED, "the daemon is stopping");
    if (has_just_failed(seat)) {
        *error = seat->start_failure->error;
        return false;
    }
    if (!device_check_vacant(device, error))
        return false;
    if (!seat_pay(seat, setback)) {
        error_prefix(error, "no room for a context: ");
        return false;
    }

    seat->worker = device_take_worker(device, seat->placement, &hooks, seat, error);
    if (!seat->worker)
        return false;
    log_event(LOG_INFO, "worker %d serves %s on device %" PRIu32, seat->worker->child.pid,
              seat->tenant->name, device->index);
    seat->state = SEAT_STARTING;
    if (seat->worker->ready)
        restore(seat);
    return true;
}

static bool takes_requests(const Seat *seat) {
    return seat_is_serving(seat) && !seat->is_moving;
}

static bool start_if_due(Seat *seat, Setback *setback) {
    if (!shares_claim(seat->device->devices, seat->tenant->account, &setback->error))
        return false;
    seat_place(seat);
    return must_wait_to_start(seat) ? true : start(seat, setback);
}

bool seat_ready(Seat *seat, Setback *setback) {
    if (takes_requests(seat))
        return true;
    seat_touch(seat);
    if (seat->state == SEAT_EMPTY && !start_if_due(seat, setback))
        return false;
    /* A spare that is ready, and has nothing to restore, serves at once. */
    if (takes_requests(seat))
        return true;
    return wait_for(setback, &seat->serving);
}

/* Reviews */

bool seat_is_busy(const Seat *seat) {
    if (seat->chores.has_work || chores_are_pending(&seat->chores))
        return true;
    if (!list_is_empty(&seat->serving))
        return true;
    return seat->state != SEAT_EMPTY && !seat_is_serving(seat);
}

static void stop_if_stuck(Seat *seat, uint64_t load_timeout) {
    if (!chores_are_stuck(&seat->chores, load_timeout))
        return;
    Error why;
    error_set(&why, GANTRY_E_BAD_MODULE,
              "the worker was stopped after %g s on one module, the load_timeout limit",
              (double)load_timeout / SECOND);
    seat_stop(seat, &why);
}

/* A worker that someone has frozen does no harm until it is needed. */
static void stop_if_frozen(Seat *seat) {
    if (!seat_is_busy(seat) || !worker_is_frozen(seat->worker))
        seat->frozen_since = 0;
    else if (!seat->frozen_since)
        seat->frozen_since = seat_now(seat);
    else if (clock_since(seat->clock, seat->frozen_since) >= FROZEN_LIMIT)
        seat_stop(seat, &(Error){GANTRY_E_DRIVER,
                                 .message = "the worker was stopped by a signal from outside"});
}

void seat_review(Seat *seat) {
    const Tenant *tenant = seat->tenant;
    seat_place(seat);
    if (seat->state == SEAT_EMPTY) {
        if (!must_wait_to_start(seat))
            waiters_wake(&seat->serving, NULL);
        return;
    }
    if (seat->stopped)
        return;
    chores_review(&seat->chores, tenant->config->drain_wait, room_needs_unpinning(tenant->account));
    stop_if_frozen(seat);
    stop_if_stuck(seat, tenant->config->load_timeout);
    seat_stop_if_stalled(seat);
    seat_move_if_idle(seat);
}

const char *seat_problem(const Seat *seat) {
    if (seat->worker && worker_is_frozen(seat->worker))
        return "the worker has been stopped by a signal from outside, and will be replaced";
    if (seat->is_moving && seat->chores.has_work)
        return "new work is held back until a running kernel ends, to change the domain's overlap "
               "or its share";
    if (seat->chores.draining && seat->chores.has_work)
        return "new work is held back until a running kernel ends, to load a module, unpin "
               "memory or build a graph";
    return has_just_failed(seat) ? seat->start_failure->error.message : NULL;
}
