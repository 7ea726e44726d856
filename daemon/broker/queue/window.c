#include "daemon/broker/queue/window.h"

enum {
    /* Keeps a slot well under the thousand launches at which the driver would block the worker. */
    WINDOW_BYTES = 64 << 10,
    /* Beyond this, each of a client's streams gets one at a time: others queue behind it all. */
    CLIENT_WINDOW = 4 * SLOT_WINDOW,
    CLIENT_SLOTS = SLOT_COUNT / 2,
};

/* Slots */

/* NULL if the stream could have a slot now; otherwise what it has to wait for. */
static Waiters *lack_of_slots(const Stream *stream) {
    if (stream->submitter->slots >= CLIENT_SLOTS)
        return &stream->submitter->slot_freed;
    if (stream->scheduler->active_count == SLOT_COUNT)
        return &stream->scheduler->slot_freed;
    return NULL;
}

static void take_slot(Stream *stream) {
    Scheduler *scheduler = stream->scheduler;
    /* The lowest, so that a stream tends to get the slot in which the worker knows its kernels. */
    Slot *slot = scheduler->slots;
    while (slot->stream)
        slot++;
    slot->stream = stream;
    stream->slot = slot;
    stream->ended = 0;
    stream->submitter->slots++;
    list_append(&scheduler->active, &stream->in_active);
    scheduler->active_count++;
    if (scheduler->active_count > 1)
        return;
    seat_touch(scheduler->seat);
    chores_note_work(&scheduler->seat->chores, true);
}

static void give_up_slot(Stream *stream) {
    Scheduler *scheduler = stream->scheduler;
    Submitter *submitter = stream->submitter;
    stream->slot->stream = NULL;
    stream->slot = NULL;
    submitter->slots--;
    list_remove(&stream->in_active);
    scheduler->active_count--;
    waiters_wake(&submitter->slot_freed, NULL);
    waiters_wake(&scheduler->slot_freed, NULL);
    if (scheduler->active_count == 0)
        chores_note_work(&scheduler->seat->chores, false);
}

/* Submitting */

bool window_has_room(const Stream *stream) {
    const Work *last = list_last(Work, &stream->window, in_stream);
    if (!last)
        return true;
    /* A sync goes last, since it may clear a failure that the worker would still skip work for. */
    if (last->kind->answers_for_stream)
        return false;
    /* So does an unrolled replay, which fills much of the driver's queue by itself. */
    if (last->is_unrolled)
        return false;
    if (stream->window_count >= SLOT_WINDOW || stream->window_bytes >= WINDOW_BYTES)
        return false;
    /* While slots are short, windows are left to run dry, so that the slots go round. */
    return stream->submitter->in_flight < CLIENT_WINDOW && !lack_of_slots(stream);
}

bool window_ready(Work *work, Setback *setback) {
    const Stream *stream = work->stream;
    Tenant *tenant = stream->scheduler->tenant;
    Seat *seat = stream->scheduler->seat;
    if (tenant->suspended)
        return wait_for(setback, &tenant->resumed);
    if (!seat_ready(seat, setback))
        return false;
    if (work->kind->ready && !work->kind->ready(work, setback))
        return false;
    if (chores_hold_work(&seat->chores))
        return wait_for(setback, &seat->chores.held_work);
    Waiters *lack = stream->slot ? NULL : lack_of_slots(stream);
    return lack ? wait_for(setback, lack) : true;
}

uint64_t window_time_limit(const Work *work) {
    const Scheduler *scheduler = work->stream->scheduler;
    const Account *account = scheduler->tenant->account;
    uint64_t quota = work->kind->runs_steps ? account->quota.timeout : UNLIMITED;
    return MIN(work->timeout ?: UNLIMITED, quota);
}

static void set_flags(Work *work) {
    work->flags |= work->wants_reply || work->whole ? WORK_AWAITED : WORK_SPOILS;
    if (work->kind->is_always_awaited)
        work->flags |= WORK_AWAITED;
    if (work->task.prints)
        work->flags |= WORK_PRINTS;
    if (window_time_limit(work) != UNLIMITED)
        work->flags |= WORK_LIMITED;
}

static void send_command(const Work *work, bool is_fresh) {
    const Stream *stream = work->stream;
    const Scheduler *scheduler = stream->scheduler;
    const Account *account = scheduler->tenant->account;
    WorkCommand command = {
        .sequence = work->sequence,
        .slot = stream_slot_index(stream),
        /* The quota may have been lowered since the stream was made. */
        .priority = (uint16_t)MIN(stream->priority, account->quota.max_priority),
        .flags = work->flags | (is_fresh ? WORK_FRESH : 0),
    };
    Worker *worker = scheduler->seat->worker;
    Bytes *out = worker_commands(worker);
    size_t start = RECORD_BEGIN(out, COMMAND_WORK, &command);
    const Bytes *steps = work->is_unrolled ? &work->script->steps : &work->task.steps;
    bytes_append(out, bytes_data(steps), bytes_length(steps));
    record_end(out, start);
    /* A device that has nothing to do need not wait for the rest of this turn. */
    if (is_fresh)
        link_send(&worker->link);
}

/* A client that has sent a worker work is likely to send it more. */
static void wire_doorbell(Stream *stream) {
    const Seat *seat = stream->scheduler->seat;
    if (stream->wired_in == seat->generation)
        return;
    stream->wired_in = seat->generation;
    worker_wire_doorbell(seat->worker, stream->submitter->link);
}

