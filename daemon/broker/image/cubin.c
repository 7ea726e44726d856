#include <gelf.h>
#include <stdio.h>

#include "daemon/broker/image/inspect.h"

enum {
    /* From this version of the ABI on, the architecture is the second byte of the flags. */
    ABI_WITH_MOVED_ARCHITECTURE = 8,
    STT_CUDA_OBJECT = 13,
};

static void end_elf(Elf **elf) {
    elf_end(*elf);
}

static bool lies_within(Text cubin, uint64_t offset, uint64_t size) {
    return offset <= cubin.length && size <= cubin.length - offset;
}

static bool refuse_damage(const char *part, Text cubin, Error *error) {
    return refuse(error, BAD_MODULE,
                  "the cubin is damaged or cut short: %s is not within its %zu bytes", part,
                  cubin.length);
}

static bool check_tables(Text cubin, const Elf64_Ehdr *header, Error *error) {
    if (header->e_shentsize != sizeof(Elf64_Shdr) || header->e_shstrndx >= header->e_shnum ||
        !lies_within(cubin, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr)))
        return refuse_damage("its table of sections", cubin, error);
    if (header->e_phnum &&
        (header->e_phentsize != sizeof(Elf64_Phdr) ||
         !lies_within(cubin, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr))))
        return refuse_damage("its table of segments", cubin, error);
    return true;
}

static const char *section_name(Elf *elf, size_t index) {
    GElf_Shdr section;
    return gelf_getshdr(elf_getscn(elf, index), &section)
               ? elf_strptr(elf, elf64_getehdr(elf)->e_shstrndx, section.sh_name)
               : NULL;
}

static bool read_symbols(Elf *elf, Elf_Scn *table, const GElf_Shdr *section, ImageFacts *facts) {
    Elf_Data *data = elf_getdata(table, NULL);
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
        const char *name = elf_strptr(elf, section->sh_link, symbol.st_name);
        if (!name)
            return false;
        facts->prints |= !strcmp(name, "vprintf");
        facts->asserts |= !strcmp(name, "__assertfail");
        facts->has_state |= !strcmp(name, "malloc");
        int type = GELF_ST_TYPE(symbol.st_info);
        const char *home = section_name(elf, symbol.st_shndx) ?: "";
        bool writable = text_starts_with(text_of(home), ".nv.global");
        if ((type == STT_OBJECT || type == STT_CUDA_OBJECT) &&
            (writable || !strcmp(home, ".nv.constant3")))
            image_add_variable(facts, text_of(name), writable);
    }
    return data;
}

/* These take memory on the device, and none in the file. */
static bool has_no_bytes(const GElf_Shdr *section, const char *name) {
    return section->sh_type == SHT_NOBITS ||
           (section->sh_type >= SHT_LOPROC &&
            (!strcmp(name, ".nv.global") || strstr(name, ".nv.shared") ||
             strstr(name, ".nv.local")));
}

static bool read_sections(Elf *elf, Text cubin, ImageFacts *facts, Error *error) {
    bool has_symbols = false;
    for (Elf_Scn *at = NULL; (at = elf_nextscn(elf, at));) {
        GElf_Shdr section;
        const char *name = section_name(elf, elf_ndxscn(at));
        if (!name || !gelf_getshdr(at, &section))
            return refuse_damage("a section's name", cubin, error);
        if (!has_no_bytes(&section, name) &&
            !lies_within(cubin, section.sh_offset, section.sh_size))
            return refuse_damage("a section", cubin, error);
        if (section.sh_type != SHT_SYMTAB || has_symbols)
            continue;
        has_symbols = true;
        if (!read_symbols(elf, at, &section, facts))
            return refuse_damage("a symbol", cubin, error);
    }
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (!lies_within(cubin, segment.p_offset, segment.p_filesz))
            return refuse_damage("a segment", cubin, error);
    return true;
}

bool inspect_cubin(Text cubin, ImageFacts *facts, Error *error) {
    Elf64_Ehdr header;
    if (cubin.length < sizeof header)
        return refuse_damage("its header", cubin, error);
    memcpy(&header, cubin.data, sizeof header);
    if (header.e_machine != EM_CUDA || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_ident[EI_DATA] != ELFDATA2LSB)
        return refuse(error, BAD_MODULE,
                      "the image is an ELF file but not a cubin; make one with nvcc -cubin");
    if (!check_tables(cubin, &header, error))
        return false;

    unsigned shift = header.e_ident[EI_ABIVERSION] >= ABI_WITH_MOVED_ARCHITECTURE ? 8 : 0;
    if (facts->format == FORMAT_CUBIN)
        snprintf(facts->target, sizeof facts->target, "a cubin for sm_%u",
                 header.e_flags >> shift & 0xff);
    elf_version(EV_CURRENT);
    CLEANUP(end_elf) Elf *elf = elf_memory((char *)cubin.data, cubin.length);
    if (!elf64_getehdr(elf))
        return refuse(error, BAD_MODULE, "the cubin is damaged: %s", elf_errmsg(-1));
    return read_sections(elf, cubin, facts, error);
}
