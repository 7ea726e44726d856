/*
 * Device memory for kernels to work in. A stream, or a graph, has a pool of each sort that grows to
 * the largest need; its work runs in order, and so can share it.
 */
#pragma once

#include "daemon/broker/device/slab.h"

typedef enum {
    WORKSPACE_TIDY,  /* zeros before each use, which its kernels leave behind them again */
    WORKSPACE_LOOSE, /* anything */
    WORKSPACE_SORTS,
} WorkspaceSort;

typedef struct {
    size_t references;
    ListNode node;
    Block *block;
    uint64_t taken_after; /* the serial of the last work before it */
    Chore chore;
} Workspace;

typedef struct {
    Workspace *sorts[WORKSPACE_SORTS];
} WorkspacePool;

/* A new reference to at least `size` bytes. */
Workspace *workspace_take(WorkspacePool *pool, Context *context, WorkspaceSort sort, uint64_t size,
                          Setback *setback);
void workspace_unref(Workspace **workspace);

void workspace_pool_deinit(WorkspacePool *pool);

/* Zeroes the tidy ones again, since a kernel may have been cut short. */
void workspaces_restore(Context *context);
