#include "daemon/broker/device/workspace.h"

#include "daemon/broker/device/context.h"

static Workspace *workspace_new(Context *context, WorkspaceSort sort, uint64_t size,
                                Setback *setback) {
    Block *block = heap_take(context, POOL_DEVICE, size, setback);
    if (!block)
        return NULL;
    Workspace *workspace = malloc(sizeof *workspace);
    if (!workspace) {
        block_return(block);
        (void)refuse_no_memory(&setback->error);
        return NULL;
    }
    *workspace = (Workspace){.references = 1, .block = block, .taken_after = context->accepted};
    if (sort == WORKSPACE_TIDY)
        list_append(&context->heap.workspaces, &workspace->node);
    return workspace;
}

Workspace *workspace_take(WorkspacePool *pool, Context *context, WorkspaceSort sort, uint64_t size,
                          Setback *setback) {
    Workspace **current = &pool->sorts[sort];
    if (!*current || (*current)->block->slab->block_size < size) {
        Workspace *larger = workspace_new(context, sort, size, setback);
        if (!larger)
            return NULL;
        workspace_unref(current);
        *current = larger;
    }
    (*current)->references++;
    return *current;
}

void workspace_unref(Workspace **reference) {
    Workspace *workspace = *reference;
    *reference = NULL;
    if (!workspace || --workspace->references)
        return;
    /* An attempt that had to wait must find this block again, or it would never get further. */
    if (workspace->taken_after == workspace->block->slab->context->accepted)
        block_return(workspace->block);
    else
        block_retire(workspace->block);
    list_remove(&workspace->node);
    free(workspace);
}

void workspace_pool_deinit(WorkspacePool *pool) {
    for (WorkspaceSort sort = 0; sort < WORKSPACE_SORTS; sort++)
        workspace_unref(&pool->sorts[sort]);
}

static void on_zeroed(Chore *chore, ChoreOutcome *outcome) {
    Workspace *workspace = CONTAINER_OF(chore, Workspace, chore);
    if (outcome->failure)
        context_stop(workspace->block->slab->context, &outcome->failure->error);
    workspace_unref(&workspace);
}

void workspaces_restore(Context *context) {
    list_for_each (Workspace, workspace, &context->heap.workspaces, node) {
        const Block *block = workspace->block;
        workspace->references++;
        chore_start(
            &workspace->chore, context,
            &(ChoreOrder){CHORE_FILL,
                          .range = {.address = block->address, .size = block->slab->block_size},
                          .done = on_zeroed});
    }
}
