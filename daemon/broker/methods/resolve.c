#include "daemon/broker/methods/resolve.h"

#include <errno.h>
#include <inttypes.h>

#include "daemon/broker/broker.h"
#include "daemon/broker/catalog/grant.h"
#include "daemon/broker/catalog/module.h"
#include "daemon/broker/queue/stream.h"

/* Objects */

bool resolve_path(Request *request, Text path, Domain **domain, Text *name) {
    const char *slash = path.length ? memchr(path.data, '/', path.length) : NULL;
    *domain = request->domain;
    *name = path;
    if (!slash)
        return true;
    Text prefix = {path.data, (size_t)(slash - path.data)};
    *name = (Text){slash + 1, path.length - prefix.length - 1};
    char full_name[DOMAIN_NAME_SIZE];
    if (!access_full_name(request->broker, &request->client->peer, prefix, full_name,
                          request->error))
        return false;
    *domain = domain_find(request->broker, full_name);
    return true;
}

static Object *find_by_name(Request *request, Text path, const ObjectClass *class) {
    Domain *domain;
    Text name;
    if (!resolve_path(request, path, &domain, &name))
        return NULL;
    Object *object = domain ? names_find(domain, name) : NULL;
    if (domain == request->domain) {
        if (!object)
            error_set(request->error, GANTRY_E_NOT_FOUND, "the domain %s has no %s named \"%.*s\"",
                      domain->name, class ? class->kind : "buffer or module", TEXT_ARGS(name));
        return object;
    }
    if (object && object->class == &buffer_class && grant_exists((Buffer *)object, request->domain))
        return (Object *)grant_borrow((Buffer *)object, request->domain, &request->setback);
    /* The same whether or not it exists, which is not this domain's to know. */
    error_set(request->error, GANTRY_E_NOT_FOUND, "no buffer \"%.*s\" is shared with %s",
              TEXT_ARGS(path), request->domain->name);
    return NULL;
}

void *resolve_object(Request *request, Value reference, const ObjectClass *class) {
    Error *error = request->error;
    Object *object = value_is_unsigned(reference)
                         ? handles_find(&request->client->handles, reference->via.u64, error)
                         : find_by_name(request, value_text(reference), class);
    if (!object)
        return NULL;
    if (class ? object->class != class : !object->class->describe) {
        if (*object->name)
            error_set(error, GANTRY_E_INVALID, "%s", object->name);
        else
            error_set(error, GANTRY_E_INVALID, "the handle");
        error_append(error, " stands for %s %s, and here it must be for %s %s",
                     object->class == &event_class ? "an" : "a", object->class->kind,
                     class == &event_class ? "an" : "a", class ? class->kind : "buffer or module");
        return NULL;
    }
    if (object->class == &buffer_class && !((Buffer *)object)->block) {
        error_set(error, GANTRY_E_DENIED, "%s is no longer shared with this domain",
                  buffer_label((Buffer *)object));
        return NULL;
    }
    return object;
}

Context *resolve_context(Request *request, Value device) {
    return domain_context(request->domain, field_unsigned(device, request->client->device),
                          request->error);
}

Stream *resolve_stream(Request *request, Value handle) {
    Client *client = request->client;
    if (handle)
        return resolve_object(request, handle, &stream_class);
    Context *context = client->own_stream ? NULL : resolve_context(request, NULL);
    if (context)
        client->own_stream = stream_new(client, context, 0, request->error);
    return client->own_stream;
}

bool resolve_descriptor(Request *request, int *descriptor) {
    if (request->fields.descriptors->via.u64 != 1)
        return refuse(request->error, INVALID, "descriptors must be 1, not %" PRIu64,
                      request->fields.descriptors->via.u64);
    *descriptor = request->client->descriptor;
    int ended = request->client->link.channel.ended;
    if (*descriptor < 0 && (ended == ENOMEM || ended == EMFILE))
        return refuse(request->error, OUT_OF_MEMORY, "the descriptor was lost: %s",
                      strerror(ended));
    return *descriptor >= 0 ||
           refuse(request->error, UNSUPPORTED,
                  "the descriptor did not arrive; a forwarded socket cannot carry one");
}

bool check_device(const Task *task, const Context *context, const char *what, Error *error) {
    return context == task->context ||
           refuse(error, INVALID,
                  "%s is on device %" PRIu32 ", and this work is for device %" PRIu32
                  "; make that the client's device, or its stream's",
                  what, context->device->index, task->context->device->index);
}

/* Views */

static bool find_buffer(Request *request, const Task *task, Value reference, Place *place) {
    Buffer *buffer = place->buffer = resolve_object(request, reference, &buffer_class);
    if (!buffer)
        return false;
    place->dtype = place->spec.dtype ?: buffer->layout.dtype;
    return check_device(task, buffer->context, buffer_label(buffer), request->error);
}

