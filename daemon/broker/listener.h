/* The socket that clients connect to: one that systemd passed, or else the daemon's own. */
#pragma once

#include <sys/un.h>
#include <uv.h>

#include "daemon/broker/types.h"
#include "protocol/error.h"

typedef struct {
    Broker *broker;
    int socket;
    int lock; /* held for as long as the path is this daemon's; -1 if it is systemd's */
    char path[sizeof((struct sockaddr_un *)0)->sun_path];
    uv_poll_t poll;
} Listener;

/* `path` may be NULL, for the default. Clients can connect from now on, and wait to be accepted. */
bool listener_open(Listener *listener, Broker *broker, const char *path, Error *error);
void listener_start(Listener *listener);
void listener_close(Listener *listener);

/* Lets only its owner open the socket, unless the config admits others. */
void listener_set_mode(const Listener *listener);
