#include "common/symbols/elf_file.h"

#include <errno.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#define SECTION_NAMES_MAX_BYTES (256 * KIB)
#define COMPRESSED_WITH_ZSTD 2 /* ELFCOMPRESS_ZSTD, which Debian 12's elf.h lacks. */
#define ZDEBUG_HEADER_BYTES 12 /* "ZLIB", and a big-endian size. */

bool elf_read(const struct elf_file *file, uint64_t offset, void *out, size_t size, struct err *err)
{
    if (!elf_holds(file, offset, size))
        return err_set(err, ERR_INVALID,
                       "the file is cut short: it has %" PRIu64
                       " bytes, and refers to %zu at offset %" PRIu64,
                       file->size_bytes, size, offset);
    if (file->fd < 0) {
        if (size && !file->memory.data)
            return err_set(err, ERR_IO, "the file is closed");
        if (size)
            memcpy(out, file->memory.data + offset, size);
        return true;
    }
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(file->fd, (uint8_t *)out + done, size - done, (off_t)(offset + done));
        if (got < 0 && errno != EINTR)
            return err_set(err, ERR_IO, "reading the file: %s", strerror(errno));
        if (got == 0)
            return err_set(err, ERR_INVALID, "the file was truncated while it was read");
        done += got > 0 ? (size_t)got : 0;
    }
    return true;
}

static bool read_segments(struct arena *arena, struct elf_file *file, const uint8_t *header,
                          struct err *err)
{
    uint64_t offset = ELF_FIELD(file, header, Ehdr, e_phoff);
    size_t count = ELF_FIELD(file, header, Ehdr, e_phnum), size = ELF_SIZE(file, Phdr);
    if (count > ELF_MAX_SEGMENTS)
        return err_set(err, ERR_LIMIT, "the file has %zu segments, and the limit is %d", count,
                       ELF_MAX_SEGMENTS);
    if (count && ELF_FIELD(file, header, Ehdr, e_phentsize) != size)
        return err_set(err, ERR_INVALID, "the file's program headers have a wrong size");
    uint8_t table[ELF_MAX_SEGMENTS * sizeof(Elf64_Phdr)];
    if (count && !elf_read(file, offset, table, count * size, err))
        return false;
    struct elf_segment *segments = ARENA_ARRAY(arena, struct elf_segment, count);
    if (!segments)
        return arena_error(arena, err);
    for (size_t i = 0; i < count; i++) {
        const uint8_t *raw = table + i * size;
        segments[i] = (struct elf_segment){
            .type = ELF_FIELD(file, raw, Phdr, p_type),
            .flags = ELF_FIELD(file, raw, Phdr, p_flags),
            .offset = ELF_FIELD(file, raw, Phdr, p_offset),
            .address = ELF_FIELD(file, raw, Phdr, p_vaddr),
            .file_bytes = ELF_FIELD(file, raw, Phdr, p_filesz),
            .memory_bytes = ELF_FIELD(file, raw, Phdr, p_memsz),
            .alignment = ELF_FIELD(file, raw, Phdr, p_align),
        };
    }
    file->segments = segments;
    file->segment_count = count;
    return true;
}

/* A program runs without its section headers, so unusable ones are as good as none. Fails only
 * when the arena refuses. */
static bool read_sections(struct arena *arena, struct elf_file *file, const uint8_t *header,
                          struct err *err)
{
    uint64_t offset = ELF_FIELD(file, header, Ehdr, e_shoff);
    size_t count = ELF_FIELD(file, header, Ehdr, e_shnum), size = ELF_SIZE(file, Shdr);
    size_t names_index = ELF_FIELD(file, header, Ehdr, e_shstrndx);
    if (count > ELF_MAX_SECTIONS || names_index >= count ||
        ELF_FIELD(file, header, Ehdr, e_shentsize) != size)
        return true;
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    uint8_t *table = arena_alloc(&scratch, count * size);
    if (!table)
        return arena_error(&scratch, err);
    struct err ignored;
    if (!elf_read(file, offset, table, count * size, &ignored))
        return true;

    const uint8_t *raw = table + names_index * size;
    size_t names_bytes = MIN(ELF_FIELD(file, raw, Shdr, sh_size), SECTION_NAMES_MAX_BYTES);
    char *names = ARENA_ARRAY(arena, char, names_bytes + 1);
    struct elf_section *sections = ARENA_ARRAY(arena, struct elf_section, count);
    if (!names || !sections)
        return arena_error(arena, err);
    if (!elf_read(file, ELF_FIELD(file, raw, Shdr, sh_offset), names, names_bytes, &ignored))
        return true;
    for (size_t i = 0; i < count; i++) {
        raw = table + i * size;
        sections[i] = (struct elf_section){
            .name = names + MIN(ELF_FIELD(file, raw, Shdr, sh_name), names_bytes),
            .type = ELF_FIELD(file, raw, Shdr, sh_type),
            .link = ELF_FIELD(file, raw, Shdr, sh_link),
            .info = ELF_FIELD(file, raw, Shdr, sh_info),
            .flags = ELF_FIELD(file, raw, Shdr, sh_flags),
            .address = ELF_FIELD(file, raw, Shdr, sh_addr),
            .offset = ELF_FIELD(file, raw, Shdr, sh_offset),
            .size_bytes = ELF_FIELD(file, raw, Shdr, sh_size),
            .entry_bytes = ELF_FIELD(file, raw, Shdr, sh_entsize),
        };
    }
    file->sections = sections;
    file->section_count = count;
    return true;
}

