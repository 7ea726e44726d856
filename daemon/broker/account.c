#include "daemon/broker/account.h"

#include <assert.h>
#include <inttypes.h>

#include "daemon/broker/broker.h"

/* A fault pauses the whole GPU, so a run of them is slowed down for the sake of other domains. */
#define FREE_STRIKES 3
#define FIRST_BACKOFF (100 * MILLISECOND)
#define STRIKES_LAPSE (10 * SECOND)

void meter_init(Meter *meter) {
    meter->used = 0;
    list_init(&meter->charges);
}

void meter_deinit(Meter *meter) {
    list_for_each (Charge, charge, &meter->charges, node)
        charge_refund(charge);
}

void charge_take(Charge *charge, Meter *meter, uint64_t amount) {
    *charge = (Charge){.meter = meter, .amount = amount};
    meter->used += amount;
    list_append(&meter->charges, &charge->node);
}

void charge_refund(Charge *charge) {
    if (!charge->meter)
        return;
    charge->meter->used -= charge->amount;
    list_remove(&charge->node);
    *charge = (Charge){0};
}

Account *account_open(Broker *broker, const char *name, bool configured, uid_t user) {
    list_for_each (Account, account, &broker->accounts, node)
        if (account->configured == configured &&
            (configured ? !strcmp(account->name, name) : account->user == user))
            return account;

    Account *account = calloc(1, sizeof *account);
    if (!account)
        return NULL;
    snprintf(account->name, sizeof account->name, "%s", name);
    account->configured = configured;
    account->user = user;
    for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++)
        meter_init(&account->memory[kind]);
    account_configure(account, &broker->config);
    list_append(&broker->accounts, &account->node);
    return account;
}

void account_free(Account *account) {
    assert(!account->memory[DEVICE_MEMORY].used && !account->memory[HOST_MEMORY].used &&
           !account->objects && !account->queued && !account->unanswered);
    list_remove(&account->node);
    free(account);
}

void account_configure(Account *account, const Config *config) {
    const Section *section = account->configured ? config_find_domain(config, account->name)
                                                 : config_find_user(config, account->user);
    account->quota = section ? section->quota : config->quota;
}

const char *memory_kind_name(MemoryKind kind) {
    return kind == DEVICE_MEMORY ? "device_memory" : "host_memory";
}

bool account_affords(const Account *account, MemoryKind kind, uint64_t size, uint64_t returning,
                     Error *error) {
    uint64_t used = account->memory[kind].used;
    uint64_t limit =
        kind == DEVICE_MEMORY ? account->quota.device_memory : account->quota.host_memory;
    return meter_has_room(used - MIN(returning, used), size, limit) ||
           refuse(error, OVER_QUOTA,
                  "%" PRIu64 " more bytes would take %s past its %s quota of %" PRIu64
                  ", of which %" PRIu64 " are in use; free something, or ask for a larger quota",
                  size, account->name, memory_kind_name(kind), limit, used);
}

void account_note_fault(Account *account, const Broker *broker, const Fault *fault) {
    uint64_t now = broker->links.now;
    account->faults[account->fault_count++ % FAULTS_KEPT] = *fault;
    if (now > MAX(account->faulted_at, account->resumes_at) + STRIKES_LAPSE)
        account->strikes = 0;
    account->faulted_at = now;
    if (++account->strikes > FREE_STRIKES) {
        unsigned doublings = MIN(account->strikes - FREE_STRIKES - 1, 20);
        account->resumes_at = now + MIN(FIRST_BACKOFF << doublings, broker->config.max_backoff);
    }
}
