#include "daemon/broker/base/pace.h"

#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>

#include "protocol/spin.h"

/* While every hot link has a ring, sockets and timers are looked at only this often. */
#define POLL_INTERVAL (50 * MICROSECOND)
#define NAP (12 * MICROSECOND)

void pace_init(Pace *pace, const Links *links) {
    *pace = (Pace){.links = links};
    /* By default the kernel would make each nap 50 µs longer. */
    prctl(PR_SET_TIMERSLACK, MICROSECOND);
}

/* A system call takes longer than a request on a ring does, so a busy broker makes few. */
static void poll_sockets(Pace *pace, const Clock *clock, bool is_active) {
    uint64_t interval = is_active ? 4 * POLL_INTERVAL : POLL_INTERVAL;
    if (!pace->links->needs_polling && clock_since(clock, pace->polled_at) < interval)
        return;
    pace->polled_at = clock->now;
    uv_run(clock->loop, UV_RUN_NOWAIT);
}

static void note_activity(Pace *pace, const Clock *clock) {
    const Config *config = pace->links->config;
    uint64_t waited = clock_since(clock, pace->active_at);
    pace->patience = spin_adapt(pace->patience, spin_work_budget(config->spin), waited);
    pace->nap_patience = spin_adapt(pace->nap_patience, spin_nap_budget(config->spin), waited);
    pace->active_at = pace->gave_way_at = clock->now;
}

static void give_way(Pace *pace, const Clock *clock) {
    if (pace->links->is_awaited && clock_since(clock, pace->active_at) >= pace->patience)
        nanosleep(&(struct timespec){0, NAP}, NULL);
    else
        sched_yield();
    pace->gave_way_at = monotonic_ns();
}

static void rest(const Pace *pace, const Clock *clock) {
    bool naps = clock_since(clock, pace->active_at) < pace->nap_patience;
    /* libuv's own timeouts are whole milliseconds. */
    if (naps)
        ppoll(&(struct pollfd){uv_backend_fd(clock->loop), POLLIN, 0}, 1,
              &(struct timespec){0, LONGEST_NAP}, NULL);
    uv_run(clock->loop, naps ? UV_RUN_NOWAIT : UV_RUN_ONCE);
}

void pace_turn(Pace *pace, bool is_active) {
    Clock *clock = pace->links->clock;
    if (is_active)
        note_activity(pace, clock);
    if (list_is_empty(&pace->links->hot)) {
        rest(pace, clock);
        return;
    }
    if (clock_since(clock, pace->gave_way_at) >= YIELD_INTERVAL)
        give_way(pace, clock);
    else if (!is_active)
        spin_pause();
    poll_sockets(pace, clock, is_active);
}
