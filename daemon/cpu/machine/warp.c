/*
 * Runs the threads of one warp. Those deepest in calls and then earliest in the code go first, so
 * threads that diverged meet again where their paths do. Threads that spin step aside, since they
 * may be waiting for one that is later in the code.
 */
#include "daemon/cpu/machine/machine.h"

enum {
    TURN_JUMPS = 1024, /* backward jumps in a turn */
    SPIN_POLLS = 4,
    /* Every so often a long loop is taken for a spin that warp_poll cannot see. */
    SUSPECT_TURNS = 64,
};

void warp_park(Warp *warp, Lanes lanes, uint32_t pc) {
    for_each_lane(lane, lanes) {
        warp->pcs[lane] = pc;
    }
    warp->running &= ~lanes;
    warp->rejoin_pc = 0;
}

void warp_hold(Warp *warp, Lanes lanes) {
    warp_park(warp, lanes, warp->pc);
    warp->waiting |= lanes;
}

void warp_poll(Warp *warp, const Instruction *in, uint64_t seen) {
    uint64_t digest = seen * 0x9e3779b97f4a7c15 + (uintptr_t)in;
    for (size_t i = 0; i < REMEMBERED_POLLS; i++) {
        if (warp->polls[i] == digest) {
            warp->futile_polls++;
            return;
        }
    }
    warp->polls[warp->next_poll++ % REMEMBERED_POLLS] = digest;
}

/* Which threads must rest, now that `lanes` go round a loop once more. */
static Lanes count_loop(Warp *warp, Lanes lanes) {
    if (--warp->fuel == 0) {
        warp->fuel = TURN_JUMPS;
        warp->grid->progressed = true;
        return ++warp->long_turns % SUSPECT_TURNS ? ALL_LANES : lanes;
    }
    if (warp->futile_polls < SPIN_POLLS)
        return 0;
    warp->futile_polls = 0;
    warp->grid->spun = true;
    return lanes;
}

void warp_jump(Warp *warp, Lanes lanes, uint32_t pc) {
    Lanes tired = pc < warp->pc ? count_loop(warp, lanes) : 0;
    warp->resting |= tired;
    if (lanes == warp->running && !tired)
        warp->pc = pc;
    else
        warp_park(warp, lanes, pc);
}

static uint64_t place_of(const Warp *warp, unsigned lane) {
    return (uint64_t)~warp->frames[lane].rows << 32 | warp->pcs[lane];
}

static bool choose_threads(Warp *warp) {
    Lanes ready = warp->live & ~warp->waiting;
    if (!(ready & ~warp->resting))
        return false;
    unsigned leader = 0;
    uint64_t first = UINT64_MAX;
    for_each_lane(lane, ready & ~warp->resting) {
        if (place_of(warp, lane) < first) {
            first = place_of(warp, lane);
            leader = lane;
        }
    }

    Lanes chosen = 0;
    uint64_t next = first | UINT32_MAX;
    for_each_lane(lane, ready) {
        uint64_t place = place_of(warp, lane);
        if (place == first && warp->frames[lane].local == warp->frames[leader].local)
            chosen |= 1U << lane;
        else if (place > first)
            next = MIN(next, place);
    }
    warp->running = chosen;
    warp->resting &= ~chosen;
    warp->pc = (uint32_t)first;
    warp->rejoin_pc = (uint32_t)next;
    warp->rows = warp->stack + warp->frames[leader].rows;
    return true;
}

static Lanes guarded_lanes(const Warp *warp, const Instruction *in) {
    const uint64_t *guard = warp->rows[in->guard];
    Lanes set = 0;
#pragma GCC unroll 32
    for (unsigned lane = 0; lane < WARP_SIZE; lane++)
        set |= (Lanes)(guard[lane] & 1) << lane;
    return warp->running & (in->guard_negated ? ~set : set);
}

void warp_run(Warp *warp) {
    const Instruction *code = program_of(warp)->code.items;
    warp->fuel = TURN_JUMPS;
    warp->resting = 0;
    while (choose_threads(warp)) {
        do {
            const Instruction *in = &code[warp->pc++];
            Lanes lanes = in->guard ? guarded_lanes(warp, in) : warp->running;
            if (lanes)
                in->execute(warp, in, lanes);
        } while (warp->pc < warp->rejoin_pc);
        warp_park(warp, warp->running, warp->pc);
    }
}

static bool reserve_rows(Warp *warp, uint32_t rows) {
    if (rows <= warp->stack_rows)
        return true;
    rows = MAX(rows, 2 * warp->stack_rows);
    Row *stack = realloc(warp->stack, rows * sizeof(Row));
    if (!stack)
        return false;
    memset(stack + warp->stack_rows, 0, (rows - warp->stack_rows) * sizeof(Row));
    warp->stack = stack;
    warp->stack_rows = rows;
    return true;
}

static bool reserve_local(Warp *warp, uint32_t bytes) {
    size_t old = warp->local_stride;
    if (bytes <= old)
        return true;
    size_t stride = align_up(MAX(bytes, 2 * old), FRAME_ALIGNMENT);
    uint8_t *local = calloc(WARP_SIZE, stride);
    if (!local)
        return false;
    for (size_t lane = 0; old && lane < WARP_SIZE; lane++)
        memcpy(local + lane * stride, warp->local + lane * old, old);
    free(warp->local);
    warp->local = local;
    warp->local_stride = (uint32_t)stride;
    return true;
}

bool warp_reserve(Warp *warp, Frame frame, const Routine *routine) {
    return reserve_rows(warp, frame.rows + routine->rows) &&
           reserve_local(warp, frame.local + routine->local_bytes);
}
