/* fuzz-encode FILE: turns a JSON array of [method, fields] into those requests, in place. */
#include <jansson.h>

#include "protocol/pack.h"

static void pack_json(Bytes *out, json_t *value);

static void pack_fields(Container map, json_t *fields) {
    for (void *at = json_object_iter(fields); at; at = json_object_iter_next(fields, at))
        pack_json(pack_key(&map, json_object_iter_key(at)), json_object_iter_value(at));
}

static void pack_json(Bytes *out, json_t *value) {
    if (json_is_object(value)) {
        pack_fields(pack_map(out), value);
    } else if (json_is_array(value)) {
        Container array = pack_array(out);
        for (size_t i = 0; i < json_array_size(value); i++)
            pack_json(pack_item(&array), json_array_get(value, i));
    } else if (json_is_string(value)) {
        pack_string(out, json_string_value(value));
    } else if (json_is_integer(value)) {
        pack_signed(out, json_integer_value(value));
    } else if (json_is_real(value)) {
        pack_double(out, json_real_value(value));
    } else if (json_is_boolean(value)) {
        pack_bool(out, json_is_true(value));
    } else {
        pack_nil(out);
    }
}

int main(int argc, char **argv) {
    json_error_t error = {.text = "expected one file"};
    json_auto_t *requests = argc == 2 ? json_load_file(argv[1], 0, &error) : NULL;
    if (!requests) {
        fprintf(stderr, "fuzz-encode: %s:%d: %s\n", error.source, error.column, error.text);
        return EXIT_FAILURE;
    }
    CLEANUP(bytes_deinit) Bytes out = {0};
    for (size_t id = 0; id < json_array_size(requests); id++) {
        json_t *request = json_array_get(requests, id);
        const char *method = json_string_value(json_array_get(request, 0));
        /* "~fill" is a notification. */
        pack_fields(*method == '~' ? pack_notification(&out, method + 1)
                                   : pack_request(&out, id, method),
                    json_array_get(request, 1));
    }
    FILE *file = fopen(argv[1], "we");
    return file && fwrite(bytes_data(&out), bytes_length(&out), 1, file) && fclose(file) == 0
               ? EXIT_SUCCESS
               : EXIT_FAILURE;
}
