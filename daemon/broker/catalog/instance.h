/*
 * An image as it is loaded in a worker, with variables of its own. Modules that have no variables
 * share one, which spares them the wait for an idle context. A new worker loads it on demand, and
 * writes its variables again from its journal.
 */
#pragma once

#include "daemon/broker/catalog/image.h"

struct Instance {
    ListNode node;
    size_t references;
    Image *image;
    uint64_t id;
    uint64_t loaded_in; /* the generation of the worker that has it */
    uint64_t unused_since;
    Charge account_charge, device_charge; /* while it has references */
    Chore chore;
    Bytes chore_tail;

    int journal;
    char *journal_data;
    bool *written; /* by variable */
};

/* The instance takes over the caller's use of the image, whatever comes of it. */
Instance *instance_open(Image *image, Error *error);
Instance *instance_ref(Instance *instance);
void instance_unref(Instance **instance);

/* Whether it is loaded in a worker that serves; if not, sees to that. */
bool instance_ready(Instance *instance, Setback *setback);

/* Only a load tells what it costs. */
bool instance_pay(Instance *instance, Setback *setback);

bool instance_occupancy(Instance *instance, Kernel *kernel, uint32_t threads, uint32_t shared,
                        Dim3 cluster, Occupancy *occupancy, Setback *setback);

/* Call the first before a write is accepted, and the second once it has been done. */
bool instance_open_journal(Instance *instance, Error *error);
void instance_journal(Instance *instance, const Variable *variable, uint64_t offset, Text data);

/* Unloads those that have been unused for `linger`. Says whether unused ones remain. */
bool instances_trim(Context *context, uint64_t linger);

/* Whether the worker holds variables that kernels may have written, and so nobody else knows. */
bool instances_have_state(const Context *context);
