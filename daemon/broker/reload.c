#include "daemon/broker/reload.h"

#include "daemon/broker/base/log.h"

static void read_config(Errand *errand) {
    Reload *reload = CONTAINER_OF(errand, Reload, errand);
    reload->succeeded = config_load(&reload->config, reload->flags, &reload->error);
}

static bool gives_other_devices(const Config *a, const Config *b) {
    if (a->driver != b->driver || memcmp(&a->devices, &b->devices, sizeof a->devices) != 0)
        return true;
    return a->cpu_devices != b->cpu_devices || a->cpu_peers != b->cpu_peers ||
           a->cpu_model != b->cpu_model;
}

/* Swaps the new config with the one in force. */
static void adopt_config(Reload *reload) {
    Core *core = reload->core;
    Config *config = &reload->config;
    if (gives_other_devices(config, &core->config))
        log_event(LOG_WARNING, "driver, devices and the cpu_ keys change only with a restart");
    Config old = core->config;
    core->config = *config;
    *config = old;
    list_for_each (Client, client, &core->clients.all, node)
        precedent_forget(&client->precedent);
    ledger_configure(&core->ledger);
    if (core->devices.phase == PHASE_SERVING)
        domains_place(&core->domains);
    listener_set_mode(reload->listener);
    clock_review_soon(&core->clock);
    log_event(LOG_INFO, "reloaded the config");
}

static void on_config_read(Errand *errand) {
    Reload *reload = CONTAINER_OF(errand, Reload, errand);
    const Devices *devices = &reload->core->devices;
    /* A daemon that is starting checks them itself, once it knows its devices. */
    if (reload->succeeded && devices->phase == PHASE_SERVING)
        reload->succeeded = shares_check_config(devices, &reload->config, &reload->error);
    if (reload->succeeded)
        adopt_config(reload);
    else
        log_event(LOG_ERR, "keeping the config as it was: %s", reload->error.message);
    config_deinit(&reload->config);
    if (reload->is_due_again)
        reload_start(reload);
}

void reload_start(Reload *reload) {
    reload->is_due_again = reload->errand.is_running;
    if (reload->is_due_again)
        return;
    Error error;
    if (!errand_start(&reload->errand, &reload->core->clock, read_config, on_config_read, &error))
        log_event(LOG_ERR, "keeping the config as it was: %s", error.message);
}
