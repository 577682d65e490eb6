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
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
