/* Declares a module's variables and fills them with their initial values. The address of a global
 * or constant variable is its host address, in its own space and as a generic address alike. */
#include "daemon/cpu/ptx/module.h"

#define MAX_VARIABLE_BYTES (UINT64_C(1) << 30)

/* name, generic(name), and either plus an offset. */
static uint64_t parse_address(const Module *module, Lexer *lexer) {
    Span name = lexer_expect(lexer, TOKEN_WORD, "a name");
    if (span_is(name, "generic") && accept_sign(lexer, '(')) {
        name = lexer_expect(lexer, TOKEN_WORD, "a name");
        expect_sign(lexer, ')');
    }
    Symbol symbol;
    if (!names_find(&module->names, name, &symbol) ||
        (symbol.kind != SYMBOL_VARIABLE && symbol.kind != SYMBOL_FUNCTION))
        reject(lexer, "'%.*s' is not a function or a global variable", SPAN_ARGS(name));
    uint64_t address = symbol.value + (symbol.kind == SYMBOL_FUNCTION ? FUNCTION_WINDOW : 0);
    return address + (at_sign(lexer, '+') || at_sign(lexer, '-') ? parse_integer(lexer) : 0);
}

static uint64_t parse_element(const Module *module, Lexer *lexer, Type type) {
    if (lexer->at.kind == TOKEN_WORD)
        return parse_address(module, lexer);
    uint64_t value = parse_constant(lexer, type);
    if (!value || !accept_sign(lexer, '('))
        return value;
    /* 0xFF00(address) picks one byte of a pointer that lies unaligned in a packed struct. */
    uint64_t whole =
        lexer->at.kind == TOKEN_WORD ? parse_address(module, lexer) : parse_integer(lexer);
    expect_sign(lexer, ')');
    return (whole & value) >> __builtin_ctzll(value);
}

/* Fills the `size` bytes of an array of the given depth, or of a vector or a scalar below those. */
static void parse_initializer(const Module *module, Lexer *lexer, const Declaration *declaration,
                              uint32_t depth, uint8_t *bytes, uint64_t size) {
    if (depth == declaration->rank + (declaration->vector > 1)) {
        uint64_t value = parse_element(module, lexer, declaration->type);
        memcpy(bytes, &value, MIN(size, sizeof value));
        return;
    }
    uint32_t extent = depth < declaration->rank ? declaration->extents[depth] : declaration->vector;
    expect_sign(lexer, '{');
    for (uint32_t i = 0; !accept_sign(lexer, '}'); i++) {
        if (i > 0)
            expect_sign(lexer, ',');
        if (i == extent)
            reject(lexer, "'%.*s' has more than %u initial values", SPAN_ARGS(declaration->name),
                   extent);
        uint64_t stride = size / extent;
        parse_initializer(module, lexer, declaration, depth + 1, bytes + i * stride, stride);
    }
}

/* Gives `name[] = {...}` the extent of its initializer, which is next. */
static void close_extent(Lexer *lexer, Declaration *declaration) {
    Cursor start = lexer->at;
    uint32_t count = 1;
    expect_sign(lexer, '{');
    while (lexer->at.kind != TOKEN_END && !at_sign(lexer, '}')) {
        count += at_sign(lexer, ',');
        if (at_sign(lexer, '{'))
            skip_braces(lexer);
        else
            lexer_next(lexer);
    }
    lexer->at = start;
    declaration->extents[0] = count;
    declaration->size = (uint64_t)type_bytes(declaration->type) * declaration->vector;
    for (uint32_t i = 0; i < declaration->rank && declaration->size <= UINT32_MAX; i++)
        declaration->size *= declaration->extents[i];
}

static uint8_t *allocate(Module *module, Lexer *lexer, const Declaration *declaration) {
    if (declaration->size > MAX_VARIABLE_BYTES - module->variable_bytes)
        reject_as(lexer, CUDA_ERROR_OUT_OF_MEMORY, "the module's variables take more than 1 GiB");
    module->variable_bytes += declaration->size;
    module->constant_bytes += declaration->space == SPACE_CONST ? declaration->size : 0;
    if (module->constant_bytes > MAX_CONSTANT_BYTES)
        reject(lexer, "the module's constants take more than %d bytes", MAX_CONSTANT_BYTES);

    APPEND(lexer, module->variables,
           (Variable){declaration->name, declaration->space, .size = declaration->size});
    Variable *variable = &module->variables.items[module->variables.count - 1];
    /* Code that works on a GPU may count on more alignment than it declares. */
    size_t alignment = MAX(declaration->alignment, 16);
    variable->allocation = calloc(1, variable->size + alignment);
    if (!variable->allocation)
        reject_as(lexer, CUDA_ERROR_OUT_OF_MEMORY, "out of memory");
    variable->bytes = (uint8_t *)align_up((uintptr_t)variable->allocation, alignment);
    return variable->bytes;
}

static void define_global(Module *module, Lexer *lexer, Declaration *declaration) {
    bool initialized = accept_sign(lexer, '=');
    if (initialized && declaration->rank > 0 && declaration->extents[0] == 0)
        close_extent(lexer, declaration);
    uint8_t *bytes = allocate(module, lexer, declaration);
    names_add(&module->names, lexer,
              (Symbol){declaration->name, SYMBOL_VARIABLE, declaration->space, (uintptr_t)bytes,
                       .size = declaration->size});
    if (initialized)
        parse_initializer(module, lexer, declaration, 0, bytes, declaration->size);
}

void parse_variables(Module *module, Lexer *lexer, Declaration *declaration, bool is_extern) {
    do {
        parse_declarator(lexer, declaration);
        if (declaration->space == SPACE_SHARED) {
            SymbolKind kind = is_extern ? SYMBOL_DYNAMIC_SHARED : SYMBOL_UNPLACED;
            names_add(&module->names, lexer,
                      (Symbol){declaration->name, kind, SPACE_SHARED, declaration->alignment,
                               .size = declaration->size});
        } else if (declaration->space != SPACE_GLOBAL && declaration->space != SPACE_CONST) {
            reject(lexer, "'%.*s' must be declared inside a function",
                   SPAN_ARGS(declaration->name));
        } else if (!is_extern) {
            define_global(module, lexer, declaration);
        }
    } while (accept_sign(lexer, ','));
    expect_sign(lexer, ';');
}
