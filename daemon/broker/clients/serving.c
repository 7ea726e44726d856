#include "daemon/broker/clients/serving.h"

#include <errno.h>
#include <inttypes.h>

#include "daemon/broker/base/log.h"

enum {
    /* Then it is the other clients' turn. */
    REQUESTS_A_TURN = 16,
    /* Past max_clients, a user may still have this many connections, */
    FEW_CLIENTS = 4,
    FEW_CLIENTS_OF_ADMINISTRATOR = 8,
    /* and all users but administrators this many more together. */
    EXTRA_CLIENTS = 64,
};

bool clients_init(Clients *clients, Links *links, const Access *access,
                  Waiters *(*serve)(Client *client, const Message *message), Error *error) {
    *clients = (Clients){links->clock, links->config, links, access, serve, .count = 0};
    list_init(&clients->all);
    list_init(&clients->watched);
    clients->zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
    if (!clients->zone)
        return refuse_no_memory(error);
    return true;
}

void clients_deinit(Clients *clients) {
    msgpack_zone_free(clients->zone);
}

static void make_wait(Client *client, Waiters *awaited) {
    list_append(awaited, &client->pending.waiter.node);
}

/* Connections may go past the bound on descriptors, or a full account could not be emptied. */
static Urgency urgency_of_connection(const Peer *peer, const Config *config) {
    return peer_is_admin(peer, config) ? URGENCY_ADMINISTRATOR : URGENCY_CONNECTION;
}

/* Admission */

static bool check_allowed(const Client *client, Error *error) {
    if (peer_may_connect(&client->peer, client->clients->config))
        return true;
    return refuse(error, DENIED,
                  "the user %s may not connect; `allow` in the daemon's config says who may",
                  client->peer.user);
}

/* Until its user's name is known, a client is not read. */
static void admit(Client *client) {
    Setback setback = {0};
    bool is_named = access_name_peer(client->clients->access, &client->peer, &setback);
    if (setback.awaited)
        make_wait(client, setback.awaited);
    else if (is_named && check_allowed(client, &setback.error))
        client->is_admitted = true;
    else
        client_close(client, &setback.error);
}

/* Requests */

/* Even a message that is refused uses up its descriptors, or the next would get them. */
static void begin_request(Client *client, const Message *message) {
    Pending *pending = &client->pending;
    pending->has_begun = true;
    client->peer.asking_since = client->link.clock->now;

    Value declared = value_find(message_fields(message), "descriptors");
    uint64_t count = declared && value_is_unsigned(declared) ? declared->via.u64 : 0;
    for (uint64_t i = 0; i < count; i++) {
        close_descriptor(&pending->descriptor);
        pending->descriptor = channel_take_descriptor(&client->link.channel);
        if (pending->descriptor < 0)
            break;
    }
}

/* The reply to `ring` is the last frame on the socket, so it has to go now, and whole. */
static void move_to_ring(Client *client) {
    Channel *channel = &client->link.channel;
    channel_flush(channel);
    bool has_replied = bytes_length(&channel->output) == 0;
    ring_init(&channel->ring, client->pending.ring, RING_SERVER);
    client->pending.ring = NULL;
    bytes_truncate(&channel->input, 0);
    if (!has_replied)
        client_close(client, NULL);
}

/* One attempt at the first message. Says whether it has been dealt with. */
static bool serve_message(Client *client) {
    Clients *clients = client->clients;
    Error error;
    const Message *message = inbox_decode(&client->inbox, clients->zone, &error);
    if (!message) {
        client_close(client, &error);
        return false;
    }
    if (!client->pending.has_begun)
        begin_request(client, message);

    Waiters *awaited = clients->serve(client, message);
    if (client_is_gone(client))
        return false;
    if (awaited) {
        make_wait(client, awaited);
        inbox_keep(&client->inbox, &clients->zone, client->account);
        return false;
    }
    client_forget_request(client);
    inbox_consume(&client->inbox);
    if (client->pending.ring)
        move_to_ring(client);
    return true;
}

static bool has_message_to_serve(Client *client) {
    if (client_is_gone(client))
        return false;
    Error error;
    if (!inbox_measure(&client->inbox, client->account, &error)) {
        client_close(client, &error);
        return false;
    }
    if (!client->inbox.frame_length || waiter_is_waiting(&client->pending.waiter))
        return false;
    return !client_is_behind(client);
}

/* Only for a client with no unfinished work, whose queue needs no look at the quotas. */
static bool serve_by_precedent(Client *client) {
    if (client_is_gone(client) || client->submitter.queued || client_is_behind(client))
        return false;
    if (!inbox_is_untouched(&client->inbox))
        return false;
    Bytes *input = &client->link.channel.input;
    size_t length = precedent_follow(&client->precedent, bytes_text(input));
    bytes_consume(input, length);
    return length > 0;
}

static size_t serve_messages(Client *client) {
    size_t served = serve_by_precedent(client);
    while (served < REQUESTS_A_TURN && has_message_to_serve(client)) {
        if (!serve_message(client))
            break;
        served++;
    }
    return served;
}

/* The connection */

