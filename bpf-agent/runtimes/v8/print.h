/* print.h: fingerprints of V8's objects, computed alike in BPF and in user space.
 *
 * The collector moves objects and reuses their memory, and leaves dead ones intact beside children
 * that are overwritten. So an address, a type or an ID read after the sample proves nothing. BPF
 * takes a print while the function is on the stack, over its name, its script and its place in
 * that. User space believes what it reads only if that gives the same print, and caches it under
 * the print, which stays the same when the function moves.
 *
 * Before including this, define `struct v8_heap`, with a member `shapes`, and v8_read(). */
#pragma once

#include <stdbool.h>

#include "bpf-agent/runtimes/v8/capture.h"

#define V8_INLINE static inline __attribute__((always_inline, unused))

#define V8_NO_TYPE 0xffffffffu
#define V8_PRINTED_WORDS 8 /* Of a string's end, or a table's start. */
#define V8_PRINTED_JOINS 12

/* ScopeInfo: beyond this many locals, one hash table stands in place of their names. */
#define V8_SCOPE_MAX_LISTED_LOCALS 74
#define V8_SCOPE_HAS_CLASS_SLOT (1u << 10)
#define V8_SCOPE_HAS_NAME (3u << 12)
#define V8_SCOPE_HAS_INFERRED_NAME (1u << 14)

V8_INLINE __u64 v8_mix(__u64 print, __u64 value)
{
    print = (print ^ value) * 0x9e3779b97f4a7c15ull;
    print = (print ^ print >> 29) * 0xbf58476d1ce4e5b9ull;
    return (print ^ print >> 32) + 1;
}

V8_INLINE bool v8_is_object(__u64 word)
{
    return (word & 7) == V8_HEAP_TAG;
}

/* These give 0 for what cannot be read. */
V8_INLINE __u64 v8_word(struct v8_heap *heap, __u64 object, __u64 offset)
{
    __u64 word;
    return v8_read(heap, object - V8_HEAP_TAG + offset, &word, sizeof word) ? word : 0;
}

V8_INLINE __u32 v8_u32(struct v8_heap *heap, __u64 object, __u64 offset)
{
    __u32 value;
    return v8_read(heap, object - V8_HEAP_TAG + offset, &value, sizeof value) ? value : 0;
}

V8_INLINE __u32 v8_smi(struct v8_heap *heap, __u64 object, __u64 offset)
{
    return v8_word(heap, object, offset) >> V8_SMI_SHIFT;
}

V8_INLINE __u64 v8_element(struct v8_heap *heap, __u64 array, __u64 index)
{
    return v8_word(heap, array, V8_ARRAY_DATA_AT + 8 * index);
}

V8_INLINE __u32 v8_type(struct v8_heap *heap, __u64 object)
{
    if (!v8_is_object(object))
        return V8_NO_TYPE;
    __u64 map = v8_word(heap, object, 0);
    /* During a collection, an object that has moved begins with its new address. */
    if (map && !v8_is_object(map))
        map = v8_word(heap, map + V8_HEAP_TAG, 0);
    __u16 type;
    return v8_is_object(map) &&
                   v8_read(heap, map - V8_HEAP_TAG + V8_MAP_TYPE_AT, &type, sizeof type)
               ? type
               : V8_NO_TYPE;
}

/* Mixes in up to V8_PRINTED_WORDS words. */
V8_INLINE __u64 v8_mix_bytes(struct v8_heap *heap, __u64 print, __u64 address, __u64 size)
{
    __u64 words[V8_PRINTED_WORDS] = {0};
    asm volatile("" : "+r"(size)); /* The verifier must see the comparison that follows. */
    if (size > sizeof words)
        size = sizeof words;
    if (!v8_read(heap, address, words, size))
        return print;
    for (int i = 0; i < V8_PRINTED_WORDS; i++)
        print = v8_mix(print, words[i]);
    return print;
}

/* 0 unless it is a string with something in it. */
V8_INLINE __u64 v8_string_print(struct v8_heap *heap, __u64 string)
{
    __u32 type = v8_type(heap, string);
    if (type < V8_FIRST_NON_STRING && (type & V8_STRING_FORM_MASK) == V8_STRING_THIN) {
        string = v8_word(heap, string, V8_STRING_DATA_AT);
        type = v8_type(heap, string);
    }
    if (type >= V8_FIRST_NON_STRING)
        return 0;
    __u64 length = v8_u32(heap, string, V8_STRING_LENGTH_AT);
    if (!length || (type & V8_STRING_FORM_MASK) != V8_STRING_FLAT)
        return length;
    __u64 size = type & V8_STRING_ONE_BYTE ? length : 2 * length;
    __u64 skipped = size > 8 * V8_PRINTED_WORDS ? size - 8 * V8_PRINTED_WORDS : 0;
    return v8_mix_bytes(heap, length, string - V8_HEAP_TAG + V8_STRING_DATA_AT + skipped,
                        size - skipped);
}

V8_INLINE bool v8_has_parts(__u32 type)
{
    __u32 form = type & V8_STRING_FORM_MASK;
    return type < V8_FIRST_NON_STRING && (form == V8_STRING_JOINED || form == V8_STRING_SLICED);
}

/* A string that was joined or sliced only points to its characters, and the parser infers names
 * such as "a.b.c" by joining. So this follows the parts. If there are too many it sets *string to
 * 0, since nothing would vouch for the rest. */
