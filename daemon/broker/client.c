#include "daemon/broker/client.h"

#include <errno.h>
#include <inttypes.h>

#include "daemon/broker/broker.h"
#include "daemon/broker/log.h"
#include "daemon/broker/queue/stream.h"
#include "daemon/broker/request.h"

enum {
    /* Then it is the other clients' turn. */
    REQUESTS_A_TURN = 16,
    /* With this much unread, a client is not served until it has read some. */
    MAX_UNREAD = 1 << 20,
};

/* Sending */

static bool is_behind(const Client *client) {
    return bytes_length(&client->link.channel.output) >= MAX_UNREAD;
}

Reply client_begin_reply(Client *client, uint32_t id) {
    Bytes *out = link_output(&client->link);
    size_t start = out->failed ? SIZE_MAX : bytes_length(out);
    return (Reply){pack_reply(out, id), id, start};
}

void client_retract_reply(Client *client, const Reply *reply) {
    if (reply->start != SIZE_MAX)
        bytes_truncate(&client->link.channel.output, reply->start);
}

void client_end_reply(Client *client, const Reply *reply) {
    if (!reply->map.out->failed)
        return;
    client_retract_reply(client, reply);
    client_send_failure(client, reply->id,
                        &(Failure){.error = {GANTRY_E_OUT_OF_MEMORY, GANTRY_RAN_YES,
                                             "out of host memory for the reply"}});
}

void client_send_failure(Client *client, uint32_t id, const Failure *failure) {
    Container map = pack_error_reply(link_output(&client->link), id);
    failure_pack(failure, &map);
    pack_nil(map.out);
}

void client_send_output(Client *client, Text text) {
    if (!client->wants_output)
        return;
    if (is_behind(client)) {
        client->output_dropped += text.length;
        return;
    }
    Container fields = pack_notification(link_output(&client->link), "output");
    pack_binary(pack_key(&fields, "text"), text.data, text.length);
    pack_unsigned(pack_key(&fields, "dropped"), client->output_dropped);
    client->output_dropped = 0;
}

static void send_last_words(Channel *channel, const Error *why) {
    Container fields = pack_notification(&channel->output, "error");
    failure_pack(&(Failure){.error = *why}, &fields);
    channel_flush(channel);
}

/* Serving */

static void forget_request(Client *client) {
    list_remove(&client->waiter.node);
    failure_unref(&client->verdict);
    object_unref(client->draft);
    client->draft = NULL;
    close_descriptor(&client->descriptor);
    client->has_taken_descriptors = false;
}

static void move_to_ring(Client *client) {
    Channel *channel = &client->link.channel;
    channel_flush(channel);
    bool replied = bytes_length(&channel->output) == 0;
    ring_init(&channel->ring, client->ring, RING_SERVER);
    client->ring = NULL;
    bytes_truncate(&channel->input, 0);
    if (!replied)
        client_close(client, NULL);
}

static bool has_frame(Client *client) {
    Error error;
    if (!client->frame_length && framer_measure(client->framer, &client->link.channel.input,
                                                &client->frame_length, &error) == FRAME_BAD)
        client_close(client, &error);
    return client->frame_length;
}

static bool serve_frame(Client *client) {
    Bytes *input = &client->link.channel.input;
    Message message;
    Error error;
    if (!frame_decode(bytes_data(input), client->frame_length, client->broker->zone, &message,
                      &error)) {
        client_close(client, &error);
        return false;
    }
    Waiters *awaited = request_serve(client, &message);
    if (client->gone)
        return false;
    if (awaited) {
        list_append(awaited, &client->waiter.node);
        return false;
    }
    forget_request(client);
    bytes_consume(input, client->frame_length);
    client->frame_length = 0;
    if (client->ring)
        move_to_ring(client);
    return true;
}

/* A client that has only stopped sending is served until it has all its answers. */
static void close_if_ended(Client *client) {
    const Channel *channel = &client->link.channel;
    Error why;
    if (channel->ended && channel->ended != ECONNRESET) {
        error_set(&why, channel->ended == ENOMEM ? GANTRY_E_OUT_OF_MEMORY : GANTRY_E_LIMIT,
                  "the connection cannot go on: %s",
                  channel->ended == ETOOMANYREFS ? "it sent descriptors that no message claimed"
                                                 : strerror(channel->ended));
        client_close(client, &why);
    } else if (client->link.hung_up || channel->unwritable ||
               (channel->ended && !client->frame_length && !client->queued &&
                !bytes_length(&channel->output))) {
        client_close(client, NULL);
    } else if (channel->ended && !client->frame_length) {
        list_append(&client->room, &client->waiter.node);
    } else if (bytes_length(&channel->incoming_descriptors) &&
               !broker_has_descriptors(client->broker, &why)) {
        client_close(client, &why);
    }
}

