#include "daemon/broker/catalog/grant.h"

#include "daemon/broker/device/context.h"
#include "daemon/broker/domain.h"

enum {
    MAX_GRANTS = 64
};

typedef struct {
    ListNode node;
    char domain[DOMAIN_NAME_SIZE];
    bool write;
    Buffer *loan;
} Grant;

static Grant *find(const Buffer *buffer, const char *domain) {
    list_for_each (Grant, grant, &buffer->grants, node)
        if (!strcmp(grant->domain, domain))
            return grant;
    return NULL;
}

static void call_in(Grant *grant) {
    if (!grant->loan)
        return;
    block_retire(grant->loan->block);
    grant->loan->block = NULL;
    object_unref(grant->loan);
    grant->loan = NULL;
}

static void grant_free(Buffer *buffer, Grant *grant) {
    buffer->object.domain->grants--;
    call_in(grant);
    list_remove(&grant->node);
    free(grant);
}

static Grant *grant_new(Buffer *buffer, const char *domain, Error *error) {
    size_t count = 0;
    list_for_each (Grant, grant, &buffer->grants, node)
        count++;
    if (count >= MAX_GRANTS) {
        error_set(error, GANTRY_E_LIMIT, "%s is shared with %d domains, which is the limit",
                  buffer_label(buffer), MAX_GRANTS);
        return NULL;
    }
    Grant *grant = calloc(1, sizeof *grant);
    if (!grant) {
        (void)refuse_no_memory(error);
        return NULL;
    }
    snprintf(grant->domain, sizeof grant->domain, "%s", domain);
    list_append(&buffer->grants, &grant->node);
    buffer->object.domain->grants++;
    return grant;
}

bool grant_give(Buffer *buffer, const char *domain, bool write, Error *error) {
    Grant *grant = find(buffer, domain) ?: grant_new(buffer, domain, error);
    if (!grant)
        return false;
    if (grant->write != write)
        call_in(grant);
    grant->write = write;
    return true;
}

bool grant_revoke(Buffer *buffer, const char *domain, Error *error) {
    Grant *grant = find(buffer, domain);
    if (!grant)
        return refuse(error, NOT_FOUND, "%s is not shared with %s", buffer_label(buffer), domain);
    grant_free(buffer, grant);
    return true;
}

void grants_revoke_all(Buffer *buffer) {
    list_for_each (Grant, grant, &buffer->grants, node)
        grant_free(buffer, grant);
}

bool grant_exists(const Buffer *buffer, const Domain *borrower) {
    return find(buffer, borrower->name);
}

static Buffer *lend(Buffer *buffer, Context *context, bool write, Error *error) {
    Block *block = heap_borrow(context, buffer->block->slab->allocation, !write, error);
    Buffer *loan = block ? buffer_wrap(block, &buffer->layout, error) : NULL;
    if (!loan)
        return NULL;
    loan->layout.shareable = false;
    if (asprintf(&loan->loan_name, "%s/%s", buffer->object.domain->name, buffer->object.name) >= 0)
        return loan;
    loan->loan_name = NULL;
    object_unref(loan);
    (void)refuse_no_memory(error);
    return NULL;
}

/* A loan that was called in stays mapped, at the same address, until the work before it ends. */
static bool is_still_mapped(const Context *context, const Allocation *allocation) {
    list_for_each (Slab, slab, &context->heap.slabs, in_context)
        if (slab->allocation == allocation)
            return true;
    return false;
}

Buffer *grant_borrow(Buffer *buffer, Domain *borrower, Setback *setback) {
    Grant *grant = find(buffer, borrower->name);
    Context *context = domain_context(borrower, buffer->context->device->index, &setback->error);
    if (!context || !context_ready(context, setback))
        return NULL;
    if (!grant->loan && is_still_mapped(context, buffer->block->slab->allocation)) {
        wait_for(setback, &context->heap.reclaimed);
        return NULL;
    }
    if (!grant->loan)
        grant->loan = lend(buffer, context, grant->write, &setback->error);
    return grant->loan && slab_ready(grant->loan->block->slab, setback) ? grant->loan : NULL;
}

void grants_pack(const Buffer *buffer, Bytes *out) {
    Container array = pack_array(out);
    list_for_each (Grant, grant, &buffer->grants, node) {
        Container map = pack_map(pack_item(&array));
        pack_string(pack_key(&map, "with"), grant->domain);
        pack_bool(pack_key(&map, "write"), grant->write);
    }
}

void grant_describe(const Buffer *buffer, const Domain *borrower, Container *map) {
    char name[DOMAIN_NAME_SIZE + sizeof buffer->object.name];
    snprintf(name, sizeof name, "%s/%s", buffer->object.domain->name, buffer->object.name);
    Slab slab = {.read_only = !find(buffer, borrower->name)->write};
    Buffer loan = {
        .object.class = &buffer_class,
        .context = buffer->context,
        .block = &(Block){.slab = &slab, .address = buffer->block->address},
        .layout = buffer->layout,
        .suspect = buffer->suspect,
        .loan_name = name,
    };
    loan.layout.shareable = false;
    object_describe(&loan.object, map, false);
}
