/*
 * What the death of a worker costs: the work that was in it, and nothing else. The driver does not
 * say which kernel crashed, so the broker holds an *inquest* into which could have been running.
 */
#pragma once

#include "daemon/broker/queue/stream.h"

/* Fails the work of every stream that had any in the worker. If `stopped`, the broker ended it. */
void recover(Scheduler *scheduler, const Error *why, bool stopped);

/* Whether any user's kernel is in the worker. */
bool recovery_has_kernels(const Scheduler *scheduler);

/* Whether a copy may be under way beside whichever kernel has just crashed. */
bool recovery_must_wait_for_copies(const Scheduler *scheduler);
