#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/formats/otlp.h"
#include "common/formats/otlp_write.h"
#include "tests/unit/support/batch_text.h"
#include "tests/unit/support/format_rig.h"

#include <cmocka.h>

static struct profile *add_profile(struct batch *batch, size_t type_count)
{
    static const char *const ids[] = {"block:delay:nanoseconds:contentions:count",
                                      "process_cpu:samples:count:cpu:nanoseconds"};
    struct profile *profile = batch_add_profile(batch, type_count);
    struct err err;
    for (size_t i = 0; i < type_count; i++)
        assert_true(profile_type_parse(bytes_of(ids[i]), &profile->types[i], &err));
    profile->types[0].kind = TYPE_CUMULATIVE;
    profile->labels = labels_from_text(batch->arena, "service_name=shop,zone id=b");
    profile->source = BYTES("77");
    profile->time_ns = 1700000000000000001;
    profile->duration_ns = 9;
    profile->period = 1000;
    return profile;
}

/* Leaves the copy in the rig's batch. */
static struct otlp_requests round_trip(struct format_rig *rig, const struct batch *batch,
                                       struct otlp_write_options options)
{
    struct otlp_requests requests;
    assert_true(otlp_write(&rig->arena, batch, &options, &requests, &rig->err));
    format_rig_reset(rig);
    VEC_EACH(body, &requests.bodies) {
        struct otlp_result result;
        assert_true(otlp_read(&rig->batch, *body, OTLP_PROTOBUF, &rig->limits, &result, &rig->err));
        assert_int_equal(result.rejected_count, 0);
        assert_string_equal(result.revision, "1.10");
    }
    return requests;
}

static void types_labels_and_extras_come_back(void **state)
{
    struct format_rig *rig = *state;
    struct batch batch;
    assert_true(batch_init(&batch, &rig->arena));
    struct profile *profile = add_profile(&batch, 2);
    profile_add_text(&batch, profile, "main;work", "job-kind=a", 10);
    profile_add_text(&batch, profile, "main", "", 1);
    profile_add_text(&batch, profile, "", "", -4);
    const struct sample_extra extra = {{1}, {2}, 1700000000000000005, 31, 1};
    assert_true(batch_add_extra(&batch, &extra, &profile->samples.items[0].extra));

    round_trip(rig, &batch, (struct otlp_write_options){0});
    assert_string_equal(format_rig_samples(rig),
                        "main;work{job-kind=a} 10 | main 1 |  -4 || main;work{job-kind=a} 5 |  -2");
    assert_string_equal(format_rig_types(rig), "block:delay:nanoseconds:contentions:count "
                                               "process_cpu:samples:count:cpu:nanoseconds");
    const struct profile *copy = rig->batch.profiles.items[0];
    assert_string_equal(labels_to_text(&rig->arena, copy->labels),
                        "service.name=shop,service_name=shop,zone id=b");
    assert_true(bytes_equal(copy->source, profile->source));
    assert_int_equal(copy->types[0].kind, TYPE_CUMULATIVE);
    assert_int_equal(copy->time_ns, profile->time_ns);
    assert_int_equal(copy->duration_ns, 9);
    assert_int_equal(copy->period, 1000);
    assert_int_equal(copy->client_id.size, 0);
    assert_memory_equal(&rig->batch.extras.items[copy->samples.items[0].extra], &extra,
                        sizeof extra);

    round_trip(rig, &batch, (struct otlp_write_options){.native_service_label = true});
    assert_string_equal(format_rig_labels(rig),
                        "service_name=shop,zone id=b service_name=shop,zone id=b");
}

static uint32_t string_of(struct batch *batch, const char *text)
{
    uint32_t id;
    assert_true(symbols_string(&batch->symbols, bytes_of(text), &id));
    return id;
}

static const char *describe_frame(struct batch *batch, const struct frame *frame)
{
    struct buffer out = {batch->arena};
    const uint32_t strings[] = {frame->system_name, frame->file, frame->binary, frame->build_id,
                                frame->kind};
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        buffer_printf(&out, "%.*s ", BYTES_ARG(symbols_text(&batch->symbols, strings[i])));
    buffer_printf(&out, "%u %u %u %u %u %llu", frame->line, frame->column, frame->start_line,
                  frame->inlined, frame->address_kind, (unsigned long long)frame->address);
    return arena_string(batch->arena, buffer_bytes(&out));
}

