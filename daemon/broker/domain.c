#include "daemon/broker/domain.h"

#include "daemon/broker/broker.h"
#include "daemon/broker/device/context.h"

Domain *domain_new(Broker *broker, const char *name, bool configured, Account *account) {
    Domain *domain = calloc(1, sizeof *domain + broker->devices.count * sizeof(Context *));
    if (!domain)
        return NULL;
    domain->broker = broker;
    domain->account = account;
    domain->configured = configured;
    snprintf(domain->name, sizeof domain->name, "%s", name);
    list_init(&domain->clients);
    list_append(&broker->domains, &domain->node);
    return domain;
}

Domain *domain_find(Broker *broker, const char *name) {
    list_for_each (Domain, domain, &broker->domains, node)
        if (!strcmp(domain->name, name))
            return domain;
    return NULL;
}

Context *domain_context(Domain *domain, uint64_t device, Error *error) {
    Devices *devices = &domain->broker->devices;
    if (!devices_check_index(devices, device, error))
        return NULL;
    Context **context = &domain->contexts[device];
    if (!*context && !(*context = context_new(domain, &devices->all[device])))
        (void)refuse_no_memory(error);
    return *context;
}

bool domain_is_deserted(const Domain *domain) {
    return list_is_empty(&domain->clients) && domain->objects == 0;
}

void domains_evict_deserted(Broker *broker, const Account *account) {
    list_for_each (Domain, domain, &broker->domains, node)
        for (size_t i = 0; i < broker->devices.count; i++)
            if (domain->contexts[i] && domain->account == account && domain_is_deserted(domain))
                context_give_back(domain->contexts[i]);
}

void domain_open_gates(Domain *domain) {
    for (size_t i = 0; i < domain->broker->devices.count; i++)
        if (domain->contexts[i])
            waiters_wake(&domain->contexts[i]->gate, NULL);
}

void domain_suspend(Domain *domain, bool suspended) {
    domain->suspended = suspended;
    domain_open_gates(domain);
    broker_review_soon(domain->broker);
}

uint64_t domain_review(Domain *domain) {
    size_t count = domain->broker->devices.count;
    uint64_t next = UNLIMITED;
    for (size_t i = 0; i < count; i++)
        if (domain->contexts[i]) {
            uint64_t wanted = context_review(domain->contexts[i]);
            next = MIN(next, wanted);
        }
    if (next != UNLIMITED || !domain_is_deserted(domain) || domain->suspended)
        return next;

    for (size_t i = 0; i < count; i++)
        if (domain->contexts[i])
            context_free(domain->contexts[i]);
    list_remove(&domain->node);
    free(domain);
    return UNLIMITED;
}
