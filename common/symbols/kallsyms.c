#include "common/symbols/kallsyms.h"

#include <errno.h>
#include <unistd.h>

#include "common/base/buffer.h"
#include "common/base/intern.h"
#include "common/base/sort.h"

/* The last function of a module is followed by no symbol of its own. */
#define FUNCTION_MAX_BYTES (128 * KIB)

struct entry {
    uint64_t address;
    uint32_t name; /* Offset in `names`. */
    uint16_t module;
    uint8_t name_bytes; /* 0 for a symbol that only ends the one before it. */
    uint8_t rank;       /* Of several at one address, the highest is used. */
};

struct kallsyms {
    VEC(struct entry) entries;
    struct buffer names;
    struct intern modules;
    VEC(uint64_t) module_starts;
    bool in_code; /* Whether the latest line was a function's. */
};

static bool parse_address(struct bytes hex, uint64_t *out)
{
    uint8_t raw[8] = {0};
    if ((hex.size != 8 && hex.size != 16) ||
        !bytes_from_hex(hex, raw + sizeof raw - hex.size / 2, hex.size / 2))
        return false;
    *out = 0;
    for (size_t i = 0; i < sizeof raw; i++)
        *out = *out << 8 | raw[i];
    return true;
}

/* "ffffffffc0a01000 t name\t[module]". False when the arena refuses. */
static bool add_line(struct kallsyms *symbols, struct arena *arena, struct bytes line)
{
    struct entry entry = {0};
    if (!parse_address(bytes_split(&line, ' '), &entry.address) || !entry.address)
        return true;
    struct bytes type = bytes_split(&line, ' ');
    struct bytes name = bytes_slice(bytes_split(&line, '\t'), 0, UINT8_MAX);
    struct bytes module = bytes_slice(line, 1, line.size ? line.size - 1 : 0);
    name.size = bytes_utf8_prefix(name);
    /* The padding before each function has a symbol too. */
    if (type.size != 1 || !name.size || bytes_has_prefix(name, BYTES("__pfx_")))
        return true;
    bool code = memchr("tTwW", type.data[0], 4) && !bytes_equal(name, BYTES("_etext")) &&
                !bytes_equal(name, BYTES("_einittext"));
    bool ends_code = symbols->in_code;
    symbols->in_code = code;
    if (!code)
        return !ends_code || VEC_PUSH(arena, &symbols->entries, entry);

    uint32_t id;
    if (!intern_add(&symbols->modules, bytes_slice(module, 0, bytes_utf8_prefix(module)), &id) ||
        (id == symbols->module_starts.count &&
         !VEC_PUSH(arena, &symbols->module_starts, entry.address)))
        return false;
    if (id > UINT16_MAX || symbols->names.size > UINT32_MAX)
        return true;
    symbols->module_starts.items[id] = MIN(symbols->module_starts.items[id], entry.address);
    entry.module = id;
    entry.name = symbols->names.size;
    entry.name_bytes = name.size;
    entry.rank =
        bytes_has_suffix(name, BYTES("text_start")) || bytes_has_suffix(name, BYTES("text"))
            ? 1
            : 2 + (name.data[0] != '_');
    buffer_append(&symbols->names, name);
    return !symbols->names.failed && VEC_PUSH(arena, &symbols->entries, entry);
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    if (a->address != b->address)
        return COMPARE(a->address, b->address);
    return a->rank != b->rank ? a->rank - b->rank : COMPARE(a->name, b->name);
}

bool kallsyms_read(struct arena *arena, int fd, struct kallsyms **out, struct err *err)
{
    struct kallsyms *symbols = ARENA_NEW(arena, struct kallsyms);
    if (!symbols)
        return arena_error(arena, err);
    symbols->names.arena = symbols->modules.arena = arena;
    uint8_t window[32 * KIB];
    size_t held = 0;
    for (ssize_t got; (got = read(fd, window + held, sizeof window - held)) != 0;) {
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0)
            return err_set(err, ERR_IO, "reading the kernel's symbols: %s", strerror(errno));
        struct bytes rest = {window, held + (size_t)got};
        while (rest.size && memchr(rest.data, '\n', rest.size))
            if (!add_line(symbols, arena, bytes_split(&rest, '\n')))
                return arena_error(arena, err);
        held = rest.size < sizeof window ? rest.size : 0;
        if (held)
            memmove(window, rest.data, held);
    }
    if (!symbols->names.size)
        return err_set(err, ERR_DENIED,
                       "the kernel hides its symbols' addresses; that takes CAP_SYSLOG, and "
                       "kernel.kptr_restrict below 2");
    /* Only modules are out of order, and qsort() would take as much memory again as it sorts. */
    struct entry *entries = symbols->entries.items;
    size_t count = symbols->entries.count, sorted = 1;
    while (sorted < count && entries[sorted - 1].address <= entries[sorted].address)
        sorted++;
    uint64_t lowest = UINT64_MAX;
    for (size_t i = sorted; i < count; i++)
        lowest = MIN(lowest, entries[i].address);
    while (sorted && entries[sorted - 1].address >= lowest)
        sorted--;
    SORT(entries + sorted, count - sorted, compare_entries);
    *out = symbols;
    return true;
}

bool kallsyms_lookup(const struct kallsyms *symbols, uint64_t address, struct kernel_symbol *out)
{
    const struct entry *entries = symbols->entries.items;
    size_t low = 0, high = symbols->entries.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (entries[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return false;
    const struct entry *best = &entries[low - 1];
    for (; low && entries[low - 1].address == best->address; low--)
        if (compare_entries(&entries[low - 1], best) > 0)
            best = &entries[low - 1];
    if (!best->name_bytes || address - best->address >= FUNCTION_MAX_BYTES)
        return false;
    *out = (struct kernel_symbol){
        .name = {symbols->names.data + best->name, best->name_bytes},
        .module = intern_key(&symbols->modules, best->module),
        .start = best->address,
        .module_start = symbols->module_starts.items[best->module],
    };
    return true;
}
