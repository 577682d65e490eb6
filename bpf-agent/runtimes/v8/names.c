#include "bpf-agent/runtimes/v8/names.h"

#include "bpf-agent/runtimes/v8/maglev.h"

#define MAX_TEXT_BYTES 1536
#define MAX_SOURCE_CHARACTERS (32u << 20)
#define MAX_SOURCE_TRIES 3
#define MAX_TABLE_BYTES MIB
#define NEARBY_BYTES KIB
/* For what is needed only while something is read. */
#define MAX_SCRATCH_BYTES (6 * MIB)

enum key_kind {
    KEY_SCRIPT,
    KEY_FUNCTION,
    KEY_BYTECODE,
    KEY_CODE,
    KEY_CODE_CALL,
};

void v8_cache_init(struct v8_cache *cache, struct budget *budget, size_t limit_bytes)
{
    *cache = (struct v8_cache){arena_with_budget(budget, limit_bytes), {.arena = &cache->arena}};
}

void v8_cache_release(struct v8_cache *cache)
{
    arena_release(&cache->arena);
    v8_cache_init(cache, cache->arena.budget, cache->arena.limit_bytes);
}

void v8_cache_tidy(struct v8_cache *cache)
{
    if (cache->full)
        v8_cache_release(cache);
}

static uint64_t key_of(const struct v8_names *names, enum key_kind kind, uint64_t print)
{
    return v8_mix(v8_mix(names->salt, kind), print);
}

static void *cache_find(const struct v8_cache *cache, uint64_t key)
{
    uint32_t id;
    return intern_find(&cache->keys, INTERN_KEY(key), &id) ? cache->values.items[id] : NULL;
}

static void *cache_copy(struct v8_cache *cache, const void *from, size_t size)
{
    void *copy = arena_alloc(&cache->arena, size);
    cache->full |= !copy;
    return copy && size ? memcpy(copy, from, size) : copy;
}

/* The key is new. Returns the copy. */
static void *cache_add(struct v8_cache *cache, uint64_t key, const void *value, size_t size)
{
    void *copy = cache_copy(cache, value, size);
    uint32_t id;
    if (!copy || !VEC_RESERVE(&cache->arena, &cache->values, 1) ||
        !intern_add(&cache->keys, INTERN_KEY(key), &id)) {
        cache->full = true;
        return NULL;
    }
    cache->values.count = cache->keys.keys.count;
    return cache->values.items[id] = copy;
}

static struct arena scratch_for(const struct v8_names *names)
{
    return arena_with_budget(names->cache->arena.budget, MAX_SCRATCH_BYTES);
}

static bool read_text(struct v8_names *names, uint64_t string, struct bytes *out)
{
    uint8_t space[MAX_TEXT_BYTES];
    return v8_string_text(names->heap, string, space, sizeof space, out) &&
           (out->data = cache_copy(names->cache, space, out->size));
}

/* V8 itself finds the ends of lines only when it has to show one. */
static void read_lines(struct v8_names *names, const struct v8_parts *parts,
                       struct v8_script *script)
{
    struct v8_heap *heap = names->heap;
    uint32_t length = v8_u32(heap, parts->source, V8_STRING_LENGTH_AT);
    if (length > MAX_SOURCE_CHARACTERS || *heap->credit < 2 * (int64_t)length)
        return;
    script->tries++;
    SCOPED_ARENA struct arena scratch = scratch_for(names);
    struct v8_lines lines = {.arena = &scratch};
    if (!v8_string_each(heap, parts->source, 0, length, v8_lines_add, &lines))
        return;
    /* A young source may have moved meanwhile. */
    v8_heap_forget(heap);
    if (v8_word(heap, parts->script, V8_SCRIPT_SOURCE_AT) != parts->source)
        return;
    lines.arena = NULL;
    lines.ends.items =
        cache_copy(names->cache, lines.ends.items, lines.ends.count * sizeof *lines.ends.items);
    lines.before.items = cache_copy(names->cache, lines.before.items,
                                    lines.before.count * sizeof *lines.before.items);
    script->lines = lines;
    script->has_lines = lines.ends.items && lines.before.items;
}

