/* A worker as the broker sees it: a child process, a channel to it, and a pipe with its output. */
#pragma once

#include "daemon/broker/link.h"
#include "daemon/broker/types.h"
#include "daemon/worker/command.h"

/* Whoever has the worker at present: its device while it is a spare, and then a context. */
typedef struct {
    void (*ready)(Process *process, const Ready *ready);
    /* Any other report but its last words. False if it makes no sense. */
    bool (*report)(Process *process, const Record *report);
    /* Called on each turn while it is hot; says whether it found anything. May be NULL. */
    bool (*poll)(Process *process);
    /* Its last words were of a fault. It is killed unless this gives it a new owner. May be NULL.
     */
    void (*faulted)(Process *process, const Error *why);
    void (*output)(Process *process, Text text);
    /* It can touch no memory any more. The owner must forget it. */
    void (*ended)(Process *process, const Error *why);
} ProcessOwner;

struct Process {
    Device *device;
    const ProcessOwner *owner;
    Context *context;
    bool ready;
    const Marker *markers;

    Link link;
    uv_process_t child;
    uv_poll_t output_poll;
    int output;
    unsigned open_handles;
    bool paused, killed, reaped;
    uint64_t dying_since;
    Error last_words;
};

Process *process_start(Device *device, const ProcessOwner *owner, Error *error);

/* The driver's threads never quite sleep, so an idle worker is stopped until its next command. */
void process_pause(Process *process);

/* What is appended here is sent at the end of this turn. */
Bytes *process_commands(Process *process);

/* Its end comes later, from the loop. */
void process_kill(Process *process);

/* Whether all that it has said so far has been heard. */
static inline bool process_is_heard(const Process *process) {
    const Channel *channel = &process->link.channel;
    return !bytes_length(&channel->input) && !ring_available(&channel->ring);
}

static inline bool process_is_dying(const Process *process) {
    return process->killed || process->link.channel.ended;
}

/* Hands its owner what it has printed so far. */
void process_read_output(Process *process);
