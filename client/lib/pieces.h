/*
 * Moves data that is too large for one request, two pieces at a time: while the device copies one
 * half of a pinned bounce buffer, the processor copies the other. Without a bounce buffer the
 * pieces travel inside the requests. The whole view is checked before the first piece goes.
 */
#pragma once

#include "client/lib/connection.h"

typedef struct {
    bool writing;
    gantry_view view; /* by handle, so that its name cannot be replaced between two pieces */
    void *data;
    size_t size;
    gantry_work work; /* only its stream and timeout */
} Transfer;

/* `description` is that of the view's buffer or module. */
bool pieces_move(gantry_connection *gpu, const Transfer *transfer, const gantry_node *description);

/* The most data that should travel inside one request. With a header, it still fits in 1 MiB. */
static inline size_t inline_piece(const gantry_connection *gpu) {
    return MIN(gpu->max.data, 1000 * KIB);
}
