#include "daemon/broker/methods/dispatch.h"

#include <inttypes.h>

#include "daemon/broker/methods/branches.h"
#include "daemon/broker/methods/resolve.h"

enum {
    /* Work up to this size is let in without asking the ledger; queue_ready bounds how much of it.
     */
    ORDINARY_WORK = 64 << 10,
    /* While room is scarce, a queue still holds some: its kernel may be waiting for later work. */
    QUEUED_BYTES_WHEN_SCARCE = 64 << 10,
};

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

/* Work */

static bool check_unanswered(const Submitter *submitter, const Account *account, Error *error) {
    if (submitter->unanswered >= account->quota.client_queued)
        return refuse(error, OVER_QUOTA,
                      "this client has %" PRIu64 " requests unanswered, its client_queued quota; "
                      "wait for one of them",
                      submitter->unanswered);
    if (submitter->unanswered && account->unanswered >= account->quota.queued)
        return refuse(error, OVER_QUOTA,
                      "%s has %" PRIu64 " requests unanswered, its queued quota; wait for one",
                      account->name, account->unanswered);
    return true;
}

static bool is_queue_full(const Submitter *submitter, const Account *account,
                          const Config *config) {
    const Quota *quota = &account->quota;
    if (submitter->queued >= quota->client_queued || account->queued >= quota->queued)
        return true;
    if (submitter->queued_bytes >= config->max_queued_bytes)
        return true;
    return submitter->queued_bytes >= QUEUED_BYTES_WHEN_SCARCE && room_is_scarce(account);
}

/*
 * A full queue holds its client back. Only requests that fill it by themselves are refused, so that
 * a flood of fire-and-forget work can still end in a sync. An empty one always takes one more.
 */
static bool queue_ready(Request *request) {
    Submitter *submitter = &request->client->submitter;
    const Account *account = request->client->account;
    if (submitter->queued == 0)
        return true;
    if (request->wants_reply && !check_unanswered(submitter, account, request->error))
        return false;
    if (is_queue_full(submitter, account, request->config))
        return wait_for(&request->setback, &submitter->room);
    return true;
}

static bool make_room_for_work(Request *request, const Work *work) {
    uint64_t footprint = work_footprint(work);
    if (footprint <= ORDINARY_WORK)
        return true;
    Need need = need_of(&request->domain->tenant, DAEMON_MEMORY, footprint);
    need.urgency = URGENCY_VITAL;
    if (room_make(&need, request->error))
        return true;
    /* Any of the account's work frees room when it ends. */
    Account *account = need.account;
    if (account->queued && room_is_possible(&need))
        return wait_for(&request->setback, &account->work_ended);
    return false;
}

static bool call_handler(Request *request, const Method *method, Work *work) {
    bool planned = method->STEP ? method->STEP(request, &request->fields, &work->task)
                                : method->WORK(request, work);
    if (!planned || !task_check_whole(&work->task, request->error))
        return false;
    if (request->wants_reply)
        work->reply_bytes += task_reply_bytes(&work->task);
    return true;
}

/* The work that the handler plans becomes the last branch, and the whole only stands in line. */
static bool call_handler_elsewhere(Request *request, const Method *method, Work *whole) {
    Work *deputy = branch_new(request, request->elsewhere);
    if (!deputy)
        return false;
    bool planned = call_handler(request, method, deputy);
    branches_end_stage(request);
    fan_add(whole, deputy);
    whole->fan->deputy = deputy;
    return planned;
}

static bool plan_work(Request *request, const Method *method, Work *work) {
    const Fields *fields = &request->fields;
    if (field_unsigned(fields->timeout_ns, 1) == 0)
        return refuse(request->error, INVALID, "timeout_ns cannot be 0; for none, leave it out");
    work->method = method->name.data;
    work->id = request->id;
    work->wants_reply = request->wants_reply;
    work->timeout = field_unsigned(fields->timeout_ns, 0);
    work->wants_time = field_flag(fields->time);
    work->flags = work->wants_time ? WORK_TIMED : 0;

    request->work = work;
    bool planned = request->elsewhere ? call_handler_elsewhere(request, method, work)
                                      : call_handler(request, method, work);
    if (!planned)
        return false;
    /* A dry run is answered at once. */
    if (request->replying)
        return true;
    if (work->fan && !branches_check_whole(work->fan, request->error))
        return false;
    if (!request_loans_ready(request))
        return false;
    return make_room_for_work(request, work);
}

static bool try_work(Request *request, const Method *method, Stream *stream) {
    Work *work = work_new(stream, &task_kind, request->error);
    if (!work)
        return false;
    bool planned = plan_work(request, method, work);
    if (!planned || request->replying) {
        work_free(work);
        return planned;
    }
    Client *client = request->client;
    precedent_set(&client->precedent, inbox_frame(&client->inbox), work);
    work_accept(work);
    return true;
}

