#include "daemon/broker/methods/authority.h"

#include <inttypes.h>

#include "daemon/broker/broker.h"
#include "daemon/broker/log.h"
#include "daemon/broker/queue/window.h"

bool is_admin(const Request *request) {
    return peer_is_admin(&request->client->peer, &request->broker->config);
}

bool may_manage(const Request *request, const char *domain) {
    return !strcmp(domain, request->domain->name) || is_admin(request) ||
           access_is_member(request->broker, &request->client->peer, domain);
}

bool may_see_client(const Request *request, const Client *client) {
    if (client->gone && !client->queued)
        return false;
    return client->domain ? may_manage(request, client->domain->name)
                          : client->peer.uid == request->client->peer.uid || is_admin(request);
}

bool authorize_domain(Request *request, Value asked, char name[DOMAIN_NAME_SIZE]) {
    memcpy(name, request->domain->name, DOMAIN_NAME_SIZE);
    if (asked && !access_full_name(request->broker, &request->client->peer, value_text(asked), name,
                                   request->error))
        return false;
    return may_manage(request, name) ||
           refuse(request->error, DENIED,
                  "%s is neither a member of the domain %s nor an administrator",
                  request->client->peer.user, name);
}

static bool require_admin(Request *request, const char *action) {
    return is_admin(request) ||
           refuse(request->error, DENIED, "only an administrator can %s", action);
}

bool method_kill(Request *request) {
    uint64_t id = request->fields.client->via.u64;
    if (id == request->client->id)
        return refuse(request->error, INVALID, "client %" PRIu64 " is this one", id);
    list_for_each (Client, client, &request->broker->clients, in_broker) {
        if (client->id != id || !may_see_client(request, client))
            continue;
        Error why;
        error_set(&why, GANTRY_E_CANCELLED, "client %" PRIu64 " was killed by %s", id,
                  request->client->peer.user);
        windows_stop_client(client, &why);
        client_close(client, &why);
        return true;
    }
    return refuse(request->error, NOT_FOUND,
                  "there is no client %" PRIu64 " in your domains; status lists them", id);
}

static bool set_suspended(Request *request, bool suspended) {
    char name[DOMAIN_NAME_SIZE];
    if (!require_admin(request, "suspend or resume a domain") ||
        !authorize_domain(request, request->fields.domain, name))
        return false;
    Domain *domain = domain_find(request->broker, name);
    if (!domain)
        return refuse(request->error, NOT_FOUND, "the domain %s is not in use", name);
    domain_suspend(domain, suspended);
    log_event(LOG_NOTICE, "%s %s %s", request->client->peer.user,
              suspended ? "suspended" : "resumed", name);
    return true;
}

bool method_suspend(Request *request) {
    return set_suspended(request, true);
}

bool method_resume(Request *request) {
    return set_suspended(request, false);
}

/* Limits */

static void pack_setting(Container *map, const char *key, uint64_t value) {
    if (value == UNLIMITED)
        pack_nil(pack_key(map, key));
    else
        pack_unsigned(pack_key(map, key), value);
}

#define PACK_SETTING(name, ...) pack_setting(map, #name, settings->name);

void pack_limits(const Config *settings, Container *map) {
    LIMIT_SETTINGS(PACK_SETTING)
}

void pack_quota(const Quota *settings, Container *map) {
    QUOTA_SETTINGS(PACK_SETTING)
}

static bool change_quota(Quota *quota, const msgpack_object_kv *entry, Error *error) {
    char text[64] = "none";
    Value value = &entry->val;
    if (!field_check(&entry->key, TYPE_TEXT, "a quota's name", error) ||
        (!value_is_text(value) && value->type != MSGPACK_OBJECT_NIL &&
         !field_check(value, TYPE_UNSIGNED, "a quota", error)))
        return false;
    Text key = value_text(&entry->key);
    if (value_is_text(value)) {
        Text given = value_text(value);
        snprintf(text, sizeof text, "%.*s", (int)MIN(given.length, sizeof text - 1), given.data);
        if (strlen(text) < given.length)
            return refuse(error, INVALID, "the value of %.*s is over %zu bytes, or holds a NUL",
                          TEXT_ARGS(key), sizeof text - 1);
    }
    return quota_set(quota, key, value->via.u64, value_is_unsigned(value) ? NULL : text, error);
}

bool method_limit(Request *request) {
    char name[DOMAIN_NAME_SIZE];
    Value changes = request->fields.limits;
    size_t count = changes ? changes->via.map.size : 0;
    if ((count && !require_admin(request, "change a quota")) ||
        !authorize_domain(request, request->fields.domain, name))
        return false;
    Account *account = access_account(request->broker, name, request->error);
    if (!account)
        return false;

    Quota quota = account->quota;
    for (size_t i = 0; i < count; i++)
        if (!change_quota(&quota, &changes->via.map.ptr[i], request->error))
            return false;
    account->quota = quota;
    if (count)
        log_event(LOG_NOTICE, "%s changed the quotas of %s", request->client->peer.user,
                  account->name);

    Container *reply = request_reply(request);
    pack_string(pack_key(reply, "account"), account->name);
    Container limits = pack_map(pack_key(reply, "limits"));
    pack_quota(&quota, &limits);
    Container used = pack_map(pack_key(reply, "used"));
    for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++)
        pack_unsigned(pack_key(&used, memory_kind_name(kind)), account->memory[kind].used);
    pack_unsigned(pack_key(&used, "queued"), account->queued);
    return true;
}
