/*
 * Mutates frames as trees. A run of the broker is slow, and most changes to bytes would spend it on
 * the frame decoder's first refusal; a share of the mutations is still left to those.
 */
#include <math.h>

#include "protocol/frame.h"
#include "tests/fuzz/fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t max_size, unsigned seed);

enum {
    MAX_FRAMES = 64,
    MAX_ITEMS = 1024,
    TEXT_GROWTH = 32,
};

typedef msgpack_object Node;

static msgpack_zone zone;

static size_t below(size_t count) {
    return (size_t)random() * count / (RAND_MAX + (size_t)1);
}

#define ONE_OF(Type, ...) ((const Type[]){__VA_ARGS__})[below(LENGTH(((Type[]){__VA_ARGS__})))]

/* The frames that are whole, as one array. */
static Node parse(const uint8_t *data, size_t size) {
    Node *frames = msgpack_zone_malloc(&zone, MAX_FRAMES * sizeof *frames);
    Framer *framer = framer_new(size, MAX_ITEMS);
    Bytes rest = {(char *)data, .end = size, .capacity = size};
    uint32_t count = 0;
    for (size_t length;
         count < MAX_FRAMES && framer_measure(framer, &rest, &length, &(Error){0}) == FRAME_WHOLE &&
         msgpack_unpack(bytes_data(&rest), length, NULL, &zone, &frames[count]) > 0;
         count++)
        rest.start += length;
    framer_free(framer);
    return (Node){MSGPACK_OBJECT_ARRAY, .via.array = {count, frames}};
}

/* 0 if it does not fit. `out` may be where the frames' text lies. */
static size_t serialize(const Node *frames, uint8_t *out, size_t max_size) {
    msgpack_sbuffer buffer = {0};
    msgpack_packer packer = {&buffer, msgpack_sbuffer_write};
    for (size_t i = 0; i < frames->via.array.size; i++)
        msgpack_pack_object(&packer, frames->via.array.ptr[i]);
    size_t size = buffer.size <= max_size ? buffer.size : 0;
    if (size)
        memcpy(out, buffer.data, size);
    msgpack_sbuffer_destroy(&buffer);
    return size;
}

/* Walking */

static size_t child_count(const Node *node) {
    return node->type == MSGPACK_OBJECT_ARRAY ? node->via.array.size
           : node->type == MSGPACK_OBJECT_MAP ? node->via.map.size
                                              : 0;
}

static Node *child(const Node *node, size_t index) {
    return node->type == MSGPACK_OBJECT_MAP ? &node->via.map.ptr[index].val
                                            : &node->via.array.ptr[index];
}

typedef struct {
    Node *node;
    size_t seen;
} Draw;

/* Only maps and what is in them: a frame's envelope has few forms that are not refused. */
static void draw_from(Node *node, bool in_map, bool wants_map, Draw *draw) {
    bool is_map = node->type == MSGPACK_OBJECT_MAP;
    if ((wants_map ? is_map : in_map) && below(++draw->seen) == 0)
        draw->node = node;
    for (size_t i = 0; i < child_count(node); i++)
        draw_from(child(node, i), in_map || is_map, wants_map, draw);
}

static Node *any_node(Node *frames, bool wants_map) {
    Draw draw = {0};
    draw_from(frames, false, wants_map, &draw);
    return draw.node;
}

/* Changing */

static void *with_item(const void *items, uint32_t *count, size_t at, const void *item,
                       size_t size) {
    char *grown = msgpack_zone_malloc(&zone, ++*count * size);
    for (size_t i = 0; i < *count; i++)
        memcpy(grown + i * size, i == at ? item : (const char *)items + (i - (i > at)) * size,
               size);
    return grown;
}

static void insert_item(Node *array, const Node *item) {
    msgpack_object_array *items = &array->via.array;
    items->ptr = with_item(items->ptr, &items->size, below(items->size + 1), item, sizeof *item);
}

static void set_entry(Node *map, const msgpack_object_kv *entry) {
    msgpack_object_map *entries = &map->via.map;
    for (size_t i = 0; i < entries->size; i++)
        if (msgpack_object_equal(entries->ptr[i].key, entry->key)) {
            entries->ptr[i] = *entry;
            return;
        }
    entries->ptr = with_item(entries->ptr, &entries->size, 0, entry, sizeof *entry);
}

