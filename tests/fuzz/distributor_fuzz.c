/* A request goes from its bytes to its datasets, under limits and rules that all take effect.
 *
 * The first line picks the route: "push", "json", "parca", or for /ingest its parameters and the
 * content type, as name|from|until|format|sampleRate|spyName|Content-Type. The body follows. */
#include <assert.h>

#include "common/base/clock.h"
#include "common/block/encode.h"
#include "services/distributor/ingest.h"
#include "services/distributor/pipeline.h"
#include "services/distributor/push.h"

static const char settings[] =
    "max_profile_size_bytes: 1000000\n"
    "max_label_values_per_hour: 2\n"
    "keep_stripped_profiles: true\n"
    "distributor_usage_groups: {'g${labels.a}': '{b!=\"1\"}'}\n"
    "distributor_sampling: {usage_groups: {g1: {probability: 0.5}}}\n"
    "sample_type_relabeling_rules: [{action: drop, source_labels: [__type__], regex: x.*}]\n"
    "ingestion_relabeling_rules:\n"
    "- {source_labels: [c], regex: (.+), target_label: service_name}\n"
    "- {action: labelmap, regex: m(.*)}\n"
    "- {action: drop, source_labels: [d], regex: '1'}\n";

static struct tenant_limits limits_for(size_t size)
{
    static struct arena arena;
    static struct tenant_limits loaded;
    if (!arena.limit_bytes) {
        struct yaml map;
        struct err err;
        arena = arena_with_limit(MIB);
        loaded = tenant_limits_default();
        bool ok = yaml_tree_parse(&arena, bytes_of(settings), &map, &err) &&
                  tenant_limits_load(&arena, &map, &loaded, &err);
        assert(ok);
    }
    struct tenant_limits limits = loaded;
    limits.keep_label_names = size % 3;
    if (size % 2)
        limits.relabeling.count = 0;
    return limits;
}

static bool read_input(struct bytes body, struct upload *upload, struct err *err)
{
    struct bytes line = bytes_split(&body, '\n');
    bool is_json = bytes_equal(line, BYTES("json"));
    struct request request = {.body = body, .codec = is_json ? CODEC_JSON : CODEC_PROTO};
    if (is_json || bytes_equal(line, BYTES("push")))
        return push_binding.read(&request, upload, err);
    if (bytes_equal(line, BYTES("parca")))
        return write_raw_binding.read(&request, upload, err);
    struct ingest_input input = {.body = body};
    struct bytes *fields[] = {&input.name,        &input.from,        &input.until,
                              &input.format,      &input.sample_rate, &input.spy_name,
                              &input.content_type};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        *fields[i] = bytes_split(&line, '|');
    return ingest_read(&input, upload, err);
}

static void check_stored(const struct profile *profile)
{
    assert(profile->time_ns > 0 && labels_get(profile->labels, LABEL_SERVICE).size);
    assert(!labels_get(profile->labels, LABEL_TYPE_NAME).size);
    assert(profile->values.count == profile->samples.count * profile->type_count);
    for (size_t i = 0; i < profile->labels.count; i++) {
        const struct label *label = &profile->labels.items[i];
        assert(bytes_is_utf8(label->name) && bytes_is_utf8(label->value));
        assert(i == 0 || bytes_compare(label[-1].name, label->name) < 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct ledger *ledger;
    if (!ledger)
        ledger = ledger_new(1);
    SCOPED_ARENA struct arena arena = arena_with_limit(64 * MIB);
    struct tenant_limits limits = limits_for(size);
    struct upload upload;
    struct pipeline pipeline = {&upload, "tenant", {0}, ledger, cardinality_new(64 * KIB)};
    struct encoded_datasets datasets = {0};
    int64_t wait_ns;
    struct err err;
    if (upload_init(&upload, &arena, &limits, 1800000000 * NS_PER_SECOND, &err) &&
        pipeline_admit(&pipeline, 0, &wait_ns, &err) &&
        read_input((struct bytes){data, size}, &upload, &err) && pipeline_run(&pipeline, &err) &&
        encode_batch(&arena, &upload.batch, "tenant", &datasets, &err)) {
        VEC_EACH(profile, &upload.batch.profiles)
            check_stored(*profile);
    } else {
        assert(err.code == ERR_INVALID || err.code == ERR_LIMIT || err.code == ERR_UNIMPLEMENTED);
    }
    cardinality_free(pipeline.cardinality);
    return 0;
}
