#include "daemon/broker/broker.h"

#include <assert.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include "daemon/broker/client.h"
#include "daemon/broker/log.h"
#include "daemon/broker/queue/stream.h"

/* While every hot link has a ring, sockets and timers are looked at only this often. */
#define POLL_INTERVAL (50 * MICROSECOND)

enum {
    /* For workers, their chores, and what a client may send unasked. */
    RESERVED_DESCRIPTORS = 128
};

bool broker_has_descriptors(const Broker *broker, Error *error) {
    /* The kernel hands out the lowest that is free. */
    CLEANUP(close_descriptor)
    int lowest = fcntl(broker->devices.worker_program, F_DUPFD_CLOEXEC, 0);
    return (lowest >= 0 && (uint64_t)lowest + RESERVED_DESCRIPTORS < broker->descriptor_limit) ||
           refuse(error, OUT_OF_MEMORY,
                  "the daemon is out of file descriptors; raise its limit of %" PRIu64,
                  broker->descriptor_limit);
}

/* The config */

static bool read_config_file(const char *path, Config *config, Error *error) {
    FILE *file = fopen(path, "re");
    if (!file)
        return refuse(error, NOT_FOUND, "cannot read %s: %m", path);
    bool read = config_read(config, file, path, error);
    fclose(file);
    return read;
}

bool broker_read_config(const Flags *flags, Config *config, Error *error) {
    config_init(config);
    return (!flags->config || read_config_file(flags->config, config, error)) &&
           (!flags->driver || config_set(config, "driver", flags->driver, error)) &&
           (!flags->cpu_devices || config_set(config, "cpu_devices", flags->cpu_devices, error));
}

static void reload(Broker *broker) {
    CLEANUP(config_deinit) Config config;
    Error error;
    if (!broker_read_config(&broker->flags, &config, &error)) {
        log_event(LOG_ERR, "keeping the config as it was: %s", error.message);
        return;
    }
    if (config.driver != broker->config.driver || config.cpu_devices != broker->config.cpu_devices)
        log_event(LOG_WARNING, "driver and cpu_devices change only with a restart");
    Config old = broker->config;
    broker->config = config;
    config = old;
    list_for_each (Account, account, &broker->accounts, node)
        account_configure(account, &broker->config);
    listener_set_mode(&broker->listener);
    broker_review_soon(broker);
    log_event(LOG_INFO, "reloaded the config");
}

/* Stopping */

static void begin_draining(Broker *broker) {
    sd_notify(false, "STOPPING=1");
    broker->phase = BROKER_DRAINING;
    broker->drain_began = broker->links.now;
    listener_close(&broker->listener);
    broker_schedule_review(broker, 0);
}

void broker_fail(Broker *broker, const Error *error) {
    log_event(LOG_ERR, "%s", error->message);
    broker->exit_status = EXIT_FAILURE;
    begin_draining(broker);
}

static bool has_work(const Broker *broker) {
    list_for_each (Domain, domain, &broker->domains, node)
        if (domain->queued)
            return true;
    return false;
}

static bool has_unread_replies(const Broker *broker) {
    list_for_each (Client, client, &broker->clients, in_broker)
        if (!client->gone && bytes_length(&client->link.channel.output))
            return true;
    return false;
}

/* Each call takes it as far as the workers' deaths so far allow. */
static void wind_down(Broker *broker) {
    static Failure stopping = STATIC_FAILURE(DISCONNECTED, "the daemon is stopping");
    if (broker->phase == BROKER_DRAINING && (has_work(broker) || has_unread_replies(broker)) &&
        broker->links.now - broker->drain_began < broker->config.stop_wait)
        return;
    broker->phase = BROKER_STOPPING;
    list_for_each (Client, client, &broker->clients, in_broker)
        list_for_each (Stream, stream, &client->streams, in_client)
            stream_cancel(stream, NULL, &stopping);
    list_for_each (Domain, domain, &broker->domains, node) {
        domain->suspended = false;
        for (size_t i = 0; i < broker->devices.count; i++)
            if (domain->contexts[i])
                context_stop(domain->contexts[i], &stopping.error);
    }
    if (has_work(broker))
        return;
    list_for_each (Client, client, &broker->clients, in_broker)
        client_close(client, NULL);
    list_for_each (Domain, domain, &broker->domains, node)
        while (domain->names)
            names_remove(domain->names);
}

static bool is_done(const Broker *broker) {
    return broker->phase == BROKER_STOPPING && list_is_empty(&broker->domains) &&
           list_is_empty(&broker->clients) && broker->devices.processes == 0;
}

static void on_signal(uv_signal_t *handle, int number) {
    Broker *broker = CONTAINER_OF(handle->loop, Broker, loop);
    broker->links.now = monotonic_ns();
    if (number == SIGHUP) {
        reload(broker);
    } else if (broker->phase < BROKER_DRAINING) {
        log_event(LOG_INFO, "stopping");
        begin_draining(broker);
    } else {
        broker->config.stop_wait = 0;
    }
}

/* Reviews */