static void drop_or_repeat_child(Node *node) {
    size_t at = below(child_count(node));
    if (node->type == MSGPACK_OBJECT_MAP)
        node->via.map.ptr[at] = node->via.map.ptr[--node->via.map.size];
    else if (below(2))
        memmove(child(node, at), child(node, at + 1), (--node->via.array.size - at) * sizeof *node);
    else
        insert_item(node, child(node, at));
}

static Node integer_near(uint64_t old) {
    uint64_t power = UINT64_C(1) << ONE_OF(size_t, below(12), below(64), 31, 32, 63);
    uint64_t value = ONE_OF(uint64_t, below(10), old + 1, old - 1, -old, power, power - 1, -power);
    bool negative = (int64_t)value < 0 && below(3);
    return (Node){negative ? MSGPACK_OBJECT_NEGATIVE_INTEGER : MSGPACK_OBJECT_POSITIVE_INTEGER,
                  .via.u64 = value};
}

static void mutate_text(msgpack_object_str *text) {
    uint8_t *copy = msgpack_zone_malloc(&zone, text->size + TEXT_GROWTH);
    memcpy(copy, text->ptr, text->size);
    text->size = LLVMFuzzerMutate(copy, text->size, text->size + TEXT_GROWTH);
    text->ptr = (char *)copy;
}

static void mutate_node(Node *node) {
    if (below(8) == 0)
        *node = ONE_OF(
            Node, {.type = MSGPACK_OBJECT_NIL}, {MSGPACK_OBJECT_BOOLEAN, .via.boolean = true},
            {.type = MSGPACK_OBJECT_ARRAY}, {.type = MSGPACK_OBJECT_MAP}, integer_near(0),
            {MSGPACK_OBJECT_STR, .via.str = {0, ""}},
            {MSGPACK_OBJECT_FLOAT64, .via.f64 = ONE_OF(double, 0.5, -1e300, 0x1p63, NAN)});
    else if (child_count(node))
        drop_or_repeat_child(node);
    else if (value_is_text(node))
        mutate_text(&node->via.str);
    else if (node->type == MSGPACK_OBJECT_BOOLEAN)
        node->via.boolean = !node->via.boolean;
    else
        *node = integer_near(node->via.u64);
}

static void toggle_notification(Node *frame) {
    msgpack_object_array *items = &frame->via.array;
    Node kind = {MSGPACK_OBJECT_POSITIVE_INTEGER, .via.u64 = MESSAGE_REQUEST};
    if (items->size == 4) {
        *items = (msgpack_object_array){3, items->ptr + 1};
        kind.via.u64 = MESSAGE_NOTIFICATION;
        items->ptr[0] = kind;
    } else {
        items->ptr = with_item(items->ptr, &items->size, 0, &kind, sizeof kind);
    }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    srandom(seed);
    msgpack_zone_init(&zone, MSGPACK_ZONE_CHUNK_SIZE);
    Node frames = parse(data, size), *node = any_node(&frames, below(8) == 0);
    size_t kind = below(10), mutated = 0;
    if (node && kind > 0) {
        if (kind == 1)
            drop_or_repeat_child(&frames);
        else if (kind == 2)
            toggle_notification(child(&frames, below(child_count(&frames))));
        else
            mutate_node(node);
        mutated = serialize(&frames, data, max_size);
    }
    msgpack_zone_destroy(&zone);
    return mutated ?: LLVMFuzzerMutate(data, size, max_size);
}

static bool share_a_key(const Node *map, const Node *other) {
    for (size_t i = 0; i < child_count(map); i++)
        for (size_t j = 0; j < child_count(other); j++)
            if (msgpack_object_equal(map->via.map.ptr[i].key, other->via.map.ptr[j].key))
                return true;
    return false;
}

/* A field moves to a map that is like its own, since any other would refuse it. Or a frame does. */
static void graft(Node *frames, Node *donors) {
    Node *map = any_node(frames, true), *donor = any_node(donors, true);
    if (!map || !donor || !child_count(donor))
        return;
    const msgpack_object_kv *entry = &donor->via.map.ptr[below(child_count(donor))];
    if (share_a_key(map, donor))
        set_entry(map, entry);
    else if (below(3) == 0 && child_count(map))
        *child(map, below(child_count(map))) = entry->val;
    else
        insert_item(frames, child(donors, below(child_count(donors))));
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t max_size, unsigned seed) {
    srandom(seed);
    msgpack_zone_init(&zone, MSGPACK_ZONE_CHUNK_SIZE);
    Node frames = parse(data, size), donors = parse(other, other_size);
    graft(&frames, &donors);
    size_t crossed = serialize(&frames, out, max_size);
    msgpack_zone_destroy(&zone);
    return crossed;
}
