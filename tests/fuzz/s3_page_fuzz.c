/* Whatever a store answers, a page holds only valid keys, in order, and each can be parsed. */
#include <assert.h>

#include "common/bucket/keys.h"
#include "common/bucket/s3_page.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(64 * MIB);
    struct bytes text = {data, size};
    char code[16];
    xml_find(text, "/Error/Code", code, sizeof code);

    struct s3_page page = {&arena, "p/", "p/a"};
    struct xml *xml = xml_new(s3_page_visit, &page);
    struct bucket_page out;
    struct err err;
    bool read = xml_feed(xml, bytes_slice(text, 0, size / 2), false, &err) &&
                xml_feed(xml, bytes_slice(text, size / 2, size), true, &err) &&
                s3_page_finish(&page, strlen("p/"), &out, &err);
    xml_free(xml);
    for (size_t i = 0; read && i < out.count; i++) {
        const char *key = out.entries[i].key;
        assert(bucket_key_is_valid(key) && strcmp(key, i ? out.entries[i - 1].key : "a") > 0);
        struct key_parts parts;
        struct key again;
        if (key_parse(key, &parts) && parts.kind == KEY_KIND_RECORD)
            assert(key_record(parts.tenant, parts.name, &again, &err) && !strcmp(again.text, key));
    }
    return 0;
}
