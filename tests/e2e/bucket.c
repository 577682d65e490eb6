/* bucket URL: makes the calls of bucket.h that test_bucket.py asks for.
 *
 * Each line of input is a deadline in milliseconds, a call and its arguments, between tabs. Each
 * answer is one line of JSON, with "error" and "message" after a failure. */
#include "common/bucket/bucket.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/net/text.h"

#define THREADS 8

struct call {
    struct bucket *bucket;
    struct arena *arena;
    int64_t deadline_ns;
    char *arguments[4];
    struct buffer *answer;
};

/* put KEY BASE64 PIECE_BYTES: an empty piece follows each piece. */
static bool put(struct call *call, struct err *err)
{
    struct buffer body = {.arena = call->arena};
    if (!base64_decode(&body, bytes_of(call->arguments[1])))
        abort();
    size_t piece_bytes = strtoul(call->arguments[2], NULL, 10);
    size_t count = 2 * (body.size / piece_bytes + 1);
    struct bytes *pieces = ARENA_ARRAY(call->arena, struct bytes, count);
    for (size_t i = 0; i < count / 2; i++)
        pieces[2 * i] = bytes_slice(buffer_bytes(&body), i * piece_bytes, (i + 1) * piece_bytes);
    return bucket_put_pieces(call->bucket, call->arguments[0], pieces, count, call->deadline_ns,
                             err);
}

static bool answer_with(struct call *call, struct bytes body)
{
    buffer_text(call->answer, "\"body\":\"");
    base64_put(call->answer, body);
    buffer_text(call->answer, "\"");
    return true;
}

/* get KEY LIMIT_BYTES */
static bool get(struct call *call, struct err *err)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(strtoul(call->arguments[1], NULL, 10));
    struct bytes body;
    return bucket_get(call->bucket, call->arguments[0], &arena, &body, call->deadline_ns, err) &&
           answer_with(call, body);
}

/* range KEY OFFSET SIZE */
static bool range(struct call *call, struct err *err)
{
    struct bytes body;
    return bucket_get_range(call->bucket, call->arguments[0], strtoul(call->arguments[1], NULL, 10),
                            strtoul(call->arguments[2], NULL, 10), call->arena, &body,
                            call->deadline_ns, err) &&
           answer_with(call, body);
}

static void put_entry(struct buffer *out, const struct bucket_entry *entry)
{
    buffer_printf(out, "[\"%s\",%" PRIu64 ",%" PRId64 "]", entry->key, entry->size_bytes,
                  entry->modified_ns);
}

/* head KEY */
static bool head(struct call *call, struct err *err)
{
    struct bucket_entry entry;
    if (!bucket_head(call->bucket, call->arguments[0], &entry, call->deadline_ns, err))
        return false;
    buffer_text(call->answer, "\"entry\":");
    put_entry(call->answer, &entry);
    return true;
}

/* list PREFIX [AFTER] */
static bool list(struct call *call, struct err *err)
{
    struct bucket_page page;
    if (!bucket_list(call->bucket, call->arguments[0], call->arguments[1], call->arena, &page,
                     call->deadline_ns, err))
        return false;
    buffer_text(call->answer, "\"entries\":[");
    for (size_t i = 0; i < page.count; i++) {
        buffer_text(call->answer, i ? "," : "");
        put_entry(call->answer, &page.entries[i]);
    }
    buffer_text(call->answer, page.next ? "],\"next\":" : "]");
    if (page.next)
        json_put_string(call->answer, bytes_of(page.next));
    return true;
}

/* delete KEY */
static bool erase(struct call *call, struct err *err)
{
    return bucket_delete(call->bucket, call->arguments[0], call->deadline_ns, err);
}

struct filler {
    const struct call *call;
    pthread_t thread;
    size_t first;
    struct err err;
};

static void *fill_some(void *data)
{
    struct filler *filler = data;
    const struct call *call = filler->call;
    size_t count = strtoul(call->arguments[1], NULL, 10);
    for (size_t i = filler->first; i < count; i += THREADS) {
        SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
        const char *key = arena_printf(&arena, "%s%05zu", call->arguments[0], i);
        struct bytes back;
        if (!bucket_put(call->bucket, key, bytes_of(key), call->deadline_ns, &filler->err) ||
            !bucket_get(call->bucket, key, &arena, &back, call->deadline_ns, &filler->err))
            return filler;
        if (!bytes_equal(back, bytes_of(key))) {
            err_format(&filler->err, ERR_CORRUPT, "%s reads back as something else", key);
            return filler;
        }
    }
    return NULL;
}

/* fill PREFIX COUNT: writes numbered objects, and reads each back, from several threads. */
static bool fill(struct call *call, struct err *err)
{
    struct filler fillers[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        fillers[i] = (struct filler){call, .first = i};
        pthread_create(&fillers[i].thread, NULL, fill_some, &fillers[i]);
    }
    bool ok = true;
    for (size_t i = 0; i < THREADS; i++) {
        void *failed;
        pthread_join(fillers[i].thread, &failed);
        *err = failed ? fillers[i].err : *err;
        ok = ok && !failed;
    }
    return ok;
}

static const struct {
    const char *name;
    bool (*run)(struct call *call, struct err *err);
} calls[] = {
    {"put", put},   {"get", get},      {"range", range}, {"head", head},
    {"list", list}, {"delete", erase}, {"fill", fill},
};

static void print_answer(bool ok, struct buffer *answer, const struct err *err)
{
    if (!ok) {
        buffer_printf(answer, "\"error\":\"%s\",\"message\":", err_code_name(err->code));
        json_put_string(answer, bytes_of(err->message));
    }
    printf("{%.*s}\n", (int)answer->size, answer->size ? (const char *)answer->data : "");
    fflush(stdout);
}

static void run_line(struct bucket *bucket, char *line)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(GIB);
    struct buffer answer = {.arena = &arena};
    line[strcspn(line, "\n")] = '\0';
    int64_t timeout_ns = strtol(strsep(&line, "\t"), NULL, 10) * NS_PER_MS;
    const char *name = strsep(&line, "\t");
    struct call call = {bucket, &arena, clock_monotonic_ns() + timeout_ns, .answer = &answer};
    for (size_t i = 0; i < COUNT_OF(call.arguments); i++)
        call.arguments[i] = strsep(&line, "\t");
    struct err err = {0};
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (strcmp(name, calls[i].name) == 0)
            print_answer(calls[i].run(&call, &err), &answer, &err);
}

int main(int argc, char **argv)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    struct bucket *bucket = NULL;
    struct err err;
    print_answer(bucket_open(argv[1], &bucket, &err), &(struct buffer){.arena = &arena}, &err);
    char *line = NULL;
    size_t capacity = 0;
    while (bucket && getline(&line, &capacity, stdin) > 0)
        run_line(bucket, line);
    free(line);
    bucket_free(bucket);
    return 0;
}
