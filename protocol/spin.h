/*
 * Waking a sleeping process takes longer than a small kernel runs, so each of Gantry's processes
 * keeps looking for a short while after its last activity, and only then sleeps. How long is its
 * patience, which follows the waits that it has seen, within a budget.
 *
 * Waking is slow because an idle CPU goes into a deep sleep, or a virtual one loses its place on
 * the host. Neither happens in a nap. So a process that waits for work, and is out of patience,
 * naps again and again: that takes a small part of a CPU, and it is quick to wake. The daemon also
 * naps through pauses between requests, with a second patience that has a larger budget.
 */
#pragma once

#include "protocol/base.h"

/* A spinner does not see a hang-up. */
#define MAX_SPIN_BUDGET SECOND
/* Past a small launch's round trip, let anything else that wants this CPU have it. */
#define YIELD_INTERVAL (20 * MICROSECOND)
/* In a virtual machine, a CPU woke as quickly from this as from any shorter nap. */
#define LONGEST_NAP (150 * MICROSECOND)
/* Beside a wait this long, a slow wake-up no longer matters. */
#define LONG_WAIT (100 * MILLISECOND)

typedef struct {
    uint64_t budget, patience, nap_patience;
    uint64_t since;
    uint64_t next_yield;
    bool shares_cpu; /* with another spinner */
} Spin;

/* A millisecond; or zero with under four CPUs, where a spinner takes the CPU that it waits for. */
uint64_t spin_default_budget(void);

/* The part of a budget for waits on the device, which naps can take over. */
static inline uint64_t spin_work_budget(uint64_t budget) {
    return budget / 4;
}

static inline uint64_t spin_nap_budget(uint64_t budget) {
    return 10 * budget;
}

/* The patience to have after a wait that took so long. */
uint64_t spin_adapt(uint64_t patience, uint64_t budget, uint64_t waited);

static inline Spin spin_new(uint64_t budget) {
    return (Spin){.budget = budget, .patience = budget};
}

/* A wait begins. */
void spin_begin(Spin *spin);

/* Something happened: one wait has ended, and the next begins. */
void spin_renew(Spin *spin);

/* Tells the CPU that this thread only waits. */
static inline void spin_pause(void) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

/* Pauses for an instant. False once its patience is spent and the caller should sleep. */
bool spin_again(Spin *spin);

static inline bool spin_may_nap(const Spin *spin) {
    return monotonic_ns() - spin->since < spin->nap_patience;
}
