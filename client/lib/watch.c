#include "client/lib/watch.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

bool watch_open(Watch *watch, Error *error) {
    struct epoll_event readable = {.events = EPOLLIN};
    if ((watch->epoll = epoll_create1(EPOLL_CLOEXEC)) >= 0 &&
        (watch->flag = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) >= 0 &&
        epoll_ctl(watch->epoll, EPOLL_CTL_ADD, watch->flag, &readable) == 0)
        return true;
    error_set(error, GANTRY_E_OUT_OF_MEMORY, "cannot make a descriptor to poll: %m");
    watch_close(watch);
    return false;
}

void watch_close(Watch *watch) {
    close_descriptor(&watch->epoll);
    close_descriptor(&watch->flag);
    *watch = WATCH_NONE;
}

static bool ask_of_socket(Watch *watch, int socket, uint32_t events) {
    int change = !watch->events ? EPOLL_CTL_ADD : events ? EPOLL_CTL_MOD : EPOLL_CTL_DEL;
    if (events != watch->events &&
        epoll_ctl(watch->epoll, change, socket, &(struct epoll_event){.events = events}) < 0)
        return false;
    watch->events = events;
    return true;
}

void watch_update(Watch *watch, Channel *channel, bool ended, bool tickets_ended) {
    uint32_t events = ended ? 0 : EPOLLIN | (channel_wants_writable(channel) ? EPOLLOUT : 0U);
    bool raise = !ask_of_socket(watch, channel->socket, events) || tickets_ended ||
                 (!ended && !channel_doze(channel, true));
    eventfd_t count;
    if (raise && !watch->raised)
        eventfd_write(watch->flag, 1);
    else if (!raise && watch->raised)
        eventfd_read(watch->flag, &count);
    watch->raised = raise;
}
