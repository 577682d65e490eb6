#include "bpf-agent/runtimes/cpython/interpreter.h"

#include "common/base/sort.h"
#include "common/symbols/elf_symbols.h"

#define FIRST_MINOR 9
#define LAST_MINOR 14
#define KNOWN "3.9 to 3.14 are known"
#define LEVEL_CANDIDATE 0xc /* The layout is fixed from the first release candidate on. */

#define TYPE_BASIC_SIZE_OFFSET 32
#define MAX_MEMBER_OFFSET MIB

#define MAX_LOOP_BYTES (512 * KIB)
#define MAX_JUMPS 8192
#define MAX_LOOKUPS 64
/* Bytes that only look like jumps do not meet in one function this often. */
#define MIN_JUMPS_TO_PART 12

/* The formatter would give each member a line. */
/* clang-format off */

/* From each version's headers. A version's layout is part of its ABI, and stays as it is. */
static const struct cpython_layout layouts[] = {
    [9] = {.interpreters = 32, .interpreter_threads = 8, .thread_id = 176, .thread_frame = 24,
           .frame_previous = 24, .frame_code = 32, .frame_instruction = 104,
           .code_name = 112, .code_file = 104, .code_lines = 120, .code_first_line = 40,
           .ascii_text = 48, .other_text = 72},
    [10] = {.interpreters = 32, .interpreter_threads = 8, .thread_id = 176, .thread_frame = 24,
            .frame_previous = 24, .frame_code = 32, .frame_instruction = 96,
            .code_name = 112, .code_file = 104, .code_lines = 120, .code_first_line = 40,
            .ascii_text = 48, .other_text = 72},
    [11] = {.interpreters = 40, .interpreter_threads = 16, .thread_id = 152, .thread_frame = 56,
            .marks = CPYTHON_MARKS_C_FRAMES,
            .has_c_frames = true, .c_frame_current = 8, .c_frame_previous = 16,
            .frame_previous = 48, .frame_code = 32, .frame_instruction = 56,
            .code_name = 128, .code_file = 112, .code_lines = 136, .code_first_line = 72,
            .code_instructions = 184, .ascii_text = 48, .other_text = 72},
    [12] = {.interpreters = 40, .interpreter_threads = 72, .thread_id = 136, .thread_frame = 56,
            .marks = CPYTHON_MARKS_ENTRY_FRAMES, .has_c_frames = true,
            .frame_previous = 8, .frame_code = 0, .frame_instruction = 56, .frame_owner = 70,
            .code_name = 128, .code_file = 112, .code_lines = 136, .code_first_line = 68,
            .code_instructions = 192, .ascii_text = 40, .other_text = 56},
};
#define CODE_BYTES_TO_3_10 176

/* From 3.13, _PyRuntime begins with a table of offsets. These are the words that hold ours. */
#define TABLE_WORDS 81
enum { WORD_COOKIE, WORD_FREE_THREADED = 2, WORD_INTERPRETERS = 5 };
#define MEMBER(name) offsetof(struct cpython_layout, name)
static const struct {
    size_t member;
    uint8_t words[2]; /* In 3.13 and 3.14. */
} table_members[] = {
    {MEMBER(interpreter_next), {8, 8}},     {MEMBER(interpreter_threads), {9, 9}},
    {MEMBER(thread_frame), {23, 26}},       {MEMBER(thread_id), {24, 27}},
    {MEMBER(frame_previous), {29, 32}},     {MEMBER(frame_code), {30, 33}},
    {MEMBER(frame_instruction), {31, 34}},  {MEMBER(frame_owner), {33, 36}},
    {MEMBER(code_file), {35, 40}},          {MEMBER(code_name), {37, 42}},
    {MEMBER(code_lines), {38, 43}},         {MEMBER(code_first_line), {39, 44}},
    {MEMBER(code_instructions), {43, 48}},  {MEMBER(ascii_text), {70, 80}},
};
#define OTHER_TEXT_MORE_BYTES 16

/* clang-format on */

static bool exports(const struct elf_file *file, const char *name)
{
    struct elf_symbol symbol;
    struct err err;
    return elf_symbol_find(file, name, &symbol, &err);
}

static bool read_version(const struct elf_file *file, unsigned *minor, struct err *err)
{
    struct elf_symbol symbol;
    uint32_t version;
    if (!elf_symbol_find(file, "Py_Version", &symbol, err)) {
        /* That came with 3.11. The two before it are told by a function that each added. */
        if (!exports(file, "PyCMethod_New"))
            return err_set(err, ERR_UNIMPLEMENTED, "it is older than 3.9; " KNOWN);
        *minor = exports(file, "Py_NewRef") ? 10 : 9;
        return true;
    }
    if (!elf_read_at(file, symbol.address, &version, sizeof version, err))
        return false;
    *minor = version >> 16 & 0xff;
    if (version >> 24 != 3 || *minor < FIRST_MINOR || *minor > LAST_MINOR)
        return err_set(err, ERR_UNIMPLEMENTED, "it is version %u.%u; " KNOWN, version >> 24,
                       *minor);
    return (version >> 4 & 15) >= LEVEL_CANDIDATE ||
           err_set(err, ERR_UNIMPLEMENTED, "it is an alpha or beta of 3.%u", *minor);
}

static bool unknown_build(unsigned minor, struct err *err)
{
    return err_set(err, ERR_UNIMPLEMENTED, "this build of 3.%u has an unknown layout", minor);
}

