/* The requests about objects that the library also makes for its own ends. */
#pragma once

#include "client/lib/connection.h"

/* Each leaves the daemon's reply as the connection's result. */
bool call_about(gantry_connection *gpu, const char *method, const char *key, gantry_ref value);
bool object_devices(gantry_connection *gpu);
bool object_alloc(gantry_connection *gpu, const gantry_buffer_options *options);
bool object_open(gantry_connection *gpu, const char *name);
bool object_show(gantry_connection *gpu, gantry_ref object);
bool object_name(gantry_connection *gpu, gantry_handle object, const char *name, uint32_t flags);
bool object_stream(gantry_connection *gpu, gantry_number device, int64_t priority);

static inline gantry_handle result_handle(const gantry_connection *gpu) {
    return node_unsigned(gpu->result.reply, "handle");
}

/* Ends a call that made a handle: gives it to the caller, or releases it if `handle` is NULL. */
gantry_code call_end_with(gantry_connection *gpu, gantry_handle made, gantry_handle *handle);
/* The same, for the handle in the connection's result. */
gantry_code call_end_with_result(gantry_connection *gpu, bool succeeded, gantry_handle *handle);
