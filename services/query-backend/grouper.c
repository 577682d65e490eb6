#include "services/query-backend/grouper.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/base/hash.h"

#define SOURCE_SHOWN_BYTES 64
#define PROCESS_TEXT_BYTES (SOURCE_SHOWN_BYTES + 18)

/* The last answer for one series or label set. */
struct grouped {
    uint32_t series; /* Plus one. */
    uint32_t source;
    uint32_t thread_id;
    uint32_t group;
};

struct bytes visible_label(struct bytes type_id, struct labels series, struct labels sample,
                           struct bytes name)
{
    struct bytes value = profile_type_label(type_id, series, name);
    return value.size ? value : labels_get(sample, name);
}

bool grouper_init(struct grouper *grouper, struct arena *arena, struct query *query,
                  struct label_sets *groups)
{
    *grouper = (struct grouper){query, groups};
    for (size_t i = 0; i < query->group_by_count; i++) {
        grouper->by_thread |= bytes_equal(query->group_by[i], LABEL_THREAD_ID);
        grouper->by_process |= bytes_equal(query->group_by[i], LABEL_PROCESS);
    }
    return (grouper->labels = ARENA_ARRAY(arena, struct label, query->group_by_count));
}

unsigned grouper_needs(const struct grouper *grouper)
{
    return grouper->by_thread ? SCAN_EXTRAS : 0;
}

bool grouper_takes_sum(const struct grouper *grouper, const struct dataset *dataset,
                       const struct sum *sum)
{
    const struct query *q = grouper->query;
    if (grouper->by_process)
        return false;
    for (const struct bytes *name = q->group_by; name < q->group_by + q->group_by_count; name++) {
        struct bytes first = {0};
        for (uint32_t i = 0; i < sum->series.count; i++) {
            struct labels labels = dataset->series.items[sum->series.items[i]].labels;
            struct bytes value = profile_type_label(q->type_id, labels, *name);
            if (i == 0)
                first = value;
            else if (!bytes_equal(value, first))
                return false;
        }
    }
    return true;
}

static bool samples_have_a_name(const struct query *q, const struct dataset *dataset)
{
    for (size_t i = 0; i < q->group_by_count; i++)
        VEC_EACH(labels, &dataset->label_sets)
            if (labels_get(*labels, q->group_by[i]).size)
                return true;
    return false;
}

bool grouper_begin(struct grouper *grouper, const struct dataset *dataset, struct arena *scratch,
                   struct err *err)
{
    struct query *q = grouper->query;
    if (!q->groups_by_samples && samples_have_a_name(q, dataset)) {
        q->groups_by_samples = true;
        return err_set(err, ERR_INTERNAL, "the scan needs sample labels");
    }
    grouper->dataset = dataset;
    grouper->of_series = ARENA_ARRAY(scratch, struct grouped, dataset->series.count);
    grouper->latest =
        ARENA_ARRAY(scratch, struct grouped, q->groups_by_samples ? dataset->label_sets.count : 1);
    return (grouper->of_series && grouper->latest) || arena_error(scratch, err);
}

/* "<hash>:<source>", so that processes differ however alike their sources or their labels are. */
static struct bytes process_name(struct labels series, struct bytes source,
                                 char out[PROCESS_TEXT_BYTES])
{
    struct bytes shown = bytes_slice(source, 0, SOURCE_SHOWN_BYTES);
    shown.size = bytes_utf8_prefix(shown);
    snprintf(out, PROCESS_TEXT_BYTES, "%016" PRIx64 ":%.*s",
             hash_bytes(source, labels_hash(series, 0)), BYTES_ARG(shown));
    return bytes_of(out);
}

static bool find_group(struct grouper *grouper, uint32_t set, struct grouped *of)
{
    const struct query *q = grouper->query;
    const struct dataset *dataset = grouper->dataset;
    struct labels series = dataset->series.items[of->series - 1].labels;
    char digits[16] = "", process[PROCESS_TEXT_BYTES];
    if (of->thread_id)
        snprintf(digits, sizeof digits, "%" PRIu32, of->thread_id);
    for (size_t i = 0; i < q->group_by_count; i++) {
        struct bytes name = q->group_by[i];
        struct bytes value =
            visible_label(q->type_id, series, dataset->label_sets.items[set], name);
        if (!value.size && bytes_equal(name, LABEL_THREAD_ID))
            value = bytes_of(digits);
        if (bytes_equal(name, LABEL_PROCESS))
            value = process_name(series, dataset->sources.items[of->source], process);
        grouper->labels[i] = (struct label){name, value};
    }
    return label_sets_add(grouper->groups, labels_normalize(grouper->labels, q->group_by_count),
                          &of->group);
}

static inline bool recall_group(struct grouper *grouper, const struct scan_piece *piece,
                                uint32_t set, uint32_t thread_id, struct grouped *known,
                                uint32_t *group)
{
    struct grouped wanted = {piece->series + 1, grouper->by_process ? piece->row->source : 0,
                             thread_id};
    if (known->series != wanted.series || known->source != wanted.source ||
        known->thread_id != wanted.thread_id) {
        if (!find_group(grouper, set, &wanted))
            return false;
        *known = wanted;
    }
    *group = known->group;
    return true;
}

bool grouper_of_piece(struct grouper *grouper, const struct scan_piece *piece, uint32_t *group)
{
    return recall_group(grouper, piece, 0, 0, &grouper->of_series[piece->series], group);
}

bool grouper_of_sample(struct grouper *grouper, const struct scan_piece *piece, size_t sample,
                       uint32_t *group)
{
    uint32_t set =
        grouper->query->groups_by_samples && piece->label_sets ? piece->label_sets[sample] : 0;
    uint32_t thread_id = grouper->by_thread && piece->extras ? piece->extras[sample].thread_id : 0;
    return recall_group(grouper, piece, set, thread_id, &grouper->latest[set], group);
}
