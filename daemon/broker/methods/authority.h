/* What a client may do beyond its own domain: anything in its user's others, and as an
 * administrator in all. */
#pragma once

#include "daemon/broker/request.h"

bool is_admin(const Request *request);
bool may_manage(const Request *request, const char *domain);
bool may_see_client(const Request *request, const Client *client);

/* The full name of the domain `asked` for, or of the client's own, if it may manage that. */
bool authorize_domain(Request *request, Value asked, char name[DOMAIN_NAME_SIZE]);

/* Limits and quotas as map entries. One that is unlimited is nil. */
void pack_limits(const Config *config, Container *map);
void pack_quota(const Quota *quota, Container *map);
