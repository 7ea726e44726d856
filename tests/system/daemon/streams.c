/* Order within and between streams, fire-and-forget work, cancelling, and graphs. */
#include <string.h>

#include "tests/system/daemon/support.h"

static gantry_view number;

static gantry_handle new_stream(void) {
    gantry_handle stream;
    assert_ok(gantry_stream(gpu, NULL, &stream));
    return stream;
}

static gantry_handle new_event(void) {
    gantry_handle event;
    assert_ok(gantry_event(gpu, &event));
    return event;
}

static int prepare(void **state) {
    harness_connect(state);
    load_as(gpu, "k", KERNELS);
    number = vector_of(GANTRY_I64, 1, NULL);
    return 0;
}

#define APPEND(digit) ONE_THREAD("append_digit", gantry_pointer(number), I32(digit))
#define FORGET_ON(handle) WORK(.flags = GANTRY_FORGET, .stream = (handle))

static int64_t read_number(gantry_view view, gantry_handle stream) {
    int64_t value;
    assert_ok(gantry_read(gpu, view, &value, sizeof value, WORK(.stream = stream)));
    return value;
}

/* More than a window, so that what follows stays in the broker. */
static void fill_window(gantry_handle stream) {
    for (int i = 0; i < 64; i++)
        assert_ok(gantry_launch(gpu, ONE_THREAD("empty"), FORGET_ON(stream)));
    assert_int_equal(domain_number(gpu, "queued"), 65);
}

static void a_flood_runs_whole_and_in_order(void **state) {
    gantry_view count = new_ints(gpu, NULL, 1);
    for (int i = 0; i < 5000; i++) {
        assert_ok(
            gantry_launch(gpu, ONE_THREAD("add", gantry_pointer(count), I32(1), I32(1)), FORGET));
        if (i % 600 == 0)
            assert_ok(gantry_launch(gpu, APPEND(1 + i / 600), FORGET));
    }
    assert_ok(gantry_sync(gpu, NULL));
    assert_int_equal(read_int(gpu, count), 5000);
    assert_int_equal(read_number(number, 0), 123456789);
}

static void a_failure_skips_what_follows_until_a_sync(void **state) {
    assert_ok(gantry_launch(gpu, APPEND(1), FORGET));
    assert_ok(gantry_launch(gpu, ONE_THREAD("nope"), FORGET));
    assert_ok(gantry_launch(gpu, APPEND(2), FORGET));
    assert_refused(gantry_launch(gpu, APPEND(3), NULL), SKIPPED, "no kernel \"nope\"");
    assert_int_equal(gantry_last_error(gpu)->cause, GANTRY_E_NOT_FOUND);
    assert_ok(gantry_sync(gpu, WORK(.stream = new_stream())));
    assert_refused(gantry_sync(gpu, NULL), NOT_FOUND, "no kernel \"nope\"");

    assert_refused(gantry_launch(gpu, ONE_THREAD("nope"), NULL), NOT_FOUND, "");
    assert_ok(gantry_launch(gpu, APPEND(4), NULL));
    assert_int_equal(read_number(number, 0), 14);
}

static void streams_do_not_wait_for_each_other(void **state) {
    gantry_handle other = new_stream();
    Gate gate = gate_close(gpu, NULL);
    assert_ok(gantry_launch(gpu, APPEND(2), FORGET));
    assert_ok(gantry_launch(gpu, APPEND(1), WORK(.stream = other)));
    assert_int_equal(read_number(number, other), 1);
    gate_open(gpu, gate);
    assert_int_equal(read_number(number, 0), 12);
}

static void an_event_orders_two_streams(void **state) {
    gantry_handle other = new_stream(), event = new_event();
    assert_ok(gantry_wait_event(gpu, event, WORK(.stream = other)));
    for (int record_is_queued = 0; record_is_queued < 2; record_is_queued++) {
        gantry_ticket last;
        Gate gate = gate_close(gpu, NULL);
        if (record_is_queued)
            fill_window(0);
        assert_ok(gantry_launch(gpu, APPEND(1), FORGET));
        assert_ok(gantry_record(gpu, event, FORGET));
        assert_ok(gantry_wait_event(gpu, event, FORGET_ON(other)));
        assert_ok(gantry_launch(gpu, APPEND(2), WORK(.stream = other, .ticket = &last)));
        assert_int_equal(gantry_wait(gpu, last, 30 * MILLISECONDS), 0);
        gate_open(gpu, gate);
        assert_ok(gantry_finish(gpu, last));
    }
    assert_int_equal(read_number(number, 0), 1212);
}

