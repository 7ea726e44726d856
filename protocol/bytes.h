/* A growable queue of bytes: appended at its end, consumed from its front. All zeros is empty. */
#pragma once

#include "protocol/base.h"

typedef struct {
    char *storage;
    size_t start, end, capacity;
    /* An append was lost for want of memory. It stays set, so a run of appends is checked once. */
    bool failed;
} Bytes;

void bytes_deinit(Bytes *bytes);

static inline char *bytes_data(const Bytes *bytes) {
    return bytes->storage ? bytes->storage + bytes->start : NULL;
}

static inline size_t bytes_length(const Bytes *bytes) {
    return bytes->end - bytes->start;
}

static inline Text bytes_text(const Bytes *bytes) {
    return (Text){bytes_data(bytes), bytes_length(bytes)};
}

/* Walks a queue that holds an array of `Type`. */
#define bytes_for_each(Type, item, bytes)        \
    for (Type *item = (Type *)bytes_data(bytes); \
         item && (char *)item < bytes_data(bytes) + bytes_length(bytes); item++)

/* Room for `size` more bytes, or NULL. Earlier pointers into the queue are void. */
char *bytes_reserve(Bytes *bytes, size_t size);

/* Takes `size` bytes of the reserved room into the queue. */
static inline void bytes_commit(Bytes *bytes, size_t size) {
    bytes->end += size;
}

/* Inline, since messages are packed a few bytes at a time. */
static inline void bytes_append(Bytes *bytes, const void *data, size_t size) {
    if (size == 0 || !data)
        return;
    if (bytes->capacity - bytes->end < size && !bytes_reserve(bytes, size)) {
        bytes->failed = true;
        return;
    }
    memcpy(bytes->storage + bytes->end, data, size);
    bytes_commit(bytes, size);
}

/* Drops bytes from the front. Their memory stays readable until the next reserve, append or trim.
 */
void bytes_consume(Bytes *bytes, size_t size);

/* Goes back to an earlier length, and forgets an append that failed since. */
void bytes_truncate(Bytes *bytes, size_t length);

/* Frees an empty queue's storage if it is larger than `keep`. */
void bytes_trim(Bytes *bytes, size_t keep);
