/* The work that is in a worker: what gets in, how it ends, and when it has had long enough. */
#pragma once

#include "daemon/broker/queue/stream.h"

/* If not, the end of some of its own work will make room. */
bool window_has_room(const Stream *stream);

/* Whether the first work of a queue can go to the worker now; if not, sees to that. */
bool window_admits(Work *work, Setback *setback);
void window_submit(Work *work);

/* False if the report makes no sense. */
bool window_report(Context *context, const WorkReport *report);

/* Finishes the work that its markers show to have ended, a hop sooner than its worker can say. */
bool windows_poll(Context *context);

/* Whether a copy may be under way beside whichever kernel has just crashed. */
bool windows_may_be_copying(const Context *context);

/* Finishes all of it, as when the worker has died. */
void window_empty(Stream *stream);

/* Readies the slots, which must all be free, for a new worker. */
void windows_reset(Context *context);

/* Samples who is using the device, and stops work that is overdue or that nobody is left to want.
 */
void windows_review(Context *context);

/* Stops whatever of this client's is on a device. */
void windows_stop_client(Client *client, const Error *why);
