#include "bpf-agent/runtimes/v8/library.h"

#include "common/symbols/elf_symbols.h"

#define PIECE_BYTES (64 * KIB)
#define MAX_NAME_BYTES 256
/* Reading a file holds up sampling. Node.js stays well below each of these. */
#define MAX_STRINGS_BYTES (32 * MIB)
#define MAX_MATCHED_NAMES 4096
#define MAX_SYMBOLS (1u << 20)
#define MAX_SEARCHED_BYTES (128 * MIB)
#define MAX_FUNCTIONS (4u << 20)
#define SYMBOL_BATCH 512
#define MIN_BUILTINS_BYTES (512 * KIB)

/* What the post-mortem constants leave out. Where a file has the constant, that wins. */
static const struct version {
    int32_t major, minor;
    struct v8_shapes shapes;
} versions[] = {
    {11,
     3, /* Node.js 20 */
     {.scope_flags_at = 12, .bytecode_positions_at = 32, .code_flags_at = 48, .code_size_at = 56}},
    {12,
     4, /* Node.js 22 */
     {.scope_flags_at = 12,
      .bytecode_positions_at = 24,
      .code_data_at = 8,
      .code_table_at = 16,
      .stream_relocations_at = 16,
      .exit_place_mode = 15}},
    {13,
     6, /* Node.js 24 */
     {.scope_flags_at = 8,
      .scope_has_fixed_range = true,
      .bytecode_positions_at = 24,
      .code_data_at = 8,
      .code_table_at = 16,
      .owner_is_wrapped = true,
      .stream_relocations_at = 16,
      .exit_place_mode = 17,
      .safepoint_count_at = 4}},
};

struct constant {
    /* After "v8dbg_". One that ends in "__" is followed by a C++ type, which changes often. */
    const char *name;
    enum {
        CONSTANT_VERSION,
        CONSTANT_FIXED,
        CONSTANT_SHAPE,
        CONSTANT_OPTIONAL_SHAPE,
    } use;
    int32_t value; /* What is expected, or the offset of a member of the shapes. */
};

#define FIXED(value) CONSTANT_FIXED, value
#define SHAPE(member) CONSTANT_SHAPE, offsetof(struct v8_shapes, member)
#define OPTIONAL(member) CONSTANT_OPTIONAL_SHAPE, offsetof(struct v8_shapes, member)

