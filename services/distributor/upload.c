#include "services/distributor/upload.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/base/units.h"

bool upload_init(struct upload *self, struct arena *arena, const struct tenant_limits *limits,
                 int64_t now_ns, struct err *err)
{
    *self = (struct upload){
        .limits = limits,
        .now_ns = now_ns,
        .rewriter = {limits->builtin_frame_rewriting, limits->frame_rewriting},
    };
    if (!batch_init(&self->batch, arena))
        return arena_error(arena, err);
    rewriter_attach(&self->rewriter, &self->batch.symbols);
    return true;
}

enum reason upload_reason(const struct upload *self, const struct err *err)
{
    return self->reason != REASON_NONE ? self->reason : reason_of(err);
}

void upload_note(struct upload *self, enum reason reason, const char *format, ...)
{
    struct finding *finding = &self->findings[reason];
    if (finding->count++)
        return;
    char text[sizeof self->first_refusal.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const char *cause = arena_string(self->batch.arena, bytes_of(text));
    finding->cause = cause ? cause : reason_name(reason);
    finding->service = self->service;
}

void upload_leave_out(struct upload *self, size_t count, const struct err *err)
{
    enum reason reason = upload_reason(self, err);
    if (self->refused_count == 0)
        self->first_refusal = *err;
    self->refused_count += count;
    upload_note(self, reason, "%s", err->message);
    self->findings[reason].count += count - 1;
    self->reason = REASON_NONE;
}

bool upload_count_bytes(struct upload *self, size_t size_bytes, struct err *err)
{
    size_t limit_bytes = (size_t)self->limits->body_bytes;
    self->size_bytes += size_bytes;
    return !limit_bytes || self->size_bytes <= limit_bytes ||
           upload_refuse(self, REASON_BODY_SIZE, err, ERR_TOO_LARGE,
                         "the request holds more than %s when uncompressed; "
                         "raise ingestion_body_limit_mb",
                         SIZE_TEXT(limit_bytes));
}

bool upload_read_pprof(struct upload *self, struct bytes file, enum pprof_naming naming,
                       struct profile **out, struct err *err)
{
    struct pprof_options options = {naming, self->limits->builtin_frame_rewriting};
    struct pprof_result result;
    if (!pprof_read(&self->batch, file, &self->limits->decode, &options, &result, err))
        return false;
    *out = result.profile;
    return upload_count_bytes(self, result.inflated_bytes, err);
}

void upload_mark_cumulative(struct profile *profile)
{
    for (size_t i = 0; i < profile->type_count; i++) {
        struct bytes type = profile->types[i].sample_type;
        if (bytes_has_prefix(type, BYTES("alloc_")) || bytes_equal(type, BYTES("contentions")) ||
            bytes_equal(type, BYTES("delay")))
            profile->types[i].kind = TYPE_CUMULATIVE;
    }
}
