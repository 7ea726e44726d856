/* Keeps other people's text harmless. Both repair in place, a '?' for each byte they reject. */
#pragma once

#include <stddef.h>

/* Rejects what is not UTF-8. */
void text_make_utf8(char *text, size_t length);

/* Also rejects control characters, line ends included: what is left is one line of plain text. */
void text_make_printable(char *text, size_t length);
