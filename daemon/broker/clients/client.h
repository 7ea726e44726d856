/*
 * One connection.
 *
 * A client is *admitted* once its user's name is known, and enters a domain with its first request.
 * Its requests are served in order. One that has to wait stays in the inbox, and is tried again
 * from the start when it is woken.
 *
 * When its connection is closed it has *gone*. What it made without a name is released at once, but
 * the client itself stays until its work has left the device.
 */
#pragma once

#include "daemon/broker/catalog/handles.h"
#include "daemon/broker/clients/inbox.h"
#include "daemon/broker/clients/precedent.h"
#include "daemon/broker/domains/access.h"
#include "daemon/broker/queue/trace.h"

typedef struct Client Client;

/* All the clients, and what they have in common. */
typedef struct {
    Clock *clock;
    const Config *config;
    Links *links;
    const Access *access;
    /* One attempt at a message. Returns what it must wait for; NULL once it has been dealt with. */
    Waiters *(*serve)(Client *client, const Message *message);
    msgpack_zone *zone; /* holds the message being served */

    List all;
    List watched;   /* those that have gone, or whose inbox needs reviews */
    uint64_t count; /* of those that have not gone */
    uint64_t last_id;
} Clients;

/* What outlasts each attempt at the request in the front of the inbox. */
typedef struct {
    bool has_begun;
    Waiter waiter;
    Failure *verdict; /* of what it waited for */
    void *draft;      /* the Object that it is making */
    int descriptor;   /* that came with it, or -1 */
    void *ring;       /* a mapping to move to once it is answered */
} Pending;

struct Client {
    ListNode node, watched;
    Clients *clients;
    uint64_t id;
    Peer peer;
    bool is_admitted;

    Link link;
    bool is_link_closed;
    Inbox inbox;
    Pending pending;
    Precedent precedent;

    Account *account; /* pays for the connection */
    Charge memory_charge, descriptor_charge;

    Domain *domain; /* NULL until its first request, and not to be used once it has gone */
    Member member;
    uint32_t device;
    bool wants_output;
    uint64_t output_dropped;

    Handles handles;
    Stream *own_stream;
    Submitter submitter;
    Trace trace;
    Meter buffers[MEMORY_KINDS]; /* that it has made */
};

static inline bool client_is_gone(const Client *client) {
    return client->submitter.gone;
}

/* Takes over the peer and the socket if it succeeds. */
Client *client_new(Clients *clients, const LinkClass *class, int socket, const Peer *peer,
                   Account *account, Error *error);

/* Only while it has made nothing. */
void client_enter(Client *client, Domain *domain);

/* Whether it has so much to read that it is not served until it has read some. */
bool client_is_behind(const Client *client);

/* The request in the front of its inbox is over. */
void client_forget_request(Client *client);

/* `why` may be NULL; otherwise it is the client's last message. */
void client_close(Client *client, const Error *why);

/* A link's `closed`. */
void client_on_link_closed(Link *link);

/* Sends an `error` notification at once, as far as it fits. */
void send_last_words(Channel *channel, const Error *why);

/* Frees those that have gone and are done, and sees to the inboxes. Says how long until again. */
uint64_t clients_review(Clients *clients);
