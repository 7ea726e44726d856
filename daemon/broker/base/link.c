#include "daemon/broker/base/link.h"

#include "protocol/spin.h"

enum {
    /* What a cold link keeps of each of its queues. */
    COLD_QUEUE_BYTES = 8 << 10
};

void links_init(Links *links, Clock *clock, const Config *config) {
    *links = (Links){.clock = clock, .config = config};
    list_init(&links->hot);
}

/* Watching the socket */

static void on_poll(uv_poll_t *poll, int status, int events);

static int wanted_events(const Link *link) {
    const Channel *channel = &link->channel;
    /* libuv reports a hang-up as this event, while an end of input alone is only readable. */
    int events = link->hung_up ? 0 : UV_PRIORITIZED;
    /* Beside a ring the socket carries wake-ups, which are wanted even when frames are not. */
    bool wants_input = link->reading || channel_has_ring(channel);
    if (wants_input && !channel->ended)
        events |= UV_READABLE;
    if (!channel->unwritable && channel_wants_writable(channel))
        events |= UV_WRITABLE;
    return events;
}

static void watch(Link *link) {
    link->watched = wanted_events(link);
    uv_poll_start(&link->poll, link->watched, on_poll);
}

static void on_poll(uv_poll_t *poll, int status, int events) {
    Link *link = CONTAINER_OF(poll, Link, poll);
    if (status < 0 || events & UV_PRIORITIZED)
        link->hung_up = true;
    if (link->hung_up || events & UV_READABLE)
        link->socket_ready = true;
    /* Interest is dropped late, since a busy link would want it back at once. */
    if (events & ~wanted_events(link))
        watch(link);
    link_stir(link);
}

/* Opening and closing */

bool link_open(Link *link, Links *links, const LinkClass *class, int socket, Error *error) {
    *link = (Link){.channel.socket = -1,
                   .class = class,
                   .links = links,
                   .clock = links->clock,
                   .reading = true,
                   .patience = links->config->spin,
                   .active_at = links->clock->now};
    int status = uv_poll_init(links->clock->loop, &link->poll, socket);
    if (status < 0)
        return refuse(error, OUT_OF_MEMORY, "cannot watch a socket: %s", uv_strerror(status));
    channel_init(&link->channel, socket);
    link->socket_ready = true;
    link_stir(link);
    return true;
}

static void on_closed(uv_handle_t *handle) {
    Link *link = CONTAINER_OF(handle, Link, poll);
    list_remove(&link->hot);
    close_descriptor(&link->channel.socket);
    link->class->closed(link);
}

void link_close(Link *link) {
    if (link->closing)
        return;
    link->closing = true;
    channel_flush(&link->channel);
    uv_close((uv_handle_t *)&link->poll, on_closed);
}

/* Hot and cold */

static void heat(Link *link) {
    if (list_is_linked(&link->hot) || link->closing)
        return;
    channel_wake(&link->channel);
    list_append(&link->links->hot, &link->hot);
}

static void cool_if_quiet(Link *link) {
    Channel *channel = &link->channel;
    const Config *config = link->links->config;
    uint64_t patience =
        link->is_awaited && config->spin ? MAX(link->patience, LONG_WAIT) : link->patience;
    if (link->due || clock_since(link->clock, link->active_at) < patience)
        return;
    /* This asks the peer for a wake-up, unless something has arrived after all. */
    if (!channel_doze(channel, link->reading))
        return;
    list_remove(&link->hot);
    bytes_trim(&channel->input, COLD_QUEUE_BYTES);
    bytes_trim(&channel->output, COLD_QUEUE_BYTES);
}

static void note_activity(Link *link) {
    const Config *config = link->links->config;
    uint64_t pause = clock_since(link->clock, link->active_at);
    link->patience = spin_adapt(link->patience, config->spin, pause);
    link->active_at = link->clock->now;
    link->due = true;
}

void link_stir(Link *link) {
    link->due = true;
    heat(link);
}

/* Receiving */

/* Says whether new input came. */
static bool receive(Link *link) {
    Channel *channel = &link->channel;
    if (channel_has_ring(channel))
        return link->reading ? channel_receive(channel, false) : false;
    bool is_readable = link->socket_ready && link->reading;
    link->socket_ready = false;
    return is_readable ? channel_receive(channel, true) : false;
}

/* This is left for the end of the turn, since what woke the broker is in a hurry. */
static void read_wakeups(Link *link) {
    if (!link->socket_ready || !channel_has_ring(&link->channel))
        return;
    link->socket_ready = false;
    channel_read_wakeups(&link->channel);
    /* Descriptors or a hang-up may have come with them. */
    link->due = true;
}

static bool serve(Link *link) {
    bool active = receive(link);
    bool is_called_for = active || link->due || link->channel.ended;
    link->due = false;
    if (is_called_for)
        active |= link->class->serve(link);
    if (link->class->poll && !link->closing)
        active |= link->class->poll(link);
    if (active)
        note_activity(link);
    return active;
}

bool links_serve(Links *links) {
    bool active = false;
    list_for_each (Link, link, &links->hot, hot)
        if (!link->closing)
            active |= serve(link);
    return active;
}

/* Sending */

Bytes *link_output(Link *link) {
    heat(link);
    return &link->channel.output;
}

void link_send(Link *link) {
    Channel *channel = &link->channel;
    size_t unsent = link_unsent(link);
    int ended = channel->ended;
    bool unwritable = channel->unwritable;
    channel_flush(channel);
    /* The owner is served again if anything changed: it may have been waiting for room. */
    if (link_unsent(link) < unsent || channel->ended != ended || channel->unwritable != unwritable)
        note_activity(link);
}

static void flush(Link *link) {
    link_send(link);
    read_wakeups(link);
    if (wanted_events(link) & ~link->watched)
        watch(link);
    cool_if_quiet(link);
    link_update_charge(link);
}

void links_flush(Links *links) {
    links->needs_polling = links->is_awaited = false;
    list_for_each (Link, link, &links->hot, hot) {
        if (!link->closing)
            flush(link);
        links->needs_polling |= link->closing || !channel_has_ring(&link->channel);
        links->is_awaited |= link->is_awaited && list_is_linked(&link->hot);
    }
}
