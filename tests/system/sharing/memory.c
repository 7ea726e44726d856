/* The daemon's own memory: frames, queued work, replies and objects are charged, and bounded. */
#include <arpa/inet.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>

#include "tests/system/sharing/support.h"

#define QUOTA(size) "[default]\ndaemon_memory = " size "\n"

static int64_t charged(void) {
    return account_number(gpu, "used.daemon_memory");
}

/* Frames */

/* Sends a `put` of `size` bytes as far as its data. */
static Wire *begin_frame(uint32_t size) {
    static const char head[] = "\x94\x00\x01\xa3put\x91\x82\xa5"
                               "dtype\xa2u8\xa4"
                               "data\xc6";
    Wire *wire = wire_open(served);
    wire_send_bytes(wire, head, sizeof head - 1);
    wire_send_bytes(wire, &(uint32_t){htonl(size)}, sizeof size);
    return wire;
}

static void end_frame(Wire *wire, uint32_t size) {
    char *data = calloc(1, size);
    wire_send_bytes(wire, data, size);
    free(data);
    assert_int_equal(integer_at(wire_receive(wire), "3.bytes"), size);
}

static void a_frame_waits_for_room_and_small_ones_pass_it(void **state) {
    reload(OPEN_TO_ALL "grace = 1min\n" QUOTA("32M"));
    Wire *wires[6];
    for (size_t i = 0; i < 6; i++) {
        wires[i] = begin_frame(12 * MIB);
        eventually(charged() > (int64_t)(i < 2 ? i + 1 : 2) * 12 * MIB);
    }
    assert_pattern(gpu, put_pattern(gpu, NULL, 1, 60000), 1, 60000);
    assert_in_range(charged(), 24 * MIB, 32 * MIB);

    for (size_t i = 0; i < 6; i++) {
        end_frame(wires[i], 12 * MIB);
        assert_in_range(charged(), 0, 32 * MIB);
        wire_close(wires[i]);
    }
}

static void a_frame_that_finds_no_room_ends_its_connection(void **state) {
    reload(OPEN_TO_ALL "grace = 50ms\n" QUOTA("16M"));
    Wire *first = begin_frame(12 * MIB);
    eventually(charged() > 12 * MIB);
    Wire *second = begin_frame(12 * MIB);
    wire_expect_error(second, "over_quota", "no room for a frame of 12582940 bytes");
    assert_null(wire_receive(second));
    wire_close(second);
    end_frame(first, 12 * MIB);
    wire_close(first);

    /* One that could never fit is not kept waiting. */
    reload(OPEN_TO_ALL "grace = 1h\n" QUOTA("16M"));
    Wire *hopeless = begin_frame(17 * MIB);
    wire_expect_error(hopeless, "over_quota", "daemon_memory quota of 16777216");
    wire_close(hopeless);
}

static void one_account_cannot_take_all_that_the_daemon_has(void **state) {
    reload(OPEN_TO_ALL "grace = 0\n[limits]\nmax_daemon_memory = 32M\n");
    Wire *greedy = begin_frame(28 * MIB);
    wire_expect_error(greedy, "limit", "its share of the max_daemon_memory limit");
    wire_close(greedy);

    greedy = begin_frame(25 * MIB);
    eventually(charged() > 25 * MIB);
    gantry_connection *other = enter_with_kernels(&alice, NULL);
    assert_pattern(other, put_pattern(other, NULL, 1, MIB), 1, MIB);
    wire_close(greedy);
}

