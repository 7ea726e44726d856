/* A launch that is sent again, byte for byte, goes by how things are now. */
#include "tests/system/sharing/support.h"

#define COUNT(view) ONE_THREAD("add", gantry_pointer(view), I32(1), I32(1))

static void launch_thrice(gantry_connection *client, const gantry_launch_options *launch,
                          const gantry_work *work) {
    for (int i = 0; i < 3; i++)
        assert_ok_on(client, gantry_launch(client, launch, work));
}

static void it_follows_a_name_that_another_client_replaces_or_removes(void **state) {
    gantry_connection *client = enter_with_kernels(NULL, NULL);
    gantry_view first = new_ints(gpu, "x", 1);
    launch_thrice(client, COUNT(NAMED("x")), NULL);
    assert_int_equal(read_int(gpu, first), 3);
    gantry_handle second;
    assert_ok(gantry_alloc(gpu, BUFFER(.dtype = GANTRY_I32), &second));
    assert_ok(gantry_name(gpu, second, "x", 0));
    launch_thrice(client, COUNT(NAMED("x")), NULL);
    assert_int_equal(read_int(gpu, NAMED("x")), 3);

    assert_ok(gantry_remove(gpu, "x"));
    assert_refused_on(client, gantry_launch(client, COUNT(NAMED("x")), NULL), NOT_FOUND, "\"x\"");
    new_ints(gpu, "x", 1);
    launch_thrice(client, COUNT(NAMED("x")), NULL);
    assert_ok(gantry_remove(gpu, "k"));
    assert_refused_on(client, gantry_launch(client, COUNT(NAMED("x")), NULL), NOT_FOUND, "\"k\"");
}

static void it_is_refused_once_its_buffer_or_its_stream_is_released(void **state) {
    load_as(gpu, "k", KERNELS);
    gantry_view counter = new_ints(gpu, NULL, 1);
    gantry_handle stream;
    assert_ok(gantry_stream(gpu, NULL, &stream));
    launch_thrice(gpu, COUNT(counter), WORK(.stream = stream));
    assert_ok(gantry_release(gpu, stream));
    assert_refused(gantry_launch(gpu, COUNT(counter), WORK(.stream = stream)), NOT_FOUND,
                   "released");

    launch_thrice(gpu, COUNT(counter), NULL);
    assert_int_equal(read_int(gpu, counter), 6);
    assert_ok(gantry_release(gpu, counter.object.handle));
    assert_refused(gantry_launch(gpu, COUNT(counter), NULL), NOT_FOUND, "released");
}

static void it_is_refused_once_its_loan_is_revoked(void **state) {
    gantry_connection *owner = enter(&alice, NULL), *borrower = enter_with_kernels(&bob, NULL);
    const gantry_buffer_options *x =
        BUFFER(.name = "x", .dtype = GANTRY_I32, .flags = GANTRY_SHAREABLE);
    assert_ok_on(owner, gantry_alloc(owner, x, NULL));
    assert_ok_on(owner, gantry_share(owner, gantry_by_name("x"), BOB, GANTRY_WRITABLE));
    launch_thrice(borrower, COUNT(NAMED(ALICE "/x")), NULL);
    assert_ok_on(owner, gantry_revoke(owner, gantry_by_name("x"), BOB));
    assert_refused_on(borrower, gantry_launch(borrower, COUNT(NAMED(ALICE "/x")), NULL), NOT_FOUND,
                      "is shared with");
    assert_int_equal(read_int(owner, NAMED("x")), 3);
}

static void it_goes_by_a_new_config(void **state) {
    need_cluster(16);
    load_as(gpu, "k", KERNELS);
    gantry_launch_options launch = *ONE_THREAD("empty");
    launch.grid = launch.cluster = (gantry_shape)GANTRY_SHAPE(16);
    launch_thrice(gpu, &launch, NULL);
    reload(OPEN_TO_ALL "portable_clusters = yes\n");
    assert_refused(gantry_launch(gpu, &launch, NULL), INVALID, "portable limit");
}

static void it_keeps_its_timeout_and_marks_what_it_could_write(void **state) {
    gantry_connection *client = enter_with_kernels(NULL, NULL);
    void *memory;
    gantry_handle gate;
    assert_ok_on(client,
                 gantry_alloc_host(client, BUFFER(.dtype = GANTRY_I32, .shape = GANTRY_SHAPE(2)),
                                   &memory, &gate));
    volatile int *words = memory;
    const gantry_launch_options *hold = ONE_THREAD("hold", gantry_pointer(HELD(gate)));
    const gantry_work *limited = WORK(.timeout_ns = 1000 * (uint64_t)MILLISECONDS);
    words[1] = 1;
    launch_thrice(client, hold, limited);
    words[1] = 0;
    assert_refused_on(client, gantry_launch(client, hold, limited), TIMEOUT, "hold was stopped");
    assert_true(shown_number(client, HELD(gate), "suspect"));
    words[1] = 1;
    launch_thrice(client, hold, limited);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        sharing_test(it_follows_a_name_that_another_client_replaces_or_removes),
        sharing_test(it_is_refused_once_its_buffer_or_its_stream_is_released),
        sharing_test(it_is_refused_once_its_loan_is_revoked),
        sharing_test(it_goes_by_a_new_config),
        sharing_test(it_keeps_its_timeout_and_marks_what_it_could_write),
    };
    return run_system_tests("sharing repeats", tests, NULL);
}
