/* What one domain cannot do to another, and what an administrator can. */
#include <string.h>

#include "tests/system/sharing/support.h"

enum {
    SECRET_BYTES = 1000
};

static gantry_connection *alice_with_a_secret(void) {
    gantry_connection *owner = enter_with_kernels(&alice, NULL);
    put_pattern(owner, "secret", 1, SECRET_BYTES);
    return owner;
}

static void a_stranger_cannot_name_or_read_anything(void **state) {
    gantry_connection *owner = alice_with_a_secret(), *other = enter_with_kernels(&bob, NULL);
    gantry_view secret = NAMED(ALICE "/secret"), mine = put_pattern(other, NULL, 2, SECRET_BYTES);
    const gantry_node *description;
    uint8_t data[SECRET_BYTES];
    gantry_launch_options borrowed_kernel = *ONE_THREAD("empty");
    borrowed_kernel.module.name = ALICE "/k";

#define assert_hidden(call) assert_refused_on(other, call, NOT_FOUND, "is shared with " BOB)
    assert_hidden(gantry_show(other, secret.object, &description));
    assert_hidden(gantry_show(other, gantry_by_name(ALICE "/absent"), &description));
    assert_hidden(gantry_open(other, secret.object.name, NULL));
    assert_hidden(gantry_read(other, secret, data, sizeof data, NULL));
    assert_hidden(gantry_write(other, secret, "x", 1, NULL));
    assert_hidden(gantry_fill(other, secret, gantry_int(0), NULL));
    assert_hidden(gantry_copy(other, mine, secret, NULL));
    assert_hidden(gantry_reduce(
        other, GANTRY_OPTIONS(gantry_reduce_options, .from = secret, .ops = {GANTRY_SUM}), NULL));
    assert_hidden(gantry_launch(other, ONE_THREAD("store", gantry_pointer(secret), I32(1)), NULL));
    assert_hidden(gantry_launch(other, &borrowed_kernel, NULL));
    assert_hidden(gantry_clear(other, secret.object));
    assert_hidden(gantry_share(other, secret.object, CAROL, 0));
    assert_hidden(gantry_export(other, secret.object, &(int){0}));
#undef assert_hidden

    assert_refused_on(other, gantry_open(other, "secret", NULL), NOT_FOUND, "the domain " BOB);
    put_pattern(other, "secret", 3, SECRET_BYTES);
    assert_int_not_equal(
        gantry_alloc(other, BUFFER(.name = ALICE "/new", .dtype = GANTRY_U8), NULL), GANTRY_OK);
    assert_null(listed(owner, NULL, "new"));
    assert_pattern(owner, NAMED("secret"), 1, SECRET_BYTES);
}

static void a_handle_means_nothing_to_a_stranger(void **state) {
    gantry_connection *owner = enter(&alice, NULL), *other = enter(&bob, NULL);
    gantry_view held = put_pattern(owner, NULL, 1, 1);
    assert_refused_on(other, gantry_read(other, held, &(char){0}, 1, NULL), NOT_FOUND, "handle");
}

static void a_strangers_kernel_cannot_follow_an_address(void **state) {
    gantry_connection *owner = alice_with_a_secret(), *other = enter_with_kernels(&bob, NULL);
    int64_t address = shown_number(owner, NAMED("secret"), "address");
    int32_t value;
    assert_ok_on(owner, peek(owner, address, &value));
    assert_refused_on(other, peek(other, address, &value), FAULT, "illegal memory access");

    assert_int_equal(domain_number(owner, "faults"), 0);
    assert_true(status_has(other, "faults", "domain", BOB));
    assert_false(status_has(owner, "faults", "domain", BOB));
}

