#include "client/lib/request.h"

#include "client/lib/exchange.h"
#include "client/lib/fields.h"

static Request begin(gantry_connection *gpu, const char *method, bool answered, Error *error) {
    Bytes *out = &gpu->channel.output;
    Request request = {.gpu = gpu, .error = error, .start = bytes_length(out), .descriptor = -1};
    if (answered && !(request.ticket = ticket_new(&gpu->tickets)))
        out->failed = true;
    request.fields = request.ticket ? pack_request(out, request.ticket->id, method)
                                    : pack_notification(out, method);
    return request;
}

Request request_begin(gantry_connection *gpu, const char *method) {
    return begin(gpu, method, true, &gpu->error);
}

Request request_begin_work(gantry_connection *gpu, const char *method, const gantry_work *work) {
    Request request = begin(gpu, method, !(work->flags & GANTRY_FORGET), &gpu->error);
    field_unsigned(&request.fields, "stream", work->stream);
    field_unsigned(&request.fields, "timeout_ns", work->timeout_ns);
    field_flag(&request.fields, "time", work->flags & GANTRY_TIME);
    field_flag(&request.fields, "dry_run", work->flags & GANTRY_DRY_RUN);
    return request;
}

void request_bring(Request *request, int descriptor) {
    field_unsigned(&request->fields, "descriptors", 1);
    request->descriptor = descriptor;
}

/* The daemon would end the connection over such a frame; here it costs only the request. */
static bool within_limits(const gantry_connection *gpu, Bytes frame, Error *error) {
    size_t length = bytes_length(&frame);
    if (length <= MIN(gpu->max.frame, gpu->max.items))
        return true;
    Framer *framer = framer_new(gpu->max.frame, gpu->max.items);
    bool within = framer ? framer_measure(framer, &frame, &length, error) == FRAME_WHOLE
                         : refuse_no_memory(error);
    framer_free(framer);
    return within;
}

/* Leaves the message in the queue, or takes it back. */
static bool commit(Request *request) {
    gantry_connection *gpu = request->gpu;
    Error *error = request->error;
    Bytes frame = gpu->channel.output;
    frame.start += request->start;

    if (!error->code && (!frame.failed || refuse_no_memory(error)) &&
        (!gpu->end.code || refuse(error, DISCONNECTED, "%s", gpu->end.message)) &&
        within_limits(gpu, frame, error) &&
        (request->descriptor < 0 ||
         channel_send_descriptor(&gpu->channel, request->descriptor, error)))
        return true;
    bytes_truncate(&gpu->channel.output, request->start);
    if (request->ticket)
        ticket_free(&gpu->tickets, request->ticket);
    return false;
}

static bool give_up(gantry_connection *gpu, Ticket *ticket) {
    if (ticket)
        ticket_abandon(&gpu->tickets, ticket);
    if (gpu->end.code)
        gpu->error = gpu->end;
    else
        error_set(&gpu->error, GANTRY_E_CANCELLED, "interrupted while waiting for the daemon");
    gpu->error.ran = GANTRY_RAN_MAYBE;
    return false;
}

bool request_send(Request *request) {
    gantry_connection *gpu = request->gpu;
    return commit(request) &&
           ((exchange_flush(gpu) && !gpu->end.code) || give_up(gpu, request->ticket));
}

static bool deliver(gantry_connection *gpu, const Ticket *ticket) {
    const gantry_node *data = gantry_node_get(gpu->result.reply, "data");
    size_t size = gantry_node_length(data);
    if (size != ticket->destination.size || gantry_node_type(data) != GANTRY_STRING)
        return refuse(&gpu->error, INVALID, "the view has %zu bytes, but its destination has %zu",
                      size, ticket->destination.size);
    if (size)
        memcpy(ticket->destination.data, gantry_node_string(data), size);
    return true;
}

bool request_finish(gantry_connection *gpu, Ticket *ticket) {
    if (!exchange_await(gpu, ticket) || ticket->state == TICKET_LOST)
        return give_up(gpu, ticket);
    bool succeeded =
        ticket->state == TICKET_DONE || (reply_decode(&gpu->latest, &ticket->frame, &gpu->result,
                                                      &gpu->report.details, &gpu->error) &&
                                         (!ticket->destination.wanted || deliver(gpu, ticket)));
    ticket_free(&gpu->tickets, ticket);
    return succeeded;
}

bool request_call(Request *request) {
    return commit(request) && request_finish(request->gpu, request->ticket);
}

bool request_submit(Request *request, const gantry_work *work) {
    if (!work->ticket && !(work->flags & GANTRY_FORGET))
        return request_call(request);
    if (!request_send(request))
        return false;
    if (work->ticket)
        *work->ticket = ticket_number(request->ticket);
    return true;
}

static Ticket *queue_release(gantry_connection *gpu, gantry_handle handle) {
    Error ignored = {0};
    Request request = begin(gpu, "release", true, &ignored);
    field_unsigned(&request.fields, "handle", handle);
    return commit(&request) ? request.ticket : NULL;
}

void release_later(gantry_connection *gpu, gantry_handle handle) {
    Ticket *ticket = queue_release(gpu, handle);
    if (ticket)
        ticket_abandon(&gpu->tickets, ticket);
}

void release_quietly(gantry_connection *gpu, gantry_handle handle) {
    Ticket *ticket = queue_release(gpu, handle);
    if (!ticket)
        return;
    if (gpu->error.code)
        channel_flush(&gpu->channel);
    else
        exchange_await(gpu, ticket);
    ticket_abandon(&gpu->tickets, ticket);
}
