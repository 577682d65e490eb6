#include "common/symbols/symbol_index.h"

#include <lzma.h>

#include "common/base/buffer.h"
#include "common/base/sort.h"
#include "common/symbols/demangle.h"
#include "common/symbols/elf_symbols.h"
#include "common/symbols/plt.h"

#define BATCH 512
#define FUNCTION_MAX_BYTES ((1u << 28) - 1)
/* How many symbols before an address are asked whether they hold it: aliases, and nested ones. */
#define LOOK_BACK 32
#define MINI_DEBUG_MAX_BYTES (32 * MIB)
/* Admits the dictionary of `xz -9`, of which no more is touched than the output's size. */
#define XZ_MEMORY_BYTES (80 * MIB)

enum table {
    TABLE_DYNAMIC,
    TABLE_STATIC,
    TABLE_MINI,
    TABLE_COUNT
};

struct entry {
    uint64_t address;
    uint32_t name;
    uint32_t size_bytes : 28;
    uint32_t table : 2;
    uint32_t local : 1;
    uint32_t stub : 1;
};

struct symbol_index {
    struct elf_symbol_table tables[TABLE_COUNT];
    struct elf_file mini;
    struct entry *entries; /* By address. */
    size_t count;
    size_t capacity;
    bool complete;
};

static bool inflate_xz(struct arena *arena, struct bytes in, struct bytes *out)
{
    lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret result = lzma_stream_decoder(&stream, XZ_MEMORY_BYTES, 0);
    struct buffer plain = {.arena = arena};
    stream.next_in = in.data;
    stream.avail_in = in.size;
    while (result == LZMA_OK && plain.size < MINI_DEBUG_MAX_BYTES &&
           buffer_reserve(&plain, 16 * KIB)) {
        stream.next_out = plain.data + plain.size;
        stream.avail_out = plain.capacity - plain.size;
        result = lzma_code(&stream, LZMA_FINISH);
        plain.size = plain.capacity - stream.avail_out;
    }
    lzma_end(&stream);
    *out = buffer_bytes(&plain);
    return result == LZMA_STREAM_END;
}

/* MiniDebugInfo is an ELF file of the symbols that .dynsym lacks, packed into a section. False when
 * the arena refuses. */
static bool open_mini(struct symbol_index *index, struct arena *arena, const struct elf_file *file)
{
    const struct elf_section *section = elf_find_section(file, ".gnu_debugdata");
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct bytes packed, plain, kept;
    struct err err;
    if (!section ||
        !elf_read_section(&scratch, file, section, MINI_DEBUG_MAX_BYTES, &packed, &err) ||
        !inflate_xz(&scratch, packed, &plain))
        return !scratch.failure;
    if (!arena_copy(arena, plain, &kept))
        return false;
    if (elf_open_memory(arena, kept, &index->mini, &err))
        elf_symbol_table_find(&index->mini, SHT_SYMTAB, &index->tables[TABLE_MINI]);
    return true;
}

/* False for what is not a function. One without a size, as assembly often leaves it, keeps 0. */
static bool entry_of(const struct elf_file *file, enum table table, const struct elf_symbol *symbol,
                     struct entry *out)
{
    const struct elf_section *section =
        symbol->section < file->section_count ? &file->sections[symbol->section] : NULL;
    bool in_code = section && section->flags & SHF_EXECINSTR &&
                   symbol->address - section->address < section->size_bytes;
    bool function = symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC ||
                    (symbol->type == STT_NOTYPE && in_code &&
                     (symbol->size_bytes || symbol->binding != STB_LOCAL));
    /* Among exports alone, the next symbol says nothing of where one ends. */
    bool bounded = symbol->size_bytes || (in_code && table != TABLE_DYNAMIC);
    if (!function || !bounded || !symbol->name || symbol->section == SHN_UNDEF ||
        symbol->address > UINT64_MAX - FUNCTION_MAX_BYTES)
        return false;
    *out = (struct entry){
        .address = file->machine == EM_ARM ? symbol->address & ~(uint64_t)1 : symbol->address,
        .name = symbol->name,
        .size_bytes = MIN(symbol->size_bytes, FUNCTION_MAX_BYTES),
        .table = table,
        .local = symbol->binding == STB_LOCAL,
    };
    return true;
}

