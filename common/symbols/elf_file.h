/* elf_file.h: the headers of a little-endian ELF executable, library or debug file, and bounded
 * reads of the rest. Whoever owns the file may be changing it: it is never mapped, only read by
 * pread(), and bytes that have gone missing are an error like any other.
 *
 * An "address" in common/symbols is an ELF virtual address: what the file's own tables use, with
 * no load bias. Calls fail with ERR_INVALID on a malformed or truncated file, ERR_LIMIT, ERR_IO or
 * the arena's error. Any thread may read an open file. */
#pragma once

#include <elf.h>
#include <endian.h>

#include "common/base/arena.h"

#define ELF_MAX_SEGMENTS 256
#define ELF_MAX_SECTIONS 8192

struct elf_segment {
    uint32_t type;  /* PT_ */
    uint32_t flags; /* PF_ */
    uint64_t offset;
    uint64_t address;
    uint64_t file_bytes;
    uint64_t memory_bytes;
    uint64_t alignment;
};

struct elf_section {
    const char *name;
    uint32_t type; /* SHT_ */
    uint32_t link; /* Not checked. */
    uint32_t info;
    uint64_t flags; /* SHF_ */
    uint64_t address;
    uint64_t offset;
    uint64_t size_bytes;
    uint64_t entry_bytes;
};

struct elf_file {
    int fd; /* -1 when the file is in `memory`. */
    struct bytes memory;
    uint64_t size_bytes;
    bool is_64_bit;
    uint16_t type;    /* ET_EXEC or ET_DYN. */
    uint16_t machine; /* EM_ */
    uint64_t entry;
    const struct elf_segment *segments;
    size_t segment_count;
    const struct elf_section *sections; /* None if the table was stripped or is unreadable. */
    size_t section_count;
};

/* Borrows `fd`, and refuses anything but a regular file. Takes a few KiB of `arena`. Segments and
 * sections stay usable after the descriptor is closed, and `fd` may be set to a new one. */
bool elf_open(struct arena *arena, int fd, struct elf_file *out, struct err *err) MUST_USE;

/* The same without fstat(), for a confined process that was told the size. */
bool elf_open_sized(struct arena *arena, int fd, uint64_t size_bytes, struct elf_file *out,
                    struct err *err) MUST_USE;

/* The same for an image such as the vDSO, which it borrows. */
bool elf_open_memory(struct arena *arena, struct bytes image, struct elf_file *out, struct err *err)
    MUST_USE;

/* Exactly `size` bytes from a file offset. */
bool elf_read(const struct elf_file *file, uint64_t offset, void *out, size_t size, struct err *err)
    MUST_USE;

/* The same from an address, within one loaded segment. */
bool elf_read_at(const struct elf_file *file, uint64_t address, void *out, size_t size,
                 struct err *err) MUST_USE;

/* The first of that name whose bytes are in the file, or NULL. ".debug_x" finds ".zdebug_x" too. */
const struct elf_section *elf_find_section(const struct elf_file *file, const char *name);

/* The first of that PT_ type, or NULL. */
const struct elf_segment *elf_find_segment(const struct elf_file *file, uint32_t type);

/* A copy in `arena`, inflated if it is stored with zlib or zstd. */
bool elf_read_section(struct arena *arena, const struct elf_file *file,
                      const struct elf_section *section, size_t limit_bytes, struct bytes *out,
                      struct err *err) MUST_USE;

/* The same in two steps, into memory of the caller's. */
bool elf_section_plain_size(const struct elf_file *file, const struct elf_section *section,
                            uint64_t *size, struct err *err) MUST_USE;
bool elf_read_section_into(struct arena *scratch, const struct elf_file *file,
                           const struct elf_section *section, uint8_t *out, size_t size,
                           struct err *err) MUST_USE;

/* Conversions through the PT_LOAD segments. False for a place that none of them holds. */
bool elf_offset_to_address(const struct elf_file *file, uint64_t offset, uint64_t *address);
bool elf_address_to_offset(const struct elf_file *file, uint64_t address, uint64_t *offset);

/* For an executable mapping of `size_bytes` at `start`, made from file offset `offset`: what to
 * subtract from a program counter to get an address. Segments need not begin on a page. */
bool elf_load_bias(const struct elf_file *file, uint64_t start, uint64_t size_bytes,
                   uint64_t offset, uint64_t *bias);

/* Whether this is a separate debug file: its code was left out. */
bool elf_lacks_code(const struct elf_file *file);

/* The little-endian number in `size` bytes, at most 8, that were read from a file. */
static inline uint64_t elf_number(const uint8_t *at, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, at, size);
    return le64toh(value);
}

/* A field of the record at `raw`, by the layout of the file's class: ELF_FIELD(f, r, Sym, st_name).
 */
#define ELF_FIELD_OF(raw, type, field) \
    elf_number((raw) + offsetof(type, field), sizeof(((type *)0)->field))
#define ELF_FIELD(file, raw, type, field)                       \
    ((file)->is_64_bit ? ELF_FIELD_OF(raw, Elf64_##type, field) \
                       : ELF_FIELD_OF(raw, Elf32_##type, field))
#define ELF_SIZE(file, type) ((file)->is_64_bit ? sizeof(Elf64_##type) : sizeof(Elf32_##type))

static inline bool elf_holds(const struct elf_file *file, uint64_t offset, uint64_t size)
{
    return offset <= file->size_bytes && size <= file->size_bytes - offset;
}
