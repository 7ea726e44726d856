/* A user's program. It runs the saxpy.ptx on its stdin, and says what its connection could do. */
#include <gantry.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    /* More than libgantry moves before it tries a bounce buffer, which takes a descriptor. */
    COUNT = 1500000
};

static gantry_connection *gpu;

static void must(gantry_code code) {
    if (code) {
        fprintf(stderr, "consumer: %s\n", gantry_last_error(gpu)->message);
        exit(EXIT_FAILURE);
    }
}

static gantry_view put_ones(void) {
    static float ones[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        ones[i] = 1;
    gantry_buffer_options options =
        GANTRY_INIT(gantry_buffer_options, .dtype = GANTRY_F32, .shape = GANTRY_SHAPE(COUNT));
    gantry_handle buffer;
    must(gantry_put(gpu, &options, ones, sizeof ones, &buffer));
    return gantry_whole(gantry_by_handle(buffer));
}

static void saxpy(gantry_view x, gantry_view y) {
    static char image[1 << 16];
    gantry_handle module;
    must(gantry_load(gpu, NULL, image, fread(image, 1, sizeof image, stdin), &module));
    gantry_arg args[] = {gantry_scalar(GANTRY_I32, gantry_int(COUNT)),
                         gantry_scalar(GANTRY_F32, gantry_float(2)), gantry_pointer(x),
                         gantry_pointer(y)};
    gantry_launch_options options = GANTRY_INIT(
        gantry_launch_options, .module = gantry_by_handle(module), .kernel = "saxpy",
        .grid = GANTRY_SHAPE(16), .block = GANTRY_SHAPE(256), .args = args, .arg_count = 4);
    must(gantry_launch(gpu, &options, NULL));
}

static void try_descriptors(void) {
    gantry_buffer_options options = GANTRY_INIT(gantry_buffer_options, .dtype = GANTRY_U8);
    gantry_handle buffer;
    void *data;
    gantry_code code = gantry_alloc_host(gpu, &options, &data, &buffer);
    printf("host buffer: %s\n", code ? gantry_code_name(code) : "ok");

    options.flags = GANTRY_SHAREABLE;
    must(gantry_alloc(gpu, &options, &buffer));
    int descriptor;
    code = gantry_export(gpu, gantry_by_handle(buffer), &descriptor);
    printf("export: %s\n", code ? gantry_code_name(code) : "ok");
}

int main(void) {
    must(gantry_connect(NULL, &gpu));
    printf("frames: %s\n", gantry_connection_info(gpu)->ring ? "ring" : "socket");

    gantry_view x = put_ones(), y = put_ones();
    saxpy(x, y);
    must(gantry_reduce(gpu, GANTRY_OPTIONS(gantry_reduce_options, .ops = {GANTRY_SUM}, .from = y),
                       NULL));
    printf("sum: %.0f\n", gantry_last_result(gpu)->columns[0]->value.f);

    try_descriptors();
    must(gantry_sync(gpu, NULL));
    gantry_disconnect(gpu);
    return EXIT_SUCCESS;
}
