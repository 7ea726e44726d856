/*
 * A channel on the broker's loop. A link that was active lately is hot: the loop visits it on every
 * turn, and its peer need not wake anyone. A cold link costs nothing until its socket stirs.
 */
#pragma once

#include <uv.h>

#include "daemon/broker/list.h"
#include "protocol/channel.h"

typedef struct {
    uv_loop_t *loop;
    List hot;
    uint64_t spin_budget;
    uint64_t now; /* as of this turn */
} Links;

typedef struct Link Link;

typedef struct {
    /* Handles some of the input, and says whether it did. It may close this link or any other. */
    bool (*serve)(Link *link);
    /* The loop has let go, and the socket is closed. The channel is the owner's to deinit. */
    void (*closed)(Link *link);
    /* Looks at whatever else the peer can change, on every turn while it is hot. May be NULL. */
    bool (*poll)(Link *link);
} LinkClass;

struct Link {
    Channel channel;
    bool reading; /* the owner's to set; while it is not, the input stays where it is in memory */
    bool hung_up;

    const LinkClass *class;
    Links *links;
    uv_poll_t poll;
    int watched;
    ListNode hot;
    uint64_t active_at, patience;
    bool due, socket_ready, closing;
};

/* Takes over the socket if it succeeds. */
bool link_open(Link *link, Links *links, const LinkClass *class, int socket, Error *error);
void link_close(Link *link);

/* Has it served on the next turn. */
void link_stir(Link *link);

/* What is appended here is sent at the end of this turn. */
Bytes *link_output(Link *link);

/* Says whether any link had something to do. */
bool links_serve(Links *links);

/*
 * Sends what is pending, and cools the links that have been quiet for their patience. Says whether
 * a link that is still hot depends on its socket being polled.
 */
bool links_flush(Links *links);