static void a_frame_that_stops_gives_up_scarce_room(void **state) {
    reload(OPEN_TO_ALL "grace = 1h\n" QUOTA("16M"));
    gantry_connection *client = enter_with_kernels(NULL, NULL);
    gantry_view view = new_ints(client, NULL, 1);
    Wire *stopped = begin_frame(12 * MIB);
    eventually(charged() > 12 * MIB);

    /* Meanwhile a kernel can still wait for work on another stream. */
    gantry_handle stream;
    gantry_ticket ticket;
    assert_ok_on(client, gantry_stream(client, NULL, &stream));
    Gate gate = gate_close(client, NULL);
    assert_ok_on(client, gantry_fill(client, view, gantry_int(1),
                                     WORK(.stream = stream, .ticket = &ticket)));
    eventually(gantry_wait(client, ticket, 0) == ticket);
    gate_open(client, gate);

    reload(OPEN_TO_ALL "grace = 0\n" QUOTA("16M"));
    wire_expect_error(stopped, "limit", "has made no progress for 1 s");
    wire_close(stopped);
}

/* Its staging is a power of two, and so takes nearly twice the room of its frame. */
#define WRITE_SIZE (MIB + 1)

static void *write_three_times(void *client) {
    static const char data[WRITE_SIZE];
    gantry_code code = GANTRY_OK;
    for (int i = 0; i < 3; i++)
        code = code ?: gantry_write(client, NAMED("x"), data, sizeof data, FORGET);
    code = code ?: gantry_sync(client, NULL);
    return code ? client : NULL;
}

static void writers_wait_for_as_long_as_their_accounts_work_does(void **state) {
    enum {
        WRITERS = 24
    };
    reload(OPEN_TO_ALL "grace = 200ms\n" QUOTA("24M"));
    put_pattern(gpu, "x", 1, WRITE_SIZE);
    gantry_connection *clients[WRITERS];
    pthread_t threads[WRITERS];
    for (size_t i = 0; i < WRITERS; i++)
        clients[i] = enter(NULL, NULL);
    assert_ok(gantry_suspend(gpu, NULL));
    assert_ok(gantry_fill(gpu, NAMED("x"), gantry_int(0), FORGET));
    eventually(domain_number(gpu, "queued") == 1);
    for (size_t i = 0; i < WRITERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, write_three_times, clients[i]), 0);
    usleep(600 * 1000);

    assert_ok(gantry_resume(gpu, NULL));
    for (size_t i = 0; i < WRITERS; i++) {
        void *failed;
        pthread_join(threads[i], &failed);
        if (failed)
            fail_msg("%s", gantry_last_error(failed)->message);
    }
}

/* Work and replies */

/* A graph of steps that launch nothing and answer with an empty map each. Its handle is 1. */
static Wire *make_long_graph(void) {
    static const char step[] =
        "['launch', {'module': 'k', 'kernel': 'empty', 'grid': 0, 'block': 1}],";
    load_as(gpu, "k", KERNELS);
    char *steps = calloc(4096, sizeof step), *end = steps;
    for (size_t i = 0; i < 4096; i++)
        end = stpcpy(end, step);
    end[-1] = '\0';
    Wire *wire = wire_open(served);
    wire_call(wire, "graph", "{'steps': [%s]}", steps);
    free(steps);
    return wire;
}

/* Sends the frame until the daemon has stopped reading, and says how many went. */
static int flood(Wire *wire, const char *frame, size_t size) {
    int sent = 0;
    for (int refusals = 0; refusals < 100; sent += !refusals) {
        bool is_full = send(wire_socket(wire), frame, size, MSG_DONTWAIT) < 0;
        refusals = is_full ? refusals + 1 : 0;
        if (is_full)
            usleep(2000);
        assert_true(sent < 20000);
    }
    return sent;
}

static void replies_that_are_still_to_come_count_as_queued(void **state) {
    static const char replay[] = "\x94\x00\x01\xa6replay\x91\x81\xa5graph\x01";
    reload(OPEN_TO_ALL "[limits]\nmax_queued_bytes = 4M\n");
    Wire *deaf = make_long_graph();
    int64_t before = charged();
    assert_ok(gantry_suspend(gpu, NULL));
    int sent = flood(deaf, replay, sizeof replay - 1);
    /* Each reply counts as at least three bytes for each of 4,096 steps. */
    assert_in_range(domain_number(gpu, "queued"), 100, 4 * MIB / (3 * 4096));
    /* `before` may still have counted the buffer that the graph's frame came in. */
    assert_in_range(charged() - before, 7 * MIB / 2, 5 * MIB);

    assert_ok(gantry_resume(gpu, NULL));
    eventually(domain_number(gpu, "queued") == 0);
    assert_in_range(charged() - before, MIB, 9 * MIB);
    for (int i = 0; i < sent; i++)
        assert_int_equal(json_array_size(json_at(wire_receive(deaf), "3.steps")), 4096);
    wire_close(deaf);
}

