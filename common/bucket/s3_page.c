#include "common/bucket/s3_page.h"

#include "common/base/units.h"
#include "common/net/text.h"

#define ROOT "/ListBucketResult/"

static bool keep_text(struct s3_page *page, struct bytes text, const char **out, struct err *err)
{
    *out = arena_string(page->arena, text);
    return *out || arena_error(page->arena, err);
}

static bool end_entry(struct s3_page *page, struct err *err)
{
    if (!page->entry.key || !page->has_size || !page->entry.modified_ns)
        return err_set(err, ERR_UNAVAILABLE,
                       "the store listed an object with no key, size or time");
    if (page->entries.count == BUCKET_PAGE_ENTRIES)
        return err_set(err, ERR_IO, "the store listed more objects than were asked for");
    if (!VEC_PUSH(page->arena, &page->entries, page->entry))
        return arena_error(page->arena, err);
    page->entry = (struct bucket_entry){0};
    page->has_size = false;
    return true;
}

bool s3_page_visit(void *data, const char *path, struct bytes text, struct err *err)
{
    struct s3_page *page = data;
    if (!bytes_has_prefix(bytes_of(path), BYTES(ROOT)))
        return true;
    const char *name = path + strlen(ROOT);
    int64_t number;
    struct err unreadable;
    if (strcmp(name, "Contents") == 0)
        return end_entry(page, err);
    if (strcmp(name, "Contents/Key") == 0)
        return keep_text(page, text, &page->entry.key, err);
    if (text.size &&
        (strcmp(name, "NextContinuationToken") == 0 || strcmp(name, "NextMarker") == 0))
        return keep_text(page, text, &page->resume, err);

    if (strcmp(name, "Contents/Size") == 0 && bytes_to_i64(text, &number) && number >= 0) {
        page->entry.size_bytes = (uint64_t)number;
        page->has_size = true;
    } else if (strcmp(name, "Contents/LastModified") == 0 &&
               units_parse_time(text, 0, &number, &unreadable)) {
        page->entry.modified_ns = number - number % NS_PER_SECOND; /* As HEAD gives it. */
    } else if (strcmp(name, "IsTruncated") == 0) {
        page->truncated = text_is(text, "true");
        page->says_whether_truncated = page->truncated || text_is(text, "false");
    } else if (strcmp(name, "EncodingType") == 0) {
        page->escaped = text_is(text, "url");
    }
    return true;
}

static bool unescape(struct arena *arena, const char **key, struct err *err)
{
    if (!strpbrk(*key, "%+"))
        return true;
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct buffer text = {.arena = &scratch};
    url_put_unescaped(&text, bytes_of(*key), true);
    if (text.failed)
        return arena_error(&scratch, err);
    *key = arena_string(arena, buffer_bytes(&text));
    return *key || arena_error(arena, err);
}

bool s3_page_finish(struct s3_page *page, size_t root_size, struct bucket_page *out,
                    struct err *err)
{
    /* Whoever rebuilds the index from a listing must never take a part for the whole. */
    if (!page->says_whether_truncated)
        return err_set(err, ERR_UNAVAILABLE, "the answer is not a listing");
    *out = (struct bucket_page){page->entries.items};
    const char *previous = page->after;
    for (size_t i = 0; i < page->entries.count; i++) {
        struct bucket_entry entry = page->entries.items[i];
        if (page->escaped && !unescape(page->arena, &entry.key, err))
            return false;
        if (strcmp(entry.key, previous) <= 0 ||
            !bytes_has_prefix(bytes_of(entry.key), bytes_of(page->prefix)))
            return err_set(err, ERR_IO, "the store does not list keys in order, by prefix");
        previous = entry.key;
        entry.key += root_size;
        out->next = page->truncated ? entry.key : NULL;
        if (bucket_key_is_valid(entry.key))
            out->entries[out->count++] = entry;
    }
    return true;
}
