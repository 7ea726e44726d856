/* Large and strided transfers, by every route: a bounce buffer, the ring, and a forwarded socket.
 */
#include <stdlib.h>

#include "tests/system/client/support.h"

enum {
    /* Of i32: more than two pieces of either kind, and not a whole number of them. */
    LARGE = (5 << 20) / 4 + 37,
    BYTES = LARGE * sizeof(int32_t),
};

static int32_t sent[LARGE], got[LARGE];

static gantry_code put_sent(const char *name, uint32_t flags, gantry_handle *handle) {
    return gantry_put(gpu,
                      GANTRY_OPTIONS(gantry_buffer_options, .flags = flags, .name = name,
                                     .dtype = GANTRY_I32, .shape = GANTRY_SHAPE(LARGE)),
                      sent, BYTES, handle);
}

static void assert_holds_sent(gantry_view view) {
    memset(got, 0, BYTES);
    assert_ok(gantry_read(gpu, view, got, BYTES, NULL));
    assert_int_equal(memcmp(got, sent, BYTES), 0);
}

static void move_whole_and_strided(void) {
    assert_ok(put_sent("x", 0, NULL));
    assert_string_equal(string_at(gantry_last_result(gpu)->reply, "name"), "x");
    gantry_ref x = gantry_by_name("x");
    assert_holds_sent(gantry_whole(x));

    size_t half = (LARGE + 1) / 2;
    assert_ok(gantry_read(gpu, (gantry_view){x, .stride = gantry_int(-2)}, got, 4 * half, NULL));
    for (size_t i = 0; i < half; i++)
        if (got[i] != sent[LARGE - 1 - 2 * i])
            fail_msg("element %zu of the strided read is wrong", i);

    gantry_view odd = {x, .offset = gantry_int(1), .stride = gantry_int(2)};
    assert_ok(gantry_write(gpu, odd, sent, sizeof(int32_t) * (LARGE / 2), NULL));
    assert_ok(gantry_read(gpu, gantry_whole(x), got, BYTES, NULL));
    for (size_t i = 0; i < LARGE; i++)
        if (got[i] != sent[i % 2 ? i / 2 : i])
            fail_msg("element %zu is wrong after the strided write", i);

    assert_ok(gantry_read(gpu, gantry_slice(x, 2, half, 0), got, 4 * half, NULL));
    assert_true(got[0] == sent[2] && got[half - 1] == sent[2]);
}

static void one_bounce_buffer_serves_every_transfer(void **state) {
    move_whole_and_strided();
    assert_int_equal(domain_number("buffers"), 2);
    assert_int_equal(client_number("handles"), 1);
}

static void a_bounce_buffer_does_not_need_the_ring(void **state) {
    reconnect(GANTRY_OPTIONS(gantry_connect_options, .flags = GANTRY_NO_RING));
    move_whole_and_strided();
    assert_true(domain_number("host_bytes") > 0);
}

static void a_forwarded_socket_carries_the_pieces_itself(void **state) {
    reconnect_forwarded();
    move_whole_and_strided();
    assert_int_equal(domain_number("host_bytes"), 0);
    assert_refused(gantry_alloc_host(gpu, GANTRY_OPTIONS(gantry_buffer_options, .dtype = GANTRY_U8),
                                     &(void *){0}, &(gantry_handle){0}),
                   UNSUPPORTED, "descriptor");
}

static void sizes_around_each_threshold_arrive(void **state) {
    gantry_view x = vector_of(GANTRY_I32, LARGE, NULL);
    x.dtype = GANTRY_U8;
    const size_t sizes[] = {0, 64 << 10, 256 << 10, 2 << 20, 4 << 20};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        for (size_t size = sizes[i]; size <= sizes[i] + 1; size++) {
            const char *data = (const char *)sent + size % 5 + i;
            x.count = gantry_uint(size);
            assert_ok(gantry_write(gpu, x, data, size, NULL));
            assert_ok(gantry_read(gpu, x, got, size, NULL));
            assert_int_equal(memcmp(got, data, size), 0);
        }
}

static void a_bad_view_is_refused_before_any_piece_moves(void **state) {
    gantry_view x = vector_of(GANTRY_I32, LARGE, sent), shifted = x, stuck = x;
    shifted.offset = gantry_int(1);
    stuck.stride = gantry_int(0);
    memset(got, 0, BYTES);
    assert_refused(gantry_write(gpu, shifted, got, BYTES, NULL), INVALID, "out of bounds");
    assert_refused(gantry_write(gpu, gantry_slice(x.object, 0, LARGE, INT64_MIN), got, BYTES, NULL),
                   INVALID, "out of bounds");
    assert_refused(gantry_write(gpu, stuck, got, BYTES, NULL), INVALID, "stride 0");
    assert_refused(gantry_write(gpu, x, got, BYTES - 1, NULL), INVALID, "its data has");
    assert_refused(gantry_read(gpu, x, got, BYTES - 4, NULL), INVALID, "its destination has");
    assert_refused(gantry_read(gpu, gantry_slice(x.object, 0, 2, 1), got, 4, NULL), INVALID,
                   "8 bytes");
    assert_refused(gantry_read(gpu, x, NULL, BYTES, NULL), INVALID, "NULL");
    assert_refused(gantry_read(gpu, gantry_whole(gantry_by_name("none")), got, BYTES, NULL),
                   NOT_FOUND, "none");
    assert_int_equal(got[0], 0);
    assert_holds_sent(x);
}

static uint64_t progress;
static gantry_connection *watcher;

