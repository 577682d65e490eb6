#include "common/symbols/go_locate.h"

#include "common/symbols/build_id.h"

#define WINDOW_BYTES (32 * KIB)
/* For all the searches in one file. */
#define SEARCH_MAX_BYTES (256 * MIB)
#define SEARCH_MAX_TRIES 16
#define FUNCTIONS_MAX (16u << 20)

/* Words of the runtime's moduledata. */
#define MODULE_FUNCTION_COUNT 17
#define MODULE_TEXT 22
#define MODULE_DATA_1_18 38
#define MODULE_DATA_1_20 40
#define MODULE_WORDS (MODULE_DATA_1_20 + GO_DATA_CANDIDATES)

struct search {
    const struct elf_file *file;
    struct go_parts *parts;
    size_t word;
    uint64_t header; /* Its address. */
    uint64_t bytes_left;
    unsigned tries_left;
};

typedef bool candidate_check(struct search *search, uint64_t address);

static bool spend(struct search *search, size_t size)
{
    search->bytes_left -= MIN(search->bytes_left, size);
    return search->bytes_left > 0;
}

/* Tries each place of `needle` in the segments that have all the flags of `flags`. */
static bool scan(struct search *search, uint32_t flags, struct bytes needle, candidate_check *check)
{
    uint8_t window[WINDOW_BYTES];
    struct err ignored;
    for (size_t i = search->file->segment_count; i-- > 0;) {
        const struct elf_segment *segment = &search->file->segments[i];
        if (segment->type != PT_LOAD || (segment->flags & flags) != flags)
            continue;
        for (uint64_t from = 0; from < segment->file_bytes;
             from += sizeof window - needle.size + 1) {
            size_t held = MIN(sizeof window, segment->file_bytes - from);
            if (!spend(search, held) ||
                !elf_read(search->file, segment->offset + from, window, held, &ignored))
                return false;
            const uint8_t *at = window;
            for (; (at = memmem(at, (size_t)(window + held - at), needle.data, needle.size));
                 at++) {
                if (!spend(search, 256))
                    return false;
                if (check(search, segment->address + from + (size_t)(at - window)))
                    return true;
            }
        }
    }
    return false;
}

static bool read_header(struct search *search, uint64_t address)
{
    uint8_t raw[8 + 8 * 8];
    uint64_t offset;
    struct err ignored;
    if (address % 4 || !elf_address_to_offset(search->file, address, &offset) ||
        !elf_read(search->file, offset, raw, sizeof raw, &ignored))
        return false;
    uint64_t magic = elf_number(raw, 6);
    size_t word = search->word;
    if ((magic != 0xfffffffa && magic != 0xfffffff0 && magic != 0xfffffff1) || raw[7] != word ||
        (raw[6] != 1 && raw[6] != 2 && raw[6] != 4))
        return false;
    enum go_layout layout = magic == 0xfffffffa ? GO_1_16 : magic == 0xfffffff0 ? GO_1_18 : GO_1_20;
    uint64_t count = elf_number(raw + 8, word), places[5];
    const uint8_t *at = raw + 8 + (layout == GO_1_16 ? 2 : 3) * word;
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        uint64_t distance = elf_number(at + i * word, word);
        places[i] = offset + distance;
        if (!elf_holds(search->file, offset, distance) || places[i] <= (i ? places[i - 1] : offset))
            return false;
    }
    if (!count || count > FUNCTIONS_MAX || !elf_holds(search->file, places[4], count * 8))
        return false;
    *search->parts = (struct go_parts){
        .layout = layout,
        .pointer_bytes = word,
        .instruction_bytes = raw[6],
        .function_count = count,
        .text = layout == GO_1_16 ? 0 : elf_number(raw + 8 + 2 * word, word),
        .names = places[0],
        .units = places[1],
        .files = places[2],
        .values = places[3],
        .functions = places[4],
    };
    search->header = address;
    return true;
}

/* The needle is the header's magic number less its first byte, which is the version. */
static bool check_header(struct search *search, uint64_t address)
{
    return read_header(search, address - 1);
}

/* Some linkers leave a position-independent program's pointers zero until it is loaded. */
static void relocate(struct search *search, uint64_t address, uint64_t *words)
{
    const struct elf_section *section = elf_find_section(search->file, ".rela.dyn");
    if (!section)
        section = elf_find_section(search->file, ".rela");
    uint8_t window[WINDOW_BYTES / sizeof(Elf64_Rela) * sizeof(Elf64_Rela)];
    struct err ignored;
    for (uint64_t from = 0; section && from < section->size_bytes; from += sizeof window) {
        size_t held = MIN(sizeof window, section->size_bytes - from);
        if (!spend(search, held) ||
            !elf_read(search->file, section->offset + from, window, held, &ignored))
            return;
        for (size_t at = 0; at + sizeof(Elf64_Rela) <= held; at += sizeof(Elf64_Rela)) {
            uint64_t distance = ELF_FIELD_OF(window + at, Elf64_Rela, r_offset) - address;
            if (distance / 8 < MODULE_WORDS)
                words[distance / 8] = ELF_FIELD_OF(window + at, Elf64_Rela, r_addend);
        }
    }
}

static bool check_module(struct search *search, uint64_t address)
{
    size_t word = search->word;
    uint8_t raw[MODULE_WORDS * 8];
    uint64_t words[MODULE_WORDS];
    struct err ignored;
    address -= MODULE_FUNCTION_COUNT * word;
    if (address % word || !elf_read_at(search->file, address, raw, MODULE_WORDS * word, &ignored))
        return false;
    for (size_t i = 0; i < MODULE_WORDS; i++)
        words[i] = elf_number(raw + i * word, word);
    if (!words[0] && word == 8 && search->tries_left) {
        search->tries_left--;
        relocate(search, address, words);
    }
    if (words[0] != search->header)
        return false;
    struct go_parts *parts = search->parts;
    parts->text = words[MODULE_TEXT];
    memcpy(parts->data_candidates,
           words + (parts->layout == GO_1_18 ? MODULE_DATA_1_18 : MODULE_DATA_1_20),
           sizeof parts->data_candidates);
    return true;
}

static bool looks_like_go(const struct elf_file *file)
{
    struct build_ids ids;
    struct err ignored;
    if (file->section_count)
        return elf_find_section(file, ".go.buildinfo") != NULL;
    return build_ids_read(file, &ids, &ignored) && ids.go[0];
}

bool go_locate(const struct elf_file *file, struct go_parts *out)
{
    struct search search = {
        file, out, file->is_64_bit ? 8 : 4, 0, SEARCH_MAX_BYTES, SEARCH_MAX_TRIES};
    const struct elf_section *section = elf_find_section(file, ".gopclntab");
    if (!section)
        section = elf_find_section(file, ".data.rel.ro.gopclntab");
    /* A C linker merges the table into a section of its own. */
    if (!(section && read_header(&search, section->address)) &&
        !(looks_like_go(file) && scan(&search, 0, BYTES("\xff\xff\xff\0\0"), check_header)))
        return false;
    if (out->layout == GO_1_16)
        return true;

    /* The module's record is known by the length and capacity of its list of functions. */
    uint8_t needle[16];
    uint64_t length = htole64((uint64_t)out->function_count + 1);
    memcpy(needle, &length, search.word);
    memcpy(needle + search.word, &length, search.word);
    scan(&search, PF_W, (struct bytes){needle, 2 * search.word}, check_module);
    return out->text != 0;
}
