#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/base/buffer.h"
#include "common/base/file.h"
#include "common/symbols/address_table_build.h"
#include "common/symbols/address_table_write.h"
#include "common/symbols/demangle.h"
#include "common/symbols/elf_symbols.h"
#include "common/symbols/kallsyms.h"
#include "common/symbols/namer.h"

static struct arena arena;
static struct err err;

static const char *text(struct bytes b)
{
    return arena_string(&arena, b);
}

static const char *demangled(struct bytes symbol)
{
    struct named_frame frame;
    assert_true(demangle_symbol(&arena, symbol, &frame));
    return text(frame.function);
}

static int file_of(struct bytes content)
{
    int fd = memfd_create("test", 0);
    assert_int_equal(pwrite(fd, content.data, content.size, 0), content.size);
    return fd;
}

static void a_function_has_one_name_in_every_build(void **state)
{
    static const char *const cases[][2] = {
        {"_ZN4shop4Cart5totalEi", "shop::Cart::total"},
        {"_ZN4shop4Cart5totalEi.isra.0.cold", "shop::Cart::total"},
        {"_Z3sumIJiiEEiDpT_", "sum<int, int>"},
        {"_ZZ3sumIJiiEEiDpT_ENKUlvE_clEv", "sum<int, int>(int, int)::{lambda()#1}::operator()"},
        {"_ZN4core3fmt5write17h0123456789abcdefE.llvm.123", "core::fmt::write"},
        {"_RNvCs15kBYyAo9fc_7mycrate7example", "mycrate::example"},
        {"memcpy@@GLIBC_2.14", "memcpy"},
        {"parse.constprop.0.part.3", "parse"},
        {"main.main.func1.2", "main.main.func1.2"},
        {".cold", ".cold"},
        {"@", "@"},
        {"_Znot_mangled", "_Znot_mangled"},
        {"caf\xe9", "caf?"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(demangled(bytes_of(cases[i][0])), cases[i][1]);
}

/* Each template has the one before it twice: 2^30 names in all. */
static struct bytes doubling(const char *before, const char *after)
{
    struct buffer name = {.arena = &arena};
    buffer_printf(&name, "%s1BI1AIiE", before);
    for (int i = 2; i < 32; i++) {
        char id = "0123456789ABCDEFGHIJKLMNOPQRSTUV"[i];
        buffer_printf(&name, "S1_IS%c_S%c_E", id, id);
    }
    buffer_printf(&name, "E%s", after);
    return buffer_bytes(&name);
}

static void names_that_stand_for_gigabytes_end(void **state)
{
    assert_int_equal(strlen(demangled(doubling("_Z1fI", "Ev"))), FRAME_MAX_NAME_BYTES);
    struct bytes pack = doubling("_Z1fIDp", "Ev");
    assert_string_equal(demangled(pack), text(pack));
    const char *binder = "_RNvMINvC1a1fFGzzzzzzzzzz_EuEu1g";
    assert_string_equal(demangled(bytes_of(binder)), binder);
}

static const char *kernel_name(const struct kallsyms *symbols, uint64_t address)
{
    struct kernel_symbol found;
    return kallsyms_lookup(symbols, address, &found)
               ? arena_printf(&arena, "%s[%s]+%x", text(found.name), text(found.module),
                              (unsigned)(address - found.module_start))
               : "";
}

static void kernel_symbols_reach_to_the_next(void **state)
{
    int fd = file_of(BYTES("0000000000000000 A fixed_percpu_data\n"
                           "ffffffff81000000 T startup_64\n"
                           "ffffffff81000000 T _stext\n"
                           "ffffffff81000100 T __pfx_schedule\n"
                           "ffffffff81000110 T schedule\n"
                           "ffffffff81000200 T _etext\n"
                           "ffffffff82000000 D jiffies\n"
                           "ffffffffc0002100 t ext4_write\t[ext4]\n"
                           "ffffffffc0002000 t ext4_read\t[ext4]\n"
                           "not a line\n"
                           "ffffffffc0001000 t bpf_prog_1\t[bpf]\n"));
    struct kallsyms *symbols;
    assert_true(kallsyms_read(&arena, fd, &symbols, &err));
    close(fd);
    assert_string_equal(kernel_name(symbols, 0xffffffff80ffffff), "");
    assert_string_equal(kernel_name(symbols, 0xffffffff81000001), "startup_64[]+1");
    assert_string_equal(kernel_name(symbols, 0xffffffff810001ff), "schedule[]+1ff");
    assert_string_equal(kernel_name(symbols, 0xffffffff81000200), "");
    assert_string_equal(kernel_name(symbols, 0xffffffffc0001004), "bpf_prog_1[bpf]+4");
    assert_string_equal(kernel_name(symbols, 0xffffffffc00020ff), "ext4_read[ext4]+ff");
    assert_string_equal(kernel_name(symbols, 0xffffffffc0002100), "ext4_write[ext4]+100");
    assert_string_equal(kernel_name(symbols, 0xffffffffc1000000), "");

    fd = file_of(BYTES("0000000000000000 T schedule\n"));
    assert_false(kallsyms_read(&arena, fd, &symbols, &err));
    assert_int_equal(err.code, ERR_DENIED);
    close(fd);
}

static struct bytes specimen(void)
{
    struct bytes content;
    assert_true(file_read(&arena, "tests/fuzz/seeds/elf_dwarf/clang", MIB, &content, &err));
    return content;
}

static void a_file_that_shrinks_is_an_error(void **state)
{
    int fd = file_of(specimen());
    struct elf_file file;
    struct elf_symbol top;
    struct namer *namer = NULL;
    struct named_frames frames;
    assert_true(elf_open(&arena, fd, &file, &err) && elf_symbol_find(&file, "top", &top, &err) &&
                namer_open(&arena, &file, NULL, &namer, &err) &&
                namer_lookup(namer, &arena, top.address, &frames, &err));
    assert_string_equal(text(frames.items[0].function), "top");
    assert_int_equal(ftruncate(fd, 100), 0);
    assert_false(namer_lookup(namer, &arena, top.address, &frames, &err));
    assert_non_null(strstr(err.message, "truncated"));
    close(fd);
}

static void a_mapping_has_the_bias_of_its_code(void **state)
{
    /* As lld lays them out: all in the first page of the file. */
    const struct elf_segment segments[] = {{PT_LOAD, PF_R, 0, 0, 0x600},
                                           {PT_LOAD, PF_R | PF_X, 0x600, 0x1600, 0x100},
                                           {PT_LOAD, PF_R | PF_W, 0x700, 0x2700, 0x100}};
    struct elf_file file = {.segments = segments, .segment_count = COUNT_OF(segments)};
    uint64_t bias;
    assert_true(elf_load_bias(&file, 0x7f0000001000, 0x1000, 0, &bias));
    assert_int_equal(bias, 0x7f0000000000);
    assert_false(elf_load_bias(&file, 0x7f0000001000, 0x1000, 0x1000, &bias));
}

static void a_refused_allocation_never_gives_a_poorer_table(void **state)
{
    struct elf_file file;
    struct bytes expected, table;
    struct address_table_input input = {&file};
    assert_true(elf_open_memory(&arena, specimen(), &file, &err) &&
                address_table_build(&arena, &input, &expected, &err));
    for (long count = 0, left = -1; left < 0; count++) {
        SCOPED_ARENA struct arena scratch = arena_child(&arena);
        arena_fail_after(count);
        bool built = address_table_build(&scratch, &input, &table, &err);
        left = arena_fail_after(-1);
        assert_true(built ? bytes_equal(table, expected) : left < 0 && err.code != ERR_INVALID);
    }
}

/* Format 1, as its first release wrote it. Servers keep tables for ever: never write this anew. */
static const char stored_hex[] =
    "464c41524553594d010000007a000000c93e0e9dd94e942128623938656433373930366438333666393630623732"
    "61653733376230613232343665346630303966002036343334633430613836336434323934653332313766366633"
    "353861383638633e0a0201a007a0274001a027404f4c1d932ccc0b4fa21c28b52ffd204c35020072440f1690a7e9"
    "50dd58b5457a6634bf6a61537cb7b67b13b953c56db1037058c866f6d7766266fc6df1175282c249c44aa40ff949"
    "c30433481430afd2c23b0c010078a14001";

static void a_stored_table_reads_and_damage_shows(void **state)
{
    uint8_t stored[sizeof stored_hex / 2];
    struct bytes whole = {stored, sizeof stored};
    struct address_table table;
    struct named_frames frames;
    assert_true(bytes_from_hex(bytes_of(stored_hex), stored, sizeof stored) &&
                address_table_open(&arena, whole, &table, &err));
    struct address_cursor cursor = {&table, whole, arena_child(&arena)};
    assert_true(address_cursor_lookup(&cursor, 0x13a5, &frames, &err));
    assert_int_equal(frames.count, 3);
    assert_string_equal(text(frames.items[0].function), "in");
    assert_string_equal(text(frames.items[0].file), "./lib.c");
    assert_int_equal(frames.items[2].line, 4);
    arena_release(&cursor.pages);

    assert_true(address_table_verify(&arena, whole, &err));
    for (size_t i = 0; i < sizeof stored; i++) {
        assert_false(address_table_verify(&arena, bytes_slice(whole, 0, i), &err));
        stored[i] ^= 2;
        assert_false(address_table_verify(&arena, whole, &err));
        assert_int_equal(err.code, i >= 8 && i < 12 ? ERR_UNIMPLEMENTED : ERR_CORRUPT);
        stored[i] ^= 2;
    }
}

static void the_largest_frames_fit_in_pages(void **state)
{
    SCOPED_ADDRESS_WRITER struct address_writer *writer = address_writer_new(&arena);
    struct named_frames frames = {FRAME_MAX_DEPTH};
    for (int run = 0; run < 8; run++) {
        for (int i = 0; i < FRAME_MAX_DEPTH; i++) {
            struct bytes texts[3];
            for (int k = 0; k < 3; k++)
                texts[k] = bytes_of(
                    arena_printf(&arena, "%*d", FRAME_MAX_NAME_BYTES, 1000 * run + 3 * i + k));
            frames.items[i] = (struct named_frame){texts[0], texts[1], texts[2], UINT32_MAX};
        }
        uint64_t start = UINT64_MAX - 8 + run;
        assert_true(address_writer_add(writer, start, start + 1, &frames, &err));
    }
    struct bytes whole;
    assert_true(address_writer_finish(writer, &(struct address_table){0}, &whole, &err));
    assert_true(address_table_verify(&arena, whole, &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_function_has_one_name_in_every_build),
        cmocka_unit_test(names_that_stand_for_gigabytes_end),
        cmocka_unit_test(kernel_symbols_reach_to_the_next),
        cmocka_unit_test(a_file_that_shrinks_is_an_error),
        cmocka_unit_test(a_mapping_has_the_bias_of_its_code),
        cmocka_unit_test(a_refused_allocation_never_gives_a_poorer_table),
        cmocka_unit_test(a_stored_table_reads_and_damage_shows),
        cmocka_unit_test(the_largest_frames_fit_in_pages),
    };
    arena = arena_with_limit(GIB);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    arena_release(&arena);
    return failed;
}
