/*
 * A context's memory, in blocks. Small ones are powers of two that share slabs; a large one is a
 * slab of its own. Device blocks come zeroed. Staging blocks are pinned host memory that the broker
 * can reach too, for data and results on their way.
 */
#pragma once

#include "daemon/broker/device/slab.h"

typedef enum {
    POOL_DEVICE,
    POOL_DEVICE_ALONE, /* however small */
    POOL_STAGING,
} Pool;

typedef struct {
    List slabs;
    List open[MEMORY_KINDS][64]; /* slabs with blocks to spare, by the logarithm of their size */
    List retired;                /* blocks, oldest first */
    Waiters reclaimed;
    List workspaces;
} Heap;

void heap_init(Heap *heap);

/* The size of the block that `size` bytes would get. */
uint64_t heap_footprint(const Context *context, Pool pool, uint64_t size);

Block *heap_take(Context *context, Pool pool, uint64_t size, Setback *setback);

/* These two make a block of memory that exists already. It is not mapped until slab_ready. */
Block *heap_attach(Context *context, int memfd, uint64_t size, Setback *setback);
Block *heap_borrow(Context *context, Allocation *allocation, bool read_only, Error *error);

/* Whether the account, and the device, have `size` bytes to spare; or will have, if waited for. */
bool heap_make_room(Context *context, MemoryKind kind, uint64_t size, Setback *setback);

/* Frees a staging block that no work uses any more, or a device block that nothing ever did. */
void block_return(Block *block);

/* Frees a block once all the work that its context has accepted so far has ended. */
void block_retire(Block *block);

/* Call it when the context's oldest work has ended. */
void heap_reclaim(Context *context);

/* Whether work still keeps the memory of a loan that was revoked `grace` ago. */
bool heap_overstays_loan(const Context *context, uint64_t grace);

/* Gives back the slabs that have been empty for `linger`. Says whether empty ones remain. */
bool heap_trim(Context *context, uint64_t linger);

/* Brings a new worker up to date, by quick chores. */
void heap_restore(Context *context);
