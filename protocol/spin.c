#include "protocol/spin.h"

#include <sched.h>

#include "protocol/cpus.h"

/* A yield that takes this long has let another spinner run: a busy process would keep the CPU. */
#define SHORTEST_TURN 1500
#define LONGEST_TURN (100 * MICROSECOND)

uint64_t spin_default_budget(void) {
    return usable_cpus() < 4 ? 0 : MILLISECOND;
}

/* Four times a wait that the budget covers, so that it still covers that wait after a halving. */
uint64_t spin_adapt(uint64_t patience, uint64_t budget, uint64_t waited) {
    patience = waited <= budget ? MAX(patience, 4 * waited) : patience / 2;
    return MIN(MAX(patience, budget / 32), budget);
}

/* Two spinners on one CPU yield at every look, so that neither keeps the other from its news. */
static void plan_yield(Spin *spin, uint64_t now) {
    spin->next_yield = spin->shares_cpu ? now : now + YIELD_INTERVAL;
}

void spin_begin(Spin *spin) {
    spin->since = monotonic_ns();
    plan_yield(spin, spin->since);
}

void spin_renew(Spin *spin) {
    uint64_t began = spin->since;
    spin_begin(spin);
    uint64_t waited = spin->since - began;
    spin->patience = spin_adapt(spin->patience, spin->budget, waited);
    spin->nap_patience = spin_adapt(spin->nap_patience, spin_nap_budget(spin->budget), waited);
}

bool spin_again(Spin *spin) {
    uint64_t now = monotonic_ns();
    if (now - spin->since >= spin->patience)
        return false;
    if (now >= spin->next_yield) {
        sched_yield();
        uint64_t turn = monotonic_ns() - now;
        spin->shares_cpu = turn > SHORTEST_TURN && turn < LONGEST_TURN;
        plan_yield(spin, now);
    }
    spin_pause();
    return true;
}
