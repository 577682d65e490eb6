#include "services/query-frontend/v1/type_names.h"

#define ID_COLONS 4

/* How well a name fits is a class, with smaller bonuses that break ties within it. */
enum {
    FIT_HAS_PERIOD = 1,
    FIT_NOT_A_COUNT = 2,
    FIT_OWN_PROFILE = 4,
    FIT_CLASS = 8,
    FIT_PROFILE = 1 * FIT_CLASS,
    FIT_ALTERNATIVE = 2 * FIT_CLASS,
    FIT_SAMPLE_TYPE = 3 * FIT_CLASS,
    FIT_BEGINNING = 4 * FIT_CLASS,
};

/* A word, the sample type that it means, and what other runtimes call the same thing. */
static const struct {
    const char *word;
    const char *sample_types[3];
} synonyms[] = {
    {"heap", {"inuse_space", "space", "live"}},
    {"memory", {"inuse_space", "space", "live"}},
    {"alloc", {"alloc_space", "alloc_size", "alloc_in_new_tlab_bytes"}},
    {"goroutines", {"goroutine"}},
    {"goroutine", {"goroutines"}},
};

bool type_name_is_id(struct bytes name)
{
    size_t colons = 0;
    for (size_t i = 0; i < name.size; i++)
        colons += name.data[i] == ':';
    return colons >= ID_COLONS;
}

static int fit_class(struct bytes name, struct bytes id, const struct profile_type *type, bool own)
{
    if (bytes_find(name, BYTES(":")) != SIZE_MAX)
        return bytes_has_prefix(id, name) && (id.size == name.size || id.data[name.size] == ':')
                   ? FIT_BEGINNING
                   : 0;
    if (bytes_equal(name, type->sample_type))
        return FIT_SAMPLE_TYPE;
    for (size_t i = 0; i < COUNT_OF(synonyms); i++) {
        if (!bytes_equal(name, bytes_of(synonyms[i].word)))
            continue;
        for (size_t k = 0; k < COUNT_OF(synonyms[i].sample_types); k++)
            if (bytes_equal(type->sample_type, bytes_of(synonyms[i].sample_types[k])))
                return k ? FIT_ALTERNATIVE : FIT_SAMPLE_TYPE;
        return 0; /* Allocations are no answer to a question about live memory. */
    }
    return own ? FIT_PROFILE : 0;
}

static int fit(struct bytes name, struct bytes id)
{
    struct profile_type type;
    struct err ignored;
    if (!profile_type_parse(id, &type, &ignored))
        return 0;
    bool own = bytes_equal(name, type.name) ||
               (bytes_equal(name, BYTES("cpu")) && bytes_equal(type.name, BYTES("process_cpu")));
    int class = fit_class(name, id, &type, own);
    if (!class)
        return 0;
    return class + (own ? FIT_OWN_PROFILE : 0) + (type.period_type.size ? FIT_HAS_PERIOD : 0) +
           (bytes_equal(type.sample_unit, BYTES("count")) ? 0 : FIT_NOT_A_COUNT);
}

static struct bytes best_fit(struct bytes name, struct text_list ids)
{
    struct bytes best = {0};
    int highest = 0;
    for (size_t i = 0; i < ids.count; i++) {
        int score = fit(name, ids.items[i]);
        if (score > highest) {
            highest = score;
            best = ids.items[i];
        }
    }
    return best;
}

struct bytes type_name_choose(struct bytes name, struct text_list ids)
{
    if (name.size)
        return best_fit(name, ids);
    static const char *const usual[] = {"cpu", "wall", "heap", "alloc"};
    for (size_t i = 0; i < COUNT_OF(usual); i++) {
        struct bytes id = best_fit(bytes_of(usual[i]), ids);
        if (id.size)
            return id;
    }
    if (!ids.count)
        return name;
    struct bytes first = ids.items[0];
    struct bytes id = best_fit(bytes_split(&first, ':'), ids);
    return id.size ? id : ids.items[0];
}

struct bytes type_name_rival(struct bytes name, struct text_list ids, struct bytes chosen)
{
    name = name.size ? name : BYTES("cpu");
    int class = fit(name, chosen) / FIT_CLASS;
    /* The other types of the same profile are expected, and no surprise to point out. */
    for (size_t i = 0; i<ids.count &&class> FIT_PROFILE / FIT_CLASS; i++)
        if (!bytes_equal(ids.items[i], chosen) && fit(name, ids.items[i]) / FIT_CLASS == class)
            return ids.items[i];
    return (struct bytes){0};
}

struct bytes type_name_shortest(struct bytes id, struct text_list ids)
{
    struct profile_type type;
    struct err ignored;
    if (!profile_type_parse(id, &type, &ignored))
        return id;
    /* "mutex" says more than "delay", but "memory" says less than "inuse_space". */
    bool telling =
        !bytes_equal(type.name, BYTES("process_cpu")) && !bytes_equal(type.name, BYTES("memory"));
    const struct bytes names[] = {
        telling ? type.name : type.sample_type,
        type.sample_type,
        bytes_slice(id, 0, type.name.size + 1 + type.sample_type.size),
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i].size && bytes_equal(best_fit(names[i], ids), id) &&
            (i != 1 || !type_name_rival(names[i], ids, id).size || names[0].data == names[1].data))
            return names[i];
    return id;
}
