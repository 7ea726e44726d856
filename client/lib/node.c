#include "client/lib/node.h"

static const msgpack_object *value_of(const gantry_node *node) {
    return (const msgpack_object *)node;
}

static const gantry_node *node_of(const msgpack_object *value) {
    return (const gantry_node *)value;
}

const gantry_node *node_adopt(const msgpack_object *value) {
    if (value_is_text(value) && value->via.str.size) {
        ((char *)value->via.str.ptr)[value->via.str.size] = '\0';
    } else if (value->type == MSGPACK_OBJECT_ARRAY) {
        for (uint32_t i = 0; i < value->via.array.size; i++)
            node_adopt(&value->via.array.ptr[i]);
    } else if (value->type == MSGPACK_OBJECT_MAP) {
        for (uint32_t i = 0; i < value->via.map.size; i++) {
            node_adopt(&value->via.map.ptr[i].key);
            node_adopt(&value->via.map.ptr[i].val);
        }
    }
    return value->type == MSGPACK_OBJECT_NIL ? NULL : node_of(value);
}

uint64_t node_unsigned(const gantry_node *map, const char *key) {
    const msgpack_object *value = value_find(value_of(map), key);
    return value && value_is_unsigned(value) ? value->via.u64 : 0;
}

const char *node_string(const gantry_node *map, const char *key) {
    return gantry_node_string(gantry_node_get(map, key));
}

gantry_type gantry_node_type(const gantry_node *node) {
    switch (node ? value_of(node)->type : MSGPACK_OBJECT_NIL) {
    case MSGPACK_OBJECT_BOOLEAN:
        return GANTRY_BOOL;
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        return value_of(node)->via.u64 > INT64_MAX ? GANTRY_UINT : GANTRY_INT;
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        return GANTRY_INT;
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        return GANTRY_FLOAT;
    case MSGPACK_OBJECT_STR:
    case MSGPACK_OBJECT_BIN:
        return GANTRY_STRING;
    case MSGPACK_OBJECT_ARRAY:
        return GANTRY_ARRAY;
    case MSGPACK_OBJECT_MAP:
        return GANTRY_MAP;
    default:
        return GANTRY_NIL;
    }
}

size_t gantry_node_length(const gantry_node *node) {
    switch (gantry_node_type(node)) {
    case GANTRY_STRING:
        return value_of(node)->via.str.size;
    case GANTRY_ARRAY:
        return value_of(node)->via.array.size;
    case GANTRY_MAP:
        return value_of(node)->via.map.size;
    default:
        return 0;
    }
}

const gantry_node *gantry_node_at(const gantry_node *node, size_t index) {
    gantry_type type = gantry_node_type(node);
    if (type == GANTRY_STRING || index >= gantry_node_length(node))
        return NULL;
    return node_of(type == GANTRY_MAP ? &value_of(node)->via.map.ptr[index].val
                                      : &value_of(node)->via.array.ptr[index]);
}

const char *gantry_node_key(const gantry_node *map, size_t index) {
    if (gantry_node_type(map) != GANTRY_MAP || index >= gantry_node_length(map))
        return "";
    return gantry_node_string(node_of(&value_of(map)->via.map.ptr[index].key));
}

const gantry_node *gantry_node_get(const gantry_node *map, const char *key) {
    return node_of(value_find(value_of(map), key));
}

gantry_number gantry_node_number(const gantry_node *node) {
    switch (gantry_node_type(node)) {
    case GANTRY_BOOL:
        return gantry_int(value_of(node)->via.boolean);
    case GANTRY_INT:
        return gantry_int(value_of(node)->via.i64);
    case GANTRY_UINT:
        return gantry_uint(value_of(node)->via.u64);
    case GANTRY_FLOAT:
        return gantry_float(value_of(node)->via.f64);
    default:
        return (gantry_number){0};
    }
}

const char *gantry_node_string(const gantry_node *node) {
    bool has_text = gantry_node_type(node) == GANTRY_STRING && gantry_node_length(node);
    return has_text ? value_of(node)->via.str.ptr : "";
}
