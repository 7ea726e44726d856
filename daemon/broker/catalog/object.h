/*
 * What clients make: buffers, loans, modules, streams, events and graphs. An object is kept alive
 * by counted references: its name, each client's handles, and whatever uses it.
 */
#pragma once

#include "daemon/broker/base/hash.h"
#include "daemon/broker/workers/device.h"
#include "protocol/fields.h"

typedef struct Object Object;

/* The objects of one domain. */
typedef struct {
    Tenant *tenant;
    Object *names;     /* a hash table */
    List loans;        /* that have not ended */
    uint64_t removals; /* of names and handles, so far */
    uint64_t objects, buffers, loan_count, modules, grants;
    uint64_t buffer_bytes[MEMORY_KINDS]; /* loans included, as in `buffers` */
} Catalog;

void catalog_init(Catalog *catalog, Tenant *tenant);

typedef struct {
    const char *kind; /* as clients call it */
    size_t size;
    void (*deinit)(Object *object);
    /* Only buffers, loans and modules have this. A listing is not `whole`. */
    void (*describe)(const Object *object, Container *map, bool whole);

    /* Only what can have a name has these. The first puts its descriptors in the store. */
    bool (*deposit)(Object *object, Depositor *depositor, Setback *setback);
    void (*fill_entry)(const Object *object, Entry *entry);
    /* Whether a worker has taken what was restored of it; if not, sees to that. */
    bool (*prove)(Object *object, Setback *setback);
} ObjectClass;

/* The first member of each kind of object, so that a pointer to one is a pointer to both. */
struct Object {
    const ObjectClass *class;
    size_t references;
    Catalog *catalog;
    const Device *device; /* NULL for an event */
    Charge charge;        /* for the daemon's memory */
    char name[MAX_NAME + 1];
    uint64_t serial;  /* tells it from every other object that has had the name; 0 without one */
    EntryIndex entry; /* of its name */
    bool is_unproven; /* it was restored from the journal, and has not been used since */
    UT_hash_handle hh;
};

/* Zeroed, and with one reference. */
void *object_new(Catalog *catalog, const ObjectClass *class, const Device *device, Error *error);

void *object_ref(void *object);
/* Takes NULL. */
void object_unref(void *object);

/* Charges it for `size` more bytes of the daemon's memory, for as long as it lasts. */
bool object_grow(Object *object, uint64_t size, Error *error);

/* An entry that says whose it is and where, and that goes by `name`. */
Entry object_entry(const Object *object, EntryKind kind, Text name);

/* NULL if the object is NULL or of another class. */
static inline void *object_as(const Object *object, const ObjectClass *class) {
    return object && object->class == class ? (void *)object : NULL;
}

void object_describe(const Object *object, Container *map, bool whole);
