/* What a crash or a timeout in one overlapping domain costs the others. */
#include <signal.h>
#include <string.h>

#include "tests/system/overlap/support.h"

enum {
    BYTES = 3 * MIB
};

static gantry_connection *a, *b, *c;

static gantry_connection *furnish(const char *domain) {
    gantry_connection *client = enter_with_kernels(NULL, domain);
    put_pattern(client, "x", (uint64_t)*domain, BYTES);
    return client;
}

static void begin(const char *config) {
    start_daemon(config);
    a = furnish("a");
    b = furnish("b");
    c = furnish("c");
}

static void assert_intact(void) {
    assert_pattern(a, NAMED("x"), 'a', BYTES);
    assert_pattern(b, NAMED("x"), 'b', BYTES);
    assert_pattern(c, NAMED("x"), 'c', BYTES);
}

static gantry_code crash(gantry_connection *client) {
    return gantry_launch(client, ONE_THREAD("store", U64(8), I32(0)), NULL);
}

static void time_out(gantry_connection *client) {
    const gantry_work *briefly = WORK(.timeout_ns = 20 * (uint64_t)MILLISECONDS);
    assert_refused_on(client, gantry_launch(client, ONE_THREAD("spin", U64(10000000000)), briefly),
                      TIMEOUT, "spin was stopped");
}

static void idle_domains_see_no_error(void **state) {
    begin(OVERLAPPING_A_B_C);
    pid_t server = await_server(0), poisoned = serve_in_mode(b, "overlap");
    assert_refused_on(a, crash(a), FAULT, "store crashed");
    assert_int_not_equal(serve_in_mode(b, "overlap"), poisoned);
    assert_intact();
    assert_int_equal(await_server(0), server);
    assert_int_equal(count_in_log("another overlapping worker crashed"), 2);
}

static void a_domain_that_takes_turns_is_untouched(void **state) {
    begin(DOMAIN("a", OVERLAPS) DOMAIN("b", "") DOMAIN("c", "") DOMAIN("fresh", ""));
    pid_t spare = ready_spare();
    Gate gate = gate_close(b, NULL);
    assert_refused_on(a, crash(a), FAULT, "store crashed");
    gate_open(b, gate);
    assert_int_equal(domain_number(b, "faults"), 0);
    assert_int_equal(serve_in_mode(enter_with_kernels(NULL, "fresh"), "turns"), spare);

    gate = gate_close(a, NULL);
    assert_refused_on(b, crash(b), FAULT, "store crashed");
    gate_open(a, gate);
}

static void running_kernels_are_all_suspected(void **state) {
    begin(OVERLAPPING_A_B_C);
    Gate gate = gate_close(b, NULL);
    assert_refused_on(a, crash(a), MAYBE_FAULT, "2 domains had kernels");
    assert_refused_on(b, gantry_finish(b, gate.ticket), MAYBE_FAULT, "2 domains had kernels");
    assert_null(strstr(gantry_last_error(b)->message, "store"));
    serve_in_mode(b, "overlap");
    assert_intact();
}

static void a_failed_assertion_disturbs_nobody(void **state) {
    begin(OVERLAPPING_A_B_C);
    pid_t server = await_server(0);
    load_as(a, "s", STATEFUL);
    gantry_launch_options insist = *ONE_THREAD("insist", gantry_pointer(new_ints(a, NULL, 1)));
    insist.module = gantry_by_name("s");
    Gate gate = gate_close(b, NULL);
    assert_refused_on(a, gantry_launch(a, &insist, NULL), FAULT, "CUDA_ERROR_ASSERT");
    gate_open(b, gate);
    serve_in_mode(a, "overlap");
    assert_int_equal(domain_number(b, "faults") + domain_number(c, "faults"), 0);
    assert_int_equal(await_server(0), server);
    assert_intact();
}

/* MPS ends both kernels, and then both streams go on. */
static void no_work_succeeds_beside_a_failed_assertion_of_its_own_domain(void **state) {
    start_daemon("[daemon]\nquarantine = 0\nmax_backoff = 0\n" DOMAIN("a", OVERLAPS));
    a = furnish("a");
    load_as(a, "s", STATEFUL);
    gantry_view value = new_ints(a, NULL, 1);
    gantry_launch_options insist = *ONE_THREAD("insist", gantry_pointer(value));
    insist.module = gantry_by_name("s");
    gantry_handle other;
    assert_ok_on(a, gantry_stream(a, NULL, &other));
    for (int round = 0; round < 5; round++) {
        /* A new worker loads the module only while it is idle. */
        assert_ok_on(a, gantry_fill(a, value, gantry_int(12345), NULL));
        assert_ok_on(a, gantry_launch(a, &insist, NULL));
        assert_ok_on(a, gantry_fill(a, value, gantry_int(0), NULL));
        Gate gate = gate_close(a, WORK(.stream = other));
        assert_refused_on(a, gantry_launch(a, &insist, NULL), MAYBE_FAULT, "CUDA_ERROR_ASSERT");
        assert_refused_on(a, gantry_finish(a, gate.ticket), MAYBE_FAULT, "CUDA_ERROR_ASSERT");
    }
}

