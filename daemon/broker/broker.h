/*
 * The broker owns all of the daemon's state, and one thread runs it. Each turn of its loop serves
 * the hot links, moves the streams along, and sends what that produced. Whatever depends on time
 * is left to reviews, which are frequent while a device is busy and stop when all is quiet.
 */
#pragma once

#include <msgpack.h>

#include "daemon/broker/device/devices.h"
#include "daemon/broker/listener.h"
#include "protocol/spin.h"

#define REVIEW_INTERVAL (10 * MILLISECOND)

typedef enum {
    BROKER_STARTING,
    BROKER_SERVING,
    BROKER_DRAINING, /* work that was accepted may finish */
    BROKER_STOPPING,
} BrokerPhase;

/* What the command line says. Each may be NULL. */
typedef struct {
    const char *socket, *config, *driver, *cpu_devices;
} Flags;

struct Broker {
    uv_loop_t loop;
    Links links;
    Spin spin;
    uint64_t polled_at;
    BrokerPhase phase;
    int exit_status;
    Flags flags;
    Config config;
    Listener listener;
    Devices devices;

    List accounts, domains, clients; /* clients that have gone stay while their work runs */
    uint64_t client_count, last_client, last_id;
    List runnable; /* streams */
    List work_pool;
    size_t work_pool_size;
    msgpack_zone *zone; /* holds the message being served */

    char instance[33];
    uint64_t started_at, drain_began;
    uint64_t descriptor_limit;
    uv_timer_t review, watchdog;
    uint64_t review_at;
    uv_signal_t signals[3];
};

/* The defaults, then the file, then the flags. Deinit the config whether or not it succeeds. */
bool broker_read_config(const Flags *flags, Config *config, Error *error);

/* False only if there is no loop to turn. Any other failure shows in the exit status. */
bool broker_init(Broker *broker, const Flags *flags);

/* One turn of the loop, which sleeps if there is nothing to do. False once the daemon is done. */
bool broker_turn(Broker *broker);

/* Returns the daemon's exit status. */
int broker_deinit(Broker *broker);

void broker_start_serving(Broker *broker);
void broker_fail(Broker *broker, const Error *error);

void broker_schedule_review(Broker *broker, uint64_t delay);

static inline void broker_review_soon(Broker *broker) {
    if (broker->review_at > broker->links.now + REVIEW_INTERVAL)
        broker_schedule_review(broker, REVIEW_INTERVAL);
}

static inline uint64_t broker_new_id(Broker *broker) {
    return ++broker->last_id;
}

/* Whether it can take on another descriptor, and still have those that recovery needs. */
bool broker_has_descriptors(const Broker *broker, Error *error);
