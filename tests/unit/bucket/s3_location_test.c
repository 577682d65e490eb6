#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/bucket/s3_location.h"

#include <cmocka.h>
#include <stdlib.h>

#include "common/bucket/s3_keys.h"

static int clear_environment(void **state)
{
    return clearenv();
}

static struct s3_location parse(const char *url)
{
    struct s3_location location;
    struct err err;
    if (!s3_location_parse(url, &location, &err))
        fail_msg("%s: %s", url, err.message);
    return location;
}

static void urls_give_addresses(void **state)
{
    static const char *const cases[][3] = {
        {"s3://b", "https://b.s3.us-east-1.amazonaws.com/", ""},
        {"s3://b/p/q/?region=eu-west-1", "https://b.s3.eu-west-1.amazonaws.com/", "p/q/"},
        {"s3://a.b/?region=cn-north-1", "https://s3.cn-north-1.amazonaws.com.cn/a.b/", ""},
        {"s3://b/p?endpoint=http://h:9000/&signature=v2", "http://h:9000/b/", "p/"},
        {"s3://b?endpoint=http%3A%2F%2F[::1]%3A80&&region=", "http://[::1]/b/", ""},
        {"s3://b?endpoint=h:443&addressing=virtual", "https://b.h/", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct s3_location location = parse(cases[i][0]);
        assert_string_equal(location.base_url, cases[i][1]);
        assert_string_equal(location.prefix, cases[i][2]);
    }
}

static void the_url_beats_the_variables(void **state)
{
    setenv("AWS_DEFAULT_REGION", "weak", 1);
    setenv("AWS_ENDPOINT_URL", "http://weak", 1);
    assert_string_equal(parse("s3://b").region, "weak");
    assert_string_equal(parse("s3://b").host, "weak");
    setenv("AWS_REGION", "strong", 1);
    setenv("AWS_ENDPOINT_URL_S3", "http://strong", 1);
    assert_string_equal(parse("s3://b").region, "strong");
    assert_string_equal(parse("s3://b").host, "strong");
    assert_string_equal(parse("s3://b?region=own").region, "own");
    assert_string_equal(parse("s3://b?endpoint=own").host, "own");
}

static void mistakes_are_named_without_their_secrets(void **state)
{
    static const char *const cases[][2] = {
        {"s3://", "name"},
        {"s3://../p", "name"},
        {"s3://user:hunter2@b", "AWS_*"},
        {"s3://b?endpoint=http://user:hunter2@h", "password"},
        {"s3://b?secret_key=hunter2", "secret_key"},
        {"s3://b?endpoint=http://h/path", "no path"},
        {"s3://b?endpoint=ftp://h", "https://"},
        {"s3://b?endpoint=http://h%00x", "endpoint"},
        {"s3://b/a b", "prefix"},
        {"s3://b/a/../c", "prefix"},
        {"s3://b//a", "prefix"},
        {"s3://b?region=a:b", "region"},
        {"s3://b?signature=v3", "v4 or v2"},
        {"s3://b?signature=v2", "certificates"},
        {"s3://b?signature=v2&endpoint=https://h", "certificates"},
        {"s3://b?addressing=dns", "path or virtual"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct s3_location location;
        struct err err = {0};
        if (s3_location_parse(cases[i][0], &location, &err) || err.code != ERR_INVALID ||
            !strstr(err.message, cases[i][1]) || strstr(err.message, "hunter2"))
            fail_msg("%s: %s", cases[i][0], err.message);
    }
}

/* Choosing makes no request. */
static const char *source_for(const char *url)
{
    struct s3_location location = parse(url);
    const struct s3_key_source *source = s3_key_source_choose(&location);
    return source ? source->name : "none";
}

static void instance_metadata_is_only_for_those_who_ask(void **state)
{
    assert_string_equal(source_for("s3://b?endpoint=http://minio:9000"), "none");
    assert_string_equal(source_for("s3://b"), "none");
    assert_string_equal(source_for("s3://b?endpoint=s3.amazonaws.com"), "none");
    setenv("AWS_EC2_METADATA_DISABLED", "false", 1);
    assert_non_null(strstr(source_for("s3://b"), "metadata"));
    setenv("AWS_EC2_METADATA_DISABLED", "true", 1);
    assert_string_equal(source_for("s3://b"), "none");
}

static void each_source_beats_those_after_it(void **state)
{
    static const char *const weakest_first[][2] = {
        {"AWS_CONTAINER_CREDENTIALS_FULL_URI", "container"},
        {"AWS_PROFILE", "credentials file"},
        {"AWS_WEB_IDENTITY_TOKEN_FILE", "WEB_IDENTITY"},
        {"AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY_ID"},
    };
    setenv("AWS_ROLE_ARN", "x", 1);
    for (size_t i = 0; i < COUNT_OF(weakest_first); i++) {
        setenv(weakest_first[i][0], "x", 1);
        assert_non_null(strstr(source_for("s3://b"), weakest_first[i][1]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(urls_give_addresses, clear_environment),
        cmocka_unit_test_setup(the_url_beats_the_variables, clear_environment),
        cmocka_unit_test_setup(mistakes_are_named_without_their_secrets, clear_environment),
        cmocka_unit_test_setup(instance_metadata_is_only_for_those_who_ask, clear_environment),
        cmocka_unit_test_setup(each_source_beats_those_after_it, clear_environment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