static bool read_headers(struct arena *arena, struct elf_file file, struct elf_file *out,
                         struct err *err)
{
    uint8_t header[sizeof(Elf64_Ehdr)] = {0};
    if (!elf_read(&file, 0, header, MIN(sizeof header, file.size_bytes), err))
        return false;
    if (file.size_bytes < sizeof header || memcmp(header, ELFMAG, SELFMAG) != 0)
        return err_set(err, ERR_INVALID, "not an ELF file");
    if (header[EI_DATA] != ELFDATA2LSB ||
        (header[EI_CLASS] != ELFCLASS64 && header[EI_CLASS] != ELFCLASS32))
        return err_set(err, ERR_INVALID, "only little-endian ELF files of 32 or 64 bits are read");
    file.is_64_bit = header[EI_CLASS] == ELFCLASS64;
    file.type = ELF_FIELD(&file, header, Ehdr, e_type);
    file.machine = ELF_FIELD(&file, header, Ehdr, e_machine);
    file.entry = ELF_FIELD(&file, header, Ehdr, e_entry);
    if (!read_segments(arena, &file, header, err) || !read_sections(arena, &file, header, err))
        return false;
    /* What dwz writes calls itself an object file. */
    bool supplement = file.type == ET_REL && !elf_find_section(&file, ".text") &&
                      elf_find_section(&file, ".debug_str");
    if (file.type != ET_EXEC && file.type != ET_DYN && !supplement)
        return err_set(err, ERR_INVALID,
                       "an object file or core dump, not a linked program or library");
    *out = file;
    return true;
}

bool elf_open(struct arena *arena, int fd, struct elf_file *out, struct err *err)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return err_set(err, ERR_IO, "examining the file: %s", strerror(errno));
    if (!S_ISREG(status.st_mode))
        return err_set(err, ERR_INVALID, "not a regular file");
    return elf_open_sized(arena, fd, status.st_size, out, err);
}

bool elf_open_sized(struct arena *arena, int fd, uint64_t size_bytes, struct elf_file *out,
                    struct err *err)
{
    return read_headers(arena, (struct elf_file){.fd = fd, .size_bytes = size_bytes}, out, err);
}

bool elf_open_memory(struct arena *arena, struct bytes image, struct elf_file *out, struct err *err)
{
    struct elf_file file = {.fd = -1, .memory = image, .size_bytes = image.size};
    return read_headers(arena, file, out, err);
}

static const struct elf_segment *segment_at(const struct elf_file *file, uint64_t address)
{
    for (size_t i = 0; i < file->segment_count; i++) {
        const struct elf_segment *segment = &file->segments[i];
        if (segment->type == PT_LOAD && address - segment->address < segment->file_bytes)
            return segment;
    }
    return NULL;
}

bool elf_read_at(const struct elf_file *file, uint64_t address, void *out, size_t size,
                 struct err *err)
{
    const struct elf_segment *segment = segment_at(file, address);
    if (!segment || size > segment->file_bytes - (address - segment->address))
        return err_set(err, ERR_INVALID, "the file has no %zu bytes at address 0x%" PRIx64, size,
                       address);
    return elf_read(file, segment->offset + (address - segment->address), out, size, err);
}

static bool is_zdebug(const struct elf_section *section)
{
    return strncmp(section->name, ".zdebug_", 8) == 0;
}

const struct elf_section *elf_find_section(const struct elf_file *file, const char *name)
{
    for (size_t i = 0; i < file->section_count; i++) {
        const struct elf_section *section = &file->sections[i];
        if (section->type != SHT_NOBITS &&
            (strcmp(section->name, name) == 0 ||
             (is_zdebug(section) && name[0] == '.' && strcmp(section->name + 2, name + 1) == 0)))
            return section;
    }
    return NULL;
}

const struct elf_segment *elf_find_segment(const struct elf_file *file, uint32_t type)
{
    for (size_t i = 0; i < file->segment_count; i++)
        if (file->segments[i].type == type)
            return &file->segments[i];
    return NULL;
}

struct packing {
    size_t header_bytes; /* 0 if the section is stored as it is. */
    uint32_t method;
    uint64_t plain_bytes;
};

