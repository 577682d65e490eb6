#include "services/distributor/ingest.h"

#include <jansson.h>

#include "common/base/clock.h"
#include "common/formats/format.h"
#include "common/net/multipart.h"
#include "services/distributor/ingest_params.h"

#define MAX_CONFIG_BYTES (64 * KIB)
/* Some profilers write the time since boot into a pprof file. */
#define END_OF_1970_NS (365 * NS_PER_DAY)

struct ingest {
    struct upload *upload;
    struct ingest_name name;
    struct bytes spy;
    int64_t from_ns; /* These two are 0 if not given. */
    int64_t until_ns;
    enum format format;
    struct format_options options;

    struct bytes file;
    struct bytes type_config;
};

static bool bad_parameter(struct upload *upload, const char *name, struct err *err)
{
    if (err->code != ERR_INVALID)
        return false;
    upload->reason = REASON_BAD_PARAMETER;
    return err_wrap(err, "parameter %s", name);
}

/* Pyroscope takes any other word for folded stacks, which detection finds too. */
static enum format choose_format(struct bytes word, struct bytes content_type)
{
    enum format format;
    if (bytes_has_prefix(content_type, BYTES("binary/octet-stream+trie")))
        return FORMAT_TRIE;
    if (bytes_has_prefix(content_type, BYTES("binary/octet-stream+tree")))
        return FORMAT_TREE;
    return format_from_name(word, &format) ? format : FORMAT_DETECT;
}

static enum pprof_naming naming_of(struct bytes spy)
{
    if (bytes_equal(spy, BYTES("pyspy")))
        return PPROF_NAME_WITH_RELATIVE_FILE;
    if (bytes_equal(spy, BYTES("rbspy")) || bytes_equal(spy, BYTES("scripting")))
        return PPROF_NAME_WITH_FILE;
    return PPROF_NAME_PLAIN;
}

static bool read_parameters(struct ingest *self, const struct ingest_input *input, struct err *err)
{
    struct upload *upload = self->upload;
    if (!ingest_parse_name(upload->batch.arena, input->name, &self->name, err))
        return bad_parameter(upload, "name", err);
    upload->service = self->name.application;
    if (!ingest_parse_time(input->from, upload->now_ns, &self->from_ns, err))
        return bad_parameter(upload, "from", err);
    if (!ingest_parse_time(input->until, upload->now_ns, &self->until_ns, err))
        return bad_parameter(upload, "until", err);

    int64_t rate = 0;
    self->options.limits = &upload->limits->decode;
    self->options.rate_stated =
        bytes_to_i64(input->sample_rate, &rate) && rate >= 0 && rate <= NS_PER_SECOND;
    self->options.rate_hz = self->options.rate_stated ? (uint32_t)rate : 0;
    self->spy = input->spy_name.size ? input->spy_name : BYTES("unknown");
    self->options.pprof_naming = naming_of(self->spy);
    self->options.repair_go_stacks = upload->limits->builtin_frame_rewriting;
    self->format = choose_format(input->format, input->content_type);
    return true;
}

static struct bytes part_body(const struct multipart *form, const char *name)
{
    const struct multipart_part *part = multipart_find(form, name);
    return part ? part->body : (struct bytes){0};
}

static bool read_form(struct ingest *self, struct bytes content_type, struct bytes body,
                      struct err *err)
{
    struct multipart form;
    if (!multipart_parse(content_type, body, &form, err))
        return false;
    if (part_body(&form, "prev_profile").size)
        return err_set(err, ERR_INVALID,
                       "the part prev_profile is not supported: send differences, as current SDKs "
                       "do, or let flarestack-scraper take them");
    const struct multipart_part *jfr = multipart_find(&form, "jfr");
    const struct multipart_part *file = jfr ? jfr : multipart_find(&form, "profile");
    if (!file)
        return err_set(err, ERR_INVALID, "the form has no part named profile or jfr");
    if (self->format == FORMAT_DETECT)
        self->format = jfr ? FORMAT_JFR : FORMAT_PPROF;
    self->file = file->body;
    self->type_config = part_body(&form, "sample_type_config");
    self->options.jfr_labels = part_body(&form, "labels");
    return true;
}

/* Old .NET profilers write inuse-space. */
static bool replace_hyphens(struct arena *arena, struct profile_type *type)
{
    if (bytes_find(type->sample_type, BYTES("-")) == SIZE_MAX)
        return true;
    char *name = arena_string(arena, type->sample_type);
    if (!name)
        return false;
    for (char *hyphen = name; (hyphen = strchr(hyphen, '-'));)
        *hyphen = '_';
    type->sample_type = bytes_of(name);
    type->kind = profile_type_usual_kind(type->sample_type);
    return true;
}

