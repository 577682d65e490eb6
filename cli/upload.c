/* `flarestack upload`: reads profile files here, where their faults can be explained, and sends
 * what they hold. */
#include <inttypes.h>
#include <stdio.h>

#include "cli/command.h"
#include "cli/input.h"
#include "cli/terminal.h"
#include "cli/upload_send.h"
#include "common/base/random.h"
#include "common/base/units.h"
#include "common/formats/format.h"

#define PROGRAM "flarestack upload"
#define CLIENT_ID_BYTES 16
/* Some profilers write the time since boot. */
#define END_OF_1970_NS (365 * NS_PER_DAY)

struct upload_config {
    const char *service;
    struct flag_list labels;
    const char *time;
    const char *format;
    const char *kind;
    const char *rate;
    const char *jfr_labels;
    bool no_repair;
    size_t request_bytes;
};

static const struct flag flags[] = {
    {"service", FLAG_STRING(struct upload_config, service), NULL,
     "The service that the profiles belong to. Only OTLP files can do without it.", "NAME"},
    {"label", FLAG_REPEATED(struct upload_config, labels), NULL,
     "A label for every profile. May be repeated.", "NAME=VALUE"},
    {"time", FLAG_STRING(struct upload_config, time), NULL,
     "When the recording began: now, now-1h, RFC 3339 or Unix seconds. Without it the time in the "
     "file is kept, and a file that has none is stored as of now.",
     "TIME"},
    {"format", FLAG_STRING(struct upload_config, format), "auto",
     "Only lines, trie and tree cannot be detected.", NULL,
     "auto|pprof|jfr|otlp|otlp-json|folded|lines|trie|tree|speedscope|perf|cpuprofile"},
    {"kind", FLAG_STRING(struct upload_config, kind), NULL,
     "What the numbers of folded, lines, trie, tree or speedscope measure: cpu, wall, "
     "milliseconds, alloc_space, inuse_space, ... Without it, CPU.",
     "KIND"},
    {"rate", FLAG_STRING(struct upload_config, rate), NULL,
     "Samples a second, for files that count samples. Without it, the file's own rate or 100. "
     "0 keeps folded counts as counts.",
     "HZ"},
    {"jfr-labels", FLAG_STRING(struct upload_config, jfr_labels), NULL,
     "The Java SDK's label snapshot for a JFR file.", "FILE"},
    {"no-repair", FLAG_BOOL(struct upload_config, no_repair), NULL,
     "Leave the stacks that Go's runtime cut short as they are."},
    {"request-size", FLAG_SIZE(struct upload_config, request_bytes), "16MiB",
     "A file that needs more, uncompressed, is sent in several requests."},
};

/* The server applies the tenant's limits. */
static const struct decode_limits no_limits = {INPUT_MAX_BYTES, SIZE_MAX, SIZE_MAX, SIZE_MAX,
                                               SIZE_MAX};

struct uploader {
    struct invocation *invocation;
    const struct upload_config *config;
    enum format format;
    struct format_options options;
    struct labels labels;

    /* What the suggested command selects. */
    const char *service;
    const char *type;
    struct time_range range;
};

static bool read_labels(struct uploader *u, struct err *err)
{
    struct flag_list given = u->config->labels;
    struct label *items = ARENA_ARRAY(u->invocation->arena, struct label, given.count + 1);
    if (!items)
        return arena_error(u->invocation->arena, err);
    size_t count = 0;
    for (; count < given.count; count++) {
        items[count].value = bytes_of(given.items[count]);
        items[count].name = bytes_split(&items[count].value, '=');
        if (!items[count].name.size || !items[count].value.size)
            return err_set(err, ERR_INVALID, "--label %s is not NAME=VALUE", given.items[count]);
    }
    if (u->config->service)
        items[count++] = (struct label){LABEL_SERVICE, bytes_of(u->config->service)};
    u->labels = labels_normalize(items, count);
    return true;
}

