#include "protocol/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "protocol/base.h"

#define CODE_NAME(constant, name) [GANTRY_E_##constant] = #name,
static const char *const code_names[] = {[GANTRY_OK] = "ok", GANTRY_CODES(CODE_NAME)};

__attribute__((format(printf, 3, 0))) static void format_at(Error *error, size_t offset,
                                                            const char *format, va_list arguments) {
    size_t room = sizeof error->message - offset;
    int length = vsnprintf(error->message + offset, room, format, arguments);
    if (length >= 0 && (size_t)length >= room)
        memcpy(error->message + sizeof error->message - sizeof "...", "...", sizeof "...");
}

void error_set(Error *error, gantry_code code, const char *format, ...) {
    error->code = code;
    error->ran = GANTRY_RAN_NO;
    va_list arguments;
    va_start(arguments, format);
    format_at(error, 0, format, arguments);
    va_end(arguments);
}

void error_append(Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    format_at(error, strlen(error->message), format, arguments);
    va_end(arguments);
}

void error_prefix(Error *error, const char *format, ...) {
    Error original = *error;
    va_list arguments;
    va_start(arguments, format);
    format_at(error, 0, format, arguments);
    va_end(arguments);
    error_append(error, "%s", original.message);
}

const char *code_name(gantry_code code) {
    return code_names[(size_t)code < LENGTH(code_names) ? code : GANTRY_E_OTHER];
}

gantry_code code_from_name(const char *name, size_t length) {
    for (size_t code = 1; code < LENGTH(code_names); code++)
        if (text_is((Text){name, length}, code_names[code]))
            return (gantry_code)code;
    return GANTRY_E_OTHER;
}

const char *ran_name(gantry_ran ran) {
    return ran == GANTRY_RAN_NO ? "no" : ran == GANTRY_RAN_YES ? "yes" : "maybe";
}
