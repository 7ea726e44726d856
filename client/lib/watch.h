/*
 * The descriptor that an event loop polls. The socket alone will not do: a reply may be in the
 * ring, or already read by another call. So it is an epoll set of the socket and a flag, an
 * eventfd.
 */
#pragma once

#include "protocol/channel.h"

typedef struct {
    int epoll, flag; /* -1 until somebody asks */
    bool raised;
    uint32_t events; /* asked of the socket */
} Watch;

#define WATCH_NONE ((Watch){.epoll = -1, .flag = -1})

bool watch_open(Watch *watch, Error *error);
void watch_close(Watch *watch);

/* Call before returning to the event loop. `ended` is about the connection. */
void watch_update(Watch *watch, Channel *channel, bool ended, bool tickets_ended);
