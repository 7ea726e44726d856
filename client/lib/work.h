/* What the calls for stream work share. */
#pragma once

#include "client/lib/request.h"

/* call_begin, and a copy of the options, which may have any of `flags`. */
bool work_begin(gantry_connection *gpu, gantry_work *work, const gantry_work *given,
                uint32_t flags);

/* Each packs a request, which is the caller's to send. */
Request work_copy(gantry_connection *gpu, const gantry_view *to, const gantry_view *from,
                  const gantry_work *work);
Request work_write(gantry_connection *gpu, const gantry_view *to, const void *data, size_t size,
                   const gantry_work *work);
Request work_read(gantry_connection *gpu, const gantry_view *from, void *data, size_t size,
                  const gantry_work *work);
