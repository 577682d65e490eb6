#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/net/http1_parse.h"
#include "common/net/message.h"
#include "common/net/multipart.h"
#include "common/net/text.h"
#include "proto/flarestack/v1/query.pb-c.h"
#include "proto/querier/v1/querier.pb-c.h"

#include <cmocka.h>

#define SERIES &types__v1__series__descriptor
#define POINT &types__v1__point__descriptor
#define SLOT &types__v1__heatmap_slot__descriptor
#define QUERY &querier__v1__select_series_request__descriptor
#define OUR_SELECTION &api__selection__descriptor

static struct arena arena;

static int set_up(void **state)
{
    arena = arena_with_limit(16 * MIB);
    return 0;
}

static int tear_down(void **state)
{
    arena_release(&arena);
    return 0;
}

/* The message as we write it, or else the error. */
static const char *rewritten(const ProtobufCMessageDescriptor *descriptor, const char *json)
{
    struct err err;
    struct bytes out;
    void *message = message_from_json(&arena, descriptor, bytes_of(json), &err);
    return arena_string(&arena, message && message_to_json(&arena, message, &out, &err)
                                    ? out
                                    : bytes_of(err.message));
}

static void json_takes_every_spelling_and_gives_one(void **state)
{
    static const struct {
        const ProtobufCMessageDescriptor *descriptor;
        const char *in, *out;
    } cases[] = {
        {POINT, "{\"timestamp\": 9007199254740993}", "{\"timestamp\":\"9007199254740993\"}"},
        {POINT, "{\"timestamp\":\"-9223372036854775808\"}",
         "{\"timestamp\":\"-9223372036854775808\"}"},
        {POINT, "{\"timestamp\":1.5e3,\"value\":\"0.1\"}",
         "{\"value\":0.1,\"timestamp\":\"1500\"}"},
        {POINT, "{\"value\":\"-Infinity\"}", "{\"value\":\"-Infinity\"}"},
        {POINT, "{\"value\":0,\"timestamp\":null,\"exemplars\":[],\"new\":{\"a\":[true]}}", "{}"},
        {SLOT, "{\"y_min\":[1,2.5],\"counts\":[\"-1\",2]}", "{\"yMin\":[1,2.5],\"counts\":[-1,2]}"},
        {SERIES, "{\"labels\":[{\"name\":\"\\u00e9\\ud83d\\ude00\\\"\\/\\u0001\"}]}",
         "{\"labels\":[{\"name\":\"é😀\\\"/\\u0001\"}]}"},
        {QUERY, "{\"profile_typeID\":\"t\",\"aggregation\":1}",
         "{\"profileTypeID\":\"t\",\"aggregation\":\"TIME_SERIES_AGGREGATION_TYPE_AVERAGE\"}"},
        {QUERY, "\xef\xbb\xbf{\"exemplarType\":\"EXEMPLAR_TYPE_NEW\",\"step\":1}", "{\"step\":1}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_string_equal(rewritten(cases[i].descriptor, cases[i].in), cases[i].out);
        assert_string_equal(rewritten(cases[i].descriptor, cases[i].out), cases[i].out);
    }
}

static void json_that_would_be_misread_is_refused(void **state)
{
    static const struct {
        const ProtobufCMessageDescriptor *descriptor;
        const char *in, *words;
    } cases[] = {
        {POINT, "{\"timestamp\":9223372036854775808}", "64-bit integer"},
        {POINT, "{\"timestamp\":1.5}", "Point.timestamp"},
        {POINT, "{\"timestamp\":1,\"timestamp\":2}", "twice"},
        {POINT, "{\"value\":1e999}", "range"},
        {POINT, "{\"value\":1,}", "line 1, column 12"},
        {POINT, "{\"value\":1", "the text ends"},
        {POINT, "{} {}", "more text follows"},
        {SLOT, "{\"counts\":[2147483648]}", "32-bit"},
        {SERIES, "{\"labels\":[{\"name\":\"a\\u0000b\"}]}", "NUL"},
        {SERIES, "{\"labels\":[{\"name\":\"\\q\"}]}", "escape"},
        {SERIES, "{\"labels\":[{\"name\":\"\xff\"}]}", "UTF-8"},
        {POINT, "{\"timestamp\":01}", "integer"},
        {POINT, "{\"value\":1.2.3}", "number"},
        {SLOT, "{\"counts\":[1,]}", "expected a number"},
        {OUR_SELECTION, "{\"aggregation\":\"MEDIAN\"}", "not a value"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *result = rewritten(cases[i].descriptor, cases[i].in);
        if (result[0] == '{' || !strstr(result, cases[i].words))
            fail_msg("%s gave %s", cases[i].in, result);
    }
}

static void decoding_survives_each_refused_allocation(void **state)
{
    struct bytes json = BYTES("{\"labels\":[{\"name\":\"a\\n\"}],\"points\":[{\"value\":1},{}]}");
    for (long count = 0;; count++) {
        struct err err;
        arena_fail_after(count);
        const Types__V1__Series *series = message_from_json(&arena, SERIES, json, &err);
        if (arena_fail_after(-1) >= 0) {
            assert_true(count > 3 && series && series->n_points == 2);
            return;
        }
        assert_null(series);
        assert_int_equal(err.code, ERR_OVERLOADED);
    }
}

static const char *text_of(struct buffer *buffer)
{
    const char *text = arena_string(&arena, buffer_bytes(buffer));
    buffer->size = 0;
    return text;
}

static void small_encodings(void **state)
{
    struct buffer out = {&arena};
    base64_put(&out, BYTES("\xfb\xff"
                           "foo"));
    assert_string_equal(text_of(&out), "+/9mb28=");
    assert_true(base64_decode(&out, BYTES("-_9m\nb28")));
    assert_string_equal(text_of(&out), "\xfb\xff"
                                       "foo");
    json_put_string(&out, BYTES("a\xffz\t"));
    assert_string_equal(text_of(&out), "\"a\xef\xbf\xbdz\\t\"");
    url_put_escaped(&out, BYTES("a b/+~é"));
    assert_string_equal(text_of(&out), "a%20b%2F%2B~%C3%A9");
    url_put_unescaped(&out, BYTES("a+%2b%zz%4"), true);
    assert_string_equal(text_of(&out), "a +%zz%4");
    assert_false(base64_decode(&out, BYTES("abcde")));
    assert_false(base64_decode(&out, BYTES("ab=c")));
}

static void multipart_keeps_bytes_that_resemble_its_boundary(void **state)
{
    struct bytes type = BYTES("Multipart/Form-Data; charset=x; boundary=\"b;1\"");
    struct bytes body =
        BYTES("preamble\r\n--b;1\r\n"
              "Content-Disposition: form-data; filename=\"n;ame=\"; name=profile\r\n"
              "\r\n\0\r\n--b;12\r\nx--b;1\r\n\r\n--b;1\r\n"
              "content-disposition: form-data; name=\"empty\"\r\n\r\n\r\n--b;1--");
    struct multipart form;
    struct err err;
    assert_true(multipart_is_form(type) && multipart_parse(type, body, &form, &err));
    assert_int_equal(form.count, 2);
    const struct multipart_part *part = multipart_find(&form, "profile");
    assert_true(bytes_equal(part->body, BYTES("\0\r\n--b;12\r\nx--b;1\r\n")));
    assert_true(bytes_equal(part->filename, BYTES("n;ame=")));
    assert_int_equal(multipart_find(&form, "empty")->body.size, 0);
    for (size_t size = 0; size < body.size; size++)
        assert_false(multipart_parse(type, bytes_slice(body, 0, size), &form, &err));
}

static void an_answer_must_say_where_it_ends(void **state)
{
    struct http1_head head;
    struct err err;
    assert_int_equal(http1_parse_response(BYTES("HTTP/1.1 200 OK\r\n\r\n"), &head, &err),
                     PARSE_FAILED);
    struct bytes chunked = BYTES("HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n");
    assert_int_equal(http1_parse_response(chunked, &head, &err), PARSE_DONE);

    uint8_t input[] = "2\r\nab\r\n1\r\nc\r\n0\r\n\r\nnext";
    struct http1_body body = {head.body_bytes};
    struct bytes content;
    size_t used;
    assert_int_equal(http1_read_body(&body, input, sizeof input - 1, &content, &used, &err),
                     PARSE_DONE);
    assert_true(bytes_equal(content, BYTES("abc")));
    assert_string_equal((const char *)input + used, "next");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(json_takes_every_spelling_and_gives_one, set_up, tear_down),
        cmocka_unit_test_setup_teardown(json_that_would_be_misread_is_refused, set_up, tear_down),
        cmocka_unit_test_setup_teardown(decoding_survives_each_refused_allocation, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(small_encodings, set_up, tear_down),
        cmocka_unit_test_setup_teardown(multipart_keeps_bytes_that_resemble_its_boundary, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(an_answer_must_say_where_it_ends, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
