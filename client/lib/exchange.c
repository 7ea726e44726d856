#include "client/lib/exchange.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#include "client/lib/reconnect.h"
#include "client/lib/request.h"

#define QUESTION_INTERVAL (100 * MILLISECOND)
#define NEVER UINT64_MAX
/* The kernel adds the timer slack of the caller's thread, which is 50 µs by default. */
#define NAP (LONGEST_NAP - 50 * MICROSECOND)

typedef struct {
    enum {
        UNTIL_SENT,
        UNTIL_TICKET,
        UNTIL_ANY_TICKET
    } until;
    const Ticket *ticket;
    uint64_t deadline;
    bool polling; /* a signal ends the wait */
} Goal;

void exchange_end(gantry_connection *gpu, const Error *cause) {
    if (gpu->end.code)
        return;
    gpu->end = *cause;
    if (gpu->reconnect)
        reconnect_note_end(gpu);
    tickets_lose_pending(&gpu->tickets);
    shutdown(gpu->channel.socket, SHUT_RDWR);
}

static Text text_at(const msgpack_object *map, const char *key) {
    const msgpack_object *value = value_find(map, key);
    return value && value_is_text(value) ? value_text(value) : text_of("");
}

static bool take_notification(gantry_connection *gpu, const Message *message, Error *error) {
    const msgpack_object *params = message->params;
    bool has_fields = params->type == MSGPACK_OBJECT_ARRAY && params->via.array.size;
    const msgpack_object *fields = has_fields ? params->via.array.ptr : NULL;

    if (text_is(message->method, "error")) {
        Text code = text_at(fields, "code"), why = text_at(fields, "message");
        error_set(error, code_from_name(code.data, code.length),
                  "the daemon ended the connection: %.*s",
                  (int)MIN(why.length, (size_t)ERROR_MESSAGE_SIZE), why.data);
        return false;
    }
    if (text_is(message->method, "output") && gpu->options.on_output) {
        Text text = text_at(fields, "text");
        const msgpack_object *dropped = value_find(fields, "dropped");
        gpu->options.on_output(gpu->options.context, text.length ? text.data : "", text.length,
                               dropped && value_is_unsigned(dropped) ? dropped->via.u64 : 0);
    }
    return true;
}

/* It is decoded when its ticket is finished. */
static bool keep_reply(gantry_connection *gpu, Ticket *ticket, Text frame, Error *error) {
    if (!bytes_reserve(&ticket->frame, frame.length + 1))
        return refuse(error, OUT_OF_MEMORY, "out of host memory for a reply of %zu bytes",
                      frame.length);
    bytes_append(&ticket->frame, frame.data, frame.length);
    ticket_end(&gpu->tickets, ticket, TICKET_ANSWERED);
    return true;
}

static bool take_reply(gantry_connection *gpu, const Message *message, Text frame, Error *error) {
    Ticket *ticket = ticket_by_id(&gpu->tickets, message->id);
    if (!ticket)
        return refuse(error, PROTOCOL, "the daemon answered request %u, which was not made",
                      message->id);
    if (ticket->state == TICKET_ABANDONED) {
        ticket_free(&gpu->tickets, ticket);
        /* An interrupted call may have got something, which nobody else could release. */
        if (value_find(message->result, "descriptors"))
            close_descriptor(&(int){channel_take_descriptor(&gpu->channel)});
        const msgpack_object *handle = value_find(message->result, "handle");
        if (handle && value_is_unsigned(handle))
            release_later(gpu, handle->via.u64);
        return true;
    }
    return keep_reply(gpu, ticket, frame, error);
}

static bool take_frames(gantry_connection *gpu, Error *error) {
    Bytes *input = &gpu->channel.input;
    FrameStatus status;
    size_t length;
    while ((status = framer_measure(gpu->framer, input, &length, error)) == FRAME_WHOLE) {
        Text frame = {bytes_data(input), length};
        Message message;
        bytes_consume(input, length);
        uint32_t id;
        bool is_reply = frame_after_id(frame, MESSAGE_REPLY, &id).length > 0;
        Ticket *ticket = is_reply ? ticket_by_id(&gpu->tickets, id) : NULL;
        if (ticket && ticket->state == TICKET_PENDING) {
            if (!keep_reply(gpu, ticket, frame, error))
                return false;
            continue;
        }
        if (!frame_decode(frame.data, length, &gpu->arriving.zone, &message, error))
            break;
        if (message.kind == MESSAGE_REPLY && !take_reply(gpu, &message, frame, error))
            return false;
        if (message.kind == MESSAGE_NOTIFICATION && !take_notification(gpu, &message, error))
            return false;
    }
    if (status != FRAME_PARTIAL)
        error_prefix(error, "cannot read what came from %s: ", gpu->info.socket);
    return status == FRAME_PARTIAL;
}

/* Whether anything arrived. A hang-up counts only once the frames before it have been read. */
static bool receive(gantry_connection *gpu, bool socket_ready) {
    Channel *channel = &gpu->channel;
    Error error;
    if (channel_receive(channel, socket_ready)) {
        if (!take_frames(gpu, &error))
            exchange_end(gpu, &error);
        return true;
    }
    if (channel->ended) {
        errno = channel->ended;
        error_set(&error, errno == ENOMEM ? GANTRY_E_OUT_OF_MEMORY : GANTRY_E_DISCONNECTED,
                  "lost the connection to the daemon at %s: %m", gpu->info.socket);
        exchange_end(gpu, &error);
    }
    return false;
}

