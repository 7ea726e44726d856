#include "tests/system/differential/devices.h"

#include <stdlib.h>
#include <string.h>

static void add(Devices *devices, const Daemon *daemon, const char *ptx) {
    Device *device = &devices->all[devices->count++];
    device->name = daemon->on_cpu ? "the CPU device" : "the GPU";
    device->connection = daemon_connect(daemon, NULL);
    assert_ok_on(device->connection,
                 gantry_load(device->connection, NULL, ptx, strlen(ptx), &device->module));
}

Devices devices_open(const char *ptx) {
    Devices devices = {0};
    add(&devices, served, ptx);
    if (!served->on_cpu) {
        setenv("GANTRY_TEST_DRIVER", "cpu", true);
        devices.second = daemon_start(NULL);
        add(&devices, devices.second, ptx);
    }
    return devices;
}

void devices_close(Devices *devices) {
    for (size_t i = 0; i < devices->count; i++)
        gantry_disconnect(devices->all[i].connection);
    assert_true(!devices->second || daemon_stop(devices->second));
}

static const gantry_buffer_options *bytes(gantry_buffer_options *options, size_t size) {
    *options = (gantry_buffer_options)GANTRY_INIT(gantry_buffer_options, .dtype = GANTRY_U8,
                                                  .shape = GANTRY_SHAPE(size));
    return options;
}

void device_run(const Device *device, gantry_launch_options launch, const void *in, size_t in_size,
                void *out, size_t out_size) {
    gantry_connection *client = device->connection;
    gantry_buffer_options options;
    gantry_handle input, output;
    assert_ok_on(client, gantry_put(client, bytes(&options, in_size), in, in_size, &input));
    assert_ok_on(client, gantry_alloc(client, bytes(&options, out_size), &output));

    gantry_view results = gantry_whole(gantry_by_handle(output));
    gantry_arg args[] = {gantry_pointer(gantry_whole(gantry_by_handle(input))),
                         gantry_pointer(results)};
    launch.size = sizeof launch;
    launch.module = gantry_by_handle(device->module);
    launch.args = args;
    launch.arg_count = LENGTH(args);
    assert_ok_on(client, gantry_launch(client, &launch, NULL));
    assert_ok_on(client, gantry_read(client, results, out, out_size, NULL));
    assert_ok_on(client, gantry_release(client, input));
    assert_ok_on(client, gantry_release(client, output));
}
