#include "daemon/broker/catalog/object.h"

#include <inttypes.h>

#include "daemon/broker/broker.h"
#include "daemon/broker/domain.h"

void *object_new(Domain *domain, const ObjectClass *class, Error *error) {
    Account *account = domain->account;
    if (account->objects >= domain->broker->config.max_objects) {
        error_set(error, GANTRY_E_LIMIT,
                  "%s has %" PRIu64 " objects, the max_objects limit; release or remove some",
                  account->name, account->objects);
        return NULL;
    }
    Object *object = calloc(1, class->size);
    if (!object) {
        (void)refuse_no_memory(error);
        return NULL;
    }
    object->class = class;
    object->references = 1;
    object->domain = domain;
    domain->objects++;
    account->objects++;
    return object;
}

void *object_ref(void *object) {
    ((Object *)object)->references++;
    return object;
}

void object_unref(void *pointer) {
    Object *object = pointer;
    if (!object || --object->references)
        return;
    object->class->deinit(object);
    object->domain->objects--;
    object->domain->account->objects--;
    broker_review_soon(object->domain->broker);
    free(object);
}

void object_describe(const Object *object, Container *map, bool whole) {
    pack_string(pack_key(map, "kind"), object->class->kind);
    if (*object->name)
        pack_string(pack_key(map, "name"), object->name);
    object->class->describe(object, map, whole);
}

void pack_shape(Bytes *out, const Shape *shape) {
    Container array = pack_array(out);
    for (size_t i = 0; i < shape->rank; i++)
        pack_unsigned(pack_item(&array), shape->extents[i]);
}

void pack_dims(Bytes *out, Dim3 dims) {
    pack_shape(out, &(Shape){3, {dims.x, dims.y, dims.z}});
}

/* Names */

Object *names_find(Domain *domain, Text name) {
    Object *object = NULL;
    if (name.length && name.length <= MAX_NAME)
        HASH_FIND(hh, domain->names, name.data, (unsigned)name.length, object);
    return object;
}

bool names_check(Domain *domain, Text name, const ObjectClass *class, bool replace, Error *error) {
    const Object *holder = names_find(domain, name);
    return !holder || (replace && holder->class == class) ||
           refuse(error, EXISTS, "%s is the name of a %s; remove that, or choose another name",
                  holder->name, holder->class->kind);
}

bool names_bind(Object *object, Text name, bool replace, Error *error) {
    Domain *domain = object->domain;
    if (!names_check(domain, name, object->class, replace, error))
        return false;
    Object *replaced = names_find(domain, name);
    memcpy(object->name, name.data, name.length);
    HASH_ADD_KEYPTR(hh, domain->names, object->name, (unsigned)name.length, object);
    if (!object->hh.tbl) {
        memset(object->name, 0, sizeof object->name);
        return refuse_no_memory(error);
    }
    object_ref(object);
    if (replaced)
        names_remove(replaced);
    return true;
}

void names_remove(Object *object) {
    HASH_DEL(object->domain->names, object);
    memset(object->name, 0, sizeof object->name);
    if (object->class->unnamed)
        object->class->unnamed(object);
    object_unref(object);
}

/* Handles */

struct Handle {
    uint64_t id;
    Object *object;
    UT_hash_handle hh;
};

size_t handles_count(const Handles *handles) {
    return HASH_COUNT(handles->table);
}

uint64_t handles_add(Handles *handles, Object *object, Error *error) {
    if (handles_count(handles) >= object->domain->broker->config.max_objects)
        return refuse(error, LIMIT,
                      "this client has %zu handles, the max_objects limit; release some",
                      handles_count(handles));
    Handle *handle = malloc(sizeof *handle);
    if (!handle)
        return refuse_no_memory(error);
    *handle = (Handle){.id = ++handles->last, .object = object};
    HASH_ADD(hh, handles->table, id, sizeof handle->id, handle);
    if (!handle->hh.tbl) {
        free(handle);
        return refuse_no_memory(error);
    }
    object_ref(object);
    return handle->id;
}

static Handle *find(Handles *handles, uint64_t id, Error *error) {
    Handle *handle;
    HASH_FIND(hh, handles->table, &id, sizeof id, handle);
    if (!handle)
        error_set(error, GANTRY_E_NOT_FOUND, "handle %" PRIu64 " %s", id,
                  id && id <= handles->last ? "has been released" : "is not this connection's");
    return handle;
}

Object *handles_find(Handles *handles, uint64_t id, Error *error) {
    const Handle *handle = find(handles, id, error);
    return handle ? handle->object : NULL;
}

static void release(Handles *handles, Handle *handle) {
    HASH_DEL(handles->table, handle);
    object_unref(handle->object);
    free(handle);
}

bool handles_release(Handles *handles, uint64_t id, Error *error) {
    Handle *handle = find(handles, id, error);
    if (handle)
        release(handles, handle);
    return handle;
}

void handles_deinit(Handles *handles) {
    Handle *handle = handles->table;
    HASH_CLEAR(hh, handles->table);
    for (Handle *next; handle; handle = next) {
        next = handle->hh.next;
        object_unref(handle->object);
        free(handle);
    }
}
