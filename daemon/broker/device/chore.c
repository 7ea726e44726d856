#include "daemon/broker/device/chore.h"

#include "daemon/broker/broker.h"
#include "daemon/broker/device/context.h"
#include "daemon/broker/domain.h"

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

void chores_init(Chores *chores) {
    *chores = (Chores){0};
    list_init(&chores->sent);
    for (Lane lane = 0; lane < LANE_COUNT; lane++)
        list_init(&chores->waiting[lane]);
}

static void send_chore(Context *context, Chore *chore) {
    ChoreOrder *order = &chore->order;
    Channel *channel = &context->worker->link.channel;
    Error error;
    for (size_t i = 0; i < order->descriptor_count; i++)
        if (!channel_send_descriptor(channel, order->descriptors[i], &error)) {
            context_stop(context, &error);
            return;
        }
    order->header.ticket = ++context->chores.tickets;
    order->header.descriptors = (uint32_t)order->descriptor_count;
    Bytes *out = process_commands(context->worker);
    size_t start = record_begin(out, order->type, &order->header, kinds[order->type].size);
    bytes_append(out, order->tail.data, order->tail.length);
    record_end(out, start);

    if (kinds[order->type].lane == LANE_IDLE && chore->since > context->chores.batch_began)
        context->chores.batch_began = context_now(context);
    chore->sent = true;
    chore->since = context_now(context);
    context->chores.sent_count[kinds[order->type].lane]++;
    list_append(&context->chores.sent, &chore->node);
}

static bool is_idle(const Context *context) {
    return context->in_flight == 0 && context->chores.yielded_at != context_now(context);
}

void chores_send(Context *context) {
    Chores *chores = &context->chores;
    for (Lane lane = 0; lane < LANE_COUNT; lane++)
        while (!list_is_empty(&chores->waiting[lane]) && context_is_up(context) &&
               chores->sent_count[lane] < lane_widths[lane] &&
               (lane != LANE_IDLE || is_idle(context)))
            send_chore(context, list_first(Chore, &chores->waiting[lane], node));
}

void chore_start(Chore *chore, Context *context, const ChoreOrder *order) {
    *chore = (Chore){.order = *order, .since = context_now(context)};
    list_init(&chore->waiters);
    list_append(&context->chores.waiting[kinds[order->type].lane], &chore->node);
    context_touch(context);
    chores_send(context);
}

static void conclude(Chore *chore, ChoreOutcome *outcome) {
    Waiters waiters;
    list_init(&waiters);
    list_for_each (Waiter, waiter, &chore->waiters, node)
        list_append(&waiters, &waiter->node);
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

static Failure *failure_of(const Answer *answer) {
    Text tail = RECORD_TAIL(answer);
    size_t length = strnlen(tail.data, tail.length), skipped = MIN(length + 1, tail.length);
    Error error;
    error_set(&error, answer->code, "%.*s", (int)length, tail.data);
    return failure_with_log(&error, (Text){tail.data + skipped, tail.length - skipped});
}

static bool is_overdue(const Context *context, const Chore *chore, uint64_t wait) {
    return context_now(context) - chore->since >= wait;
}

static void update_draining(Context *context) {
    Chores *chores = &context->chores;
    chores->draining = false;
    list_for_each (Chore, chore, &chores->waiting[LANE_IDLE], node)
        chores->draining |= !chore->order.patient &&
                            is_overdue(context, chore, context_config(context)->drain_wait);
    if (!chores_hold_work(chores))
        waiters_wake(&context->gate, NULL);
}

/* The idle chores that were waiting go together. Then work has a turn, or loads could starve it. */
static void go_on_idling(Context *context) {
    Chores *chores = &context->chores;
    const Chore *next = list_first(Chore, &chores->waiting[LANE_IDLE], node);
    if (!next || (next->since > chores->batch_began && !list_is_empty(&context->gate))) {
        chores->yielded_at = list_is_empty(&context->gate) ? 0 : context_now(context);
        chores->draining = false;
        waiters_wake(&context->gate, NULL);
    }
}

bool chores_answer(Context *context, const Answer *answer) {
    Chores *chores = &context->chores;
    list_for_each (Chore, chore, &chores->sent, node) {
        if (chore->order.header.ticket != answer->ticket)
            continue;
        Lane lane = kinds[chore->order.type].lane;
        Channel *channel = &context->worker->link.channel;
        ChoreOutcome outcome = {
            .failure = answer->code ? failure_of(answer) : NULL,
            .answer = RECORD_TAIL(answer),
            .descriptor = answer->descriptors ? channel_take_descriptor(channel) : -1,
        };
        outcome.aborted = answer->descriptors && outcome.descriptor < 0;
        bool whole = !outcome.aborted;
        chores->sent_count[lane]--;
        conclude(chore, &outcome);
        if (lane == LANE_IDLE)
            go_on_idling(context);
        chores_send(context);
        return whole;
    }
    return false;
}

bool chores_are_pending(const Chores *chores) {
    bool pending = !list_is_empty(&chores->sent);
    for (Lane lane = 0; lane < LANE_COUNT; lane++)
        pending |= !list_is_empty(&chores->waiting[lane]);
    return pending;
}

void chores_review(Context *context) {
    uint64_t limit = context_config(context)->load_timeout;
    chores_send(context);
    update_draining(context);
    list_for_each (Chore, chore, &context->chores.sent, node)
        if (chore->order.risky && is_overdue(context, chore, limit)) {
            Error why;
            error_set(&why, GANTRY_E_BAD_MODULE,
                      "the worker was stopped after %g s on one module, the load_timeout limit",
                      (double)limit / SECOND);
            context_stop(context, &why);
        }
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

void chores_abort(Context *context, const Error *why) {
    Chores *chores = &context->chores;
    abort_all(&chores->sent, why);
    for (Lane lane = 0; lane < LANE_COUNT; lane++) {
        abort_all(&chores->waiting[lane], NULL);
        chores->sent_count[lane] = 0;
    }
    chores->draining = false;
}
