/* libgantry against a scripted peer, for what a real daemon of this version never says. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <gantry.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "protocol/pack.h"

/* It answers each request with the next of its answers, and hangs up after the last. */
static struct {
    char folder[32];
    struct sockaddr_un address;
    int listener;
    pthread_t thread;
    Bytes answers[4];
    size_t count;
} peer;

static gantry_connection *gpu;

static void *serve(void *unused) {
    CLEANUP(close_descriptor) int client = accept(peer.listener, NULL, NULL);
    char request[4096];
    for (size_t i = 0; i < peer.count && read(client, request, sizeof request) > 0; i++)
        send(client, bytes_data(&peer.answers[i]), bytes_length(&peer.answers[i]), MSG_NOSIGNAL);
    return NULL;
}

static Bytes *next_answer(void) {
    return &peer.answers[peer.count++];
}

static void answer_hello(uint64_t protocol) {
    Container hello = pack_reply(next_answer(), 0);
    pack_unsigned(pack_key(&hello, "protocol"), protocol);
}

static void pack_error(Container error, const char *code, const char *message) {
    pack_string(pack_key(&error, "code"), code);
    pack_string(pack_key(&error, "message"), message);
}

static gantry_code connect_to_peer(uint32_t flags) {
    assert_int_equal(pthread_create(&peer.thread, NULL, serve, NULL), 0);
    return gantry_connect(
        GANTRY_OPTIONS(gantry_connect_options, .flags = flags, .socket = peer.address.sun_path),
        &gpu);
}

static int listen_privately(void **state) {
    memset(&peer, 0, sizeof peer);
    snprintf(peer.folder, sizeof peer.folder, "/tmp/gantry-peer-XXXXXX");
    assert_non_null(mkdtemp(peer.folder));
    peer.address.sun_family = AF_UNIX;
    snprintf(peer.address.sun_path, sizeof peer.address.sun_path, "%s/gantry.sock", peer.folder);
    peer.listener = socket(AF_UNIX, SOCK_STREAM, 0);
    return bind(peer.listener, (struct sockaddr *)&peer.address, sizeof peer.address) ||
           listen(peer.listener, 1);
}

static int clean_up(void **state) {
    gantry_disconnect(gpu);
    pthread_join(peer.thread, NULL);
    for (size_t i = 0; i < peer.count; i++)
        bytes_deinit(&peer.answers[i]);
    return close(peer.listener) || unlink(peer.address.sun_path) || rmdir(peer.folder);
}

static void assert_error(gantry_code got, gantry_code code, const char *words) {
    const gantry_error *error = gantry_last_error(gpu);
    if (got != code || error->code != code || !strstr(error->message, words))
        fail_msg("got %s: %s", gantry_code_name(got), error->message);
}

static void another_kind_of_server_is_told_apart(void **state) {
    bytes_append(next_answer(), "HTTP/1.1 400\r\n", 14);
    assert_error(connect_to_peer(0), GANTRY_E_PROTOCOL, "not msgpack-rpc");
    assert_error(gantry_sync(gpu, NULL), GANTRY_E_DISCONNECTED, peer.address.sun_path);
}

static void another_protocol_is_refused(void **state) {
    answer_hello(2);
    assert_error(connect_to_peer(0), GANTRY_E_UNSUPPORTED, "protocol 2");
}

static void the_reason_for_a_hang_up_is_kept(void **state) {
    pack_error(pack_notification(next_answer(), "error"), "limit", "too many clients");
    assert_error(connect_to_peer(0), GANTRY_E_LIMIT, "too many clients");
}

static void a_daemon_without_a_ring_is_used_by_socket(void **state) {
    answer_hello(1);
    Bytes *out = next_answer();
    pack_error(pack_error_reply(out, 0), "unknown_method", "no ring");
    pack_nil(out);
    pack_reply(next_answer(), 0);
    assert_error(connect_to_peer(0), GANTRY_OK, "");
    assert_false(gantry_connection_info(gpu)->ring);
    assert_error(gantry_sync(gpu, NULL), GANTRY_OK, "");
}

static void what_a_newer_daemon_adds_is_passed_on_or_over(void **state) {
    answer_hello(1);
    Bytes *out = next_answer();
    pack_notification(out, "weather");
    Container error = pack_error_reply(out, 0);
    pack_error(error, "too_hot", "it is too hot");
    pack_unsigned(pack_key(&error, "degrees"), 95);
    pack_nil(out);
    assert_error(connect_to_peer(GANTRY_NO_RING), GANTRY_OK, "");
    assert_error(gantry_sync(gpu, NULL), GANTRY_E_OTHER, "it is too hot");
    const gantry_error *refusal = gantry_last_error(gpu);
    assert_int_equal(refusal->ran, GANTRY_RAN_MAYBE);
    assert_int_equal(gantry_node_number(gantry_node_get(refusal->details, "degrees")).i, 95);
}