void exchange_notice_hang_up(gantry_connection *gpu) {
    struct pollfd socket = {gpu->channel.socket, POLLRDHUP, 0};
    if (poll(&socket, 1, 0) <= 0)
        return;
    while (!gpu->end.code)
        receive(gpu, true);
}

static bool reached(const gantry_connection *gpu, const Goal *goal) {
    if (gpu->end.code)
        return true;
    if (goal->until == UNTIL_SENT)
        return bytes_length(&gpu->channel.output) == 0;
    return goal->until == UNTIL_TICKET
               ? goal->ticket->state != TICKET_PENDING
               : !list_is_empty(&gpu->tickets.ended) || !gpu->tickets.pending;
}

static bool told_to_stop(gantry_connection *gpu, bool signalled) {
    if (!gpu->options.interrupted)
        return false;
    uint64_t now = monotonic_ns();
    bool due = signalled || (gpu->next_question && now >= gpu->next_question);
    if (due || !gpu->next_question)
        gpu->next_question = now + QUESTION_INTERVAL;
    return due && gpu->options.interrupted(gpu->options.context);
}

/* Each of these three is as poll: positive if the socket is ready, and negative after a signal. */
static int poll_until(const Channel *channel, uint64_t deadline, const sigset_t *mask) {
    uint64_t now = monotonic_ns(), left = deadline - MIN(now, deadline);
    struct timespec timeout = {(time_t)(left / SECOND), (long)(left % SECOND)};
    struct pollfd socket = {channel->socket,
                            channel_wants_writable(channel) ? POLLIN | POLLOUT : POLLIN, 0};
    return ppoll(&socket, 1, deadline == NEVER ? NULL : &timeout, mask);
}

static int nap_until(const Channel *channel, uint64_t deadline) {
    /* A signal that came between two naps would otherwise go unnoticed. */
    sigset_t all, usual;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    int ready = 0;
    for (uint64_t now = monotonic_ns(); !ready && now < deadline; now = monotonic_ns())
        ready = poll_until(channel, MIN(now + NAP, deadline), &usual);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    return ready;
}

static int rest_until(gantry_connection *gpu, uint64_t deadline) {
    Channel *channel = &gpu->channel;
    if (!channel_doze(channel, true))
        return 0;
    uint64_t naps_end = gpu->spin.since + LONG_WAIT;
    bool naps = gpu->spin.budget && monotonic_ns() < naps_end;
    int ready =
        naps ? nap_until(channel, MIN(deadline, naps_end)) : poll_until(channel, deadline, NULL);
    channel_wake(channel);
    return ready;
}

/* After a pause the daemon has to wake too, so that the waits before it say nothing of this one. */
static void begin_waiting(Spin *spin) {
    uint64_t last_news = spin->since;
    spin_begin(spin);
    if (spin->since - last_news > MILLISECOND)
        spin->patience = spin->budget;
}

/* The next rest can read a wake-up, unless an event loop would be woken by it. */
static bool may_leave_wakeup(const gantry_connection *gpu) {
    const Channel *channel = &gpu->channel;
    return gpu->watch.epoll < 0 && channel_has_ring(channel) && ring_available(&channel->ring);
}

/* False if it stopped short of the goal. */
static bool pursue(gantry_connection *gpu, const Goal *goal) {
    Channel *channel = &gpu->channel;
    begin_waiting(&gpu->spin);
    for (int woken = 0;;) {
        bool arrived = receive(gpu, woken > 0 && !may_leave_wakeup(gpu));
        if (arrived)
            spin_renew(&gpu->spin);
        if (!gpu->end.code)
            channel_flush(channel);
        if (reached(gpu, goal))
            return true;
        if (told_to_stop(gpu, woken < 0) || (woken < 0 && goal->polling) ||
            (goal->deadline != NEVER && monotonic_ns() >= goal->deadline))
            return false;
        woken = 0;
        if (!arrived && !spin_again(&gpu->spin))
            woken = rest_until(gpu, MIN(goal->deadline, gpu->next_question ?: NEVER));
    }
}

bool exchange_flush(gantry_connection *gpu) {
    Goal goal = {.until = UNTIL_SENT, .deadline = NEVER};
    channel_flush(&gpu->channel);
    return reached(gpu, &goal) || pursue(gpu, &goal);
}

bool exchange_await(gantry_connection *gpu, const Ticket *ticket) {
    Goal goal = {.until = UNTIL_TICKET, .ticket = ticket, .deadline = NEVER};
    if (reached(gpu, &goal))
        return true;
    channel_flush(&gpu->channel);
    /* The daemon need not wake a caller that is looking. */
    channel_wake(&gpu->channel);
    return pursue(gpu, &goal);
}

void exchange_poll(gantry_connection *gpu, const Ticket *ticket, int64_t timeout_ns) {
    Goal goal = {
        .until = ticket ? UNTIL_TICKET : UNTIL_ANY_TICKET,
        .ticket = ticket,
        .deadline = timeout_ns < 0 ? NEVER : monotonic_ns() + (uint64_t)timeout_ns,
        .polling = true,
    };
    if (gpu->end.code)
        return;
    /* Whatever made the descriptor readable is taken, even when no ticket is waiting for it. */
    receive(gpu, timeout_ns == 0 || gpu->watch.epoll >= 0);
    if (!gpu->end.code)
        channel_flush(&gpu->channel);
    /* A hang-up shows only on the socket, at which a wait that never slept has not looked. */
    if (timeout_ns && !reached(gpu, &goal) && !pursue(gpu, &goal))
        receive(gpu, true);
}
