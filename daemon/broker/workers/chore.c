#include "daemon/broker/workers/chore.h"

static const struct {
    Lane lane;
    size_t size;
} kinds[CHORE_END] = {
    [CHORE_CREATE] = {LANE_QUICK, sizeof(RangeChore)},
    [CHORE_IMPORT] = {LANE_QUICK, sizeof(RangeChore)},
    [CHORE_UNMAP] = {LANE_QUICK, sizeof(RangeChore)},
    [CHORE_FILL] = {LANE_QUICK, sizeof(RangeChore)},
    [CHORE_PIN] = {LANE_QUICK, sizeof(RangeChore)},
    [CHORE_UNPIN] = {LANE_IDLE, sizeof(RangeChore)},
    [CHORE_COMPILE] = {LANE_COMPILER, sizeof(ImageChore)},
    [CHORE_LOAD] = {LANE_IDLE, sizeof(ImageChore)},
    [CHORE_UNLOAD] = {LANE_IDLE, sizeof(ImageChore)},
    [CHORE_OCCUPANCY] = {LANE_QUICK, sizeof(OccupancyChore)},
};

/* Few enough that their descriptors fit a channel; and one risky chore a lane, to know whose. */
static const size_t lane_widths[LANE_COUNT] = {16, 1, 1};

static Lane lane_of(const Chore *chore) {
    return kinds[chore->order.type].lane;
}

void chores_init(Chores *chores, Clock *clock) {
    *chores = (Chores){.clock = clock};
    list_init(&chores->sent);
    list_init(&chores->held_work);
    list_init(&chores->idle);
    list_init(&chores->needs_idle);
    for (Lane lane = 0; lane < LANE_COUNT; lane++)
        list_init(&chores->waiting[lane]);
}

/* Sending */

static bool write_order(Worker *worker, ChoreOrder *order, Error *error) {
    for (size_t i = 0; i < order->descriptor_count; i++)
        if (!channel_send_descriptor(&worker->link.channel, order->descriptors[i], error))
            return false;
    order->header.descriptors = (uint32_t)order->descriptor_count;

    Bytes *out = worker_commands(worker);
    size_t start = record_begin(out, order->type, &order->header, kinds[order->type].size);
    bytes_append(out, order->tail.data, order->tail.length);
    record_end(out, start);
    /* The channel has made copies of the descriptors, which nobody pays for. They go at once. */
    if (order->descriptor_count)
        link_send(&worker->link);
    return true;
}

static void send_chore(Chores *chores, Chore *chore) {
    Error error;
    chore->order.header.ticket = ++chores->tickets;
    if (!write_order(chores->worker, &chore->order, &error)) {
        worker_condemn(chores->worker, error.message);
        return;
    }

    uint64_t now = chores->clock->now;
    if (lane_of(chore) == LANE_IDLE && chore->since > chores->batch_began)
        chores->batch_began = now;
    chore->sent = true;
    chore->since = now;
    chores->sent_count[lane_of(chore)]++;
    list_append(&chores->sent, &chore->node);
}

static bool can_send(const Chores *chores, Lane lane) {
    if (list_is_empty(&chores->waiting[lane]) || chores->sent_count[lane] >= lane_widths[lane])
        return false;
    if (!chores->worker || chores->worker->killed)
        return false;
    if (lane != LANE_IDLE)
        return true;
    /* Work that has just been let in needs the rest of this turn to get there. */
    return !chores->has_work && chores->yielded_at != chores->clock->now;
}

static void send_chores(Chores *chores) {
    for (Lane lane = 0; lane < LANE_COUNT; lane++)
        while (can_send(chores, lane))
            send_chore(chores, list_first(Chore, &chores->waiting[lane], node));
}

void chores_add(Chores *chores, Chore *chore, const ChoreOrder *order) {
    *chore = (Chore){.order = *order, .since = chores->clock->now};
    list_init(&chore->waiters);
    list_append(&chores->waiting[lane_of(chore)], &chore->node);
    send_chores(chores);
}

void chores_note_work(Chores *chores, bool has_work) {
    chores->has_work = has_work;
    if (has_work)
        return;
    waiters_wake(&chores->idle, NULL);
    waiters_wake(&chores->needs_idle, NULL);
    send_chores(chores);
}

bool chores_wait_for_idle(Chores *chores, Setback *setback) {
    if (list_is_empty(&chores->needs_idle))
        chores->idle_needed_since = chores->clock->now;
    return wait_for(setback, &chores->needs_idle);
}

/* Ending */

static void conclude(Chore *chore, ChoreOutcome *outcome) {
    /* The waiters are taken out first, since `done` may free the chore. */
    Waiters waiters;
    list_init(&waiters);
    list_append_all(&waiters, &chore->waiters);
    list_remove(&chore->node);
    chore->order.done(chore, outcome);

    waiters_wake(&waiters, outcome->failure);
    failure_unref(&outcome->failure);
    close_descriptor(&outcome->descriptor);
}

