#include "bpf-agent/runtimes/hotspot/methods.h"

#include "common/base/clock.h"

#define MAX_SYMBOL_BYTES 1024
#define MAX_LINE_TABLE_BYTES (8 * KIB)
#define HAS_LINE_TABLE 1

struct method_key {
    uint64_t serial;
    uint64_t address;
    uint32_t class_mark;
    uint32_t name_mark;
};

/* The addresses that lead from a method to its names, as hotspot.bpf.c follows them. */
struct parts {
    uint64_t constants, pool, class, class_name, name;
    struct method_key key;
};

static uint64_t symbol_in_pool(struct hotspot_vm *vm, uint64_t pool, uint64_t index_at)
{
    uint64_t index = hotspot_number(vm->memory, index_at, 2);
    if (!index || index >= hotspot_number(vm->memory, pool + vm->layout.pool_length, 4))
        return 0;
    return hotspot_word(vm->memory, pool + vm->layout.plan.pool_bytes + 8 * index);
}

static uint32_t mark_of(struct hotspot_vm *vm, uint64_t symbol)
{
    return hotspot_symbol_mark(symbol,
                               hotspot_word(vm->memory, symbol) & vm->layout.plan.symbol_mask);
}

static bool find_parts(struct hotspot_vm *vm, uint64_t address, struct parts *out)
{
    const struct hotspot_plan *plan = &vm->layout.plan;
    struct hotspot_memory *m = vm->memory;
    out->constants = hotspot_word(m, address + plan->method_constants);
    out->pool = hotspot_word(m, out->constants + plan->constants_pool);
    out->class = hotspot_word(m, out->pool + plan->pool_class);
    out->class_name = hotspot_word(m, out->class + plan->class_name);
    out->name = symbol_in_pool(vm, out->pool, out->constants + plan->constants_name_index);
    out->key = (struct method_key){vm->serial, address, mark_of(vm, out->class_name),
                                   mark_of(vm, out->name)};
    return out->name && !m->failed;
}

static size_t read_symbol(struct hotspot_vm *vm, uint64_t symbol, uint8_t out[MAX_SYMBOL_BYTES])
{
    size_t size = symbol ? hotspot_number(vm->memory, symbol + vm->layout.symbol_length, 2) : 0;
    size = MIN(size, MAX_SYMBOL_BYTES);
    hotspot_copy(vm->memory, symbol + vm->layout.symbol_text, out, size);
    return size;
}

static bool read_name(struct hotspot_vm *vm, const struct parts *parts, struct bytes *out)
{
    uint8_t text[2 * MAX_SYMBOL_BYTES + 1];
    size_t class_bytes = read_symbol(vm, parts->class_name, text);
    /* A hidden class has its address after a plus, which JVMTI and JFR show as a dot. */
    size_t plus = bytes_find((struct bytes){text, class_bytes}, BYTES("+0x"));
    if (plus != SIZE_MAX)
        text[plus] = '.';
    text[class_bytes] = '.';
    size_t name_bytes = read_symbol(vm, parts->name, text + class_bytes + 1);
    return class_bytes && name_bytes &&
           arena_copy(&vm->cache->arena, (struct bytes){text, class_bytes + 1 + name_bytes}, out);
}

static bool read_file(struct hotspot_vm *vm, const struct parts *parts, struct bytes *out)
{
    uint8_t text[MAX_SYMBOL_BYTES];
    uint64_t holder = vm->layout.version == 11 ? parts->class : parts->pool;
    uint64_t symbol = symbol_in_pool(vm, parts->pool, holder + vm->layout.file_index);
    return arena_copy(&vm->cache->arena, (struct bytes){text, read_symbol(vm, symbol, text)}, out);
}

/* The table follows the bytecodes, which follow the structure. */
static bool read_lines(struct hotspot_vm *vm, uint64_t constants, struct hotspot_method *out)
{
    const struct hotspot_layout *layout = &vm->layout;
    struct hotspot_memory *m = vm->memory;
    out->bytecodes = constants + layout->constants_bytes;
    out->bytecode_count = hotspot_number(m, constants + layout->constants_code_size, 2);
    uint64_t used = layout->constants_bytes + out->bytecode_count;
    uint64_t whole = 8 * hotspot_number(m, constants + layout->constants_size, 4);
    if (whole <= used ||
        !(hotspot_number(m, constants + layout->constants_flags, 2) & HAS_LINE_TABLE))
        return true;
    uint8_t space[MAX_LINE_TABLE_BYTES];
    struct bytes rest = {space, MIN(whole - used, sizeof space)};
    hotspot_copy(m, constants + used, space, rest.size);
    return arena_copy(&vm->cache->arena, hotspot_line_table(rest, layout->version), &out->lines);
}

static const struct hotspot_method *load(struct hotspot_vm *vm, const struct parts *parts)
{
    struct hotspot_table *table = &vm->cache->methods;
    const struct hotspot_method *known = hotspot_cache_find(table, INTERN_KEY(parts->key));
    if (known)
        return known;
    struct hotspot_method method = {.read_ns = clock_monotonic_ns()};
    if (!read_name(vm, parts, &method.name) || !read_file(vm, parts, &method.file) ||
        !read_lines(vm, parts->constants, &method) || vm->memory->failed)
        return NULL;
    /* Its class may have been unloaded halfway through. */
    struct parts again;
    hotspot_memory_begin(vm->memory);
    if (!find_parts(vm, parts->key.address, &again) || memcmp(parts, &again, sizeof again) != 0)
        return NULL;
    return hotspot_cache_add(table, INTERN_KEY(parts->key), &method, sizeof method);
}

const struct hotspot_method *hotspot_current_method(struct hotspot_vm *vm, uint64_t address)
{
    struct parts parts;
    return find_parts(vm, address, &parts) ? load(vm, &parts) : NULL;
}

static bool agrees(uint32_t witnessed, uint32_t mark, uint64_t symbol)
{
    return witnessed == mark || witnessed == hotspot_symbol_mark(symbol, 0);
}

const struct hotspot_method *hotspot_sampled_method(struct hotspot_vm *vm, uint64_t address)
{
    const struct hotspot_witness *witness = hotspot_method_witness(vm, address);
    const struct hotspot_method *method;
    if (!witness) {
        /* What was there both before the sample and after it was there between. */
        hotspot_memory_begin(vm->memory);
        method = hotspot_current_method(vm, address);
        return method && method->read_ns < vm->sample_ns ? method : NULL;
    }
    struct hotspot_table *table = &vm->cache->methods;
    struct method_key key = {vm->serial, address, witness->class_mark, witness->name_mark};
    if ((method = hotspot_cache_find(table, INTERN_KEY(key))))
        return method;
    struct parts parts;
    hotspot_memory_begin(vm->memory);
    return find_parts(vm, address, &parts) &&
                   agrees(key.class_mark, parts.key.class_mark, parts.class_name) &&
                   agrees(key.name_mark, parts.key.name_mark, parts.name)
               ? load(vm, &parts)
               : NULL;
}
