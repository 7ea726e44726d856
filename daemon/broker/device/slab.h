/*
 * An allocation is memory that the broker keeps alive, by its descriptor, at an address of its own.
 * A slab is an allocation as one context has it: mapped in its worker, and cut into equal blocks.
 */
#pragma once

#include "daemon/broker/account.h"
#include "daemon/broker/device/arena.h"
#include "daemon/broker/device/chore.h"

typedef struct {
    size_t references;
    MemoryKind kind;
    Range range;
    uint64_t size;
    int descriptor; /* -1 until a worker has made the device memory */
    Charge account_charge, device_charge;
    Buffer *owner; /* if it is shareable, for its loans */
} Allocation;

/* Charges the context's account and device, and does not ask whether they can afford it. */
Allocation *allocation_new(Context *context, MemoryKind kind, uint64_t size, Error *error);
void allocation_unref(Allocation **allocation);

typedef struct Slab Slab;

struct Block {
    Slab *slab;
    uint64_t address;
    Buffer *buffer; /* if it is a buffer's, and that still exists */
    ListNode retired;
    uint64_t retired_after; /* the serial of the last work that may use it */
};

typedef enum {
    BLOCK_DIRTY,
    BLOCK_CLEAN, /* all zeros */
    BLOCK_CLEANING,
    BLOCK_TAKEN,
} BlockState;

struct Slab {
    ListNode in_context, open;
    Context *context;
    Allocation *allocation;
    char *mapping;      /* in the broker; only of staging memory */
    uint64_t mapped_in; /* the generation of the worker that has it */
    bool borrowed, read_only, doomed;
    Chore chore;

    uint64_t block_size, emptied_at;
    size_t capacity, taken;
    uint8_t *states;
    Block blocks[];
};

/* Takes a reference of its own to the allocation. */
Slab *slab_new(Context *context, Allocation *allocation, uint64_t block_size, Error *error);

/* It goes once its worker has let go of it. */
void slab_doom(Slab *slab);

bool slab_is_mapped(const Slab *slab);

/* Has the worker map it, making the memory first if it is new. No chore may be pending. */
void slab_map(Slab *slab);

/* Whether it is mapped in a worker that serves; if not, sees to that. */
bool slab_ready(Slab *slab, Setback *setback);

/* Has the worker zero some of its dirty blocks. No chore may be pending. */
void slab_clean(Slab *slab);

void slab_change_states(Slab *slab, BlockState from, BlockState to);

static inline void *block_data(const Block *block) {
    return block->slab->mapping + (block->address - block->slab->allocation->range.address);
}