static void an_address_of_another_domain_leads_nowhere(void **state) {
    begin(OVERLAPPING_A_B_C);
    int64_t address = shown_number(b, NAMED("x"), "address");
    int32_t value;
    assert_ok_on(b, peek(b, address, &value));
    assert_refused_on(a, peek(a, address, &value), FAULT, "follow crashed");
}

static void a_timeout_disturbs_nobody(void **state) {
    begin(OVERLAPPING_A_B_C);
    pid_t server = await_server(0), worker = serve_in_mode(a, "overlap");
    Gate gate = gate_close(b, NULL);
    time_out(a);
    assert_true(!has_stand_in || was_recorded("terminated", worker));
    serve_in_mode(a, "overlap");
    gate_open(b, gate);
    assert_int_equal(domain_number(b, "faults") + domain_number(c, "faults"), 0);
    assert_int_equal(await_server(0), server);
    assert_intact();
}

static void stopping_the_daemon_terminates_busy_workers(void **state) {
    need_stand_in();
    start_daemon("[daemon]\nstop_wait = 0\n" DOMAIN("a", OVERLAPS));
    a = furnish("a");
    pid_t worker = serve_in_mode(a, "overlap");
    Gate gate = gate_close(a, NULL);
    kill(served->pid, SIGTERM);
    assert_refused_on(a, gantry_finish(a, gate.ticket), DISCONNECTED, "");
    assert_true(was_recorded("terminated", worker));
    eventually(has_ended(served->pid));
}

static void assert_server_replaced(pid_t server, Gate gate) {
    assert_true(has_ended(server));
    assert_refused_on(b, gantry_finish(b, gate.ticket), ABORTED, "had to be replaced");
    serve_in_mode(b, "overlap");
    await_server(server);
    assert_intact();
}

static void a_server_that_cannot_terminate_is_replaced(void **state) {
    need_stand_in();
    set_variable("STAND_IN_BROKEN", "terminate");
    begin(OVERLAPPING_A_B_C);
    pid_t server = await_server(0);
    Gate gate = gate_close(b, NULL);
    time_out(a);
    assert_server_replaced(server, gate);
}

static void a_worker_that_is_killed_at_work_costs_the_others_theirs(void **state) {
    begin(OVERLAPPING_A_B_C);
    pid_t server = await_server(0), idle = serve_in_mode(c, "overlap");
    kill(idle, SIGKILL);
    eventually(domain_number(c, "faults") == 1);
    assert_int_equal(await_server(0), server);

    Gate own = gate_close(a, NULL), other = gate_close(b, NULL);
    kill((pid_t)domain_number(a, "workers.0.pid"), SIGKILL);
    assert_refused_on(a, gantry_finish(a, own.ticket), MAYBE_FAULT, "");
    if (has_stand_in) {
        assert_non_null(strstr(gantry_last_error(a)->message, "signal 9"));
        assert_server_replaced(server, other);
        return;
    }
    /* On a GPU its kernel may crash for want of its memory, before the process can be reaped. */
    gantry_code code = gantry_finish(b, other.ticket);
    assert_true(code == GANTRY_E_MAYBE_FAULT || code == GANTRY_E_ABORTED);
    serve_in_mode(b, "overlap");
    assert_intact();
}

static void a_server_that_never_recovers_is_replaced(void **state) {
    need_stand_in();
    set_variable("STAND_IN_BROKEN", "recovery");
    start_daemon(OVERLAPPING_A_B_C);
    a = furnish("a");
    pid_t server = await_server(0);
    assert_refused_on(a, crash(a), FAULT, "");
    serve_in_mode(a, "overlap");
    assert_true(has_ended(server));
}

static void an_offender_is_moved_and_disturbs_nobody_after(void **state) {
    begin(OVERLAPPING_A_B_C);
    assert_refused_on(a, crash(a), FAULT, "");
    time_out(a);
    serve_in_mode(a, "overlap");
    assert_refused_on(a, crash(a), FAULT, "");
    serve_in_mode(a, "turns");
    assert_non_null(strstr(domain_text(a, "obstacle"), "quarantine"));

    serve_in_mode(b, "overlap");
    Gate gate = gate_close(b, NULL);
    for (int i = 0; i < 3; i++)
        assert_refused_on(a, crash(a), FAULT, "");
    time_out(a);
    gate_open(b, gate);
    assert_intact();

    assert_ok(gantry_limit(gpu, "a", &(gantry_quota){"overlap", "yes"}, 1));
    serve_in_mode(a, "overlap");
}

static gantry_code spin_on_all(gantry_connection *client, const gantry_work *work) {
    gantry_launch_options spin = *ONE_THREAD("spin", U64(10000000000));
    spin.grid = spin.block = (gantry_shape){0};
    spin.spec = "par(device) par(block=1) par(thread=1)";
    return gantry_launch(client, &spin, work);
}

