#include "daemon/broker/access.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pwd.h>
#include <sys/socket.h>

#include "daemon/broker/broker.h"
#include "daemon/broker/domain.h"
#include "protocol/text.h"

static void name_user(const Config *config, uid_t uid, char name[MAX_DOMAIN_WORD + 1]) {
    const struct passwd *user = getpwuid(uid);
    if (user && is_domain_word(text_of(user->pw_name)) && !isdigit((unsigned char)*user->pw_name) &&
        !config_find_domain(config, user->pw_name))
        snprintf(name, MAX_DOMAIN_WORD + 1, "%s", user->pw_name);
    else
        snprintf(name, MAX_DOMAIN_WORD + 1, "%u", uid);
}

static bool find_user(const char *name, uid_t *uid) {
    const struct passwd *user = isdigit((unsigned char)*name) ? NULL : getpwnam(name);
    char *end;
    unsigned long long number = strtoull(name, &end, 10);
    *uid = user ? user->pw_uid : (uid_t)number;
    return user || (!*end && number < UINT32_MAX);
}

static void read_command(Peer *peer) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/comm", peer->pid);
    CLEANUP(close_descriptor) int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, peer->command, sizeof peer->command);
    length = MAX(length - 1, 0);
    peer->command[length] = '\0';
    text_make_printable(peer->command, (size_t)length);
}

static bool read_groups(Peer *peer, int socket, Error *error) {
    socklen_t size = 0;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) == 0 || errno != ERANGE)
        return true;
    char *room = bytes_reserve(&peer->groups, size);
    if (!room)
        return refuse_no_memory(error);
    if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, room, &size) == 0)
        bytes_commit(&peer->groups, size);
    return true;
}

bool peer_init(Peer *peer, const Config *config, int socket, Error *error) {
    struct ucred credentials;
    *peer = (Peer){0};
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &(socklen_t){sizeof credentials}))
        return refuse(error, DENIED, "cannot tell who is connecting: %m");
    peer->pid = credentials.pid;
    peer->uid = credentials.uid;
    name_user(config, peer->uid, peer->user);
    read_command(peer);
    bytes_append(&peer->groups, &credentials.gid, sizeof credentials.gid);
    return peer->groups.failed ? refuse_no_memory(error) : read_groups(peer, socket, error);
}

void peer_deinit(Peer *peer) {
    bytes_deinit(&peer->groups);
}

static bool is_among(const Peer *peer, const Bytes *people) {
    bytes_for_each (const Principal, principal, people) {
        if (principal->kind == ANYONE || (principal->kind == A_USER && principal->id == peer->uid))
            return true;
        bytes_for_each (const gid_t, group, &peer->groups)
            if (principal->kind == A_GROUP && principal->id == *group)
                return true;
    }
    return false;
}

/* The first configured domain that lists the user. */
static const Section *home_of(const Peer *peer, const Config *config) {
    bytes_for_each (const Section, section, &config->sections)
        if (is_among(peer, &section->members))
            return section;
    return NULL;
}

bool peer_is_admin(const Peer *peer, const Config *config) {
    return peer->uid == 0 || peer->uid == geteuid() || is_among(peer, &config->admin);
}

bool peer_may_connect(const Peer *peer, const Config *config) {
    return peer_is_admin(peer, config) || is_among(peer, &config->allow) || home_of(peer, config);
}

bool config_admits_others(const Config *config) {
    bytes_for_each (const Section, section, &config->sections)
        if (bytes_length(&section->members))
            return true;
    return bytes_length(&config->allow) || bytes_length(&config->admin);
}

static bool is_own_name(const Peer *peer, const char *domain) {
    return text_is((Text){domain, strcspn(domain, ".")}, peer->user);
}

static bool peer_belongs_to(const Peer *peer, const Config *config, const char *domain) {
    const Section *section = config_find_domain(config, domain);
    return section ? is_among(peer, &section->members) : is_own_name(peer, domain);
}

/* A reload can give a name that was a user's to a configured domain, or the other way. */
static bool is_outdated(const Domain *domain) {
    return domain->configured !=
           (config_find_domain(&domain->broker->config, domain->name) != NULL);
}

bool access_is_member(Broker *broker, const Peer *peer, const char *name) {
    if (!peer_belongs_to(peer, &broker->config, name))
        return false;
    const Domain *domain = domain_find(broker, name);
    return !domain || !is_outdated(domain);
}

