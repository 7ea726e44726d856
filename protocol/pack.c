#include "protocol/pack.h"

#include "protocol/dtype.h"
#include "protocol/frame.h"
#include "protocol/text.h"

static int append(void *out, const char *data, size_t size) {
    bytes_append(out, data, size);
    return 0;
}

#define PACKER(out) (&(msgpack_packer){out, append})

/* msgpack-c wants counts up front. These begin at zero in a wide form, and are raised in place. */
static Container open_container(Bytes *out, const char *header, size_t size) {
    bytes_append(out, header, size);
    return (Container){out, bytes_length(out) - 1};
}

Container pack_map(Bytes *out) {
    return open_container(out, "\xde\0\0", 3);
}

Container pack_array(Bytes *out) {
    return open_container(out, "\xdd\0\0\0\0", 5);
}

Bytes *pack_item(Container *array) {
    if (!array->out->failed) {
        unsigned char *digit = (unsigned char *)bytes_data(array->out) + array->count_end;
        while (++*digit == 0)
            digit--;
    }
    return array->out;
}

Bytes *pack_key(Container *map, const char *key) {
    msgpack_pack_str_with_body(PACKER(pack_item(map)), key, strlen(key));
    return map->out;
}

void pack_empty_map(Bytes *out) {
    msgpack_pack_map(PACKER(out), 0);
}

void pack_nil(Bytes *out) {
    msgpack_pack_nil(PACKER(out));
}

void pack_bool(Bytes *out, bool value) {
    (value ? msgpack_pack_true : msgpack_pack_false)(PACKER(out));
}

void pack_unsigned(Bytes *out, uint64_t value) {
    msgpack_pack_uint64(PACKER(out), value);
}

void pack_signed(Bytes *out, int64_t value) {
    msgpack_pack_int64(PACKER(out), value);
}

void pack_double(Bytes *out, double value) {
    msgpack_pack_double(PACKER(out), value);
}

void pack_binary(Bytes *out, const void *data, size_t size) {
    msgpack_pack_bin_with_body(PACKER(out), data, size);
}

void pack_text(Bytes *out, Text text) {
    msgpack_pack_str_with_body(PACKER(out), text.data, text.length);
    if (!out->failed)
        text_make_utf8(bytes_data(out) + bytes_length(out) - text.length, text.length);
}

void pack_string(Bytes *out, const char *string) {
    pack_text(out, text_of(string));
}

void pack_element(Bytes *out, gantry_dtype dtype, uint64_t bits) {
    if (dtype_kind(dtype) == GANTRY_FLOATING)
        pack_double(out, bits_to_double(dtype, bits));
    else if (dtype_kind(dtype) == GANTRY_SIGNED)
        pack_signed(out, bits_to_signed(dtype, bits));
    else
        pack_unsigned(out, bits);
}

static void pack_header(Bytes *out, MessageKind kind, uint32_t id) {
    msgpack_pack_array(PACKER(out), kind == MESSAGE_NOTIFICATION ? 3 : 4);
    pack_unsigned(out, kind);
    if (kind != MESSAGE_NOTIFICATION)
        pack_unsigned(out, id);
}

static Container pack_call(Bytes *out, const char *method) {
    pack_string(out, method);
    msgpack_pack_array(PACKER(out), 1);
    return pack_map(out);
}

Container pack_request(Bytes *out, uint32_t id, const char *method) {
    pack_header(out, MESSAGE_REQUEST, id);
    return pack_call(out, method);
}

Container pack_notification(Bytes *out, const char *method) {
    pack_header(out, MESSAGE_NOTIFICATION, 0);
    return pack_call(out, method);
}

Container pack_reply(Bytes *out, uint32_t id) {
    pack_header(out, MESSAGE_REPLY, id);
    pack_nil(out);
    return pack_map(out);
}

Container pack_error_reply(Bytes *out, uint32_t id) {
    pack_header(out, MESSAGE_REPLY, id);
    return pack_map(out);
}
