#include "tests/system/model/support.h"

static gantry_handle module;

void use(const char *built_module) {
    module = load_built(gpu, built_module);
}

void use_image(const void *image, size_t size) {
    assert_ok(gantry_load(gpu, NULL, image, size, &module));
}

gantry_code launch_with(uint32_t flags, gantry_launch_options *options) {
    /* A broken barrier must not hold a GPU for long. */
    uint64_t timeout_ns = served->on_cpu ? 0 : 10000000000;
    options->module = gantry_by_handle(module);
    return gantry_launch(gpu, options,
                         GANTRY_OPTIONS(gantry_work, .flags = flags, .timeout_ns = timeout_ns));
}

int64_t replied(const char *path) {
    return number_at(gantry_last_result(gpu)->reply, path);
}

const gantry_column *column(size_t index) {
    const gantry_result *result = gantry_last_result(gpu);
    assert_true(index < result->column_count);
    return result->columns[index];
}

int64_t device_fact(const char *path) {
    const gantry_node *devices;
    assert_ok(gantry_devices(gpu, &devices));
    return number_at(node_at(devices, "devices.0"), path);
}

const void *take(gantry_view buffer, size_t size) {
    static void *data;
    free(data);
    data = malloc(size + 1);
    assert_ok(gantry_read(gpu, buffer, data, size, NULL));
    assert_ok(gantry_release(gpu, buffer.object.handle));
    return data;
}
