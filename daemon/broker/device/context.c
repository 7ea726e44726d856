#include "daemon/broker/device/context.h"

#include <assert.h>
#include <inttypes.h>

#include "daemon/broker/broker.h"
#include "daemon/broker/catalog/instance.h"
#include "daemon/broker/client.h"
#include "daemon/broker/device/recovery.h"
#include "daemon/broker/domain.h"
#include "daemon/broker/log.h"
#include "daemon/broker/queue/window.h"

/* Until then, a worker that failed to start answers for the next, which would fail as slowly. */
#define START_RETRY SECOND

Context *context_new(Domain *domain, Device *device) {
    Context *context = calloc(1, sizeof *context);
    if (!context)
        return NULL;
    context->domain = domain;
    context->device = device;
    context->generation = 1;
    list_init(&context->serving);
    list_init(&context->images);
    list_init(&context->instances);
    list_init(&context->works);
    list_init(&context->gate);
    list_init(&context->tenants);
    heap_init(&context->heap);
    chores_init(&context->chores);
    windows_reset(context);
    return context;
}

void context_free(Context *context) {
    assert(context->state == CONTEXT_DORMANT && list_is_empty(&context->heap.slabs) &&
           list_is_empty(&context->instances) && !context->account_charge.meter);
    images_trim(context, 0);
    failure_unref(&context->start_failure);
    free(context);
}

uint64_t context_now(const Context *context) {
    return context->domain->broker->links.now;
}

const Config *context_config(const Context *context) {
    return &context->domain->broker->config;
}

void context_touch(Context *context) {
    context->touched_at = context_now(context);
    broker_review_soon(context->domain->broker);
}

/* The worker */

static void serve_if_restored(Context *context) {
    if (context->state != CONTEXT_RESTORING || context->chores.sent_count[LANE_QUICK])
        return;
    context->state = CONTEXT_SERVING;
    context->was_serving = true;
    waiters_wake(&context->serving, NULL);
}

static void restore(Context *context) {
    context->device->problem.code = GANTRY_OK;
    failure_unref(&context->start_failure);
    context->state = CONTEXT_RESTORING;
    heap_restore(context);
    serve_if_restored(context);
}

static void on_ready(Process *worker, const Ready *ready) {
    (void)ready;
    if (worker->context->state == CONTEXT_STARTING)
        restore(worker->context);
}

static bool on_report(Process *worker, const Record *report) {
    Context *context = worker->context;
    if (report->type != REPORT_ANSWER)
        return report->size >= sizeof(WorkReport) && window_report(context, (const void *)report);
    if (report->size < sizeof(Answer) || !chores_answer(context, (const void *)report))
        return false;
    serve_if_restored(context);
    return true;
}

static bool on_poll(Process *worker) {
    return windows_poll(worker->context);
}

/*
 * The death of a process takes a third of a second, but a fault has already ended every kernel of
 * its context. Only copies can outlive it, so without those there is no need to wait.
 */
static void on_faulted(Process *worker, const Error *why) {
    Context *context = worker->context;
    if (context->state != CONTEXT_SERVING || context->chores.sent_count[LANE_QUICK] ||
        windows_may_be_copying(context) || !device_can_bury(context->device))
        return;
    process_read_output(worker);
    context_recover(context, why);
    device_bury(context->device, worker);
    /* Now, while the driver's locks are free. */
    context_ready(context, &(Setback){0});
}

static void on_output(Process *worker, Text text) {
    list_for_each (Client, client, &worker->context->domain->clients, in_domain)
        client_send_output(client, text);
}

static void on_ended(Process *worker, const Error *why) {
    context_recover(worker->context, why);
}

/* The charge stays for as long as the context has memory, so that it can always come back to it. */
static bool charge_for_context(Context *context, Error *error) {
    Account *account = context->domain->account;
    uint64_t size = context_config(context)->context_memory;
    if (context->account_charge.meter)
        return true;
    if (!account_affords(account, DEVICE_MEMORY, size, 0, error) ||
        !device_affords(context->device, size, 0, error)) {
        error_prefix(error, "no room for a context: ");
        return false;
    }
    charge_take(&context->account_charge, &account->memory[DEVICE_MEMORY], size);
    charge_take(&context->device_charge, &context->device->memory, size);
    return true;
}

