/* elf_symbols.h: the entries of .symtab and .dynsym, read in fixed memory. */
#pragma once

#include "common/symbols/elf_file.h"

/* Entries of one table past this many are not read. */
#define ELF_MAX_SYMBOLS (8u << 20)

struct elf_symbol {
    uint64_t address; /* For STT_TLS, the offset in the file's thread-local block. */
    uint64_t size_bytes;
    uint32_t name; /* Offset in the table's strings. */
    uint16_t section;
    uint8_t type;    /* STT_ */
    uint8_t binding; /* STB_ */
};

/* Where a table and its strings lie in the file. */
struct elf_symbol_table {
    const struct elf_file *file;
    uint64_t offset;
    uint32_t count;
    uint64_t strings_offset;
    uint64_t strings_bytes;
};

/* Finds a defined symbol of any type by its exact name, in .dynsym and then .symtab. It reads the
 * tables through, so keep the answer. Fails with ERR_NOT_FOUND if there is none. */
bool elf_symbol_find(const struct elf_file *file, const char *name, struct elf_symbol *out,
                     struct err *err) MUST_USE;

/* `type` is SHT_SYMTAB or SHT_DYNSYM. The latter is found without section headers too. */
bool elf_symbol_table_find(const struct elf_file *file, uint32_t type,
                           struct elf_symbol_table *out);

/* Entries [first, first + count), which the table holds. */
bool elf_symbols_read(const struct elf_symbol_table *table, uint32_t first, uint32_t count,
                      struct elf_symbol *out, struct err *err) MUST_USE;

/* Reads the string at `name` into `space`, cut to its size. */
bool elf_symbol_name(const struct elf_symbol_table *table, uint32_t name, uint8_t *space,
                     size_t space_bytes, struct bytes *out, struct err *err) MUST_USE;
