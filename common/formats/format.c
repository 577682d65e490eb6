#include "common/formats/format.h"

#include "common/base/hash.h"
#include "common/formats/cpuprofile.h"
#include "common/formats/folded.h"
#include "common/formats/format_detect.h"
#include "common/formats/jfr.h"
#include "common/formats/measure.h"
#include "common/formats/node_list.h"
#include "common/formats/otlp.h"
#include "common/formats/perf_script.h"
#include "common/formats/pprof.h"
#include "common/formats/speedscope.h"
#include "common/formats/text_file.h"

static bool read_pprof(struct reading *r, struct bytes in)
{
    struct pprof_options options = {r->options->pprof_naming, r->options->repair_go_stacks};
    struct pprof_result result;
    return pprof_read(r->batch, in, r->limits, &options, &result, r->err);
}

static bool read_otlp_as(struct reading *r, struct bytes in, enum otlp_encoding encoding)
{
    struct otlp_result result;
    if (!otlp_read(r->batch, in, encoding, r->limits, &result, r->err))
        return false;
    if (result.rejected_count)
        *r->err = result.first_rejection;
    return !result.rejected_count;
}

static bool read_otlp(struct reading *r, struct bytes in)
{
    /* The batch borrows it, and what was inflated goes with the scratch. */
    return arena_copy(r->batch->arena, in, &in) ? read_otlp_as(r, in, OTLP_PROTOBUF)
                                                : reading_no_memory(r);
}

static bool read_otlp_json(struct reading *r, struct bytes in)
{
    return read_otlp_as(r, in, OTLP_JSON);
}

enum {
    IS_TEXT = 1,
    TAKES_KIND = 2,
    HASHES_ITSELF = 4,
};

static const struct format_reader {
    const char *name;
    bool (*read)(struct reading *r, struct bytes in);
    unsigned traits;
} readers[] = {
    [FORMAT_DETECT] = {"auto"},
    [FORMAT_PPROF] = {"pprof", read_pprof, HASHES_ITSELF},
    [FORMAT_OTLP] = {"otlp", read_otlp, HASHES_ITSELF},
    [FORMAT_OTLP_JSON] = {"otlp-json", read_otlp_json, IS_TEXT | HASHES_ITSELF},
    [FORMAT_JFR] = {"jfr", jfr_read, HASHES_ITSELF},
    [FORMAT_FOLDED] = {"folded", folded_read, IS_TEXT | TAKES_KIND},
    [FORMAT_LINES] = {"lines", folded_read_lines, IS_TEXT | TAKES_KIND},
    [FORMAT_TRIE] = {"trie", node_list_read_trie, TAKES_KIND},
    [FORMAT_TREE] = {"tree", node_list_read_tree, TAKES_KIND},
    [FORMAT_SPEEDSCOPE] = {"speedscope", speedscope_read, IS_TEXT | TAKES_KIND},
    [FORMAT_PERF_SCRIPT] = {"perf", perf_script_read, IS_TEXT},
    [FORMAT_CPUPROFILE] = {"cpuprofile", cpuprofile_read, IS_TEXT},
};

const char *format_name(enum format format)
{
    return readers[format].name;
}

bool format_from_name(struct bytes name, enum format *format)
{
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        if (bytes_equal(name, bytes_of(readers[i].name))) {
            *format = (enum format)i;
            return true;
        }
    }
    return false;
}

bool format_takes_kind(enum format format)
{
    return readers[format].traits & TAKES_KIND;
}

struct bytes format_split_kind(struct bytes *application)
{
    const uint8_t *dot =
        application->size ? memrchr(application->data, '.', application->size) : NULL;
    size_t at = dot ? (size_t)(dot - application->data) : 0;
    struct bytes kind = bytes_slice(*application, at + 1, application->size);
    if (!at || !measure_knows_kind(kind))
        return (struct bytes){0};
    application->size = at;
    return kind;
}

/* Each profile of a file gets a hash of its own, so that equal ones among them all count. */
static void set_hashes(struct reading *r, struct bytes in, size_t first)
{
    uint64_t hash = hash_bytes(in, r->report->format);
    for (size_t i = first; i < r->batch->profiles.count; i++) {
        struct profile *profile = r->batch->profiles.items[i];
        profile->content_hash = hash_u64(i - first, hash_u64((uint64_t)profile->period, hash));
    }
}

static void drop_empty_profiles(struct reading *r, size_t first)
{
    size_t kept = first;
    for (size_t i = first; i < r->batch->profiles.count; i++)
        if (r->batch->profiles.items[i]->samples.count)
            r->batch->profiles.items[kept++] = r->batch->profiles.items[i];
    r->batch->profiles.count = kept;
    if (kept == first)
        reading_note(r, "The file holds no samples.");
}

/* Replaces FORMAT_DETECT, and decodes text. Nearly any text has lines that pass for stacks, so
 * the loosest formats are checked against what the content says. */
static bool settle_format(struct arena *scratch, struct bytes *in, enum format *format,
                          struct err *err)
{
    bool loose = *format == FORMAT_FOLDED || *format == FORMAT_LINES;
    if (*format != FORMAT_DETECT && !loose)
        return !(readers[*format].traits & IS_TEXT) || text_decode(scratch, *in, in, err);
    enum format found;
    if (!format_detect_binary(*in, &found, err) ||
        (found == FORMAT_DETECT &&
         (!text_decode(scratch, *in, in, err) || !format_detect_text(scratch, *in, &found, err))))
        return false;
    if (!loose)
        *format = found;
    return !loose || found == FORMAT_FOLDED ||
           err_set(err, ERR_INVALID, "the content is %s, not %s; name its format",
                   format_name(found), format_name(*format));
}

bool format_read(struct batch *batch, enum format format, struct bytes in,
                 const struct format_options *options, struct format_report *report,
                 struct err *err)
{
    *report = (struct format_report){.format = format};
    SCOPED_ARENA struct arena scratch = arena_child(batch->arena);
    if (!limits_inflate(options->limits, &scratch, in, &in, err))
        return false;
    report->inflated_bytes = in.size;
    bool detect = format == FORMAT_DETECT;
    if (!settle_format(&scratch, &in, &format, err))
        return false;
    report->format = format;

    struct reading r = {batch,
                        &scratch,
                        options,
                        options->limits,
                        report,
                        err,
                        .steps_left = reading_steps_for(in.size),
                        .names.arena = &scratch};
    size_t first = batch->profiles.count;
    if (!readers[format].read(&r, in))
        return detect ? err_wrap(err, "read as %s", format_name(format)) : false;
    if (!(readers[format].traits & HASHES_ITSELF))
        set_hashes(&r, in, first);
    drop_empty_profiles(&r, first);
    return true;
}
