#include "daemon/broker/queue/stream.h"

#include "daemon/broker/broker.h"
#include "daemon/broker/client.h"
#include "daemon/broker/queue/window.h"

static void on_wake(Waiter *waiter, Failure *failure) {
    Stream *stream = CONTAINER_OF(waiter, Stream, waiter);
    Work *work = list_first(Work, &stream->queue, in_stream);
    if (work && !work->failure)
        work->failure = failure_ref(failure);
    stream_schedule(stream);
}

Stream *stream_new(Client *client, Context *context, uint16_t priority, Error *error) {
    Stream *stream = object_new(context->domain, &stream_class, error);
    if (!stream)
        return NULL;
    stream->client = client_ref(client);
    stream->context = context;
    stream->priority = priority;
    stream->waiter.wake = on_wake;
    list_init(&stream->queue);
    list_init(&stream->window);
    list_append(&client->streams, &stream->in_client);
    return stream;
}

static void stream_deinit(Object *object) {
    Stream *stream = (Stream *)object;
    list_remove(&stream->in_client);
    list_remove(&stream->runnable);
    list_remove(&stream->waiter.node);
    workspace_pool_deinit(&stream->pool);
    failure_unref(&stream->failure);
    client_unref(stream->client);
}

const ObjectClass stream_class = {"stream", sizeof(Stream), .deinit = stream_deinit};

void stream_schedule(Stream *stream) {
    if (!list_is_linked(&stream->runnable))
        list_append(&stream->client->broker->runnable, &stream->runnable);
}

/* Such work needs no device: it ends as soon as all that is before it has. */
static bool ends_in_broker(const Work *work) {
    const Stream *stream = work->stream;
    return work->failure || stream->failure ||
           (work->kind == KIND_WAIT && work->mark && work->mark->failure) ||
           (work->kind == KIND_SYNC && stream->window_count == 0);
}

static void advance(Stream *stream) {
    list_remove(&stream->waiter.node);
    for (Work *work; (work = list_first(Work, &stream->queue, in_stream));) {
        Setback setback;
        setback.awaited = NULL;
        if (ends_in_broker(work)) {
            if (stream->window_count)
                return;
            work_finish(work);
        } else if (!window_has_room(stream)) {
            return;
        } else if (window_admits(work, &setback)) {
            window_submit(work);
        } else if (setback.awaited) {
            list_append(setback.awaited, &stream->waiter.node);
            return;
        } else {
            work->failure = failure_new(&setback.error);
        }
    }
}

void streams_advance(Broker *broker) {
    for (Stream *stream; (stream = list_first(Stream, &broker->runnable, runnable));) {
        list_remove(&stream->runnable);
        advance(object_ref(stream));
        object_unref(stream);
    }
}

uint64_t stream_cancel(Stream *stream, const uint32_t *id, Failure *failure) {
    uint64_t count = 0;
    bool spoiled = stream->client->gone;
    /* What it waits for may go with the work that wanted it. */
    list_remove(&stream->waiter.node);
    stream_schedule(object_ref(stream));
    list_for_each (Work, work, &stream->queue, in_stream) {
        if (id && (!work->wants_reply || work->id != *id))
            continue;
        count += !work->failure;
        if (work->wants_reply || !work->failure) {
            failure_unref(&work->failure);
            work->failure = failure_ref(failure);
        }
        /* The first fire-and-forget work stays, to spoil the stream when its turn comes. */
        if (work->wants_reply)
            work_finish(work);
        else if (spoiled || work->kind == KIND_SYNC)
            work_drop(work);
        else
            spoiled = true;
    }
    object_unref(stream);
    return count;
}
