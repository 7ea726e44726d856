#include "daemon/broker/queue/window.h"

#include "daemon/broker/broker.h"
#include "daemon/broker/client.h"

enum {
    /* Keeps a slot well under the thousand launches at which the driver would block the worker. */
    WINDOW_BYTES = 64 << 10,
    /* Beyond this, each of a client's streams gets one at a time: others queue behind it all. */
    CLIENT_WINDOW = 4 * SLOT_WINDOW,
    CLIENT_SLOTS = SLOT_COUNT / 2,
};

void windows_reset(Context *context) {
    memset(context->slots, 0, sizeof context->slots);
    context->free_slot_count = SLOT_COUNT;
}

static uint16_t slot_index(const Stream *stream) {
    return (uint16_t)(stream->slot - stream->context->slots);
}

/* Submitting */

static bool has_slot_to_spare(const Stream *stream) {
    return stream->context->free_slot_count && stream->client->slots < CLIENT_SLOTS;
}

bool window_has_room(const Stream *stream) {
    const Work *last = list_last(Work, &stream->window, in_stream);
    /* A sync goes last, since it may clear a failure that the worker would still skip work for. */
    return !last || (last->kind != KIND_SYNC && stream->window_count < SLOT_WINDOW &&
                     stream->window_bytes < WINDOW_BYTES &&
                     stream->client->in_flight < CLIENT_WINDOW && has_slot_to_spare(stream));
}

bool window_admits(Work *work, Setback *setback) {
    Stream *stream = work->stream;
    Context *context = stream->context;
    if (context->domain->suspended)
        return wait_for(setback, &context->gate);
    if (work->kind == KIND_WAIT && work->mark && work->mark->state == MARK_QUEUED)
        return wait_for(setback, &work->mark->waiters);
    if (!context_ready(context, setback) ||
        (work->task.instance && !instance_ready(work->task.instance, setback)) ||
        (work->graph && !graph_ready(work->graph, stream, setback)))
        return false;
    return (!chores_hold_work(&context->chores) && (stream->slot || has_slot_to_spare(stream))) ||
           wait_for(setback, &context->gate);
}

static uint64_t time_limit(const Work *work) {
    bool only_waits = work->kind != KIND_TASK && work->kind != KIND_REPLAY;
    uint64_t ceiling = only_waits ? UNLIMITED : work->stream->object.domain->account->quota.timeout;
    return MIN(work->timeout ?: UNLIMITED, ceiling);
}

static void count_launches(const Work *work) {
    uint64_t launches = work->graph ? work->graph->launch_count : work->task.parameters_at > 0;
    work->stream->client->usage.launches += launches;
    work->stream->object.domain->usage.launches += launches;
    if (work->task.kernel)
        work->task.kernel->usage.launches += launches;
    for (size_t i = 0; work->graph && i < work->graph->step_count; i++)
        if (work->graph->steps[i].task.kernel)
            work->graph->steps[i].task.kernel->usage.launches++;
}

static void send_command(Work *work, bool fresh) {
    Stream *stream = work->stream;
    Bytes *out = process_commands(stream->context->worker);
    if (work->graph)
        graph_begin_replay(work->graph, work->recording, stream, out);

    WorkCommand command = {
        .sequence = work->sequence,
        .slot = slot_index(stream),
        .priority =
            (uint16_t)MIN(stream->priority, stream->object.domain->account->quota.max_priority),
        .flags = work->flags | (fresh ? WORK_FRESH : 0),
    };
    size_t start = RECORD_BEGIN(out, COMMAND_WORK, &command);
    bytes_append(out, bytes_data(&work->task.steps), bytes_length(&work->task.steps));
    if (work->kind == KIND_WAIT && work->mark && work->mark->state == MARK_SUBMITTED)
        RECORD_APPEND(out, STEP_WAIT, &work->mark->place);
    record_end(out, start);
}

void window_submit(Work *work) {
    Stream *stream = work->stream;
    Context *context = stream->context;
    bool fresh = !stream->slot;
    if (fresh) {
        /* The lowest, since the worker launches faster in those. */
        for (stream->slot = context->slots; stream->slot->tenant;)
            stream->slot++;
        context->free_slot_count--;
        stream->slot->tenant = stream;
        stream->ended = 0;
        stream->client->slots++;
        list_append(&context->tenants, &stream->tenancy);
        work->started_at = context_now(context);
    }
    work->sequence = ++stream->slot->sequence;
    work->flags |= work->wants_reply ? WORK_AWAITED : WORK_SPOILS;
    if (work->kind == KIND_RECORD || work->kind == KIND_SYNC ||
        (work->graph && work->graph->staged))
        work->flags |= WORK_AWAITED;
    if (time_limit(work) != UNLIMITED)
        work->flags |= WORK_LIMITED;
    send_command(work, fresh);

    list_append(&stream->window, &work->in_stream);
    stream->window_count++;
    stream->window_bytes += bytes_length(&work->task.steps);
    stream->client->in_flight++;
    if (context->in_flight++ == 0)
        context_touch(context);
    count_launches(work);
    if (work->kind == KIND_RECORD)
        mark_submit(work->mark, slot_index(stream), work->sequence);
}

/* Ending */

static void vacate_slot(Stream *stream) {
    Context *context = stream->context;
    if (stream->client->slots-- == CLIENT_SLOTS)
        domain_open_gates(context->domain);
    if (context->free_slot_count++ == 0)
        waiters_wake(&context->gate, NULL);
    list_remove(&stream->tenancy);
    stream->slot->tenant = NULL;
    stream->slot = NULL;
}

/* Slots are heard of in any order, and a wait must know how its record came out. */
static bool is_ahead_of_its_record(const Work *work) {
    return work->kind == KIND_WAIT && !work->failure && work->mark &&
           work->mark->state == MARK_SUBMITTED;
}

