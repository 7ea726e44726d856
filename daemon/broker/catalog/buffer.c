#include "daemon/broker/catalog/buffer.h"

#include <inttypes.h>

#include "daemon/broker/catalog/grant.h"
#include "daemon/broker/client.h"
#include "daemon/broker/device/context.h"
#include "daemon/broker/domain.h"

/* From this size on, a buffer is shareable without asking. */
#define ALWAYS_SHAREABLE (2 * MIB)

bool buffer_layout_init(BufferLayout *layout, gantry_dtype dtype, const Shape *shape,
                        Error *error) {
    *layout = (BufferLayout){.dtype = dtype, .shape = *shape, .size = dtype_size(dtype)};
    bool overflows = false, empty = false;
    for (size_t i = 0; i < shape->rank; i++) {
        overflows |= __builtin_mul_overflow(layout->size, shape->extents[i], &layout->size);
        empty |= shape->extents[i] == 0;
    }
    return empty || (!overflows && layout->size <= ARENA_SIZE) ||
           refuse(error, OUT_OF_MEMORY,
                  "this shape of %s is over %" PRIu64 " bytes, more than any device holds",
                  dtype_name(dtype), ARENA_SIZE);
}

Buffer *buffer_wrap(Block *block, const BufferLayout *layout, Error *error) {
    Context *context = block->slab->context;
    Buffer *buffer = object_new(context->domain, &buffer_class, error);
    if (!buffer) {
        block_retire(block);
        return NULL;
    }
    buffer->context = context;
    buffer->block = block;
    buffer->layout = *layout;
    buffer->kind = block->slab->allocation->kind;
    list_init(&buffer->grants);
    block->buffer = buffer;
    if (layout->shareable && !block->slab->borrowed)
        block->slab->allocation->owner = buffer;
    context->domain->buffers++;
    context->domain->buffer_bytes[buffer->kind] += layout->size;
    return buffer;
}

static void buffer_deinit(Object *object) {
    Buffer *buffer = (Buffer *)object;
    object->domain->buffers--;
    object->domain->buffer_bytes[buffer->kind] -= buffer->layout.size;
    charge_refund(&buffer->client_charge);
    if (buffer->block && buffer->block->slab->allocation->owner == buffer)
        buffer->block->slab->allocation->owner = NULL;
    if (buffer->block)
        block_retire(buffer->block);
    free(buffer->loan_name);
}

static bool client_affords(const Client *client, MemoryKind kind, uint64_t size, Error *error) {
    const Quota *quota = &client->domain->account->quota;
    uint64_t used = client->memory[kind].used;
    uint64_t limit =
        kind == DEVICE_MEMORY ? quota->client_device_memory : quota->client_host_memory;
    return meter_has_room(used, size, limit) ||
           refuse(error, OVER_QUOTA,
                  "%" PRIu64 " more bytes would take this client past its client_%s quota of "
                  "%" PRIu64 ", of which %" PRIu64 " are in use; free something",
                  size, memory_kind_name(kind), limit, used);
}

static Buffer *wrap_for(Client *client, Block *block, const BufferLayout *layout, Error *error) {
    Buffer *buffer = block ? buffer_wrap(block, layout, error) : NULL;
    if (buffer)
        charge_take(&buffer->client_charge, &client->memory[buffer->kind], block->slab->block_size);
    return buffer;
}

Buffer *buffer_new(Client *client, Context *context, const BufferLayout *asked, Setback *setback) {
    BufferLayout layout = *asked;
    layout.shareable |= layout.size >= ALWAYS_SHAREABLE;
    Pool pool = layout.shareable ? POOL_DEVICE_ALONE : POOL_DEVICE;
    if (!client_affords(client, DEVICE_MEMORY, heap_footprint(context, pool, layout.size),
                        &setback->error))
        return NULL;
    return wrap_for(client, heap_take(context, pool, layout.size, setback), &layout,
                    &setback->error);
}

Buffer *buffer_attach(Client *client, Context *context, const BufferLayout *layout, int memfd,
                      Setback *setback) {
    uint64_t size = round_up(MAX(layout->size, 1), (uint64_t)getpagesize());
    if (!client_affords(client, HOST_MEMORY, size, &setback->error))
        return NULL;
    return wrap_for(client, heap_attach(context, memfd, size, setback), layout, &setback->error);
}

