#include "daemon/broker/device/heap.h"

#include <fcntl.h>

#include "daemon/broker/broker.h"
#include "daemon/broker/device/context.h"
#include "daemon/broker/device/workspace.h"
#include "daemon/broker/domain.h"
#include "daemon/broker/queue/work.h"
#include "protocol/memfd.h"

/* As aligned as anything from cuMemAlloc. */
#define SMALLEST_BLOCK 256
#define LARGEST_CARVED_BLOCK MIB
#define DEVICE_SLAB (2 * MIB)
#define STAGING_SLAB (256 * KIB)

void heap_init(Heap *heap) {
    list_init(&heap->slabs);
    list_init(&heap->retired);
    list_init(&heap->reclaimed);
    list_init(&heap->workspaces);
    for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++)
        for (size_t i = 0; i < LENGTH(heap->open[kind]); i++)
            list_init(&heap->open[kind][i]);
}

static int logarithm_above(uint64_t size) {
    return 64 - __builtin_clzll(MAX(size, SMALLEST_BLOCK) - 1);
}

uint64_t heap_footprint(const Context *context, Pool pool, uint64_t size) {
    size = MIN(size, ARENA_SIZE);
    if (pool == POOL_DEVICE_ALONE || (pool == POOL_DEVICE && size > LARGEST_CARVED_BLOCK))
        return round_up(MAX(size, DEVICE_SLAB), context->device->facts.granule);
    return UINT64_C(1) << logarithm_above(size);
}

static List *open_slabs(Context *context, MemoryKind kind, uint64_t block_size) {
    return &context->heap.open[kind][logarithm_above(block_size)];
}

/* Room */

static bool affords(Context *context, MemoryKind kind, uint64_t size, uint64_t returning,
                    Error *error) {
    return account_affords(context->domain->account, kind, size, returning, error) &&
           (kind == HOST_MEMORY || device_affords(context->device, size, returning, error));
}

static uint64_t returning_bytes(const Heap *heap, MemoryKind kind) {
    uint64_t bytes = 0;
    list_for_each (Block, block, &heap->retired, retired)
        bytes += block->slab->allocation->kind == kind ? block->slab->block_size : 0;
    list_for_each (Slab, slab, &heap->slabs, in_context)
        if (slab->doomed && slab->allocation && slab->allocation->kind == kind)
            bytes += slab->allocation->size;
    return bytes;
}

bool heap_make_room(Context *context, MemoryKind kind, uint64_t size, Setback *setback) {
    Error *error = &setback->error;
    if (affords(context, kind, size, 0, error))
        return true;
    heap_trim(context, 0);
    if (affords(context, kind, size, 0, error))
        return true;
    uint64_t returning = returning_bytes(&context->heap, kind);
    if (!affords(context, kind, size, returning, error))
        return false;
    list_for_each (Slab, slab, &context->heap.slabs, in_context)
        slab->chore.order.patient = false;
    return wait_for(setback, &context->heap.reclaimed);
}

/* Taking */

static Slab *new_slab(Context *context, MemoryKind kind, uint64_t size, uint64_t block_size,
                      Setback *setback) {
    if (!broker_has_descriptors(context->domain->broker, &setback->error) ||
        !heap_make_room(context, kind, size, setback))
        return NULL;
    CLEANUP(allocation_unref)
    Allocation *allocation = allocation_new(context, kind, size, &setback->error);
    return allocation ? slab_new(context, allocation, block_size, &setback->error) : NULL;
}

static Slab *grow(Context *context, MemoryKind kind, uint64_t block_size, Setback *setback) {
    uint64_t size = kind == HOST_MEMORY ? MAX(block_size, STAGING_SLAB)
                                        : heap_footprint(context, POOL_DEVICE_ALONE, block_size);
    Slab *slab = new_slab(context, kind, size, block_size, setback);
    if (slab && kind == HOST_MEMORY) {
        int memfd = slab->allocation->descriptor =
            memfd_new("gantry-staging", size, &setback->error);
        if (memfd < 0 || !(slab->mapping = memfd_map(memfd, size, &setback->error))) {
            slab_doom(slab);
            return NULL;
        }
    }
    if (slab)
        list_append(open_slabs(context, kind, block_size), &slab->open);
    return slab;
}

static Block *take(Slab *slab, size_t index) {
    slab->states[index] = BLOCK_TAKEN;
    if (++slab->taken == slab->capacity)
        list_remove(&slab->open);
    slab->blocks[index] = (Block){
        .slab = slab, .address = slab->allocation->range.address + index * slab->block_size};
    return &slab->blocks[index];
}

