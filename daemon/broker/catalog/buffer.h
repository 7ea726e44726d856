/* A block of memory with a dtype and a shape. */
#pragma once

#include "daemon/broker/catalog/object.h"
#include "daemon/broker/device/heap.h"

extern const ObjectClass buffer_class;

typedef struct {
    gantry_dtype dtype;
    Shape shape;
    uint64_t size;
    bool shareable;
} BufferLayout;

typedef struct Upload Upload;

struct Buffer {
    Object object;
    Context *context;
    Block *block; /* NULL in a loan that has been revoked */
    BufferLayout layout;
    MemoryKind kind;
    Charge client_charge;

    bool suspect;
    uint64_t rewritten; /* how far from its start a suspect buffer has been written again */

    Upload *upload;
    bool uploaded;

    List grants;
    char *loan_name; /* "DOMAIN/NAME", if it is another domain's */
};

/* Works out the size. */
bool buffer_layout_init(BufferLayout *layout, gantry_dtype dtype, const Shape *shape, Error *error);

/* These two are charged to the client as well as to its domain. */
Buffer *buffer_new(Client *client, Context *context, const BufferLayout *layout, Setback *setback);
Buffer *buffer_attach(Client *client, Context *context, const BufferLayout *layout, int memfd,
                      Setback *setback);

/* Takes over the block, whatever comes of it. */
Buffer *buffer_wrap(Block *block, const BufferLayout *layout, Error *error);

/* Whether a new buffer holds `data` yet; if not, sees to that. It goes by no stream. */
bool buffer_upload(Buffer *buffer, Text data, Setback *setback);

bool buffer_check_writable(const Buffer *buffer, Error *error);

void buffer_suspect(Buffer *buffer);
bool buffer_clear(Buffer *buffer, Error *error);
void buffer_note_rewrite(Buffer *buffer, uint64_t address, uint64_t size);

/* For messages. */
const char *buffer_label(const Buffer *buffer);
/* Its name or else its address. */
void buffer_pack_label(const Buffer *buffer, Bytes *out);
