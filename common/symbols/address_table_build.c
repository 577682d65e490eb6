#include "common/symbols/address_table_build.h"

#include "common/symbols/address_table_write.h"
#include "common/symbols/dwarf_index.h"
#include "common/symbols/go_table.h"
#include "common/symbols/symbol_index.h"

#define TEXTS_KEPT_BYTES (256 * KIB)

struct sources {
    struct go_table *go; /* NULL for other languages. */
    struct dwarf_index *dwarf;
    struct symbol_index *symbols;
    uint32_t used;

    struct arena texts;
    struct named_frame symbol; /* The latest, which serves for many lines. */
    uint64_t symbol_until;
};

static void release_sources(struct sources *sources)
{
    arena_release(&sources->texts);
}

/* Addresses come in ascending order. */
static bool look_up(struct sources *sources, uint64_t address, struct named_frames *out,
                    uint64_t *until, struct err *err)
{
    if (sources->texts.held_bytes > TEXTS_KEPT_BYTES) {
        arena_release(&sources->texts);
        sources->symbol_until = 0;
    }
    uint64_t go_until = UINT64_MAX;
    out->count = 0;
    if (sources->go && !go_table_lookup(sources->go, &sources->texts, address, out, &go_until, err))
        return false;
    if (out->count) {
        sources->used |= ADDRESS_SOURCE_GO;
        *until = go_until;
        return true;
    }
    if (address >= sources->symbol_until &&
        !symbol_index_lookup(sources->symbols, &sources->texts, address, &sources->symbol,
                             &sources->symbol_until, err))
        return false;
    dwarf_index_lookup(sources->dwarf, address, out, until);
    *until = MIN(MIN(*until, go_until), sources->symbol_until);
    sources->used |= out->count ? ADDRESS_SOURCE_DWARF : 0;
    if (!out->count)
        out->items[out->count++] = (struct named_frame){0};
    /* The symbol wins, so that a function has the same name here as in the agent. */
    struct named_frame *outer = &out->items[out->count - 1];
    if (sources->symbol.function.size) {
        outer->function = sources->symbol.function;
        outer->system_name = sources->symbol.system_name;
        sources->used |= symbol_index_is_complete(sources->symbols) ? ADDRESS_SOURCE_SYMBOLS
                                                                    : ADDRESS_SOURCE_EXPORTS;
    }
    if (!outer->function.size)
        out->count--;
    return true;
}

static bool add_all(struct sources *sources, const struct address_table_input *input,
                    struct address_writer *writer, struct err *err)
{
    struct named_frames frames;
    size_t next = 0;
    for (uint64_t at = 0, until; at < UINT64_MAX; at = until) {
        while (next < input->address_count && input->addresses[next] < at)
            next++;
        if (input->address_count &&
            (next == input->address_count || (at = input->addresses[next]) == UINT64_MAX))
            break;
        if (!look_up(sources, at, &frames, &until, err) ||
            (frames.count && !address_writer_add(writer, at, until, &frames, err)))
            return false;
    }
    return true;
}

/* A debug file keeps its segments' addresses and sizes in memory, but not their places in the
 * binary. Linkers put each at the first offset after the one before it that agrees with its
 * address, modulo the alignment. */
static size_t find_code(const struct elf_file *file, struct elf_segment *out)
{
    bool moved = elf_lacks_code(file);
    uint64_t end = 0;
    size_t count = 0;
    for (size_t i = 0; i < file->segment_count; i++) {
        struct elf_segment segment = file->segments[i];
        if (segment.type != PT_LOAD)
            continue;
        if (moved) {
            segment.offset = end + (segment.address - end) % MAX(segment.alignment, 1);
            segment.file_bytes = segment.memory_bytes;
            end = segment.offset + segment.file_bytes;
        }
        if (segment.flags & PF_X)
            out[count++] = segment;
    }
    return count;
}

static bool build(struct arena *arena, const struct address_table_input *input, struct bytes *out,
                  struct err *err)
{
    const struct elf_file *file = input->file, *debug = input->debug;
    struct elf_segment segments[ELF_MAX_SEGMENTS];
    struct address_table about = {
        .machine = file->machine, .segments = segments, .segment_count = find_code(file, segments)};
    __attribute__((cleanup(release_sources))) struct sources sources = {.texts =
                                                                            arena_child(arena)};
    if (!build_ids_read(file, &about.ids, err) ||
        (!go_table_open(arena, file, &sources.go, err) && err->code != ERR_NOT_FOUND) ||
        !symbol_index_open(arena, file, debug, &sources.symbols, err) ||
        !dwarf_index_open(arena, debug && elf_find_section(debug, ".debug_info") ? debug : file,
                          input, &sources.dwarf, err))
        return false;
    SCOPED_ADDRESS_WRITER struct address_writer *writer = address_writer_new(arena);
    if (!writer)
        return arena_error(arena, err);
    if (!add_all(&sources, input, writer, err))
        return false;
    if (!sources.used && !input->address_count)
        return err_set(err, ERR_INVALID,
                       "the file names none of its code; use the binary as it was before it was "
                       "stripped, or its debug file");
    about.sources = sources.used;
    return address_writer_finish(writer, &about, out, err);
}

bool address_table_build(struct arena *arena, const struct address_table_input *input,
                         struct bytes *out, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct bytes table;
    return build(&scratch, input, &table, err) &&
           (arena_copy(arena, table, out) || arena_error(arena, err));
}
