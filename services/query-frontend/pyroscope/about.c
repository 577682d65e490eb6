#include "services/query-frontend/pyroscope/about.h"

#include "common/base/version.h"
#include "common/net/text.h"

enum {
    RESPONSE_FLAGS = 1
};
enum {
    FLAG_NAME = 1,
    FLAG_ENABLED,
    FLAG_DESCRIPTION
};

static const struct {
    const char *name;
    bool enabled;
    const char *description;
} features[] = {
    {"pyroscopeRuler", true, "Metrics from recording rules."},
    {"pyroscopeRulerFunctions", true, "Recording rules that name a function."},
    {"utf8LabelNames", true, "Label names of any characters, quoted in selectors."},
    {"v2StorageLayer", true, "The calls that Pyroscope offers with its second storage engine."},
};

bool about_features(struct call *call, const Capabilities__V1__GetFeatureFlagsRequest *request,
                    struct buffer *out, struct err *err)
{
    (void)call, (void)request, (void)err;
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        size_t mark = wire_begin(out, RESPONSE_FLAGS);
        wire_put_bytes(out, FLAG_NAME, bytes_of(features[i].name));
        wire_put_varint(out, FLAG_ENABLED, features[i].enabled);
        wire_put_bytes(out, FLAG_DESCRIPTION, bytes_of(features[i].description));
        wire_end(out, mark);
    }
    return true;
}

bool about_build(struct call *call, struct buffer *out, struct err *err)
{
    (void)call, (void)err;
    buffer_text(out, "{\"status\":\"success\",\"data\":{\"version\":");
    json_put_string(out, bytes_of(version_number()));
    buffer_text(out, ",\"revision\":");
    json_put_string(out, bytes_of(version_commit()));
    buffer_text(out, ",\"branch\":\"\",\"buildUser\":\"\",\"buildDate\":\"\",\"goVersion\":\"\"}}");
    return true;
}
