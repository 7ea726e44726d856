#include "daemon/broker/link.h"

#include "protocol/spin.h"

enum {
    /* What a cold link keeps of each of its queues. */
    COLD_QUEUE_BYTES = 8 << 10
};

static void on_poll(uv_poll_t *poll, int status, int events);

static int wanted_events(const Link *link) {
    const Channel *channel = &link->channel;
    /* libuv reports a hang-up as this event, while an end of input alone is only readable. */
    int events = link->hung_up ? 0 : UV_PRIORITIZED;
    if (!channel->ended && (link->reading || channel_has_ring(channel)))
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
    link->hung_up |= status < 0 || events & UV_PRIORITIZED;
    link->socket_ready |= link->hung_up || events & UV_READABLE;
    /* Interest is dropped late, since a busy link would want it back at once. */
    if (events & ~wanted_events(link))
        watch(link);
    link_stir(link);
}

bool link_open(Link *link, Links *links, const LinkClass *class, int socket, Error *error) {
    *link = (Link){.class = class,
                   .links = links,
                   .reading = true,
                   .patience = links->spin_budget,
                   .active_at = links->now};
    int status = uv_poll_init(links->loop, &link->poll, socket);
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

static void heat(Link *link) {
    if (list_is_linked(&link->hot) || link->closing)
        return;
    channel_wake(&link->channel);
    list_append(&link->links->hot, &link->hot);
}

void link_stir(Link *link) {
    link->due = true;
    heat(link);
}

Bytes *link_output(Link *link) {
    heat(link);
    return &link->channel.output;
}

static void note_activity(Link *link) {
    const Links *links = link->links;
    link->patience = spin_adapt(link->patience, links->spin_budget, links->now - link->active_at);
    link->active_at = links->now;
    link->due = true;
}

static bool serve(Link *link) {
    Channel *channel = &link->channel;
    bool active = false;
    if (link->reading && (link->socket_ready || channel_has_ring(channel)))
        active = channel_receive(channel, link->socket_ready);
    else if (link->socket_ready && channel_has_ring(channel))
        channel_read_wakeups(channel);

    bool called_for = active || link->due || channel->ended;
    link->socket_ready = link->due = false;
    active |= called_for && link->class->serve(link);
    active |= link->class->poll && !link->closing && link->class->poll(link);
    if (active)
        note_activity(link);
    return active;
}

bool links_serve(Links *links) {
    bool active = false;
    list_for_each (Link, link, &links->hot, hot)
        active |= !link->closing && serve(link);
    return active;
}

static void flush(Link *link) {
    Channel *channel = &link->channel;
    size_t unsent = bytes_length(&channel->output);
    int ended = channel->ended;
    bool unwritable = channel->unwritable;
    channel_flush(channel);
    if (bytes_length(&channel->output) < unsent || channel->ended != ended ||
        channel->unwritable != unwritable)
        note_activity(link);
    if (wanted_events(link) & ~link->watched)
        watch(link);

    if (!link->due && link->links->now - link->active_at >= link->patience &&
        channel_doze(channel, link->reading)) {
        list_remove(&link->hot);
        bytes_trim(&channel->input, COLD_QUEUE_BYTES);
        bytes_trim(&channel->output, COLD_QUEUE_BYTES);
    }
}

bool links_flush(Links *links) {
    bool needs_polling = false;
    list_for_each (Link, link, &links->hot, hot) {
        if (!link->closing)
            flush(link);
        needs_polling |= link->closing || !channel_has_ring(&link->channel);
    }
    return needs_polling;
}
