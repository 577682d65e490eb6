#include "services/query-frontend/v1/profile_file.h"

#include "common/formats/format.h"
#include "common/profile/rewrite.h"
#include "common/profile/tree_builder.h"
#include "services/query-frontend/v1/catalog.h"
#include "services/query-frontend/v1/file_scan.h"

struct profile_file {
    struct batch batch;
    struct format_report report;
    struct text_list types;
    enum type_kind *kinds;
};

/* As on the write path, so that a file compares with what is stored, and with another run. */
static const struct rewriter rewriter = {.builtin = true};

static bool list_types(struct profile_file *file)
{
    struct arena *arena = file->batch.arena;
    struct intern ids = {.arena = arena};
    VEC(enum type_kind) kinds = {0};
    uint32_t number;
    VEC_EACH(profile, &file->batch.profiles)
        for (size_t i = 0; i < (*profile)->type_count; i++) {
            struct bytes id;
            if (!profile_type_id(arena, &(*profile)->types[i], &id) ||
                !intern_borrow(&ids, id, &number) ||
                (number == kinds.count && !VEC_PUSH(arena, &kinds, (*profile)->types[i].kind)))
                return false;
        }
    struct bytes *sorted = ARENA_ARRAY(arena, struct bytes, kinds.count);
    file->kinds = ARENA_ARRAY(arena, enum type_kind, kinds.count);
    if (!sorted || !file->kinds)
        return false;
    for (uint32_t i = 0; i < kinds.count; i++)
        sorted[i] = intern_key(&ids, i);
    file->types = text_list_distinct(sorted, kinds.count);
    for (uint32_t i = 0; i < kinds.count; i++)
        file->kinds[text_list_find(file->types, intern_key(&ids, i))] = kinds.items[i];
    return true;
}

bool profile_file_read(struct arena *arena, struct bytes data, struct profile_file **out,
                       struct err *err)
{
    struct profile_file *file = *out = ARENA_NEW(arena, struct profile_file);
    if (!file || !batch_init(&file->batch, arena))
        return arena_error(arena, err);
    rewriter_attach(&rewriter, &file->batch.symbols);
    /* The write path's limits guard storage. Nothing is stored here, so memory is the limit. */
    struct decode_limits limits = decode_limits_default;
    limits.inflated_bytes = GIB;
    limits.samples = limits.sample_labels = SIZE_MAX;
    struct format_options options = {.limits = &limits, .repair_go_stacks = true};
    if (!format_read(&file->batch, FORMAT_DETECT, data, &options, &file->report, err))
        return err_wrap(err, "reading the file");
    file->report.note[bytes_utf8_prefix(bytes_of(file->report.note))] = '\0';
    return list_types(file) || arena_error(arena, err);
}

const char *profile_file_format(const struct profile_file *file)
{
    return format_name(file->report.format);
}

char *profile_file_note(struct profile_file *file)
{
    return file->report.note;
}

struct text_list profile_file_types(const struct profile_file *file)
{
    return file->types;
}

const enum type_kind *profile_file_kinds(const struct profile_file *file)
{
    return file->kinds;
}

enum type_kind profile_file_kind(const struct profile_file *file, struct bytes type_id)
{
    size_t place = text_list_find(file->types, type_id);
    return place < file->types.count ? file->kinds[place] : TYPE_DELTA;
}

struct time_range profile_file_range(const struct profile_file *file, struct bytes type_id)
{
    struct time_range range = {INT64_MAX, 0};
    VEC_EACH(profile, &file->batch.profiles)
        for (size_t i = 0; i < (*profile)->type_count; i++) {
            if (!file_type_is(&(*profile)->types[i], type_id))
                continue;
            int64_t from_ns = MAX((*profile)->time_ns, 0);
            int64_t length_ns = MIN(MAX((*profile)->duration_ns, 0), INT64_MAX - from_ns);
            range.from_ns = MIN(range.from_ns, from_ns);
            range.to_ns = MAX(range.to_ns, from_ns + length_ns);
        }
    range.from_ns = MIN(range.from_ns, range.to_ns);
    return range;
}

struct tree_scan {
    const struct symbols *symbols;
    const struct tree_options *options;
    struct tree_builder builder;
    struct buffer text;
    uint32_t *name_of_frame; /* 0 until it is known. */
};

static bool add_to_tree(void *context, const struct scanned_sample *sample)
{
    struct tree_scan *scan = context;
    struct tree_builder *builder = &scan->builder;
    uint32_t node = TRIE_ROOT, name = 0;
    struct bytes text;
    for (size_t i = 0; i < scan->options->root_labels.count; i++)
        if (!grouping_root_name(sample->labels, scan->options->root_labels.items[i], &scan->text,
                                &text) ||
            !intern_add(&builder->names, text, &name) ||
            !trie_child(&builder->paths, node, name, &node))
            return false;
    name = 0;
    for (size_t i = sample->frame_count; i-- > 0;) {
        uint32_t *known = &scan->name_of_frame[sample->frames[i]];
        if (!*known && (!grouping_name(scan->options->grouping,
                                       &scan->symbols->frames.items[sample->frames[i]],
                                       scan->symbols->strings.keys.items, &scan->text, &text) ||
                        !intern_add(&builder->names, text, known)))
            return false;
        if (*known == name && grouping_joins_runs(scan->options->grouping))
            continue;
        name = *known;
        if (!trie_child(&builder->paths, node, name, &node))
            return false;
    }
    return tree_builder_add(builder, node, sample->value);
}

