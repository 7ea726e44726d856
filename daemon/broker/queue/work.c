#include "daemon/broker/queue/work.h"

#include "daemon/broker/broker.h"
#include "daemon/broker/client.h"
#include "daemon/broker/device/context.h"
#include "daemon/broker/queue/stream.h"

enum {
    /* Finished work is kept, with its storage, so that a steady flow of it allocates nothing. */
    POOLED_WORK = 512,
    POOLED_QUEUE_BYTES = 4096,
};

Work *work_new(Stream *stream) {
    Broker *broker = stream->client->broker;
    Work *work = list_last(Work, &broker->work_pool, in_stream);
    if (work) {
        list_remove(&work->in_stream);
        broker->work_pool_size--;
        memset(&work->in_stream, 0, sizeof *work - offsetof(Work, in_stream));
    } else if (!(work = calloc(1, sizeof *work))) {
        return NULL;
    }
    work->stream = object_ref(stream);
    task_begin(&work->task, stream->context, &stream->pool);
    return work;
}

void work_free(Work *work) {
    Broker *broker = work->stream->client->broker;
    Task *task = &work->task;
    task_release(task);
    recording_unref(&work->recording);
    object_unref(work->graph);
    mark_unref(&work->mark);
    failure_unref(&work->failure);
    object_unref(work->stream);
    if (broker->work_pool_size < POOLED_WORK &&
        task->steps.capacity + task->uses.capacity <= POOLED_QUEUE_BYTES) {
        list_append(&broker->work_pool, &work->in_stream);
        broker->work_pool_size++;
    } else {
        task_deinit(task);
        free(work);
    }
}

void work_pool_deinit(Broker *broker) {
    list_for_each (Work, work, &broker->work_pool, in_stream) {
        task_deinit(&work->task);
        free(work);
    }
}

/* `sign` is 1 or -1. */
static void count(const Work *work, uint64_t sign) {
    Client *client = work->stream->client;
    Domain *domain = work->stream->context->domain;
    client->queued += sign;
    client->queued_bytes += sign * work->weight;
    client->unanswered += sign * work->wants_reply;
    domain->queued += sign;
    domain->account->queued += sign;
    domain->account->unanswered += sign * work->wants_reply;
}

static uint64_t weigh(const Work *work) {
    const Task *task = &work->task;
    bool has_own_recording =
        work->recording && work->recording->id > work->stream->latest_recording;
    return sizeof *work + task->steps.capacity + task->uses.capacity +
           (task->staging ? task->staging->slab->block_size : 0) +
           (work->failure ? sizeof *work->failure : 0) +
           (has_own_recording ? work->recording->steps.capacity : 0);
}

void work_accept(Work *work) {
    Stream *stream = work->stream;
    Context *context = stream->context;
    work->serial = ++context->accepted;
    work->weight = weigh(work);
    if (work->recording)
        stream->latest_recording = MAX(stream->latest_recording, work->recording->id);
    count(work, 1);
    list_append(&context->works, &work->in_context);
    list_append(&stream->queue, &work->in_stream);
    context_touch(context);
    if (!list_is_linked(&stream->waiter.node))
        stream_schedule(stream);
}

void work_drop(Work *work) {
    Context *context = work->stream->context;
    if (work->kind == KIND_RECORD)
        mark_end(work->mark, work->failure);
    count(work, (uint64_t)-1);
    waiters_wake(&work->stream->client->room, NULL);
    list_remove(&work->in_stream);
    list_remove(&work->in_context);
    work_free(work);
    context->touched_at = context_now(context);
    heap_reclaim(context);
}

/* Finishing */

static void fail_instead(Work *work, Failure *failure) {
    failure_unref(&work->failure);
    work->failure = failure;
}

static bool has_code(const Failure *failure, gantry_code code) {
    return failure && failure->error.code == code;
}

/* A sync has no failures of its own but being withdrawn; it answers for its stream. */
static void conclude_sync(Work *work) {
    Stream *stream = work->stream;
    if (!work->wants_reply) {
        failure_unref(&work->failure);
    } else if (!has_code(work->failure, GANTRY_E_CANCELLED) &&
               !has_code(work->failure, GANTRY_E_DISCONNECTED)) {
        fail_instead(work, stream->failure);
        stream->failure = NULL;
    }
}

static void conclude(Work *work) {
    const Failure *earlier = work->stream->failure;
    bool skipped = has_code(work->failure, GANTRY_E_SKIPPED) ||
                   (!work->failure && (!work->sequence || work->kind == KIND_RECORD));
    Error error;
    if (work->kind == KIND_SYNC) {
        conclude_sync(work);
    } else if (skipped && earlier) {
        fail_instead(work, failure_skipped(earlier, "earlier work on its stream failed, and no "
                                                    "sync has reported that yet"));
    } else if (work->kind == KIND_WAIT && work->mark && work->mark->failure &&
               (skipped || !work->failure)) {
        fail_instead(work, failure_skipped(work->mark->failure, "the event's record failed"));
    } else if (!work->failure && !(work->graph ? graph_conclude(work->graph, &error)
                                               : task_conclude(&work->task, &error))) {
        work->failure = failure_new(&error);
    }
}

static void reply(const Work *work) {
    Client *client = work->stream->client;
    if (work->failure) {
        client_send_failure(client, work->id, work->failure);
        return;
    }
    Reply reply = client_begin_reply(client, work->id);
    if (work->graph)
        graph_pack(work->graph, &reply.map);
    else
        task_pack(&work->task, &reply.map);
    if (work->flags & WORK_TIMED)
        pack_unsigned(pack_key(&reply.map, "time_ns"), work->time_ns);
    client_end_reply(client, &reply);
}

void work_finish(Work *work) {
    Stream *stream = work->stream;
    conclude(work);
    if (work->wants_reply && !stream->client->gone)
        reply(work);
    else if (!work->wants_reply && !stream->failure)
        stream->failure = failure_ref(work->failure);
    work_drop(work);
}

bool work_runs_user_code(const Work *work) {
    return work->graph ? work->graph->launch_count > 0 : work->task.parameters_at > 0;
}

const char *work_label(const Work *work) {
    return work->graph ? "the graph" : work->task.kernel ? work->task.kernel->name : "the request";
}

const Bytes *work_uses(const Work *work) {
    return work->recording ? &work->recording->uses : &work->task.uses;
}
