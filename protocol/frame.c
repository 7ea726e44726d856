#include "protocol/frame.h"

#include <assert.h>
#include <msgpack/unpack_define.h>

/* msgpack-c's parser, instantiated with callbacks that build nothing and only count items. */

typedef struct {
    size_t items_left;
} Budget;

enum {
    TOO_MANY_ITEMS = -100
};

static int spend(Budget *budget, size_t items) {
    if (items > budget->items_left)
        return TOO_MANY_ITEMS;
    budget->items_left -= items;
    return 0;
}

#define PASS_OVER(object) (*(object) = 0)
#define measure_root(budget) ((void)(budget), 0)
#define measure_nil(budget, object) PASS_OVER(object)
#define measure_true measure_nil
#define measure_false measure_nil
#define measure_uint8(budget, value, object) ((void)(value), PASS_OVER(object))
#define measure_uint16 measure_uint8
#define measure_uint32 measure_uint8
#define measure_uint64 measure_uint8
#define measure_int8 measure_uint8
#define measure_int16 measure_uint8
#define measure_int32 measure_uint8
#define measure_int64 measure_uint8
#define measure_float measure_uint8
#define measure_double measure_uint8
#define measure_str(budget, base, data, length, object) PASS_OVER(object)
#define measure_bin measure_str
#define measure_ext measure_str
#define measure_array(budget, count, object) (PASS_OVER(object), spend(budget, count))
#define measure_map(budget, count, object) (PASS_OVER(object), spend(budget, 2 * (size_t)(count)))
#define measure_array_item(budget, array, item) 0
#define measure_map_item(budget, map, key, item) 0

#define msgpack_unpack_struct(name) struct measure##name
#define msgpack_unpack_func(result, name) __attribute__((unused)) static result measurer##name
#define msgpack_unpack_callback(name) measure##name
#define msgpack_unpack_object int
#define msgpack_unpack_user Budget
#include <msgpack/unpack_template.h>

struct Framer {
    size_t max_bytes, max_items;
    size_t measured;
    size_t last_items;
    struct measure_context parser;
};

static void restart(Framer *framer) {
    framer->measured = 0;
    framer->parser.user.items_left = framer->max_items;
    measurer_init(&framer->parser);
}

Framer *framer_new(size_t max_bytes, size_t max_items) {
    Framer *framer = malloc(sizeof *framer);
    if (framer) {
        framer->max_bytes = max_bytes;
        framer->max_items = max_items;
        restart(framer);
    }
    return framer;
}

void framer_free(Framer *framer) {
    free(framer);
}

size_t framer_announced(const Framer *framer) {
    bool inside_value = framer->parser.cs != MSGPACK_CS_HEADER;
    return framer->measured + (inside_value ? framer->parser.trail : 0);
}

size_t framer_items(const Framer *framer) {
    return framer->last_items;
}

FrameStatus framer_measure(Framer *framer, const Bytes *input, size_t *length, Error *error) {
    if (framer->measured == bytes_length(input))
        return FRAME_PARTIAL;

    /* Text meant for another kind of server is told apart by its first byte. */
    unsigned char first = (unsigned char)*bytes_data(input);
    bool is_array = (first & 0xf0) == 0x90 || first == 0xdc || first == 0xdd;
    int status = is_array ? measurer_execute(&framer->parser, bytes_data(input),
                                             bytes_length(input), &framer->measured)
                          : MSGPACK_UNPACK_PARSE_ERROR;
    size_t announced = status == 0 ? framer_announced(framer) : framer->measured;

    if (status == TOO_MANY_ITEMS)
        error_set(error, GANTRY_E_LIMIT, "a frame has more than %zu items, the max_items limit",
                  framer->max_items);
    else if (status == MSGPACK_UNPACK_NOMEM_ERROR)
        error_set(error, GANTRY_E_LIMIT, "a frame nests more than %d deep",
                  MSGPACK_EMBED_STACK_SIZE);
    else if (status < 0)
        error_set(error, GANTRY_E_PROTOCOL, "not msgpack-rpc: byte %zu of a frame is 0x%02x",
                  framer->measured, (unsigned char)bytes_data(input)[framer->measured]);
    else if (announced > framer->max_bytes)
        error_set(error, GANTRY_E_LIMIT,
                  "a frame has at least %zu bytes, over the max_frame limit of %zu", announced,
                  framer->max_bytes);
    else if (status == 0)
        return FRAME_PARTIAL;
    else {
        *length = framer->measured;
        framer->last_items = framer->max_items - framer->parser.user.items_left;
        restart(framer);
        return FRAME_WHOLE;
    }
    return FRAME_BAD;
}

