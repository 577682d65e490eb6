#include "common/symbols/dwarf_image.h"

#define SECTION_MAX_BYTES ((uint64_t)1 << 40)

static const char *const wanted[] = {
    ".debug_line", ".debug_info",        ".debug_abbrev", ".debug_str",      ".debug_line_str",
    ".debug_addr", ".debug_str_offsets", ".debug_ranges", ".debug_rnglists",
};

struct front {
    Elf64_Ehdr header;
    Elf64_Shdr sections[2 + COUNT_OF(wanted)];
    char names[256];
};

bool dwarf_image_read(struct arena *arena, const struct elf_file *file, struct dwarf_image *out,
                      struct err *err)
{
    struct front front = {
        .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
                               EV_CURRENT},
                   .e_type = ET_EXEC,
                   .e_machine = file->machine,
                   .e_version = EV_CURRENT,
                   .e_shoff = offsetof(struct front, sections),
                   .e_ehsize = sizeof(Elf64_Ehdr),
                   .e_shentsize = sizeof(Elf64_Shdr),
                   .e_shnum = 2,
                   .e_shstrndx = 1},
        .sections[1] = {.sh_type = SHT_STRTAB,
                        .sh_offset = offsetof(struct front, names),
                        .sh_size = sizeof front.names},
    };
    const struct elf_section *sources[COUNT_OF(front.sections)];
    size_t total = sizeof front, name = 1;
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        const struct elf_section *section = elf_find_section(file, wanted[i]);
        uint64_t size;
        if (!section)
            continue;
        if (!elf_section_plain_size(file, section, &size, err))
            return false;
        if (size > SECTION_MAX_BYTES)
            return err_set(err, ERR_INVALID, "section %s has an impossible size", wanted[i]);
        sources[front.header.e_shnum] = section;
        front.sections[front.header.e_shnum++] = (Elf64_Shdr){
            .sh_name = name, .sh_type = SHT_PROGBITS, .sh_offset = total, .sh_size = size};
        name = (size_t)(stpcpy(front.names + name, wanted[i]) + 1 - front.names);
        /* Zeros follow each section, so that its last string ends. */
        total += (size + 16) & ~(uint64_t)7;
    }
    if (front.header.e_shnum == 2)
        return err_set(err, ERR_INVALID, "the file has no DWARF");
    uint8_t *image = arena_alloc(arena, total);
    if (!image)
        return arena_error(arena, err);
    memcpy(image, &front, sizeof front);
    *out = (struct dwarf_image){.whole = {image, total}};
    for (size_t i = 2; i < front.header.e_shnum; i++) {
        uint8_t *at = image + front.sections[i].sh_offset;
        size_t size = front.sections[i].sh_size;
        if (!elf_read_section_into(arena, file, sources[i], at, size, err))
            return false;
        memset(at + size, 0, 16 - size % 8);
        if (strcmp(front.names + front.sections[i].sh_name, ".debug_line") == 0)
            out->lines = (struct bytes){at, size};
    }
    return true;
}