static void a_stranger_cannot_list_or_watch(void **state) {
    gantry_connection *owner = alice_with_a_secret(), *other = enter(&bob, NULL);
    assert_ok_on(owner, gantry_launch(owner, ONE_THREAD("empty"), NULL));
    const gantry_node *list;
    assert_refused_on(other, gantry_list_domain(other, ALICE, &list), DENIED, "neither a member");
    assert_refused_on(other, gantry_list_domain(other, ALICE ".absent", &list), DENIED, "neither");
    assert_refused_on(other, gantry_limit(other, ALICE, NULL, 0), DENIED, "neither a member");
    assert_null(listed(other, NULL, ALICE "/secret"));

    static const char *const views[][2] = {
        {"domains", "name"}, {"clients", "domain"}, {"kernels", "domain"}};
    for (size_t i = 0; i < sizeof views / sizeof views[0]; i++) {
        assert_false(status_has(other, views[i][0], views[i][1], ALICE));
        assert_true(status_has(owner, views[i][0], views[i][1], ALICE));
        assert_true(status_has(gpu, views[i][0], views[i][1], ALICE));
    }
}

static void a_stranger_cannot_remove_stop_or_limit(void **state) {
    gantry_connection *owner = alice_with_a_secret(), *other = enter(&bob, NULL);
    Gate gate = gate_close(owner, NULL);
    assert_refused_on(other, gantry_remove(other, ALICE "/secret"), DENIED, "only an admin");
    assert_refused_on(other, gantry_remove(other, ALICE "/absent"), DENIED, "only an admin");
    assert_refused_on(other, gantry_kill(other, (uint64_t)client_id(owner)), NOT_FOUND,
                      "no client");
    assert_refused_on(other, gantry_suspend(other, ALICE), DENIED, "only an admin");
    assert_refused_on(other, gantry_resume(other, ALICE), DENIED, "only an admin");
    assert_refused_on(other, gantry_limit(other, ALICE, &(gantry_quota){"timeout", "1ns"}, 1),
                      DENIED, "only an admin");
    gate_open(owner, gate);
    assert_pattern(owner, NAMED("secret"), 1, SECRET_BYTES);
}

static void a_user_manages_its_other_domains(void **state) {
    gantry_connection *owner = alice_with_a_secret(), *same = enter(&alice, "dev");
    assert_non_null(listed(same, ALICE, "secret"));
    assert_refused_on(same, gantry_open(same, ALICE "/secret", NULL), NOT_FOUND, "is shared with");
    assert_ok_on(same, gantry_remove(same, ALICE "/secret"));
    assert_ok_on(same, gantry_kill(same, (uint64_t)client_id(owner)));
}

static void an_administrator_lists_removes_and_kills_but_does_not_read(void **state) {
    reload(OPEN_TO_ALL "admin = " CAROL "\n");
    gantry_connection *owner = alice_with_a_secret(), *admin = enter(&carol, NULL);
    assert_non_null(listed(admin, ALICE, "secret"));
    assert_refused_on(admin, gantry_open(admin, ALICE "/secret", NULL), NOT_FOUND,
                      "is shared with");
    assert_ok_on(admin, gantry_remove(admin, ALICE "/secret"));
    assert_null(listed(owner, NULL, "secret"));
    assert_refused_on(admin, gantry_remove(admin, ALICE "/secret"), NOT_FOUND, "secret");

    assert_ok_on(admin, gantry_kill(admin, (uint64_t)client_id(owner)));
    assert_int_not_equal(gantry_sync(owner, NULL), GANTRY_OK);
    assert_non_null(strstr(gantry_last_error(owner)->message, "was killed by " CAROL));
}

