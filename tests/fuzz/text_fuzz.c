/* The small parsers: multipart, compression, units, addresses, tenants, escapes and answers. */
#include <assert.h>

#include "common/base/compress.h"
#include "common/base/units.h"
#include "common/net/address.h"
#include "common/net/http1_parse.h"
#include "common/net/multipart.h"
#include "common/net/status.h"
#include "common/net/tenant.h"
#include "common/net/text.h"

#define INFLATED_BYTES (256 * KIB)

/* The first line is the Content-Type. */
static void try_multipart(struct bytes in)
{
    struct bytes type = bytes_split(&in, '\n');
    struct multipart form;
    struct err err;
    if (!multipart_parse(type, in, &form, &err))
        return;
    for (size_t i = 0; i < form.count; i++)
        assert(!form.parts[i].body.size || bytes_find(in, form.parts[i].body) != SIZE_MAX);
}

static void try_inflating(struct arena *arena, struct bytes in)
{
    struct bytes out;
    struct err err;
    if (compress_gunzip(arena, in, INFLATED_BYTES, &out, &err) ||
        compress_unzstd(arena, in, INFLATED_BYTES, &out, &err))
        assert(out.size <= INFLATED_BYTES);
}

static void try_settings(struct arena *arena, struct bytes in)
{
    struct err err;
    size_t size;
    int64_t value;
    if (units_parse_size(in, &size, &err))
        assert(SIZE_TEXT(size)[0]);
    if (units_parse_duration(in, &value, &err))
        assert(value >= 0 && units_parse_duration(bytes_of(DURATION_TEXT(value)), &value, &err));
    if (units_parse_time(in, INT64_MAX / 2, &value, &err))
        assert(in.size);

    struct host_port split;
    union address address;
    if (address_split(arena_string(arena, in), &split, &err) &&
        address_from_numeric(&split, &address))
        assert(
            address_split(address_format(&address, (char[ADDRESS_TEXT_BYTES]){0}), &split, &err));

    const char *const *ids;
    if (tenant_parse_list(arena, in, &ids, &size, &err))
        for (size_t i = 0; i < size; i++)
            assert(!strchr(ids[i], '/') && strcmp(ids[i], "..") != 0);
}

static void try_escapes(struct arena *arena, struct bytes in)
{
    struct buffer there = {arena}, back = {arena};
    url_put_escaped(&there, in);
    url_put_unescaped(&back, buffer_bytes(&there), true);
    assert(bytes_equal(buffer_bytes(&back), in));
    there.size = back.size = 0;
    base64_put(&there, in);
    assert(base64_decode(&back, buffer_bytes(&there)) && bytes_equal(buffer_bytes(&back), in));
    back = (struct buffer){arena};
    if (base64_decode(&back, in))
        assert(back.size <= in.size);
}

static void try_answer(struct bytes in)
{
    struct http1_head head;
    struct err err;
    if (http1_parse_response(in, &head, &err) == PARSE_DONE)
        status_read_failure(ERR_IO, head.status, bytes_slice(in, head.size_bytes, in.size), &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(32 * MIB);
    struct bytes in = {data, size};
    try_multipart(in);
    try_inflating(&arena, in);
    try_settings(&arena, in);
    try_escapes(&arena, in);
    try_answer(in);
    return 0;
}