/* Copies WORD or WORD.WORD. */
static bool check_name(Text asked, char name[DOMAIN_NAME_SIZE], Error *error) {
    const char *dot = asked.length ? memchr(asked.data, '.', asked.length) : NULL;
    size_t first = dot ? (size_t)(dot - asked.data) : asked.length;
    if (!is_domain_word((Text){asked.data, first}) ||
        (dot && !is_domain_word((Text){dot + 1, asked.length - first - 1})))
        return refuse(error, INVALID,
                      "\"%.*s\" is no domain's name; write NAME or USER.NAME, each up to %d "
                      "letters, digits, '_' and '-'",
                      TEXT_ARGS(asked), MAX_DOMAIN_WORD);
    snprintf(name, DOMAIN_NAME_SIZE, "%.*s", (int)asked.length, asked.data);
    return true;
}

/* Unless the name is full already, makes it that of one of the user's own domains. */
static bool expand_name(const Peer *peer, const Config *config, Text asked,
                        char name[DOMAIN_NAME_SIZE], Error *error) {
    if (!check_name(asked, name, error))
        return false;
    if (!strchr(name, '.') && !config_find_domain(config, name) && !is_own_name(peer, name))
        snprintf(name, DOMAIN_NAME_SIZE, "%s.%.*s", peer->user, (int)asked.length, asked.data);
    return true;
}

bool access_full_name(Broker *broker, const Peer *peer, Text asked, char name[DOMAIN_NAME_SIZE],
                      Error *error) {
    char word[DOMAIN_NAME_SIZE];
    uid_t uid;
    if (!check_name(asked, word, error) || !expand_name(peer, &broker->config, asked, name, error))
        return false;
    if (!strcmp(word, name))
        return true;

    /* An empty domain that only lingers must not draw off what is meant for a user. */
    const Domain *own = domain_find(broker, name), *other = domain_find(broker, word);
    if (own && !domain_is_deserted(own))
        return true;
    if (other && other->configured)
        snprintf(name, DOMAIN_NAME_SIZE, "%s", word);
    else if (find_user(word, &uid))
        name_user(&broker->config, uid, name);
    return true;
}

Account *access_account(Broker *broker, const char *name, Error *error) {
    const Domain *domain = domain_find(broker, name);
    if (domain)
        return domain->account;
    bool configured = config_find_domain(&broker->config, name);
    uid_t uid = 0;
    if (!configured && !find_user(name, &uid)) {
        error_set(error, GANTRY_E_NOT_FOUND, "there is no domain or user %s", name);
        return NULL;
    }
    Account *account = account_open(broker, name, configured, uid);
    if (!account)
        (void)refuse_no_memory(error);
    return account;
}

/* A user whom the config puts in a domain cannot leave its quota behind by opening another. */
static Account *account_for(Broker *broker, const Peer *peer, const char *name) {
    const Config *config = &broker->config;
    const Section *section = config_find_domain(config, name);
    if (!section && !config_find_user(config, peer->uid))
        section = home_of(peer, config);
    return section ? account_open(broker, section->domain, true, 0)
                   : account_open(broker, peer->user, false, peer->uid);
}

/* Deserted domains give way, and do not count. */
static bool has_room_for_domain(Broker *broker, const Peer *peer, Error *error) {
    uint64_t all = 0, in_use = 0, limit = broker->config.max_domains;
    list_for_each (Domain, domain, &broker->domains, node) {
        if (!is_own_name(peer, domain->name))
            continue;
        in_use += !domain_is_deserted(domain);
        if (++all >= limit)
            domains_evict_deserted(broker, domain->account);
    }
    return in_use < limit || refuse(error, LIMIT,
                                    "%s has %" PRIu64 " domains in use, the max_domains limit; "
                                    "use one of them, or empty one",
                                    peer->user, in_use);
}

Domain *access_enter(Broker *broker, const Peer *peer, Text asked, Error *error) {
    const Config *config = &broker->config;
    const Section *home = home_of(peer, config);
    char name[DOMAIN_NAME_SIZE];
    if (!expand_name(peer, config, asked.length ? asked : text_of(home ? home->domain : peer->user),
                     name, error))
        return NULL;

    bool configured = config_find_domain(config, name);
    Domain *domain = domain_find(broker, name);
    if (!peer_belongs_to(peer, config, name)) {
        error_set(error, GANTRY_E_DENIED, "%s is not a member of the domain %s", peer->user, name);
        return NULL;
    }
    if (domain && is_outdated(domain)) {
        error_set(error, GANTRY_E_BUSY,
                  "the name %s is held by a domain from before the config was read again; it is "
                  "free once that has no clients or names, and has given back its context",
                  name);
        return NULL;
    }
    if (!configured && (!domain || domain_is_deserted(domain)) &&
        !has_room_for_domain(broker, peer, error))
        return NULL;
    if (domain)
        return domain;
    Account *account = account_for(broker, peer, name);
    domain = account ? domain_new(broker, name, configured, account) : NULL;
    if (!domain)
        (void)refuse_no_memory(error);
    return domain;
}
