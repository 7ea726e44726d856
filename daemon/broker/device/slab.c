#include "daemon/broker/device/slab.h"

#include <sys/mman.h>

#include "daemon/broker/broker.h"
#include "daemon/broker/device/context.h"
#include "daemon/broker/domain.h"

Allocation *allocation_new(Context *context, MemoryKind kind, uint64_t size, Error *error) {
    Arena *arena = &context->domain->broker->devices.arenas[kind];
    Allocation *allocation = malloc(sizeof *allocation);
    if (!allocation) {
        (void)refuse_no_memory(error);
        return NULL;
    }
    *allocation = (Allocation){.references = 1, .kind = kind, .size = size, .descriptor = -1};
    if (!arena_take(arena, &allocation->range, round_up(size, context->device->facts.granule))) {
        error_set(error, GANTRY_E_OUT_OF_MEMORY, "no run of %zu addresses is free", size);
        free(allocation);
        return NULL;
    }
    charge_take(&allocation->account_charge, &context->domain->account->memory[kind], size);
    if (kind == DEVICE_MEMORY)
        charge_take(&allocation->device_charge, &context->device->memory, size);
    return allocation;
}

void allocation_unref(Allocation **reference) {
    Allocation *allocation = *reference;
    *reference = NULL;
    if (!allocation || --allocation->references)
        return;
    charge_refund(&allocation->account_charge);
    charge_refund(&allocation->device_charge);
    close_descriptor(&allocation->descriptor);
    arena_return(&allocation->range);
    free(allocation);
}

Slab *slab_new(Context *context, Allocation *allocation, uint64_t block_size, Error *error) {
    size_t capacity = allocation->size / block_size;
    Slab *slab = calloc(1, sizeof *slab + capacity * (sizeof(Block) + sizeof *slab->states));
    if (!slab) {
        (void)refuse_no_memory(error);
        return NULL;
    }
    slab->context = context;
    slab->allocation = allocation;
    slab->block_size = block_size;
    slab->capacity = capacity;
    slab->states = (uint8_t *)(slab->blocks + capacity);
    slab->emptied_at = context_now(context);
    allocation->references++;
    list_append(&context->heap.slabs, &slab->in_context);
    return slab;
}

bool slab_is_mapped(const Slab *slab) {
    return slab->mapped_in == slab->context->generation;
}

void slab_change_states(Slab *slab, BlockState from, BlockState to) {
    for (size_t i = 0; i < slab->capacity; i++)
        if (slab->states[i] == from)
            slab->states[i] = (uint8_t)to;
}

static void slab_free(Slab *slab) {
    if (slab->mapping)
        munmap(slab->mapping, slab->allocation->size);
    allocation_unref(&slab->allocation);
    list_remove(&slab->in_context);
    waiters_wake(&slab->context->heap.reclaimed, NULL);
    free(slab);
}

static ChoreOrder order_for(const Slab *slab, RecordType type, ChoreDone *done) {
    const Allocation *allocation = slab->allocation;
    return (ChoreOrder){
        .type = type,
        .range = {.address = allocation->range.address,
                  .size = allocation->size,
                  .read_only = slab->read_only},
        .descriptor_count = type == CHORE_IMPORT || type == CHORE_PIN,
        .descriptors = {allocation->descriptor},
        .done = done,
    };
}

static void on_unmapped(Chore *chore, ChoreOutcome *outcome) {
    Slab *slab = CONTAINER_OF(chore, Slab, chore);
    /* Its addresses will be handed out again, so this worker cannot go on with them mapped. */
    if (outcome->failure)
        context_stop(slab->context, &outcome->failure->error);
    slab_free(slab);
}

void slab_doom(Slab *slab) {
    slab->doomed = true;
    list_remove(&slab->open);
    if (chore_is_pending(&slab->chore))
        return;
    if (!slab_is_mapped(slab)) {
        slab_free(slab);
        return;
    }
    bool on_device = slab->allocation->kind == DEVICE_MEMORY;
    ChoreOrder order = order_for(slab, on_device ? CHORE_UNMAP : CHORE_UNPIN, on_unmapped);
    order.patient = slab->mapping;
    /* The worker unmaps this before it maps anything else, so the next allocation can count on it.
     */
    if (on_device)
        allocation_unref(&slab->allocation);
    chore_start(&slab->chore, slab->context, &order);
}

static void on_mapped(Chore *chore, ChoreOutcome *outcome) {
    Slab *slab = CONTAINER_OF(chore, Slab, chore);
    if (chore_succeeded(outcome)) {
        slab->mapped_in = slab->context->generation;
        if (chore->order.type == CHORE_CREATE)
            slab->allocation->descriptor = take_descriptor(&outcome->descriptor);
    } else if (outcome->failure && slab->context->state == CONTEXT_RESTORING) {
        context_stop(slab->context, &outcome->failure->error);
    }
    if (slab->doomed || (!chore_succeeded(outcome) && slab->taken == 0))
        slab_doom(slab);
}

void slab_map(Slab *slab) {
    const Allocation *allocation = slab->allocation;
    RecordType type = allocation->kind == HOST_MEMORY ? CHORE_PIN
                      : allocation->descriptor < 0    ? CHORE_CREATE
                                                      : CHORE_IMPORT;
    ChoreOrder order = order_for(slab, type, on_mapped);
    chore_start(&slab->chore, slab->context, &order);
}

bool slab_ready(Slab *slab, Setback *setback) {
    if (!context_ready(slab->context, setback))
        return false;
    if (slab_is_mapped(slab))
        return true;
    if (!chore_is_pending(&slab->chore))
        slab_map(slab);
    return wait_for(setback, &slab->chore.waiters);
}

static void on_cleaned(Chore *chore, ChoreOutcome *outcome) {
    Slab *slab = CONTAINER_OF(chore, Slab, chore);
    slab_change_states(slab, BLOCK_CLEANING, chore_succeeded(outcome) ? BLOCK_CLEAN : BLOCK_DIRTY);
    if (slab->doomed)
        slab_doom(slab);
}

void slab_clean(Slab *slab) {
    ChoreOrder order = order_for(slab, CHORE_FILL, on_cleaned);
    size_t at = 0;
    while (slab->states[at] != BLOCK_DIRTY)
        at++;
    order.range.address += at * slab->block_size;
    for (order.range.size = 0; at < slab->capacity && slab->states[at] == BLOCK_DIRTY; at++) {
        slab->states[at] = BLOCK_CLEANING;
        order.range.size += slab->block_size;
    }
    chore_start(&slab->chore, slab->context, &order);
}
