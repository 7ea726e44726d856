/*
 * Instructions in which the threads of a warp meet. Each thread offers its first input and waits
 * until all that it names have come, perhaps to other instructions; then each takes its result.
 */
#include "daemon/cpu/instructions/execute.h"

enum {
    SHUFFLE_UP = FOLD_COUNT,
    SHUFFLE_DOWN,
    SHUFFLE_BUTTERFLY,
    SHUFFLE_INDEX,
    VOTE_ALL,
    VOTE_ANY,
    VOTE_UNIFORM,
    BALLOT,
    MATCH_ANY,
    MATCH_ALL,
    ELECT,
    SYNCHRONIZE,
    MATRIX_ROWS,
    MATRIX_COLUMNS,
};

#define CELL(index) (*cell_of(warp, lane, in->operands[index]))

/* The threads are in one frame. */
static void shuffle(Warp *warp, const Instruction *restrict in, Lanes lanes) {
    Frame frame = warp->frames[first_lane(lanes)];
    uint64_t *values = row_in(warp, frame, in->operands[0]),
             *found = row_in(warp, frame, in->operands[1]);
    const uint64_t *bs = row_in(warp, frame, in->operands[3]),
                   *cs = row_in(warp, frame, in->operands[4]);
    for_each_lane(lane, lanes) {
        int self = (int)lane, b = (int)(bs[lane] & 31);
        int segment = (int)(cs[lane] >> 8 & 31), start = self & segment;
        int bound = start | ((int)(cs[lane] & 31) & ~segment);
        int source = in->variant == SHUFFLE_UP          ? self - b
                     : in->variant == SHUFFLE_DOWN      ? self + b
                     : in->variant == SHUFFLE_BUTTERFLY ? self ^ b
                                                        : start | (b & ~segment);
        bool in_range = in->variant == SHUFFLE_UP ? source >= bound : source <= bound;
        values[lane] = warp->offers[in_range ? source : self];
        found[lane] = in_range;
    }
}

static Lanes offering(const Warp *warp, Lanes group, Type type, uint64_t value) {
    Lanes found = 0;
    for_each_lane(lane, group) {
        found |= (Lanes)(extend(type, warp->offers[lane] ^ value) == 0) << lane;
    }
    return found;
}

static uint64_t tally(const Warp *warp, const Instruction *in, Lanes group) {
    Lanes ayes = offering(warp, group, (Type){PREDICATE, 1}, true);
    switch (in->variant) {
    case VOTE_ALL:
        return ayes == group;
    case VOTE_ANY:
        return ayes != 0;
    case VOTE_UNIFORM:
        return ayes == group || ayes == 0;
    default:
        return ayes;
    }
}

static uint64_t reduce(const Warp *warp, const Instruction *in, Lanes group) {
    uint64_t total = warp->offers[first_lane(group)];
    for_each_lane(lane, group & (group - 1)) {
        total = fold_integers(in->variant, in->type, total, warp->offers[lane]);
    }
    return total;
}

/* Eight threads offer the rows of each 8x8 matrix, and every thread holds two of its elements. */
static void move_matrices(Warp *warp, const Instruction *in, unsigned lane) {
    bool stores = in->outputs == 0, transposed = in->variant == MATRIX_COLUMNS;
    Access access = {warp, in, in->space, 8 * sizeof(uint16_t), stores};
    for (unsigned matrix = 0; matrix < in->vector; matrix++) {
        uint64_t *cell = &CELL(matrix + stores);
        uint16_t pair[] = {(uint16_t)*cell, (uint16_t)(*cell >> 16)};
        for (unsigned i = 0; i < LENGTH(pair); i++) {
            unsigned major = lane / 4, minor = lane % 4 * 2 + i;
            uint16_t *row =
                reach(&access, lane, warp->offers[matrix * 8 + (transposed ? minor : major)]);
            uint16_t *element = &row[transposed ? major : minor];
            *(stores ? element : &pair[i]) = stores ? pair[i] : *element;
        }
        if (!stores)
            *cell = (uint64_t)pair[1] << 16 | pair[0];
    }
}