static const struct v8_script *script_of(struct v8_names *names, const struct v8_parts *parts)
{
    uint64_t key = key_of(names, KEY_SCRIPT, parts->script_print);
    struct v8_script *script = cache_find(names->cache, key);
    if (!script) {
        struct v8_script fresh = {
            .line_offset = (int32_t)v8_smi(names->heap, parts->script, V8_SCRIPT_LINE_OFFSET_AT)};
        if (!read_text(names, parts->file, &fresh.file) ||
            !(script = cache_add(names->cache, key, &fresh, sizeof fresh)))
            return NULL;
    }
    if (!script->has_lines && script->tries < MAX_SOURCE_TRIES)
        read_lines(names, parts, script);
    return script;
}

static const struct v8_function *read_function(struct v8_names *names, uint64_t shared,
                                               uint64_t print)
{
    struct v8_parts parts;
    if (!print || v8_function_print(names->heap, shared, &parts) != print)
        return NULL;
    struct v8_function function = {.print = print, .start = parts.start, .end = parts.end};
    if (!read_text(names, parts.name, &function.name) ||
        (parts.script && !(function.script = script_of(names, &parts))))
        return NULL;
    return cache_add(names->cache, key_of(names, KEY_FUNCTION, print), &function, sizeof function);
}

const struct v8_function *v8_function_named(struct v8_names *names, uint64_t shared, uint64_t print)
{
    const struct v8_function *known = cache_find(names->cache, key_of(names, KEY_FUNCTION, print));
    v8_heap_forget(names->heap);
    return known ? known : read_function(names, shared, print);
}

const struct v8_function *v8_function_inlined(struct v8_names *names, const struct v8_code *code,
                                              uint32_t index, uint64_t print)
{
    const struct v8_function *known = cache_find(names->cache, key_of(names, KEY_FUNCTION, print));
    if (known)
        return known;
    struct v8_heap *heap = names->heap;
    v8_heap_forget(heap);
    uint64_t literals = v8_element(heap, code->data, heap->shapes->literals_index);
    return read_function(names, v8_element(heap, literals, index) & ~(uint64_t)V8_WEAK_BIT, print);
}

static bool is_table(struct v8_heap *heap, uint64_t object)
{
    uint32_t type = v8_type(heap, object);
    return type == heap->shapes->byte_array_type || type == heap->shapes->trusted_byte_array_type;
}

static bool read_bytes(struct v8_heap *heap, struct arena *scratch, uint64_t address, size_t size,
                       struct bytes *out)
{
    uint8_t *space = size <= MAX_TABLE_BYTES ? arena_alloc(scratch, size) : NULL;
    *out = (struct bytes){space, size};
    return space && (size <= V8_BLOCK_BYTES ? v8_read : v8_read_afresh)(heap, address, space, size);
}

static bool read_array(struct v8_heap *heap, struct arena *scratch, uint64_t array, size_t data_at,
                       struct bytes *out)
{
    return read_bytes(heap, scratch, array - V8_HEAP_TAG + data_at,
                      v8_smi(heap, array, V8_ARRAY_LENGTH_AT), out);
}

static bool read_table(struct v8_heap *heap, struct arena *scratch, uint64_t table,
                       struct bytes *out)
{
    return is_table(heap, table) && read_array(heap, scratch, table, V8_ARRAY_DATA_AT, out);
}

struct chain {
    uint32_t count;
    struct v8_call calls[V8_MAX_INLINE_DEPTH];
};

static const struct v8_site *add_site(struct v8_names *names, uint64_t key,
                                      const struct chain *chain)
{
    return cache_add(names->cache, key, chain,
                     offsetof(struct chain, calls) + chain->count * sizeof *chain->calls);
}

