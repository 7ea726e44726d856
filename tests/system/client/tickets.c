/* Pipelined work: tickets, the descriptor for event loops, interruption, and the hot path. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>

#include "tests/system/client/support.h"

enum {
    MILLISECOND = 1000000
};

static gantry_handle new_stream(void) {
    gantry_handle stream;
    assert_ok(gantry_stream(gpu, NULL, &stream));
    return stream;
}

static gantry_ticket sync_ticket(gantry_handle stream) {
    gantry_ticket ticket;
    assert_ok(gantry_sync(gpu, GANTRY_OPTIONS(gantry_work, .stream = stream, .ticket = &ticket)));
    return ticket;
}

/* Far more than the ring and the socket hold, so the library must read while it writes. */
static void each_ticket_gets_its_own_answer(void **state) {
    enum {
        COUNT = 3000,
        WIDTH = 1024
    };
    static int32_t sent[WIDTH], got[COUNT][WIDTH];
    static gantry_ticket tickets[COUNT];
    for (uint32_t flags = 0; flags <= GANTRY_NO_RING; flags++) {
        reconnect(GANTRY_OPTIONS(gantry_connect_options, .flags = flags));
        gantry_view x = vector_of(GANTRY_I32, WIDTH, NULL);
        for (int i = 0; i < COUNT; i++) {
            sent[WIDTH - 1] = i + (int)flags;
            assert_ok(gantry_write(gpu, x, sent, sizeof sent, FORGET));
            assert_ok(gantry_read(gpu, x, got[i], sizeof got[i], TICKET(tickets[i])));
        }
        for (int i = COUNT - 1; i >= 0; i--) {
            assert_ok(gantry_finish(gpu, tickets[i]));
            assert_int_equal(got[i][WIDTH - 1], i + (int)flags);
        }
    }
}

static void finishing_stands_in_for_the_blocking_call(void **state) {
    const float values[] = {1, 7, 2};
    gantry_reduce_options reduce = GANTRY_INIT(gantry_reduce_options, .ops = {GANTRY_ARGMAX},
                                               .from = vector_of(GANTRY_F32, 3, values));
    gantry_ticket good, bad, unsent = 1;
    assert_ok(gantry_reduce(gpu, &reduce, TICKET(good)));
    assert_ok(gantry_fill(gpu, gantry_whole(gantry_by_name("none")), gantry_int(0), TICKET(bad)));
    assert_refused(
        gantry_sync(gpu, GANTRY_OPTIONS(gantry_work, .flags = GANTRY_FORGET, .ticket = &unsent)),
        INVALID, "GANTRY_FORGET");
    assert_int_equal(unsent, 0);

    assert_refused(gantry_finish(gpu, bad), NOT_FOUND, "none");
    assert_ok(gantry_finish(gpu, good));
    assert_int_equal(gantry_last_result(gpu)->columns[0]->index, 1);
    assert_true(gantry_last_result(gpu)->columns[0]->value.f == 7);

    /* A new ticket has taken its place in the table. */
    gantry_ticket next = sync_ticket(0);
    assert_refused(gantry_finish(gpu, good), NOT_FOUND, "no ticket");
    assert_int_equal(gantry_wait(gpu, good, GANTRY_FOREVER), 0);
    assert_ok(gantry_finish(gpu, next));
    assert_int_equal(gantry_wait(gpu, GANTRY_ANY_TICKET, GANTRY_FOREVER), 0);
}

static void waiting_follows_the_order_of_ending(void **state) {
    gantry_handle held = new_stream();
    volatile int *open = close_gate(held);
    gantry_ticket slow = sync_ticket(held), quick = sync_ticket(0);
    assert_int_equal(gantry_wait(gpu, GANTRY_ANY_TICKET, GANTRY_FOREVER), quick);
    assert_int_equal(gantry_wait(gpu, slow, 0), 0);
    assert_int_equal(gantry_wait(gpu, slow, MILLISECOND), 0);
    *open = 1;
    assert_int_equal(gantry_wait(gpu, slow, GANTRY_FOREVER), slow);
    assert_int_equal(gantry_wait(gpu, GANTRY_ANY_TICKET, 0), quick);
    gantry_abandon(gpu, quick);
    assert_int_equal(gantry_wait(gpu, GANTRY_ANY_TICKET, 0), slow);
}

