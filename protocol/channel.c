#include "protocol/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "protocol/memfd.h"

enum {
    /* A read grows with the frame under way, so an idle connection holds little memory. */
    SMALLEST_READ = 8 << 10,
    WAKEUPS_A_READ = 256,
};

typedef union {
    struct cmsghdr header;
    char space[CMSG_SPACE(CHANNEL_MAX_DESCRIPTORS * sizeof(int))];
} Control;

static size_t descriptor_count(const Bytes *queue) {
    return bytes_length(queue) / sizeof(int);
}

static int pop_descriptor(Bytes *queue) {
    int descriptor = -1;
    if (descriptor_count(queue)) {
        memcpy(&descriptor, bytes_data(queue), sizeof descriptor);
        bytes_consume(queue, sizeof descriptor);
    }
    return descriptor;
}

static bool push_descriptor(Bytes *queue, int descriptor) {
    bool fits = bytes_reserve(queue, sizeof descriptor);
    if (fits)
        bytes_append(queue, &descriptor, sizeof descriptor);
    else
        close(descriptor);
    return fits;
}

static void close_descriptors(Bytes *queue) {
    while (descriptor_count(queue))
        close(pop_descriptor(queue));
    bytes_deinit(queue);
}

static void end(Channel *channel, int cause) {
    if (!channel->ended)
        channel->ended = cause;
}

void channel_init(Channel *channel, int socket) {
    *channel = (Channel){.socket = socket};
}

void channel_deinit(Channel *channel) {
    close_descriptor(&channel->socket);
    ring_deinit(&channel->ring);
    bytes_deinit(&channel->input);
    bytes_deinit(&channel->output);
    close_descriptors(&channel->incoming_descriptors);
    close_descriptors(&channel->outgoing_descriptors);
}

bool channel_attach_ring(Channel *channel, int memfd, RingSide side, Error *error) {
    void *mapping = memfd_map(memfd, RING_MAPPING_SIZE, error);
    if (!mapping)
        return false;
    ring_init(&channel->ring, mapping, side);
    bytes_truncate(&channel->input, 0);
    return true;
}

static void keep_descriptors(Channel *channel, struct msghdr *message) {
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t at = 0; at < part->cmsg_len - CMSG_LEN(0); at += sizeof(int)) {
            int descriptor;
            memcpy(&descriptor, CMSG_DATA(part) + at, sizeof descriptor);
            if (!push_descriptor(&channel->incoming_descriptors, descriptor))
                end(channel, ENOMEM);
        }
    }
    /* After a loss, later descriptors would be matched with the wrong messages. */
    if (message->msg_flags & MSG_CTRUNC)
        end(channel, EMFILE);
    if (descriptor_count(&channel->incoming_descriptors) > CHANNEL_MAX_DESCRIPTORS)
        end(channel, ETOOMANYREFS);
}

static size_t read_socket(Channel *channel, void *data, size_t size) {
    Control control;
    struct msghdr message = {
        .msg_iov = &(struct iovec){data, size},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof control,
    };
    ssize_t length = recvmsg(channel->socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (length > 0) {
        keep_descriptors(channel, &message);
        return (size_t)length;
    }
    if (length == 0 || errno != EAGAIN)
        end(channel, length == 0 ? ECONNRESET : errno);
    return 0;
}

/* Sends the oldest queued descriptor, if there is one, along with the bytes. */
static size_t write_socket(Channel *channel, const void *data, size_t size) {
    Control control;
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)data, size}, .msg_iovlen = 1};
    if (descriptor_count(&channel->outgoing_descriptors)) {
        message.msg_control = memset(&control, 0, CMSG_SPACE(sizeof(int)));
        message.msg_controllen = CMSG_SPACE(sizeof(int));
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(&control.header), bytes_data(&channel->outgoing_descriptors), sizeof(int));
    }
    ssize_t length = sendmsg(channel->socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (length < 0) {
        if (errno != EAGAIN) {
            channel->unwritable = true;
            end(channel, errno == EPIPE ? ECONNRESET : errno);
        }
        return 0;
    }
    if (message.msg_control)
        close(pop_descriptor(&channel->outgoing_descriptors));
    return (size_t)length;
}