static bool holds(const struct v8_function *function, uint32_t place)
{
    return place >= function->start && place <= function->end;
}

static bool chain_in_bytecode(struct v8_heap *heap, struct arena *scratch,
                              const struct v8_function *function, uint64_t bytecode, int64_t offset,
                              struct chain *out)
{
    if (v8_type(heap, bytecode) != heap->shapes->bytecode_type || offset < -1 ||
        offset >= v8_smi(heap, bytecode, V8_ARRAY_LENGTH_AT))
        return false;
    /* Bytecode from a snapshot or a cache may come without a table. */
    uint64_t table = v8_word(heap, bytecode, heap->shapes->bytecode_positions_at);
    struct v8_position position = {V8_NO_PLACE};
    struct bytes entries;
    bool is_last;
    if (is_table(heap, table) && (!read_table(heap, scratch, table, &entries) ||
                                  !v8_position_at(entries, offset, &position, &is_last)))
        return false;
    *out = (struct chain){1, {{V8_NOT_INLINED, position.place}}};
    return position.place == V8_NO_PLACE || holds(function, position.place);
}

const struct v8_site *v8_site_in_bytecode(struct v8_names *names,
                                          const struct v8_function *function, uint64_t bytecode,
                                          int64_t offset)
{
    uint64_t key = key_of(names, KEY_BYTECODE, v8_mix(function->print, (uint64_t)offset));
    const struct v8_site *known = cache_find(names->cache, key);
    if (known)
        return known;
    v8_heap_forget(names->heap);
    SCOPED_ARENA struct arena scratch = scratch_for(names);
    struct chain chain;
    return chain_in_bytecode(names->heap, &scratch, function, bytecode, offset, &chain)
               ? add_site(names, key, &chain)
               : NULL;
}

static bool chain_in_baseline(struct v8_names *names, struct arena *scratch,
                              const struct v8_function *function, const struct v8_code *code,
                              struct bytes table, uint64_t offset, struct chain *out)
{
    struct v8_heap *heap = names->heap;
    struct bytes bytecode;
    int64_t at;
    return read_array(heap, scratch, code->data, heap->shapes->bytecode_data_at, &bytecode) &&
           v8_bytecode_at(table, bytecode, names->bytecode_sizes, offset, &at) &&
           chain_in_bytecode(heap, scratch, function, code->data, at, out);
}

/* When code is thrown away, its frames are made to return to calls of the deoptimiser. Those come
 * after all that the table describes. */
static bool returns_to_deoptimiser(struct v8_heap *heap, uint64_t address)
{
    uint8_t next[3];
    return !v8_read(heap, address, next, sizeof next) ||
           (next[0] == 0x41 && next[1] == 0xff && (next[2] == 0x55 || next[2] == 0x95));
}

static bool around_turbofan(struct v8_heap *heap, const struct v8_code *code, struct bytes table,
                            uint64_t offset, bool is_call, struct v8_position out[2])
{
    bool is_last;
    if (!v8_position_at(table, (int64_t)offset, out, &is_last))
        return false;
    if (is_call && is_last && returns_to_deoptimiser(heap, code->start + offset + 1))
        out[0] = (struct v8_position){V8_NO_PLACE, V8_NOT_INLINED};
    out[1] = out[0];
    return true;
}

