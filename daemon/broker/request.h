/* One attempt at one message: its fields are checked, and it is handed to its method. */
#pragma once

#include "daemon/broker/client.h"
#include "daemon/broker/queue/work.h"
#include "protocol/methods.h"

struct Request {
    Broker *broker;
    Client *client;
    Domain *domain; /* NULL only in a first `hello` */
    uint32_t id;
    bool wants_reply;
    Fields fields;
    bool replying;
    Reply reply;
    Setback setback;
    Error *error; /* the setback's */
};

/* What the message must wait for before it is tried again; NULL once it has been dealt with. */
Waiters *request_serve(Client *client, const Message *message);

/* Begins the reply, for a handler that can no longer fail. Without it, the result is empty. */
Container *request_reply(Request *request);

/* Plans one step of a graph, from its [method, fields]. */
bool request_plan_step(Request *request, Value step, Task *task);

void pack_method_names(Bytes *out);

/* A handler that fails has changed nothing, but for the client's draft. */
typedef bool HandlerOfCALL(Request *request);
typedef bool HandlerOfWORK(Request *request, Work *work);
typedef bool HandlerOfSTEP(Request *request, const Fields *fields, Task *task);

#define METHOD_HANDLER(name, kind, ...) HandlerOf##kind method_##name;
METHODS(METHOD_HANDLER)
