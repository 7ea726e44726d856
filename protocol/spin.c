#include "protocol/spin.h"

#include <sched.h>

/* Past a small launch's round trip, let anything else that wants this CPU have it. */
#define YIELD_INTERVAL (20 * MICROSECOND)

size_t usable_cpus(void) {
    cpu_set_t cpus;
    /* It fails only where there are more than a set can hold. */
    return (size_t)(sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : CPU_SETSIZE);
}

uint64_t spin_default_budget(void) {
    return usable_cpus() < 4 ? 0 : MILLISECOND;
}

void spin_renew(Spin *spin) {
    uint64_t now = monotonic_ns();
    spin->until = now + spin->budget;
    spin->next_yield = now + YIELD_INTERVAL;
}

bool spin_again(Spin *spin) {
    uint64_t now = monotonic_ns();
    if (now >= spin->until)
        return false;
    if (now >= spin->next_yield) {
        sched_yield();
        spin->next_yield = now + YIELD_INTERVAL;
    }
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
    return true;
}
