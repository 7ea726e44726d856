/* Many clients, killed at every stage of their work. Nobody else may notice, and nothing may leak.
 */
#include <err.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "tests/system/daemon/support.h"

#ifdef __SANITIZE_ADDRESS__
#define MEMORY_IS_TELLING false /* freed memory is held back, to catch its use */
#else
#define MEMORY_IS_TELLING true
#endif

typedef struct {
    size_t descriptors;
    int64_t device_memory, host_memory;
} Books;

static Books read_books(void) {
    assert_ok(gantry_limit(gpu, NULL, NULL, 0));
    const gantry_node *limits = gantry_last_result(gpu)->reply;
    return (Books){count_descriptors(served->pid), number_at(limits, "used.device_memory"),
                   number_at(limits, "used.host_memory")};
}

static bool books_are(Books expected) {
    Books books = read_books();
    return !memcmp(&books, &expected, sizeof books);
}

/* With the kernels loaded, a spare started and all that lingers gone. */
static Books settled_books(void) {
    load_as(gpu, "k", KERNELS);
    ready_spare();
    eventually(read_books().host_memory == 0 && !domain_number(gpu, "reserved_bytes"));
    return read_books();
}

/* Children cannot use cmocka; their exit status speaks for them. */
static void insist(gantry_connection *client, gantry_code code) {
    if (code) {
        warnx("%s", gantry_last_error(client)->message);
        _exit(EXIT_FAILURE);
    }
}

static void do_one_job(gantry_connection *client, uint64_t *random) {
    size_t count = 1 + random_next(random) % (UINT64_C(1) << random_next(random) % 16);
    int32_t *values = (int32_t *)pattern(random_next(random), 4 * count), *back = NULL;
    int32_t amount = (int32_t)(random_next(random) % 100);
    bool by_host = random_next(random) % 8 == 0;
    gantry_handle buffer, host, stream;
    const gantry_buffer_options *ints = BUFFER(.dtype = GANTRY_I32, .shape = GANTRY_SHAPE(count));
    int64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (values[i] /= 2) + 3 * amount;

    insist(client, gantry_stream(client, NULL, &stream));
    insist(client, gantry_put(client, ints, values, 4 * count, &buffer));
    gantry_launch_options add =
        *ONE_THREAD("add", gantry_pointer(HELD(buffer)), I32((int)count), I32(amount));
    add.block.extents[0] = 64;
    for (int i = 0; i < 3; i++)
        insist(client, gantry_launch(client, &add, WORK(.flags = GANTRY_FORGET, .stream = stream)));
    insist(client, gantry_reduce(client,
                                 GANTRY_OPTIONS(gantry_reduce_options, .from = HELD(buffer),
                                                .ops = {GANTRY_SUM}),
                                 WORK(.stream = stream)));
    bool right = gantry_last_result(client)->columns[0]->value.i == sum;
    if (by_host) {
        insist(client, gantry_alloc_host(client, ints, (void **)&back, &host));
        insist(client, gantry_copy(client, HELD(host), HELD(buffer), NULL));
    } else {
        insist(client,
               gantry_read(client, HELD(buffer), back = malloc(4 * count), 4 * count, NULL));
    }
    for (size_t i = 0; i < count; i++)
        right &= back[i] == values[i] + 3 * amount;
    if (!right)
        errx(EXIT_FAILURE, "a result was wrong");

    free(values);
    if (by_host)
        insist(client, gantry_release(client, host));
    else
        free(back);
    insist(client, gantry_release(client, buffer) ?: gantry_release(client, stream));
}

static pid_t start_child(void) {
    fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    return child;
}

