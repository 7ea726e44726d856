/* A buffer's memory, without a copy: for another domain, or for its owner's own CUDA context. */
#include "daemon/broker/catalog/grant.h"
#include "daemon/broker/device/context.h"
#include "daemon/broker/methods/resolve.h"

static Buffer *resolve_shareable(Request *request) {
    Buffer *buffer = resolve_object(request, request->fields.object, &buffer_class);
    if (!buffer || buffer->layout.shareable)
        return buffer;
    if (buffer->loan_name)
        error_set(request->error, GANTRY_E_DENIED,
                  "%s is another domain's, and only that can pass it on", buffer->loan_name);
    else
        error_set(request->error, GANTRY_E_INVALID, "%s %s", buffer_label(buffer),
                  buffer->kind == HOST_MEMORY
                      ? "is a host buffer; pass its memfd instead"
                      : "shares its allocation with others; make it again as shareable");
    return NULL;
}

static bool resolve_borrower(Request *request, char name[DOMAIN_NAME_SIZE]) {
    return access_full_name(request->broker, &request->client->peer,
                            value_text(request->fields.with), name, request->error);
}

bool method_share(Request *request) {
    char borrower[DOMAIN_NAME_SIZE];
    Buffer *buffer = resolve_shareable(request);
    if (!buffer || !resolve_borrower(request, borrower))
        return false;
    if (!*buffer->object.name)
        return refuse(request->error, INVALID, "a buffer is shared by its name; give it one");
    if (!strcmp(borrower, request->domain->name))
        return refuse(request->error, INVALID, "%s is in %s already", buffer_label(buffer),
                      borrower);
    if (!grant_give(buffer, borrower, field_flag(request->fields.write), request->error))
        return false;
    pack_string(pack_key(request_reply(request), "with"), borrower);
    return true;
}

bool method_revoke(Request *request) {
    char borrower[DOMAIN_NAME_SIZE];
    Buffer *buffer = resolve_shareable(request);
    return buffer && resolve_borrower(request, borrower) &&
           grant_revoke(buffer, borrower, request->error);
}

bool method_export(Request *request) {
    enum {
        MAX_UNREAD_DESCRIPTORS = 4
    };
    const Buffer *buffer = resolve_shareable(request);
    Channel *channel = &request->client->link.channel;
    if (!buffer)
        return false;
    if (!request->wants_reply ||
        bytes_length(&channel->outgoing_descriptors) >= MAX_UNREAD_DESCRIPTORS * sizeof(int))
        return refuse(request->error, BUSY, "earlier descriptors have yet to be read");
    const Allocation *allocation = buffer->block->slab->allocation;
    if (!channel_send_descriptor(channel, allocation->descriptor, request->error))
        return false;

    Container *reply = request_reply(request);
    const DeviceFacts *device = &buffer->context->device->facts;
    object_describe(&buffer->object, reply, true);
    pack_unsigned(pack_key(reply, "descriptors"), 1);
    pack_unsigned(pack_key(reply, "allocation_bytes"), allocation->size);
    pack_binary(pack_key(reply, "device_uuid"), device->uuid, sizeof device->uuid);
    return true;
}
