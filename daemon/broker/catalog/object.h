/* What clients make: counted references, held by names in a domain and by handles in a client. */
#pragma once

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#include "daemon/broker/types.h"
#include "daemon/worker/command.h"
#include "protocol/fields.h"
#include "protocol/pack.h"

typedef struct {
    const char *kind;
    size_t size;
    void (*deinit)(Object *object);
    /* Only for those that can have names. A listing is not `whole`. */
    void (*describe)(const Object *object, Container *map, bool whole);
    void (*unnamed)(Object *object); /* may be NULL */
} ObjectClass;

/* The first member of each kind of object, so that a pointer to one is a pointer to both. */
struct Object {
    const ObjectClass *class;
    size_t references;
    Domain *domain;
    char name[MAX_NAME + 1];
    UT_hash_handle hh;
};

/* Zeroed, and with one reference. */
void *object_new(Domain *domain, const ObjectClass *class, Error *error);
void *object_ref(void *object);
/* Takes NULL. */
void object_unref(void *object);

void object_describe(const Object *object, Container *map, bool whole);

void pack_shape(Bytes *out, const Shape *shape);
void pack_dims(Bytes *out, Dim3 dims);

Object *names_find(Domain *domain, Text name);

/* Whether an object of this class could take the name. */
bool names_check(Domain *domain, Text name, const ObjectClass *class, bool replace, Error *error);

/* Names an object that has none. If that fails, whatever had the name keeps it. */
bool names_bind(Object *object, Text name, bool replace, Error *error);
void names_remove(Object *object);

typedef struct Handle Handle;

typedef struct {
    Handle *table;
    uint64_t last;
} Handles;

/* 0 if it fails. */
uint64_t handles_add(Handles *handles, Object *object, Error *error);
Object *handles_find(Handles *handles, uint64_t id, Error *error);
bool handles_release(Handles *handles, uint64_t id, Error *error);
size_t handles_count(const Handles *handles);
void handles_deinit(Handles *handles);
