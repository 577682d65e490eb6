/* A large object goes in parts, each tried again by itself. It appears only when all are joined. */

#include "common/base/random.h"
#include "common/base/wait.h"
#include "common/bucket/s3.h"
#include "common/bucket/xml.h"
#include "common/net/text.h"

#define MAX_PARTS 10000
#define PART_ATTEMPTS 4
#define FIRST_PAUSE_NS (100 * NS_PER_MS)
#define ABORT_TIMEOUT_NS (2 * NS_PER_SECOND)
#define SCRATCH_BYTES (64 * MIB)

struct multipart {
    struct s3 *s3;
    const char *key;
    int64_t deadline_ns;
    struct arena arena;
    const char *id;         /* Escaped for a query. NULL until there is an upload. */
    struct buffer manifest; /* The body of the request that completes it. */
};

static bool send_step(struct multipart *self, const char *target, struct transfer *transfer,
                      struct err *err)
{
    if (!target)
        return arena_error(&self->arena, err);
    return s3_v4_send(self->s3, target, transfer, self->deadline_ns, err) &&
           s3_check_status(self->s3, transfer, err);
}

static bool begin(struct multipart *self, struct err *err)
{
    struct transfer transfer = {"POST", .body = &(struct upload){0}};
    char id[2 * KIB];
    s3_v4_ask_for_encryption(self->s3, &transfer);
    if (!send_step(self, arena_printf(&self->arena, "%s?uploads=", self->key), &transfer, err))
        return false;
    if (!xml_find(transfer_kept(&transfer), "/UploadId", id, sizeof id) || !id[0])
        return err_set(err, ERR_UNAVAILABLE, "the answer names no upload");
    struct buffer escaped = {.arena = &self->arena};
    url_put_escaped(&escaped, bytes_of(id));
    buffer_byte(&escaped, '\0');
    self->id = escaped.failed ? NULL : (const char *)escaped.data;
    return self->id || arena_error(&self->arena, err);
}

static bool send_part(struct multipart *self, const char *target, size_t number,
                      const struct upload *part, struct err *err)
{
    struct transfer transfer = {"PUT", .body = part};
    if (!send_step(self, target, &transfer, err))
        return false;
    if (!transfer.etag[0] || strpbrk(transfer.etag, "<>&"))
        return err_set(err, ERR_UNAVAILABLE, "the answer for part %zu has no usable ETag", number);
    buffer_printf(&self->manifest, "<Part><PartNumber>%zu</PartNumber><ETag>%s</ETag></Part>",
                  number, transfer.etag);
    return true;
}

static bool put_part(struct multipart *self, size_t number, const struct upload *part,
                     struct err *err)
{
    const char *target =
        arena_printf(&self->arena, "%s?partNumber=%zu&uploadId=%s", self->key, number, self->id);
    for (int attempts = 1; !send_part(self, target, number, part, err); attempts++) {
        int64_t half_ns = FIRST_PAUSE_NS << attempts >> 1;
        int64_t pause_ns = half_ns + (int64_t)(random_u64() % (uint64_t)half_ns);
        if (err->code != ERR_UNAVAILABLE)
            return false;
        /* Starting the whole object again would not help. */
        if (attempts == PART_ATTEMPTS || clock_monotonic_ns() + pause_ns >= self->deadline_ns)
            return err_set(err, ERR_IO, "part %zu: %s", number, err->message);
        wait_sleep(pause_ns);
    }
    return true;
}

static bool put_parts(struct multipart *self, const struct upload *upload, struct err *err)
{
    uint64_t part_bytes = MAX(self->s3->location.part_bytes, upload->size / MAX_PARTS + 1);
    struct bytes *pieces = ARENA_ARRAY(&self->arena, struct bytes, upload->piece_count);
    if (!pieces)
        return arena_error(&self->arena, err);
    struct bytes rest = {0};
    size_t next = 0;
    for (uint64_t number = 1, left = upload->size; left; number++) {
        struct upload part = {pieces};
        while (part.size < MIN(part_bytes, left)) {
            if (!rest.size)
                rest = upload->pieces[next++];
            struct bytes piece = pieces[part.piece_count++] =
                bytes_slice(rest, 0, part_bytes - part.size);
            rest = bytes_slice(rest, piece.size, SIZE_MAX);
            part.size += piece.size;
        }
        if (!put_part(self, number, &part, err))
            return false;
        left -= part.size;
    }
    return true;
}

static const char *target_of_upload(struct multipart *self)
{
    return arena_printf(&self->arena, "%s?uploadId=%s", self->key, self->id);
}

static bool complete(struct multipart *self, struct err *err)
{
    struct bytes body;
    buffer_text(&self->manifest, "</CompleteMultipartUpload>");
    if (!buffer_finish(&self->manifest, &body, err))
        return false;
    struct transfer transfer = {"POST", .body = &(struct upload){&body, 1, body.size}};
    if (!send_step(self, target_of_upload(self), &transfer, err))
        return false;
    /* The store sends status 200 before it knows the outcome. */
    char text[200];
    char code[64];
    struct bytes answer = bytes_trim(transfer_kept(&transfer));
    if (xml_find(answer, "/CompleteMultipartUploadResult/ETag", text, sizeof text))
        return true;
    xml_find(answer, "/Error/Message", text, sizeof text);
    if (xml_find(answer, "/Error/Code", code, sizeof code))
        return s3_refused(self->s3, transfer.status, code, text, err);
    return err_set(err, ERR_UNAVAILABLE, "the answer does not say that the parts were joined");
}

/* Parts are paid for until then. It gets time of its own, since the failure may be a timeout. */
static void give_up(struct multipart *self)
{
    struct transfer transfer = {"DELETE"};
    struct err ignored;
    self->deadline_ns = clock_monotonic_ns() + ABORT_TIMEOUT_NS;
    (void)send_step(self, target_of_upload(self), &transfer, &ignored);
}

bool s3_multipart_put(struct s3 *s3, const char *key, const struct upload *upload,
                      int64_t deadline_ns, struct err *err)
{
    struct multipart self = {s3, key, deadline_ns, arena_with_limit(SCRATCH_BYTES)};
    self.manifest.arena = &self.arena;
    buffer_text(&self.manifest,
                "<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">");
    bool stored = begin(&self, err) && put_parts(&self, upload, err) && complete(&self, err);
    if (!stored && self.id)
        give_up(&self);
    arena_release(&self.arena);
    return stored;
}