static void a_wait_fails_with_its_record(void **state) {
    gantry_handle other = new_stream(), event = new_event();
    assert_ok(gantry_launch(gpu, ONE_THREAD("nope"), FORGET));
    assert_ok(gantry_record(gpu, event, FORGET));
    assert_ok(gantry_wait_event(gpu, event, FORGET_ON(other)));
    assert_ok(gantry_launch(gpu, APPEND(1), FORGET_ON(other)));
    assert_refused(gantry_sync(gpu, WORK(.stream = other)), SKIPPED, "the event's record failed");
    assert_int_equal(gantry_last_error(gpu)->cause, GANTRY_E_NOT_FOUND);
    assert_int_equal(read_number(number, other), 0);
}

static void a_wait_fails_with_a_record_that_fails_on_the_device(void **state) {
    gantry_handle other = new_stream(), event = new_event();
    gantry_view backwards = vector_of(GANTRY_I64, 2, (int64_t[]){1, 0});
    for (int round = 0; round < 10; round++) {
        gantry_ticket waited;
        Gate gate = gate_close(gpu, NULL);
        assert_ok(gantry_reduce(gpu,
                                GANTRY_OPTIONS(gantry_reduce_options, .from = number,
                                               .ops = {GANTRY_SUM}, .segments = backwards),
                                FORGET));
        assert_ok(gantry_record(gpu, event, FORGET));
        assert_ok(gantry_wait_event(gpu, event, WORK(.stream = other, .ticket = &waited)));
        gate_open(gpu, gate);
        assert_refused(gantry_finish(gpu, waited), SKIPPED, "ends before it starts");
        assert_refused(gantry_sync(gpu, NULL), INVALID, "ends before it starts");
    }
    assert_refused(gantry_sync(gpu, WORK(.timeout_ns = 1)), INVALID, "timeout_ns");
}

static void queued_work_can_be_cancelled(void **state) {
    gantry_ticket first, second;
    uint64_t count;
    Gate gate = gate_close(gpu, NULL);
    fill_window(0);
    assert_ok(gantry_launch(gpu, APPEND(1), WORK(.ticket = &first)));
    assert_ok(gantry_launch(gpu, APPEND(2), WORK(.ticket = &second)));
    assert_ok(gantry_cancel(gpu, 0, first, &count));
    assert_int_equal(count, 1);
    assert_refused(gantry_finish(gpu, first), CANCELLED, "before it ran");
    assert_ok(gantry_cancel(gpu, 0, gate.ticket, &count));
    assert_int_equal(count, 0);
    gate_open(gpu, gate);
    assert_ok(gantry_finish(gpu, second));

    gate = gate_close(gpu, NULL);
    fill_window(0);
    assert_ok(gantry_launch(gpu, APPEND(3), FORGET));
    assert_ok(gantry_cancel(gpu, 0, 0, &count));
    assert_int_equal(count, 2);
    gate_open(gpu, gate);
    assert_refused(gantry_sync(gpu, NULL), CANCELLED, "");
    assert_int_equal(read_number(number, 0), 2);
}

static void more_streams_than_slots_all_get_their_turn(void **state) {
    enum {
        STREAMS = 300
    };
    gantry_view counts = new_ints(gpu, NULL, STREAMS);
    gantry_handle streams[STREAMS], event = new_event();
    Gate gate = gate_close(gpu, NULL);
    assert_ok(gantry_record(gpu, event, FORGET));
    for (int i = 0; i < STREAMS; i++) {
        gantry_arg mine = gantry_pointer(gantry_slice(counts.object, i, 1, 1));
        assert_ok(gantry_wait_event(gpu, event, FORGET_ON(streams[i] = new_stream())));
        assert_ok(
            gantry_launch(gpu, ONE_THREAD("add", mine, I32(1), I32(i)), FORGET_ON(streams[i])));
    }
    gantry_connection *neighbour = daemon_connect(served, NULL);
    /* On a GPU, so many waits can block the hardware's own queues. */
    if (served->on_cpu)
        assert_ok_on(neighbour, gantry_launch(neighbour, ONE_THREAD("empty"), NULL));
    gantry_disconnect(neighbour);
    assert_int_equal(gantry_wait(gpu, gate.ticket, 0), 0);
    gate_open(gpu, gate);
    for (int i = 0; i < STREAMS; i++) {
        assert_ok(gantry_sync(gpu, WORK(.stream = streams[i])));
        assert_int_equal(read_int(gpu, gantry_slice(counts.object, i, 1, 1)), i);
    }
}

static void gpu_time_covers_the_kernel(void **state) {
    uint64_t before = now_ns();
    assert_ok(
        gantry_launch(gpu, ONE_THREAD("spin", U64(5 * MILLISECONDS)), WORK(.flags = GANTRY_TIME)));
    assert_in_range(gantry_last_result(gpu)->time_ns, 4 * MILLISECONDS, now_ns() - before);
}