static void finish_through(Stream *stream, uint64_t sequence) {
    Context *context = stream->context;
    stream->ended = MAX(stream->ended, sequence);
    object_ref(stream);
    list_for_each (Work, work, &stream->window, in_stream) {
        work->started_at = context_now(context);
        if (work->sequence > stream->ended)
            break;
        if (is_ahead_of_its_record(work)) {
            context->has_held_waits = true;
            break;
        }
        if (work->flags & WORK_PRINTS && context->worker)
            process_read_output(context->worker);
        if (work->graph)
            graph_end_replay(work->graph);
        stream->window_count--;
        stream->window_bytes -= bytes_length(&work->task.steps);
        stream->client->in_flight--;
        context->in_flight--;
        work_finish(work);
    }
    if (stream->window_count == 0)
        vacate_slot(stream);
    if (!list_is_empty(&stream->queue))
        stream_schedule(stream);
    object_unref(stream);
    if (context->in_flight == 0)
        chores_send(context);
}

void window_empty(Stream *stream) {
    finish_through(stream, UINT64_MAX);
}

static bool finish_held_waits(Context *context) {
    bool any = false;
    context->has_held_waits = false;
    list_for_each (Stream, stream, &context->tenants, tenancy) {
        const Work *front = list_first(Work, &stream->window, in_stream);
        if (front->sequence > stream->ended)
            continue;
        any |= !is_ahead_of_its_record(front);
        finish_through(stream, stream->ended);
    }
    return any;
}

bool windows_poll(Context *context) {
    bool any = false;
    list_for_each (Stream, stream, &context->tenants, tenancy) {
        uint64_t ended = context->worker->markers[slot_index(stream)].ended, plain = 0;
        /* A stray kernel can write a marker too. */
        if (ended > stream->slot->sequence)
            continue;
        list_for_each (Work, work, &stream->window, in_stream) {
            if (work->sequence > ended || work->flags & (WORK_TIMED | WORK_PRINTS))
                break;
            plain = work->sequence;
        }
        if (plain > stream->ended && process_is_heard(context->worker)) {
            finish_through(stream, plain);
            any = true;
        }
    }
    while (context->has_held_waits && finish_held_waits(context))
        any = true;
    return any;
}

bool windows_may_be_copying(const Context *context) {
    if (context->free_slot_count >= SLOT_COUNT - 1)
        return false;
    list_for_each (Stream, stream, &context->tenants, tenancy)
        list_for_each (Work, work, &stream->window, in_stream)
            if (work->graph || work->task.copies)
                return true;
    return false;
}

static Work *find_work(Stream *stream, uint64_t sequence) {
    list_for_each (Work, work, &stream->window, in_stream)
        if (work->sequence == sequence)
            return work;
    return NULL;
}

bool window_report(Context *context, const WorkReport *report) {
    if (report->slot >= SLOT_COUNT || report->sequence > context->slots[report->slot].sequence)
        return false;
    Stream *stream = context->slots[report->slot].tenant;
    Work *work = stream ? find_work(stream, report->sequence) : NULL;
    if (!work)
        return report->record.type == REPORT_PROGRESS;
    Text message = RECORD_TAIL(report);
    Error error;
    switch (report->record.type) {
    case REPORT_PROGRESS:
        finish_through(stream, report->sequence);
        while (context->has_held_waits && finish_held_waits(context))
            continue;
        return true;
    case REPORT_TIME:
        work->time_ns = report->nanoseconds;
        return true;
    case REPORT_FAILURE:
        error_set(&error, report->code ?: GANTRY_E_DRIVER, "%.*s", (int)message.length,
                  message.data);
        work->failure = work->failure ?: failure_new(&error);
        return true;
    default:
        return false;
    }
}

/* Watching */

static void sample(Context *context) {
    uint64_t elapsed = MIN(context_now(context) - context->sampled_at, 2 * REVIEW_INTERVAL);
    context->sampled_at = context_now(context);
    list_for_each (Stream, stream, &context->tenants, tenancy) {
        const Work *work = list_first(Work, &stream->window, in_stream);
        uint64_t share = elapsed / (SLOT_COUNT - context->free_slot_count);
        work->stream->client->usage.gpu_ns += share;
        context->domain->usage.gpu_ns += share;
        if (work->task.kernel)
            work->task.kernel->usage.gpu_ns += share;
    }
}

static void stop_if_overdue(Context *context, Work *work) {
    uint64_t limit = time_limit(work);
    if (context_now(context) - work->started_at < limit)
        return;
    Error why;
    error_set(&why, GANTRY_E_TIMEOUT, "%s was stopped after %g s, its %s", work_label(work),
              (double)limit / SECOND,
              limit == work->timeout ? "timeout" : "domain's timeout quota");
    work->blamed = true;
    context_stop(context, &why);
}

void windows_review(Context *context) {
    bool all_abandoned = context->in_flight;
    sample(context);
    list_for_each (Stream, stream, &context->tenants, tenancy) {
        Work *work = list_first(Work, &stream->window, in_stream);
        const Client *client = work->stream->client;
        all_abandoned &= client->gone &&
                         context_now(context) - client->gone_at >= context_config(context)->grace;
        if (context->state == CONTEXT_SERVING)
            stop_if_overdue(context, work);
    }
    if (all_abandoned)
        context_stop(context, &(Error){GANTRY_E_CANCELLED,
                                       .message = "work ran on after its client had gone"});
}

void windows_stop_client(Client *client, const Error *why) {
    list_for_each (Stream, stream, &client->streams, in_client)
        if (stream->window_count)
            context_stop(stream->context, why);
}
