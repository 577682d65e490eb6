/* The parsers of access: a tokens file, which must also survive being written and read again; a
 * file of cluster secrets; a subnet; and a Raft greeting. */
#include <assert.h>

#include "common/net/subnet.h"
#include "common/net/tls.h"
#include "common/net/tokens.h"
#include "services/metastore/raft_transport.h"

static void check_tokens(struct arena *arena, struct bytes text)
{
    struct tokens tokens, again;
    struct buffer written = {arena}, rewritten = {arena};
    struct err err;
    if (!tokens_parse(arena, text, &tokens, &err))
        return;
    tokens_write(&tokens, &written);
    assert(tokens_parse(arena, buffer_bytes(&written), &again, &err));
    assert(again.count == tokens.count);
    tokens_write(&again, &rewritten);
    assert(bytes_equal(buffer_bytes(&written), buffer_bytes(&rewritten)));
    for (size_t i = 0; i < tokens.count; i++) {
        const struct token *token = &tokens.items[i];
        assert(token->grant.role >= ACCESS_READ && token->grant.tenant_count);
        assert(bytes_equal(bytes_of(token->file), bytes_of(again.items[i].file)));
        assert((tokens_find(&tokens, token->digest) == token) == !token->file);
    }
}

static void check_subnet(struct arena *arena, struct bytes text)
{
    struct subnet subnet;
    struct err err;
    struct bytes whole = bytes_of(arena_string(arena, text));
    if (subnet_parse((const char *)whole.data, &subnet, &err))
        assert(subnet_holds(&subnet, arena_string(arena, bytes_split(&whole, '/'))));
}

static void check_greeting(struct bytes in, bool under_tls)
{
    struct raft_greeting greeting;
    if (raft_greeting_parse(in, under_tls, &greeting))
        assert(greeting.size_bytes <= in.size && memchr(greeting.name, 0, sizeof greeting.name));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(GIB);
    struct bytes in = {data, size};
    struct cluster_keys keys;
    struct err err;
    check_tokens(&arena, in);
    check_subnet(&arena, in);
    check_greeting(in, false);
    check_greeting(in, true);
    if (tls_parse_cluster_secrets(in, &keys, &err))
        assert(keys.count && size >= keys.count * TLS_MIN_SECRET_BYTES);
    return 0;
}