static bool start(Context *context, Error *error) {
    static const ProcessOwner owner = {on_ready,   on_report, on_poll,
                                       on_faulted, on_output, on_ended};
    if (context->domain->broker->phase == BROKER_STOPPING)
        return refuse(error, DISCONNECTED, "the daemon is stopping");
    if (context->start_failure && context_now(context) < context->start_failed_at + START_RETRY) {
        *error = context->start_failure->error;
        return false;
    }
    if (!charge_for_context(context, error) ||
        !(context->worker = device_take_worker(context->device, &owner, error)))
        return false;
    log_event(LOG_INFO, "worker %d serves %s on device %" PRIu32, context->worker->child.pid,
              context->domain->name, context->device->index);
    context->worker->context = context;
    context->state = CONTEXT_STARTING;
    context->was_serving = false;
    if (context->worker->ready)
        restore(context);
    return true;
}

static bool is_backing_off(const Context *context) {
    return context->state == CONTEXT_DORMANT &&
           context_now(context) < context->domain->account->resumes_at;
}

bool context_ready(Context *context, Setback *setback) {
    if (context->state == CONTEXT_SERVING && !process_is_dying(context->worker))
        return true;
    context_touch(context);
    if (context->state == CONTEXT_DORMANT && !is_backing_off(context) &&
        !start(context, &setback->error))
        return false;
    return (context->state == CONTEXT_SERVING && !process_is_dying(context->worker)) ||
           wait_for(setback, &context->serving);
}

const char *context_problem(const Context *context) {
    bool failed_lately =
        context->start_failure && (context->device->problem.code ||
                                   context_now(context) < context->start_failed_at + START_RETRY);
    return failed_lately ? context->start_failure->error.message : NULL;
}

void context_stop(Context *context, const Error *why) {
    if (context->state == CONTEXT_DORMANT || context->state == CONTEXT_ENDING)
        return;
    context->state = CONTEXT_ENDING;
    context->stopped_for = *why;
    process_kill(context->worker);
}

void context_give_back(Context *context) {
    context_stop(context, &(Error){.message = "the domain was idle"});
}

/* Reviews */

static bool is_busy(const Context *context) {
    return context->in_flight || chores_are_pending(&context->chores) ||
           !list_is_empty(&context->serving) ||
           (context->state != CONTEXT_SERVING && context->state != CONTEXT_DORMANT);
}

/* Pauses it after `linger` and ends it after `idle`. Says how long until the next of those. */
static uint64_t review_idle_worker(Context *context) {
    const Config *config = context_config(context);
    uint64_t waited = context_now(context) - context->touched_at;
    uint64_t idle = instances_have_state(context) ? UNLIMITED : config->idle;
    if (waited >= idle) {
        context_give_back(context);
        return UNLIMITED;
    }
    if (waited < config->linger)
        return MIN(idle, config->linger) - waited;
    process_pause(context->worker);
    return idle - waited;
}

uint64_t context_review(Context *context) {
    const Config *config = context_config(context);
    bool dormant = context->state == CONTEXT_DORMANT;
    if (dormant && !is_backing_off(context))
        waiters_wake(&context->serving, NULL);
    windows_review(context);
    chores_review(context);
    if (context->in_flight && heap_overstays_loan(context, config->grace))
        context_stop(context, &(Error){GANTRY_E_CANCELLED,
                                       .message = "work ran on after a shared buffer was revoked"});

    /* A request that waits for a chore may be counting on what it found empty a moment ago. */
    uint64_t linger = context->chores.sent_count[LANE_QUICK] ? UNLIMITED
                      : dormant                              ? 0
                                                             : config->linger;
    bool lingering = heap_trim(context, linger);
    lingering |= instances_trim(context, linger);
    if (dormant && list_is_empty(&context->heap.slabs)) {
        charge_refund(&context->account_charge);
        charge_refund(&context->device_charge);
    }

    uint64_t next = dormant || is_busy(context) ? UNLIMITED : review_idle_worker(context);
    if (is_busy(context))
        return REVIEW_INTERVAL;
    return dormant ? UNLIMITED : MIN(next, lingering ? MIN(linger, SECOND) : 60 * SECOND);
}
