#include "common/symbols/elf_symbols.h"

#define BATCH 512
#define DYNAMIC_MAX_ENTRIES 256
#define FIND_STRINGS_MAX_BYTES (512 * MIB)
#define FIND_PLACES_MAX 64
#define FIND_NAME_MAX_BYTES 1024

static bool set_table(const struct elf_file *file, uint64_t offset, uint64_t size,
                      uint64_t strings_offset, uint64_t strings_bytes, struct elf_symbol_table *out)
{
    if (!elf_holds(file, offset, size) || !elf_holds(file, strings_offset, strings_bytes))
        return false;
    *out = (struct elf_symbol_table){file, offset, MIN(size / ELF_SIZE(file, Sym), ELF_MAX_SYMBOLS),
                                     strings_offset, strings_bytes};
    return out->count > 0;
}

/* The dynamic segment does not say how many symbols there are. Linkers put one of the other tables
 * that it names right after them. */
static bool find_by_segment(const struct elf_file *file, struct elf_symbol_table *out)
{
    const struct elf_segment *segment = elf_find_segment(file, PT_DYNAMIC);
    uint8_t raw[DYNAMIC_MAX_ENTRIES * sizeof(Elf64_Dyn)];
    size_t size = ELF_SIZE(file, Dyn);
    size_t count = segment ? MIN(segment->file_bytes / size, DYNAMIC_MAX_ENTRIES) : 0;
    struct err ignored;
    if (!count || !elf_read(file, segment->offset, raw, count * size, &ignored))
        return false;
    uint64_t symbols = 0, strings = 0, strings_bytes = 0, end = UINT64_MAX;
    for (int pass = 0; pass < 2; pass++) {
        for (const uint8_t *at = raw; at < raw + count * size; at += size) {
            uint64_t tag = ELF_FIELD(file, at, Dyn, d_tag), value = ELF_FIELD(file, at, Dyn, d_un);
            if (tag == DT_NULL)
                break;
            symbols = tag == DT_SYMTAB ? value : symbols;
            strings = tag == DT_STRTAB ? value : strings;
            strings_bytes = tag == DT_STRSZ ? value : strings_bytes;
            if (pass && value > symbols &&
                (tag == DT_STRTAB || tag == DT_HASH || tag == DT_GNU_HASH || tag == DT_VERSYM ||
                 tag == DT_VERDEF || tag == DT_VERNEED || tag == DT_RELA || tag == DT_JMPREL))
                end = MIN(end, value);
        }
    }
    uint64_t offset, strings_offset;
    return symbols && elf_address_to_offset(file, symbols, &offset) &&
           elf_address_to_offset(file, strings, &strings_offset) &&
           set_table(file, offset, end - symbols, strings_offset, strings_bytes, out);
}

bool elf_symbol_table_find(const struct elf_file *file, uint32_t type, struct elf_symbol_table *out)
{
    for (size_t i = 0; i < file->section_count; i++) {
        const struct elf_section *section = &file->sections[i];
        if (section->type != type || section->link >= file->section_count)
            continue;
        const struct elf_section *strings = &file->sections[section->link];
        return strings->type == SHT_STRTAB && set_table(file, section->offset, section->size_bytes,
                                                        strings->offset, strings->size_bytes, out);
    }
    return type == SHT_DYNSYM && !file->section_count && find_by_segment(file, out);
}

bool elf_symbols_read(const struct elf_symbol_table *table, uint32_t first, uint32_t count,
                      struct elf_symbol *out, struct err *err)
{
    const struct elf_file *file = table->file;
    size_t size = ELF_SIZE(file, Sym);
    uint8_t batch[BATCH * sizeof(Elf64_Sym)];
    for (uint32_t i = 0; i < count; i++) {
        if (i % BATCH == 0 && !elf_read(file, table->offset + (uint64_t)(first + i) * size, batch,
                                        MIN(count - i, BATCH) * size, err))
            return false;
        const uint8_t *raw = batch + i % BATCH * size;
        uint8_t info = ELF_FIELD(file, raw, Sym, st_info);
        out[i] = (struct elf_symbol){
            .address = ELF_FIELD(file, raw, Sym, st_value),
            .size_bytes = ELF_FIELD(file, raw, Sym, st_size),
            .name = ELF_FIELD(file, raw, Sym, st_name),
            .section = ELF_FIELD(file, raw, Sym, st_shndx),
            .type = ELF64_ST_TYPE(info),
            .binding = ELF64_ST_BIND(info),
        };
    }
    return true;
}

bool elf_symbol_name(const struct elf_symbol_table *table, uint32_t name, uint8_t *space,
                     size_t space_bytes, struct bytes *out, struct err *err)
{
    size_t most = name < table->strings_bytes ? MIN(space_bytes, table->strings_bytes - name) : 0;
    *out = (struct bytes){space, 0};
    /* Most names are short, so the first read is. */
    for (size_t step = 256; out->size < most; step = most) {
        size_t size = MIN(step, most - out->size);
        if (!elf_read(table->file, table->strings_offset + name + out->size, space + out->size,
                      size, err))
            return false;
        size_t length = strnlen((const char *)space + out->size, size);
        out->size += length;
        if (length < size)
            break;
    }
    return true;
}

struct places {
    uint32_t offsets[FIND_PLACES_MAX];
    size_t count;
};

/* Where the name stands among the strings. It may be the tail of a longer one. */
static bool find_places(const struct elf_symbol_table *table, const char *name, struct places *out,
                        struct err *err)
{
    uint8_t window[32 * KIB];
    size_t size = strlen(name) + 1;
    uint64_t total = MIN(table->strings_bytes, FIND_STRINGS_MAX_BYTES);
    for (uint64_t from = 0; from < total; from += sizeof window - (size - 1)) {
        size_t held = MIN(sizeof window, total - from);
        if (!elf_read(table->file, table->strings_offset + from, window, held, err))
            return false;
        const uint8_t *at = window;
        while ((at = memmem(at, (size_t)(window + held - at), name, size))) {
            if (out->count == FIND_PLACES_MAX)
                return true;
            out->offsets[out->count++] = (uint32_t)(from + (size_t)(at++ - window));
        }
    }
    return true;
}

static bool find_in_table(const struct elf_symbol_table *table, const char *name,
                          struct elf_symbol *out, bool *found, struct err *err)
{
    struct places places = {0};
    if (!find_places(table, name, &places, err))
        return false;
    struct elf_symbol batch[BATCH];
    for (uint32_t i = 0; i < table->count && places.count && !*found; i++) {
        if (i % BATCH == 0 && !elf_symbols_read(table, i, MIN(table->count - i, BATCH), batch, err))
            return false;
        const struct elf_symbol *symbol = &batch[i % BATCH];
        for (size_t k = 0; k < places.count; k++) {
            if (symbol->name == places.offsets[k] && symbol->section != SHN_UNDEF) {
                *out = *symbol;
                *found = true;
            }
        }
    }
    return true;
}

bool elf_symbol_find(const struct elf_file *file, const char *name, struct elf_symbol *out,
                     struct err *err)
{
    static const uint32_t types[] = {SHT_DYNSYM, SHT_SYMTAB};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(types) && !found && strlen(name) < FIND_NAME_MAX_BYTES; i++) {
        struct elf_symbol_table table;
        if (elf_symbol_table_find(file, types[i], &table) &&
            !find_in_table(&table, name, out, &found, err))
            return false;
    }
    return found || err_set(err, ERR_NOT_FOUND, "the file has no symbol %s", name);
}
