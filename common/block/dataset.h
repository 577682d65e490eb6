/* dataset.h: one service's stored profiles, opened for reading.
 *
 * Opening reads the directory and the labels; every other page is read when it is asked for.
 * Whatever is read is checked, and damage fails with ERR_CORRUPT and the object's key. One
 * thread at a time may use a dataset. Queries go through scan.h. */
#pragma once

#include "common/base/clock.h"
#include "common/block/object.h"
#include "common/profile/batch.h"
#include "common/profile/stack_table.h"

/* A dataset states the oldest version that can read it. */
#define PLAIN_VERSION 1
#define RANKED_VERSION 2

/* A profile with more types than this is stored as several rows. */
#define MAX_COLUMNS 4

/* Stored times lie in [0, MAX_TIME_NS), the years 1970 to 2255: sums with a day cannot overflow. */
#define MAX_TIME_NS INT64_C(9000000000000000000)

/* A snapshot weighs its stated duration. Without one it weighs the gap since its source's
 * previous snapshot, else the gap until the next. Where those are longer, it weighs this. */
#define SNAPSHOT_MAX_WEIGHT_NS (5 * NS_PER_MINUTE)

struct page {
    uint64_t offset;     /* From the end of the directory. */
    uint64_t size;       /* 0 for an absent page. */
    const uint8_t *data; /* Only while a dataset is being written. */
};

/* Profile types that share their rows and their list of stacks, each as a column of values. */
struct column_group {
    uint32_t count;
    struct bytes type_ids[MAX_COLUMNS];
    enum type_kind kinds[MAX_COLUMNS];
    struct page ranking; /* If it is there, the group's rows name their stacks by rank. */
};

/* Numbers in ascending order. */
struct id_list {
    uint32_t *items;
    uint32_t count;
};

/* Equal labels and one profile type can be found in two series, under different groups. */
struct series {
    struct labels labels;
    uint32_t group;
    uint32_t columns_used;     /* Bit i: column i has a value somewhere. */
    struct time_range range;   /* From its first row to just past its last. */
    struct id_list label_sets; /* Those that its samples carry; 0 if some carry none. */
};

enum dataset_page {
    PAGE_LABELS,
    PAGE_NAMES,
    PAGE_TREE,
    PAGE_FRAMES,
    PAGE_VARIANTS,
    DATASET_PAGES
};
enum chunk_page {
    CHUNK_ROWS,
    CHUNK_SAMPLES,
    CHUNK_VARIANTS,
    CHUNK_EXTRAS,
    CHUNK_PAGES
};

/* Consecutive rows of one UTC hour and one group, ordered by series and time. */
struct chunk {
    uint32_t group;
    uint32_t row_count;
    uint32_t sample_count;
    struct time_range range;
    struct id_list series;
    struct page pages[CHUNK_PAGES];
};

/* The samples of many rows added up by node: all rows of its series within its range. */
struct sum {
    uint32_t group;
    bool whole;    /* It spans the dataset; otherwise one UTC hour. */
    bool labelled; /* It keeps the samples' label sets apart. */
    uint64_t row_count;
    uint32_t sample_count;
    struct time_range range;
    struct id_list series;
    int64_t totals[MAX_COLUMNS];
    struct page page;
};

/* One profile, or the part of it that one group holds. */
struct row {
    uint32_t series;
    uint32_t source; /* In dataset.sources. */
    uint32_t sample_count;
    uint32_t weight_ms; /* What this snapshot weighs in the dataset's sums. */
    int64_t time_ns;
    int64_t duration_ns;
    int64_t period;
    uint64_t identity; /* With time_ns, the profile's 128-bit ID. */
    int64_t totals[MAX_COLUMNS];
};

/* A binary with frames that frame_is_coarse(). */
struct coarse_binary {
    struct bytes build_id;
    uint64_t tried; /* The stamp of the symbols that could add nothing to them, or 0. */
};

struct dataset {
    struct bytes service;
    struct time_range range;
    uint32_t node_count;
    uint32_t variant_count;
    VEC(struct column_group) groups;
    VEC(struct series) series;
    VEC(struct labels) label_sets; /* Of samples. Set 0 is the empty one. */
    VEC(struct bytes) sources;     /* Source 0 is the unknown one. */
    VEC(struct chunk) chunks;      /* In hour order. */
    VEC(struct sum) sums;          /* Whole ones first, then by hour. */
    VEC(struct coarse_binary) coarse;
    struct page pages[DATASET_PAGES];

    struct object_source source;
    uint64_t pages_offset; /* In the object. */
};

/* A dataset that has not been opened yet. */
struct dataset_ref {
    struct object_source source;
    const Stored__Dataset *where;
    uint64_t last_deletion; /* Its object's. */
};

/* The range of its rows, by its description. */
static inline struct time_range dataset_ref_range(const struct dataset_ref *ref)
{
    int64_t last_ns = ref->where->max_time;
    return (struct time_range){ref->where->min_time, last_ns < INT64_MAX ? last_ns + 1 : last_ns};
}

/* Fills *out from `arena`. The source's key and context must outlive it. */
bool dataset_open(struct arena *arena, const struct object_source *source,
                  const Stored__Dataset *where, struct dataset *out, struct err *err);

/* Reads the names and the tree, and with `detail` the frames and variants too. */
bool dataset_load_stacks(struct arena *arena, const struct dataset *dataset, bool detail,
                         struct stack_table *out, struct err *err);

/* The order of rows within an hour is by this, then by labels, time and identity. */
int column_group_compare(const struct column_group *a, const struct column_group *b);

bool column_group_has_snapshot(const struct column_group *group);

/* The column of `group` that holds the type, or -1. */
int column_group_find(const struct column_group *group, struct bytes type_id);
