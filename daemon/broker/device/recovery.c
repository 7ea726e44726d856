#include "daemon/broker/device/recovery.h"

#include <inttypes.h>

#include "daemon/broker/broker.h"
#include "daemon/broker/catalog/buffer.h"
#include "daemon/broker/device/context.h"
#include "daemon/broker/domain.h"
#include "daemon/broker/log.h"
#include "daemon/broker/queue/stream.h"
#include "daemon/broker/queue/window.h"

enum {
    MAX_SUSPECTS_LISTED = 64,
    MAX_FAILED_STARTS = 4,
};

typedef struct {
    const Error *why;
    bool stopped; /* by the broker, which has flagged the work that it blames */
    /* Of the users' kernels that may have been running. */
    size_t kernels, streams;
    bool any_awaited;
} Inquest;

/*
 * A worker that reports a fault has first reported all that had ended. The end of awaited work
 * shows at once, as does that of a record, so what is behind either had not begun.
 */
static bool hides_those_behind(const Inquest *inquest, const Work *work) {
    const Mark *mark = work->kind == KIND_WAIT ? work->mark : NULL;
    bool still_waiting = mark && (mark->state == MARK_SUBMITTED || mark->lost);
    return inquest->why->code == GANTRY_E_FAULT &&
           (work->flags & (WORK_AWAITED | WORK_LIMITED) || still_waiting);
}

static void count_kernels(Inquest *inquest, const Stream *stream) {
    size_t before = inquest->kernels;
    list_for_each (Work, work, &stream->window, in_stream) {
        if (work_runs_user_code(work)) {
            inquest->kernels++;
            inquest->any_awaited |= work->wants_reply;
        }
        if (hides_those_behind(inquest, work))
            break;
    }
    inquest->streams += inquest->kernels > before;
}

static void judge(const Inquest *inquest, const Work *work, bool may_have_run, Error *verdict) {
    const char *why = inquest->why->message;
    bool suspected = may_have_run && !inquest->stopped && work_runs_user_code(work);
    /* Fire-and-forget launches answer together, through their stream's next sync. */
    bool alone = inquest->kernels == 1 || (inquest->streams == 1 && !inquest->any_awaited);
    gantry_ran ran = may_have_run ? GANTRY_RAN_MAYBE : GANTRY_RAN_NO;

    if (work->blamed || inquest->why->code == GANTRY_E_DISCONNECTED) {
        *verdict = *inquest->why;
    } else if (suspected && alone && inquest->why->code == GANTRY_E_FAULT) {
        if (inquest->kernels == 1)
            error_set(verdict, GANTRY_E_FAULT, "%s crashed: %s", work_label(work), why);
        else
            error_set(verdict, GANTRY_E_FAULT, "one of %zu launches, from %s on, crashed: %s",
                      inquest->kernels, work_label(work), why);
        ran = GANTRY_RAN_YES;
    } else if (suspected) {
        error_set(verdict, GANTRY_E_MAYBE_FAULT, "%s may have been running when this happened: %s",
                  work_label(work), why);
    } else {
        error_set(verdict, GANTRY_E_ABORTED,
                  "lost with its worker, through no fault of its own: %s", why);
    }
    verdict->ran = ran;
}

static bool is_listed(Buffer *const *listed, size_t count, const Buffer *buffer) {
    while (count--)
        if (listed[count] == buffer)
            return true;
    return false;
}

/* A sync reports only the first failure, so that one lists the suspects of those behind it too. */
static void mark_suspects(const Inquest *inquest, Work *work, Failure *failure) {
    Buffer *listed[MAX_SUSPECTS_LISTED];
    size_t count = 0;
    Bytes names = {0};
    Container array = pack_array(&names);
    for (Work *next = work; next; next = list_next(Work, &work->stream->window, next, in_stream)) {
        bytes_for_each (const Use, use, work_uses(next)) {
            Buffer *buffer = use->written ? use->block->buffer : NULL;
            if (buffer)
                buffer_suspect(buffer);
            if (buffer && count < LENGTH(listed) && !is_listed(listed, count, buffer)) {
                listed[count++] = buffer;
                buffer_pack_label(buffer, pack_item(&array));
            }
        }
        if (work->wants_reply || hides_those_behind(inquest, next))
            break;
    }
    if (count)
        failure_set_suspects(failure, &names);
    else
        bytes_deinit(&names);
}

