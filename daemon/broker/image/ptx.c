/* Skims PTX for its declarations. Whether it is good PTX is for the driver to say. */
#include <ctype.h>
#include <stdio.h>

#include "daemon/broker/image/inspect.h"

static void skip(Text *rest, size_t length) {
    *rest = (Text){rest->data + length, rest->length - length};
}

static void skip_past(Text *rest, size_t from, const char *end) {
    const char *found = memmem(rest->data + from, rest->length - from, end, strlen(end));
    skip(rest, found ? (size_t)(found - rest->data) + strlen(end) : rest->length);
}

static bool is_word_letter(char letter) {
    return isalnum((unsigned char)letter) || (letter && strchr("_$%.", letter));
}

/* A word, with its dots, or one other character. Empty at the end. */
static Text next_token(Text *rest) {
    while (rest->length) {
        if (isspace((unsigned char)*rest->data))
            skip(rest, 1);
        else if (*rest->data == '"')
            skip_past(rest, 1, "\"");
        else if (*rest->data == '/' && text_starts_with(*rest, "//"))
            skip_past(rest, 2, "\n");
        else if (*rest->data == '/' && text_starts_with(*rest, "/*"))
            skip_past(rest, 2, "*/");
        else
            break;
    }
    Text token = {rest->data, 0};
    while (token.length < rest->length && is_word_letter(rest->data[token.length]))
        token.length++;
    token.length = MIN(MAX(token.length, 1), rest->length);
    skip(rest, token.length);
    return token;
}

static bool is_one_of(Text token, const char *characters) {
    return token.length == 0 || (token.length == 1 && strchr(characters, *token.data));
}

/* Untyped bits, as in `.b32`, can be either kind. */
static ParameterKind kind_of(Text token, ParameterKind so_far) {
    if (text_is(token, "["))
        return PARAMETER_UNKNOWN;
    if (text_starts_with(token, ".ptr"))
        return PARAMETER_INTEGER;
    if (token.length < 3 || *token.data != '.' || !isdigit((unsigned char)token.data[2]))
        return so_far;
    return token.data[1] == 'f'   ? PARAMETER_FLOAT
           : token.data[1] == 'b' ? PARAMETER_UNKNOWN
                                  : PARAMETER_INTEGER;
}

static bool read_entry(Text *rest, ImageFacts *facts) {
    Text symbol = next_token(rest), token = next_token(rest);
    if (!text_is(token, "("))
        return true;
    CLEANUP(bytes_deinit) Bytes kinds = {0};
    while (!is_one_of(token = next_token(rest), ")")) {
        char *last = bytes_length(&kinds) ? bytes_data(&kinds) + bytes_length(&kinds) - 1 : NULL;
        if (text_is(token, ".param"))
            bytes_append(&kinds, &(char){PARAMETER_UNKNOWN}, 1);
        else if (last)
            *last = (char)kind_of(token, (ParameterKind)*last);
    }
    symbols_add(&facts->kernels, symbol, bytes_text(&kinds));
    return !kinds.failed;
}

static void read_variables(Text *rest, ImageFacts *facts, bool writable) {
    bool expecting_name = true;
    int depth = 0;
    for (Text token; !is_one_of(token = next_token(rest), ";");) {
        depth += is_one_of(token, "{(") - is_one_of(token, "})");
        if (depth == 0 && expecting_name && is_word_letter(*token.data) && *token.data != '.' &&
            !isdigit((unsigned char)*token.data)) {
            image_add_variable(facts, token, writable);
            expecting_name = false;
        }
        expecting_name |= depth == 0 && text_is(token, ",");
    }
}

static bool refuse_stranger(Text text, Error *error) {
    bool is_source = memmem(text.data, text.length, "__global__", strlen("__global__"));
    return refuse(error, BAD_MODULE, "%s",
                  is_source ? "the image looks like CUDA source; compile it to PTX or a cubin"
                            : "the image is not a cubin, a fatbin or PTX, which begins with "
                              "a .version directive");
}

bool inspect_ptx(Text ptx, ImageFacts *facts, Error *error) {
    while (ptx.length && ptx.data[ptx.length - 1] == '\0')
        ptx.length--;
    Text rest = ptx;
    if (!text_is(next_token(&rest), ".version"))
        return refuse_stranger(ptx, error);
    const char *nul = memchr(ptx.data, '\0', ptx.length);
    if (nul)
        return refuse(error, BAD_MODULE, "the PTX is damaged: byte %td is a NUL", nul - ptx.data);

    Text version = next_token(&rest);
    for (Text token; (token = next_token(&rest)).length;) {
        if (*token.data != '.') {
            facts->prints |= text_is(token, "vprintf");
            facts->asserts |= text_is(token, "__assertfail");
            facts->has_state |= text_is(token, "malloc");
        } else if (text_is(token, ".target") && facts->format == FORMAT_PTX) {
            token = next_token(&rest);
            snprintf(facts->target, sizeof facts->target, "PTX %.*s for %.*s",
                     (int)MIN(version.length, 16), version.data, (int)MIN(token.length, 16),
                     token.data);
        } else if (text_is(token, ".entry") && !read_entry(&rest, facts)) {
            return refuse_no_memory(error);
        } else if (text_is(token, ".ptr")) {
            next_token(&rest);
        } else if (text_is(token, ".global") || text_is(token, ".const")) {
            read_variables(&rest, facts, text_is(token, ".global"));
        }
    }
    return true;
}