/* `config` may be NULL. */
static bool name_types(const struct ingest *self, const json_t *config, struct profile *profile)
{
    struct arena *arena = self->upload->batch.arena;
    bool is_dotnet =
        bytes_equal(self->spy, BYTES("dotnetspy")) || json_object_get(config, "inuse-space");
    struct bytes *display_names = ARENA_ARRAY(arena, struct bytes, profile->type_count);
    if (!display_names)
        return false;
    for (size_t i = 0; i < profile->type_count; i++) {
        struct profile_type *type = &profile->types[i];
        const json_t *entry =
            json_object_getn(config, (const char *)type->sample_type.data, type->sample_type.size);
        struct bytes shown = bytes_of(json_string_value(json_object_get(entry, "display-name")));
        if (!arena_copy(arena, shown, &display_names[i]) ||
            (is_dotnet && !replace_hyphens(arena, type)))
            return false;
        if (json_is_true(json_object_get(entry, "cumulative")) && type->kind == TYPE_DELTA)
            type->kind = TYPE_CUMULATIVE;
    }
    struct bytes name =
        pprof_type_name(profile->types, profile->type_count, config ? display_names : NULL);
    for (size_t i = 0; i < profile->type_count; i++)
        profile->types[i].name = name;
    return true;
}

static bool apply_type_config(const struct ingest *self, struct profile *profile, struct err *err)
{
    struct bytes text = bytes_trim(self->type_config);
    json_t *config = NULL;
    if (text.size && !bytes_equal(text, BYTES("null"))) {
        if (text.size <= MAX_CONFIG_BYTES)
            config = json_loadb((const char *)text.data, text.size, 0, NULL);
        if (!json_is_object(config)) {
            json_decref(config);
            return err_set(err, ERR_INVALID,
                           "the part sample_type_config is not a JSON object of at most %zu KiB",
                           MAX_CONFIG_BYTES / KIB);
        }
    }
    bool ok = name_types(self, config, profile);
    json_decref(config);
    return ok || arena_error(self->upload->batch.arena, err);
}

static bool read_pprof(struct ingest *self, struct err *err)
{
    struct profile *profile;
    return upload_read_pprof(self->upload, self->file, self->options.pprof_naming, &profile, err) &&
           apply_type_config(self, profile, err);
}

static bool read_other(struct ingest *self, struct err *err)
{
    struct upload *upload = self->upload;
    struct bytes application = self->name.application;
    struct format_report report;
    self->options.kind = format_split_kind(&application);
    if (!format_read(&upload->batch, self->format, self->file, &self->options, &report, err))
        return false;
    self->format = report.format;
    if (format_takes_kind(report.format))
        upload->service = self->name.application = application;
    VEC_EACH(profile, &upload->batch.profiles)
        if (report.format == FORMAT_PPROF && !apply_type_config(self, *profile, err))
            return false;
    if (report.note[0])
        upload_note(upload, REASON_INPUT_SKIPPED, "%s", report.note);
    return upload_count_bytes(upload, report.inflated_bytes, err);
}

/* A service_name tag wins over the application. */
static bool build_labels(const struct ingest *self, struct labels *out)
{
    struct bytes tag = labels_get(self->name.labels, LABEL_SERVICE);
    bool displaced = tag.size && self->format != FORMAT_PPROF;
    const struct label implied[] = {
        {BYTES("app_name"), displaced ? self->name.application : BYTES("")},
        {BYTES("pyroscope_spy"), self->spy},
        {LABEL_SERVICE, self->name.application},
    };
    return labels_union(self->upload->batch.arena, self->name.labels,
                        (struct labels){implied, COUNT_OF(implied)}, out);
}

static bool describe_profiles(const struct ingest *self)
{
    struct batch *batch = &self->upload->batch;
    struct labels labels;
    if (!build_labels(self, &labels))
        return false;
    for (size_t i = 0; i < batch->profiles.count; i++) {
        struct profile *profile = batch->profiles.items[i];
        bool is_dated = profile->time_ns >= END_OF_1970_NS;
        if (!is_dated || (self->from_ns && self->format != FORMAT_PPROF))
            profile->time_ns = self->from_ns;
        /* Time since boot tells no two hosts apart, and without `from` no retry from another. */
        profile->has_subsecond_clock &= is_dated;
        if (!profile->duration_ns && self->from_ns && self->until_ns > self->from_ns)
            profile->duration_ns = self->until_ns - self->from_ns;
        if (!labels_union(batch->arena, labels, profile->labels, &profile->labels))
            return false;
    }
    return true;
}

bool ingest_read(const struct ingest_input *input, struct upload *upload, struct err *err)
{
    struct ingest self = {.upload = upload, .file = input->body};
    bool is_form = multipart_is_form(input->content_type);
    if (!read_parameters(&self, input, err) ||
        (is_form && !read_form(&self, input->content_type, input->body, err)))
        return false;
    /* That is how SDKs and scripts say that an idle process had no samples. */
    if (!self.file.size && (is_form || (self.format != FORMAT_PPROF && self.format != FORMAT_JFR)))
        return true;
    return (self.format == FORMAT_PPROF ? read_pprof(&self, err) : read_other(&self, err)) &&
           (describe_profiles(&self) || arena_error(upload->batch.arena, err));
}

static bool read_request(const struct request *request, struct upload *upload, struct err *err)
{
    struct ingest_input input = {
        .name = request_param(request, "name"),
        .from = request_param(request, "from"),
        .until = request_param(request, "until"),
        .format = request_param(request, "format"),
        .sample_rate = request_param(request, "sampleRate"),
        .spy_name = request_param(request, "spyName"),
        .content_type = request_header(request, "content-type"),
        .body = request->body,
    };
    return ingest_read(&input, upload, err);
}

static void acknowledge(struct request *request, struct receipt receipt)
{
    request_reply_http(request, 200, NULL, BYTES(""));
}

const struct protocol_binding ingest_binding = {read_request, acknowledge, 422};
