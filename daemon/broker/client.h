/*
 * One connection. Its requests are served in order; one that has to wait stays in the input, and
 * is tried again from the start when it is woken. Closing a client frees what it made at once, and
 * the client itself once nothing refers to it.
 */
#pragma once

#include "daemon/broker/access.h"
#include "daemon/broker/catalog/object.h"
#include "daemon/broker/domain.h"
#include "daemon/broker/failure.h"
#include "daemon/broker/link.h"

struct Client {
    ListNode in_broker, in_domain;
    size_t references;
    Broker *broker;
    uint64_t id;
    Peer peer;
    Link link;
    Framer *framer;
    bool gone;
    uint64_t gone_at;

    Domain *domain; /* NULL until its first request */
    uint32_t device;
    bool wants_output;
    uint64_t output_dropped;

    /* The request at the front of the input, which these outlast each attempt at. */
    size_t frame_length; /* 0 until it is whole */
    Waiter waiter;
    Failure *verdict; /* of what it waited for */
    void *draft;      /* the Object that it is making */
    bool has_taken_descriptors;
    int descriptor;
    void *ring; /* a mapping to move to once it is answered */

    Handles handles;
    Stream *own_stream;
    List streams;
    uint64_t queued, queued_bytes, unanswered, in_flight, slots;
    Waiters room;
    Meter memory[MEMORY_KINDS];
    Usage usage;
};

/* Takes over the socket. A client that is not let in is told why. */
void client_accept(Broker *broker, int socket);

/* `why` may be NULL; otherwise it is the client's last message. */
void client_close(Client *client, const Error *why);

Client *client_ref(Client *client);
void client_unref(Client *client);

/* Only while it has made nothing. */
void client_enter(Client *client, Domain *domain);

typedef struct {
    Container map;
    uint32_t id;
    size_t start;
} Reply;

/* Nothing else may be sent to the client in between. */
Reply client_begin_reply(Client *client, uint32_t id);
void client_end_reply(Client *client, const Reply *reply);
void client_retract_reply(Client *client, const Reply *reply);

void client_send_failure(Client *client, uint32_t id, const Failure *failure);

/* What a kernel printed; dropped unless the client asked for it and keeps up. */
void client_send_output(Client *client, Text text);
