/* The functions that a driver gives every kernel: vprintf, __assertfail, malloc and free. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "daemon/cpu/instructions/execute.h"
#include "daemon/cpu/machine/heap.h"

enum {
    MAX_TEXT = 8192
};

/* One thread's call. */
typedef struct {
    Warp *warp;
    const Instruction *in;
    unsigned lane;
} Caller;

typedef struct {
    Caller caller;
    uint64_t next_argument;
    uint32_t arguments;
    size_t length;
    char text[MAX_TEXT];
} Printer;

/* The result, if there is one, is slot 0. */
static Slot slot_at(Caller caller, uint32_t index) {
    const Program *program = program_of(caller.warp);
    return program->slots.items[program->calls.items[caller.in->target].first + index];
}

static void *bytes_of(Caller caller, Slot slot) {
    return slot_bytes(caller.warp, caller.warp->frames[caller.lane], caller.lane, slot);
}

static uint64_t argument(Caller caller, uint32_t index) {
    Slot slot = slot_at(caller, index);
    uint64_t value = 0;
    if (slot.size)
        memcpy(&value, bytes_of(caller, slot), MIN(slot.size, sizeof value));
    return value;
}

static void give_result(Caller caller, uint64_t value) {
    Slot slot = slot_at(caller, 0);
    if (slot.size)
        memcpy(bytes_of(caller, slot), &value, MIN(slot.size, sizeof value));
}

/* Reads at most `size` - 1 characters. */
static char *read_string(Caller caller, uint64_t address, char *text, size_t size) {
    Access access = {caller.warp, caller.in, SPACE_GENERIC, 1};
    size_t length = 0;
    while (length + 1 < size && (text[length] = *(char *)reach(&access, caller.lane, address++)))
        length++;
    text[length] = '\0';
    return text;
}

static uint64_t take_argument(Printer *printer, size_t size) {
    Caller caller = printer->caller;
    Access access = {caller.warp, caller.in, SPACE_GENERIC, size};
    uint64_t address = align_up(printer->next_argument, size);
    printer->next_argument = address + size;
    printer->arguments++;
    return load_bits(reach(&access, caller.lane, address), size);
}

/* Its formats are put together from pieces that print_conversion has checked. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
static void print(Printer *printer, const char *format, ...) {
    size_t room = sizeof printer->text - printer->length;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(printer->text + printer->length, room, format, arguments);
    va_end(arguments);
    printer->length += MIN((size_t)MAX(length, 0), room - 1);
}
#pragma GCC diagnostic pop

/* A width or a precision. */
static int take_count(Printer *printer, char **format) {
    long count = **format == '*' ? (int32_t)take_argument(printer, sizeof(int32_t)) : 0;
    if (**format == '*')
        ++*format;
    else if (**format >= '0' && **format <= '9')
        count = strtol(*format, format, 10);
    return (int)MAX(MIN(count, MAX_TEXT), -MAX_TEXT);
}

/* Prints the conversion whose '%' is at `start`, and returns what follows it. */
static char *print_conversion(Printer *printer, char *start) {
    char *next = start + 1;
    int flags = (int)strspn(next, "-+ #0");
    next += flags;
    int width = take_count(printer, &next), precision = -1;
    if (*next == '.') {
        next++;
        precision = take_count(printer, &next);
    }
    size_t shorts = strspn(next, "h"), longs = strspn(next + shorts, "lzjt");
    next += shorts + longs;

    char letter = *next, format[24], string[MAX_TEXT];
    bool is_integer = letter && strchr("diouxX", letter);
    snprintf(format, sizeof format, "%%%.*s*.*%s%c", MIN(flags, 8), start + 1,
             is_integer ? "ll" : "", letter);
    if (is_integer) {
        Type type = {strchr("di", letter) ? SIGNED : UNSIGNED,
                     (uint8_t)(longs ? 64 : 32 >> MIN(shorts, 2))};
        print(printer, format, width, precision,
              extend(type, take_argument(printer, longs ? 8 : 4)));
    } else if (letter && strchr("aAeEfFgG", letter)) {
        print(printer, format, width, precision, double_of(take_argument(printer, sizeof(double))));
    } else if (letter == 'c') {
        print(printer, format, width, -1, (int)take_argument(printer, sizeof(int)));
    } else if (letter == 'p') {
        print(printer, format, width, -1, (void *)take_argument(printer, sizeof(void *)));
    } else if (letter == 's') {
        uint64_t address = take_argument(printer, sizeof address);
        size_t size = precision < 0 ? sizeof string : MIN((size_t)precision + 1, sizeof string);
        print(printer, format, width, precision,
              address ? read_string(printer->caller, address, string, size) : "(null)");
    } else {
        print(printer, "%.*s", letter == '%' ? 1 : (int)(next - start + 1), start);
    }
    return next + (letter != '\0');
}