/* Descriptors come before they can be asked about, so a client that has too many is dropped. */
static void charge_for_descriptors(Client *client) {
    if (client_is_gone(client))
        return;
    const Channel *channel = &client->link.channel;
    uint64_t unclaimed = bytes_length(&channel->incoming_descriptors) / sizeof(int);
    uint64_t unsent = bytes_length(&channel->outgoing_descriptors) / sizeof(int);
    uint64_t count = 1 + unclaimed + unsent + (client->pending.descriptor >= 0);
    bool has_more = count > client->descriptor_charge.amount;
    charge_resize(&client->descriptor_charge, count);
    if (!has_more || unclaimed == 0)
        return;

    /* One on its way to a ring or a host buffer is let through: that request is checked itself. */
    Need need = {client->account, .resource = DESCRIPTORS};
    if (unclaimed == 1)
        need.urgency = urgency_of_connection(&client->peer, client->clients->config);
    Error error;
    if (!room_make(&need, &error))
        client_close(client, &error);
}

static void close_broken(Client *client, int cause) {
    Error why;
    error_set(&why, cause == ENOMEM ? GANTRY_E_OUT_OF_MEMORY : GANTRY_E_LIMIT,
              "the connection cannot go on: %s",
              cause == ETOOMANYREFS ? "it sent descriptors that no message claimed"
                                    : strerror(cause));
    client_close(client, &why);
}

static void close_if_ended(Client *client) {
    const Channel *channel = &client->link.channel;
    if (channel->ended && channel->ended != ECONNRESET) {
        close_broken(client, channel->ended);
        return;
    }
    if (client->link.hung_up || channel->unwritable) {
        client_close(client, NULL);
        return;
    }

    /* A client that has only stopped sending is served until it has all its answers. */
    if (!channel->ended || client->inbox.frame_length)
        return;
    if (client->submitter.queued || link_unsent(&client->link))
        make_wait(client, &client->submitter.room);
    else
        client_close(client, NULL);
}

static bool serve(Link *link) {
    Client *client = CONTAINER_OF(link, Client, link);
    Clients *clients = client->clients;
    if (!client->is_admitted && !waiter_is_waiting(&client->pending.waiter))
        admit(client);
    if (!client->is_admitted) {
        link->reading = false;
        charge_for_descriptors(client);
        return false;
    }

    size_t served = serve_messages(client);
    if (client_is_gone(client))
        return served;
    bool is_stalled = client->inbox.stalled_since;
    if (inbox_needs_reviews(&client->inbox)) {
        list_append(&clients->watched, &client->watched);
        clock_review_soon(clients->clock);
    }

    /* Back-pressure: nothing more is read while there is a frame that has not been served. */
    bool was_reading = link->reading;
    link->reading = !client->inbox.frame_length && !is_stalled && served < REQUESTS_A_TURN;
    /* What it sent before it hung up is read first. */
    bool has_more = served || (link->reading && !was_reading);
    if (!has_more)
        close_if_ended(client);
    charge_for_descriptors(client);
    return has_more;
}

/* Accepting */

static uint64_t count_clients_of(const Clients *clients, uid_t uid) {
    uint64_t count = 0;
    list_for_each (Client, client, &clients->all, node)
        count += client->peer.uid == uid && !client_is_gone(client);
    return count;
}

/* One user may have all of max_clients, but must not be able to lock the others out with that. */
static bool may_pass_limit(const Clients *clients, const Peer *peer) {
    uint64_t limit = clients->config->max_clients;
    bool is_admin = peer_is_admin(peer, clients->config);
    if (!is_admin && clients->count - limit >= EXTRA_CLIENTS)
        return false;
    /* A small limit has to hold too. */
    uint64_t few = MIN(is_admin ? FEW_CLIENTS_OF_ADMINISTRATOR : FEW_CLIENTS, MAX(limit / 2, 1));
    return count_clients_of(clients, peer->uid) < few;
}

static bool check_count(const Clients *clients, const Peer *peer, Error *error) {
    if (clients->count < clients->config->max_clients || may_pass_limit(clients, peer))
        return true;
    return refuse(error, LIMIT, "the daemon has %" PRIu64 " clients, the max_clients limit",
                  clients->count);
}

static bool try_accept(Clients *clients, int socket, Peer *peer, Error *error) {
    static const LinkClass link_class = {serve, client_on_link_closed, NULL};
    if (!peer_init(peer, socket, error))
        return false;
    peer->asking_since = clients->clock->now;
    if (!check_count(clients, peer, error))
        return false;
    Account *account = access_first_account(clients->access, peer, error);
    if (!account)
        return false;
    Need need = {account, .resource = DESCRIPTORS, .amount = 1,
                 .urgency = urgency_of_connection(peer, clients->config)};
    if (!room_make(&need, error))
        return false;
    return client_new(clients, &link_class, socket, peer, account, error);
}

void clients_accept(Clients *clients, int socket) {
    Peer peer;
    Error why;
    if (try_accept(clients, socket, &peer, &why))
        return;
    peer_deinit(&peer);
    CLEANUP(channel_deinit) Channel channel;
    channel_init(&channel, socket);
    send_last_words(&channel, &why);
    log_event(LOG_NOTICE, "turned a client away: %s", why.message);
}
