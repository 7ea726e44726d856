/* Addresses of variables, and their passage between state spaces and between blocks. */
#include "daemon/cpu/instructions/execute.h"

static uint64_t generic_address(Space space, uint64_t address) {
    return has_window(space) ? window_of(space) + (uint32_t)address : address;
}

static uint64_t rank_in(uint64_t address) {
    return address >> RANK_SHIFT & RANK_MASK;
}

static uint64_t with_rank(uint64_t address, uint32_t rank) {
    return address ^ (rank_in(address) ^ MIN(rank, RANK_MASK)) << RANK_SHIFT;
}

static bool is_in_space(const Warp *warp, Space wanted, uint64_t address) {
    Space space = space_of(address);
    if (space == SPACE_GLOBAL) {
        const Region *region = regions_find(address);
        return wanted == (region && region->kind == REGION_CONSTANT ? SPACE_CONST : SPACE_GLOBAL);
    }
    if (wanted == SPACE_SHARED)
        return space == SPACE_CLUSTER && rank_in(address) == warp->block->rank;
    /* PTX puts the window of a kernel's parameters inside the global one. */
    return space == wanted || (space == SPACE_PARAM && wanted == SPACE_GLOBAL);
}

EXPORTED_LANEWISE(execute_local_address, warp->frames[lane].local + a);
EXPORTED_LANEWISE(execute_shared_address, shared_address(warp->block, a));
EXPORTED_LANEWISE(execute_dynamic_shared_address,
                  shared_address(warp->block,
                                 RESERVED_SHARED_BYTES + program_of(warp)->shared_bytes));
LANEWISE(to_generic, generic_address(in->space, a));
LANEWISE(from_generic, a - window_of(in->space));
LANEWISE(test_space, is_in_space(warp, in->space, a));
LANEWISE(map_to_block, with_rank(a, (uint32_t)b));
LANEWISE(get_rank, rank_in(a));

const Opcode address_opcodes[] = {
    {"cvta", "du", UNSIGNED, SPACED, to_generic},
    {"cvta.to", "du", UNSIGNED, SPACED, from_generic},
    {"isspacep", "du", UNTYPED, SPACED, test_space},
    {"mapa", "duu", UNSIGNED, SPACED, map_to_block},
    {"getctarank", "du", UNSIGNED, SPACED, get_rank},
    {0},
};