static const struct constant constants[] = {
    {"6major_E", CONSTANT_VERSION},
    {"6minor_E", CONSTANT_VERSION},

    {"TaggedSize", FIXED(8)}, /* 4 with compressed pointers. */
    {"HeapObjectTag", FIXED(V8_HEAP_TAG)},
    {"HeapObjectTagMask", FIXED(V8_HEAP_TAG_MASK)},
    {"SmiShiftSize", FIXED(V8_SMI_SHIFT - 1)},
    {"FirstNonstringType", FIXED(V8_FIRST_NON_STRING)},
    {"StringRepresentationMask", FIXED(V8_STRING_FORM_MASK)},
    {"OneByteStringTag", FIXED(V8_STRING_ONE_BYTE)},
    {"ConsStringTag", FIXED(V8_STRING_JOINED)},
    {"ExternalStringTag", FIXED(V8_STRING_EXTERNAL)},
    {"SlicedStringTag", FIXED(V8_STRING_SLICED)},
    {"ThinStringTag", FIXED(V8_STRING_THIN)},
    {"CodeKindFieldMask", FIXED(V8_CODE_KIND_MASK)},
    {"class_Map__instance_type__", FIXED(V8_MAP_TYPE_AT)},
    {"class_FixedArrayBase__length__", FIXED(V8_ARRAY_LENGTH_AT)},
    {"class_FixedArray__data__", FIXED(V8_ARRAY_DATA_AT)},
    {"class_String__length__", FIXED(V8_STRING_LENGTH_AT)},
    {"class_SeqOneByteString__chars__", FIXED(V8_STRING_DATA_AT)},
    {"class_ConsString__second__", FIXED(V8_STRING_SECOND_AT)},
    {"class_SlicedString__offset__", FIXED(V8_STRING_SECOND_AT)},
    {"class_Script__source__", FIXED(V8_SCRIPT_SOURCE_AT)},
    {"class_Script__name__", FIXED(V8_SCRIPT_NAME_AT)},
    {"class_Script__line_ends__", FIXED(V8_SCRIPT_LINE_ENDS_AT)},
    {"scopeinfo_idx_ncontextlocals", FIXED(V8_SCOPE_LOCAL_COUNT_INDEX)},
    {"off_fp_context", FIXED(V8_FRAME_CONTEXT_AT)},
    {"off_fp_function", FIXED(V8_FRAME_FUNCTION_AT)},
    {"off_fp_bytecode_array", FIXED(V8_FRAME_BYTECODE_AT)},
    {"off_fp_bytecode_offset", FIXED(V8_FRAME_BYTECODE_OFFSET_AT)},
    {"InterpreterBytecodeArrayRegister", FIXED(12)},
    {"InterpreterBytecodeOffsetRegister", FIXED(9)},

    {"type_SharedFunctionInfo__", SHAPE(shared_type)},
    {"type_ScopeInfo__", SHAPE(scope_type)},
    {"type_Script__", SHAPE(script_type)},
    {"type_DebugInfo__", SHAPE(debug_info_type)},
    {"type_InstructionStream__", SHAPE(stream_type)},
    {"type_BytecodeArray__", SHAPE(bytecode_type)},
    {"type_ByteArray__", SHAPE(byte_array_type)},
    {"type_ByteArray__", SHAPE(trusted_byte_array_type)},
    {"type_TrustedByteArray__", OPTIONAL(trusted_byte_array_type)},
    {"frametype_WasmFrame", SHAPE(wasm_frame)},
    {"frametype_IrregexpFrame", SHAPE(regexp_frame)},
    {"CodeKindBaseline", SHAPE(baseline_kind)},
    {"class_JSFunction__shared__", SHAPE(function_shared_at)},
    {"class_SharedFunctionInfo__name_or_scope_info__", SHAPE(shared_name_at)},
    {"class_SharedFunctionInfo__script_or_debug_info__", OPTIONAL(shared_script_at)},
    {"class_SharedFunctionInfo__script__", SHAPE(shared_script_at)},
    {"class_SharedFunctionInfo__flags__", SHAPE(shared_flags_at)},
    {"scopeinfo_idx_first_vars", SHAPE(scope_first_local_index)},
    {"class_BytecodeArray__data__", SHAPE(bytecode_data_at)},
    {"class_InstructionStream__instruction_start__", SHAPE(stream_header_bytes)},
    {"class_Code__deoptimization_data__", SHAPE(code_data_at)},
    {"class_Code__source_position_table__", SHAPE(code_table_at)},
    {"class_Code__flags__", SHAPE(code_flags_at)},
    {"class_Code__instruction_size__", SHAPE(code_size_at)},
    {"DeoptimizationDataInlinedFunctionCountIndex", SHAPE(inlined_count_index)},
    {"DeoptimizationDataLiteralArrayIndex", SHAPE(literals_index)},
    {"DeoptimizationDataOptimizationIdIndex", SHAPE(optimisation_index)},
    {"DeoptimizationDataWrappedSharedFunctionInfoIndex", OPTIONAL(owner_index)},
    {"DeoptimizationDataSharedFunctionInfoIndex", SHAPE(owner_index)},
    {"DeoptimizationDataInliningPositionsIndex", SHAPE(calls_index)},
};

struct finding {
    uint32_t name; /* Its offset among the symbols' strings, or 0. */
    bool found;
    int32_t value;
};

