/* Finds the opcode for a mnemonic such as `ld.global.nc.v4.f32`. An opcode matches if the mnemonic
 * has all the words of its name, and each other word is a type or a modifier that it takes. */
#include "daemon/cpu/ptx/decoder.h"

enum {
    MAX_WORDS = 16
};

static const Opcode *const families[] = {
    memory_opcodes,     integer_opcodes, bit_opcodes,     float_opcodes,
    compare_opcodes,    convert_opcodes, control_opcodes, address_opcodes,
    collective_opcodes, barrier_opcodes, atomic_opcodes,  async_opcodes,
};

/* Real instructions with no opcode here, as opposed to misspelt ones. */
static const char foreign[] =
    "alloca clusterlaunchcontrol istypep mma movmatrix multimem stackrestore stacksave suld suq "
    "sured sust tcgen05 tensormap tex tld4 txq vabsdiff vadd vadd2 vadd4 vavrg2 vavrg4 vmad vmax "
    "vmax2 vmax4 vmin vmin2 vmin4 vset vset2 vset4 vshl vshr vsub vsub2 vsub4 wgmma wmma";

typedef struct {
    const char *word;
    uint16_t class;
    uint8_t value;
} Modifier;

static const Modifier modifiers[] = {
    {"global", SPACED, SPACE_GLOBAL},
    {"shared", SPACED, SPACE_SHARED},
    {"param", SPACED, SPACE_PARAM},
    {"local", SPACED, SPACE_LOCAL},
    {"const", SPACED, SPACE_CONST},
    {"shared::cta", SPACED, SPACE_SHARED},
    {"shared::cluster", SPACED, SPACE_CLUSTER},
    {"param::entry", SPACED, SPACE_PARAM},
    {"param::func", SPACED, SPACE_PARAM},
    {"v2", VECTOR, 2},
    {"v4", VECTOR, 4},
    {"x1", VECTOR, 1},
    {"x2", VECTOR, 2},
    {"x4", VECTOR, 4},
    {"rn", ROUNDED, ROUND_NEAREST},
    {"rz", ROUNDED, ROUND_ZERO},
    {"rm", ROUNDED, ROUND_DOWN},
    {"rp", ROUNDED, ROUND_UP},
    {"rna", ROUNDED, ROUND_AWAY},
    {"rni", INTEGRAL, ROUND_NEAREST},
    {"rzi", INTEGRAL, ROUND_ZERO},
    {"rmi", INTEGRAL, ROUND_DOWN},
    {"rpi", INTEGRAL, ROUND_UP},
    {"eq", COMPARED, EQUAL},
    {"ne", COMPARED, LESS | GREATER},
    {"lt", COMPARED, LESS},
    {"le", COMPARED, LESS | EQUAL},
    {"gt", COMPARED, GREATER},
    {"ge", COMPARED, GREATER | EQUAL},
    {"lo", COMPARED, LESS},
    {"ls", COMPARED, LESS | EQUAL},
    {"hi", COMPARED, GREATER},
    {"hs", COMPARED, GREATER | EQUAL},
    {"equ", COMPARED, UNORDERED | EQUAL},
    {"neu", COMPARED, UNORDERED | LESS | GREATER},
    {"ltu", COMPARED, UNORDERED | LESS},
    {"leu", COMPARED, UNORDERED | LESS | EQUAL},
    {"gtu", COMPARED, UNORDERED | GREATER},
    {"geu", COMPARED, UNORDERED | GREATER | EQUAL},
    {"num", COMPARED, LESS | EQUAL | GREATER},
    {"nan", COMPARED, UNORDERED},
    {"and", COMBINED, COMBINE_AND},
    {"or", COMBINED, COMBINE_OR},
    {"xor", COMBINED, COMBINE_XOR},
    {"ftz", FTZ, 0},
    {"sat", SAT, 0},
    {"satfinite", SATFINITE, 0},
    {"relu", RELU, 0},
    {"NaN", KEEP_NAN, 0},
    {"xorsign", XORSIGN, 0},
    {"abs", XORSIGN, 0},
    {"cc", CARRY_OUT, 0},
    {"volatile", ORDERED, 0},
    {"relaxed", ORDERED, 0},
    {"acquire", ORDERED, 0},
    {"release", ORDERED, 0},
    {"acq_rel", ORDERED, 0},
    {"sc", ORDERED, 0},
    {"mmio", ORDERED, 0},
    {"cv", ORDERED, 0},
};