bool profile_file_tree(const struct profile_file *file, const struct selection *selection,
                       const struct tree_options *options, struct tree *out, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(file->batch.arena);
    struct tree_scan scan = {
        &file->batch.symbols,
        options,
        .text = {.arena = &scratch},
        .name_of_frame = ARENA_ARRAY(&scratch, uint32_t, file->batch.symbols.frames.count),
    };
    if (!scan.name_of_frame || !tree_builder_init(&scan.builder, &scratch))
        return arena_error(&scratch, err);
    return file_scan(&scratch, &file->batch, selection, add_to_tree, &scan, err) &&
           tree_builder_finish(&scan.builder, 0, file->batch.arena, out, err);
}

static bool add_to_stacks(void *context, const struct scanned_sample *sample)
{
    struct stack_builder *builder = context;
    uint32_t stack = TRIE_ROOT;
    for (size_t i = sample->frame_count; i-- > 0;)
        if (!trie_child(&builder->symbols.stacks, stack, sample->frames[i], &stack))
            return false;
    return tally_reserve(&builder->selves, (size_t)stack + 1) &&
           tally_add(&builder->selves, stack, sample->value);
}

bool profile_file_stacks(const struct profile_file *file, const struct selection *selection,
                         struct stack_set *out, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(file->batch.arena);
    /* It only reads the file's strings and frames, and has stacks of its own. */
    struct stack_builder builder = {file->batch.symbols, {.arena = &scratch}};
    builder.symbols.arena = &scratch;
    if (!trie_init(&builder.symbols.stacks, &scratch))
        return arena_error(&scratch, err);
    return file_scan(&scratch, &file->batch, selection, add_to_stacks, &builder, err) &&
           stack_builder_finish(&builder, 0, file->batch.arena, out, err);
}

struct group_scan {
    struct text_list names;
    struct label *held; /* Room for a label of each name. */
    struct label_sets groups;
    struct tally sums;
};

static bool add_to_group(void *context, const struct scanned_sample *sample)
{
    struct group_scan *scan = context;
    for (size_t i = 0; i < scan->names.count; i++)
        scan->held[i] =
            (struct label){scan->names.items[i], labels_get(sample->labels, scan->names.items[i])};
    uint32_t id;
    return label_sets_add(&scan->groups, labels_normalize(scan->held, scan->names.count), &id) &&
           tally_reserve(&scan->sums, (size_t)id + 1) && tally_add(&scan->sums, id, sample->value);
}

bool profile_file_totals(const struct profile_file *file, const struct selection *selection,
                         struct text_list group_by, struct series_result *out, struct err *err)
{
    struct arena *arena = file->batch.arena;
    struct group_scan scan = {group_by, ARENA_ARRAY(arena, struct label, group_by.count),
                              .sums = {.arena = arena}};
    if (!scan.held || !label_sets_init(&scan.groups, arena))
        return arena_error(arena, err);
    if (!file_scan(arena, &file->batch, selection, add_to_group, &scan, err))
        return false;
    size_t count = MIN(scan.groups.sets.count, scan.sums.size);
    struct point *points = ARENA_ARRAY(arena, struct point, count);
    *out = (struct series_result){ARENA_ARRAY(arena, struct time_series, count)};
    if (!points || !out->series)
        return arena_error(arena, err);
    for (size_t i = 0; i < count; i++) {
        if (!tally_narrow(&(struct narrowing){0}, tally_get(&scan.sums, i), &points[i].value, err))
            return false;
        if (points[i].value)
            out->series[out->count++] =
                (struct time_series){scan.groups.sets.items[i], &points[i], 1, points[i].value};
    }
    return true;
}

struct label_scan {
    const struct bytes *name;
    struct intern found;
};

static bool add_to_listing(void *context, const struct scanned_sample *sample)
{
    struct label_scan *scan = context;
    uint32_t id;
    if (scan->name) {
        struct bytes value = labels_get(sample->labels, *scan->name);
        return !value.size || intern_add(&scan->found, value, &id);
    }
    for (size_t i = 0; i < sample->labels.count; i++)
        if (!intern_add(&scan->found, sample->labels.items[i].name, &id))
            return false;
    return true;
}

bool profile_file_labels(const struct profile_file *file, const struct selection *selection,
                         const struct bytes *name, struct text_list *out, struct err *err)
{
    struct arena *arena = file->batch.arena;
    struct label_scan scan = {name, {.arena = arena}};
    struct selection listed = {.type_id = selection->type_id, .selectors = selection->selectors};
    if (!file_scan(arena, &file->batch, &listed, add_to_listing, &scan, err))
        return false;
    *out = text_list_distinct(scan.found.keys.items, scan.found.keys.count);
    return true;
}