static void match_names(struct bytes piece, size_t end, uint64_t offset, struct bytes prefix,
                        bool versions_only, size_t *matched, struct finding *findings)
{
    for (size_t at = 0, next; at < end && *matched < MAX_MATCHED_NAMES; at++, ++*matched) {
        next = bytes_find(bytes_slice(piece, at, SIZE_MAX), prefix);
        if (next == SIZE_MAX || (at += next) >= end)
            break;
        struct bytes rest = bytes_slice(piece, at + prefix.size, at + MAX_NAME_BYTES);
        struct bytes name = bytes_split(&rest, '\0');
        for (size_t i = 0; i < COUNT_OF(constants); i++) {
            struct bytes wanted = bytes_of(constants[i].name);
            if ((constants[i].use == CONSTANT_VERSION) == versions_only &&
                bytes_has_prefix(name, wanted) &&
                (name.size == wanted.size || bytes_has_suffix(wanted, BYTES("__"))))
                findings[i].name = (uint32_t)(offset + at);
        }
    }
}

static bool find_names(const struct elf_symbol_table *table, struct finding *findings,
                       struct err *err)
{
    uint8_t space[PIECE_BYTES + MAX_NAME_BYTES];
    size_t matched = 0;
    for (uint64_t at = 0; at < MIN(table->strings_bytes, MAX_STRINGS_BYTES); at += PIECE_BYTES) {
        struct bytes piece = {space, MIN(sizeof space, table->strings_bytes - at)};
        if (!elf_read(table->file, table->strings_offset + at, space, piece.size, err))
            return false;
        size_t end = MIN(piece.size, PIECE_BYTES);
        match_names(piece, end, at, BYTES("_ZN2v88internal7Version"), true, &matched, findings);
        match_names(piece, end, at, BYTES("v8dbg_"), false, &matched, findings);
    }
    return true;
}

/* None of the constants is 0, so all are in the file. */
static bool find_values(const struct elf_symbol_table *table, struct finding *findings,
                        struct err *err)
{
    struct elf_symbol symbols[SYMBOL_BATCH];
    for (uint32_t first = 0; first < MIN(table->count, MAX_SYMBOLS); first += SYMBOL_BATCH) {
        uint32_t count = MIN(SYMBOL_BATCH, table->count - first);
        if (!elf_symbols_read(table, first, count, symbols, err))
            return false;
        for (const struct elf_symbol *symbol = symbols; symbol < symbols + count; symbol++) {
            if (symbol->size_bytes != sizeof(int32_t) || !symbol->name || !symbol->section)
                continue;
            for (struct finding *it = findings; it < findings + COUNT_OF(constants); it++)
                if (it->name == symbol->name && !it->found)
                    it->found = elf_read_at(table->file, symbol->address, &it->value,
                                            sizeof it->value, err);
        }
    }
    return true;
}

static bool apply_constants(const struct finding *findings, struct v8_shapes *shapes,
                            struct err *err)
{
    for (size_t i = 0; i < COUNT_OF(constants); i++) {
        const struct constant *constant = &constants[i];
        int32_t value = findings[i].value;
        bool is_shape = constant->use >= CONSTANT_SHAPE;
        __u16 *member = is_shape ? (__u16 *)((char *)shapes + constant->value) : NULL;
        if (!findings[i].found) {
            if (constant->use == CONSTANT_OPTIONAL_SHAPE || (member && *member))
                continue;
            return err_set(err, ERR_UNIMPLEMENTED, "its V8 lacks the post-mortem constant v8dbg_%s",
                           constant->name);
        }
        if (is_shape ? value != (__u16)value
                     : constant->use == CONSTANT_FIXED && value != constant->value)
            return err_set(err, ERR_UNIMPLEMENTED, "its V8 is built differently: v8dbg_%s is %d",
                           constant->name, value);
        if (member)
            *member = (__u16)value;
    }
    return true;
}

/* The builtins have no unwind table, and a stripped file has no symbol for them. They are the one
 * long run of code that the table leaves out. */