static bool serve_work(Request *request, const Method *method) {
    Stream *stream = resolve_stream(request, request->fields.stream);
    if (!stream)
        return false;
    request->is_placed = false;
    bool planned = try_work(request, method, stream);
    if (!planned && request->elsewhere)
        planned = try_work(request, method, stream);
    if (planned)
        return true;

    /* What it lacks may be held by the client's own earlier work, as staging for instance. */
    Submitter *submitter = &request->client->submitter;
    bool is_over_quota = !request->setback.awaited && request->error->code == GANTRY_E_OVER_QUOTA;
    if (is_over_quota && submitter->queued)
        return wait_for(&request->setback, &submitter->room);
    return false;
}

/* Refused notifications */

static Stream *stream_to_spoil(Request *request, Value fields) {
    if (!request->domain)
        return NULL;
    Value handle = value_find(fields, "stream");
    Stream *stream = handle && value_is_unsigned(handle) ? resolve_stream(request, handle) : NULL;
    return stream ?: resolve_stream(request, NULL);
}

static bool will_be_spoilt(const Stream *stream) {
    const Work *last = list_last(Work, &stream->queue, in_stream);
    if (!last || !last->failure)
        return false;
    return !last->wants_reply && !last->kind->answers_for_stream;
}

/* It takes its place in a queue all the same, to fail there and be reported by a sync. */
static void spoil_stream(Request *request, Value fields, Failure *failure) {
    Stream *stream = stream_to_spoil(request, fields);
    if (stream && will_be_spoilt(stream))
        return;
    Work *work = stream ? work_new(stream, &task_kind, request->error) : NULL;
    /* A failure must not be lost in silence. */
    if (!work) {
        client_close(request->client, &failure->error);
        return;
    }
    work->failure = failure_ref(failure);
    work_accept(work);
}

/* Attempts */

static bool enter_default_domain(Request *request) {
    Client *client = request->client;
    Domain *domain = access_enter(&request->core->access, &client->peer, (Text){0}, request->error);
    if (!domain)
        return false;
    client_enter(client, domain);
    request->domain = domain;
    return true;
}

static bool is_allowed_while_draining(const Method *method) {
    return method->WORK == method_sync || method->CALL == method_status ||
           method->CALL == method_cancel || method->CALL == method_release;
}

static bool read_fields(Request *request, const Method *method, const Message *message) {
    Value params = message->params;
    if (params->type != MSGPACK_OBJECT_ARRAY || field_length(params) > 1)
        return refuse(request->error, INVALID,
                      "the parameters of %s must be an array that holds one map",
                      method->name.data);
    return fields_decode(message_fields(message), method->form, method->name.data, &request->fields,
                         request->error);
}

static bool attempt(Request *request, const Method *method, const Message *message) {
    if (!method)
        return refuse(request->error, UNKNOWN_METHOD,
                      "there is no method \"%.*s\"; hello lists them", TEXT_ARGS(message->method));
    bool needs_domain = !request->domain && method->CALL != method_hello;
    if (needs_domain && !enter_default_domain(request))
        return false;
    if (!method->CALL && !queue_ready(request))
        return false;
    if (request->core->devices.phase != PHASE_SERVING && !is_allowed_while_draining(method))
        return refuse(request->error, DISCONNECTED, "the daemon is stopping");
    if (!read_fields(request, method, message))
        return false;
    return method->CALL ? method->CALL(request) : serve_work(request, method);
}

/* Work that has been accepted is answered when it ends, and has no reply here. */
static void finish_reply(Request *request, const Method *method) {
    if (method->CALL && !request->replying)
        request_reply(request);
    if (!request->replying)
        return;
    if (request->wants_reply)
        reply_end(&request->reply);
    else
        reply_retract(&request->reply);
}

static void report_refusal(Request *request, const Method *method, const Message *message) {
    Client *client = request->client;
    Failure *verdict = client->pending.verdict;
    if (request->replying)
        reply_retract(&request->reply);
    if (request->wants_reply) {
        reply_with_failure(&client->link, request->id,
                           verdict ?: &(Failure){.error = request->setback.error});
        return;
    }
    /* A notification of an unknown method is ignored. */
    if (!method)
        return;
    CLEANUP(failure_unref) Failure *failure = failure_ref(verdict) ?: failure_new(request->error);
    spoil_stream(request, message_fields(message), failure);
}

Waiters *dispatch(Client *client, const Message *message) {
    if (message->kind == MESSAGE_REPLY)
        return NULL;
    /* Member by member: the whole of it is large, and most of it is written before it is read. */
    Request request;
    request.core = CONTAINER_OF(client->clients, Core, clients);
    request.config = &request.core->config;
    request.client = client;
    request.domain = client->domain;
    request.id = message->id;
    request.wants_reply = message->kind == MESSAGE_REQUEST;
    request.replying = false;
    request.setback.awaited = NULL;
    request.error = &request.setback.error;
    request.unmapped = NULL;
    request.work = NULL;
    request.is_placed = true;
    request.elsewhere = NULL;

    /* If what it waited for has failed, so has the request, without another attempt. */
    const Method *method = find_method(message->method);
    if (!client->pending.verdict && attempt(&request, method, message))
        finish_reply(&request, method);
    else if (request.setback.awaited)
        return request.setback.awaited;
    else
        report_refusal(&request, method, message);
    return NULL;
}