void chore_withdraw(Chore *chore) {
    if (chore_is_pending(chore) && !chore->sent)
        conclude(chore, &(ChoreOutcome){.aborted = true, .descriptor = -1});
}

/* The tail of a refusal is its message, a NUL, and the compiler's log. */
static Failure *failure_of(const Answer *answer) {
    Text tail = RECORD_TAIL(answer);
    size_t length = strnlen(tail.data, tail.length), skipped = MIN(length + 1, tail.length);
    Error error;
    error_set(&error, answer->code, "%.*s", (int)length, tail.data);
    return failure_with_log(&error, (Text){tail.data + skipped, tail.length - skipped});
}

/* The idle chores that were waiting go together. Then work has a turn, or loads could starve it. */
static void yield_after_batch(Chores *chores) {
    const Chore *next = list_first(Chore, &chores->waiting[LANE_IDLE], node);
    bool work_waits = !list_is_empty(&chores->held_work);
    bool goes_on = next && (next->since <= chores->batch_began || !work_waits);
    if (goes_on)
        return;
    chores->yielded_at = work_waits ? chores->clock->now : 0;
    chores->draining = false;
    waiters_wake(&chores->held_work, NULL);
}

static Chore *find_sent(Chores *chores, uint64_t ticket) {
    list_for_each (Chore, chore, &chores->sent, node)
        if (chore->order.header.ticket == ticket)
            return chore;
    return NULL;
}

bool chores_answer(Chores *chores, Worker *worker, const Answer *answer) {
    Chore *chore = find_sent(chores, answer->ticket);
    if (!chore)
        return false;
    ChoreOutcome outcome = {.answer = RECORD_TAIL(answer), .descriptor = -1};
    if (answer->code)
        outcome.failure = failure_of(answer);
    if (answer->descriptors)
        outcome.descriptor = channel_take_descriptor(&worker->link.channel);
    bool lost_descriptor = answer->descriptors && outcome.descriptor < 0;
    outcome.aborted = lost_descriptor;

    Lane lane = lane_of(chore);
    chores->sent_count[lane]--;
    conclude(chore, &outcome);
    if (lane == LANE_IDLE)
        yield_after_batch(chores);
    send_chores(chores);
    return !lost_descriptor;
}

static void abort_all(List *chores, const Error *why) {
    for (Chore *chore; (chore = list_first(Chore, chores, node));) {
        ChoreOutcome outcome = {.aborted = true, .descriptor = -1};
        if (why && chore->order.risky) {
            Error error;
            error_set(&error, GANTRY_E_BAD_MODULE, "the driver did not survive this module: %s",
                      why->message);
            outcome.failure = failure_new(&error);
        }
        conclude(chore, &outcome);
    }
}

void chores_abort(Chores *chores, const Error *why) {
    chores->worker = NULL;
    abort_all(&chores->sent, why);
    for (Lane lane = 0; lane < LANE_COUNT; lane++) {
        abort_all(&chores->waiting[lane], NULL);
        chores->sent_count[lane] = 0;
    }
    chores->draining = false;
    waiters_wake(&chores->held_work, NULL);
}

/* Reviews */

bool chores_are_pending(const Chores *chores) {
    for (Lane lane = 0; lane < LANE_COUNT; lane++)
        if (!list_is_empty(&chores->waiting[lane]))
            return true;
    return !list_is_empty(&chores->sent);
}

static bool has_waiters(const List *chores) {
    list_for_each (Chore, chore, chores, node)
        if (!list_is_empty(&chore->waiters))
            return true;
    return false;
}

bool chores_are_awaited(const Chores *chores) {
    for (Lane lane = 0; lane < LANE_COUNT; lane++)
        if (has_waiters(&chores->waiting[lane]))
            return true;
    return has_waiters(&chores->sent);
}

static bool needs_draining(const Chores *chores, uint64_t drain_wait, bool hurried) {
    uint64_t waited = clock_since(chores->clock, chores->idle_needed_since);
    if (!list_is_empty(&chores->needs_idle) && waited >= drain_wait)
        return true;
    list_for_each (Chore, chore, &chores->waiting[LANE_IDLE], node) {
        const ChoreOrder *order = &chore->order;
        bool is_wanted = !order->patient || (hurried && order->type == CHORE_UNPIN);
        if (is_wanted && clock_since(chores->clock, chore->since) >= drain_wait)
            return true;
    }
    return false;
}

void chores_review(Chores *chores, uint64_t drain_wait, bool hurried) {
    send_chores(chores);
    chores->draining = needs_draining(chores, drain_wait, hurried);
    if (!chores_hold_work(chores))
        waiters_wake(&chores->held_work, NULL);
}

bool chores_are_stuck(const Chores *chores, uint64_t limit) {
    list_for_each (Chore, chore, &chores->sent, node)
        if (chore->order.risky && clock_since(chores->clock, chore->since) >= limit)
            return true;
    return false;
}
