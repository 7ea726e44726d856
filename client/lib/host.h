/* Host buffers that the library maps: its callers', and its own for large transfers. */
#pragma once

#include "client/lib/connection.h"

/* Sends `attach`; the buffer's description is then the connection's result. */
bool host_attach(gantry_connection *gpu, const gantry_buffer_options *options, int memfd);

/* Makes, maps and attaches the memory. NULL on failure. */
Mapping *host_new(gantry_connection *gpu, const gantry_buffer_options *options);

/* Does nothing for a handle of any other kind. */
void host_unmap(gantry_connection *gpu, gantry_handle handle);
void host_unmap_all(gantry_connection *gpu);
