/*
 * Waking a sleeping process takes longer than a small kernel runs, so each of Gantry's processes
 * keeps looking for a short while after its last activity, and only then sleeps.
 */
#pragma once

#include "protocol/base.h"

typedef struct {
    uint64_t budget;
    uint64_t until;
    uint64_t next_yield;
} Spin;

size_t usable_cpus(void);

/* A millisecond; or zero with under four CPUs, where a spinner takes the CPU that it waits for. */
uint64_t spin_default_budget(void);

static inline Spin spin_new(uint64_t budget) {
    return (Spin){.budget = budget};
}

/* Something happened: the budget starts again. */
void spin_renew(Spin *spin);

/* Pauses for an instant. False once the budget is spent and the caller should sleep. */
bool spin_again(Spin *spin);