/* Returns how many functions the table has, and adds as many as there is room for. */
static size_t add_table(struct symbol_index *index, enum table which)
{
    const struct elf_symbol_table *table = &index->tables[which];
    struct elf_symbol batch[BATCH];
    struct err ignored;
    size_t found = 0;
    for (uint32_t i = 0; i < table->count; i++) {
        if (i % BATCH == 0 &&
            !elf_symbols_read(table, i, MIN(table->count - i, BATCH), batch, &ignored))
            break;
        struct entry entry;
        if (!entry_of(table->file, which, &batch[i % BATCH], &entry))
            continue;
        found++;
        if (index->count < index->capacity)
            index->entries[index->count++] = entry;
    }
    return found;
}

/* Lookups go backwards, so of the symbols at one address the better come last. */
static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    if (a->address != b->address)
        return COMPARE(a->address, b->address);
    return a->local != b->local ? b->local - a->local : COMPARE(a->name, b->name);
}

/* How many of the first `count` entries begin at or before the address. */
static size_t count_up_to(const struct entry *entries, size_t count, uint64_t address)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (entries[middle].address <= address)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

static void add_stubs(struct symbol_index *index, const struct plt_stubs *stubs)
{
    const struct elf_symbol_table *dynamic = &index->tables[TABLE_DYNAMIC];
    size_t sorted = index->count;
    VEC_EACH(stub, &stubs->list) {
        size_t before = stub->resolver ? count_up_to(index->entries, sorted, stub->resolver) : 0;
        struct entry entry = {.table = TABLE_DYNAMIC};
        struct elf_symbol symbol;
        struct err ignored;
        if (before && index->entries[before - 1].address == stub->resolver)
            entry = index->entries[before - 1];
        else if (stub->symbol && stub->symbol < dynamic->count &&
                 elf_symbols_read(dynamic, stub->symbol, 1, &symbol, &ignored))
            entry.name = symbol.name;
        entry.address = stub->address;
        entry.size_bytes = stub->size_bytes;
        entry.stub = true;
        if (entry.name && index->count < index->capacity &&
            entry.address <= UINT64_MAX - FUNCTION_MAX_BYTES)
            index->entries[index->count++] = entry;
    }
}

static uint64_t section_end(const struct elf_file *file, uint64_t address)
{
    /* Code comes early in any real file, and this runs for each symbol. */
    for (size_t i = 0; i < MIN(file->section_count, (size_t)128); i++) {
        const struct elf_section *section = &file->sections[i];
        if (section->flags & SHF_EXECINSTR && address - section->address < section->size_bytes)
            return section->address + section->size_bytes;
    }
    return address;
}

/* A symbol without a size reaches to the next, unless it is a label inside a function. */
static void give_sizes(struct symbol_index *index)
{
    uint64_t covered = 0;
    for (size_t first = 0, next; first < index->count; first = next) {
        uint64_t address = index->entries[first].address;
        for (next = first; next < index->count && index->entries[next].address == address; next++)
            covered = MAX(covered, address + index->entries[next].size_bytes);
        for (size_t i = first; i < next && covered == address; i++) {
            uint64_t end = section_end(index->tables[index->entries[i].table].file, address);
            if (next < index->count)
                end = MIN(end, index->entries[next].address);
            index->entries[i].size_bytes = MIN(end - address, FUNCTION_MAX_BYTES);
        }
    }
    size_t kept = 0;
    for (size_t i = 0; i < index->count; i++)
        if (index->entries[i].size_bytes)
            index->entries[kept++] = index->entries[i];
    index->count = kept;
}

