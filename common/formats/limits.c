#include "common/formats/limits.h"

#include "common/base/compress.h"
#include "common/base/units.h"

const struct decode_limits decode_limits_default = {
    .inflated_bytes = 64 * MIB,
    .samples = 4000000,
    .sample_labels = 100,
    .depth = 8192,
    .string_bytes = 65535,
};

static bool refuse_size(const struct decode_limits *limits, struct err *err)
{
    return err_set(err, ERR_LIMIT,
                   "the profile is larger than %s when uncompressed; raise max_profile_size_bytes",
                   SIZE_TEXT(limits->inflated_bytes));
}

bool limits_inflate(const struct decode_limits *limits, struct arena *arena, struct bytes in,
                    struct bytes *out, struct err *err)
{
    bool gzip = compress_is_gzip(in);
    if (!gzip && !compress_is_zstd(in)) {
        *out = in;
        return in.size <= limits->inflated_bytes || refuse_size(limits, err);
    }
    /* Cleared, it tells the arena's ERR_LIMIT from the decoder's. */
    arena->failure = ERR_NONE;
    if ((gzip ? compress_gunzip : compress_unzstd)(arena, in, limits->inflated_bytes, out, err))
        return true;
    if (err->code == ERR_LIMIT && arena->failure == ERR_NONE)
        return refuse_size(limits, err);
    return err_wrap(err, "uncompressing the profile");
}

bool limits_check_samples(const struct decode_limits *limits, size_t count, struct err *err)
{
    return count <= limits->samples ||
           err_set(err, ERR_LIMIT,
                   "the profile has more than %zu samples; raise max_profile_stacktrace_samples",
                   limits->samples);
}

bool limits_check_sample_labels(const struct decode_limits *limits, size_t count, struct err *err)
{
    return count <= limits->sample_labels ||
           err_set(err, ERR_LIMIT,
                   "a sample has more than %zu labels; raise max_profile_stacktrace_sample_labels",
                   limits->sample_labels);
}
