/* The Wire of support.h: msgpack-c and a socket, and nothing of Gantry's. */
#include <ctype.h>
#include <errno.h>
#include <msgpack.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "tests/system/daemon/support.h"

struct Wire {
    int socket;
    msgpack_unpacker unpacker;
    json_t *received;
};

Wire *wire_open(const Daemon *daemon) {
    Wire *wire = calloc(1, sizeof *wire);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path, daemon->socket, sizeof daemon->socket);
    wire->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(wire->socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){60, 0},
               sizeof(struct timeval));
    assert_int_equal(connect(wire->socket, (struct sockaddr *)&address, sizeof address), 0);
    msgpack_unpacker_init(&wire->unpacker, 4096);
    return wire;
}

void wire_close(Wire *wire) {
    close(wire->socket);
    msgpack_unpacker_destroy(&wire->unpacker);
    json_decref(wire->received);
    free(wire);
}

int wire_socket(const Wire *wire) {
    return wire->socket;
}

static void pack_json(msgpack_packer *out, json_t *json) {
    const char *key;
    json_t *item;
    size_t index;
    if (json_is_object(json)) {
        msgpack_pack_map(out, json_object_size(json));
        json_object_foreach (json, key, item) {
            msgpack_pack_str_with_body(out, key, strlen(key));
            pack_json(out, item);
        }
    } else if (json_is_array(json)) {
        msgpack_pack_array(out, json_array_size(json));
        json_array_foreach (json, index, item)
            pack_json(out, item);
    } else if (json_is_string(json)) {
        msgpack_pack_str_with_body(out, json_string_value(json), json_string_length(json));
    } else if (json_is_integer(json)) {
        msgpack_pack_int64(out, json_integer_value(json));
    } else if (json_is_real(json)) {
        msgpack_pack_double(out, json_real_value(json));
    } else {
        (json_is_null(json)   ? msgpack_pack_nil
         : json_is_true(json) ? msgpack_pack_true
                              : msgpack_pack_false)(out);
    }
}

static json_t *to_json(const msgpack_object *value) {
    json_t *json;
    switch (value->type) {
    case MSGPACK_OBJECT_MAP:
        json = json_object();
        for (size_t i = 0; i < value->via.map.size; i++) {
            const msgpack_object_kv *entry = &value->via.map.ptr[i];
            json_object_setn_new(json, entry->key.via.str.ptr, entry->key.via.str.size,
                                 to_json(&entry->val));
        }
        return json;
    case MSGPACK_OBJECT_ARRAY:
        json = json_array();
        for (size_t i = 0; i < value->via.array.size; i++)
            json_array_append_new(json, to_json(&value->via.array.ptr[i]));
        return json;
    case MSGPACK_OBJECT_STR:
        /* Strict decoders drop a frame whose str is not UTF-8, and so does this one. */
        json = json_stringn(value->via.str.ptr ?: "", value->via.str.size);
        assert_non_null(json);
        return json;
    case MSGPACK_OBJECT_BIN:
        return json_stringn_nocheck(value->via.bin.ptr ?: "", value->via.bin.size);
    case MSGPACK_OBJECT_NIL:
        return json_null();
    case MSGPACK_OBJECT_BOOLEAN:
        return json_boolean(value->via.boolean);
    case MSGPACK_OBJECT_FLOAT64:
        return json_real(value->via.f64);
    default:
        return json_integer(value->via.i64);
    }
}

static void send_all(Wire *wire, int descriptor, const void *data, size_t size) {
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(int))];
    } control = {.header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &descriptor, sizeof descriptor);
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)data, size},
                             .msg_iovlen = 1,
                             .msg_control = descriptor < 0 ? NULL : &control,
                             .msg_controllen = descriptor < 0 ? 0 : sizeof control};
    /* A daemon that has hung up shows in what is received next. */
    sendmsg(wire->socket, &message, MSG_NOSIGNAL);
}

void wire_send_bytes(Wire *wire, const void *data, size_t size) {
    send_all(wire, -1, data, size);
}

void wire_send_with(Wire *wire, int descriptor, const char *message) {
    char *text = strdup(message);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *json = json_loads(text, JSON_ALLOW_NUL | JSON_DECODE_ANY, NULL);
    free(text);
    if (!json)
        fail_msg("not JSON: %s", message);
    msgpack_sbuffer frame = {0};
    pack_json(&(msgpack_packer){&frame, msgpack_sbuffer_write}, json);
    send_all(wire, descriptor, frame.data, frame.size);
    msgpack_sbuffer_destroy(&frame);
    json_decref(json);
}

void wire_send(Wire *wire, const char *format, ...) {
    char *message;
    va_list arguments;
    va_start(arguments, format);
    assert_true(vasprintf(&message, format, arguments) > 0);
    va_end(arguments);
    wire_send_with(wire, -1, message);
    free(message);
}

json_t *wire_receive(Wire *wire) {
    msgpack_unpacked frame = {0};
    json_decref(wire->received);
    wire->received = NULL;
    while (msgpack_unpacker_next(&wire->unpacker, &frame) != MSGPACK_UNPACK_SUCCESS) {
        msgpack_unpacker_reserve_buffer(&wire->unpacker, 4096);
        ssize_t length = read(wire->socket, msgpack_unpacker_buffer(&wire->unpacker),
                              msgpack_unpacker_buffer_capacity(&wire->unpacker));
        if (length < 0 && errno == EAGAIN)
            fail_msg("the daemon says nothing");
        if (length <= 0)
            return NULL;
        msgpack_unpacker_buffer_consumed(&wire->unpacker, (size_t)length);
    }
    wire->received = to_json(&frame.data);
    msgpack_unpacked_destroy(&frame);
    return wire->received;
}

json_t *json_at(json_t *json, const char *path) {
    char copy[128], *rest = copy;
    snprintf(copy, sizeof copy, "%s", path);
    for (const char *step; (step = strsep(&rest, "."));)
        json = isdigit(*step) ? json_array_get(json, strtoul(step, NULL, 10))
                              : json_object_get(json, step);
    return json;
}

json_t *wire_call(Wire *wire, const char *method, const char *format, ...) {
    char *fields;
    va_list arguments;
    va_start(arguments, format);
    assert_true(vasprintf(&fields, format, arguments) > 0);
    va_end(arguments);
    wire_send(wire, "[0, 77, '%s', [%s]]", method, fields);
    free(fields);
    json_t *reply = wire_receive(wire);
    if (integer_at(reply, "1") != 77 || !json_is_null(json_at(reply, "2")))
        fail_msg("%s failed: %s", method, text_at(reply, "2.message"));
    return json_at(reply, "3");
}

void wire_expect_error(Wire *wire, const char *code, const char *words) {
    json_t *message = wire_receive(wire);
    json_t *error = json_at(message, strcmp(text_at(message, "1"), "error") ? "2" : "2.0");
    if (strcmp(text_at(error, "code"), code) != 0 || !strstr(text_at(error, "message"), words))
        fail_msg("expected %s \"%s\", got %s \"%s\"", code, words, text_at(error, "code"),
                 text_at(error, "message"));
}

void wire_refused(Wire *wire, const char *method, const char *fields, const char *code,
                  const char *words) {
    wire_send(wire, "[0, 78, '%s', [%s]]", method, fields);
    wire_expect_error(wire, code, words);
}
