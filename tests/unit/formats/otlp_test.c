#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/formats/otlp.h"
#include "common/formats/wire.h"
#include "tests/unit/support/format_rig.h"

#include <cmocka.h>

#define CPU "process_cpu:cpu:nanoseconds:cpu:nanoseconds"

/* The dictionary of the JSON requests. Stack 1 is main, 2 is main;work;tiny with the last inlined,
 * and 3 is main calling an unnamed frame. */
#define DICTIONARY                                                                                 \
    "{'stringTable':['','events','count','main','work','tiny','app','thread.id','job-kind',"       \
    "'service.name','process.pid','profile.frame.type','process.executable.build_id.htlhash',"     \
    "'thread.name','%s','%s','%s','%s'],"                                                          \
    "'functionTable':[{},{'nameStrindex':3},{'nameStrindex':4},{'systemNameStrindex':5}],"         \
    "'mappingTable':[{},{'memoryStart':4096,'memoryLimit':9000,'filenameStrindex':6,"              \
    "'attributeIndices':[6]}],"                                                                    \
    "'locationTable':[{},{'lines':[{'functionIndex':1,'line':3}]},"                                \
    "{'lines':[{'functionIndex':3},{'functionIndex':2}]},"                                         \
    "{'mappingIndex':1,'address':'4660','attributeIndices':[5]}],"                                 \
    "'stackTable':[{},{'locationIndices':[1]},{'locationIndices':[2,1]},{'locationIndices':[3,1]}" \
    "],"                                                                                           \
    "'linkTable':[{},{'traceId':'AAECAwQFBgcICQoLDA0ODw==','spanId':'01020304050607FF'}],"         \
    "'attributeTable':[{},{'keyStrindex':7,'value':{'intValue':'42'}},"                            \
    "{'keyStrindex':8,'value':{'stringValueStrindex':4}},"                                         \
    "{'keyStrindex':9,'value':{'stringValue':'other'}},{'keyStrindex':10,'value':{'intValue':8}}," \
    "{'keyStrindex':11,'value':{'stringValue':'native'}},"                                         \
    "{'keyStrindex':12,'value':{'stringValue':'ab'}},{'keyStrindex':13,'value':{'stringValue':'t'" \
    "}}]}"

#define EVENTS(samples) "{'sampleType':{'typeStrindex':1,'unitStrindex':2},'samples':[" samples "]}"

static const char *const no_words[4] = {"", "", "", ""};

/* `words` become the strings 14 to 17. */
static struct bytes request_with(struct format_rig *rig, const char *attributes,
                                 const char *profiles, const char *const *words)
{
    return format_rig_json(rig,
                           "{'resourceProfiles':[{'resource':{'attributes':[%s]},"
                           "'scopeProfiles':[{'profiles':[%s]}]}],'dictionary':" DICTIONARY "}",
                           attributes, profiles, words[0], words[1], words[2], words[3]);
}

static struct bytes request_of(struct format_rig *rig, const char *profiles)
{
    return request_with(rig, "", profiles, no_words);
}

static const struct sample_extra *extra_of(struct format_rig *rig, size_t sample)
{
    return &rig->batch.extras.items[rig->batch.profiles.items[0]->samples.items[sample].extra];
}

static void every_shape_of_sample_is_read(void **state)
{
    struct format_rig *rig = *state;
    struct bytes request =
        request_of(rig, EVENTS("{'stackIndex':1,'timestampsUnixNano':['7',8]},"
                               "{'stackIndex':2,'values':[5]},"
                               "{'stackIndex':3,'values':[3,4],'timestampsUnixNano':[1,2]},"
                               "{'values':[1,2]}"));
    assert_string_equal(
        format_rig_read(rig, FORMAT_DETECT, request),
        "main 1 | main 1 | main;work;tiny 5 | main;app+0x1234 3 | main;app+0x1234 4 |  3");
    assert_int_equal(extra_of(rig, 1)->time_ns, 8);
    assert_true(format_rig_leaf(rig, 0, 2)->inlined);
    assert_int_equal(format_rig_leaf(rig, 0, 3)->address_kind, ADDRESS_ELF_VIRTUAL);
    format_rig_starve(rig, FORMAT_OTLP_JSON, request);
}

