/* Every field of a profile survives storage, and what cannot be stored is refused. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include "common/base/hash.h"
#include "common/block/encode.h"
#include "common/block/scan.h"
#include "common/profile/unnamed.h"

#include <cmocka.h>

struct rig {
    struct arena arena;
    struct batch batch;
    struct profile *profile;
    struct encoded_datasets datasets;
    struct stack_table table;
    size_t pieces;
    struct err err;
};

static const struct label service = {BYTES_INIT("service_name"), BYTES_INIT("shop")};
static const struct label size = {BYTES_INIT("size"), BYTES_INIT("-7"), true, BYTES_INIT("kb")};
static const struct sample_extra extra = {{1, [15] = 2}, {3, [7] = 4}, 999, UINT32_MAX, 1};
static const char *const types[] = {"t:a:u::", "t:b:u::", "t:c:u::", "t:d:u::", "t:e:u::"};

static int set_up(void **state)
{
    struct rig *rig = *state = calloc(1, sizeof *rig);
    rig->arena = arena_with_limit(16 * MIB);
    assert_true(batch_init(&rig->batch, &rig->arena));
    rig->profile = batch_add_profile(&rig->batch, COUNT_OF(types));
    *rig->profile =
        (struct profile){{&service, 1},   BYTES("pid 1"),        1000, 20, -30, rig->profile->types,
                         COUNT_OF(types), .identity = UINT64_MAX};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        assert_true(profile_type_parse(bytes_of(types[i]), &rig->profile->types[i], &rig->err));
    return 0;
}

static int tear_down(void **state)
{
    arena_release(&((struct rig *)*state)->arena);
    free(*state);
    return 0;
}

static bool encode(struct rig *rig)
{
    return encode_batch(&rig->arena, &rig->batch, "tenant", &rig->datasets, &rig->err);
}

static uint32_t string(struct rig *rig, const char *text)
{
    uint32_t id;
    assert_true(symbols_string(&rig->batch.symbols, bytes_of(text), &id));
    return id;
}

static uint32_t call(struct rig *rig, uint32_t caller, struct frame frame)
{
    uint32_t id;
    assert_true(symbols_frame(&rig->batch.symbols, frame, &id));
    assert_true(trie_child(&rig->batch.symbols.stacks, caller, id, &id));
    return id;
}

static void assert_string(const struct rig *rig, uint32_t id, const char *text)
{
    assert_true(bytes_equal(rig->table.strings[id], bytes_of(text)));
}

static bool check_piece(void *context, const struct scan_piece *piece, struct err *err)
{
    struct rig *rig = context;
    const struct stack_table *table = &rig->table;
    const struct row *row = piece->row;
    assert_true(row->time_ns == 1000 && row->duration_ns == 20 && row->period == -30);
    assert_true(row->identity == UINT64_MAX);
    assert_true(bytes_equal(piece->dataset->sources.items[row->source], BYTES("pid 1")));
    assert_true(piece->count == 1 && piece->values[0] == -INT64_MAX);
    assert_memory_equal(piece->extras, &extra, sizeof extra);
    const struct label *label = piece->dataset->label_sets.items[piece->label_sets[0]].items;
    assert_true(label->numeric && bytes_equal(label->value, size.value));
    assert_true(bytes_equal(label->unit, size.unit));

    uint32_t variant;
    assert_true(dataset_load_stacks(&rig->arena, piece->dataset, true, &rig->table, err));
    assert_true(
        stack_table_variant(table->first_variant, piece->nodes[0], piece->variants[0], &variant));
    const struct frame *leaf = &table->frames[table->variant_frame[variant]];
    struct bytes shown;
    assert_true(name_display(&rig->arena, table->strings[leaf->name], &shown));
    assert_string_equal(arena_string(&rig->arena, shown), "libc.so.6+0xffffffff81000000");
    assert_true(leaf->address == 0xffffffff81000000 && leaf->address_kind == ADDRESS_ELF_VIRTUAL);
    assert_string(rig, leaf->build_id, "abc123");
    assert_string(rig, leaf->kind, "native");

    const struct frame *root = &table->frames[table->variant_frame[table->variant_parent[variant]]];
    assert_string(rig, root->name, "bad\uFFFDname");
    assert_string(rig, root->system_name, "_Z3bad");
    assert_string(rig, root->file, "a.cc");
    assert_true(root->line == 3 && root->column == 4 && root->start_line == UINT32_MAX);
    assert_true(root->inlined && !leaf->inlined);
    rig->pieces++;
    return true;
}

static void every_field_comes_back(void **state)
{
    struct rig *rig = *state;
    struct frame root = {.name = string(rig, "bad\xffname"),
                         .system_name = string(rig, "_Z3bad"),
                         .file = string(rig, "a.cc"),
                         .line = 3,
                         .column = 4,
                         .start_line = UINT32_MAX,
                         .inlined = 1};
    struct frame leaf = {.address = 0xffffffff81000000,
                         .address_kind = ADDRESS_ELF_VIRTUAL,
                         .binary = string(rig, "/lib/libc.so.6"),
                         .build_id = string(rig, "abc123"),
                         .kind = string(rig, "native")};
    struct sample sample = {call(rig, call(rig, TRIE_ROOT, root), leaf)};
    assert_true(
        label_sets_add(&rig->batch.label_sets, (struct labels){&size, 1}, &sample.label_set));
    assert_true(batch_add_extra(&rig->batch, &extra, &sample.extra));
    assert_true(
        batch_add_sample(&rig->batch, rig->profile, sample, (int64_t[]){1, 2, 3, 4, -INT64_MAX}));
    assert_true(encode(rig));
    assert_int_equal(rig->datasets.items[0].description.n_types, COUNT_OF(types));

    struct dataset_ref ref = {object_in_memory("key", &rig->datasets.items[0].bytes),
                              &rig->datasets.items[0].description};
    struct scan_query query = {bytes_of(types[4]), TIME_RANGE_ALL,
                               .needs = SCAN_VARIANTS | SCAN_EXTRAS | SCAN_LABEL_SETS};
    struct scan_visitor visitor = {rig, .piece = check_piece};
    assert_true(
        scan_run(&rig->arena, &ref, 1, &query, &visitor, &(struct scan_stats){0}, &rig->err));
    assert_int_equal(rig->pieces, 1);
}

static void add_value(struct rig *rig, const char *name, int64_t value)
{
    struct sample sample = {call(rig, TRIE_ROOT, (struct frame){.name = string(rig, name)})};
    assert_true(batch_add_sample(&rig->batch, rig->profile, sample, (int64_t[5]){value}));
}

static void zeros_are_not_stored_and_an_overflow_is_refused(void **state)
{
    struct rig *rig = *state;
    add_value(rig, "a", 0);
    assert_true(encode(rig));
    assert_int_equal(rig->datasets.count, 0);
    add_value(rig, "a", INT64_MAX);
    assert_true(encode(rig));
    add_value(rig, "b", 1);
    assert_false(encode(rig));
    assert_int_equal(rig->err.code, ERR_INVALID);
}

static void a_newer_format_is_refused_by_name(void **state)
{
    struct rig *rig = *state;
    Stored__Object object = STORED__OBJECT__INIT;
    struct bytes bytes;
    assert_true(object_make_footer(&rig->arena, &object, &bytes, &rig->err));
    uint8_t *version = (uint8_t *)bytes.data + bytes.size - 20;
    ++*version;
    uint64_t checksum = htole64(hash_bytes(bytes_slice(bytes, 0, bytes.size - 16), 0));
    memcpy(version + 4, &checksum, sizeof checksum);

    struct object_source source = object_in_memory("the/key", &bytes);
    Stored__Object *read;
    assert_false(object_read_footer(&rig->arena, &source, bytes.size, &read, &rig->err));
    assert_int_equal(rig->err.code, ERR_UNIMPLEMENTED);
    assert_non_null(strstr(rig->err.message, "the/key has format version 2"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_field_comes_back),
        TEST(zeros_are_not_stored_and_an_overflow_is_refused),
        TEST(a_newer_format_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