static bool is_id(const msgpack_object *value) {
    return value_is_unsigned(value) && value->via.u64 <= UINT32_MAX;
}

bool frame_decode(const char *frame, size_t length, msgpack_zone *zone, Message *message,
                  Error *error) {
    msgpack_zone_clear(zone);
    msgpack_object root;
    msgpack_unpack_return status = msgpack_unpack(frame, length, NULL, zone, &root);
    if (status == MSGPACK_UNPACK_NOMEM_ERROR)
        return refuse_no_memory(error);

    bool is_array = status == MSGPACK_UNPACK_SUCCESS && root.type == MSGPACK_OBJECT_ARRAY;
    size_t size = is_array ? root.via.array.size : 0;
    const msgpack_object *item = size ? root.via.array.ptr : NULL;
    uint64_t kind = size && value_is_unsigned(item) ? item->via.u64 : UINT64_MAX;

    if (kind == MESSAGE_REQUEST && size == 4 && is_id(&item[1]) && value_is_text(&item[2]))
        *message = (Message){.kind = MESSAGE_REQUEST,
                             .id = (uint32_t)item[1].via.u64,
                             .method = value_text(&item[2]),
                             .params = &item[3]};
    else if (kind == MESSAGE_REPLY && size == 4 && is_id(&item[1]))
        *message = (Message){.kind = MESSAGE_REPLY,
                             .id = (uint32_t)item[1].via.u64,
                             .error = &item[2],
                             .result = &item[3]};
    else if (kind == MESSAGE_NOTIFICATION && size == 3 && value_is_text(&item[1]))
        *message = (Message){
            .kind = MESSAGE_NOTIFICATION, .method = value_text(&item[1]), .params = &item[2]};
    else
        return refuse(error, PROTOCOL,
                      "not msgpack-rpc: a request is [0, id, method, [fields]], with an id below "
                      "2^32, and a notification is [2, method, [fields]]");
    return true;
}

Text frame_after_id(Text frame, MessageKind kind, uint32_t *id) {
    const unsigned char *byte = (const void *)frame.data;
    if (frame.length < 3 || byte[0] != 0x94 || byte[1] != kind)
        return (Text){0};
    size_t size = byte[2] >= 0xcc && byte[2] <= 0xce ? 1U << (byte[2] - 0xcc) : 0;
    if (size ? frame.length < 3 + size : byte[2] >= 0x80)
        return (Text){0};
    *id = size ? 0 : byte[2];
    for (size_t i = 0; i < size; i++)
        *id = *id << 8 | byte[3 + i];
    return (Text){frame.data + 3 + size, frame.length - 3 - size};
}

const msgpack_object *value_find(const msgpack_object *map, const char *key) {
    if (!map || map->type != MSGPACK_OBJECT_MAP)
        return NULL;
    Text wanted = text_of(key);
    for (uint32_t i = 0; i < map->via.map.size; i++) {
        const msgpack_object_kv *entry = &map->via.map.ptr[i];
        if (value_is_text(&entry->key) && text_equals(value_text(&entry->key), wanted))
            return entry->val.type == MSGPACK_OBJECT_NIL ? NULL : &entry->val;
    }
    return NULL;
}