static bool serve(Link *link) {
    Client *client = CONTAINER_OF(link, Client, link);
    size_t served = 0;
    while (served < REQUESTS_A_TURN && !client->gone && has_frame(client) && !is_behind(client) &&
           !list_is_linked(&client->waiter.node) && serve_frame(client))
        served++;
    bool was_reading = link->reading;
    link->reading = !client->frame_length && served < REQUESTS_A_TURN;
    /* What it sent before it hung up is read first. */
    bool has_more = served || (link->reading && !was_reading);
    if (!has_more && !client->gone)
        close_if_ended(client);
    return has_more;
}

static void on_wake(Waiter *waiter, Failure *failure) {
    Client *client = CONTAINER_OF(waiter, Client, waiter);
    client->verdict = failure_ref(failure);
    link_stir(&client->link);
}

/* Coming and going */

Client *client_ref(Client *client) {
    client->references++;
    return client;
}

void client_unref(Client *client) {
    if (--client->references)
        return;
    list_remove(&client->in_broker);
    channel_deinit(&client->link.channel);
    framer_free(client->framer);
    peer_deinit(&client->peer);
    free(client);
}

static void on_closed(Link *link) {
    client_unref(CONTAINER_OF(link, Client, link));
}

static bool admit(Client *client, int socket, Error *error) {
    static const LinkClass link_class = {serve, on_closed, NULL};
    Broker *broker = client->broker;
    const Config *config = &broker->config;
    if (broker->client_count >= config->max_clients)
        return refuse(error, LIMIT, "the daemon has %" PRIu64 " clients, the max_clients limit",
                      broker->client_count);
    if (!broker_has_descriptors(broker, error) || !peer_init(&client->peer, config, socket, error))
        return false;
    if (!peer_may_connect(&client->peer, config))
        return refuse(error, DENIED,
                      "the user %s may not connect; `allow` in the daemon's config "
                      "says who may",
                      client->peer.user);
    client->framer = framer_new(config->max_frame, config->max_items);
    return (client->framer || refuse_no_memory(error)) &&
           link_open(&client->link, &broker->links, &link_class, socket, error);
}

static void turn_away(int socket, const Error *why) {
    CLEANUP(channel_deinit) Channel channel;
    channel_init(&channel, socket);
    send_last_words(&channel, why);
    log_event(LOG_NOTICE, "turned a client away: %s", why->message);
}

void client_accept(Broker *broker, int socket) {
    Error error;
    Client *client = malloc(sizeof *client);
    if (!client) {
        (void)refuse_no_memory(&error);
        turn_away(socket, &error);
        return;
    }
    *client = (Client){.references = 1,
                       .broker = broker,
                       .id = ++broker->last_client,
                       .link.channel.socket = -1,
                       .waiter.wake = on_wake,
                       .descriptor = -1};
    if (!admit(client, socket, &error)) {
        client_unref(client);
        turn_away(socket, &error);
        return;
    }
    list_init(&client->streams);
    list_init(&client->room);
    for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++)
        meter_init(&client->memory[kind]);
    list_append(&broker->clients, &client->in_broker);
    broker->client_count++;
}

void client_enter(Client *client, Domain *domain) {
    client->domain = domain;
    list_append(&domain->clients, &client->in_domain);
    broker_review_soon(client->broker);
}

void client_close(Client *client, const Error *why) {
    static Failure departed = STATIC_FAILURE(CANCELLED, "its client has gone");
    if (client->gone)
        return;
    client->gone = true;
    client->gone_at = client->broker->links.now;
    if (why) {
        log_event(LOG_NOTICE, "dropped client %" PRIu64 " (pid %d): %s", client->id,
                  client->peer.pid, why->message);
        send_last_words(&client->link.channel, why);
    }
    link_close(&client->link);

    forget_request(client);
    list_for_each (Stream, stream, &client->streams, in_client)
        stream_cancel(stream, NULL, &departed);
    object_unref(client->own_stream);
    handles_deinit(&client->handles);
    for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++)
        meter_deinit(&client->memory[kind]);
    list_remove(&client->in_domain);
    client->broker->client_count--;
    broker_review_soon(client->broker);
}