size_t channel_read_wakeups(Channel *channel) {
    char wakeups[WAKEUPS_A_READ];
    return read_socket(channel, wakeups, sizeof wakeups);
}

/* A wake-up that finds the socket full is not needed: the peer has others to read. */
static bool send_wakeup(Channel *channel) {
    return write_socket(channel, "", 1);
}

void channel_rouse(Channel *channel) {
    if (ring_claim_wakeup(&channel->ring, RING_DATA))
        send_wakeup(channel);
}

bool channel_receive(Channel *channel, bool socket_ready) {
    bool by_ring = channel_has_ring(channel);
    if (by_ring && socket_ready)
        channel_read_wakeups(channel);

    size_t size =
        by_ring ? ring_available(&channel->ring)
                : MIN(MAX(bytes_length(&channel->input), SMALLEST_READ), CHANNEL_LARGEST_READ);
    if (size == 0)
        return false;
    if (by_ring && size > RING_CAPACITY) {
        end(channel, EPROTO);
        return false;
    }
    char *room = bytes_reserve(&channel->input, size);
    if (!room) {
        end(channel, ENOMEM);
        return false;
    }

    if (by_ring) {
        ring_read(&channel->ring, room, size);
        if (ring_claim_wakeup(&channel->ring, RING_ROOM))
            send_wakeup(channel);
    } else {
        size = read_socket(channel, room, size);
    }
    bytes_commit(&channel->input, size);
    return size > 0;
}

int channel_take_descriptor(Channel *channel) {
    /* Bytes in the ring can overtake a descriptor that is still in the socket. */
    Bytes *queue = &channel->incoming_descriptors;
    for (int reads = 0; channel_has_ring(channel) && reads < WAKEUPS_A_READ; reads++)
        if (descriptor_count(queue) || !channel_read_wakeups(channel))
            break;
    return pop_descriptor(queue);
}

bool channel_send_descriptor(Channel *channel, int descriptor, Error *error) {
    int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return refuse(error, OUT_OF_MEMORY, "cannot pass a descriptor: %m");
    return push_descriptor(&channel->outgoing_descriptors, copy) || refuse_no_memory(error);
}

static void flush_to_ring(Channel *channel) {
    while (descriptor_count(&channel->outgoing_descriptors))
        if (!send_wakeup(channel))
            return;

    Bytes *output = &channel->output;
    size_t written = ring_write(&channel->ring, bytes_data(output), bytes_length(output));
    bytes_consume(output, written);
    if (written)
        channel_rouse(channel);
}

static void flush_to_socket(Channel *channel) {
    Bytes *output = &channel->output;
    size_t size, written;
    do {
        /* Each descriptor rides on a byte of its own, so that none trails its message. */
        size = descriptor_count(&channel->outgoing_descriptors) > 1 ? 1 : bytes_length(output);
        written = write_socket(channel, bytes_data(output), size);
        bytes_consume(output, written);
    } while (written == size && bytes_length(output));
}

void channel_flush(Channel *channel) {
    if (channel->output.failed)
        end(channel, ENOMEM);
    else if (bytes_length(&channel->output))
        (channel_has_ring(channel) ? flush_to_ring : flush_to_socket)(channel);
}

bool channel_wants_writable(const Channel *channel) {
    return bytes_length(&channel->output) &&
           (!channel_has_ring(channel) || descriptor_count(&channel->outgoing_descriptors));
}

bool channel_doze(Channel *channel, bool reading) {
    bool needs_room = bytes_length(&channel->output) && !channel_wants_writable(channel);
    return !channel_has_ring(channel) ||
           ring_doze(&channel->ring, (reading ? RING_DATA : 0U) | (needs_room ? RING_ROOM : 0U));
}

void channel_wake(Channel *channel) {
    if (channel_has_ring(channel))
        ring_wake(&channel->ring);
}
