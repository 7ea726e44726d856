/* What the tests of libgantry share. */
#pragma once

#include <string.h>

#include "tests/system/harness.h"

#define CLIENT_KERNELS "tests/kernels/client.ptx"
#define TICKET(ticket_) GANTRY_OPTIONS(gantry_work, .ticket = &(ticket_))
#define FORGET GANTRY_OPTIONS(gantry_work, .flags = GANTRY_FORGET)

/* One thread of `kernel`, with no argument or with one. */
gantry_launch_options one_thread(gantry_handle module, const char *kernel, const gantry_arg *arg);

/* Holds up `stream` on `gpu` until 1 is stored through the pointer. The gate's ticket is gone. */
volatile int *close_gate(gantry_handle stream);

/* Replaces `gpu` by a connection with these options. */
void reconnect(const gantry_connect_options *options);

/* Replaces `gpu` by one through a process that, like socat, passes on bytes but no descriptors. */
void reconnect_forwarded(void);

/* A number from the `status` of this connection's domain, and from that of its client. */
int64_t domain_number(const char *key);
int64_t client_number(const char *key);