static void frames_come_back_whole(void **state)
{
    struct format_rig *rig = *state;
    struct batch b;
    assert_true(batch_init(&b, &rig->arena));
    struct profile *profile = add_profile(&b, 1);
    uint32_t binary = string_of(&b, "/bin/app"), id = string_of(&b, "ab12"),
             kind = string_of(&b, "native");
    const struct frame frames[] = {
        {0, string_of(&b, "f"), string_of(&b, "_Z1f"), string_of(&b, "f.c"), binary, id, kind, 3, 4,
         1},
        {0, string_of(&b, "g"), 0, 0, binary, id, kind, 9, .inlined = 1},
        {0x1000, 0, 0, 0, binary, id, kind, .address_kind = ADDRESS_FILE_OFFSET},
        {0x1000, 0, 0, 0, binary, id, .address_kind = ADDRESS_ELF_VIRTUAL},
        {UINT64_MAX, string_of(&b, "h"), .address_kind = ADDRESS_RAW},
        {0},
    };
    struct sample sample = {0};
    for (size_t i = 0; i < COUNT_OF(frames); i++) {
        uint32_t frame;
        assert_true(symbols_frame(&b.symbols, frames[i], &frame) &&
                    trie_child(&b.symbols.stacks, sample.stack, frame, &sample.stack) &&
                    batch_add_sample(&b, profile, sample, (int64_t[]){1}));
    }
    round_trip(rig, &b, (struct otlp_write_options){0});
    assert_string_equal(format_rig_samples(rig), profile_to_text(&b, profile));
    for (size_t i = 0; i < COUNT_OF(frames); i++)
        assert_string_equal(describe_frame(&rig->batch, format_rig_leaf(rig, 0, i)),
                            describe_frame(&b, &frames[i]));
}

static void split_requests_keep_their_size_and_every_value(void **state)
{
    struct format_rig *rig = *state;
    struct batch batch;
    assert_true(batch_init(&batch, &rig->arena));
    struct profile *profile = add_profile(&batch, 2);
    for (int i = 0; i < 300; i++)
        profile_add_text(&batch, profile, arena_printf(&rig->arena, "main;f%d", i % 3), "a=b", 2);
    for (size_t limit = 500; limit < 1500; limit += 37) {
        struct otlp_requests requests = round_trip(rig, &batch, (struct otlp_write_options){limit});
        assert_true(requests.bodies.count > 2);
        VEC_EACH(body, &requests.bodies)
            assert_true(body->size <= limit);
        int64_t total = 0;
        struct intern identities = {&rig->arena};
        VEC_EACH(part, &rig->batch.profiles) {
            uint32_t id;
            VEC_EACH(value, &(*part)->values)
                total += *value;
            assert_true(intern_add(&identities,
                                   (*part)->client_id.size ? (*part)->client_id
                                                           : INTERN_KEY((*part)->content_hash),
                                   &id));
        }
        assert_int_equal(total, 900);
        assert_int_equal(identities.keys.count, rig->batch.profiles.count);
    }
    assert_int_equal(round_trip(rig, &batch, (struct otlp_write_options){1}).bodies.count, 600);
}

static void the_same_batch_gives_the_same_bytes_whatever_failed_before(void **state)
{
    struct format_rig *rig = *state;
    struct batch batch;
    assert_true(batch_init(&batch, &rig->arena));
    struct profile *profile = add_profile(&batch, 1);
    struct otlp_write_options options = {0};
    assert_int_equal(round_trip(rig, &batch, options).bodies.count, 0);
    profile->content_hash = 1;
    profile_add_text(&batch, profile, "main;work", "a=b", 2);
    struct bytes wanted = round_trip(rig, &batch, options).bodies.items[0];
    assert_int_equal(rig->batch.profiles.items[0]->client_id.size, 16);

    struct otlp_requests requests;
    long allowed = 0;
    for (bool written = false; !written; allowed++) {
        arena_fail_after(allowed);
        written = otlp_write(&rig->arena, &batch, &options, &requests, &rig->err);
        arena_fail_after(-1);
        assert_true(written || rig->err.code == ERR_OVERLOADED);
    }
    assert_true(allowed > 10);
    assert_true(bytes_equal(requests.bodies.items[0], wanted));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FORMAT_TEST(types_labels_and_extras_come_back),
        FORMAT_TEST(frames_come_back_whole),
        FORMAT_TEST(split_requests_keep_their_size_and_every_value),
        FORMAT_TEST(the_same_batch_gives_the_same_bytes_whatever_failed_before),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
