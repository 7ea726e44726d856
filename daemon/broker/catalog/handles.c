#include "daemon/broker/catalog/handles.h"

#include <inttypes.h>

/* Half of the numbers that a handle can have, so that a client cannot run out of the rest. */
#define MAX_INHERITED (UINT64_C(1) << 52)

struct Handle {
    uint64_t id;
    Object *object;
    UT_hash_handle hh;
};

size_t handles_count(const Handles *handles) {
    return HASH_COUNT(handles->table);
}

static bool has_room(const Handles *handles, Tenant *tenant, Error *error) {
    if (handles_count(handles) >= tenant->config->max_objects)
        return refuse(error, LIMIT,
                      "this client has %zu handles, the max_objects limit; release some",
                      handles_count(handles));
    Need need = need_of(tenant, DAEMON_MEMORY, sizeof(Handle));
    return room_make(&need, error);
}

bool handles_inherit(Handles *handles, uint64_t last, Error *error) {
    if (handles->last)
        return refuse(error, INVALID, "last_handle is given once, before the client has a handle");
    if (last > MAX_INHERITED)
        return refuse(error, INVALID, "last_handle is %" PRIu64 ", and may be at most 2^52", last);
    handles->last = handles->last_inherited = last;
    return true;
}

static bool insert(Handles *handles, uint64_t id, Object *object, Error *error) {
    Tenant *tenant = object->catalog->tenant;
    if (!has_room(handles, tenant, error))
        return false;
    Handle *handle = allocate(sizeof *handle, error);
    if (!handle)
        return false;
    handle->id = id;
    HASH_ADD(hh, handles->table, id, sizeof handle->id, handle);
    if (!handle->hh.tbl) {
        free(handle);
        return refuse_no_memory(error);
    }
    handle->object = object_ref(object);
    tenant_charge(tenant, &handles->charge, DAEMON_MEMORY, handles_count(handles) * sizeof *handle);
    return true;
}

uint64_t handles_add(Handles *handles, Object *object, Error *error) {
    if (!insert(handles, handles->last + 1, object, error))
        return 0;
    return ++handles->last;
}

static Handle *look_up(const Handles *handles, uint64_t id) {
    Handle *handle;
    HASH_FIND(hh, handles->table, &id, sizeof id, handle);
    return handle;
}

bool handles_restore(Handles *handles, uint64_t id, Object *object, Error *error) {
    if (id == 0 || id > handles->last_inherited)
        return refuse(error, INVALID,
                      "handle is %" PRIu64 ", and must be from 1 to hello's last_handle, %" PRIu64,
                      id, handles->last_inherited);
    if (look_up(handles, id))
        return refuse(error, INVALID, "handle %" PRIu64 " is in use", id);
    return insert(handles, id, object, error);
}

static const char *fate_of(const Handles *handles, uint64_t id) {
    if (id == 0 || id > handles->last)
        return "is not this connection's";
    if (id > handles->last_inherited)
        return "has been released";
    return "was lost with an earlier connection, or has been released; only an object that still "
           "has its name outlasts a restart of the daemon";
}

static Handle *find(Handles *handles, uint64_t id, Error *error) {
    Handle *handle = look_up(handles, id);
    if (!handle)
        error_set(error, GANTRY_E_NOT_FOUND, "handle %" PRIu64 " %s", id, fate_of(handles, id));
    return handle;
}

Object *handles_find(Handles *handles, uint64_t id, Error *error) {
    const Handle *handle = find(handles, id, error);
    return handle ? handle->object : NULL;
}

bool handles_release(Handles *handles, uint64_t id, Error *error) {
    Handle *handle = find(handles, id, error);
    if (!handle)
        return false;
    HASH_DEL(handles->table, handle);
    handle->object->catalog->removals++;
    charge_resize(&handles->charge, handles_count(handles) * sizeof *handle);
    object_unref(handle->object);
    free(handle);
    return true;
}

void handles_deinit(Handles *handles) {
    /* Clearing the table leaves its items linked to each other. */
    Handle *handle = handles->table;
    HASH_CLEAR(hh, handles->table);
    for (Handle *next; handle; handle = next) {
        next = handle->hh.next;
        object_unref(handle->object);
        free(handle);
    }
    charge_refund(&handles->charge);
}
