/* From what a request calls things to the things themselves. All that is returned is borrowed. */
#pragma once

#include "daemon/broker/request.h"

/* A handle, a name or DOMAIN/NAME. Without a class, any buffer or module will do. */
void *resolve_object(Request *request, Value reference, const ObjectClass *class);

/* These two take NULL, for the client's default. */
Context *resolve_context(Request *request, Value device);
Stream *resolve_stream(Request *request, Value handle);

/* Splits DOMAIN/NAME, and finds the domain if it exists. Otherwise it is the client's own. */
bool resolve_path(Request *request, Text path, Domain **domain, Text *name);

/* The descriptor that came with the request. */
bool resolve_descriptor(Request *request, int *descriptor);

/* Whether something of `context` can be used by the task. */
bool check_device(const Task *task, const Context *context, const char *what, Error *error);

/* What a view is a view of, before it is cut. */
typedef struct {
    ViewSpec spec;
    gantry_dtype dtype; /* of the view */
    Buffer *buffer;     /* or */
    Instance *instance;
    const Variable *variable;
} Place;

typedef enum {
    ACCESS_READ,
    ACCESS_WRITE,
    ACCESS_KERNEL, /* whichever a kernel likes */
} Access;

bool place_find(Request *request, const Task *task, Value view, Place *place);

/* Notes the use of a buffer in the task. The address of a variable's view is an offset. */
bool place_cut(Request *request, Task *task, const Place *place, Access access, View *view);

/* Both of those, for a view that cannot be of a variable. `buffer` may be NULL. */
bool resolve_view(Request *request, Task *task, Value value, Access access, View *view,
                  Buffer **buffer);

bool refuse_variable(Error *error);

/* Whether results of these dtype and size, in one or more columns, can be written to the view. */
bool check_destination(const View *view, const ReduceResult *only_column, uint64_t bytes,
                       Error *error);

bool resolve_op(Value name, gantry_op *op, Error *error);

/* Whether so much data can travel in a request or a reply. */
bool check_data_size(const Request *request, uint64_t count, size_t element_size,
                     const char *way_out);