static void a_reply_to_nothing_ends_the_connection(void **state) {
    answer_hello(1);
    pack_reply(next_answer(), 77);
    assert_error(connect_to_peer(GANTRY_NO_RING), GANTRY_OK, "");
    assert_error(gantry_sync(gpu, NULL), GANTRY_E_PROTOCOL, "request 77");
}

static void half_a_reply_is_a_lost_connection(void **state) {
    answer_hello(1);
    bytes_append(next_answer(), "\x94\x01\x00", 3);
    assert_error(connect_to_peer(GANTRY_NO_RING), GANTRY_OK, "");
    assert_error(gantry_sync(gpu, NULL), GANTRY_E_DISCONNECTED, "lost the connection");
    assert_int_equal(gantry_last_error(gpu)->ran, GANTRY_RAN_MAYBE);
}

static void nodes_take_any_question(void **state) {
    answer_hello(1);
    Container map = pack_reply(next_answer(), 0);
    pack_string(pack_key(&map, "empty"), "");
    pack_binary(pack_key(&map, "bytes"), "a\0b", 3);
    pack_unsigned(pack_key(&map, "huge"), UINT64_MAX);
    Container list = pack_array(pack_key(&map, "list"));
    pack_bool(pack_item(&list), true);
    pack_double(pack_item(&list), 2.5);
    pack_string(pack_item(&list), "last");
    assert_error(connect_to_peer(GANTRY_NO_RING), GANTRY_OK, "");
    const gantry_node *root;
    assert_error(gantry_status(gpu, &root), GANTRY_OK, "");

    const gantry_node *items = gantry_node_get(root, "list"), *bytes = gantry_node_at(root, 1);
    assert_int_equal(gantry_node_length(root), 4);
    assert_string_equal(gantry_node_key(root, 1), "bytes");
    assert_int_equal(gantry_node_length(bytes), 3);
    assert_memory_equal(gantry_node_string(bytes), "a\0b", 4);
    assert_string_equal(gantry_node_string(gantry_node_get(root, "empty")), "");
    assert_int_equal(gantry_node_type(gantry_node_get(root, "huge")), GANTRY_UINT);
    assert_int_equal(gantry_node_number(gantry_node_at(items, 0)).i, 1);
    assert_true(gantry_node_number(gantry_node_at(items, 1)).f == 2.5);
    assert_string_equal(gantry_node_string(gantry_node_at(items, 2)), "last");

    assert_null(gantry_node_at(items, 3));
    assert_null(gantry_node_at(bytes, 0));
    assert_null(gantry_node_get(gantry_node_get(items, "x"), "y"));
    assert_string_equal(gantry_node_key(items, 0), "");
    assert_string_equal(gantry_node_string(root), "");
    assert_int_equal(gantry_node_number(bytes).type, GANTRY_NIL);
}

static void the_socket_is_found_in_the_environment(void **state) {
    answer_hello(1);
    assert_int_equal(pthread_create(&peer.thread, NULL, serve, NULL), 0);
    const gantry_connect_options *options =
        GANTRY_OPTIONS(gantry_connect_options, .flags = GANTRY_NO_RING);
    char missing[64];
    snprintf(missing, sizeof missing, "%s/missing", peer.folder);
    setenv("XDG_RUNTIME_DIR", peer.folder, true);
    setenv("GANTRY_SOCKET", missing, true);
    assert_error(gantry_connect(options, &gpu), GANTRY_E_NO_DAEMON, "gantryd --socket /tmp");
    gantry_disconnect(gpu);

    setenv("GANTRY_SOCKET", "", true);
    assert_error(gantry_connect(options, &gpu), GANTRY_OK, "");
    assert_string_equal(gantry_connection_info(gpu)->socket, peer.address.sun_path);
}

#define peer_test(test) cmocka_unit_test_setup_teardown(test, listen_privately, clean_up)

int main(void) {
    const struct CMUnitTest tests[] = {
        peer_test(another_kind_of_server_is_told_apart),
        peer_test(another_protocol_is_refused),
        peer_test(the_reason_for_a_hang_up_is_kept),
        peer_test(a_daemon_without_a_ring_is_used_by_socket),
        peer_test(what_a_newer_daemon_adds_is_passed_on_or_over),
        peer_test(a_reply_to_nothing_ends_the_connection),
        peer_test(half_a_reply_is_a_lost_connection),
        peer_test(nodes_take_any_question),
        peer_test(the_socket_is_found_in_the_environment),
    };
    return cmocka_run_group_tests_name("client peer", tests, NULL, NULL);
}
