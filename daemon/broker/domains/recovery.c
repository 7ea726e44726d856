#include "daemon/broker/domains/recovery.h"

#include "daemon/broker/queue/fan.h"
#include "daemon/broker/queue/trace.h"
#include "daemon/broker/queue/window.h"

enum {
    MAX_SUSPECTS_LISTED = 64
};

typedef struct {
    const Error *why;
    bool stopped; /* by the broker, which has flagged the work that it blames */
    /* Of the users' kernels that may have been running. */
    size_t kernels, streams;
    bool any_awaited;
} Inquest;

bool recovery_must_wait_for_copies(const Scheduler *scheduler) {
    /* On the stream that crashed, nothing runs beside the kernel. */
    if (scheduler->active_count <= 1)
        return false;
    list_for_each (Stream, stream, &scheduler->active, in_active)
        list_for_each (Work, work, &stream->window, in_stream)
            if (work->task.copies)
                return true;
    return false;
}

/* Who may have been running */

bool recovery_has_kernels(const Scheduler *scheduler) {
    list_for_each (Stream, stream, &scheduler->active, in_active)
        list_for_each (Work, work, &stream->window, in_stream)
            if (work->task.launches)
                return true;
    return false;
}

/*
 * A worker that reports a fault has first reported all that had ended. The end of awaited work
 * shows at once, as does that of a record, so what is behind either had not begun.
 */
static bool hides_those_behind(const Inquest *inquest, const Work *work) {
    if (inquest->why->code != GANTRY_E_FAULT)
        return false;
    return work->flags & (WORK_AWAITED | WORK_LIMITED) || work_is_blocked(work);
}

static void count_kernels(Inquest *inquest, const Stream *stream) {
    size_t before = inquest->kernels;
    list_for_each (Work, work, &stream->window, in_stream) {
        if (work->task.launches) {
            inquest->kernels++;
            inquest->any_awaited |= work->wants_reply;
        }
        if (hides_those_behind(inquest, work))
            break;
    }
    inquest->streams += inquest->kernels > before;
}

/* Verdicts */

static bool is_culprit_known(const Inquest *inquest) {
    if (inquest->why->code != GANTRY_E_FAULT)
        return false;
    /* Fire-and-forget launches answer together, through their stream's next sync. */
    return inquest->kernels == 1 || (inquest->streams == 1 && !inquest->any_awaited);
}

static Failure *judge(const Inquest *inquest, const Work *work, bool may_have_run) {
    const char *why = inquest->why->message, *label = work_label(work);
    bool is_suspected = may_have_run && !inquest->stopped && work->task.launches;
    gantry_ran ran = may_have_run ? GANTRY_RAN_MAYBE : GANTRY_RAN_NO;

    Error verdict;
    if (work->blamed || inquest->why->code == GANTRY_E_DISCONNECTED) {
        verdict = *inquest->why;
    } else if (!is_suspected) {
        error_set(&verdict, GANTRY_E_ABORTED,
                  "lost with its worker, through no fault of its own: %s", why);
    } else if (!is_culprit_known(inquest)) {
        error_set(&verdict, GANTRY_E_MAYBE_FAULT, "%s may have been running when this happened: %s",
                  label, why);
    } else if (inquest->kernels == 1) {
        error_set(&verdict, GANTRY_E_FAULT, "%s crashed: %s", label, why);
        ran = GANTRY_RAN_YES;
    } else {
        error_set(&verdict, GANTRY_E_FAULT, "one of %zu launches, from %s on, crashed: %s",
                  inquest->kernels, label, why);
        ran = GANTRY_RAN_YES;
    }
    verdict.ran = ran;
    return failure_new(&verdict);
}

/* Suspect buffers */

typedef struct {
    const Object *objects[MAX_SUSPECTS_LISTED];
    size_t count;
    Container labels;
} Suspects;

/* By its name or, without one, by its address. */
static void list_suspect(Suspects *suspects, const Storage *storage) {
    if (suspects->count == MAX_SUSPECTS_LISTED)
        return;
    for (size_t i = 0; i < suspects->count; i++)
        if (suspects->objects[i] == storage->object)
            return;
    suspects->objects[suspects->count++] = storage->object;
    if (storage->object->class == &loan_class || *storage->object->name)
        pack_string(pack_item(&suspects->labels), storage->label);
    else
        pack_unsigned(pack_item(&suspects->labels), storage->block->address);
}

static void mark_written_buffers(Suspects *suspects, const Work *work) {
    bytes_for_each (const Use, use, work_uses(work)) {
        /* A block has no owner once its buffer has been released, or its loan has ended. */
        if (!use->written || !use->block->owner)
            continue;
        Storage storage = storage_of(use->block->owner);
        buffer_set_suspect(storage.buffer, true);
        list_suspect(suspects, &storage);
    }
}

/* A sync reports only the first failure, so that one lists the suspects of those behind it too. */
static void mark_suspects(const Inquest *inquest, Work *work) {
    Bytes labels = {0};
    Suspects suspects = {.labels = pack_array(&labels)};
    for (Work *next = work; next; next = list_next(Work, &work->stream->window, next, in_stream)) {
        mark_written_buffers(&suspects, next);
        if (work->wants_reply || hides_those_behind(inquest, next))
            break;
    }
    if (suspects.count)
        failure_set_suspects(work->failure, &labels);
    else
        bytes_deinit(&labels);
}

/* Failing a stream's work */

static void fail_window(const Inquest *inquest, Stream *stream) {
    /* The device will never say how long the first of them ran, which a trace would show. */
    Work *first = list_first(Work, &stream->window, in_stream);
    first->time_ns = first->time_ns ?: seat_now(stream->scheduler->seat) - first->started_at;

    bool may_have_run = true;
    list_for_each (Work, work, &stream->window, in_stream) {
        work_fail(work, judge(inquest, work, may_have_run));
        if (may_have_run)
            mark_suspects(inquest, work);
        if (hides_those_behind(inquest, work))
            may_have_run = false;
    }
}

/* Were the queue to run, it would overtake what its client has yet to send again. */
static void fail_queue(const Inquest *inquest, Stream *stream) {
    const Work *first = list_first(Work, &stream->queue, in_stream);
    if (!first)
        return;
    CLEANUP(failure_unref) Failure *failure = judge(inquest, first, false);
    list_for_each (Work, work, &stream->queue, in_stream)
        if (!work->failure && !work_has_begun(work))
            work->failure = failure_ref(failure);
}

void recover(Scheduler *scheduler, const Error *why, bool stopped) {
    /* After a crash under overlap, the broker stops workers whose kernels it does suspect. */
    Inquest inquest = {.why = why, .stopped = stopped && why->code != GANTRY_E_MAYBE_FAULT};
    list_for_each (Stream, stream, &scheduler->active, in_active)
        count_kernels(&inquest, stream);

    /* All are judged before any is finished: that would end records, which the verdicts go by. */
    list_for_each (Stream, stream, &scheduler->active, in_active) {
        fail_window(&inquest, stream);
        fail_queue(&inquest, stream);
        if (stream->trunk)
            fail_queue(&inquest, stream->trunk);
    }
    windows_empty(scheduler);
    /* A worker that was only idle is lost without a code. */
    if (why->code)
        traces_note_fault(scheduler, why->message);
}