static bool read_options(struct uploader *u, struct err *err)
{
    const struct upload_config *config = u->config;
    int64_t rate = 0;
    if (config->rate &&
        (!bytes_to_i64(bytes_of(config->rate), &rate) || rate < 0 || rate > NS_PER_SECOND))
        return err_set(err, ERR_INVALID, "--rate %s is not a whole number of samples a second",
                       config->rate);
    u->options = (struct format_options){&no_limits, bytes_of(config->kind), config->rate != NULL,
                                         (uint32_t)rate, .repair_go_stacks = !config->no_repair};
    if (config->jfr_labels &&
        !input_read(u->invocation->arena, config->jfr_labels, &u->options.jfr_labels, err))
        return err_wrap(err, "--jfr-labels %s", config->jfr_labels);
    if (!format_from_name(bytes_of(config->format), &u->format))
        return err_set(err, ERR_INVALID, "--format %s is no format", config->format);
    return read_labels(u, err);
}

/* The profiles keep their distances, and none is moved into the future. */
static bool set_times(struct uploader *u, struct batch *batch, struct err *err)
{
    int64_t now_ns = clock_now_ns(), start_ns = now_ns;
    if (u->config->time && !units_parse_time(bytes_of(u->config->time), now_ns, &start_ns, err))
        return err_wrap(err, "--time");
    if (start_ns <= 0)
        return err_set(err, ERR_INVALID, "--time %s is not after 1970", u->config->time);
    int64_t first_ns = INT64_MAX, last_ns = 0;
    VEC_EACH(profile, &batch->profiles) {
        if ((*profile)->time_ns >= END_OF_1970_NS) {
            first_ns = MIN(first_ns, (*profile)->time_ns);
            last_ns = MAX(last_ns, (*profile)->time_ns);
        }
    }
    int64_t shift_ns = 0;
    if (u->config->time && last_ns)
        shift_ns = MIN(start_ns - first_ns, MAX(start_ns, now_ns) - last_ns);
    VEC_EACH(profile, &batch->profiles) {
        bool dated = (*profile)->time_ns >= END_OF_1970_NS;
        (*profile)->time_ns = dated ? (*profile)->time_ns + shift_ns : start_ns;
        (*profile)->has_subsecond_clock &= dated;
    }
    VEC_EACH(extra, &batch->extras)
        if (extra->time_ns && __builtin_add_overflow(extra->time_ns, shift_ns, &extra->time_ns))
            extra->time_ns = 0;
    return true;
}

static bool describe_profile(struct uploader *u, struct arena *arena, struct profile *profile,
                             struct err *err)
{
    if (!labels_union(arena, u->labels, profile->labels, &profile->labels))
        return arena_error(arena, err);
    if (!labels_get(profile->labels, LABEL_SERVICE).size)
        return err_set(err, ERR_INVALID, "the file names no service; give --service NAME");
    /* Two such files may be equal and yet be two recordings. */
    if (!profile->client_id.size && !profile->has_subsecond_clock) {
        uint8_t *id = arena_alloc(arena, CLIENT_ID_BYTES);
        if (!id)
            return arena_error(arena, err);
        random_fill(id, CLIENT_ID_BYTES);
        profile->client_id = (struct bytes){id, CLIENT_ID_BYTES};
    }
    return true;
}

/* A copy of a file's text that a terminal will not obey. */
static const char *printable(struct uploader *u, struct bytes text)
{
    struct buffer copy = {u->invocation->arena};
    terminal_put_text(&copy, text);
    buffer_byte(&copy, '\0');
    return copy.failed ? "" : (const char *)copy.data;
}

static bool has_values(const struct profile *profile, size_t type)
{
    for (size_t i = 0; i < profile->samples.count; i++)
        if (profile_values(profile, i)[type])
            return true;
    return false;
}