/* Returns how many arguments it took, as a GPU's does. */
static uint64_t print_formatted(Caller caller) {
    char format[MAX_TEXT];
    if (!argument(caller, 1))
        return UINT64_MAX;
    Printer printer = {caller, argument(caller, 2)};
    for (char *next = read_string(caller, argument(caller, 1), format, sizeof format); *next;) {
        size_t plain = strcspn(next, "%");
        print(&printer, "%.*s", (int)plain, next);
        next = next[plain] ? print_conversion(&printer, next + plain) : next + plain;
    }
    fwrite(printer.text, 1, printer.length, stdout);
    return printer.arguments;
}

static void call_vprintf(Warp *warp, const Instruction *in, Lanes lanes) {
    for_each_lane(lane, lanes) {
        Caller caller = {warp, in, lane};
        give_result(caller, print_formatted(caller));
    }
}

/* The line has the form that a GPU's driver prints, which people and scripts look for. */
static void call_assertfail(Warp *warp, const Instruction *in, Lanes lanes) {
    char condition[1024], file[1024], function[1024];
    for_each_lane(lane, lanes) {
        Caller caller = {warp, in, lane};
        Dim block = warp->block->index, thread = warp->threads[lane];
        read_string(caller, argument(caller, 0), condition, sizeof condition);
        read_string(caller, argument(caller, 1), file, sizeof file);
        read_string(caller, argument(caller, 3), function, sizeof function);
        fprintf(stderr, "%s:%u: %s: block: [%u,%u,%u], thread: [%u,%u,%u] Assertion `%s` failed.\n",
                file, (uint32_t)argument(caller, 2), function, block.x, block.y, block.z, thread.x,
                thread.y, thread.z, condition);
    }
    fault(warp, in, first_lane(lanes), CUDA_ERROR_ASSERT, "an assertion failed");
}

static void call_malloc(Warp *warp, const Instruction *in, Lanes lanes) {
    for_each_lane(lane, lanes) {
        Caller caller = {warp, in, lane};
        give_result(caller, heap_allocate(argument(caller, 1)));
    }
}

static void call_free(Warp *warp, const Instruction *in, Lanes lanes) {
    for_each_lane(lane, lanes) {
        uint64_t address = argument((Caller){warp, in, lane}, 0);
        if (address && !heap_free(address))
            fault(warp, in, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
                  "free of 0x%" PRIx64 ", which malloc did not give or which is free already",
                  address);
    }
}

Execute *runtime_function(Span name, Signature signature) {
    static const struct {
        const char *name;
        uint32_t results, arguments;
        Execute *execute;
    } functions[] = {
        {"vprintf", 1, 2, call_vprintf},
        {"__assertfail", 0, 5, call_assertfail},
        {"malloc", 1, 1, call_malloc},
        {"free", 0, 1, call_free},
    };
    for (size_t i = 0; i < LENGTH(functions); i++)
        if (span_is(name, functions[i].name) && signature.results == functions[i].results &&
            signature.count - signature.results == functions[i].arguments)
            return functions[i].execute;
    return NULL;
}
