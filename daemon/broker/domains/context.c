#include "daemon/broker/domains/context.h"

#include <assert.h>

#include "daemon/broker/domains/collateral.h"
#include "daemon/broker/domains/recovery.h"
#include "daemon/broker/memory/mirror.h"
#include "daemon/broker/queue/watch.h"
#include "daemon/broker/queue/window.h"

#define UNUSED_IMAGE_BYTES (64 * MIB)

/* What the seat asks of the other parts */

#define CONTEXT_OF(pointer) CONTAINER_OF(pointer, Context, seat)

static void on_restore(Seat *seat) {
    /* Programs and graphs are put in the new worker when they are next used. */
    heap_restore(&CONTEXT_OF(seat)->heap);
    workspaces_restore(&CONTEXT_OF(seat)->heap);
}

static bool on_report(Seat *seat, const WorkReport *report) {
    return windows_report(&CONTEXT_OF(seat)->scheduler, report);
}

static bool on_poll(Seat *seat) {
    return windows_poll(&CONTEXT_OF(seat)->scheduler);
}

static bool may_be_copying(const Seat *seat) {
    return recovery_must_wait_for_copies(&CONTEXT_OF(seat)->scheduler);
}

static bool has_state(const Seat *seat) {
    return programs_have_state(&CONTEXT_OF(seat)->loader);
}

static void on_crashed(Seat *seat, const Error *fault) {
    collateral_stop_all(CONTEXT_OF(seat), fault);
}

static void on_output(Seat *seat, Text text) {
    list_for_each (Member, member, CONTEXT_OF(seat)->members, node)
        member->hear(member, text);
}

static void on_lost(Seat *seat, const Error *why, bool stopped) {
    mirrors_distrust(&CONTEXT_OF(seat)->heap);
    recover(&CONTEXT_OF(seat)->scheduler, why, stopped);
}

Context *context_new(Tenant *tenant, Device *device, Arena *arenas, Agenda *agenda,
                     const List *members, Error *error) {
    static const SeatHooks hooks = {on_restore, on_report,  on_poll,   may_be_copying,
                                    has_state,  on_crashed, on_output, on_lost};
    Context *context = allocate(sizeof *context, error);
    if (!context)
        return NULL;
    seat_init(&context->seat, tenant, device, &hooks);
    heap_init(&context->heap, &context->seat, arenas);
    loader_init(&context->loader, &context->seat);
    scheduler_init(&context->scheduler, agenda, &context->heap);
    context->members = members;
    return context;
}

void context_free(Context *context) {
    assert(list_is_empty(&context->heap.slabs) && list_is_empty(&context->loader.programs));
    images_trim(&context->loader, 0);
    seat_deinit(&context->seat);
    free(context);
}

/* Giving things back */

/* Says whether anything unused remains. */
static bool trim(Context *context, uint64_t linger, uint64_t image_bytes) {
    bool remain = heap_trim(&context->heap, linger);
    remain |= programs_trim(&context->loader, linger);
    images_trim(&context->loader, image_bytes);
    if (context->seat.state == SEAT_EMPTY && list_is_empty(&context->heap.slabs))
        seat_give_up_room(&context->seat);
    return remain;
}

void context_drop_caches(Context *context, Resource resource, uint64_t linger) {
    if (resource < MEMORY_KINDS)
        heap_trim_kind(&context->heap, resource, linger);
    else
        trim(context, linger, 0);
}

static bool has_anything_to_lose(const Context *context) {
    if (context->heap.taken || !list_is_empty(&context->scheduler.works))
        return true;
    if (mirrors_are_in_use(&context->heap))
        return true;
    /* A request that waits for the worker would only have it started again. */
    if (!list_is_empty(&context->seat.serving) || chores_are_awaited(&context->seat.chores))
        return true;
    return programs_have_state(&context->loader);
}

void context_give_back_if_unused(Context *context, uint64_t idle) {
    Seat *seat = &context->seat;
    if (clock_since(seat->clock, seat->touched_at) < idle || has_anything_to_lose(context))
        return;
    seat_dismiss(seat);
    trim(context, 0, 0);
    seat_give_up_room(seat);
}

void context_count_caches(const Context *context, uint64_t amounts[RESOURCE_COUNT]) {
    heap_count_lingering(&context->heap, amounts);
    loader_count_lingering(&context->loader, amounts);
}

void context_count_if_unused(const Context *context, uint64_t amounts[RESOURCE_COUNT]) {
    const Seat *seat = &context->seat;
    if (has_anything_to_lose(context))
        return;
    amounts[DEVICE_MEMORY] += seat->account_charge.amount;
    amounts[DESCRIPTORS] += seat->descriptor_charge.amount;
}

/* Reviews */

/* Pauses it after `linger` and dismisses it after `idle`. Says how long until the next of those. */
static uint64_t review_idle_worker(Context *context, const Config *config) {
    Seat *seat = &context->seat;
    uint64_t waited = clock_since(seat->clock, seat->touched_at);
    uint64_t idle = programs_have_state(&context->loader) ? UNLIMITED : config->idle;
    if (waited >= idle) {
        seat_dismiss(seat);
        return REVIEW_INTERVAL;
    }
    if (waited < config->linger)
        return MIN(idle, config->linger) - waited;
    worker_pause(seat->worker);
    return idle - waited;
}

static uint64_t choose_linger(const Seat *seat, const Config *config, bool is_preparing) {
    /* Without a worker there is nothing that keeping would save. */
    if (seat->state == SEAT_EMPTY)
        return 0;
    return is_preparing ? UNLIMITED : config->linger;
}

uint64_t context_review(Context *context, bool is_preparing) {
    Seat *seat = &context->seat;
    const Config *config = seat->tenant->config;
    scheduler_review(&context->scheduler);
    seat_review(seat);
    uint64_t linger = choose_linger(seat, config, is_preparing);
    bool is_lingering = trim(context, linger, UNUSED_IMAGE_BYTES);

    if (seat_is_busy(seat))
        return REVIEW_INTERVAL;
    if (seat->state == SEAT_EMPTY)
        return NEVER;
    uint64_t next = review_idle_worker(context, config);
    return MIN(next, is_lingering ? MIN(linger, SECOND) : 60 * SECOND);
}