/* Lists each type once. CPU time is the one to suggest, or else the last, as pprof has it. */
static bool report_types(struct uploader *u, struct batch *batch, struct err *err)
{
    const char *cpu = "process_cpu:cpu:";
    struct intern seen = {batch->arena};
    VEC_EACH(each, &batch->profiles) {
        const struct profile *profile = *each;
        u->range.from_ns = MIN(u->range.from_ns, profile->time_ns);
        u->range.to_ns = MAX(u->range.to_ns, profile->time_ns + profile->duration_ns);
        for (size_t i = 0; i < profile->type_count; i++) {
            struct bytes id;
            uint32_t number;
            size_t known = seen.keys.count;
            if (!has_values(profile, i))
                continue;
            if (!profile_type_id(batch->arena, &profile->types[i], &id) ||
                !intern_borrow(&seen, id, &number))
                return arena_error(batch->arena, err);
            if (number < known)
                continue;
            const char *shown = printable(u, id);
            printf("  %s\n", shown);
            if (!u->type || strncmp(u->type, cpu, strlen(cpu)) != 0) {
                u->type = shown;
                u->service = printable(u, labels_get(profile->labels, LABEL_SERVICE));
            }
        }
    }
    return true;
}

static bool upload_file(struct uploader *u, const char *path, struct err *err)
{
    SCOPED_ARENA struct arena arena = arena_child(u->invocation->arena);
    struct bytes content;
    struct batch batch;
    struct format_report report;
    if (!batch_init(&batch, &arena))
        return arena_error(&arena, err);
    if (!input_read(&arena, path, &content, err))
        return false;
    /* It is what a failed download or a failed command before a pipe leaves. */
    if (!content.size)
        return err_set(err, ERR_INVALID, "the file is empty");
    if (!format_read(&batch, u->format, content, &u->options, &report, err))
        return false;
    if (u->config->kind && !format_takes_kind(report.format))
        return err_set(err, ERR_INVALID, "a %s file says what it measures; leave out --kind",
                       format_name(report.format));
    if (report.note[0])
        flags_print_error(PROGRAM,
                          arena_printf(&arena, "%s: %s", path, report.note) ?: report.note);
    if (!batch.profiles.count)
        return true;

    if (!set_times(u, &batch, err))
        return false;
    VEC_EACH(profile, &batch.profiles)
        if (!describe_profile(u, &arena, *profile, err))
            return false;
    if (!upload_send(u->invocation->client, &batch, u->config->request_bytes, err)) {
        if (!u->config->time && strstr(err->message, "the profile's time"))
            err_format(err, err->code, "%s, or upload with --time now", err->message);
        return false;
    }
    char time[CLOCK_TEXT_BYTES];
    printf("Stored %s (%s) at %s as\n", printable(u, bytes_of(path)), format_name(report.format),
           clock_format(batch.profiles.items[0]->time_ns, time));
    return report_types(u, &batch, err);
}

static bool run(struct invocation *invocation, struct err *err)
{
    struct uploader u = {invocation, invocation->config, .range = {INT64_MAX, 0}};
    if (!read_options(&u, err))
        return false;
    for (size_t i = 0; i < invocation->arguments.count; i++)
        if (!upload_file(&u, invocation->arguments.items[i], err))
            return err_wrap(err, "%s", invocation->arguments.items[i]);
    if (u.type)
        printf("\nTo see it:\n  flarestack top%s --service %s --type %s --from %" PRId64
               " --to %" PRId64 "\n",
               command_client_arguments(invocation), command_shell_quote(invocation, u.service),
               command_shell_quote(invocation, u.type), u.range.from_ns / NS_PER_SECOND,
               u.range.to_ns / NS_PER_SECOND + 1);
    return true;
}

const struct command upload_command = {
    .name = "upload",
    .arguments = "FILE...",
    .min_arguments = 1,
    .summary =
        "Store profile files: pprof, JFR, OTLP, folded, speedscope, perf script, cpuprofile.",
    .examples = "flarestack upload cpu.pb.gz --service shop\n"
                "flarestack upload recording.jfr --service shop --label env=prod --time now\n"
                "perf script | flarestack upload - --service shop",
    .flags = flags,
    .flag_count = COUNT_OF(flags),
    .config_size = sizeof(struct upload_config),
    .uses_client = true,
    .run = run,
};
