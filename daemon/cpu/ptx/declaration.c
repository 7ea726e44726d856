/* Reads constants and declarations. Every size that leaves here is below 4 GiB. */
#include "daemon/cpu/ptx/declaration.h"

#include <errno.h>
#include <inttypes.h>

enum {
    MAX_NESTING = 64,
    MAX_ALIGNMENT = 1 << 16,
    MAX_RANGE = 1 << 22
};

/* The letter after a leading zero, as in 0x1F or 0f3F800000, in lower case. */
static int radix_letter(Span number) {
    return number.length > 2 && number.start[0] == '0' ? number.start[1] | ' ' : 0;
}

static uint64_t parse_digits(Lexer *lexer, size_t prefix, int base) {
    Span text = lexer->at.text;
    char *end;
    errno = 0;
    uint64_t value = strtoull(text.start + prefix, &end, base);
    if (errno || end + (*end == 'U') != text.start + text.length)
        reject(lexer, "'%.*s' is not an integer of at most 64 bits", SPAN_ARGS(text));
    lexer_next(lexer);
    return value;
}

static uint64_t parse_expression(Lexer *lexer, int tighter_than, unsigned depth);

static uint64_t parse_term(Lexer *lexer, unsigned depth) {
    if (depth > MAX_NESTING)
        reject(lexer, "a constant is nested more than %d deep", MAX_NESTING);
    if (accept_sign(lexer, '-'))
        return -parse_term(lexer, depth + 1);
    if (accept_sign(lexer, '+'))
        return parse_term(lexer, depth + 1);
    if (accept_sign(lexer, '~'))
        return ~parse_term(lexer, depth + 1);
    if (accept_sign(lexer, '!'))
        return !parse_term(lexer, depth + 1);
    if (accept_sign(lexer, '(')) {
        uint64_t value = parse_expression(lexer, 0, depth + 1);
        expect_sign(lexer, ')');
        return value;
    }
    if (lexer->at.kind != TOKEN_NUMBER)
        reject_token(lexer, "a number");
    return radix_letter(lexer->at.text) == 'b' ? parse_digits(lexer, 2, 2)
                                               : parse_digits(lexer, 0, 0);
}

/* How tightly the next token binds as a binary operator; 0 if it is none. */
static int precedence(const Lexer *lexer) {
    static const char *const levels[] = {"|", "^", "&", "<>", "+-", "*/"};
    const char *sign = lexer->at.text.start;
    if (lexer->at.kind != TOKEN_SIGN || (strchr("<>", *sign) && sign[1] != *sign))
        return 0;
    for (int level = 0; level < (int)LENGTH(levels); level++)
        if (strchr(levels[level], *sign))
            return level + 1;
    return 0;
}

static uint64_t apply(Lexer *lexer, char sign, uint64_t a, uint64_t b) {
    switch (sign) {
    case '|':
        return a | b;
    case '^':
        return a ^ b;
    case '&':
        return a & b;
    case '<':
        return a << (b & 63);
    case '>':
        return (uint64_t)((int64_t)a >> (b & 63));
    case '+':
        return a + b;
    case '-':
        return a - b;
    case '*':
        return a * b;
    default:
        if (!b)
            reject(lexer, "a constant is divided by zero");
        return b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b);
    }
}

static uint64_t parse_expression(Lexer *lexer, int tighter_than, unsigned depth) {
    uint64_t value = parse_term(lexer, depth);
    for (int level; (level = precedence(lexer)) > tighter_than;) {
        char sign = *lexer_next(lexer).start;
        if (sign == '<' || sign == '>')
            lexer_next(lexer);
        value = apply(lexer, sign, value, parse_expression(lexer, level, depth));
    }
    return value;
}

uint64_t parse_integer(Lexer *lexer) {
    return parse_expression(lexer, 0, 0);
}

uint32_t parse_bounded(Lexer *lexer, uint32_t lowest, uint32_t highest, const char *what) {
    uint64_t value = parse_integer(lexer);
    if (value < lowest || value > highest)
        reject(lexer, "%s is %" PRId64 ", but must be from %u to %u", what, (int64_t)value, lowest,
               highest);
    return (uint32_t)value;
}

static bool at_float(const Lexer *lexer) {
    Span text = lexer->at.text;
    int letter = radix_letter(text);
    if (lexer->at.kind != TOKEN_NUMBER || letter == 'x')
        return false;
    return letter == 'f' || letter == 'd' || memchr(text.start, '.', text.length) ||
           memchr(text.start, 'e', text.length) || memchr(text.start, 'E', text.length);
}

