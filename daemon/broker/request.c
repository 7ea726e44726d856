#include "daemon/broker/request.h"

#include <inttypes.h>

#include "daemon/broker/broker.h"
#include "daemon/broker/methods/resolve.h"
#include "daemon/broker/queue/stream.h"

typedef struct {
    Text name;
    const FieldRule *form;
    /* One of the three. */
    HandlerOfCALL *CALL;
    HandlerOfWORK *WORK;
    HandlerOfSTEP *STEP;
} Method;

#define METHOD_ROW(name, kind, ...) \
    {{#name, sizeof #name - 1}, (const FieldRule[])FORM(__VA_ARGS__), .kind = method_##name},
static const Method methods[] = {METHODS(METHOD_ROW)};

static const Method *find_method(Text name) {
    for (const Method *method = methods; method < methods + LENGTH(methods); method++)
        if (text_equals(method->name, name))
            return method;
    return NULL;
}

void pack_method_names(Bytes *out) {
    Container names = pack_array(out);
    for (size_t i = 0; i < LENGTH(methods); i++)
        pack_text(pack_item(&names), methods[i].name);
}

Container *request_reply(Request *request) {
    request->replying = true;
    request->reply = client_begin_reply(request->client, request->id);
    return &request->reply.map;
}

/* Work */

/*
 * A full queue holds its client back. Only requests that fill it by themselves are refused, so that
 * a flood of fire-and-forget work can still end in a sync. An empty one always takes one more.
 */
static bool has_room(Request *request) {
    Client *client = request->client;
    const Account *account = request->domain->account;
    const Quota *quota = &account->quota;
    if (client->queued == 0)
        return true;
    if (request->wants_reply && client->unanswered >= quota->client_queued)
        return refuse(request->error, OVER_QUOTA,
                      "this client has %" PRIu64 " requests unanswered, its client_queued quota; "
                      "wait for one of them",
                      client->unanswered);
    if (request->wants_reply && client->unanswered && account->unanswered >= quota->queued)
        return refuse(request->error, OVER_QUOTA,
                      "%s has %" PRIu64 " requests unanswered, its queued quota; wait for one",
                      account->name, account->unanswered);
    return (client->queued < quota->client_queued && account->queued < quota->queued &&
            client->queued_bytes < request->broker->config.max_queued_bytes) ||
           wait_for(&request->setback, &client->room);
}

static bool plan_work(Request *request, const Method *method, Work *work) {
    const Fields *fields = &request->fields;
    if (field_unsigned(fields->timeout_ns, 1) == 0)
        return refuse(request->error, INVALID, "timeout_ns cannot be 0; for none, leave it out");
    if (!(method->STEP ? method->STEP(request, fields, &work->task) : method->WORK(request, work)))
        return false;
    work->wants_reply = request->wants_reply;
    work->id = request->id;
    work->timeout = field_unsigned(fields->timeout_ns, 0);
    if (field_flag(fields->time))
        work->flags |= WORK_TIMED;
    if (work->task.kernel && work->task.instance->image->facts.prints)
        work->flags |= WORK_PRINTS;
    return !task_is_broken(&work->task) || refuse_no_memory(request->error);
}

static bool serve_work(Request *request, const Method *method) {
    Stream *stream = resolve_stream(request, request->fields.stream);
    if (!stream)
        return false;
    Work *work = work_new(stream);
    if (!work)
        return refuse_no_memory(request->error);
    bool planned = plan_work(request, method, work);
    if (planned && !request->replying)
        work_accept(work);
    else
        work_free(work);
    /* The staging that it lacks may be that of the client's own earlier work. */
    if (!planned && !request->setback.awaited && request->error->code == GANTRY_E_OVER_QUOTA &&
        request->client->queued)
        return wait_for(&request->setback, &request->client->room);
    return planned;
}

bool request_plan_step(Request *request, Value step, Task *task) {
    const Method *method = NULL;
    if (step->type == MSGPACK_OBJECT_ARRAY && field_length(step) == 2 &&
        value_is_text(field_item(step, 0)))
        method = find_method(value_text(field_item(step, 0)));
    if (!method || !method->STEP)
        return refuse(request->error, INVALID,
                      "a step is [method, fields], for launch, copy, fill or reduce");
    Fields fields;
    if (!fields_decode(field_item(step, 1), method->form, method->name.data, &fields,
                       request->error))
        return false;
    if (fields.stream || fields.timeout_ns || fields.time || fields.dry_run)
        return refuse(request->error, INVALID,
                      "a step has no stream, timeout_ns, time or dry_run; give them to the replay");
    return method->STEP(request, &fields, task);
}

/* A refused notification takes its place in a queue all the same, to fail there. */
static void spoil_stream(Request *request, Value fields, Failure *failure) {
    Value handle = value_find(fields, "stream");
    Stream *stream = NULL;
    if (request->domain && handle && value_is_unsigned(handle))
        stream = resolve_stream(request, handle);
    if (request->domain && !stream)
        stream = resolve_stream(request, NULL);
    const Work *last = stream ? list_last(Work, &stream->queue, in_stream) : NULL;
    if (last && last->failure && !last->wants_reply && last->kind != KIND_SYNC)
        return;
    Work *work = stream ? work_new(stream) : NULL;
    if (!work) {
        client_close(request->client, &failure->error);
        return;
    }
    work->failure = failure_ref(failure);
    work_accept(work);
}

/* Dispatch */

/* Even a message that is refused uses up its descriptors, or the next would get them. */
static void take_descriptors(Client *client, Value fields) {
    Value declared = client->has_taken_descriptors ? NULL : value_find(fields, "descriptors");
    client->has_taken_descriptors = true;
    for (uint64_t i = 0; declared && value_is_unsigned(declared) && i < declared->via.u64; i++) {
        close_descriptor(&client->descriptor);
        if ((client->descriptor = channel_take_descriptor(&client->link.channel)) < 0)
            break;
    }
}

static bool is_allowed_while_draining(const Method *method) {
    return method->WORK == method_sync || method->CALL == method_status ||
           method->CALL == method_cancel || method->CALL == method_release;
}

static bool enter_default_domain(Request *request) {
    Client *client = request->client;
    request->domain = access_enter(request->broker, &client->peer, (Text){0}, request->error);
    if (!request->domain)
        return false;
    client_enter(client, request->domain);
    return true;
}

static bool attempt(Request *request, const Method *method, const Message *message, Value fields) {
    Error *error = request->error;
    if (!method)
        return refuse(error, UNKNOWN_METHOD, "there is no method \"%.*s\"; hello lists them",
                      TEXT_ARGS(message->method));
    if (method->CALL != method_hello && ((!request->domain && !enter_default_domain(request)) ||
                                         (!method->CALL && !has_room(request))))
        return false;
    if (request->broker->phase != BROKER_SERVING && !is_allowed_while_draining(method))
        return refuse(error, DISCONNECTED, "the daemon is stopping");
    if (message->params->type != MSGPACK_OBJECT_ARRAY || field_length(message->params) > 1)
        return refuse(error, INVALID, "the parameters of %s must be an array that holds one map",
                      method->name.data);
    return fields_decode(fields, method->form, method->name.data, &request->fields, error) &&
           (method->CALL ? method->CALL(request) : serve_work(request, method));
}

static void conclude(Request *request, const Method *method) {
    if (!request->replying && method->CALL && request->wants_reply)
        request_reply(request);
    if (request->replying)
        (request->wants_reply ? client_end_reply : client_retract_reply)(request->client,
                                                                         &request->reply);
}

Waiters *request_serve(Client *client, const Message *message) {
    if (message->kind == MESSAGE_REPLY)
        return NULL;
    /* Member by member: the whole of it is large, and most of it is written before it is read. */
    Request request;
    request.broker = client->broker;
    request.client = client;
    request.domain = client->domain;
    request.id = message->id;
    request.wants_reply = message->kind == MESSAGE_REQUEST;
    request.replying = false;
    request.setback.awaited = NULL;
    request.error = &request.setback.error;

    Value params = message->params;
    Value fields =
        params->type == MSGPACK_OBJECT_ARRAY && field_length(params) ? field_item(params, 0) : NULL;
    const Method *method = find_method(message->method);
    take_descriptors(client, fields);
    if (!client->verdict && attempt(&request, method, message, fields)) {
        conclude(&request, method);
        return NULL;
    }
    if (request.setback.awaited)
        return request.setback.awaited;

    if (request.replying)
        client_retract_reply(client, &request.reply);
    if (request.wants_reply) {
        client_send_failure(client, request.id,
                            client->verdict ?: &(Failure){.error = request.setback.error});
    } else if (method) {
        CLEANUP(failure_unref)
        Failure *failure = failure_ref(client->verdict) ?: failure_new(request.error);
        spoil_stream(&request, fields, failure);
    }
    return NULL;
}
