#include "protocol/text.h"

#include <stdbool.h>
#include <stdint.h>

/* The length of the character at `at`, or 0. (mbrtowc would depend on the caller's locale.) */
static size_t decode(const unsigned char *at, size_t left, uint32_t *character) {
    *character = at[0];
    if (at[0] < 0x80)
        return 1;
    size_t length = at[0] >= 0xf8   ? 0
                    : at[0] >= 0xf0 ? 4
                    : at[0] >= 0xe0 ? 3
                    : at[0] >= 0xc0 ? 2
                                    : 0;
    if (length == 0 || length > left)
        return 0;
    *character &= 0xffU >> (length + 1);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        *character = *character << 6 | (at[i] & 0x3f);
    }
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    bool surrogate = *character >= 0xd800 && *character <= 0xdfff;
    return *character >= smallest[length] && *character <= 0x10ffff && !surrogate ? length : 0;
}

static void repair(char *text, size_t length, bool keep_controls) {
    for (size_t at = 0; at < length;) {
        if (text[at] >= ' ' && text[at] <= '~') {
            at++;
            continue;
        }
        uint32_t character;
        size_t size = decode((unsigned char *)text + at, length - at, &character);
        bool control = character < 0x20 || (character >= 0x7f && character < 0xa0);
        if (size && (keep_controls || !control))
            at += size;
        else
            text[at++] = '?';
    }
}

void text_make_utf8(char *text, size_t length) {
    repair(text, length, true);
}

void text_make_printable(char *text, size_t length) {
    repair(text, length, false);
}
