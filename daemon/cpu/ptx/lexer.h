/* PTX text as tokens, and the one way out of reading it: reject() records a Problem and jumps back
 * to whoever began. Whatever a reader allocates must therefore already hang from its result. */
#pragma once

#include <setjmp.h>

#include "daemon/cpu/base.h"

typedef struct {
    CUresult code; /* NOT_SUPPORTED for valid PTX that this device cannot run */
    char message[768];
} Problem;

typedef enum {
    TOKEN_END,
    TOKEN_WORD,      /* a name, or an opcode with its modifiers */
    TOKEN_DIRECTIVE, /* its text leaves out the dot */
    TOKEN_NUMBER,
    TOKEN_STRING,
    TOKEN_SIGN,
} TokenKind;

/* Copy the cursor to come back to a place. */
typedef struct {
    TokenKind kind;
    Span text;
    uint32_t line;
} Cursor;

typedef struct {
    Cursor at; /* the next token, in text that ends with a NUL */
    Problem *problem;
    jmp_buf escape;
} Lexer;

_Noreturn void reject_as(Lexer *lexer, CUresult code, const char *format, ...) PRINTF(3);
#define reject(lexer, ...) reject_as(lexer, CUDA_ERROR_INVALID_PTX, __VA_ARGS__)
_Noreturn void reject_token(Lexer *lexer, const char *expected);

void lexer_start(Lexer *lexer, const char *text);
Span lexer_next(Lexer *lexer);
Span lexer_expect(Lexer *lexer, TokenKind kind, const char *description);
bool at_sign(const Lexer *lexer, char sign);
bool accept_sign(Lexer *lexer, char sign);
void expect_sign(Lexer *lexer, char sign);
bool accept_directive(Lexer *lexer, const char *name);
void skip_line(Lexer *lexer);
void skip_statement(Lexer *lexer);
void skip_braces(Lexer *lexer);

#define LIST(Item)                \
    struct {                      \
        Item *items;              \
        uint32_t count, capacity; \
    }

void *list_grow(Lexer *lexer, void *items, uint32_t *capacity, size_t item_size);

#define APPEND(lexer, list, ...)                                                                   \
    do {                                                                                           \
        if ((list).count == (list).capacity)                                                       \
            (list).items = list_grow(lexer, (list).items, &(list).capacity, sizeof *(list).items); \
        (list).items[(list).count] = __VA_ARGS__;                                                  \
        (list).count++;                                                                            \
    } while (0)