static void an_abandoned_read_writes_nowhere(void **state) {
    gantry_view x = vector_of(GANTRY_U8, 1, "\7");
    volatile int *open = close_gate(0);
    char got = 0;
    gantry_ticket ticket;
    assert_ok(gantry_read(gpu, x, &got, 1, TICKET(ticket)));
    gantry_abandon(gpu, ticket);
    *open = 1;
    assert_ok(gantry_sync(gpu, NULL));
    assert_int_equal(got, 0);
    assert_refused(gantry_finish(gpu, ticket), NOT_FOUND, "no ticket");
}

static void a_queued_ticket_can_be_cancelled(void **state) {
    enum {
        BEYOND_THE_WINDOW = 600
    };
    gantry_view x = vector_of(GANTRY_I32, 1, NULL);
    volatile int *open = close_gate(0);
    for (int i = 0; i < BEYOND_THE_WINDOW; i++)
        assert_ok(gantry_fill(gpu, x, gantry_int(1), FORGET));
    gantry_ticket kept, withdrawn;
    assert_ok(gantry_fill(gpu, x, gantry_int(2), TICKET(kept)));
    assert_ok(gantry_fill(gpu, x, gantry_int(3), TICKET(withdrawn)));
    uint64_t cancelled;
    assert_ok(gantry_cancel(gpu, 0, withdrawn, &cancelled));
    *open = 1;
    assert_int_equal(cancelled, 1);
    assert_refused(gantry_finish(gpu, withdrawn), CANCELLED, "");
    assert_ok(gantry_finish(gpu, kept));
}

static void forgotten_failures_wait_for_sync(void **state) {
    gantry_view x = vector_of(GANTRY_I32, 1, NULL);
    assert_ok(gantry_fill(gpu, gantry_whole(gantry_by_name("none")), gantry_int(0), FORGET));
    assert_refused(gantry_fill(gpu, x, gantry_int(1), NULL), SKIPPED, "");
    assert_int_equal(gantry_last_error(gpu)->cause, GANTRY_E_NOT_FOUND);
    assert_refused(gantry_sync(gpu, NULL), NOT_FOUND, "none");
    assert_ok(gantry_fill(gpu, x, gantry_int(1), NULL));
}

static bool readable(int descriptor, int timeout_ms) {
    return poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, timeout_ms) == 1;
}

static gantry_ticket run_event_loop(int descriptor) {
    gantry_ticket ended = 0;
    while (!ended && readable(descriptor, 30000))
        ended = gantry_wait(gpu, GANTRY_ANY_TICKET, 0);
    return ended;
}

static void the_descriptor_tells_when_a_ticket_has_ended(void **state) {
    for (uint32_t flags = 0; flags <= GANTRY_NO_RING; flags++) {
        reconnect(GANTRY_OPTIONS(gantry_connect_options, .flags = flags));
        int descriptor;
        assert_ok(gantry_descriptor(gpu, &descriptor));
        volatile int *open = close_gate(0);
        gantry_ticket ticket = sync_ticket(0);
        eventually(!gantry_wait(gpu, GANTRY_ANY_TICKET, 0) && !readable(descriptor, 0));
        *open = 1;
        assert_int_equal(run_event_loop(descriptor), ticket);
        assert_ok(gantry_finish(gpu, ticket));

        /* Here another call has already taken the reply from the daemon. */
        ticket = sync_ticket(0);
        assert_ok(gantry_sync(gpu, NULL));
        assert_int_equal(gantry_wait(gpu, GANTRY_ANY_TICKET, 0), ticket);
        assert_true(readable(descriptor, 0));
        assert_ok(gantry_finish(gpu, ticket));
        eventually(!gantry_wait(gpu, GANTRY_ANY_TICKET, 0) && !readable(descriptor, 0));
    }
}

static void the_end_of_the_connection_ends_its_tickets(void **state) {
    int descriptor;
    assert_ok(gantry_descriptor(gpu, &descriptor));
    gantry_ticket answered = sync_ticket(0);
    volatile int *open = close_gate(0);
    gantry_ticket lost = sync_ticket(0);
    assert_int_equal(gantry_wait(gpu, answered, GANTRY_FOREVER), answered);

    gantry_connection *other = daemon_connect(served, NULL);
    assert_ok_on(other,
                 gantry_kill(other, number_at(gantry_connection_info(gpu)->hello, "client")));
    gantry_disconnect(other);
    assert_int_equal(gantry_wait(gpu, lost, GANTRY_FOREVER), lost);
    *open = 1;
    eventually(gantry_sync(gpu, NULL) == GANTRY_E_DISCONNECTED);
    assert_ok(gantry_finish(gpu, answered));
    assert_int_equal(run_event_loop(descriptor), lost);
    assert_int_not_equal(gantry_finish(gpu, lost), GANTRY_OK);
    assert_false(readable(descriptor, 0));
}