static void on_review(uv_timer_t *timer) {
    Broker *broker = CONTAINER_OF(timer, Broker, review);
    broker->links.now = monotonic_ns();
    broker->review_at = UNLIMITED;
    if (broker->phase >= BROKER_DRAINING)
        wind_down(broker);
    uint64_t next = devices_review(broker);
    list_for_each (Domain, domain, &broker->domains, node) {
        uint64_t wanted = domain_review(domain);
        next = MIN(next, wanted);
    }
    /* Timers run ahead of the loop's sleep, and this one may have left it something to do. */
    uv_stop(&broker->loop);
    if (broker->phase >= BROKER_DRAINING)
        next = 0;
    if (next != UNLIMITED && broker->review_at == UNLIMITED)
        broker_schedule_review(
            broker, MAX(next, broker->phase == BROKER_SERVING ? REVIEW_INTERVAL : MILLISECOND));
}

void broker_schedule_review(Broker *broker, uint64_t delay) {
    broker->review_at = broker->links.now + delay;
    uv_update_time(&broker->loop);
    uv_timer_start(&broker->review, on_review, divide_up(delay, MILLISECOND), 0);
}

/* Starting */

static void on_watchdog(uv_timer_t *timer) {
    (void)timer;
    sd_notify(false, "WATCHDOG=1");
}

void broker_start_serving(Broker *broker) {
    broker->phase = BROKER_SERVING;
    listener_start(&broker->listener);
    log_event(LOG_INFO, "Gantry " GANTRY_VERSION " is listening at %s", broker->listener.path);
    sd_notify(false, "READY=1");
    uint64_t microseconds;
    if (sd_watchdog_enabled(false, &microseconds) > 0)
        uv_timer_start(&broker->watchdog, on_watchdog, 0, divide_up(microseconds / 2, 1000));
}

static void prepare(Broker *broker) {
    static const int signals[LENGTH(broker->signals)] = {SIGTERM, SIGINT, SIGHUP};
    broker->links = (Links){.loop = &broker->loop, .now = monotonic_ns()};
    broker->started_at = broker->links.now;
    broker->review_at = UNLIMITED;
    broker->listener.socket = broker->devices.worker_program = broker->devices.cpu_library = -1;
    list_init(&broker->links.hot);
    list_init(&broker->accounts);
    list_init(&broker->domains);
    list_init(&broker->clients);
    list_init(&broker->runnable);
    list_init(&broker->work_pool);
    uv_timer_init(&broker->loop, &broker->review);
    uv_timer_init(&broker->loop, &broker->watchdog);
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < LENGTH(signals); i++) {
        uv_signal_init(&broker->loop, &broker->signals[i]);
        uv_signal_start(&broker->signals[i], on_signal, signals[i]);
    }

    uint64_t bits[2] = {0};
    getrandom(bits, sizeof bits, 0);
    snprintf(broker->instance, sizeof broker->instance, "%016" PRIx64 "%016" PRIx64, bits[0],
             bits[1]);

    /* Each allocation of device memory is a descriptor. */
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    broker->descriptor_limit = files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
}

static bool start(Broker *broker, Error *error) {
    broker->zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
    return broker_read_config(&broker->flags, &broker->config, error) &&
           (broker->zone || refuse_no_memory(error)) &&
           listener_open(&broker->listener, broker, broker->flags.socket, error) &&
           devices_discover(broker, error);
}

bool broker_init(Broker *broker, const Flags *flags) {
    *broker = (Broker){.flags = *flags, .spin = spin_new(SECOND)};
    int status = uv_loop_init(&broker->loop);
    if (status < 0) {
        log_event(LOG_ERR, "cannot make an event loop: %s", uv_strerror(status));
        return false;
    }
    prepare(broker);
    Error error;
    if (!start(broker, &error))
        broker_fail(broker, &error);
    return true;
}

/* The loop */

bool broker_turn(Broker *broker) {
    Links *links = &broker->links;
    links->now = monotonic_ns();
    links->spin_budget = broker->config.spin;
    bool active = links_serve(links);
    streams_advance(broker);
    bool needs_polling = links_flush(links);

    if (list_is_empty(&links->hot)) {
        uv_run(&broker->loop, UV_RUN_ONCE);
    } else if (needs_polling ||
               links->now - broker->polled_at >= (active ? 4 : 1) * POLL_INTERVAL) {
        broker->polled_at = links->now;
        uv_run(&broker->loop, UV_RUN_NOWAIT);
    }
    if (active || !spin_again(&broker->spin))
        spin_begin(&broker->spin);
    return !is_done(broker);
}

static void close_handle(uv_handle_t *handle, void *unused) {
    (void)unused;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

int broker_deinit(Broker *broker) {
    uv_walk(&broker->loop, close_handle, NULL);
    uv_run(&broker->loop, UV_RUN_DEFAULT);
    uv_loop_close(&broker->loop);
    for (size_t i = 0; i < broker->devices.count; i++)
        assert(broker->devices.all[i].memory.used == 0);
    list_for_each (Account, account, &broker->accounts, node)
        account_free(account);
    work_pool_deinit(broker);
    msgpack_zone_free(broker->zone);
    config_deinit(&broker->config);
    return broker->exit_status;
}