static void a_launch_on_several_devices_offends_only_once(void **state) {
    start_daemon("[daemon]\ndevices = 0, 0, 0\nmax_backoff = 1ms\n" DOMAIN("a", OVERLAPS));
    a = furnish("a");
    for (int i = 0; i < 3; i++) {
        serve_in_mode(a, "overlap");
        assert_refused_on(a, spin_on_all(a, WORK(.timeout_ns = 20 * (uint64_t)MILLISECONDS)),
                          TIMEOUT, "spin was stopped");
    }
    serve_in_mode(a, "turns");
}

static void a_domain_on_one_gpu_twice_is_one_suspect(void **state) {
    start_daemon("[daemon]\ndevices = 0, 0\n" DOMAIN("a", OVERLAPS));
    a = furnish("a");
    gantry_handle stream;
    assert_ok_on(
        a,
        gantry_stream(a, GANTRY_OPTIONS(gantry_stream_options, .device = gantry_uint(1)), &stream));
    Gate gate = gate_close(a, NULL);
    assert_refused_on(a,
                      gantry_launch(a, ONE_THREAD("store", U64(8), I32(0)), WORK(.stream = stream)),
                      MAYBE_FAULT, "1 domain had kernels");
    assert_refused_on(a, gantry_finish(a, gate.ticket), MAYBE_FAULT, "1 domain had kernels");
    assert_pattern(a, NAMED("x"), 'a', BYTES);
}

static void an_offender_cannot_hide_behind_a_busy_neighbour(void **state) {
    begin(OVERLAPPING_A_B_C);
    for (int i = 0; i < 3; i++) {
        Gate gate = gate_close(b, NULL);
        assert_refused_on(a, crash(a), MAYBE_FAULT, "");
        assert_refused_on(b, gantry_finish(b, gate.ticket), MAYBE_FAULT, "");
    }
    serve_in_mode(a, "turns");
    serve_in_mode(c, "overlap");
    Gate gate = gate_close(b, NULL);
    assert_refused_on(a, crash(a), FAULT, "");
    gate_open(b, gate);
}

static void a_quarantine_ends(void **state) {
    start_daemon("[daemon]\nquarantine = 200ms\n" DOMAIN("a", OVERLAPS));
    a = furnish("a");
    for (int i = 0; i < 3; i++)
        assert_refused_on(a, crash(a), FAULT, "");
    assert_int_equal(count_in_log("a is in quarantine"), 1);
    eventually(!gantry_launch(a, ONE_THREAD("empty"), NULL) &&
               !strcmp(domain_text(a, "mode"), "overlap"));
    serve_in_mode(a, "overlap");
}

static gantry_connection *enter_on_device_1(const char *domain) {
    gantry_connection *client = daemon_connect(
        served, GANTRY_OPTIONS(gantry_connect_options, .domain = domain, .device = gantry_int(1)));
    load_as(client, "k", KERNELS);
    return client;
}

static void a_crash_reaches_every_device_that_is_the_same_gpu(void **state) {
    start_daemon("[daemon]\ndevices = 0, 0\n[default]\n" OVERLAPS);
    a = furnish("a");
    b = enter_on_device_1("b");
    pid_t server = await_server(0), poisoned = serve_in_mode(b, "overlap");
    assert_refused_on(a, crash(a), FAULT, "");
    assert_int_not_equal(serve_in_mode(b, "overlap"), poisoned);
    assert_int_equal(await_server(0), server);
    gantry_disconnect(b);
}

static void a_crash_does_not_reach_another_gpu(void **state) {
    need_stand_in();
    daemon_cpu_devices = "2";
    start_daemon("[default]\n" OVERLAPS);
    daemon_cpu_devices = "1";
    a = furnish("a");
    b = enter_on_device_1("b");
    Gate gate = gate_close(b, NULL);
    assert_refused_on(a, crash(a), FAULT, "");
    serve_in_mode(a, "overlap");
    gate_open(b, gate);
    gantry_disconnect(b);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        overlap_test(idle_domains_see_no_error),
        overlap_test(a_domain_that_takes_turns_is_untouched),
        overlap_test(running_kernels_are_all_suspected),
        overlap_test(a_failed_assertion_disturbs_nobody),
        overlap_test(no_work_succeeds_beside_a_failed_assertion_of_its_own_domain),
        overlap_test(an_address_of_another_domain_leads_nowhere),
        overlap_test(a_timeout_disturbs_nobody),
        overlap_test(stopping_the_daemon_terminates_busy_workers),
        overlap_test(a_server_that_cannot_terminate_is_replaced),
        overlap_test(a_worker_that_is_killed_at_work_costs_the_others_theirs),
        overlap_test(a_server_that_never_recovers_is_replaced),
        overlap_test(an_offender_is_moved_and_disturbs_nobody_after),
        overlap_test(a_launch_on_several_devices_offends_only_once),
        overlap_test(a_domain_on_one_gpu_twice_is_one_suspect),
        overlap_test(an_offender_cannot_hide_behind_a_busy_neighbour),
        overlap_test(a_quarantine_ends),
        overlap_test(a_crash_reaches_every_device_that_is_the_same_gpu),
        overlap_test(a_crash_does_not_reach_another_gpu),
    };
    return run_overlap_tests("overlap-crashes", tests);
}
