#include "common/symbols/plt.h"

#include "common/base/sort.h"

#define SECTION_MAX_BYTES (2 * MIB)
#define RELOCATIONS_MAX (4u << 20)
#define BATCH 1024

/* An optional endbr64, an optional bnd prefix or mov to r11d, and then jmp *slot(%rip). */
static bool decode_x86(struct bytes code, uint64_t address, uint64_t *slot)
{
    size_t at = bytes_has_prefix(code, BYTES("\xf3\x0f\x1e\xfa")) ? 4 : 0;
    if (bytes_has_prefix(bytes_slice(code, at, SIZE_MAX), BYTES("\x41\xbb")))
        at += 6;
    else if (bytes_has_prefix(bytes_slice(code, at, SIZE_MAX), BYTES("\xf2")))
        at++;
    if (at + 6 > code.size || code.data[at] != 0xff || code.data[at + 1] != 0x25)
        return false;
    *slot = address + at + 6 + (uint64_t)(int32_t)elf_number(code.data + at + 2, 4);
    return true;
}

/* adrp x16, page; ldr x17, [x16, #offset] */
static bool decode_arm(struct bytes code, uint64_t address, uint64_t *slot)
{
    uint32_t adrp = elf_number(code.data, 4), load = elf_number(code.data + 4, 4);
    if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
        return false;
    uint64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
    pages -= pages & 1 << 20 ? 1 << 21 : 0;
    *slot = (address & ~(uint64_t)0xfff) + (pages << 12) + (load >> 10 & 0xfff) * 8;
    return true;
}

static bool decode_section(struct arena *arena, const struct elf_file *file, const char *name,
                           struct plt_stubs *out)
{
    const struct elf_section *section = elf_find_section(file, name);
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct bytes code;
    struct err ignored;
    if (!section || !elf_read_section(&scratch, file, section, SECTION_MAX_BYTES, &code, &ignored))
        return !scratch.failure;
    bool arm = file->machine == EM_AARCH64;
    /* A static program's stubs are 8 bytes each, and their section does not say so. */
    bool narrow =
        section->entry_bytes == 8 || (bytes_has_prefix(code, BYTES("\xff\x25")) &&
                                      bytes_equal(bytes_slice(code, 6, 8), BYTES("\x66\x90")));
    size_t size = !arm && narrow ? 8 : 16;
    for (size_t at = 0; at + size <= code.size; at += arm ? 4 : size) {
        struct plt_stub stub = {.address = section->address + at, .size_bytes = size};
        struct bytes entry = bytes_slice(code, at, at + size);
        if ((arm ? decode_arm : decode_x86)(entry, stub.address, &stub.slot) &&
            !VEC_PUSH(arena, &out->list, stub))
            return false;
    }
    return true;
}

static int compare_slots(const void *left, const void *right)
{
    const struct plt_stub *a = left, *b = right;
    return COMPARE(a->slot, b->slot);
}

static void apply_relocations(const struct elf_file *file, const char *name, struct plt_stubs *out)
{
    const struct elf_section *section = elf_find_section(file, name);
    size_t count = section ? MIN(section->size_bytes / sizeof(Elf64_Rela), RELOCATIONS_MAX) : 0;
    uint32_t indirect = file->machine == EM_AARCH64 ? R_AARCH64_IRELATIVE : R_X86_64_IRELATIVE;
    uint8_t batch[BATCH * sizeof(Elf64_Rela)];
    struct err ignored;
    for (size_t i = 0; i < count; i++) {
        if (i % BATCH == 0 && !elf_read(file, section->offset + i * sizeof(Elf64_Rela), batch,
                                        MIN(count - i, BATCH) * sizeof(Elf64_Rela), &ignored))
            return;
        const uint8_t *raw = batch + i % BATCH * sizeof(Elf64_Rela);
        uint64_t info = ELF_FIELD_OF(raw, Elf64_Rela, r_info);
        if (!ELF64_R_SYM(info) && ELF64_R_TYPE(info) != indirect)
            continue;
        struct plt_stub key = {.slot = ELF_FIELD_OF(raw, Elf64_Rela, r_offset)};
        struct plt_stub *stub =
            bsearch(&key, out->list.items, out->list.count, sizeof key, compare_slots);
        if (stub && ELF64_R_TYPE(info) == indirect)
            stub->resolver = ELF_FIELD_OF(raw, Elf64_Rela, r_addend);
        else if (stub)
            stub->symbol = ELF64_R_SYM(info);
    }
}

bool plt_read(struct arena *arena, const struct elf_file *file, struct plt_stubs *out)
{
    static const char *const sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    *out = (struct plt_stubs){0};
    if (!file->is_64_bit || (file->machine != EM_X86_64 && file->machine != EM_AARCH64))
        return true;
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        if (!decode_section(arena, file, sections[i], out))
            return false;
    if (!out->list.count)
        return true;
    SORT(out->list.items, out->list.count, compare_slots);
    apply_relocations(file, ".rela.plt", out);
    apply_relocations(file, ".rela.dyn", out);
    return true;
}