static bool around_maglev(struct v8_heap *heap, struct arena *scratch, const struct v8_code *code,
                          struct bytes table, uint64_t offset, bool is_call,
                          struct v8_position out[2])
{
    const struct v8_shapes *shapes = heap->shapes;
    struct v8_maglev maglev = {table, .instructions_offset = offset - MIN(offset, NEARBY_BYTES)};
    uint64_t end = code->start + code->size_bytes;
    if (!read_bytes(heap, scratch, end, V8_SAFEPOINTS_HEAD_BYTES, &maglev.safepoints) ||
        !read_bytes(heap, scratch, end, v8_safepoints_bytes(shapes, maglev.safepoints),
                    &maglev.safepoints) ||
        !read_bytes(heap, scratch, code->start + maglev.instructions_offset,
                    MIN(offset + NEARBY_BYTES, code->size_bytes) - maglev.instructions_offset,
                    &maglev.instructions))
        return false;
    /* Other code that took its place would have overwritten its header first. */
    v8_heap_forget(heap);
    uint64_t stream = code->start - shapes->stream_header_bytes + V8_HEAP_TAG;
    return v8_word(heap, stream, shapes->stream_relocations_at) == code->table &&
           v8_code_print(heap, code) == code->print &&
           v8_maglev_around(shapes, &maglev, offset, is_call, scratch, out);
}

static bool is_within(struct bytes calls, struct v8_position position, uint32_t call)
{
    uint32_t function;
    for (int depth = 0; position.call != call; depth++)
        if (depth == V8_MAX_INLINE_DEPTH ||
            !v8_inlined_call(calls, position.call, &position, &function))
            return false;
    return true;
}

/* Keeps the inlined calls that the positions on both sides of an instruction are in. */
static bool chain_between(struct v8_heap *heap, struct arena *scratch, const struct v8_code *code,
                          const struct v8_position around[2], struct chain *out)
{
    struct v8_position position = around[1];
    struct bytes calls = {0};
    if (position.call != V8_NOT_INLINED && !code->owner)
        position = (struct v8_position){V8_NO_PLACE, V8_NOT_INLINED};
    if (position.call != V8_NOT_INLINED &&
        !read_table(heap, scratch, v8_element(heap, code->data, heap->shapes->calls_index), &calls))
        return false;
    out->count = 0;
    for (int depth = 1; position.call != V8_NOT_INLINED; depth++) {
        struct v8_call *call = &out->calls[out->count];
        call->place = position.place;
        out->count += out->count || is_within(calls, around[0], position.call);
        if (depth == V8_MAX_INLINE_DEPTH ||
            !v8_inlined_call(calls, position.call, &position, &call->function))
            return false;
    }
    out->calls[out->count++] = (struct v8_call){V8_NOT_INLINED, position.place};
    return true;
}

const struct v8_site *v8_site_in_code(struct v8_names *names, const struct v8_function *function,
                                      const struct v8_code *code, uint64_t address, bool is_call)
{
    uint64_t offset = address - code->start;
    uint64_t key = key_of(names, is_call ? KEY_CODE_CALL : KEY_CODE,
                          v8_mix(v8_mix(function->print, code->print), offset));
    const struct v8_site *known = cache_find(names->cache, key);
    if (known)
        return known;
    struct v8_heap *heap = names->heap;
    v8_heap_forget(heap);
    SCOPED_ARENA struct arena scratch = scratch_for(names);
    struct bytes table;
    struct chain chain;
    if (v8_code_print(heap, code) != code->print ||
        !read_table(heap, &scratch, code->table, &table))
        return NULL;
    struct v8_position around[2];
    bool found;
    if (code->kind == V8_CODE_BASELINE)
        found = chain_in_baseline(names, &scratch, function, code, table, offset, &chain);
    else if (code->kind == V8_CODE_MAGLEV)
        found = around_maglev(heap, &scratch, code, table, offset, is_call, around) &&
                chain_between(heap, &scratch, code, around, &chain);
    else
        found = around_turbofan(heap, code, table, offset, is_call, around) &&
                chain_between(heap, &scratch, code, around, &chain);
    return found ? add_site(names, key, &chain) : NULL;
}

uint32_t v8_function_line(const struct v8_function *function, uint32_t place)
{
    const struct v8_script *script = function->script;
    if (!script || !script->has_lines || !holds(function, place))
        return 0;
    int64_t line = v8_lines_find(&script->lines, place);
    return line && line + script->line_offset > 0 ? (uint32_t)(line + script->line_offset) : 0;
}