static uint64_t parse_float(Lexer *lexer, Type type, bool negative) {
    Span text = lexer->at.text;
    int letter = radix_letter(text);
    double value;
    if (letter == 'f' || letter == 'd') {
        unsigned width = letter == 'f' ? 32 : 64;
        uint64_t bits = parse_digits(lexer, 2, 16) ^ (uint64_t)negative << (width - 1);
        if (!(type.kind & FLOAT) || type.bits == width)
            return bits; /* a NaN keeps its payload */
        value = width == 32 ? single_of(bits) : double_of(bits);
    } else {
        char *end;
        value = strtod(text.start, &end) * (negative ? -1 : 1);
        if (end != text.start + text.length)
            reject(lexer, "'%.*s' is not a number", SPAN_ARGS(text));
        lexer_next(lexer);
    }
    if (type.kind & FLOAT)
        return float_bits(type, value, ROUND_NEAREST);
    return type.bits == 64 ? double_bits(value) : single_bits((float)value);
}

uint64_t parse_constant(Lexer *lexer, Type type) {
    Cursor start = lexer->at;
    bool negative = accept_sign(lexer, '-');
    if (at_float(lexer))
        return parse_float(lexer, type, negative);
    lexer->at = start;
    return parse_integer(lexer);
}

static bool accept_space(Lexer *lexer, Space *space) {
    static const char *const names[] = {
        [SPACE_GLOBAL] = "global", [SPACE_CONST] = "const", [SPACE_SHARED] = "shared",
        [SPACE_LOCAL] = "local",   [SPACE_PARAM] = "param", [SPACE_REGISTER] = "reg",
    };
    for (Space candidate = 0; candidate < LENGTH(names); candidate++) {
        if (names[candidate] && accept_directive(lexer, names[candidate])) {
            *space = candidate;
            return true;
        }
    }
    return false;
}

static uint32_t parse_alignment(Lexer *lexer) {
    uint32_t alignment = parse_bounded(lexer, 1, MAX_ALIGNMENT, "an alignment");
    if (alignment & (alignment - 1))
        reject(lexer, "alignment %u is not a power of two", alignment);
    return alignment;
}

/* `.ptr .global .align 16` describes what a parameter points to, which changes nothing here. */
static void skip_pointee(Lexer *lexer) {
    Space space;
    accept_space(lexer, &space);
    if (accept_directive(lexer, "align"))
        parse_alignment(lexer);
}

bool parse_storage(Lexer *lexer, Declaration *declaration) {
    *declaration = (Declaration){.vector = 1};
    if (!accept_space(lexer, &declaration->space))
        return false;
    while (lexer->at.kind == TOKEN_DIRECTIVE) {
        if (type_named(lexer->at.text, &declaration->type)) {
            lexer_next(lexer);
        } else if (accept_directive(lexer, "align")) {
            declaration->alignment = parse_alignment(lexer);
        } else if (accept_directive(lexer, "v2")) {
            declaration->vector = 2;
        } else if (accept_directive(lexer, "v4")) {
            declaration->vector = 4;
        } else if (accept_directive(lexer, "ptr")) {
            skip_pointee(lexer);
        } else if (accept_directive(lexer, "attribute")) {
            expect_sign(lexer, '(');
            lexer_expect(lexer, TOKEN_DIRECTIVE, "an attribute");
            expect_sign(lexer, ')');
        } else {
            reject_token(lexer, "a type");
        }
    }
    if (!declaration->type.kind)
        reject_token(lexer, "a type");
    uint32_t natural = type_bytes(declaration->type) * declaration->vector;
    declaration->alignment = MAX(declaration->alignment, natural);
    return true;
}

void parse_declarator(Lexer *lexer, Declaration *declaration) {
    declaration->name = lexer_expect(lexer, TOKEN_WORD, "a name");
    declaration->size = (uint64_t)type_bytes(declaration->type) * declaration->vector;
    declaration->range = declaration->rank = 0;
    if (declaration->space == SPACE_REGISTER) {
        if (accept_sign(lexer, '<')) {
            declaration->range = parse_bounded(lexer, 0, MAX_RANGE, "a number of registers");
            expect_sign(lexer, '>');
        }
        return;
    }
    while (accept_sign(lexer, '[')) {
        if (declaration->rank == MAX_DIMENSIONS)
            reject(lexer, "an array has more than %d dimensions", MAX_DIMENSIONS);
        bool first = declaration->rank == 0;
        uint32_t extent = first && at_sign(lexer, ']')
                              ? 0
                              : parse_bounded(lexer, !first, UINT32_MAX, "an array's extent");
        declaration->extents[declaration->rank++] = extent;
        declaration->size *= extent;
        if (declaration->size > UINT32_MAX)
            reject(lexer, "'%.*s' takes 4 GiB or more", SPAN_ARGS(declaration->name));
        expect_sign(lexer, ']');
    }
}
