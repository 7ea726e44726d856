/*
 * A domain: one namespace, and one context on each device that it uses. It lasts while it has
 * clients or objects, and a little longer, until its contexts have been given back.
 */
#pragma once

#include "daemon/broker/account.h"

/* What `top` shows, of a domain, a client or a kernel. */
typedef struct {
    uint64_t launches, gpu_ns;
} Usage;

struct Domain {
    ListNode node;
    Broker *broker;
    Account *account;
    char name[DOMAIN_NAME_SIZE];
    bool configured, suspended;

    List clients;
    Object *names; /* a hash table */
    uint64_t objects, buffers, modules, grants, queued, faults;
    uint64_t buffer_bytes[MEMORY_KINDS];
    Usage usage;

    Context *contexts[]; /* by device; NULL until used */
};

Domain *domain_new(Broker *broker, const char *name, bool configured, Account *account);
Domain *domain_find(Broker *broker, const char *name);

/* Makes it if need be. */
Context *domain_context(Domain *domain, uint64_t device, Error *error);

/* It has neither clients nor objects. */
bool domain_is_deserted(const Domain *domain);

/* Has the deserted domains of an account give back their contexts without the usual wait. */
void domains_evict_deserted(Broker *broker, const Account *account);

/* Has the streams that were held back, on any of its devices, try again. */
void domain_open_gates(Domain *domain);

void domain_suspend(Domain *domain, bool suspended);

/* Does what is due, which may be to free the domain. Returns the time until the next review. */
uint64_t domain_review(Domain *domain);