static void many_clients_queues_are_bounded_together(void **state) {
    static const char read_x[] = "\x94\x00\x01\xa4read\x91\x81\xa4"
                                 "from\xa1x";
    reload(OPEN_TO_ALL QUOTA("16M"));
    put_pattern(gpu, "x", 1, 60000);
    assert_ok(gantry_suspend(gpu, NULL));
    Wire *wires[4];
    for (size_t i = 0; i < 4; i++) {
        wires[i] = wire_open(served);
        flood(wires[i], read_x, sizeof read_x - 1);
    }
    /* The daemon may have paused only to pin more staging. */
    eventually(charged() >= 11 * MIB);
    usleep(100000);
    assert_in_range(charged(), 11 * MIB, 13 * MIB);
    assert_ok(gantry_event(gpu, &(gantry_handle){0}));
    for (size_t i = 0; i < 4; i++)
        wire_close(wires[i]);
    assert_ok(gantry_resume(gpu, NULL));
}

static void a_replays_results_obey_max_data(void **state) {
    reload(OPEN_TO_ALL "[limits]\nmax_data = 1000\n");
    Wire *wire = wire_open(served);
    const char *step = "['reduce', {'from': 1, 'ops': 'max', 'axis': 1}]";
    wire_call(wire, "alloc", "{'dtype': 'u8', 'shape': [500, 2]}");
    wire_call(wire, "graph", "{'steps': [%s, %s]}", step, step);
    wire_call(wire, "replay", "{'graph': 2}");
    wire_call(wire, "graph", "{'steps': [%s, %s, %s]}", step, step, step);
    wire_refused(wire, "replay", "{'graph': 3}", "limit", "1500 bytes are over the max_data limit");
    wire_send(wire, "[2, 'replay', [{'graph': 3}]]");
    wire_call(wire, "sync", "{}");
    wire_close(wire);
}

/* Objects */

static void objects_fill_the_quota_and_can_still_be_removed(void **state) {
    set_quota(ALICE, "daemon_memory", MIB);
    gantry_connection *hog = enter(&alice, NULL);
    gantry_code code = GANTRY_OK;
    for (int i = 0; !code; i++) {
        char name[16];
        snprintf(name, sizeof name, "b%d", i);
        code = gantry_alloc(hog, BUFFER(.name = name, .dtype = GANTRY_U8), NULL);
        assert_true(i < MIB / 256);
    }
    assert_refused_on(hog, code, OVER_QUOTA, "daemon_memory quota of 1048576");
    assert_in_range(account_number(hog, "used.daemon_memory"), MIB - 4096, MIB + 16384);

    gantry_connection *owner = enter(&alice, NULL);
    assert_non_null(listed(owner, NULL, "b0"));
    assert_ok_on(owner, gantry_remove(owner, "b0"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        sharing_test(a_frame_waits_for_room_and_small_ones_pass_it),
        sharing_test(a_frame_that_finds_no_room_ends_its_connection),
        sharing_test(one_account_cannot_take_all_that_the_daemon_has),
        sharing_test(a_frame_that_stops_gives_up_scarce_room),
        sharing_test(writers_wait_for_as_long_as_their_accounts_work_does),
        sharing_test(replies_that_are_still_to_come_count_as_queued),
        sharing_test(many_clients_queues_are_bounded_together),
        sharing_test(a_replays_results_obey_max_data),
        sharing_test(objects_fill_the_quota_and_can_still_be_removed),
    };
    return run_system_tests("sharing memory", tests, NULL);
}