static bool read_table(const struct elf_file *file, struct cpython_interpreter *out,
                       struct err *err)
{
    uint64_t words[TABLE_WORDS];
    if (!elf_read_at(file, out->runtime, words, sizeof words, err) ||
        memcmp(&words[WORD_COOKIE], "xdebugpy", sizeof *words) != 0)
        return unknown_build(out->minor, err);
    if (words[WORD_FREE_THREADED])
        return err_set(err, ERR_UNIMPLEMENTED, "it is a free-threaded build of 3.%u", out->minor);
    out->layout.interpreters = words[WORD_INTERPRETERS];
    out->layout.marks = CPYTHON_MARKS_ENTRY_FRAMES;
    for (size_t i = 0; i < COUNT_OF(table_members); i++) {
        uint64_t word = words[table_members[i].words[out->minor - 13]];
        if (word > MAX_MEMBER_OFFSET)
            return unknown_build(out->minor, err);
        memcpy((char *)&out->layout + table_members[i].member, &(uint32_t){(uint32_t)word},
               sizeof(uint32_t));
    }
    out->layout.other_text = out->layout.ascii_text + OTHER_TEXT_MORE_BYTES;
    return true;
}

/* A build that gives objects a longer head, or code objects more members, shows in their size. */
static bool finish_layout(const struct elf_file *file, struct cpython_interpreter *out,
                          struct err *err)
{
    struct cpython_layout *l = &out->layout;
    l->interpreters += out->runtime;
    l->frame_bytes =
        MAX(MAX(l->frame_previous, l->frame_code), MAX(l->frame_instruction, l->frame_owner)) + 8;
    l->code_bytes =
        MAX(MAX(l->code_name, l->code_file), MAX(l->code_lines, l->code_first_line)) + 8;
    uint64_t basic_bytes;
    return (l->frame_bytes < CPYTHON_BLOCK_BYTES && l->code_bytes < CPYTHON_BLOCK_BYTES &&
            elf_read_at(file, l->code_type + TYPE_BASIC_SIZE_OFFSET, &basic_bytes,
                        sizeof basic_bytes, err) &&
            basic_bytes == (l->code_instructions ?: CODE_BYTES_TO_3_10)) ||
           unknown_build(out->minor, err);
}

static int compare_addresses(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* The targets of what may be conditional jumps (0f 8x, and a distance) out of the code. */
static size_t find_jumps(const struct elf_file *file, struct bytes code, uint64_t start,
                         uint64_t *targets)
{
    size_t count = 0;
    for (size_t at = 0; at + 6 <= code.size && count < MAX_JUMPS; at++) {
        if (code.data[at] != 0x0f || code.data[at + 1] >> 4 != 8)
            continue;
        int32_t distance;
        memcpy(&distance, code.data + at + 2, sizeof distance);
        uint64_t target = start + at + 6 + (uint64_t)(int64_t)distance, offset;
        if (target - start >= code.size && elf_address_to_offset(file, target, &offset))
            targets[count++] = target;
    }
    SORT(targets, count, compare_addresses);
    return count;
}

/* A stripped file has no symbol for the loop's rare paths, but the loop jumps there, and the
 * unwind table says how far they reach. */
static void find_loop_parts(const struct elf_file *file, const struct frame_table *eh_frame,
                            struct cpython_interpreter *out)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    size_t size = MIN(out->loop[0].size_bytes, MAX_LOOP_BYTES), parts = 1;
    uint8_t *code = arena_alloc(&arena, size);
    uint64_t *targets = arena_alloc(&arena, MAX_JUMPS * sizeof *targets);
    struct err err;
    if (!code || !targets || !elf_read_at(file, out->loop[0].start, code, size, &err))
        return;
    size_t count = find_jumps(file, (struct bytes){code, size}, out->loop[0].start, targets);
    for (size_t first = 0, lookups = 0;
         first < count && lookups < MAX_LOOKUPS && parts < CPYTHON_MAX_LOOP_PARTS; lookups++) {
        struct cfi_row row;
        size_t end = first + 1;
        if (frame_table_find(eh_frame, targets[first], &row) == FRAME_FOUND) {
            while (end < count && targets[end] - row.function_start < row.function_bytes)
                end++;
            if (end - first >= MIN_JUMPS_TO_PART) {
                out->loop[parts].start = row.function_start;
                out->loop[parts++].size_bytes = row.function_bytes;
            }
        }
        first = end;
    }
}

bool cpython_interpreter_read(const struct elf_file *file, const struct frame_table *eh_frame,
                              struct cpython_interpreter *out, struct err *err)
{
    struct elf_symbol loop, runtime, code_type;
    *out = (struct cpython_interpreter){0};
    /* A program that links to libpython may have copies of its variables, but not this. */
    if (!file->is_64_bit || !exports(file, "PyEval_EvalCode"))
        return err_set(err, ERR_NOT_FOUND, "it is not CPython");
    if (!read_version(file, &out->minor, err))
        return false;
    if (!elf_symbol_find(file, "_PyEval_EvalFrameDefault", &loop, err) ||
        !elf_symbol_find(file, "_PyRuntime", &runtime, err) ||
        !elf_symbol_find(file, "PyCode_Type", &code_type, err))
        return unknown_build(out->minor, err);
    out->runtime = runtime.address;
    if (out->minor < COUNT_OF(layouts))
        out->layout = layouts[out->minor];
    else if (!read_table(file, out, err))
        return false;
    out->layout.code_type = code_type.address;
    if (!finish_layout(file, out, err))
        return false;
    out->loop[0].start = loop.address;
    out->loop[0].size_bytes = loop.size_bytes;
    find_loop_parts(file, eh_frame, out);
    return true;
}