static void watch_progress(void *context, uint64_t done, uint64_t total) {
    assert_true(done > progress && done <= total && total == BYTES);
    progress = done;
    const gantry_node *old;
    assert_ok_on(watcher, gantry_show(watcher, gantry_by_name("x"), &old));
    assert_int_equal(number_at(old, "bytes"), 1);
}

static void a_put_replaces_its_name_only_at_the_end(void **state) {
    reconnect(GANTRY_OPTIONS(gantry_connect_options, .on_progress = watch_progress));
    watcher = daemon_connect(served, NULL);
    gantry_buffer_options small =
        GANTRY_INIT(gantry_buffer_options, .name = "x", .dtype = GANTRY_U8);
    assert_ok(gantry_alloc(gpu, &small, NULL));

    assert_refused(put_sent("x", GANTRY_IF_ABSENT, NULL), EXISTS, "x");
    assert_refused(gantry_put(gpu, &small, sent, BYTES, NULL), INVALID, "needs 1");
    assert_ok(gantry_name(gpu, load_built(gpu, CLIENT_KERNELS), "kernels", 0));
    assert_refused(put_sent("kernels", 0, NULL), EXISTS, "module");
    assert_int_equal(progress, 0);

    assert_ok(put_sent("x", 0, NULL));
    assert_int_equal(progress, BYTES);
    assert_int_equal(number_at(gantry_last_result(gpu)->reply, "bytes"), BYTES);
    gantry_disconnect(watcher);
}

static void a_put_needs_neither_the_default_stream_nor_its_device(void **state) {
    const gantry_node *devices;
    assert_ok(gantry_devices(gpu, &devices));
    gantry_number last = gantry_uint(gantry_node_length(node_at(devices, "devices")) - 1);
    assert_ok(put_sent(NULL, 0, NULL));
    assert_ok(gantry_fill(gpu, gantry_whole(gantry_by_name("none")), gantry_int(0), FORGET));
    assert_ok(gantry_put(gpu,
                         GANTRY_OPTIONS(gantry_buffer_options, .name = "far", .dtype = GANTRY_I32,
                                        .shape = GANTRY_SHAPE(LARGE), .device = last),
                         sent, BYTES, NULL));
    reconnect(GANTRY_OPTIONS(gantry_connect_options, .device = last));
    assert_holds_sent(gantry_whole(gantry_by_name("far")));
}

static void a_large_transfer_may_ask_for_a_ticket(void **state) {
    gantry_view x = vector_of(GANTRY_I32, LARGE, NULL);
    gantry_ticket ticket;
    assert_ok(gantry_write(gpu, x, sent, BYTES, TICKET(ticket)));
    assert_int_equal(gantry_wait(gpu, GANTRY_ANY_TICKET, 0), ticket);
    assert_ok(gantry_finish(gpu, ticket));
    assert_holds_sent(x);
}

static void a_large_variable_goes_in_pieces_too(void **state) {
    gantry_view table = {gantry_by_handle(load_built(gpu, CLIENT_KERNELS)), .variable = "table"};
    size_t size = sizeof(int32_t) << 15;
    assert_ok(gantry_write(gpu, table, sent, size, NULL));
    assert_ok(gantry_read(gpu, table, got, size, NULL));
    assert_int_equal(memcmp(got, sent, size), 0);
    table.variable = "tabel";
    assert_refused(gantry_read(gpu, table, got, size, NULL), NOT_FOUND, "tabel");
}

static bool as_told(void *context) {
    return *(bool *)context;
}

/* The pieces of the first write are still queued while the second one runs on another stream. */
static void an_interrupted_transfer_does_not_mix_with_the_next(void **state) {
    bool interrupt = false;
    reconnect(
        GANTRY_OPTIONS(gantry_connect_options, .context = &interrupt, .interrupted = as_told));
    gantry_view first = vector_of(GANTRY_I32, LARGE, sent);
    gantry_view second = vector_of(GANTRY_I32, LARGE, NULL);
    gantry_handle held;
    assert_ok(gantry_stream(gpu, NULL, &held));
    const gantry_work *on_held = GANTRY_OPTIONS(gantry_work, .stream = held);
    volatile int *open = close_gate(held);
    interrupt = true;
    assert_refused(gantry_write(gpu, first, sent, BYTES, on_held), CANCELLED, "interrupted");
    interrupt = false;
    memset(got, 0xff, BYTES);
    assert_ok(gantry_write(gpu, second, got, BYTES, NULL));
    *open = 1;
    assert_ok(gantry_sync(gpu, on_held));
    assert_holds_sent(first);
}

int main(void) {
    uint64_t seed = 1;
    for (size_t i = 0; i < LARGE; i++)
        sent[i] = (int32_t)random_next(&seed);
    const struct CMUnitTest tests[] = {
        system_test(one_bounce_buffer_serves_every_transfer),
        system_test(a_bounce_buffer_does_not_need_the_ring),
        system_test(a_forwarded_socket_carries_the_pieces_itself),
        system_test(sizes_around_each_threshold_arrive),
        system_test(a_bad_view_is_refused_before_any_piece_moves),
        system_test(a_put_replaces_its_name_only_at_the_end),
        system_test(a_put_needs_neither_the_default_stream_nor_its_device),
        system_test(a_large_transfer_may_ask_for_a_ticket),
        system_test(a_large_variable_goes_in_pieces_too),
        system_test(an_interrupted_transfer_does_not_mix_with_the_next),
    };
    return run_system_tests("client transfers", tests, "[limits]\nmax_data = 256K\n");
}