static void expect_killed(pid_t child) {
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

static pid_t start_worker(uint64_t seed, atomic_long *jobs) {
    pid_t child = start_child();
    if (child)
        return child;
    gantry_connection *client = daemon_connect(
        served, GANTRY_OPTIONS(gantry_connect_options, .flags = seed % 2 ? GANTRY_NO_RING : 0,
                               .spin_ns = gantry_int(0)));
    for (;; ++*jobs)
        do_one_job(client, &seed);
}

static void sixty_four_clients_work_while_they_are_killed(void **state) {
    enum {
        CLIENTS = 64,
        KILLS = 300,
        JOBS_A_KILL = 5,
    };
    Books before = settled_books();
    atomic_long *jobs =
        mmap(NULL, sizeof *jobs, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t children[CLIENTS];
    uint64_t random = 6;
    size_t early = 0;
    for (size_t i = 0; i < CLIENTS; i++)
        children[i] = start_worker(random_next(&random), jobs);
    for (int kills = 1; kills <= KILLS; kills++) {
        eventually(*jobs >= kills * JOBS_A_KILL);
        pid_t *victim = &children[random_next(&random) % CLIENTS];
        kill(*victim, SIGKILL);
        expect_killed(*victim);
        *victim = start_worker(random_next(&random), jobs);
        early = kills == KILLS / 3 ? resident_bytes(served->pid) : early;
    }
    for (size_t i = 0; i < CLIENTS; i++) {
        kill(children[i], SIGKILL);
        expect_killed(children[i]);
    }
    eventually(books_are(before));
    assert_int_equal(domain_number(gpu, "faults"), 0);
    assert_true(!MEMORY_IS_TELLING || resident_bytes(served->pid) < early + 2 * MIB);
}

static void count_down(void *pieces_left, uint64_t done, uint64_t total) {
    if (--*(int *)pieces_left < 0)
        raise(SIGKILL);
}

static void a_transfer_that_is_cut_off_changes_no_name(void **state) {
    enum {
        SIZE = 6 * MIB
    };
    Books before = settled_books();
    gantry_view old = put_pattern(gpu, "data", 1, 1000);
    uint8_t *data = pattern(2, SIZE);
    for (int stage = 0; stage < 6; stage++) {
        pid_t child = start_child();
        if (child == 0) {
            int pieces_left = stage / 2;
            gantry_connection *client = daemon_connect(
                served,
                GANTRY_OPTIONS(gantry_connect_options, .on_progress = count_down,
                               .context = &pieces_left, .flags = stage % 2 ? GANTRY_NO_RING : 0));
            _exit(gantry_put(
                client, BUFFER(.name = "data", .dtype = GANTRY_U8, .shape = GANTRY_SHAPE(SIZE)),
                data, SIZE, NULL));
        }
        expect_killed(child);
        eventually(domain_number(gpu, "buffers") == 1);
        assert_pattern(gpu, old, 1, 1000);
    }
    free(data);
    assert_ok(gantry_remove(gpu, "data"));
    eventually(books_are(before));
}

/* A stopped worker holds each request at the stage where it first needs the device. */
static void a_client_may_leave_while_any_request_waits(void **state) {
    static const char *const requests[] = {
        "'alloc', [{'dtype': 'u8', 'shape': 3000000}]",
        "'put', [{'dtype': 'u8', 'data': 'abc', 'name': 'never'}]",
        "'load', [{'image': '.version 7.0 nonsense'}]",
        "'launch', [{'module': 'k', 'kernel': 'empty', 'grid': 1, 'block': 1}]",
        "'launch', [{'module': 'k', 'kernel': 'empty', 'grid': 3, 'block': 7, 'cluster': 3}]",
    };
    Books before = settled_books();
    pid_t worker = (pid_t)domain_number(gpu, "workers.0.pid");
    for (size_t i = 0; i < sizeof requests / sizeof *requests; i++) {
        kill(worker, SIGSTOP);
        Wire *wire = wire_open(served);
        wire_send(wire, "[0, 1, %s]", requests[i]);
        usleep(20 * 1000);
        wire_close(wire);
        usleep(20 * 1000);
        kill(worker, SIGCONT);
        eventually(books_are(before));
    }
    assert_refused(gantry_open(gpu, "never", NULL), NOT_FOUND, "");
}

static void a_thousand_idle_clients_are_all_served(void **state) {
    static Wire *idle[1000];
    Books before = settled_books();
    size_t resident = resident_bytes(served->pid);
    for (size_t i = 0; i < 1000; i++)
        wire_call(idle[i] = wire_open(served), "hello", "{}");
    assert_true(!MEMORY_IS_TELLING || resident_bytes(served->pid) < resident + 1000 * (32 << 10));
    for (size_t i = 0; i < 1000; i++) {
        wire_call(idle[i], "launch", "{'module': 'k', 'kernel': 'empty', 'grid': 1, 'block': 1}");
        wire_close(idle[i]);
    }
    eventually(books_are(before));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        system_test(a_client_may_leave_while_any_request_waits),
        system_test(a_thousand_idle_clients_are_all_served),
        system_test(sixty_four_clients_work_while_they_are_killed),
        system_test(a_transfer_that_is_cut_off_changes_no_name),
    };
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    return run_system_tests("soak", tests,
                            "[daemon]\nlinger = 50ms\ndrain_wait = 50ms\ngrace = 1min\n");
}
