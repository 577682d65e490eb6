/* format.h: one way in to every reader of profile files.
 *
 *     struct format_options options = {.limits = &decode_limits_default};
 *     struct format_report report;
 *     format_read(&batch, FORMAT_DETECT, file, &options, &report, err);
 *
 * A reader appends profiles with whole type IDs, values in the type's unit and a content hash.
 * It sets the labels and the time that the file states, which for most formats are none: the
 * caller adds the service. Profiles without samples are left out. The batch does not borrow `in`.
 * After a failure (ERR_INVALID, ERR_LIMIT,
 * ERR_UNIMPLEMENTED or the arena's error) the batch is only fit to be dropped. */
#pragma once

#include "common/formats/limits.h"
#include "common/formats/pprof.h"
#include "common/profile/batch.h"

enum format {
    FORMAT_DETECT, /* Any of the others but lines, trie and tree, which nothing tells apart. */
    FORMAT_PPROF,
    FORMAT_OTLP,
    FORMAT_OTLP_JSON,
    FORMAT_JFR,
    FORMAT_FOLDED,
    FORMAT_LINES,
    FORMAT_TRIE,
    FORMAT_TREE,
    FORMAT_SPEEDSCOPE,
    FORMAT_PERF_SCRIPT,
    FORMAT_CPUPROFILE,
};

#define FORMAT_DEFAULT_RATE_HZ 100

struct format_options {
    const struct decode_limits *limits;

    /* What the numbers of folded, lines, trie, tree and speedscope measure: a word that
     * format_split_kind() knows, such as "alloc_space". Empty means CPU. */
    struct bytes kind;

    /* Samples a second, for formats that count samples. Unless it is stated, the file's own rate
     * holds, or else FORMAT_DEFAULT_RATE_HZ. A stated 0 leaves folded counts as counts. */
    bool rate_stated;
    uint32_t rate_hz;

    /* The Java SDK's `labels` part, compressed or not. */
    struct bytes jfr_labels;

    /* As in pprof_options. */
    bool repair_go_stacks;
    enum pprof_naming pprof_naming;
};

struct format_report {
    enum format format;
    size_t inflated_bytes;
    /* What a person should know of a file that was read, such as lines that were passed over.
     * Empty if nothing. It may hold the file's text. */
    char note[256];
};

/* `in` may be gzip or zstd, and text may be UTF-8, UTF-16 or UTF-32, with or without a mark.
 * An OTLP request of which a profile is rejected fails as a whole: see otlp.h for more. */
bool format_read(struct batch *batch, enum format format, struct bytes in,
                 const struct format_options *options, struct format_report *report,
                 struct err *err) MUST_USE;

/* "pprof", "otlp", "otlp-json", "jfr", "folded", "lines", "trie", "tree", "speedscope", "perf",
 * "cpuprofile"; and "auto" for FORMAT_DETECT. */
const char *format_name(enum format format);
bool format_from_name(struct bytes name, enum format *format) MUST_USE;

/* Whether the format takes format_options.kind. */
bool format_takes_kind(enum format format);

/* Takes a known kind off the end of an application's name: "shop.alloc_space" becomes "shop".
 * Any other suffix is part of the name, and gives the empty kind. */
struct bytes format_split_kind(struct bytes *application);
