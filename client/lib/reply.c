#include "client/lib/reply.h"

#include <stdalign.h>

enum {
    /* A zone keeps its first chunk, so the usual replies are decoded without allocating. */
    ZONE_CHUNK = 16 << 10,
    KEPT_FRAME = 2 << 20,
    LONGEST_KEPT_BODY = 8 << 10,
};

bool reply_init(Reply *reply) {
    return msgpack_zone_init(&reply->zone, ZONE_CHUNK);
}

void reply_deinit(Reply *reply) {
    bytes_deinit(&reply->frame);
    bytes_deinit(&reply->body);
    if (reply->zone.chunk_list.head)
        msgpack_zone_destroy(&reply->zone);
}

void reply_swap(Reply *a, Reply *b) {
    Reply kept = *a;
    *a = *b;
    *b = kept;
}

static void *allocate(Reply *reply, size_t size) {
    char *room = msgpack_zone_malloc_no_align(&reply->zone, size + alignof(max_align_t));
    return room ? room + -(uintptr_t)room % alignof(max_align_t) : NULL;
}

/* Binary data lies anywhere in a frame. Without any, *copy stays NULL. */
static bool copy_aligned(Reply *reply, const gantry_node *data, const void **copy) {
    if (gantry_node_type(data) != GANTRY_STRING)
        return true;
    void *room = allocate(reply, gantry_node_length(data));
    if (room)
        *copy = memcpy(room, gantry_node_string(data), gantry_node_length(data));
    return room;
}

static const gantry_column *column_new(Reply *reply, const gantry_node *map) {
    gantry_column *column = allocate(reply, sizeof *column);
    if (!column)
        return NULL;
    const gantry_node *data = gantry_node_get(map, "data");
    *column = (gantry_column){
        .op = gantry_op_named(node_string(map, "op")),
        .dtype = gantry_dtype_named(node_string(map, "dtype")),
        .value = gantry_node_number(gantry_node_get(map, "value")),
        .index = gantry_node_number(gantry_node_get(map, "index")).i,
        .bytes = gantry_node_length(data),
        .offset = node_unsigned(map, "offset"),
        .indices_offset = node_unsigned(map, "indices_offset"),
    };
    if (column->value.type == GANTRY_INT && gantry_dtype_kind(column->dtype) == GANTRY_UNSIGNED)
        column->value.type = GANTRY_UINT;

    const void *indices = NULL;
    if (!copy_aligned(reply, data, &column->data) ||
        !copy_aligned(reply, gantry_node_get(map, "indices"), &indices))
        return NULL;
    column->indices = indices;
    return column;
}

static bool read_columns(Reply *reply, const gantry_node *array, gantry_result *result) {
    size_t count = gantry_node_length(array);
    const gantry_column **columns = allocate(reply, count * sizeof(void *));
    for (size_t i = 0; columns && i < count; i++)
        if (!(columns[i] = column_new(reply, gantry_node_at(array, i))))
            return false;
    result->columns = columns;
    result->column_count = count;
    return columns;
}

static bool read_result(Reply *reply, const gantry_node *map, gantry_result *result);

static bool read_steps(Reply *reply, const gantry_node *array, gantry_result *result) {
    size_t count = gantry_node_length(array);
    const gantry_result **steps = allocate(reply, count * sizeof(void *));
    for (size_t i = 0; steps && i < count; i++) {
        /* Most steps have nothing to say, and a replay of them should not allocate. */
        static const gantry_result silent;
        steps[i] = &silent;
        if (!gantry_node_length(gantry_node_at(array, i)))
            continue;
        gantry_result *step = allocate(reply, sizeof *step);
        if (!step || !read_result(reply, gantry_node_at(array, i), step))
            return false;
        steps[i] = step;
    }
    result->steps = steps;
    result->step_count = count;
    return steps;
}

static bool read_result(Reply *reply, const gantry_node *map, gantry_result *result) {
    *result = (gantry_result){.reply = map};
    if (!gantry_node_length(map))
        return true;
    result->time_ns = node_unsigned(map, "time_ns");

    const gantry_node *shape = gantry_node_get(map, "shape");
    result->shape.rank = MIN(gantry_node_length(shape), LENGTH(result->shape.extents));
    for (size_t i = 0; i < result->shape.rank; i++)
        result->shape.extents[i] = gantry_node_number(gantry_node_at(shape, i)).u;

    const gantry_node *columns = gantry_node_get(map, "results");
    const gantry_node *steps = gantry_node_get(map, "steps");
    return (!columns || read_columns(reply, columns, result)) &&
           (!steps || read_steps(reply, steps, result));
}

static void read_error(const gantry_node *map, Error *error) {
    const char *code = node_string(map, "code"), *ran = node_string(map, "ran");
    error_set(error, code_from_name(code, strlen(code)), "%s", node_string(map, "message"));
    error->ran = strcmp(ran, ran_name(GANTRY_RAN_NO)) == 0    ? GANTRY_RAN_NO
                 : strcmp(ran, ran_name(GANTRY_RAN_YES)) == 0 ? GANTRY_RAN_YES
                                                              : GANTRY_RAN_MAYBE;
}

static bool decode(Reply *reply, Bytes *frame, gantry_result *result, const gantry_node **details,
                   Error *error) {
    Bytes spent = reply->frame;
    reply->frame = *frame;
    bytes_truncate(&spent, 0);
    bytes_trim(&spent, KEPT_FRAME);
    *frame = spent;
    *result = (gantry_result){0};

    Message message;
    if (!frame_decode(bytes_data(&reply->frame), bytes_length(&reply->frame), &reply->zone,
                      &message, error))
        return false;
    if ((*details = node_adopt(message.error))) {
        read_error(*details, error);
        return false;
    }
    if (read_result(reply, node_adopt(message.result), result))
        return true;
    *result = (gantry_result){0};
    error_set(error, GANTRY_E_OUT_OF_MEMORY, "out of host memory for the results");
    error->ran = GANTRY_RAN_YES;
    return false;
}

bool reply_decode(Reply *reply, Bytes *frame, gantry_result *result, const gantry_node **details,
                  Error *error) {
    Text body = frame_after_id(bytes_text(frame), MESSAGE_REPLY, &(uint32_t){0});
    Text last = bytes_text(&reply->body);
    if (body.length && last.data && text_equals(body, last)) {
        bytes_truncate(frame, 0);
        *result = reply->result;
        *details = NULL;
        return true;
    }
    bytes_truncate(&reply->body, 0);
    if (body.length <= LONGEST_KEPT_BODY && bytes_reserve(&reply->body, body.length))
        bytes_append(&reply->body, body.data, body.length);
    bool is_decoded = decode(reply, frame, result, details, error);
    if (!is_decoded)
        bytes_truncate(&reply->body, 0);
    reply->result = *result;
    return is_decoded;
}