static Slab *find_open(Context *context, MemoryKind kind, uint64_t block_size) {
    list_for_each (Slab, slab, open_slabs(context, kind, block_size), open)
        if (slab->block_size == block_size)
            return slab;
    return NULL;
}

Block *heap_take(Context *context, Pool pool, uint64_t size, Setback *setback) {
    MemoryKind kind = pool == POOL_STAGING ? HOST_MEMORY : DEVICE_MEMORY;
    uint64_t block_size = heap_footprint(context, pool, size);
    if (!context_ready(context, setback))
        return NULL;
    Slab *slab = find_open(context, kind, block_size) ?: grow(context, kind, block_size, setback);
    if (!slab || !slab_ready(slab, setback))
        return NULL;

    BlockState wanted = kind == HOST_MEMORY ? BLOCK_DIRTY : BLOCK_CLEAN;
    const uint8_t *state = memchr(slab->states, (int)wanted, slab->capacity);
    if (state)
        return take(slab, (size_t)(state - slab->states));
    if (!chore_is_pending(&slab->chore))
        slab_clean(slab);
    wait_for(setback, &slab->chore.waiters);
    return NULL;
}

Block *heap_attach(Context *context, int memfd, uint64_t size, Setback *setback) {
    Slab *slab = context_ready(context, setback)
                     ? new_slab(context, HOST_MEMORY, size, size, setback)
                     : NULL;
    if (!slab)
        return NULL;
    if ((slab->allocation->descriptor = fcntl(memfd, F_DUPFD_CLOEXEC, 0)) >= 0)
        return take(slab, 0);
    error_set(&setback->error, GANTRY_E_OUT_OF_MEMORY, "cannot keep the descriptor: %m");
    slab_doom(slab);
    return NULL;
}

Block *heap_borrow(Context *context, Allocation *allocation, bool read_only, Error *error) {
    Slab *slab = slab_new(context, allocation, allocation->size, error);
    if (!slab)
        return NULL;
    slab->borrowed = true;
    slab->read_only = read_only;
    return take(slab, 0);
}

/* Freeing */

static void vacate(Block *block, BlockState state) {
    Slab *slab = block->slab;
    slab->states[block - slab->blocks] = (uint8_t)state;
    if (slab->taken-- == slab->capacity)
        list_append(open_slabs(slab->context, slab->allocation->kind, slab->block_size),
                    &slab->open);
    slab->emptied_at = context_now(slab->context);
}

void block_return(Block *block) {
    vacate(block, block->slab->mapping ? BLOCK_DIRTY : BLOCK_CLEAN);
}

void block_retire(Block *block) {
    Context *context = block->slab->context;
    block->buffer = NULL;
    block->retired_after = context->accepted;
    block->slab->emptied_at = context_now(context);
    list_append(&context->heap.retired, &block->retired);
    broker_review_soon(context->domain->broker);
    heap_reclaim(context);
}

void heap_reclaim(Context *context) {
    const Work *oldest = list_first(Work, &context->works, in_context);
    list_for_each (Block, block, &context->heap.retired, retired) {
        if (oldest && oldest->serial <= block->retired_after)
            break;
        list_remove(&block->retired);
        vacate(block, BLOCK_DIRTY);
        /* Another process may have it mapped, so it never serves a second buffer. */
        if (block->slab->capacity == 1)
            slab_doom(block->slab);
        waiters_wake(&context->heap.reclaimed, NULL);
    }
}

bool heap_overstays_loan(const Context *context, uint64_t grace) {
    list_for_each (Slab, slab, &context->heap.slabs, in_context)
        if (slab->borrowed && list_is_linked(&slab->blocks->retired) &&
            context_now(context) - slab->emptied_at >= grace)
            return true;
    return false;
}

bool heap_trim(Context *context, uint64_t linger) {
    bool remain = false;
    list_for_each (Slab, slab, &context->heap.slabs, in_context) {
        if (slab->taken || slab->doomed)
            continue;
        if (chore_is_pending(&slab->chore) || context_now(context) - slab->emptied_at < linger)
            remain = true;
        else
            slab_doom(slab);
    }
    return remain;
}

void heap_restore(Context *context) {
    heap_trim(context, 0);
    list_for_each (Slab, slab, &context->heap.slabs, in_context) {
        /* Whatever ended the last worker may have scribbled on the way. */
        slab_change_states(slab, BLOCK_CLEAN, BLOCK_DIRTY);
        slab_map(slab);
    }
    workspaces_restore(context);
}