static void a_suspended_domains_work_waits(void **state) {
    reload(OPEN_TO_ALL "admin = " CAROL "\n");
    gantry_connection *held = enter_with_kernels(&alice, NULL), *admin = enter(&carol, NULL);
    gantry_connection *other = enter_with_kernels(&bob, NULL);
    gantry_view out = new_ints(held, NULL, 1);
    int64_t launches = domain_number(held, "launches");
    assert_ok_on(admin, gantry_suspend(admin, ALICE));
    gantry_ticket ticket;
    assert_ok_on(held, gantry_launch(held, ONE_THREAD("store", gantry_pointer(out), I32(5)),
                                     WORK(.ticket = &ticket)));
    assert_ok_on(other, gantry_launch(other, ONE_THREAD("empty"), NULL));
    assert_refused_on(held, gantry_resume(held, NULL), DENIED, "only an administrator");
    assert_true(domain_number(held, "suspended"));
    assert_int_equal(domain_number(held, "queued"), 1);
    assert_int_equal(domain_number(held, "launches"), launches);

    assert_ok_on(admin, gantry_resume(admin, ALICE));
    assert_ok_on(held, gantry_finish(held, ticket));
    assert_int_equal(read_int(held, out), 5);
    assert_refused_on(admin, gantry_suspend(admin, ALICE ".absent"), NOT_FOUND, "not in use");
}

static void a_suspension_outlasts_the_domains_clients(void **state) {
    gantry_connection *first = enter(&alice, "held");
    assert_ok(gantry_suspend(gpu, ALICE ".held"));
    leave(first);
    eventually(!status_has(gpu, "clients", "domain", ALICE ".held"));
    reload(OPEN_TO_ALL);
    assert_true(domain_number(enter(&alice, "held"), "suspended"));
    assert_ok(gantry_resume(gpu, ALICE ".held"));
}

static void assert_zeros(gantry_connection *client, gantry_handle buffer, size_t size) {
    char *data = malloc(size), *zeros = calloc(1, size);
    assert_ok_on(client, gantry_read(client, HELD(buffer), data, size, NULL));
    assert_true(memcmp(data, zeros, size) == 0);
    free(data);
    free(zeros);
}

static void reused_memory_shows_nothing_of_its_past(void **state) {
    reload(OPEN_TO_ALL "linger = 0\n");
    const Person *turns[] = {&alice, &bob, &alice, &alice};
    const size_t sizes[] = {SECRET_BYTES, MIB, 6 * MIB};
    for (size_t turn = 0; turn < sizeof turns / sizeof turns[0]; turn++) {
        gantry_connection *client = enter(turns[turn], NULL);
        for (size_t i = 0; i < sizeof sizes / sizeof sizes[0]; i++) {
            gantry_handle buffer;
            assert_ok_on(client, alloc_bytes(client, sizes[i], &buffer));
            assert_zeros(client, buffer, sizes[i]);
            assert_ok_on(client, gantry_fill(client, HELD(buffer), gantry_int(0xab), NULL));
            assert_ok_on(client, gantry_release(client, buffer));
        }
        eventually(domain_number(client, "reserved_bytes") == 0);
    }

    /* A kernel can also reach the rest of the allocation that its buffer lies in. */
    gantry_connection *prier = enter_with_kernels(&bob, NULL);
    gantry_handle small;
    assert_ok_on(prier, alloc_bytes(prier, 1 + MIB, &small));
    int32_t value = -1;
    assert_ok_on(prier,
                 peek(prier, shown_number(prier, HELD(small), "address") + 2 * MIB - 4, &value));
    assert_int_equal(value, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        sharing_test(a_stranger_cannot_name_or_read_anything),
        sharing_test(a_handle_means_nothing_to_a_stranger),
        sharing_test(a_strangers_kernel_cannot_follow_an_address),
        sharing_test(a_stranger_cannot_list_or_watch),
        sharing_test(a_stranger_cannot_remove_stop_or_limit),
        sharing_test(a_user_manages_its_other_domains),
        sharing_test(an_administrator_lists_removes_and_kills_but_does_not_read),
        sharing_test(a_suspended_domains_work_waits),
        sharing_test(a_suspension_outlasts_the_domains_clients),
        sharing_test(reused_memory_shows_nothing_of_its_past),
    };
    return run_system_tests("sharing isolation", tests, NULL);
}
