/* The instruction set, as a table of opcodes for each family. The first that matches is taken. */
#pragma once

#include "daemon/cpu/ptx/program.h"

/*
 * The letters of `operands`:
 *
 *   d  an output                         a  an input of the first type
 *   D  as many as the vector has         A  likewise
 *   X  any number, in braces             Y  likewise
 *   |  a second output, which is         s  an input of the last type
 *      optional, after a bar             u  an integer or a predicate
 *   m  an address; its constant part     v  the same; a predicate makes that the last type
 *      goes to the `offset`              l  a label
 *   n  an address, summed                c  the whole of a call
 *   ?  the rest are optional
 */
typedef struct {
    const char *name; /* the stem, and the words that must be present */
    const char *operands;
    unsigned kinds, modifiers; /* that it takes */
    Execute *execute;
    uint32_t variant;
} Opcode;

/* Each ends with an empty row. */
extern const Opcode address_opcodes[], async_opcodes[], atomic_opcodes[], barrier_opcodes[],
    bit_opcodes[], collective_opcodes[], compare_opcodes[], control_opcodes[], convert_opcodes[],
    float_opcodes[], integer_opcodes[], memory_opcodes[];

/* Instructions that the decoder makes up itself. */
Execute execute_add, execute_not, execute_branch, execute_return, execute_special;
Execute execute_local_address, execute_shared_address, execute_dynamic_shared_address;

/* `special` is then the variant for execute_special. */
bool special_named(Span name, uint32_t *special);
bool special_is_reserved_shared(uint32_t special);

/* What stands in for a call of an external function such as vprintf; NULL if nothing does. */
Execute *runtime_function(Span name, Signature signature);