static bool read_packing(const struct elf_file *file, const struct elf_section *section,
                         struct packing *out, struct err *err)
{
    if (section->type == SHT_NOBITS || !elf_holds(file, section->offset, section->size_bytes))
        return err_set(err, ERR_INVALID, "the file is cut short: a section lies outside it");
    bool marked = section->flags & SHF_COMPRESSED;
    *out = (struct packing){.plain_bytes = section->size_bytes};
    if (!marked && !is_zdebug(section))
        return true;
    uint8_t raw[sizeof(Elf64_Chdr)];
    out->header_bytes = marked ? ELF_SIZE(file, Chdr) : ZDEBUG_HEADER_BYTES;
    if (section->size_bytes < out->header_bytes)
        return err_set(err, ERR_INVALID, "a compressed section has no header");
    if (!elf_read(file, section->offset, raw, out->header_bytes, err))
        return false;
    out->method = marked ? ELF_FIELD(file, raw, Chdr, ch_type) : ELFCOMPRESS_ZLIB;
    out->plain_bytes =
        marked ? ELF_FIELD(file, raw, Chdr, ch_size) : __builtin_bswap64(elf_number(raw + 4, 8));
    return true;
}

bool elf_section_plain_size(const struct elf_file *file, const struct elf_section *section,
                            uint64_t *size, struct err *err)
{
    struct packing packing;
    if (!read_packing(file, section, &packing, err))
        return false;
    *size = packing.plain_bytes;
    return true;
}

static bool inflate_zlib(struct bytes in, uint8_t *out, size_t size)
{
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    bool done = inflater && libdeflate_zlib_decompress(inflater, in.data, in.size, out, size,
                                                       NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    return done;
}

bool elf_read_section_into(struct arena *scratch, const struct elf_file *file,
                           const struct elf_section *section, uint8_t *out, size_t size,
                           struct err *err)
{
    struct packing packing;
    if (!read_packing(file, section, &packing, err))
        return false;
    if (packing.plain_bytes != size)
        return err_set(err, ERR_INVALID, "the file changed while it was read");
    if (!packing.header_bytes)
        return elf_read(file, section->offset, out, size, err);

    SCOPED_ARENA struct arena held = arena_child(scratch);
    size_t packed_bytes = section->size_bytes - packing.header_bytes;
    uint8_t *packed = arena_alloc(&held, packed_bytes);
    if (!packed)
        return arena_error(&held, err);
    if (!elf_read(file, section->offset + packing.header_bytes, packed, packed_bytes, err))
        return false;
    if (packing.method == ELFCOMPRESS_ZLIB &&
        inflate_zlib((struct bytes){packed, packed_bytes}, out, size))
        return true;
    if (packing.method == COMPRESSED_WITH_ZSTD &&
        ZSTD_decompress(out, size, packed, packed_bytes) == size)
        return true;
    return err_set(err, ERR_INVALID, "a compressed section is damaged");
}

bool elf_read_section(struct arena *arena, const struct elf_file *file,
                      const struct elf_section *section, size_t limit_bytes, struct bytes *out,
                      struct err *err)
{
    uint64_t size;
    if (!elf_section_plain_size(file, section, &size, err))
        return false;
    if (size > limit_bytes)
        return err_set(err, ERR_LIMIT, "a section has %" PRIu64 " bytes, and the limit is %zu",
                       size, limit_bytes);
    uint8_t *data = arena_alloc(arena, size);
    if (!data)
        return arena_error(arena, err);
    if (!elf_read_section_into(arena, file, section, data, size, err))
        return false;
    *out = (struct bytes){data, size};
    return true;
}

bool elf_offset_to_address(const struct elf_file *file, uint64_t offset, uint64_t *address)
{
    for (size_t i = 0; i < file->segment_count; i++) {
        const struct elf_segment *segment = &file->segments[i];
        if (segment->type == PT_LOAD && offset - segment->offset < segment->file_bytes) {
            *address = segment->address + (offset - segment->offset);
            return true;
        }
    }
    return false;
}

bool elf_address_to_offset(const struct elf_file *file, uint64_t address, uint64_t *offset)
{
    const struct elf_segment *segment = segment_at(file, address);
    if (segment)
        *offset = segment->offset + (address - segment->address);
    return segment != NULL;
}

bool elf_load_bias(const struct elf_file *file, uint64_t start, uint64_t size_bytes,
                   uint64_t offset, uint64_t *bias)
{
    /* Segments may share a page of the file, so the mapping's is the code that it overlaps most. */
    uint64_t best = 0;
    for (size_t i = 0; i < file->segment_count; i++) {
        const struct elf_segment *segment = &file->segments[i];
        uint64_t from = MAX(offset, segment->offset);
        uint64_t to = MIN(offset + size_bytes, segment->offset + segment->file_bytes);
        if (segment->type == PT_LOAD && segment->flags & PF_X && from < to && to - from > best) {
            best = to - from;
            *bias = start - (segment->address + (offset - segment->offset));
        }
    }
    return best > 0;
}

bool elf_lacks_code(const struct elf_file *file)
{
    for (size_t i = 0; i < file->section_count; i++)
        if (file->sections[i].flags & SHF_EXECINSTR && file->sections[i].size_bytes)
            return file->sections[i].type == SHT_NOBITS;
    return false;
}