static const char hints[] =
    "nc uni aligned cta cluster gpu gl sys weak ca cg cs lu wb wt noftz L1 L2";

typedef struct {
    Span items[MAX_WORDS];
    size_t count;
} Words;

static bool is_among(Span word, const char *list) {
    for (const char *end; *list; list = end + (*end == ' ')) {
        end = strchrnul(list, ' ');
        if (span_equals(word, (Span){list, (size_t)(end - list)}))
            return true;
    }
    return false;
}

static Modifier modifier_named(Span word) {
    for (size_t i = 0; i < LENGTH(modifiers); i++)
        if (*modifiers[i].word == *word.start && span_is(word, modifiers[i].word))
            return modifiers[i];
    bool names_cache = word.length > 4 && word.start[0] == 'L' && word.start[2] == ':';
    return (Modifier){.class = names_cache || is_among(word, hints) ? HINTED : 0};
}

static void apply_modifier(Instruction *in, Modifier modifier) {
    in->modifiers |= modifier.class;
    if (modifier.class & (ROUNDED | INTEGRAL))
        in->rounding = modifier.value;
    else if (modifier.class == SPACED)
        in->space = modifier.value;
    else if (modifier.class == VECTOR)
        in->vector = modifier.value;
    else if (modifier.class == COMPARED)
        in->comparison = modifier.value;
    else if (modifier.class == COMBINED)
        in->combination = modifier.value;
}

/* Removes the first of the dotted words from `text`. */
static Span take_word(Span *text) {
    const char *dot = memchr(text->start, '.', text->length);
    Span word = {text->start, dot ? (size_t)(dot - text->start) : text->length};
    size_t taken = word.length + (dot != NULL);
    *text = (Span){text->start + taken, text->length - taken};
    return word;
}

/* Marks in `used` the words that the rest of an opcode's name calls for. */
static bool has_words(const Words *words, const char *rest, uint32_t *used) {
    for (Span name = {rest, strlen(rest)}; name.length > 0;) {
        Span wanted = take_word(&name);
        size_t i = 0;
        while (i < words->count && (*used >> i & 1 || !span_equals(words->items[i], wanted)))
            i++;
        if (i == words->count)
            return false;
        *used |= 1U << i;
    }
    return true;
}

static bool try_opcode(const Opcode *opcode, const char *rest, const Words *words,
                       Instruction *in) {
    uint32_t used = 0;
    if (!has_words(words, rest, &used))
        return false;
    Instruction trial = *in;
    unsigned kinds = 0;
    for (size_t i = 0; i < words->count; i++) {
        if (used >> i & 1)
            continue;
        if (type_named(words->items[i], &trial.source_type)) {
            if (!kinds)
                trial.type = trial.source_type;
            kinds |= trial.source_type.kind;
            continue;
        }
        Modifier modifier = modifier_named(words->items[i]);
        if (!(modifier.class & opcode->modifiers))
            return false;
        apply_modifier(&trial, modifier);
    }
    if ((kinds ? kinds : UNTYPED) & ~opcode->kinds)
        return false;
    *in = trial;
    in->execute = opcode->execute;
    in->variant = opcode->variant;
    return true;
}

const Opcode *match_opcode(Decoder *decoder, Span mnemonic, Instruction *in) {
    Lexer *lexer = &decoder->lexer;
    Span text = mnemonic;
    Span stem = take_word(&text);
    Words words = {0};
    while (text.length > 0 || lexer->at.kind == TOKEN_DIRECTIVE) {
        Span word = text.length > 0 ? take_word(&text) : lexer_next(lexer);
        if (words.count == MAX_WORDS || word.length == 0)
            reject(lexer, "'%.*s' is not an instruction", SPAN_ARGS(mnemonic));
        words.items[words.count++] = word;
    }

    bool is_known = false;
    for (size_t i = 0; i < LENGTH(families); i++) {
        for (const Opcode *opcode = families[i]; opcode->name; opcode++) {
            if (*opcode->name != *stem.start || strncmp(opcode->name, stem.start, stem.length) != 0)
                continue;
            const char *rest = opcode->name + stem.length;
            if (*rest && *rest++ != '.')
                continue;
            is_known = true;
            if (try_opcode(opcode, rest, &words, in))
                return opcode;
        }
    }
    lexer->at.line = in->line;
    if (is_known || is_among(stem, foreign))
        refuse(decoder, "the CPU device does not run '%.*s'", SPAN_ARGS(mnemonic));
    reject(lexer, "'%.*s' is not an instruction", SPAN_ARGS(mnemonic));
}