static void a_load_waits_for_a_running_kernel_and_nobody_for_the_load(void **state) {
    Gate gate = gate_close(gpu, NULL);
    Wire *loader = wire_open(served);
    wire_send(loader,
              "[0, 1, 'load', [{'image': '.version 7.0\\n.target sm_75\\n.address_size 64\\n"
              ".entry novel() { ret; }'}]]");
    eventually(domain_number(gpu, "modules") == 2);
    gantry_handle other = new_stream();
    for (int i = 0; i < 200; i++, usleep(1000))
        assert_ok(gantry_launch(gpu, ONE_THREAD("empty"), WORK(.stream = other)));
    assert_int_equal(gantry_wait(gpu, gate.ticket, 0), 0);
    gate_open(gpu, gate);
    assert_string_equal(text_at(wire_receive(loader), "3.kernels.0.name"), "novel");
    wire_close(loader);
}

static void timed_launches_among_plain_ones_all_have_their_time(void **state) {
    gantry_ticket tickets[64];
    for (int round = 0; round < 50; round++) {
        for (int i = 0; i < 64; i++)
            assert_ok(gantry_launch(gpu, ONE_THREAD("empty"), FORGET));
        for (int i = 0; i < 64; i++)
            assert_ok(gantry_launch(gpu, ONE_THREAD("spin", U64(2000)),
                                    WORK(.flags = GANTRY_TIME, .ticket = &tickets[i])));
        for (int i = 0; i < 64; i++) {
            assert_ok(gantry_finish(gpu, tickets[i]));
            assert_true(gantry_last_result(gpu)->time_ns > 0);
        }
    }
}

/* Graphs */

static gantry_handle new_graph(const gantry_step *steps, size_t count) {
    gantry_handle graph;
    assert_ok(gantry_graph(
        gpu, GANTRY_OPTIONS(gantry_graph_options, .steps = steps, .step_count = count), &graph));
    return graph;
}

static void a_graph_replays_every_kind_of_step(void **state) {
    gantry_view source = new_ints(gpu, "source", 100), total = new_ints(gpu, NULL, 100);
    const gantry_step steps[] = {
        {GANTRY_STEP_LAUNCH, .launch = ONE_THREAD("add", gantry_pointer(source), I32(100), I32(1))},
        {GANTRY_STEP_COPY, total, .from = source},
        {GANTRY_STEP_FILL, gantry_slice(total.object, 0, 50, 2), .value = gantry_int(0)},
        {GANTRY_STEP_REDUCE,
         .reduce = GANTRY_OPTIONS(gantry_reduce_options, .from = total, .ops = {GANTRY_SUM})},
    };
    gantry_handle graph = new_graph(steps, 4);
    assert_ok(gantry_remove(gpu, "source"));
    assert_ok(gantry_remove(gpu, "k"));
    gantry_ticket tickets[5];
    for (int i = 0; i < 5; i++)
        assert_ok(gantry_replay(gpu, graph, NULL, 0, WORK(.ticket = &tickets[i])));
    assert_ok(gantry_release(gpu, graph));
    for (int i = 0; i < 5; i++) {
        assert_ok(gantry_finish(gpu, tickets[i]));
        assert_int_equal(gantry_last_result(gpu)->steps[3]->columns[0]->value.i, 50 * (i + 1));
    }
}

static gantry_handle new_counting_graph(gantry_view counter, size_t count) {
    gantry_step steps[count];
    const gantry_launch_options *add = ONE_THREAD("add", gantry_pointer(counter), I32(1), I32(1));
    for (size_t i = 0; i < count; i++)
        steps[i] = (gantry_step){GANTRY_STEP_LAUNCH, .launch = add};
    return new_graph(steps, count);
}

/* To build one graph in some dozens, the driver would wait for the gate. */
static void a_first_replay_waits_for_no_other_stream(void **state) {
    gantry_view counter = new_ints(gpu, NULL, 1);
    gantry_handle graphs[100];
    Gate gate = gate_close(gpu, WORK(.stream = new_stream()));
    for (size_t i = 0; i < 100; i++) {
        graphs[i] = new_counting_graph(counter, i ? 1 : 256);
        assert_ok(gantry_replay(gpu, graphs[i], NULL, 0, FORGET));
    }
    assert_int_equal(read_int(gpu, counter), 355);
    assert_ok(gantry_release(gpu, graphs[99]));
    assert_int_equal(gantry_wait(gpu, gate.ticket, 0), 0);
    gate_open(gpu, gate);

    for (size_t i = 0; i < 99; i++)
        assert_ok(gantry_replay(gpu, graphs[i], NULL, 0, FORGET));
    assert_int_equal(read_int(gpu, counter), 355 + 354);
}

