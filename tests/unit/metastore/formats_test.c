/* The metastore's files in the bucket, and its flags. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include "services/metastore/raft_flags.h"
#include "services/metastore/record_file.h"

#include <cmocka.h>

static void record_file_refuses_any_changed_or_missing_byte(void **state)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    const ProtobufCMessageDescriptor *type = &state__progress__descriptor;
    State__Progress progress = STATE__PROGRESS__INIT;
    progress.sequence = 300;
    struct bytes file;
    struct err err;
    assert_true(record_file_encode(&arena, &progress, &file, &err));
    assert_memory_equal(file.data, "FSRECORD\1\0\0\0", 12);
    assert_int_equal(((State__Progress *)record_file_decode(&arena, type, file, &err))->sequence,
                     300);
    for (size_t i = 0; i < file.size; i++) {
        assert_null(record_file_decode(&arena, type, bytes_slice(file, 0, i), &err));
        ((uint8_t *)file.data)[i] ^= 2;
        assert_null(record_file_decode(&arena, type, file, &err));
        bool is_version = i >= 8 && i < 12;
        assert_int_equal(err.code, is_version ? ERR_UNIMPLEMENTED : ERR_CORRUPT);
        ((uint8_t *)file.data)[i] ^= 2;
    }
}

static void only_objects_and_versions_of_records_can_be_orphans(void **state)
{
    struct key key;
    struct err err;
    uint64_t epoch;
    Meta__Record record = {.tenant = "A.b", .kind = "settings", .name = "../x"};
    assert_true(key_of_new_version(&record, 0x1f, &key, &err));
    assert_true(collectable_key_epoch(key.text, &epoch));
    assert_int_equal(epoch, 0x1f);
    assert_true(key_of_cutoff(&(State__Cutoff){.tenant = "a", .time = 5}, &key, &err));
    assert_false(collectable_key_epoch(key.text, &epoch));
    assert_true(key_of_deletion(&(Stored__Deletion){.tenant = "a", .id = 5}, &key, &err));
    assert_false(collectable_key_epoch(key.text, &epoch));
    const char *const others[] = {KEY_CLUSTER, KEY_PROGRESS, "segments/notes",
                                  "tenants/a/symbols/1"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_false(collectable_key_epoch(others[i], &epoch));
}

static void peers_are_sorted_and_give_the_address_to_listen_on(void **state)
{
    const char *peers[] = {"3=c:3", "1=a.example:1", "2=10.0.0.2:2"};
    struct consensus_config config = {0};
    uint16_t slot;
    struct err err;
    assert_true(raft_flags_read(&(struct raft_flags){2, NULL, {peers, 3}}, &slot, &config, &err));
    assert_int_equal(slot, 2);
    assert_int_equal(config.peers[0].slot, 1);
    assert_string_equal(config.listen, "10.0.0.2:2");
    assert_true(raft_flags_read(&(struct raft_flags){2, ":9", {peers, 3}}, &slot, &config, &err));
    assert_string_equal(config.listen, "0.0.0.0:9");
}

static void lone_replica_opens_no_port(void **state)
{
    struct consensus_config config = {0};
    uint16_t slot;
    struct err err;
    assert_true(raft_flags_read(&(struct raft_flags){0}, &slot, &config, &err));
    assert_int_equal(slot, 1);
    assert_string_equal(config.listen, "");
}

static void bad_raft_flags_are_named(void **state)
{
    static const struct {
        int64_t id;
        const char *second_peer;
        const char *listen;
        const char *complaint;
    } cases[] = {
        {0, "2=b:1", NULL, "--raft-id must"},  {3, "2=b:1", NULL, "does not list"},
        {65537, "2=b:1", NULL, "--raft-id"},   {1, "1=b:1", NULL, "repeats"},
        {1, "2=a:1", NULL, "repeats"},         {1, "b:1", NULL, "ID=host:port"},
        {1, "2=b", NULL, "ID=host:port"},      {1, "0=b:1", NULL, "ID=host:port"},
        {1, "2=[::1]:1", NULL, "IPv4"},        {1, "2=b:70000", NULL, "ID=host:port"},
        {1, "2=b:1", "7000", "--raft-listen"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *peers[] = {"1=a:1", cases[i].second_peer};
        struct raft_flags flags = {cases[i].id, cases[i].listen, {peers, 2}};
        struct err err;
        assert_false(raft_flags_read(&flags, &(uint16_t){0}, &(struct consensus_config){0}, &err));
        assert_non_null(strstr(err.message, cases[i].complaint));
    }
}

#define TEST(name) cmocka_unit_test(name)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(record_file_refuses_any_changed_or_missing_byte),
        TEST(only_objects_and_versions_of_records_can_be_orphans),
        TEST(peers_are_sorted_and_give_the_address_to_listen_on),
        TEST(lone_replica_opens_no_port),
        TEST(bad_raft_flags_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
