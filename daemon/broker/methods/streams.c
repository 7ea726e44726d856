/* Streams, the events between them, and taking work back. */
#include <inttypes.h>

#include "daemon/broker/methods/publish.h"
#include "daemon/broker/methods/resolve.h"
#include "daemon/broker/queue/stream.h"

bool method_stream(Request *request) {
    uint64_t priority = field_unsigned(request->fields.priority, 0);
    uint64_t ceiling = request->domain->account->quota.max_priority;
    if (priority > MAX_PRIORITY)
        return refuse(request->error, INVALID, "priority runs from 0 to %d, not to %" PRIu64,
                      MAX_PRIORITY, priority);
    if (priority > ceiling)
        return refuse(request->error, OVER_QUOTA,
                      "priority %" PRIu64 " is above %s's max_priority of %" PRIu64, priority,
                      request->domain->account->name, ceiling);
    Context *context = resolve_context(request, request->fields.device);
    Stream *stream = request->client->draft =
        context ? stream_new(request->client, context, (uint16_t)priority, request->error) : NULL;
    return stream && publish(request, stream, NULL, false);
}

bool method_event(Request *request) {
    Event *event = request->client->draft =
        object_new(request->domain, &event_class, request->error);
    return event && publish(request, event, NULL, false);
}

bool method_record(Request *request, Work *work) {
    Event *event = resolve_object(request, request->fields.event, &event_class);
    if (!event)
        return false;
    work->kind = KIND_RECORD;
    work->mark = event_new_mark(event, work->stream->context);
    return work->mark || refuse_no_memory(request->error);
}

bool method_wait(Request *request, Work *work) {
    const Event *event = resolve_object(request, request->fields.event, &event_class);
    if (!event)
        return false;
    work->kind = KIND_WAIT;
    work->mark = mark_ref(event->latest);
    return !work->mark ||
           check_device(&work->task, work->mark->context, "the event's record", request->error);
}

bool method_sync(Request *request, Work *work) {
    (void)request;
    work->kind = KIND_SYNC;
    return true;
}

bool method_cancel(Request *request) {
    static Failure cancelled = STATIC_FAILURE(CANCELLED, "cancelled before it ran");
    const Fields *fields = &request->fields;
    Stream *chosen = resolve_stream(request, fields->stream);
    if (!chosen)
        return false;

    uint64_t count = 0, asked = field_unsigned(fields->request, 0);
    uint32_t id = (uint32_t)asked;
    /* An id says enough by itself. */
    list_for_each (Stream, stream, &request->client->streams, in_client)
        if (id == asked && (stream == chosen || (fields->request && !fields->stream)))
            count += stream_cancel(stream, fields->request ? &id : NULL, &cancelled);
    pack_unsigned(pack_key(request_reply(request), "cancelled"), count);
    return true;
}
