/*
 * Who a client is and what it may reach. A user's own domain has the user's name, or its number if
 * the name would not do or is taken by a configured domain; its others are USER.NAME.
 */
#pragma once

#include "daemon/broker/account.h"

typedef struct {
    pid_t pid;
    uid_t uid;
    Bytes groups; /* of gid_t */
    char user[MAX_DOMAIN_WORD + 1];
    char command[16];
} Peer;

bool peer_init(Peer *peer, const Config *config, int socket, Error *error);
void peer_deinit(Peer *peer);

/* Root and the daemon's own user always administer, and administrators may always connect. */
bool peer_is_admin(const Peer *peer, const Config *config);
bool peer_may_connect(const Peer *peer, const Config *config);
bool config_admits_others(const Config *config);

/* Whether the domain of this full name is the user's own, or a configured one that lists it. */
bool access_is_member(Broker *broker, const Peer *peer, const char *name);

/* Enters the domain that `hello` asks for or, if that is empty, the user's default one. */
Domain *access_enter(Broker *broker, const Peer *peer, Text asked, Error *error);

/* The full name of any domain, existing or not. The user's own go by their short names. */
bool access_full_name(Broker *broker, const Peer *peer, Text asked, char name[DOMAIN_NAME_SIZE],
                      Error *error);

/* The account that the domain of this full name draws on, or would. */
Account *access_account(Broker *broker, const char *name, Error *error);
