/*
 * Shares a named buffer with another domain. When that domain first uses it, it gets a loan: a
 * buffer of its own over the same memory, at the same address. Grants end with the buffer's name.
 */
#pragma once

#include "daemon/broker/catalog/buffer.h"

/* Replaces an earlier grant to that domain. */
bool grant_give(Buffer *buffer, const char *domain, bool write, Error *error);

/* Work that the borrower had already sent keeps the memory. */
bool grant_revoke(Buffer *buffer, const char *domain, Error *error);
void grants_revoke_all(Buffer *buffer);

bool grant_exists(const Buffer *buffer, const Domain *borrower);

/* The loan, once it is mapped. There must be a grant. */
Buffer *grant_borrow(Buffer *buffer, Domain *borrower, Setback *setback);

void grants_pack(const Buffer *buffer, Bytes *out);

/* Describes the buffer as the borrower would see it in a listing. */
void grant_describe(const Buffer *buffer, const Domain *borrower, Container *map);