bool buffer_check_writable(const Buffer *buffer, Error *error) {
    return !buffer->block->slab->read_only ||
           refuse(error, DENIED, "%s is shared with this domain for reading only",
                  buffer_label(buffer));
}

/* Uploads */

struct Upload {
    Chore chore;
    Buffer *buffer;
    Block *staging;
};

static void on_uploaded(Chore *chore, ChoreOutcome *outcome) {
    Upload *upload = CONTAINER_OF(chore, Upload, chore);
    upload->buffer->upload = NULL;
    upload->buffer->uploaded = chore_succeeded(outcome);
    block_return(upload->staging);
    object_unref(upload->buffer);
    free(upload);
}

static bool start_upload(Buffer *buffer, Text data, Setback *setback) {
    Block *staging = heap_take(buffer->context, POOL_STAGING, data.length, setback);
    if (!staging)
        return false;
    if (!(buffer->upload = malloc(sizeof *buffer->upload))) {
        block_return(staging);
        return refuse_no_memory(&setback->error);
    }
    *buffer->upload = (Upload){.buffer = object_ref(buffer), .staging = staging};
    memcpy(block_data(staging), data.data, data.length);
    RangeChore range = {
        .address = buffer->block->address, .size = data.length, .from = staging->address};
    chore_start(&buffer->upload->chore, buffer->context,
                &(ChoreOrder){CHORE_FILL, .range = range, .done = on_uploaded});
    return true;
}

bool buffer_upload(Buffer *buffer, Text data, Setback *setback) {
    if (buffer->uploaded || data.length == 0)
        return true;
    return (buffer->upload || start_upload(buffer, data, setback)) &&
           wait_for(setback, &buffer->upload->chore.waiters);
}

/* Suspicion */

/* A loan is as suspect as what it is a loan of. */
static Buffer *original(const Buffer *buffer) {
    const Slab *slab = buffer->block->slab;
    return slab->borrowed && slab->allocation->owner ? slab->allocation->owner : (Buffer *)buffer;
}

bool buffer_clear(Buffer *buffer, Error *error) {
    if (!buffer_check_writable(buffer, error))
        return false;
    original(buffer)->suspect = false;
    return true;
}

void buffer_suspect(Buffer *buffer) {
    buffer = original(buffer);
    buffer->suspect = true;
    buffer->rewritten = 0;
}

void buffer_note_rewrite(Buffer *buffer, uint64_t address, uint64_t size) {
    buffer = original(buffer);
    uint64_t offset = address - buffer->block->address;
    if (offset <= buffer->rewritten)
        buffer->rewritten = MAX(buffer->rewritten, offset + size);
    buffer->suspect &= buffer->rewritten < buffer->layout.size;
}

/* Descriptions */

const char *buffer_label(const Buffer *buffer) {
    return buffer->loan_name ?: *buffer->object.name ? buffer->object.name : "the buffer";
}

void buffer_pack_label(const Buffer *buffer, Bytes *out) {
    if (buffer->loan_name || *buffer->object.name)
        pack_string(out, buffer_label(buffer));
    else
        pack_unsigned(out, buffer->block->address);
}

static void buffer_describe(const Object *object, Container *map, bool whole) {
    (void)whole;
    const Buffer *buffer = (const Buffer *)object;
    pack_unsigned(pack_key(map, "device"), buffer->context->device->index);
    pack_string(pack_key(map, "dtype"), dtype_name(buffer->layout.dtype));
    pack_shape(pack_key(map, "shape"), &buffer->layout.shape);
    pack_unsigned(pack_key(map, "bytes"), buffer->layout.size);
    pack_unsigned(pack_key(map, "address"), buffer->block->address);
    pack_bool(pack_key(map, "host"), buffer->kind == HOST_MEMORY);
    pack_bool(pack_key(map, "shareable"), buffer->layout.shareable);
    pack_bool(pack_key(map, "suspect"), original(buffer)->suspect);
    if (buffer->loan_name) {
        pack_string(pack_key(map, "name"), buffer->loan_name);
        pack_bool(pack_key(map, "read_only"), buffer->block->slab->read_only);
    } else if (!list_is_empty(&buffer->grants)) {
        grants_pack(buffer, pack_key(map, "shared"));
    }
}

static void buffer_unnamed(Object *object) {
    grants_revoke_all((Buffer *)object);
}

const ObjectClass buffer_class = {"buffer", sizeof(Buffer), buffer_deinit, buffer_describe,
                                  buffer_unnamed};