static void take_result(Warp *warp, const Instruction *in, unsigned lane, Lanes group) {
    switch (in->variant) {
    case SHUFFLE_UP ... SHUFFLE_INDEX:
        shuffle(warp, in, 1U << lane);
        break;
    case VOTE_ALL ... BALLOT:
        CELL(0) = tally(warp, in, group);
        break;
    case MATCH_ANY:
        CELL(0) = offering(warp, group, in->type, warp->offers[lane]);
        break;
    case MATCH_ALL:
        CELL(1) = offering(warp, group, in->type, warp->offers[lane]) == group;
        CELL(0) = CELL(1) ? group : 0;
        break;
    case ELECT:
        CELL(0) = first_lane(group);
        CELL(1) = lane == first_lane(group);
        break;
    case SYNCHRONIZE:
        break;
    case MATRIX_ROWS ... MATRIX_COLUMNS:
        move_matrices(warp, in, lane);
        break;
    default:
        CELL(0) = reduce(warp, in, group);
    }
}

void collectives_settle(Warp *warp) {
    for (Lanes unseen = warp->gathering; unseen;) {
        Lanes wanted = warp->members[first_lane(unseen)] & warp->live, present = 0;
        for_each_lane(lane, unseen) {
            present |= (Lanes)((warp->members[lane] & warp->live) == wanted) << lane;
        }
        unseen &= ~present;
        if (present != wanted)
            continue;
        for_each_lane(lane, present) {
            take_result(warp, awaited_instruction(warp, lane), lane, present);
        }
        warp->gathering &= ~present;
        warp->waiting &= ~present;
    }
}

static void meet(Warp *warp, const Instruction *restrict in, Lanes lanes) {
    const uint64_t *offers = ROW(in->outputs), *masks = ROW(in->count - 1);
    Lanes named = 0;
    for_each_lane(lane, lanes) {
        warp->offers[lane] = offers[lane];
        warp->members[lane] =
            in->variant >= MATRIX_ROWS ? ALL_LANES : (Lanes)masks[lane] | 1U << lane;
        named |= warp->members[lane];
    }
    if (named & warp->live & ~lanes) {
        warp_hold(warp, lanes);
        warp->gathering |= lanes;
        collectives_settle(warp);
    } else if (in->variant >= SHUFFLE_UP && in->variant <= SHUFFLE_INDEX) {
        shuffle(warp, in, lanes);
    } else {
        for_each_lane(lane, lanes) {
            take_result(warp, in, lane, warp->members[lane] & warp->live);
        }
    }
}

LANEWISE(active_mask, lanes);

const Opcode collective_opcodes[] = {
    {"shfl.sync.up", "d|auuu", BITS, 0, meet, SHUFFLE_UP},
    {"shfl.sync.down", "d|auuu", BITS, 0, meet, SHUFFLE_DOWN},
    {"shfl.sync.bfly", "d|auuu", BITS, 0, meet, SHUFFLE_BUTTERFLY},
    {"shfl.sync.idx", "d|auuu", BITS, 0, meet, SHUFFLE_INDEX},
    {"vote.sync.all", "duu", PREDICATE, 0, meet, VOTE_ALL},
    {"vote.sync.any", "duu", PREDICATE, 0, meet, VOTE_ANY},
    {"vote.sync.uni", "duu", PREDICATE, 0, meet, VOTE_UNIFORM},
    {"vote.sync.ballot", "duu", BITS, 0, meet, BALLOT},
    {"match.sync.any", "dau", BITS, 0, meet, MATCH_ANY},
    {"match.sync.all", "d|au", BITS, 0, meet, MATCH_ALL},
    {"redux.sync.add", "dau", INTEGER, 0, meet, FOLD_ADD},
    {"redux.sync.min", "dau", INTEGER, 0, meet, FOLD_MIN},
    {"redux.sync.max", "dau", INTEGER, 0, meet, FOLD_MAX},
    {"redux.sync.and", "dau", BITS, 0, meet, FOLD_AND},
    {"redux.sync.or", "dau", BITS, 0, meet, FOLD_OR},
    {"redux.sync.xor", "dau", BITS, 0, meet, FOLD_XOR},
    {"elect.sync", "d|u", UNTYPED, 0, meet, ELECT},
    {"bar.warp.sync", "u", UNTYPED, 0, meet, SYNCHRONIZE},
    {"ldmatrix.sync.m8n8", "Dn", BITS, SPACED | HINTED | VECTOR, meet, MATRIX_ROWS},
    {"ldmatrix.sync.m8n8.trans", "Dn", BITS, SPACED | HINTED | VECTOR, meet, MATRIX_COLUMNS},
    {"stmatrix.sync.m8n8", "nA", BITS, SPACED | HINTED | VECTOR, meet, MATRIX_ROWS},
    {"stmatrix.sync.m8n8.trans", "nA", BITS, SPACED | HINTED | VECTOR, meet, MATRIX_COLUMNS},
    {"activemask", "d", BITS, 0, active_mask},
    {0},
};