static void fail_window(const Inquest *inquest, Stream *stream) {
    bool may_have_run = true;
    list_for_each (Work, work, &stream->window, in_stream) {
        Error verdict;
        if (work->kind == KIND_RECORD)
            work->mark->lost = true;
        judge(inquest, work, may_have_run, &verdict);
        failure_unref(&work->failure);
        work->failure = failure_new(&verdict);
        if (may_have_run)
            mark_suspects(inquest, work, work->failure);
        may_have_run &= !hides_those_behind(inquest, work);
    }
    /* Were the rest to run, it would overtake what its client has yet to send again. */
    CLEANUP(failure_unref) Failure *overtaken = NULL;
    list_for_each (Work, work, &stream->queue, in_stream) {
        Error verdict;
        if (!overtaken) {
            judge(inquest, work, false, &verdict);
            overtaken = failure_new(&verdict);
        }
        work->failure = work->failure ?: failure_ref(overtaken);
    }
    window_empty(stream);
}

static void record_fault(Context *context, const Error *why) {
    Domain *domain = context->domain;
    Fault fault = {.time = time(NULL),
                   .noticed_at = context->worker->dying_since,
                   .device = context->device->index};
    snprintf(fault.domain, sizeof fault.domain, "%s", domain->name);
    snprintf(fault.message, sizeof fault.message, "%.*s", (int)sizeof fault.message - 1,
             why->message);
    domain->faults++;
    account_note_fault(domain->account, domain->broker, &fault);
    log_event(LOG_WARNING, "%s lost its worker on device %" PRIu32 ": %s", domain->name,
              fault.device, why->message);
}

static void record_start_failure(Context *context, const Error *why, bool was_ready) {
    Error error = *why;
    if (error.code != GANTRY_E_OUT_OF_MEMORY)
        error.code = GANTRY_E_DRIVER;
    error_prefix(&error, "cannot start a worker on device %" PRIu32 ": ", context->device->index);
    failure_unref(&context->start_failure);
    context->start_failure = failure_new(&error);
    context->start_failed_at = context_now(context);
    if (!was_ready)
        context->device->problem = *why;
}

void context_recover(Context *context, const Error *death) {
    Inquest inquest = {.stopped = context->state == CONTEXT_ENDING};
    inquest.why = inquest.stopped ? &context->stopped_for : death;
    gantry_code code = inquest.why->code;
    bool intended = !code || code == GANTRY_E_DISCONNECTED;
    /* One that was killed from outside while it started deserves more tries than one that gave up.
     */
    context->failed_starts = context->was_serving ? 0 : context->failed_starts + 1;
    bool refused_to_start =
        context->failed_starts && !intended &&
        (context->worker->killed || context->failed_starts >= MAX_FAILED_STARTS);
    if (!intended)
        record_fault(context, inquest.why);
    if (refused_to_start)
        record_start_failure(context, inquest.why, context->worker->ready);

    context->worker = NULL;
    context->state = CONTEXT_DORMANT;
    context->generation++;
    bool kernel_crashed = code == GANTRY_E_FAULT && context->in_flight;
    bool module_suspected = inquest.stopped ? code == GANTRY_E_BAD_MODULE : !kernel_crashed;
    chores_abort(context, module_suspected ? inquest.why : NULL);

    list_for_each (Stream, stream, &context->tenants, tenancy)
        count_kernels(&inquest, stream);
    list_for_each (Stream, stream, &context->tenants, tenancy)
        fail_window(&inquest, stream);
    windows_reset(context);

    waiters_wake(&context->serving, refused_to_start ? context->start_failure : NULL);
    waiters_wake(&context->gate, NULL);
    broker_review_soon(context->domain->broker);
}
