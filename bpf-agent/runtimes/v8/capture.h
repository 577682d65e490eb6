/* capture.h: what the V8 runtime tells its BPF program, and what that answers. Both include it.
 *
 * The payload is a struct v8_payload, then its frames by rising address, then to the end any number
 * of struct v8_code, each followed by the prints of its inlined functions. print.h says what a
 * print is. Pointers to objects keep V8's tag. */
#pragma once

#include <linux/types.h>

/* The same in every version that is read. library.c checks them against the file's constants. */
#define V8_HEAP_TAG 1
#define V8_HEAP_TAG_MASK 3
#define V8_WEAK_BIT 2
#define V8_SMI_SHIFT 32
#define V8_MAP_TYPE_AT 12
#define V8_ARRAY_LENGTH_AT 8
#define V8_ARRAY_DATA_AT 16
#define V8_STRING_LENGTH_AT 12
#define V8_STRING_DATA_AT 16 /* Its characters, or the string that holds them. */
#define V8_STRING_SECOND_AT 24
#define V8_FIRST_NON_STRING 128
#define V8_STRING_FORM_MASK 7
#define V8_STRING_ONE_BYTE 8
#define V8_SCRIPT_SOURCE_AT 8
#define V8_SCRIPT_NAME_AT 16
#define V8_SCRIPT_LINE_ENDS_AT 56
#define V8_SCOPE_LOCAL_COUNT_INDEX 2
#define V8_CODE_KIND_MASK 15
#define V8_FRAME_CONTEXT_AT (-8) /* Or twice the type of a frame that is not JavaScript's. */
#define V8_FRAME_FUNCTION_AT (-16)
#define V8_FRAME_BYTECODE_AT (-32)
#define V8_FRAME_BYTECODE_OFFSET_AT (-40)

enum v8_string_form {
    V8_STRING_FLAT = 0,
    V8_STRING_JOINED = 1,
    V8_STRING_EXTERNAL = 2,
    V8_STRING_SLICED = 3,
    V8_STRING_THIN = 5,
};

/* V8 has no constants for these. */
#define V8_FRAME_FIXED_BYTES 24 /* The context, the function and the count of arguments. */
#define V8_STRING_UNCACHED 16
#define V8_SCRIPT_LINE_OFFSET_AT (V8_SCRIPT_NAME_AT + 8)
#define V8_SCRIPT_ID_AT (V8_SCRIPT_LINE_ENDS_AT + 8)
#define V8_DEBUG_INFO_SCRIPT_AT 24
#define V8_WRAPPER_SHARED_AT 8
#define V8_STREAM_CODE_AT 8
#define V8_CODE_ALIGNMENT 64
#define V8_PAGE_SHIFT 18

/* What differs between versions: types of objects, offsets in them, and indexes in arrays.
 * "Shared" is V8's SharedFunctionInfo, and "stream" its InstructionStream. */
struct v8_shapes {
    __u16 shared_type, scope_type, script_type, debug_info_type, stream_type, bytecode_type;
    __u16 byte_array_type, trusted_byte_array_type;
    __u16 wasm_frame, regexp_frame;
    __u16 baseline_kind; /* Maglev and TurboFan come after it. */

    __u16 function_shared_at;
    __u16 shared_name_at, shared_script_at, shared_flags_at;
    __u16 scope_first_local_index;
    __u16 scope_has_fixed_range; /* Its place in the source precedes the locals. */
    __u16 scope_flags_at;
    __u16 bytecode_positions_at, bytecode_data_at;
    __u16 stream_header_bytes;
    __u16 code_data_at, code_table_at, code_flags_at, code_size_at;

    /* In an optimised function's deoptimisation data. */
    __u16 inlined_count_index, literals_index, optimisation_index, owner_index, calls_index;
    __u16 owner_is_wrapped;

    /* For Maglev's code. The first is 0 in a version that has none. */
    __u16 stream_relocations_at, exit_place_mode, safepoint_count_at;
    __u16 unused[2];
};

#define V8_MAX_SPANS 48

/* Pages [first, end), where compiled code is or may soon be. */
struct v8_span {
    __u32 first, end;
};

struct v8_layout {
    struct v8_shapes shapes;
    __u64 stream_map; /* The first word of every stream. 0 until it is known. */
    __u64 span_count;
    struct v8_span spans[V8_MAX_SPANS]; /* In order. */
};

#define V8_MAX_FRAMES 512
#define V8_MAX_CODES 128
#define V8_MAX_INLINED 128

struct v8_payload {
    __u64 searched_end; /* Every frame below this address is listed. */
    __u64 frame_count;
};

/* What looked like a JavaScript frame. It may be a leftover, which the unwinder never reaches. */
struct v8_frame {
    __u64 address; /* Its frame pointer. */
    __u64 shared;
    __u64 print;
};

enum v8_code_kind {
    V8_CODE_OTHER,
    V8_CODE_BASELINE,
    V8_CODE_MAGLEV,
    V8_CODE_TURBOFAN,
};

/* Compiled code that the stack or the instruction pointer pointed into. */
struct v8_code {
    __u64 start;
    __u32 size_bytes;
    __u16 kind;
    __u16 inlined_count;
    __u64 data;  /* Baseline: its bytecode. Optimised: its deoptimisation data. */
    __u64 table; /* Of offsets in the bytecode, of relocations, or of places in the source. */
    __u64 print; /* Of this compilation. */
    __u64 owner; /* The function that was optimised, or 0 if the code does not say. */
    __u64 owner_print;
};
