#include "services/query-frontend/regress/wording.h"

#include <inttypes.h>

#include "common/base/hash.h"
#include "common/profile/amount.h"
#include "services/query-frontend/v1/summary.h"

Api__ProfileType *wording_type(struct arena *arena, const struct source *source)
{
    const Api__ProfileType *borrowed = summary_type(source);
    Api__ProfileType *type = ARENA_NEW(arena, Api__ProfileType);
    if (!borrowed || !type)
        return NULL;
    *type = *borrowed;
    type->id = arena_string(arena, bytes_of(type->id));
    type->name = arena_string(arena, bytes_of(type->name));
    type->unit = arena_string(arena, bytes_of(type->unit));
    return type->id && type->name && type->unit ? type : NULL;
}

char *wording_id(struct arena *arena, const char *tenant, const Api__Finding *finding)
{
    const char *parts[] = {tenant, finding->service, finding->type->id, finding->function,
                           finding->version};
    uint64_t hash = *finding->version ? 0 : (uint64_t)(finding->time_ns / NS_PER_HOUR);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        hash = hash_bytes(bytes_of(parts[i]), hash);
    return arena_printf(arena, "%016" PRIx64, hash);
}

char *wording_message(struct arena *arena, const Api__Finding *f)
{
    char rate[AMOUNT_TEXT_BYTES], time[CLOCK_TEXT_BYTES];
    bool is_cpu = amount_is_cpu(f->type->id);
    struct buffer text = {.arena = arena};
    buffer_printf(&text, "%s adds %.2f%% to %s", f->n_path ? f->function : "Everything alike",
                  100 * f->increase, *f->service ? f->service : "the profile");
    buffer_printf(&text, "'s %s (%.2f%% to %.2f%%", is_cpu ? "CPU" : f->type->name,
                  100 * f->increase_low, 100 * f->increase_high);
    if (f->rate > 0)
        buffer_printf(&text, "; %s", amount_format_rate(f->rate, f->type->unit, is_cpu, rate));
    if (f->per_request > 0)
        buffer_printf(&text, "; %s a request", AMOUNT_TEXT(f->per_request, f->type->unit));
    buffer_byte(&text, ')');
    if (*f->version)
        buffer_printf(&text, " in version %s, against %s", f->version,
                      *f->base_version ? f->base_version : "the base");
    else if (*f->service)
        buffer_printf(&text, " since %.19sZ", clock_format(f->time_ns, time));
    buffer_byte(&text, '.');
    buffer_byte(&text, '\0');
    return text.failed ? NULL : (char *)text.data;
}

static bool is_on_path(const char *function, const Api__Finding *finding)
{
    for (size_t i = 0; i < finding->n_path; i++)
        if (strcmp(finding->path[i], function) == 0)
            return true;
    return strcmp(finding->function, function) == 0;
}

bool findings_share_path(const Api__Finding *a, const Api__Finding *b)
{
    return a->type && b->type && strcmp(a->type->id, b->type->id) == 0 &&
           (is_on_path(a->function, b) || is_on_path(b->function, a));
}
