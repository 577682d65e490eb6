/* Shows test_naming.py what common/symbols makes of a file.
 *
 *     naming ids FILE
 *     naming symbol FILE NAME
 *     naming debug-file FILE ROOT             FILE is a path within ROOT
 *     naming build FILE [DEBUG [SUPPLEMENT]]  writes an address table; "-" for no debug file
 *
 * These read hexadecimal numbers from standard input, and answer each with a line:
 *
 *     naming cheap FILE [DEBUG]   frames, by the namer
 *     naming some FILE            frames, by a table made for these addresses alone
 *     naming table TABLE          frames, by a stored table
 *     naming offsets TABLE        the address of a file offset
 */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/base/file.h"
#include "common/base/vec.h"
#include "common/symbols/address_table_build.h"
#include "common/symbols/debug_file.h"
#include "common/symbols/elf_symbols.h"
#include "common/symbols/namer.h"

static struct arena arena;
static struct err err;
static VEC(uint64_t) numbers;

static void check(bool done)
{
    if (done)
        return;
    fprintf(stderr, "%s: %s\n", err_code_name(err.code), err.message);
    exit(3);
}

static const struct elf_file *open_file(const char *path)
{
    if (!path || strcmp(path, "-") == 0)
        return NULL;
    struct elf_file *file = ARENA_NEW(&arena, struct elf_file);
    check(file && elf_open(&arena, open(path, O_RDONLY), file, &err));
    return file;
}

static void read_numbers(void)
{
    for (char line[32]; fgets(line, sizeof line, stdin);)
        check(VEC_PUSH(&arena, &numbers, strtoull(line, NULL, 16)));
}

static void print_frames(const struct named_frames *frames)
{
    for (const struct named_frame *f = frames->items; f < frames->items + frames->count; f++) {
        const struct bytes texts[] = {f->function, f->system_name, f->file};
        for (size_t i = 0; i < COUNT_OF(texts); i++)
            printf("%.*s\t", (int)texts[i].size, texts[i].size ? (const char *)texts[i].data : "");
        printf("%u\t%u\t", f->line, f->start_line);
    }
    putchar('\n');
}

static void print_from_table(struct bytes whole, bool offsets)
{
    struct address_table table;
    check(address_table_verify(&arena, whole, &err) &&
          address_table_open(&arena, whole, &table, &err));
    struct address_cursor cursor = {&table, whole, arena_child(&arena)};
    VEC_EACH(number, &numbers) {
        struct named_frames frames;
        uint64_t address = 0;
        if (offsets) {
            address_table_offset_to_address(&table, *number, &address);
            printf("%" PRIx64 "\n", address);
            continue;
        }
        check(address_cursor_lookup(&cursor, *number, &frames, &err));
        print_frames(&frames);
    }
    arena_release(&cursor.pages);
}

static int open_within(void *root, const char *path)
{
    const char *whole = arena_printf(&arena, "%s%s", (const char *)root, path);
    int fd = whole ? open(whole, O_RDONLY) : -1;
    if (fd >= 0)
        printf("%s\n", path);
    return fd;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    arena = arena_with_limit(4 * GIB);
    const char *verb = argv[1];
    struct bytes table;
    if (strcmp(verb, "ids") == 0) {
        struct build_ids ids;
        check(build_ids_read(open_file(argv[2]), &ids, &err));
        printf("%s\n%s\n%s\n", ids.gnu, ids.go, ids.htlhash);
    } else if (strcmp(verb, "symbol") == 0) {
        struct elf_symbol symbol;
        check(elf_symbol_find(open_file(argv[2]), argv[3], &symbol, &err));
        printf("%" PRIx64 "\n", symbol.address);
    } else if (strcmp(verb, "debug-file") == 0) {
        const struct elf_file *file = open_file(arena_printf(&arena, "%s%s", argv[3], argv[2]));
        struct elf_file debug;
        check(debug_file_find(&arena, file, argv[2], open_within, argv[3], &debug, &err));
    } else if (strcmp(verb, "build") == 0) {
        struct address_table_input input = {open_file(argv[2]), open_file(argv[3]),
                                            open_file(argc > 4 ? argv[4] : NULL)};
        check(address_table_build(&arena, &input, &table, &err));
        fwrite(table.data, 1, table.size, stdout);
    } else if (strcmp(verb, "some") == 0) {
        read_numbers();
        struct address_table_input input = {open_file(argv[2]), .addresses = numbers.items,
                                            .address_count = numbers.count};
        check(address_table_build(&arena, &input, &table, &err));
        print_from_table(table, false);
    } else if (strcmp(verb, "cheap") == 0) {
        struct namer *namer;
        struct named_frames frames;
        read_numbers();
        check(namer_open(&arena, open_file(argv[2]), open_file(argv[3]), &namer, &err));
        VEC_EACH(number, &numbers) {
            check(namer_lookup(namer, &arena, *number, &frames, &err));
            print_frames(&frames);
        }
    } else {
        read_numbers();
        check(file_read(&arena, argv[2], GIB, &table, &err));
        print_from_table(table, strcmp(verb, "offsets") == 0);
    }
    arena_release(&arena);
    return 0;
}