static bool find_builtins(const struct frame_table *table, struct v8_library *out, struct err *err)
{
    const struct elf_section *text = elf_find_section(table->file, ".text");
    if (!text || table->index || table->count > MAX_FUNCTIONS)
        return false;
    int32_t entries[PIECE_BYTES / 8][2];
    uint64_t previous = 0, start = 0, end = 0;
    for (uint64_t first = 0; first < table->count; first += COUNT_OF(entries)) {
        size_t count = MIN(COUNT_OF(entries), table->count - first);
        if (!elf_read(table->file, table->index_offset + first * sizeof *entries, entries,
                      count * sizeof *entries, err))
            return false;
        for (size_t i = 0; i < count; i++) {
            uint64_t function = table->function_base + (uint64_t)(int64_t)entries[i][0];
            if (function - text->address >= text->size_bytes)
                continue;
            if (previous && function > previous && function - previous > end - start) {
                start = previous;
                end = function;
            }
            previous = function;
        }
    }
    struct cfi_row row;
    for (uint64_t beyond = end; start < beyond;) {
        uint64_t middle = start + (beyond - start) / 2;
        if (frame_table_find(table, middle, &row) == FRAME_ABSENT)
            beyond = middle;
        else
            start = middle + 1;
    }
    out->builtins_start = start;
    out->builtins_end = end;
    return end - start >= MIN_BUILTINS_BYTES;
}

/* Not every build exports this table. Each of its rows begins with the same eleven bytecodes: the
 * four prefixes, and the breakpoints that stand in for a bytecode of each size. */
static void find_bytecode_sizes(const struct elf_file *file, struct v8_library *out)
{
    static const struct bytes rows[] = {
        BYTES_INIT("\1\1\1\1\1\2\3\4\5\5\6"),
        BYTES_INIT("\1\1\1\1\1\3\5\7\11\7\11"),
        BYTES_INIT("\1\1\1\1\1\5\11\15\21\13\17"),
    };
    const struct elf_section *data = elf_find_section(file, ".rodata");
    uint8_t space[PIECE_BYTES + sizeof out->bytecode_sizes];
    struct err err;
    for (uint64_t at = 0; data && at < MIN(data->size_bytes, MAX_SEARCHED_BYTES);
         at += PIECE_BYTES) {
        struct bytes piece = {space, MIN(sizeof space, data->size_bytes - at)};
        if (!elf_read(file, data->offset + at, space, piece.size, &err))
            return;
        struct bytes table = bytes_slice(piece, bytes_find(piece, rows[0]), SIZE_MAX);
        size_t row = bytes_find(table, rows[1]);
        if (row <= V8_MAX_BYTECODES && 3 * row <= table.size &&
            bytes_has_prefix(bytes_slice(table, 2 * row, SIZE_MAX), rows[2])) {
            memcpy(out->bytecode_sizes, table.data, 3 * row);
            out->bytecode_sizes_bytes = 3 * row;
            return;
        }
    }
}

bool v8_library_read(const struct frame_table *eh_frame, struct v8_library *out, struct err *err)
{
    const struct elf_file *file = eh_frame->file;
    struct finding findings[COUNT_OF(constants)] = {0};
    struct elf_symbol_table table;
    const struct finding *major = &findings[0], *minor = &findings[1];
    if (!file || !elf_symbol_table_find(file, SHT_DYNSYM, &table) ||
        !find_names(&table, findings, err) || !major->name || !find_values(&table, findings, err) ||
        !major->found)
        return err_set(err, ERR_NOT_FOUND, "it has no V8");

    const struct version *version = versions;
    while (version->major != major->value || version->minor != minor->value)
        if (++version == versions + COUNT_OF(versions))
            return err_set(err, ERR_UNIMPLEMENTED,
                           "V8 %d.%d is unknown; those of Node.js 20, 22 and 24 can be read",
                           major->value, minor->value);
    *out = (struct v8_library){version->shapes};
    if (!apply_constants(findings, &out->shapes, err))
        return false;
    if (!find_builtins(eh_frame, out, err))
        return err_set(err, ERR_UNIMPLEMENTED, "V8's builtins were not found in its file");
    find_bytecode_sizes(file, out);
    return true;
}