static void processes_threads_and_spans_stay_out_of_the_series(void **state)
{
    struct format_rig *rig = *state;
    struct bytes request = request_with(
        rig,
        "{'key':'service.name','value':{'stringValue':'shop'}},{'key':'process.pid','value':{'"
        "intValue':7}},"
        "{'key':'thread.name','value':{'stringValue':'r'}},{'key':'cpu.logical_number','value':{'"
        "intValue':0}},"
        "{'keyStrindex':8,'value':{'arrayValue':{'values':[{'stringValueStrindex':3}]}}},"
        "{'key':'on','value':{'boolValue':true}}",
        EVENTS("{'stackIndex':1,'values':[1],'attributeIndices':[1,2,7],'linkIndex':1},"
               "{'stackIndex':1,'values':[2],'attributeIndices':[3,4]}"),
        no_words);
    assert_string_equal(format_rig_read(rig, FORMAT_OTLP_JSON, request),
                        "main{job-kind=work,thread.name=t} 1 || main{thread.name=r} 2");
    assert_string_equal(format_rig_labels(rig),
                        "job-kind=main,on=true,service.name=shop,service_name=shop "
                        "job-kind=main,on=true,service.name=other,service_name=other");
    assert_true(bytes_equal(rig->batch.profiles.items[0]->source, BYTES("7")));
    assert_true(bytes_equal(rig->batch.profiles.items[1]->source, BYTES("8")));
    assert_int_equal(extra_of(rig, 0)->thread_id, 42);
    assert_int_equal(extra_of(rig, 0)->cpu, 1);
    assert_memory_equal(extra_of(rig, 0)->span_id, "\1\2\3\4\5\6\7\xff", 8);
    assert_int_equal(extra_of(rig, 0)->trace_id[15], 15);
    format_rig_starve(rig, FORMAT_OTLP_JSON, request);
}

#define TYPED(type, unit)                                                                          \
    "{'sampleType':{'typeStrindex':" #type ",'unitStrindex':" #unit "},'period':10,"               \
    "'periodType':{'typeStrindex':16,'unitStrindex':17},'samples':[{'stackIndex':1,'values':[3]}]" \
    "}"

