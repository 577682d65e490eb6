#include "services/query-frontend/pyroscope/settings.h"

#include <inttypes.h>

#include "services/query-frontend/pyroscope/records.h"

#define KIND "settings"
/* Together they bound the answer of Get. */
#define MAX_SETTINGS 64
#define MAX_VALUE_BYTES (64 * KIB)
#define SET_ATTEMPTS 5

enum {
    RESPONSE_SETTING = 1
};
enum {
    SETTING_NAME = 1,
    SETTING_VALUE,
    SETTING_MODIFIED
};

static void put_setting(struct buffer *out, const struct record *setting)
{
    size_t mark = wire_begin(out, RESPONSE_SETTING);
    wire_put_bytes(out, SETTING_NAME, bytes_of(setting->name));
    wire_put_bytes(out, SETTING_VALUE, setting->value);
    wire_put_varint(out, SETTING_MODIFIED, setting->stamp);
    wire_end(out, mark);
}

bool settings_get(struct call *call, const Settings__V1__GetSettingsRequest *request,
                  struct buffer *out, struct err *err)
{
    (void)request;
    struct records records = records_of(call, KIND);
    struct record *settings;
    size_t count;
    if (!records_list(&records, &settings, &count, err))
        return false;
    for (struct record *setting = settings; setting < settings + count; setting++) {
        if (!setting->value_left_out || records_get(&records, setting->name, setting, err))
            put_setting(out, setting);
        else if (err->code != ERR_NOT_FOUND)
            return false;
    }
    return true;
}

static bool check_name(const char *name, struct err *err)
{
    return (*name && strlen(name) <= RECORD_NAME_MAX_BYTES && bytes_is_utf8(bytes_of(name))) ||
           err_set(err, ERR_INVALID, "a setting needs a name of 1 to %d bytes of UTF-8",
                   RECORD_NAME_MAX_BYTES);
}

/* Finds what `setting` would replace, and checks that it may. */
static bool prepare(const struct records *records, struct record *setting, struct err *err)
{
    struct record stored;
    bool full;
    if (records_get(records, setting->name, &stored, err)) {
        setting->generation = stored.generation;
        return stored.stamp <= setting->stamp ||
               err_set(err, ERR_EXISTS, "the setting was modified later, at %" PRId64,
                       stored.stamp);
    }
    setting->generation = 0;
    return err->code == ERR_NOT_FOUND && records_full(records, MAX_SETTINGS, &full, err) &&
           (!full ||
            err_set(err, ERR_LIMIT, "a tenant has at most %d settings; delete one", MAX_SETTINGS));
}

bool settings_set(struct call *call, const Settings__V1__SetSettingsRequest *request,
                  struct buffer *out, struct err *err)
{
    const Settings__V1__Setting *given = request->setting;
    if (!given)
        return err_set(err, ERR_INVALID, "the request holds no setting");
    struct records records = records_of(call, KIND);
    struct record setting = {given->name, bytes_of(given->value),
                             given->modifiedat > 0 ? given->modifiedat : call->now_ns / NS_PER_MS};
    if (!check_name(setting.name, err))
        return false;
    if (setting.value.size > MAX_VALUE_BYTES || !bytes_is_utf8(setting.value))
        return err_set(err, ERR_INVALID, "a setting's value is at most %zu KiB of UTF-8",
                       MAX_VALUE_BYTES / KIB);
    for (int attempt = 1;; attempt++) {
        if (!prepare(&records, &setting, err))
            return false;
        if (records_put(&records, &setting, true, err))
            break;
        if (err->code != ERR_EXISTS || attempt == SET_ATTEMPTS)
            return false;
    }
    put_setting(out, &setting);
    return true;
}

bool settings_delete(struct call *call, const Settings__V1__DeleteSettingsRequest *request,
                     struct buffer *out, struct err *err)
{
    (void)out;
    struct records records = records_of(call, KIND);
    return check_name(request->name, err) && records_delete(&records, request->name, err);
}