void window_submit(Work *work) {
    Stream *stream = work->stream;
    Scheduler *scheduler = stream->scheduler;
    bool is_fresh = !stream->slot;
    if (is_fresh) {
        take_slot(stream);
        wire_doorbell(stream);
        work->started_at = seat_now(scheduler->seat);
    }
    work->sequence = ++stream->slot->sequence;
    set_flags(work);
    if (work->kind->submit)
        work->kind->submit(work);
    send_command(work, is_fresh);

    work_enter_window(work);
    stream->window_count++;
    stream->window_bytes += bytes_length(&work->task.steps);
    stream->submitter->in_flight++;
    stream->submitter->usage.launches += work->task.launches;
    scheduler->tenant->usage.launches += work->task.launches;
}

/* Ending */

/* Slots are heard of in any order, and a wait must know how its record came out. */
static bool must_stay(const Work *work) {
    return !work->failure && work_is_blocked(work);
}

static void finish(Work *work) {
    Stream *stream = work->stream;
    const Seat *seat = stream->scheduler->seat;
    /* What a kernel printed reaches clients before its reply does. */
    if (work->flags & WORK_PRINTS && seat->worker)
        worker_read_output(seat->worker);
    stream->window_count--;
    stream->window_bytes -= bytes_length(&work->task.steps);
    stream->submitter->in_flight--;
    work_finish(work);
}

static void finish_through(Stream *stream, uint64_t sequence) {
    Scheduler *scheduler = stream->scheduler;
    stream->ended = MAX(stream->ended, sequence);
    /* Its last work may be all that keeps it. */
    object_ref(stream);
    list_for_each (Work, work, &stream->window, in_stream) {
        work->started_at = seat_now(scheduler->seat);
        if (work->sequence > stream->ended)
            break;
        if (must_stay(work)) {
            scheduler->has_blocked_work = true;
            break;
        }
        finish(work);
    }
    if (stream->window_count == 0)
        give_up_slot(stream);
    if (!list_is_empty(&stream->queue))
        stream_schedule(stream);
    object_unref(stream);
}

/* Finishing one stream's wait may finish a record that another waits for, and so on. */
static bool finish_unblocked(Scheduler *scheduler) {
    bool any = false;
    for (bool progress = true; progress && scheduler->has_blocked_work; any |= progress) {
        progress = scheduler->has_blocked_work = false;
        list_for_each (Stream, stream, &scheduler->active, in_active) {
            const Work *front = list_first(Work, &stream->window, in_stream);
            if (front->sequence > stream->ended)
                continue;
            progress |= !must_stay(front);
            finish_through(stream, stream->ended);
        }
    }
    return any;
}

void windows_empty(Scheduler *scheduler) {
    list_for_each (Stream, stream, &scheduler->active, in_active)
        finish_through(stream, UINT64_MAX);
    memset(scheduler->slots, 0, sizeof scheduler->slots);
}

/* The latest work that a marker shows to have ended, and of which the worker has no more to say. */
static uint64_t latest_known(const Stream *stream, uint64_t marked) {
    uint64_t latest = 0;
    list_for_each (Work, work, &stream->window, in_stream) {
        if (work->sequence > marked || work->flags & (WORK_TIMED | WORK_PRINTS))
            break;
        latest = work->sequence;
    }
    return latest;
}

static bool poll_marker(Stream *stream, const Worker *worker) {
    const Work *first = list_first(Work, &stream->window, in_stream);
    uint64_t marked = worker->markers[stream_slot_index(stream)].ended;
    /* A stray kernel can write a marker too. */
    if (marked < first->sequence || marked > stream->slot->sequence || worker_is_halting(worker))
        return false;
    stream->scheduler->has_news = true;
    uint64_t latest = latest_known(stream, marked);
    /* A report that the work failed would have been sent before its marker was written. */
    if (latest <= stream->ended || !worker_is_heard(worker))
        return false;
    finish_through(stream, latest);
    return true;
}

bool windows_poll(Scheduler *scheduler) {
    Worker *worker = scheduler->seat->worker;
    /* A turn after the reply, so that its client wakes first. The next request finds both awake. */
    if (scheduler->has_news)
        worker_rouse(worker);
    scheduler->has_news = false;

    bool any = false;
    list_for_each (Stream, stream, &scheduler->active, in_active) {
        const Work *last = list_last(Work, &stream->window, in_stream);
        worker->link.is_awaited |= (last->flags & WORK_AWAITED) != 0;
        any |= poll_marker(stream, worker);
    }
    any |= finish_unblocked(scheduler);
    return any;
}

static Work *find_work(const Stream *stream, uint64_t sequence) {
    if (!stream)
        return NULL;
    list_for_each (Work, work, &stream->window, in_stream)
        if (work->sequence == sequence)
            return work;
    return NULL;
}

static void note_failure(Work *work, const WorkReport *report) {
    if (work->failure)
        return;
    Text message = RECORD_TAIL(report);
    Error error;
    error_set(&error, report->code ?: GANTRY_E_DRIVER, "%.*s", (int)message.length, message.data);
    /* The steps before the one that was refused have been launched. */
    if (work->is_unrolled && error.code != GANTRY_E_SKIPPED)
        error.ran = GANTRY_RAN_MAYBE;
    work->failure = failure_new(&error);
}

bool windows_report(Scheduler *scheduler, const WorkReport *report) {
    if (report->slot >= SLOT_COUNT)
        return false;
    const Slot *slot = &scheduler->slots[report->slot];
    if (report->sequence > slot->sequence)
        return false;
    Work *work = find_work(slot->stream, report->sequence);
    /* The marker may have told of its end already. */
    if (!work)
        return report->record.type == REPORT_PROGRESS;

    switch (report->record.type) {
    case REPORT_PROGRESS:
        finish_through(slot->stream, report->sequence);
        finish_unblocked(scheduler);
        return true;
    case REPORT_TIME:
        work->time_ns = report->nanoseconds;
        return true;
    case REPORT_FAILURE:
        note_failure(work, report);
        return true;
    default:
        return false;
    }
}