static bool find_variable(Request *request, const Task *task, const Fields *fields, Place *place) {
    const Module *module = resolve_object(request, fields->module, &module_class);
    if (!module || !check_device(task, module->context, "the module", request->error))
        return false;
    if (place->spec.has_stride && place->spec.stride != 1)
        return refuse(request->error, INVALID, "a view of a variable has stride 1, not %" PRId64,
                      place->spec.stride);
    place->dtype = place->spec.dtype ?: GANTRY_U8;
    place->instance = module->instance;
    place->variable =
        image_find_variable(module->instance->image, value_text(fields->variable), request->error);
    return place->variable;
}

bool place_find(Request *request, const Task *task, Value view, Place *place) {
    static const FieldRule form[] =
        FORM(TAKES(buffer, REFERENCE), TAKES(offset, SIGNED), TAKES(count, SIGNED),
             TAKES(stride, SIGNED), TAKES(dtype, DTYPE), TAKES(module, REFERENCE),
             TAKES(variable, TEXT));
    *place = (Place){0};
    if (view->type != MSGPACK_OBJECT_MAP)
        return find_buffer(request, task, view, place);

    Fields fields;
    if (!fields_decode(view, form, "a view", &fields, request->error))
        return false;
    place->spec = (ViewSpec){.dtype = field_dtype(fields.dtype),
                             .has_offset = fields.offset,
                             .has_count = fields.count,
                             .has_stride = fields.stride,
                             .offset = field_signed(fields.offset),
                             .count = field_signed(fields.count),
                             .stride = field_signed(fields.stride)};
    if (fields.buffer && !fields.module && !fields.variable)
        return find_buffer(request, task, fields.buffer, place);
    if (!fields.buffer && fields.module && fields.variable)
        return find_variable(request, task, &fields, place);
    return refuse(request->error, INVALID,
                  "a view needs a buffer, or else a module and a variable");
}

bool place_cut(Request *request, Task *task, const Place *place, Access access, View *view) {
    Buffer *buffer = place->buffer;
    if (!(access == ACCESS_WRITE ? view_resolve_destination : view_resolve)(
            buffer ? buffer->block->address : 0,
            buffer ? buffer->layout.size : place->variable->size, place->dtype, &place->spec, view,
            request->error)) {
        error_prefix(request->error, "%s: ", buffer ? buffer_label(buffer) : place->variable->name);
        return false;
    }
    if (!buffer)
        return true;

    if (access == ACCESS_WRITE && !buffer_check_writable(buffer, request->error))
        return false;
    Use use = {buffer->block, buffer, .argument = task->argument,
               .written = access != ACCESS_READ && !buffer->block->slab->read_only};
    bytes_append(&task->uses, &use, sizeof use);
    return true;
}

bool refuse_variable(Error *error) {
    return refuse(error, INVALID, "a module's variable can only be read or written");
}

bool resolve_view(Request *request, Task *task, Value value, Access access, View *view,
                  Buffer **buffer) {
    Place place;
    if (!field_check(value, TYPE_VIEW, "a view", request->error) ||
        !place_find(request, task, value, &place))
        return false;
    if (buffer)
        *buffer = place.buffer;
    return place.buffer ? place_cut(request, task, &place, access, view)
                        : refuse_variable(request->error);
}

bool check_destination(const View *view, const ReduceResult *only_column, uint64_t bytes,
                       Error *error) {
    bool is_plain = only_column && only_column->op && !only_column->has_indices;
    uint64_t room = view->count * dtype_size(view->dtype);
    if (is_plain && view->dtype != only_column->dtype && view->dtype != GANTRY_U8)
        return refuse(error, INVALID, "the result is %s, and the view to write it to is of %s",
                      dtype_name(only_column->dtype), dtype_name(view->dtype));
    if (view->stride != 1)
        return refuse(error, INVALID, "results are written at stride 1, not %" PRId64,
                      view->stride);
    return room >= bytes ||
           refuse(error, INVALID,
                  "the results take %" PRIu64 " bytes, and the view to write them to has %" PRIu64,
                  bytes, room);
}

/* Values */

bool resolve_op(Value name, gantry_op *op, Error *error) {
    if (!field_check(name, TYPE_TEXT, "an operator", error))
        return false;
    *op = op_from_name(value_text(name));
    return *op || refuse(error, INVALID, "there is no operator \"%.*s\"; there are%s",
                         TEXT_ARGS(value_text(name)), op_names);
}

bool check_data_size(const Request *request, uint64_t count, size_t element_size,
                     const char *way_out) {
    uint64_t limit = MIN(request->broker->config.max_data, INT32_MAX);
    return count <= limit / element_size ||
           refuse(request->error, LIMIT,
                  "%.0f bytes are over the max_data limit of %" PRIu64 " for one message; %s",
                  (double)count * (double)element_size, limit, way_out);
}
