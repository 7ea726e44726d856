/* A fatbin is a header and then entries, each PTX or a cubin for one architecture. */
#include <inttypes.h>
#include <lz4.h>
#include <stdio.h>
#include <zstd.h>

#include "daemon/broker/image/inspect.h"

typedef struct {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size;
} FatbinHeader;

typedef struct {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t size;
    uint32_t packed_size, options_offset;
    uint16_t minor, major;
    uint32_t architecture;
    uint32_t name_offset, name_size;
    uint64_t flags, reserved, unpacked_size;
} EntryHeader;

enum {
    ENTRY_PTX = 1,
    ENTRY_CUBIN = 2,
    PACKED_BY_LZ4 = 0x2000,
    PACKED_BY_ZSTD = 0x8000,
};

static bool refuse_damage(const char *part, Error *error) {
    return refuse(error, BAD_MODULE, "the fatbin is damaged or cut short: %s", part);
}

static bool unpack(const EntryHeader *entry, const char *packed, char *out) {
    if (entry->packed_size > entry->size || MAX(entry->unpacked_size, entry->packed_size) > INT_MAX)
        return false;
    if (entry->flags & PACKED_BY_ZSTD)
        return !ZSTD_isError(
            ZSTD_decompress(out, entry->unpacked_size, packed, entry->packed_size));
    return LZ4_decompress_safe(packed, out, (int)entry->packed_size, (int)entry->unpacked_size) >=
           0;
}

static bool inspect_entry(const EntryHeader *entry, const char *payload, uint64_t *allowance,
                          ImageFacts *facts, Error *error) {
    Text content = {payload, entry->size};
    CLEANUP(free_pointer) char *unpacked = NULL;
    if (entry->flags & (PACKED_BY_LZ4 | PACKED_BY_ZSTD)) {
        if (entry->unpacked_size > *allowance)
            return refuse(error, LIMIT, "the fatbin unpacks to more than the max_module limit");
        *allowance -= entry->unpacked_size;
        if (!(unpacked = calloc(1, entry->unpacked_size + 1)))
            return refuse_no_memory(error);
        if (!unpack(entry, payload, unpacked))
            return refuse_damage("an entry does not unpack", error);
        content = (Text){unpacked, entry->unpacked_size};
    }
    size_t used = strlen(facts->target);
    snprintf(facts->target + used, sizeof facts->target - used, " %s_%" PRIu32,
             entry->kind == ENTRY_PTX ? "compute" : "sm", entry->architecture);
    return entry->kind == ENTRY_PTX ? inspect_ptx(content, facts, error)
                                    : inspect_cubin(content, facts, error);
}

bool inspect_fatbin(Text fatbin, uint64_t limit, ImageFacts *facts, Error *error) {
    FatbinHeader header = {0};
    memcpy(&header, fatbin.data, MIN(sizeof header, fatbin.length));
    if (fatbin.length < sizeof header || header.header_size != sizeof header ||
        header.size > fatbin.length - sizeof header)
        return refuse_damage("it is shorter than its header says", error);
    snprintf(facts->target, sizeof facts->target, "a fatbin for");

    for (Text rest = {fatbin.data + sizeof header, header.size}; rest.length;) {
        EntryHeader entry = {0};
        memcpy(&entry, rest.data, MIN(sizeof entry, rest.length));
        if (entry.header_size < sizeof entry || entry.header_size > rest.length ||
            entry.size > rest.length - entry.header_size || (entry.header_size | entry.size) % 8 ||
            (uint64_t)entry.name_offset + entry.name_size > entry.header_size ||
            entry.options_offset > entry.header_size)
            return refuse_damage("an entry runs past its end", error);
        if ((entry.kind == ENTRY_PTX || entry.kind == ENTRY_CUBIN) &&
            !inspect_entry(&entry, rest.data + entry.header_size, &limit, facts, error))
            return false;
        size_t length = entry.header_size + entry.size;
        rest = (Text){rest.data + length, rest.length - length};
    }
    return header.size || refuse_damage("it has no entries", error);
}
