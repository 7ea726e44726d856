/* Who wakes whom when everyone spins and naps, which a machine of few CPUs does only if told to. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

#include "tests/system/daemon/support.h"

/* How often its main thread has gone to sleep. */
static long count_sleeps(pid_t pid) {
    static const char key[] = "\nvoluntary_ctxt_switches:";
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    char *status = read_file(path, NULL);
    const char *line = strstr(status, key);
    long count = line ? strtol(line + strlen(key), NULL, 10) : -1;
    free(status);
    return count;
}

static bool stays_asleep(pid_t pid) {
    long before = count_sleeps(pid);
    usleep(30000);
    return process_is(pid, "sleeping") && count_sleeps(pid) == before;
}

static pid_t use_worker(gantry_connection *client) {
    assert_int_equal(read_int(client, new_ints(client, NULL, 1)), 0);
    return (pid_t)domain_number(client, "workers.0.pid");
}

static void a_request_wakes_its_own_worker_without_the_broker(void **state) {
    if (count_sleeps(getpid()) <= 0)
        skip_because("this system does not count context switches");
    gantry_connection *other = join("other");
    pid_t ours = use_worker(gpu), theirs = use_worker(other);
    eventually(stays_asleep(ours) && stays_asleep(theirs) && process_is(served->pid, "sleeping"));
    kill(served->pid, SIGSTOP);
    eventually(process_is(served->pid, "stopped"));

    long our_sleeps = count_sleeps(ours), their_sleeps = count_sleeps(theirs);
    gantry_ticket ticket;
    assert_ok(gantry_sync(gpu, WORK(.ticket = &ticket)));
    eventually(count_sleeps(ours) > our_sleeps);
    /* The request is still unread, and must not keep the worker up. */
    eventually(stays_asleep(ours));
    assert_int_equal(count_sleeps(theirs), their_sleeps);

    kill(served->pid, SIGCONT);
    assert_ok(gantry_finish(gpu, ticket));
    gantry_disconnect(other);
}

static gantry_connection *join_spinning(void) {
    gantry_connection *client =
        daemon_connect(served, GANTRY_OPTIONS(gantry_connect_options, .spin_ns = gantry_int(1000)));
    load_as(client, "k", KERNELS);
    return client;
}

static void the_broker_stops_watching_a_kernel_that_goes_on_and_on(void **state) {
    gantry_connection *client = join_spinning();
    Gate gate = gate_close(client, NULL);
    /* In the end it wakes only for a review every 10 ms, and not for each nap. */
    long sleeps;
    eventually((sleeps = count_sleeps(served->pid), usleep(30000),
                process_is(served->pid, "sleeping") && count_sleeps(served->pid) - sleeps < 20));
    assert_int_equal(gantry_wait(client, gate.ticket, 150 * MILLISECONDS), 0);
    gate_open(client, gate);
    gantry_disconnect(client);
}

/* After each pause the worker warms up, on the driver's stream of the other priority. */
static void work_ends_on_streams_of_two_priorities_in_turn(void **state) {
    gantry_connection *client = join_spinning();
    gantry_view counter = new_ints(client, NULL, 1);
    gantry_handle streams[2] = {0};
    assert_ok_on(client, gantry_stream(client, GANTRY_OPTIONS(gantry_stream_options, .priority = 3),
                                       &streams[1]));
    const gantry_launch_options *add = ONE_THREAD("add", gantry_pointer(counter), I32(1), I32(1));
    for (int i = 0; i < 100; i++) {
        usleep(12000);
        gantry_ticket ticket;
        assert_ok_on(client,
                     gantry_launch(client, add, WORK(.stream = streams[i % 2], .ticket = &ticket)));
        assert_true(gantry_wait(client, ticket, 10000 * (int64_t)MILLISECONDS));
        assert_ok_on(client, gantry_finish(client, ticket));
    }
    assert_int_equal(read_int(client, counter), 100);
    gantry_disconnect(client);
}

static volatile sig_atomic_t alarms;

static void count_alarm(int number) {
    alarms++;
}

static void a_signal_ends_a_wait_that_naps_and_the_mask_is_as_it_was(void **state) {
    gantry_connection *client = join_spinning();
    Gate gate = gate_close(client, NULL);
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_alarm}, NULL);

    /* It repeats, in case one comes before the wait has begun. */
    alarms = 0;
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL);
    gantry_ticket ended = gantry_wait(client, gate.ticket, -1);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    assert_int_equal(ended, 0);
    assert_true(alarms > 0);

    sigprocmask(SIG_BLOCK, NULL, &blocked);
    assert_true(sigismember(&blocked, SIGUSR1));
    assert_false(sigismember(&blocked, SIGALRM));
    gate_open(client, gate);
    gantry_disconnect(client);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        system_test(a_request_wakes_its_own_worker_without_the_broker),
        system_test(the_broker_stops_watching_a_kernel_that_goes_on_and_on),
        system_test(work_ends_on_streams_of_two_priorities_in_turn),
        system_test(a_signal_ends_a_wait_that_naps_and_the_mask_is_as_it_was),
    };
    return run_system_tests("waking", tests, "[daemon]\nspin = 1ms\nlinger = 1min\n");
}