V8_INLINE __u64 v8_text_print(struct v8_heap *heap, __u64 *string)
{
    __u64 print = 0, rest = *string;
    for (int joins = 0; joins <= V8_PRINTED_JOINS; joins++) {
        if (!v8_has_parts(v8_type(heap, rest)))
            return v8_mix(print, v8_string_print(heap, rest));
        print = v8_mix(print, v8_u32(heap, rest, V8_STRING_LENGTH_AT));
        __u64 piece = v8_word(heap, rest, V8_STRING_SECOND_AT); /* Or where a slice begins. */
        rest = v8_word(heap, rest, V8_STRING_DATA_AT);
        if (v8_has_parts(v8_type(heap, piece))) {
            __u64 first = rest;
            rest = piece;
            piece = first;
            if (v8_has_parts(v8_type(heap, piece)))
                break;
        }
        print = v8_mix(print, v8_is_object(piece) ? v8_string_print(heap, piece) : piece);
    }
    *string = 0;
    return print;
}

/* Of an array of bytes. */
V8_INLINE __u64 v8_table_print(struct v8_heap *heap, __u64 table)
{
    __u64 size = v8_smi(heap, table, V8_ARRAY_LENGTH_AT);
    return v8_mix_bytes(heap, size, table - V8_HEAP_TAG + V8_ARRAY_DATA_AT, size);
}

/* Where a function's texts were found. Each object is 0 if there is none. */
struct v8_parts {
    __u64 name;
    __u64 script;
    __u64 file;
    __u64 source;
    __u64 script_print;
    __u32 start, end; /* In characters of the source. */
};

/* Finds the name, or else the one that the parser inferred. */
V8_INLINE void v8_read_scope(struct v8_heap *heap, __u64 scope, struct v8_parts *out)
{
    const struct v8_shapes *shapes = heap->shapes;
    __u32 flags = v8_u32(heap, scope, shapes->scope_flags_at);
    __u64 locals = v8_smi(heap, scope, 8 + 8 * V8_SCOPE_LOCAL_COUNT_INDEX);
    __u64 first = 8 + 8 * shapes->scope_first_local_index;
    __u64 at = first + 8 * (locals > V8_SCOPE_MAX_LISTED_LOCALS ? locals + 1 : 2 * locals);
    at += flags & V8_SCOPE_HAS_CLASS_SLOT ? 8 : 0;
    __u64 name = 0, inferred = 0;
    if (flags & V8_SCOPE_HAS_NAME) {
        name = v8_word(heap, scope, at);
        at += 16;
    }
    if (flags & V8_SCOPE_HAS_INFERRED_NAME) {
        inferred = v8_word(heap, scope, at);
        at += 8;
    }
    if (shapes->scope_has_fixed_range)
        at = first - 16;
    out->start = v8_smi(heap, scope, at);
    out->end = v8_smi(heap, scope, at + 8);
    bool is_named =
        v8_type(heap, name) < V8_FIRST_NON_STRING && v8_u32(heap, name, V8_STRING_LENGTH_AT);
    out->name = is_named ? name : inferred;
}

V8_INLINE void v8_read_script(struct v8_heap *heap, __u64 script, struct v8_parts *out)
{
    __u32 type = v8_type(heap, script);
    if (type == heap->shapes->debug_info_type)
        script = v8_word(heap, script, V8_DEBUG_INFO_SCRIPT_AT);
    else if (type != heap->shapes->script_type)
        return;
    out->script = script;
    out->file = v8_word(heap, script, V8_SCRIPT_NAME_AT);
    out->source = v8_word(heap, script, V8_SCRIPT_SOURCE_AT);
    __u64 print = v8_mix(v8_text_print(heap, &out->file), v8_word(heap, script, V8_SCRIPT_ID_AT));
    out->script_print = v8_mix(print, v8_u32(heap, out->source, V8_STRING_LENGTH_AT));
}

/* 0 unless `shared` is a SharedFunctionInfo. */
V8_INLINE __u64 v8_function_print(struct v8_heap *heap, __u64 shared, struct v8_parts *out)
{
    const struct v8_shapes *shapes = heap->shapes;
    *out = (struct v8_parts){0};
    if (v8_type(heap, shared) != shapes->shared_type)
        return 0;
    __u64 holder = v8_word(heap, shared, shapes->shared_name_at);
    if (v8_type(heap, holder) == shapes->scope_type)
        v8_read_scope(heap, holder, out);
    else
        out->name = holder; /* A builtin has no scope. */
    __u64 print = v8_text_print(heap, &out->name);
    v8_read_script(heap, v8_word(heap, shared, shapes->shared_script_at), out);
    print = v8_mix(v8_mix(print, out->script_print), (__u64)out->start << 32 | out->end);
    return print | 1;
}

/* Code that can never be deoptimised has an empty array in place of the data. */
V8_INLINE bool v8_has_deoptimisation_data(struct v8_heap *heap, const struct v8_code *code)
{
    return code->kind >= V8_CODE_MAGLEV &&
           v8_smi(heap, code->data, V8_ARRAY_LENGTH_AT) > heap->shapes->calls_index;
}

/* Tells one compilation of a function from another. */
V8_INLINE __u64 v8_code_print(struct v8_heap *heap, const struct v8_code *code)
{
    __u64 print = v8_mix(v8_table_print(heap, code->table), code->size_bytes);
    if (!v8_has_deoptimisation_data(heap, code))
        return print;
    print = v8_mix(print, v8_element(heap, code->data, heap->shapes->optimisation_index));
    return v8_mix(print,
                  v8_table_print(heap, v8_element(heap, code->data, heap->shapes->calls_index)));
}
