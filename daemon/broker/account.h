/*
 * Quotas. An account is what one applies to: a Unix user with all its domains, or a configured
 * domain. A charge lies inside the thing that it pays for, whose destructor refunds it.
 */
#pragma once

#include "daemon/broker/config.h"
#include "daemon/broker/list.h"
#include "daemon/broker/types.h"

typedef struct {
    uint64_t used;
    List charges;
} Meter;

typedef struct {
    ListNode node;
    Meter *meter;
    uint64_t amount;
} Charge;

void meter_init(Meter *meter);
/* What is still charged to it becomes free of charge. */
void meter_deinit(Meter *meter);

static inline bool meter_has_room(uint64_t used, uint64_t amount, uint64_t limit) {
    return amount <= limit && used <= limit - amount;
}

void charge_take(Charge *charge, Meter *meter, uint64_t amount);
/* Harmless on a zeroed or refunded charge. */
void charge_refund(Charge *charge);

typedef enum {
    DEVICE_MEMORY,
    HOST_MEMORY,
    MEMORY_KINDS
} MemoryKind;

enum {
    /* "USER.NAME" */
    DOMAIN_NAME_SIZE = 2 * MAX_DOMAIN_WORD + 2,
    FAULTS_KEPT = 16,
};

typedef struct {
    time_t time;
    uint64_t noticed_at;
    char domain[DOMAIN_NAME_SIZE];
    uint32_t device;
    char message[512];
} Fault;

/* Lasts as long as the daemon, so that its limits and its record of faults do. */
struct Account {
    ListNode node;
    char name[MAX_DOMAIN_WORD + 1];
    bool configured; /* a domain of the config file, not a user */
    uid_t user;
    Quota quota;

    Meter memory[MEMORY_KINDS];
    uint64_t objects, queued, unanswered;

    Fault faults[FAULTS_KEPT];
    uint64_t fault_count;
    unsigned strikes; /* faults in quick succession */
    uint64_t faulted_at, resumes_at;
};

/* Finds or makes it. `user` counts only if it is not `configured`. NULL without memory. */
Account *account_open(Broker *broker, const char *name, bool configured, uid_t user);
void account_free(Account *account);

/* Takes its quota from the config again. */
void account_configure(Account *account, const Config *config);

/* Whether `size` more bytes fit its quota, once `returning` bytes have been refunded. */
bool account_affords(const Account *account, MemoryKind kind, uint64_t size, uint64_t returning,
                     Error *error);

/* Keeps the fault for `status`, and holds off the next worker if they come thick and fast. */
void account_note_fault(Account *account, const Broker *broker, const Fault *fault);

/* "device_memory" or "host_memory" */
const char *memory_kind_name(MemoryKind kind);