static void known_kinds_get_the_ids_that_sdks_give_them(void **state)
{
    struct format_rig *rig = *state;
    static const char *const cases[][6] = {
        {"samples", "count", "cpu", "nanoseconds", CPU, "main 30"},
        {"cpu", "ms", "", "", CPU, "main 3000000"},
        {"inuse_space", "By", "", "", "memory:inuse_space:bytes:space:bytes", "main 3"},
        {"off_cpu", "nanoseconds", "", "", "off_cpu:off_cpu:nanoseconds::", "main 3"},
        {"delay", "nanoseconds", "contentions", "count",
         "mutex:delay:nanoseconds:contentions:count", "main 3"},
        {"goroutine", "count", "goroutine", "count", "goroutine:goroutine:count:goroutine:count",
         "main 3"},
        {"events", "count", "", "", "events:events:count::", "main 3"},
        {"events", "{event}", "", "", "events:events:count::", "main 3"},
        {"contentions", "1", "", "", "mutex:contentions:count:contentions:count", "main 3"},
        {"cpu", "cycles", "", "", "cpu:cpu:cycles::", "main 3"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_string_equal(
            format_rig_read(rig, FORMAT_OTLP_JSON, request_with(rig, "", TYPED(14, 15), cases[i])),
            cases[i][5]);
        assert_string_equal(format_rig_types(rig), cases[i][4]);
    }
    /* A pprof file has both the counts and the time that they stand for. */
    assert_string_equal(
        format_rig_read(rig, FORMAT_OTLP_JSON,
                        request_with(rig, "", TYPED(14, 15) "," TYPED(16, 17), cases[0])),
        "main 3 || main 3");
    assert_string_equal(format_rig_types(rig), "process_cpu:samples:count:cpu:nanoseconds " CPU);
}

static void a_faulty_profile_costs_only_itself(void **state)
{
    struct format_rig *rig = *state;
    static const char *const profiles[] = {
        EVENTS("{'stackIndex':1,'values':[1]},{'stackIndex':-1,'values':[1]}"),
        EVENTS("{'stackIndex':1,'values':[2]}"),
        EVENTS("{'stackIndex':1}"),
        EVENTS("{'values':[1,2],'timestampsUnixNano':[1]}"),
        "{'samples':[{'values':[1]}]}",
    };
    const char *list = profiles[0];
    for (size_t i = 1; i < COUNT_OF(profiles); i++)
        list = arena_printf(&rig->arena, "%s,%s", list, profiles[i]);
    struct bytes request = request_of(rig, list);
    struct otlp_result result;
    assert_true(otlp_read(&rig->batch, request, OTLP_JSON, &rig->limits, &result, &rig->err));
    assert_string_equal(format_rig_samples(rig), "main 2");
    assert_int_equal(result.profile_count, 5);
    assert_int_equal(result.rejected_count, 4);
    assert_int_equal(result.origins.items[0], 1);
    assert_string_equal(result.first_rejection.message,
                        "profile 1 (OTLP revision 1.10): stack index -1 is outside a table of 4");
}

static void the_hash_follows_content_and_not_company(void **state)
{
    struct format_rig *rig = *state;
#define A EVENTS("{'stackIndex':1,'values':[1]},{'stackIndex':2,'values':[2]}")
#define B EVENTS("{'stackIndex':1,'values':[2]},{'stackIndex':2,'values':[1]}")
    format_rig_read(rig, FORMAT_OTLP_JSON, request_of(rig, A));
    uint64_t alone = rig->batch.profiles.items[0]->content_hash;
    format_rig_read(rig, FORMAT_OTLP_JSON, request_of(rig, B "," A));
    assert_int_not_equal(rig->batch.profiles.items[0]->content_hash, alone);
    assert_int_equal(rig->batch.profiles.items[1]->content_hash, alone);
}

/* One Profile with these fields, beside a dictionary whose stack 1 and location 1 are main. */
static struct bytes protobuf_of(struct format_rig *rig, struct bytes profile, bool with_dictionary)
{
    struct buffer out = {&rig->arena};
    size_t resource = wire_begin(&out, 1), scope = wire_begin(&out, 2), own = wire_begin(&out, 2);
    wire_put_bytes(&out, 1, BYTES("\x08\x01\x10\x02"));
    buffer_append(&out, profile);
    wire_end(&out, own);
    wire_end(&out, scope);
    wire_end(&out, resource);
    if (with_dictionary)
        wire_put_bytes(&out, 2,
                       BYTES("\x2a\0\x2a\6events\x2a\5count\x2a\4main" /* Strings. */
                             "\x1a\0\x1a\2\x08\3"                      /* Functions. */
                             "\x12\0\x12\4\x1a\2\x08\1"                /* Locations. */
                             "\x3a\0\x3a\3\x0a\1\1"));                 /* Stacks. */
    return buffer_bytes(&out);
}

static void a_sample_of_five_is_five_in_every_revision(void **state)
{
    struct format_rig *rig = *state;
    static const struct {
        const char *revision;
        struct bytes profile;
    } cases[] = {
        {"1.10", BYTES_INIT("\x12\5\x08\1\x22\1\5")},
        {"1.10", BYTES_INIT("\x12\4\x08\1\x20\5")},
        {"1.9", BYTES_INIT("\x12\5\x08\1\x12\1\5")},
        {"1.9", BYTES_INIT("\x12\4\x08\1\x10\5")},
        {"1.9", BYTES_INIT("\x12\x0f\x08\1\x12\1\5\x2a\x08tstamp!\1")},
        {"1.8", BYTES_INIT("\x12\5\x08\1\x12\1\5\x42\x10sixteen byte ID.")},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct otlp_result result;
        struct bytes request = protobuf_of(rig, cases[i].profile, true);
        assert_string_equal(format_rig_read(rig, FORMAT_DETECT, request), "main 5");
        assert_true(
            otlp_read(&rig->batch, request, OTLP_PROTOBUF, &rig->limits, &result, &rig->err));
        assert_string_equal(result.revision, cases[i].revision);
    }
    struct bytes oldest = format_rig_json(
        rig,
        "{'resourceProfiles':[{'scopeProfiles':[{'profiles':[{'sampleType':[{'typeStrindex':1}],"
        "'locationIndices':[0],'sample':[{'locationsLength':1,'value':[5]}]}]}]}],"
        "'dictionary':{'stringTable':['','events','main'],'functionTable':[{'nameStrindex':2}],"
        "'locationTable':[{'line':[{}]}]}}");
    assert_string_equal(format_rig_read(rig, FORMAT_OTLP_JSON, oldest), "main 5");
}

static void other_revisions_are_refused_by_name(void **state)
{
    struct format_rig *rig = *state;
    format_rig_refuses(rig, FORMAT_OTLP, protobuf_of(rig, BYTES("\x12\5\x10\1\x1a\1\5"), false),
                       "revision 1.6 or older");
    format_rig_refuses(rig, FORMAT_OTLP,
                       protobuf_of(rig, BYTES("\x12\3\x22\1\5\x12\3\x1a\1\0\x30\1"), true),
                       "fit no one OTLP revision");
    format_rig_refuses(rig, FORMAT_OTLP_JSON, request_of(rig, "{'stringTable':['']}"),
                       "1.6 or older");
    format_rig_refuses(rig, FORMAT_OTLP_JSON, format_rig_json(rig, "{'resourceSpans':[]}"),
                       "not an OTLP profiles request");
    struct bytes whole = protobuf_of(rig, BYTES("\x12\5\x08\1\x22\1\5"), true);
    for (size_t size = 1; size < whole.size; size++)
        format_rig_refuses(rig, FORMAT_OTLP, bytes_slice(whole, 0, size), "");
    assert_string_equal(format_rig_read(rig, FORMAT_OTLP, BYTES("")), "");
}

static void nesting_is_bounded(void **state)
{
    struct format_rig *rig = *state;
    const char *value = "{'intValue':1}";
    for (int i = 0; i <= OTLP_MAX_VALUE_DEPTH; i++)
        value = arena_printf(&rig->arena, "{'arrayValue':{'values':[%s]}}", value);
    format_rig_refuses(rig, FORMAT_OTLP_JSON,
                       request_with(rig, arena_printf(&rig->arena, "{'key':'k','value':%s}", value),
                                    EVENTS("{'values':[1]}"), no_words),
                       "nested more than 16 deep");
}

/* The request is sound, and its one profile is refused. */
static void assert_rejected(struct format_rig *rig, struct bytes request,
                            enum otlp_encoding encoding, enum err_code code, const char *cause)
{
    struct otlp_result result;
    format_rig_reset(rig);
    if (!otlp_read(&rig->batch, request, encoding, &rig->limits, &result, &rig->err))
        fail_msg("wanted \"%s\" of one profile, but all failed: %s", cause, rig->err.message);
    assert_int_equal(result.rejected_count, 1);
    assert_int_equal(result.first_rejection.code, code);
    if (!strstr(result.first_rejection.message, cause))
        fail_msg("wanted \"%s\", but got \"%s\"", cause, result.first_rejection.message);
    assert_string_equal(format_rig_samples(rig), "");
}

static struct bytes request_with_value(struct format_rig *rig, const char *value)
{
    return request_with(rig, arena_printf(&rig->arena, "{'key':'k','value':{%s}}", value),
                        EVENTS("{'stackIndex':1,'values':[1]}"), no_words);
}

static void numbers_make_labels_in_every_spelling_and_bytes_make_none(void **state)
{
    struct format_rig *rig = *state;
    static const char *const cases[][2] = {
        {"'doubleValue':0.1", "k=0.1,"},
        {"'doubleValue':'-2.5e3'", "k=-2500,"},
        {"'doubleValue':0.30000000000000004", "k=0.30000000000000004,"},
        {"'intValue':'-9223372036854775808'", "k=-9223372036854775808,"},
        {"'intValue':9007199254740993", "k=9007199254740993,"},
        {"'intValue':1.2e3", "k=1200,"},
        {"'intValue':'-7.0'", "k=-7,"},
        {"'bytesValue':'AAE='", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct bytes request = request_with_value(rig, cases[i][0]);
        assert_string_equal(format_rig_read(rig, FORMAT_OTLP_JSON, request), "main 1");
        assert_string_equal(
            format_rig_labels(rig),
            arena_printf(&rig->arena, "%sservice_name=unknown_service", cases[i][1]));
    }
    uint64_t hash = rig->batch.profiles.items[0]->content_hash;
    format_rig_read(rig, FORMAT_OTLP_JSON, request_with_value(rig, "'bytesValue':'AAI='"));
    assert_int_not_equal(rig->batch.profiles.items[0]->content_hash, hash);
}

static void json_that_breaks_the_mapping_is_refused(void **state)
{
    struct format_rig *rig = *state;
    const struct invalid_file cases[] = {
        {request_with_value(rig, "'intValue':'18446744073709551616'"), "not a 64-bit integer"},
        {request_with_value(rig, "'intValue':'-9223372036854775809'"), "not a 64-bit integer"},
        {request_with_value(rig, "'intValue':1.5"), "\"1.5\" is not a 64-bit integer"},
        {request_with_value(rig, "'intValue':''"), "\"\" is not a 64-bit integer"},
        {request_with_value(rig, "'doubleValue':'1,5'"), "\"1,5\" is not a number"},
        {request_with_value(rig, "'boolValue':1"), "expected true or false"},
        {request_of(rig, "{'profileId':'not an ID'}"), "profileId is neither hexadecimal nor"},
        {request_of(rig, "{'timeNanos':1,'samples':[]}"), "1.7 with the later `samples`"},
        {format_rig_json(rig, "{'resourceProfiles':[{'scopeProfiles':[{'profiles':["
                              "{'sample':[{}]}]}]}]}"),
         "1.6 or older"},
    };
    format_rig_refuses_each(rig, FORMAT_OTLP_JSON, cases, COUNT_OF(cases));
    struct otlp_result result;
    struct bytes protobuf = protobuf_of(rig, BYTES(""), true);
    assert_false(otlp_read(&rig->batch, protobuf, OTLP_JSON, &rig->limits, &result, &rig->err));
    assert_int_equal(rig->err.code, ERR_INVALID);
    assert_non_null(strstr(rig->err.message, "binary data and not text"));
}

/* One sample of 1 with these members, and a dictionary with these tables. */
static struct bytes sample_with(struct format_rig *rig, const char *members, const char *tables)
{
    return format_rig_json(
        rig,
        "{'resourceProfiles':[{'scopeProfiles':[{'profiles':[" EVENTS(
            "{'values':[1],%s}") "]}]}],"
                                 "'dictionary':{'stringTable':['','events','count','span_id','"
                                 "trace_id','size','bytes'],%s}}",
        members, tables);
}

static struct bytes sample_with_ids(struct format_rig *rig, const char *span, const char *trace)
{
    return sample_with(rig, "'attributeIndices':[1,2]",
                       arena_printf(&rig->arena,
                                    "'attributeTable':[{},"
                                    "{'keyStrindex':3,'value':{'stringValue':'%s'}},"
                                    "{'keyStrindex':4,'value':{'stringValue':'%s'}}]",
                                    span, trace));
}

static void attributes_that_hold_ids_become_columns_and_others_stay_labels(void **state)
{
    struct format_rig *rig = *state;
    struct bytes request =
        sample_with_ids(rig, "01020304050607fF", "000102030405060708090a0b0c0d0e0f");
    assert_string_equal(format_rig_read(rig, FORMAT_OTLP_JSON, request), " 1");
    assert_memory_equal(extra_of(rig, 0)->span_id, "\1\2\3\4\5\6\7\xff", 8);
    assert_memory_equal(extra_of(rig, 0)->trace_id, "\0\1\2\3\4\5\6\7\10\11\12\13\14\15\16\17", 16);

    request = sample_with_ids(rig, "01020304050607zz", "0102");
    assert_string_equal(format_rig_read(rig, FORMAT_OTLP_JSON, request),
                        "{span_id=01020304050607zz,trace_id=0102} 1");
    assert_memory_equal(extra_of(rig, 0)->span_id, (uint8_t[8]){0}, 8);
}

/* Revision 1.7: one profile of one type, with the location main and the attribute size=64. */
static struct bytes old_request_of(struct format_rig *rig, const char *sample)
{
    return format_rig_json(
        rig,
        "{'resourceProfiles':[{'scopeProfiles':[{'profiles':[{'sampleType':[{'typeStrindex':1}],"
        "'locationIndices':[0],'sample':[{%s}]}]}]}],"
        "'dictionary':{'stringTable':['','events','main','size','bytes'],"
        "'functionTable':[{'nameStrindex':2}],'locationTable':[{'line':[{}]}],"
        "'attributeTable':[{'key':'size','value':{'intValue':64}}],"
        "'attributeUnits':[{'attributeKeyStrindex':3,'unitStrindex':4}]}}",
        sample);
}

static void a_numeric_attribute_keeps_its_unit(void **state)
{
    struct format_rig *rig = *state;
    const struct bytes requests[] = {
        sample_with(rig, "'attributeIndices':[1]",
                    "'attributeTable':[{},{'keyStrindex':5,'value':{'intValue':64},"
                    "'unitStrindex':6}]"),
        old_request_of(rig, "'value':[1],'attributeIndices':[0]"),
    };
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        struct otlp_result result;
        format_rig_reset(rig);
        assert_true(
            otlp_read(&rig->batch, requests[i], OTLP_JSON, &rig->limits, &result, &rig->err));
        assert_int_equal(rig->batch.profiles.count, 1);
        uint32_t set = rig->batch.profiles.items[0]->samples.items[0].label_set;
        struct labels labels = rig->batch.label_sets.sets.items[set];
        assert_int_equal(labels.count, 1);
        assert_true(labels.items[0].numeric);
        assert_true(bytes_equal(labels.items[0].value, BYTES("64")));
        assert_true(bytes_equal(labels.items[0].unit, BYTES("bytes")));
    }
}

static void the_oldest_ebpf_profilers_one_is_the_worth_of_each_event(void **state)
{
    struct format_rig *rig = *state;
    struct bytes request =
        old_request_of(rig, "'locationsLength':1,'value':[1],'timestampsUnixNano':[7,8]");
    assert_string_equal(format_rig_read(rig, FORMAT_OTLP_JSON, request), "main 1 | main 1");
    request = old_request_of(rig, "'locationsLength':1,'value':[5],'timestampsUnixNano':[7,8]");
    assert_string_equal(format_rig_read(rig, FORMAT_OTLP_JSON, request), "main 5");
}

static void an_address_inside_its_mapping_becomes_a_file_offset(void **state)
{
    struct format_rig *rig = *state;
    static const struct {
        uint64_t sent;
        uint64_t stored;
        enum address_kind kind;
    } cases[] = {
        {0xffff800000001000, 0x200, ADDRESS_FILE_OFFSET},
        {0xffff800000001fff, 0x11ff, ADDRESS_FILE_OFFSET},
        {0xffff800000002000, 0xffff800000002000, ADDRESS_RAW},
        {0xffff800000000fff, 0xffff800000000fff, ADDRESS_RAW},
        {UINT64_MAX, UINT64_MAX, ADDRESS_RAW},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *tables = arena_printf(
            &rig->arena,
            "'mappingTable':[{},{'memoryStart':'%" PRIu64 "','memoryLimit':%" PRIu64
            ",'fileOffset':512,'filenameStrindex':1}],'stackTable':[{},{'locationIndices':[1]}],"
            "'locationTable':[{},{'mappingIndex':1,'address':'%" PRIu64 "'}]",
            0xffff800000001000, 0xffff800000002000, cases[i].sent);
        format_rig_read(rig, FORMAT_OTLP_JSON, sample_with(rig, "'stackIndex':1", tables));
        assert_int_equal(rig->batch.profiles.count, 1);
        assert_int_equal(format_rig_leaf(rig, 0, 0)->address, cases[i].stored);
        assert_int_equal(format_rig_leaf(rig, 0, 0)->address_kind, cases[i].kind);
    }
}

/* A profile of the type that strings 14 and 15 name. */
static struct bytes request_of_type(struct format_rig *rig, const char *type, const char *unit,
                                    const char *members)
{
    return request_with(rig, "",
                        arena_printf(&rig->arena,
                                     "{'sampleType':{'typeStrindex':14,'unitStrindex':15},%s}",
                                     members),
                        (const char *[]){type, unit, "", ""});
}

static void a_snapshot_of_more_than_five_minutes_is_dated_by_its_end(void **state)
{
    struct format_rig *rig = *state;
    static const struct {
        const char *type;
        int64_t sent_duration_ns, time_ns, duration_ns;
    } cases[] = {
        {"inuse_space", 300000000000, 5, 300000000000},
        {"inuse_space", 300000000001, 300000000006, 0},
        {"alloc_space", 300000000001, 5, 300000000001},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *members = arena_printf(
            &rig->arena, "'timeUnixNano':5,'durationNano':%" PRId64 ",'samples':[{'values':[1]}]",
            cases[i].sent_duration_ns);
        struct bytes request = request_of_type(rig, cases[i].type, "By", members);
        assert_string_equal(format_rig_read(rig, FORMAT_OTLP_JSON, request), " 1");
        assert_int_equal(rig->batch.profiles.items[0]->time_ns, cases[i].time_ns);
        assert_int_equal(rig->batch.profiles.items[0]->duration_ns, cases[i].duration_ns);
    }
}

static void a_profile_that_contradicts_itself_is_refused_with_the_cause(void **state)
{
    struct format_rig *rig = *state;
    const struct {
        struct bytes request;
        const char *cause;
    } cases[] = {
        {request_of(rig, EVENTS("{'values':['9223372036854775807',1]}")), "not fit in 64 bits"},
        {request_of_type(rig, "cpu", "s", "'samples':[{'values':[9223372037]}]"),
         "not fit in 64 bits"},
        {request_of_type(rig, "", "s", "'samples':[{'values':[1]}]"), "sample type has no name"},
        {request_of_type(rig, "cpu", "s",
                         "'timeUnixNano':'9223372036854775808','samples':[{'values':[1]}]"),
         "time or duration is out of range"},
        {request_of_type(rig, "cpu", "s",
                         "'timeUnixNano':1,'durationNano':'9223372036854775807',"
                         "'samples':[{'values':[1]}]"),
         "time or duration is out of range"},
        {sample_with(rig, "'linkIndex':1", "'linkTable':[{},{'traceId':'0102030405060708'}]"),
         "trace ID has 8 bytes, not 16"},
        {sample_with(rig, "'linkIndex':1", "'linkTable':[{},{'spanId':'AAEC'}]"),
         "span ID has 3 bytes, not 8"},
        {old_request_of(rig, "'locationsStartIndex':1,'locationsLength':1,'value':[1]"),
         "outside the profile's list of 1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_rejected(rig, cases[i].request, OTLP_JSON, ERR_INVALID, cases[i].cause);
    rig->limits.samples = 1;
    assert_rejected(rig, request_of(rig, EVENTS("{'timestampsUnixNano':[1,2]}")), OTLP_JSON,
                    ERR_LIMIT, "samples");
}

static void a_damaged_entry_of_the_dictionary_is_named(void **state)
{
    struct format_rig *rig = *state;
    /* These follow the usual entries. The sample has stack 2, and each "\x08" lacks its value. */
#define STACK_OF_LOCATION_2 "\x3a\3\x0a\1\2"
    static const struct {
        struct bytes entries;
        const char *cause;
    } cases[] = {
        {BYTES_INIT("\x3a\1\x08"), "a Stack message is damaged"},
        {BYTES_INIT(STACK_OF_LOCATION_2 "\x12\1\x08"), "a Location message is damaged"},
        {BYTES_INIT(STACK_OF_LOCATION_2 "\x12\3\x1a\1\x08"), "a Line message is damaged"},
        {BYTES_INIT(STACK_OF_LOCATION_2 "\x12\4\x1a\2\x08\2\x1a\1\x08"),
         "a Function message is damaged"},
        {BYTES_INIT(STACK_OF_LOCATION_2 "\x12\2\x08\1\x0a\0\x0a\1\x08"),
         "a Mapping message is damaged"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer request = {&rig->arena};
        buffer_append(&request, protobuf_of(rig, BYTES("\x12\5\x08\2\x22\1\5"), true));
        wire_put_bytes(&request, 2, cases[i].entries);
        assert_rejected(rig, buffer_bytes(&request), OTLP_PROTOBUF, ERR_INVALID, cases[i].cause);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FORMAT_TEST(every_shape_of_sample_is_read),
        FORMAT_TEST(processes_threads_and_spans_stay_out_of_the_series),
        FORMAT_TEST(known_kinds_get_the_ids_that_sdks_give_them),
        FORMAT_TEST(a_faulty_profile_costs_only_itself),
        FORMAT_TEST(the_hash_follows_content_and_not_company),
        FORMAT_TEST(a_sample_of_five_is_five_in_every_revision),
        FORMAT_TEST(other_revisions_are_refused_by_name),
        FORMAT_TEST(nesting_is_bounded),
        FORMAT_TEST(numbers_make_labels_in_every_spelling_and_bytes_make_none),
        FORMAT_TEST(json_that_breaks_the_mapping_is_refused),
        FORMAT_TEST(attributes_that_hold_ids_become_columns_and_others_stay_labels),
        FORMAT_TEST(a_numeric_attribute_keeps_its_unit),
        FORMAT_TEST(the_oldest_ebpf_profilers_one_is_the_worth_of_each_event),
        FORMAT_TEST(an_address_inside_its_mapping_becomes_a_file_offset),
        FORMAT_TEST(a_snapshot_of_more_than_five_minutes_is_dated_by_its_end),
        FORMAT_TEST(a_profile_that_contradicts_itself_is_refused_with_the_cause),
        FORMAT_TEST(a_damaged_entry_of_the_dictionary_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