bool symbol_index_open(struct arena *arena, const struct elf_file *file,
                       const struct elf_file *debug, struct symbol_index **out, struct err *err)
{
    struct symbol_index *index = ARENA_NEW(arena, struct symbol_index);
    if (!index)
        return arena_error(arena, err);
    struct elf_symbol_table *full = &index->tables[TABLE_STATIC];
    elf_symbol_table_find(file, SHT_DYNSYM, &index->tables[TABLE_DYNAMIC]);
    if (!(debug && elf_symbol_table_find(debug, SHT_SYMTAB, full)) &&
        !elf_symbol_table_find(file, SHT_SYMTAB, full) && !open_mini(index, arena, file))
        return err_set(err, ERR_LIMIT, "the file's MiniDebugInfo needs too much memory");
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct plt_stubs stubs;
    if (!plt_read(&scratch, file, &stubs))
        return arena_error(&scratch, err);

    /* Counting first costs a second read, and saves the slack of a growing array. */
    size_t capacity = stubs.list.count;
    for (enum table table = 0; table < TABLE_COUNT; table++) {
        size_t found = add_table(index, table);
        index->complete |= found && table != TABLE_DYNAMIC;
        capacity += found;
    }
    if (!(index->entries = ARENA_ARRAY(arena, struct entry, capacity)))
        return arena_error(arena, err);
    index->capacity = capacity;
    for (enum table table = 0; table < TABLE_COUNT; table++)
        add_table(index, table);
    SORT(index->entries, index->count, compare_entries);
    if (stubs.list.count) {
        add_stubs(index, &stubs);
        SORT(index->entries, index->count, compare_entries);
    }
    give_sizes(index);
    *out = index;
    return true;
}

bool symbol_index_is_complete(const struct symbol_index *index)
{
    return index->complete;
}

/* Of a function's names, the one that its callers write: malloc, not __libc_malloc. */
static bool is_plainer(struct bytes a, struct bytes b)
{
    for (size_t i = 0; i < MIN(a.size, b.size) && (a.data[i] == '_' || b.data[i] == '_'); i++)
        if (a.data[i] != b.data[i])
            return b.data[i] == '_';
    return a.size != b.size ? a.size < b.size : bytes_compare(a, b) < 0;
}

bool symbol_index_lookup(const struct symbol_index *index, struct arena *arena, uint64_t address,
                         struct named_frame *out, uint64_t *until, struct err *err)
{
    size_t after = count_up_to(index->entries, index->count, address);
    *until = after < index->count ? index->entries[after].address : UINT64_MAX;
    *out = (struct named_frame){0};
    uint8_t spaces[2][FRAME_MAX_NAME_BYTES];
    const struct entry *best = NULL;
    struct bytes best_name = {0};
    for (size_t i = after; i > 0 && after - i < LOOK_BACK; i--) {
        const struct entry *entry = &index->entries[i - 1];
        if (best && (entry->address != best->address || entry->local != best->local))
            break;
        if (address - entry->address >= entry->size_bytes)
            continue;
        *until = MIN(*until, entry->address + entry->size_bytes);
        struct bytes name;
        if (!elf_symbol_name(&index->tables[entry->table], entry->name,
                             spaces[best_name.data == spaces[0]], sizeof spaces[0], &name, err))
            return false;
        name = bytes_split(&name, '@');
        if (name.size && (!best || is_plainer(name, best_name))) {
            best = entry;
            best_name = name;
        }
    }
    if (!best)
        return true;
    if (!demangle_symbol(arena, best_name, out))
        return arena_error(arena, err);
    if (!best->stub)
        return true;
    struct buffer name = {.arena = arena};
    struct bytes target = bytes_slice(out->function, 0, FRAME_MAX_NAME_BYTES - 4);
    buffer_append(&name, bytes_slice(target, 0, bytes_utf8_prefix(target)));
    buffer_text(&name, "@plt");
    out->system_name = (struct bytes){0};
    return buffer_finish(&name, &out->function, err);
}
