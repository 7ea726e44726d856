/* The pieces of syntax that modules and function bodies share: constants and declarations. */
#pragma once

#include "daemon/cpu/ptx/lexer.h"
#include "daemon/cpu/ptx/type.h"

enum {
    MAX_DIMENSIONS = 8
};

typedef struct {
    Space space;
    Type type;
    uint32_t vector;
    uint32_t alignment;

    Span name;
    uint32_t range; /* N of name<N> */
    uint32_t rank;
    uint32_t extents[MAX_DIMENSIONS]; /* the first is 0 if left open */
    uint64_t size;
} Declaration;

uint64_t parse_integer(Lexer *lexer);
uint32_t parse_bounded(Lexer *lexer, uint32_t lowest, uint32_t highest, const char *what);

/* The bits of a constant that is used as a value of `type`. */
uint64_t parse_constant(Lexer *lexer, Type type);

/* Reads what comes before the names, such as `.shared .align 8 .b8`, if a state space is next. */
bool parse_storage(Lexer *lexer, Declaration *declaration);

/* Reads one name with its extents. */
void parse_declarator(Lexer *lexer, Declaration *declaration);