static volatile sig_atomic_t signals;

static void count_signal(int signal_number) {
    signals++;
}

static void ring_alarm_every(suseconds_t microseconds) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_signal}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

static volatile int *gate_to_open;

static void open_gate_at_last(int signal_number) {
    if (++signals == 5)
        *gate_to_open = 1;
}

static void a_signal_ends_a_wait_but_not_a_blocking_call(void **state) {
    gate_to_open = close_gate(0);
    gantry_ticket ticket = sync_ticket(0);
    ring_alarm_every(5000);
    assert_int_equal(gantry_wait(gpu, ticket, GANTRY_FOREVER), 0);
    signals = 0;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = open_gate_at_last}, NULL);
    gantry_code code = gantry_finish(gpu, ticket);
    ring_alarm_every(0);
    assert_ok(code);
    assert_true(*gate_to_open);
}

static bool as_told(void *context) {
    return *(bool *)context;
}

static void an_interrupted_call_leaves_the_connection_whole(void **state) {
    bool interrupt = false;
    reconnect(
        GANTRY_OPTIONS(gantry_connect_options, .context = &interrupt, .interrupted = as_told));
    gantry_view x = vector_of(GANTRY_U8, 1, "\7");
    volatile int *open = close_gate(0);
    char got = 0;
    interrupt = true;
    assert_refused(gantry_read(gpu, x, &got, 1, NULL), CANCELLED, "interrupted");
    assert_int_equal(gantry_last_error(gpu)->ran, GANTRY_RAN_MAYBE);
    interrupt = false;
    *open = 1;
    assert_ok(gantry_sync(gpu, NULL));
    assert_int_equal(got, 0);
    assert_ok(gantry_read(gpu, x, &got, 1, NULL));
    assert_int_equal(got, 7);
}

/* The allocator's entry points count their calls, unless a sanitizer has them. */
static volatile size_t allocations;
#ifndef SANITIZED
void *__libc_malloc(size_t size), *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *pointer, size_t size);

GANTRY_API void *malloc(size_t size) {
    allocations++;
    return __libc_malloc(size);
}

GANTRY_API void *calloc(size_t nmemb, size_t size) {
    allocations++;
    return __libc_calloc(nmemb, size);
}

GANTRY_API void *realloc(void *ptr, size_t size) {
    allocations++;
    return __libc_realloc(ptr, size);
}
#endif

static void steady_work_allocates_nothing(void **state) {
#ifdef SANITIZED
    skip_because("a sanitizer has the allocator");
#endif
    size_t before = allocations;
    reconnect(NULL);
    assert_true(allocations > before);
    gantry_launch_options launch = one_thread(load_built(gpu, CLIENT_KERNELS), "empty", NULL);
    gantry_reduce_options reduce =
        GANTRY_INIT(gantry_reduce_options, .ops = {GANTRY_SUM, GANTRY_ARGMIN},
                    .from = vector_of(GANTRY_F32, 100, NULL));
    for (int round = 0; round < 200; round++) {
        if (round == 100)
            before = allocations;
        gantry_ticket ticket;
        assert_ok(gantry_launch(gpu, &launch, FORGET));
        assert_ok(gantry_reduce(gpu, &reduce, TICKET(ticket)));
        assert_ok(gantry_launch(gpu, &launch, NULL));
        assert_ok(gantry_finish(gpu, ticket));
    }
    assert_int_equal(allocations, before);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        system_test(each_ticket_gets_its_own_answer),
        system_test(finishing_stands_in_for_the_blocking_call),
        system_test(waiting_follows_the_order_of_ending),
        system_test(an_abandoned_read_writes_nowhere),
        system_test(a_queued_ticket_can_be_cancelled),
        system_test(forgotten_failures_wait_for_sync),
        system_test(the_descriptor_tells_when_a_ticket_has_ended),
        system_test(the_end_of_the_connection_ends_its_tickets),
        system_test(a_signal_ends_a_wait_but_not_a_blocking_call),
        system_test(an_interrupted_call_leaves_the_connection_whole),
        system_test(steady_work_allocates_nothing),
    };
    return run_system_tests("client tickets", tests, NULL);
}