static void a_long_graph_waits_to_be_built_and_holds_up_nobody(void **state) {
    gantry_view counter = new_ints(gpu, NULL, 1);
    gantry_handle graph = new_counting_graph(counter, 257);
    gantry_ticket replay;
    Gate gate = gate_close(gpu, WORK(.stream = new_stream()));
    assert_ok(gantry_replay(gpu, graph, NULL, 0, WORK(.stream = new_stream(), .ticket = &replay)));
    assert_int_equal(read_int(gpu, counter), 0);
    assert_int_equal(gantry_wait(gpu, gate.ticket, 0), 0);
    gate_open(gpu, gate);
    assert_ok(gantry_finish(gpu, replay));
    assert_int_equal(read_int(gpu, counter), 257);
}

static void a_change_holds_from_its_own_replay_on(void **state) {
    gantry_view other = vector_of(GANTRY_I64, 1, NULL);
    const gantry_step steps[] = {{GANTRY_STEP_LAUNCH, .launch = APPEND(1)},
                                 {GANTRY_STEP_LAUNCH, .launch = APPEND(2)}};
    gantry_handle graph = new_graph(steps, 2);
    Gate gate = gate_close(gpu, NULL);
    assert_ok(gantry_replay(gpu, graph, NULL, 0, FORGET));
    assert_ok(gantry_replay(gpu, graph, &(gantry_change){1, 1, I32(3)}, 1, FORGET));
    assert_ok(gantry_replay(gpu, graph, &(gantry_change){0, 0, gantry_pointer(other)}, 1, FORGET));
    gate_open(gpu, gate);

    const gantry_change half_wrong[] = {{0, 1, I32(9)}, {1, 1, U64(9)}};
    assert_refused(gantry_replay(gpu, graph, half_wrong, 2, NULL), INVALID,
                   "change 1: parameter 1 of append_digit");
    assert_refused(gantry_replay(gpu, graph, &(gantry_change){2, 0, I32(1)}, 1, NULL), INVALID,
                   "no launch at step 2");
    assert_refused(gantry_replay(gpu, graph, &(gantry_change){0, 2, I32(1)}, 1, NULL), INVALID,
                   "no parameter 2");
    assert_ok(gantry_replay(gpu, graph, NULL, 0, NULL));
    assert_int_equal(read_number(number, 0), 121333);
    assert_int_equal(read_number(other, 0), 11);
}

static void a_graph_is_checked_when_it_is_made(void **state) {
    const gantry_step steps[] = {{GANTRY_STEP_LAUNCH, .launch = APPEND(1)},
                                 {GANTRY_STEP_LAUNCH, .launch = ONE_THREAD("add")}};
    gantry_handle graph;
    assert_refused(
        gantry_graph(gpu, GANTRY_OPTIONS(gantry_graph_options, .steps = steps, .step_count = 2),
                     &graph),
        INVALID, "step 1: add takes 3 arguments");
    assert_ok(gantry_replay(gpu, new_graph(steps, 0), NULL, 0, NULL));
    assert_int_equal(read_number(number, 0), 0);
}

#define stream_test(test) cmocka_unit_test_setup_teardown(test, prepare, harness_check_baseline)

int main(void) {
    const struct CMUnitTest tests[] = {
        stream_test(a_flood_runs_whole_and_in_order),
        stream_test(a_failure_skips_what_follows_until_a_sync),
        stream_test(streams_do_not_wait_for_each_other),
        stream_test(an_event_orders_two_streams),
        stream_test(a_wait_fails_with_its_record),
        stream_test(a_wait_fails_with_a_record_that_fails_on_the_device),
        stream_test(queued_work_can_be_cancelled),
        stream_test(more_streams_than_slots_all_get_their_turn),
        stream_test(gpu_time_covers_the_kernel),
        stream_test(a_load_waits_for_a_running_kernel_and_nobody_for_the_load),
        stream_test(timed_launches_among_plain_ones_all_have_their_time),
        stream_test(a_graph_replays_every_kind_of_step),
        stream_test(a_first_replay_waits_for_no_other_stream),
        stream_test(a_long_graph_waits_to_be_built_and_holds_up_nobody),
        stream_test(a_change_holds_from_its_own_replay_on),
        stream_test(a_graph_is_checked_when_it_is_made),
    };
    return run_system_tests("streams", tests,
                            "[daemon]\ndrain_wait = 1min\n[default]\nclient_queued = 1000\n");
}
